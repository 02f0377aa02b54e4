import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.records import LogLine
from rootcall.logs import record_of
from rootcall.logs.episodes import episodes_of
from rootcall.logs.numbers import readings_in


def readings(message):
    return [(gauge.measure.value, value) for gauge, value in readings_in(record_of(LogLine(0, "a", message)))]


@pytest.mark.parametrize(
    ("message", "found"),
    [
        ("INFO lookup took 250ms", [("duration", 0.25)]),
        ("INFO order 17 completed in 1.5 seconds.", [("duration", 1.5)]),
        ('"GET /a HTTP/1.1" 200 45ms', [("duration", 0.045)]),
        ("level=info msg=done elapsed=2s", [("duration", 2.0)]),
        ('{"msg": "done", "durationMs": 500, "pid": 7}', [("duration", 0.5)]),
        ('{"msg": "stats", "cache": {"hit_rate": 0.9}, "queue_depth": 12}', [("hit_rate", 0.9), ("backlog", 12)]),
        ("INFO heap used: 2MB", [("memory", 2 * 2**20)]),
        ('{"msg": "settings", "timeout_ms": 500, "max_connections": 9, "memory_limit_mb": 4}', []),
        ("WARN retrying in 5s", []),
        ("INFO took order 17 from the queue", []),
    ],
)
def test_a_measurement_is_told_from_a_setting_or_an_id(message, found):
    assert readings(message) == found


PIECES = [
    "took ",
    "heap",
    "=",
    ": ",
    "1",
    "9" * 400,
    ".",
    "e",
    "ms",
    "%",
    " ",
    '{"msg":"a","took_ms":',
    "NaN",
    "}",
    "٣",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_every_reading_is_a_finite_number(message):
    assert all(0 <= value < 1e30 for _, value in readings(message))


def test_only_a_silence_that_is_long_for_its_pace_ends_an_episode():
    assert [episode.size for episode in episodes_of([*range(20), *range(70, 80)])] == [20, 10]
    assert [episode.size for episode in episodes_of(range(0, 1000, 50))] == [20]

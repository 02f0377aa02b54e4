import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.core.records import LogLine, Logs
from rootcall.core.series import SeriesTable
from rootcall.gateway import record_digest
from rootcall.gateway.digest import digest, page
from rootcall.gateway.series_comparison import Comparison
from rootcall.logs import record_of
from rootcall.triage.from_series import observe_series
from tests.support.series import inputs_of

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def noisy(*stretches):
    """From (level, samples) pairs."""
    levels = np.concatenate([np.full(count, float(level)) for level, count in stretches])
    return levels * (1 + 0.01 * np.random.default_rng(0).standard_normal(len(levels)))


def shown(**series):
    values = np.array(list(series.values()), float)
    labels = [{"__name__": name.replace("__", "::")} for name in series]
    return digest(SeriesTable(60.0 * np.arange(values.shape[1]), labels, values))


def test_unlike_metrics_are_not_summed_and_each_steady_one_shows_its_level():
    levels = {"bytes": 4e8, "cpu": 0.2, "fds": 40, "rps": 12, "errors": 0}
    steady = {f"cart__{name}": np.full(30, level) for name, level in levels.items()}
    text = shown(cart__latency=noisy((20, 20), (400, 10)), **steady)
    assert "Sum" not in text and "median" not in text
    assert "cart::latency: went from 20" in text
    assert text.endswith("Steady, near: bytes 400000000; cpu 0.2; fds 40; rps 12; errors 0")


def test_one_twitchy_metric_does_not_hide_a_change_in_another():
    twitches = {f"s{n}__throttled": noisy((0, 20), (0.002, 10)) for n in range(30)}
    text = shown(**twitches, cart__latency=noisy((20, 20), (60, 10)), cart__memory=noisy((5, 30)))
    assert "cart::latency: went from 20" in text
    assert "19 more changed" in text and "No change in any memory" in text


def test_a_bump_of_two_samples_in_a_short_range_counts_as_a_change():
    calm = {f"s{n}__latency": noisy((10, 12)) for n in range(8)}
    text = shown(**calm, cart__latency=noisy((10, 8), (20, 2), (10, 2)))
    assert "1 changed" in text and "cart::latency: briefly went from 10" in text and "at 00:08:00" in text


def test_an_earlier_and_larger_episode_does_not_hide_the_latest():
    text = shown(cpu=noisy((10, 20), (900, 1), (10, 36), (30, 3))).splitlines()[1]
    assert "at 00:20:00" in text and "came back, and went from 10" in text and "at 00:57:00" in text


@pytest.mark.parametrize(("last", "back"), [(10, True), (500, False)])
def test_a_recovery_is_told(last, back):
    text = shown(latency=noisy((10, 20), (500, 25), (last, 4)))
    assert ("was back at" in text) == back and "came back" not in text


@pytest.mark.parametrize(
    "values",
    [[100, 100, 100, 100, 17, 17], [100, 100, 17], [100, 83, 67, 50, 33, 17], [100, np.nan, 100, np.nan, 100, 17, 17]],
)
def test_a_fall_in_a_few_samples_is_not_called_steady(values):
    assert "steady" not in shown(free=values)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.integers(2, 90), st.data())
def test_a_fall_from_100_to_17_is_never_steady_however_it_goes_and_whatever_is_beside_it(count, data):
    first = data.draw(st.integers(0, count - 2))
    last, noise = data.draw(st.integers(first + 1, count - 1)), data.draw(st.sampled_from([0, 0.02, 0.3]))
    values = np.interp(np.arange(count), [first, last], [100, 17])
    values[1:-1] *= np.random.default_rng(count).lognormal(0, noise, count - 2)
    assert "steady" not in shown(free=values)
    for others in (8, 30):
        for measure in ("free", "cpu"):
            text = shown(db__free=values, **{f"s{n}__{measure}": np.full(count, 50) for n in range(others)})
            assert re.search(r"free: (went|briefly|varies|near \S+ and falling)", text), text
            assert not re.search(r"No change in any .*free", text)


def test_a_course_has_only_samples_that_occurred_and_keeps_a_spike():
    values = [10] * 17 + [900] + [10] * 13 + [50] * 10
    points = shown(latency=values).rpartition("course: ")[2].split()
    assert set(points) == {"10", "900", "50"} and points[-3:] == ["50"] * 3


def test_a_digest_gives_the_level_that_triage_quotes_and_says_what_the_other_is():
    values = np.array([0.1] * 40 + [0.601] * 12 + [0.737] * 3 + [0.601] * 5)
    inputs = inputs_of({"cart::latency_ms": values}, step=60, start=40)
    (seen,) = observe_series(inputs, inputs.signal.start).observations
    assert seen.level == 0.737
    text = shown(latency=values)
    assert "went from 0.1 to 0.737" in text and "worst level it held for 2m; its median since is 0.601" in text
    assert (
        Comparison(inputs.times, values[None, :], inputs.signal.start).describe(0).startswith("went from 0.1 to 0.737")
    )


def test_the_signals_that_triage_reads_in_one_query_are_not_summed():
    labels = [{"job": f"s{n}", "signal": f"metric_{n % 2}: what it means"} for n in range(8)]
    assert "Sum" not in digest(SeriesTable(60.0 * np.arange(9), labels, np.ones((8, 9))))


def test_changes_that_are_small_only_as_ratios_are_told():
    assert "went from 99.9 to 97" in shown(availability=[99.9] * 30 + [97] * 10)
    assert "went from 20 to 21" in shown(restarts=[20] * 30 + [21] * 10)
    assert "steady" in shown(availability=[99.95] * 30 + [99.9] * 10)


def test_a_slow_rise_and_a_wide_swing_are_not_called_steady():
    assert "rising by 4 an hour" in shown(disk=np.linspace(80, 84, 61))
    assert "varies between" in shown(load=np.random.default_rng(0).uniform(40, 100, 60))


def test_an_episode_that_fills_most_of_the_range_is_told_from_its_start():
    text = shown(latency=noisy((10, 8), (500, 36), (10, 16))).splitlines()[1]
    assert "went from 10" in text and "at 00:08:00" in text and "by 00:44:00" in text


def test_a_course_is_not_spent_on_the_time_before_there_was_data():
    text = shown(up=[np.nan] * 200 + [1] * 9 + [0] * 3)
    assert "none before 03:20:00" in text and text.endswith("course: 1 1 1 1 1 1 1 1 1 0 0 0")


@given(st.integers(1, 7), st.lists(st.sampled_from([0, 1, -1, 1.01, 50, np.nan]), min_size=2, max_size=14))
def test_any_table_has_a_digest(count, values):
    assert shown(**{f"a__m{n % 2}x{n}": np.roll(values, n) for n in range(count)}).startswith(f"{count} series")


def gist(message):
    return record_digest.record_summary(record_of(LogLine(0, "a", message)))


def test_a_long_error_keeps_the_cause_at_its_end_and_loses_its_time_and_ids_first():
    chain = "rpc error: code = Internal desc = " * 20
    text = gist(f"2026-03-01 03:00:00.123  ERROR   trace={TRACE} {chain}dial tcp 10.0.0.7:7070: i/o timeout")
    assert text.startswith("ERROR trace=4bf92f35… rpc error") and len(text) <= 360
    assert text.endswith("dial tcp 10.0.0.7:7070: i/o timeout")
    assert page([f"a {TRACE}", "b"], search="4bf92f35…") == f"a {TRACE}"


def test_a_line_that_fits_keeps_its_trace_id():
    assert gist(f"ERROR trace={TRACE} no stock") == f"ERROR trace={TRACE} no stock"


def test_a_message_on_the_line_after_the_loggers_name_is_shown():
    lines = [LogLine(0, "cart", "info: Shop.Handler[7]"), LogLine(0, "cart", "      Cannot reach the cart's storage")]
    assert digest(Logs(lines)).endswith("info: Shop.Handler[7] Cannot reach the cart's storage")


def test_what_replicas_all_say_is_one_pattern_with_its_first_and_last_times():
    lines = [LogLine(60 * n, f"db-{n % 2}", f"ERROR session {n}: too many connections") for n in range(5)]
    assert digest(Logs(lines)).splitlines()[1:] == [
        "5x (00:00:00 to 00:04:00) db-0 (3) and db-1 (2): ERROR session 0: too many connections"
    ]

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.times import DAY, HOUR, span
from rootcall.plugin import Gauge, Reading, Unit
from rootcall.watch import detector
from rootcall.watch.detector import Detector
from rootcall.watch.settings import Pace

QUEUE = Gauge("queue", warning=100, critical=1000)
LATENCY = Gauge("latency", Unit.SECONDS, floor=0.1)
DISK = Gauge("disk", Unit.BYTES, fills=True)


class Timeline:
    """One series, read every 30 seconds."""

    def __init__(self, gauge, limit=None):
        self.gauge, self.limit, self.now, self.news = gauge, limit, 1e9, []
        self.detector = Detector(lambda _: gauge, Pace())

    def feed(self, values):
        """The first letter of each state."""
        states = ""
        for value in values:
            readings = [] if value is None else [Reading(self.gauge.name, value, self.limit)]
            judged = self.detector.judge(self.now, readings, "it is down")
            self.now, states = self.now + 30, states + judged.state[0]
            self.news += judged.news
        return states

    def restart(self):
        self.detector = Detector(lambda _: self.gauge, Pace(), self.detector.memory())


def test_it_takes_a_streak_to_fire_to_worsen_and_to_recover():
    line = Timeline(QUEUE)
    assert line.feed([5, 200, 200, 5, 200, 200, 200, 2000, 2000, 2000, 5, 5, 5]) == "hoohoowwwccch"
    assert [one.severity for one in line.news] == ["warning", "critical"]
    assert line.news[0].text == "queue is 200, over the warning threshold of 100."


def test_trouble_that_lasts_is_news_once_and_trouble_that_flaps_once_in_a_cooldown():
    lasting, flapping = Timeline(QUEUE), Timeline(QUEUE)
    lasting.feed([200] * 240)
    assert flapping.feed([200, 200, 200, 5, 5, 5] * 20) == "oowwwh" * 20
    assert (len(lasting.news), len(flapping.news)) == (1, 4)


def test_trouble_that_returns_inside_the_cooldown_and_stays_is_news_when_that_ends():
    line = Timeline(QUEUE)
    line.feed([200] * 3 + [5] * 3 + [200] * 26)
    assert len(line.news) == 1
    line.feed([200])
    assert len(line.news) == 2


def test_each_series_has_its_own_streak_and_cooldown_and_one_that_is_gone_recovers():
    judge = Detector(lambda _: QUEUE, Pace()).judge
    assert not [one for at in range(6) for one in judge(at, [Reading("queue", 200, of="ab"[at % 2])]).news]
    for at, name in enumerate("cd", 1):
        judged = [judge(10 * at + step, [Reading("queue", 200, of=name)]) for step in range(3)][-1]
        assert [one.series for one in judged.news] == [f"queue {name}"]
    assert judged.cleared == ["queue c"]


def test_what_cannot_be_read_is_never_healthy_and_does_not_end_other_trouble():
    line = Timeline(QUEUE)
    assert line.feed([5, None, None, None, 200, 200, 200, None, 200]) == "hooccc" + "www"
    assert line.news[0].text == "it is down"


def test_a_series_that_was_always_zero_fires_but_not_below_its_floor():
    line = Timeline(Gauge("errors", floor=5))
    assert set(line.feed([0] * 30 + [4] * 3)) == {"h"}
    assert line.feed([40] * 3) == "oow"
    assert line.news[0].text == "errors is 40. Its usual level is 0."


def test_a_fall_counts_only_where_low_is_bad():
    success, latency = Timeline(Gauge("success", floor=0.01, below=True)), Timeline(LATENCY)
    assert success.feed([1] * 30 + [0.9] * 3).endswith("hoow")
    assert set(latency.feed([1] * 30 + [0.1] * 3)) == {"h"}


def test_the_baseline_survives_a_restart_and_is_frozen_through_an_incident_for_a_day():
    line = Timeline(LATENCY)
    line.feed([0.2] * 30)
    line.restart()
    assert line.feed([2] * 3) == "oow"
    line.restart()
    assert set(line.feed([2] * int(DAY / 30 - 10))) == {"w"}
    assert len(line.news) == 1
    assert line.feed([2] * 100).endswith("h")


def test_a_blip_that_has_been_seen_before_must_last_longer_but_hides_nothing():
    line = Timeline(LATENCY)
    line.feed([0.2] * 30 + [3, 3] + [0.2] * 30)
    assert set(line.feed([3] * 5 + [0.2] * 60)) == {"h"}
    assert line.feed([3] * 12).endswith("hoow")


def test_a_series_recovers_only_once_most_of_its_rise_is_gone():
    line = Timeline(LATENCY)
    assert line.feed([1] * 40 + [2.4] * 4).endswith("w")
    line.restart()
    assert set(line.feed([1.8] * 10)) == {"w"}
    assert line.feed([1.2] * 3) == "wwh"


def test_a_day_of_noise_and_a_daily_cycle_are_quiet():
    noise = random.Random(1)
    cycle = [1.5 - math.cos(2 * math.pi * step / 2880) for step in range(2880)]
    latency, disk = Timeline(LATENCY), Timeline(DISK, 100)
    latency.feed(0.2 * level * noise.lognormvariate(0, 0.25) for level in cycle)
    disk.feed(40 + 10 * level + noise.random() for level in cycle)
    assert latency.news == disk.news == []


def test_what_fills_is_forecast_and_grows_critical_as_it_nears():
    line = Timeline(DISK, 100 * 2**30)
    line.feed([20 * 2**30] * 100)
    line.feed((20 + 30 * step * 30 / HOUR) * 2**30 for step in range(300))  # 30 GiB an hour
    warning, critical = line.news
    assert (warning.severity, critical.severity) == ("warning", "critical")
    assert warning.reading.value < 45 * 2**30
    assert critical.text.endswith(f"reaches its limit in {span((100 - critical.reading.value / 2**30) / 30 * HOUR)}.")


@pytest.mark.parametrize(
    "values",
    [[20] * 100 + [80] * 200, [30 + 2 * (step % 20) for step in range(400)], [90 - step / 10 for step in range(300)]],
    ids=["step", "sawtooth", "emptying"],
)
def test_what_is_no_trend_is_not_forecast(values):
    line = Timeline(DISK, 100)
    line.feed(values)
    assert line.news == []


def test_a_counter_is_judged_by_its_rise_and_a_reset_is_none():
    line = Timeline(Gauge("deadlocks", warning=0, counter=True))
    assert line.feed([50, 50, 0, 2]) == "hhhw"
    assert line.news[0].text == "deadlocks rose by 2."


def test_series_that_come_and_go_do_not_grow_the_memory(monkeypatch):
    monkeypatch.setattr(detector, "MOST_SERIES", 50)
    watching, sizes = Detector(lambda _: Gauge("latency", warning=9, floor=1), Pace(streak=1)), []
    for minute in range(300):
        watching.judge(1e9 + 60 * minute, [Reading("latency", 1, of=f"pod-{minute:03}-{n}") for n in range(5)])
        sizes.append(len(watching.memory()))
    assert max(sizes) < 1.1 * sizes[12]
    assert watching.judge(2e9, [Reading("latency", 10, of="new")]).news


@given(st.lists(st.none() | st.floats(-1e12, 1e12), max_size=60), st.integers(0, 60))
def test_a_restart_at_any_moment_changes_nothing(values, moment):
    gauge = Gauge("all", warning=0.7, critical=0.9, fills=True, floor=1)
    steady, restarted = Timeline(gauge, 1e6), Timeline(gauge, 1e6)
    before = restarted.feed(values[:moment])
    restarted.restart()
    assert before + restarted.feed(values[moment:]) == steady.feed(values)
    assert restarted.news == steady.news

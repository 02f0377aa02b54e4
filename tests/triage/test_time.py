import numpy as np
import pytest

from rootcall.core.times import clock
from rootcall.triage.engine import triage
from rootcall.triage.from_series import observe_series
from rootcall.triage.onset import find_onset
from tests.support.series import course, inputs_of, position

HOUR = 12  # samples, at five minutes each
BOTH_WAYS = pytest.mark.parametrize("told", [True, False], ids=["told", "searching"])


def strongest(inputs):
    return max(observe_series(inputs, find_onset(inputs)).observations, key=lambda seen: seen.score)


def outcome(series, start, *, told=True, **more):
    return triage(inputs_of(series, start=start if told else None, **more)).diagnosis.outcome


def bursts(*hours, last=3, level=80):
    """A day of CPU with a quarter of an hour's burst at each of these hours, and then `last` samples of one more."""
    values = course((4, 24 * HOUR), (level, last))
    for hour in hours:
        values[int(hour * HOUR) :][:3] = 80
    return {"db::cpu": values}


@pytest.mark.parametrize(("last", "until"), [(40, 52), (400, None), (900, None)])
def test_a_fault_says_whether_it_is_still_going_on(last, until):
    inputs = inputs_of({"cart::latency_ms": course((40, 40), (900, 12), (last, 8))}, start=40)
    assert position(inputs, strongest(inputs).until) == until
    assert triage(inputs).diagnosis.faults[0].ongoing is (until is None)


def test_a_fault_that_has_only_just_eased_is_neither_over_nor_going_on():
    inputs = inputs_of({"cart::latency_ms": course((40, 80), (900, 24), (40, 2))}, step=5, start=80)
    (fault,) = triage(inputs).diagnosis.faults
    assert (strongest(inputs).until, fault.ongoing) == (None, None)


@pytest.mark.parametrize("late", [0, 1, 4])
def test_a_fact_gives_the_time_of_its_step_even_if_the_stated_start_is_later(late):
    inputs = inputs_of({"cart::latency_ms": course((40, 60), (900, 20))}, start=60 + late)
    fact = triage(inputs).diagnosis.facts[0]
    assert position(inputs, fact.figures.since) == 60
    assert clock(inputs.times[60]) in fact.text


@pytest.mark.parametrize("episodes", [1, 2])
@pytest.mark.parametrize(("name", "usual", "bad"), [("latency_ms", 40, 900), ("error_ratio", 0, 0.4), ("up", 1, 0)])
def test_earlier_faults_are_history_and_do_not_hide_the_present_one(episodes, name, usual, bad):
    values = course((usual, 12), *[(bad, 14), (usual, 9)] * episodes, (bad, 14), noise=0)
    inputs = inputs_of({f"cart::{name}": values}, step=5, start=len(values) - 14)
    seen, diagnosis = strongest(inputs), triage(inputs).diagnosis
    assert (seen.usual, seen.routine) == (usual, False) and seen.score > 0.8
    assert diagnosis.outcome == "cause_found" and "had ended by" in diagnosis.history[0].text


def test_a_healthy_window_after_a_fault_is_no_incident_and_mentions_it():
    diagnosis = triage(inputs_of({"cart::error_ratio": course((0, 30), (0.4, 8), (0, 30))}, start=55)).diagnosis
    assert diagnosis.outcome == "no_incident"
    assert diagnosis.history[0].text.endswith("at 00:07:30; that had ended by 00:09:30.")


@pytest.mark.parametrize("episodes", [0, 1, 6])
@pytest.mark.parametrize(("usual", "bad", "rule"), [(0, 0.4, (">", 0.05)), (1, 0, ("==", 0)), (1, 0.5, ("<", 0.9))])
def test_an_alerts_onset_is_that_of_the_episode_that_made_it_fire(episodes, usual, bad, rule):
    def shaped(calm, troubled):
        return course((calm, 30), *[(troubled, 14), (calm, 9)] * episodes, (troubled, 14), noise=0)

    name = "up" if usual else "error_ratio"
    inputs = inputs_of({f"web::{name}": shaped(usual, bad), "db::latency_ms": shaped(5, 300)}, step=5, rule=rule)
    assert position(inputs, find_onset(inputs)) == len(inputs.times) - 14
    assert strongest(inputs).score > 0.8 and not strongest(inputs).routine


def test_the_onset_moves_to_a_cause_that_came_first_but_not_to_what_an_earlier_fault_left():
    web, leftover = course((0, 80), (0.4, 14)), course((1e8, 60), (9e8, 34))
    inputs = inputs_of({"web::error_ratio": web, "db::memory_bytes": leftover}, step=5, rule=(">", 0.05))
    assert position(inputs, find_onset(inputs)) == 60
    earlier = {
        "web::error_ratio": web,
        "db::memory_bytes": leftover,
        "db::latency_ms": course((5, 59), (300, 13), (5, 22)),
    }
    inputs = inputs_of(earlier, step=5, rule=(">", 0.05))
    assert position(inputs, find_onset(inputs)) == 80


def test_with_no_alert_trouble_that_goes_on_is_preferred_to_larger_trouble_that_has_ended():
    series = {
        "cart::latency_ms": course((40, 40), (4000, 30), (40, 90)),
        "db::latency_ms": course((40, 140), (400, 20)),
    }
    inputs = inputs_of(series)
    assert (position(inputs, find_onset(inputs)), triage(inputs).diagnosis.component) == (140, "db")


def test_trouble_that_ended_many_hours_ago_is_history_unless_it_is_asked_about():
    series = {"cart::latency_ms": course((40, 6 * HOUR), (900, HOUR), (40, 12 * HOUR))}
    diagnosis = triage(inputs_of(series, step=300)).diagnosis
    assert diagnosis.outcome == "no_incident" and "had ended by 07:00:00" in diagnosis.history[0].text
    assert outcome(series, 6 * HOUR, step=300) == "cause_found"


@BOTH_WAYS
def test_a_burst_like_many_before_it_is_no_incident(told):
    assert outcome(bursts(3, 8, 14, 19), 24 * HOUR, told=told, step=300) == "no_incident"


@pytest.mark.parametrize(
    "series",
    [bursts(8, 14), bursts(22.1, 22.5, 23.6), bursts(3, 8, 14, 19, last=HOUR), bursts(3, 8, 14, level=400)],
    ids=["only two before", "one bad spell", "far longer", "far higher"],
)
def test_a_burst_unlike_the_series_routine_is_trouble(series):
    assert not strongest(inputs_of(series, start=24 * HOUR, step=300)).routine


def test_a_burst_of_load_that_does_no_harm_and_has_happened_before_is_only_a_lead():
    assert [outcome(series, 24 * HOUR, step=300) for series in (bursts(), bursts(8))] == ["cause_found", "inconclusive"]


def test_a_fault_that_has_lasted_for_days_is_not_its_own_precedent():
    assert outcome({"db::cpu": course((4, 12), (80, 100))}, 12, step=3600) == "cause_found"


def test_a_job_that_keeps_time_is_routine_within_an_hour_but_failures_that_do_are_not():
    def every_ten_minutes(usual, bad):
        return course(*[(usual, 36), (bad, 4)] * 5)

    assert outcome({"db::cpu": every_ten_minutes(4, 80)}, 196) == "no_incident"
    assert outcome({"db::error_ratio": every_ten_minutes(0, 0.5)}, 196) == "cause_found"


def test_a_routine_burst_does_not_take_the_blame_for_a_smaller_fault_elsewhere():
    series = bursts(3, 8, 14, 19) | {"cart::latency_ms": course((40, 24 * HOUR), (110, 3))}
    assert triage(inputs_of(series, start=24 * HOUR, step=300)).diagnosis.component == "cart"


@pytest.mark.parametrize(
    ("name", "levels", "routine"),
    [
        ("cpu", [80, 75], True),
        ("cpu", [80], True),
        ("cpu", [80, 4, 4], False),
        ("cpu", [30, 30], False),
        ("cpu", [np.nan, np.nan], False),
        ("latency_ms", [80], False),
        ("latency_ms", [80, 4, 80], True),
    ],
)
def test_a_level_reached_at_this_hour_on_other_days_is_routine(name, levels, routine):
    days = [{f"db::{name}": course((4, 170), (level, 30)), f"other::{name}": course((80, 200))} for level in levels]
    inputs = inputs_of({f"db::{name}": course((4, 180), (80, 20))}, start=180, days=days)
    assert (strongest(inputs).routine, triage(inputs).diagnosis.outcome == "no_incident") == (routine, routine)


@BOTH_WAYS
def test_a_daily_peak_in_a_window_of_several_days_is_no_incident(told):
    series = {"api::latency_ms": course(*[(100, 21), (900, 3)] * 3)}
    assert outcome(series, 69, told=told, step=3600) == "no_incident"


@BOTH_WAYS
def test_a_collapse_of_traffic_is_an_incident_where_the_traffic_comes_in(told):
    series = {f"{name}::rps": course((200, 50), (2, 10)) for name in ("cart", "edge")}
    inputs = inputs_of(series, start=50 if told else None, edges=[("edge", "cart")])
    diagnosis = triage(inputs).diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.cause) == ("cause_found", "edge", "traffic_drop")


def test_traffic_that_a_fault_stopped_is_not_the_cause():
    series = {"edge::rps": course((200, 50), (2, 10)), "db::latency_ms": course((5, 50), (900, 10))}
    diagnosis = triage(inputs_of(series, start=50, edges=[("edge", "db")])).diagnosis
    assert [fault.component for fault in diagnosis.faults] == ["db"]


def days_of_traffic(shape, until_hour):
    """Five days and some hours of ten-minute samples, of which `shape` gives each hour's level."""
    hours = np.arange(0, 5 * 24 + until_hour, 1 / 6)
    return shape(hours % 24) * np.random.default_rng(0).normal(1, 0.02, len(hours))


def waves(hour):
    return 300 * (1.2 - np.cos(2 * np.pi * (hour - 3) / 24))


def opening_hours(hour):
    return np.where((hour >= 8) & (hour < 18), 500.0, 2.0)


@pytest.mark.parametrize(("shape", "hour"), [(waves, 13), (waves, 3), (waves, 20), (opening_hours, 13)])
def test_traffic_with_a_deep_daily_cycle_can_collapse_at_any_busy_hour(shape, hour):
    traffic = days_of_traffic(shape, hour + 1)
    assert outcome({"edge::rps": traffic}, len(traffic) - 6, step=600) == "no_incident"
    traffic[-6:] *= 0.01
    assert outcome({"edge::rps": traffic}, len(traffic) - 6, step=600) == "cause_found"


@BOTH_WAYS
def test_traffic_that_stops_at_this_hour_every_day_has_not_collapsed(told):
    traffic = days_of_traffic(opening_hours, 19)
    assert outcome({"edge::rps": traffic}, len(traffic) - 6, told=told, step=600) == "no_incident"


def test_traffic_that_ebbs_or_was_always_sparse_has_not_collapsed():
    evening = np.concatenate([course((200, 4 * HOUR)), np.linspace(200, 10, 4 * HOUR), course((10, HOUR))])
    assert outcome({"edge::rps": evening}, 4 * HOUR, step=300) == "no_incident"
    assert outcome({"edge::rps": course(*[(2, 5), (1, 1), (0, 1)] * 7, (0, 6))}, 49) == "no_incident"


@BOTH_WAYS
@pytest.mark.parametrize(("name", "level"), [("latency_ms", 900), ("rps", 300), ("rps", 30)])
def test_one_long_sample_far_beyond_all_others_forbids_an_all_clear_and_names_no_cause(told, name, level):
    series = {f"api::{name}": course((100, 60), (level, 1), (100, 4))}
    assert outcome(series, 60, told=told, step=60) == "inconclusive"
    series[f"api::{name}"][20] = level
    assert outcome(series, 60, told=told, step=60) == "no_incident"


def test_a_record_must_be_larger_among_more_series():
    spike = {"api::latency_ms": course((100, 20), (150, 1), (100, 39), (250, 1), (100, 4))}
    others = {f"s{number}::latency_ms": course((100, 65), seed=number) for number in range(300)}
    assert [outcome(series, 60, step=60) for series in (spike, spike | others)] == ["inconclusive", "no_incident"]


@pytest.mark.parametrize("name", ["cpu", "network_in"])
def test_a_resources_spike_is_a_record_only_once_a_whole_day_has_been_seen(name):
    def after(hours):
        return outcome(
            {f"db::{name}": course((4, hours * HOUR), (80, 1), (4, 3)), "db::up": np.ones(hours * HOUR + 4)},
            hours * HOUR,
            step=300,
        )

    assert (after(6), after(24)) == ("no_incident", "inconclusive")


@pytest.mark.parametrize(
    ("name", "usual", "bad"),
    [("latency_ms", 40, 400), ("errors", 0, 30), ("cpu", 0.2, 0.9), ("rps", 40, np.nan), ("latency_ms", 40, 40)],
)
def test_a_search_among_some_of_very_many_series_gives_the_answer_that_all_would(monkeypatch, name, usual, bad):
    levels = {"latency_ms": 40, "errors": 0, "cpu": 0.2, "rps": 40}
    pairs = [(f"svc{number}", metric) for number in range(40) for metric in levels]
    series = {f"{owner}::{metric}": course((levels[metric], 60), seed=n) for n, (owner, metric) in enumerate(pairs)}
    for metric in levels if np.isnan(bad) else [name]:
        series[f"svc17::{metric}"] = course((levels[metric], 41), (bad, 19))
    whole = triage(inputs_of(series))
    monkeypatch.setattr("rootcall.triage.onset.MOST_SEARCHED", 20)
    monkeypatch.setattr("rootcall.triage.onset.CHOSEN", 4)
    some = triage(inputs_of(series))
    assert whole.diagnosis.component == (None if bad == usual else "svc17")
    assert (some.diagnosis, some.onset) == (whole.diagnosis, whole.onset)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.series import SeriesTable
from rootcall.timeseries.baseline import Baseline
from rootcall.timeseries.episodes import GOING_ON, began, ends, episodes
from rootcall.timeseries.levels import last_episode, levels, split_at
from rootcall.timeseries.movements import latest_movement, movements
from rootcall.timeseries.routine import Rise, recurs, usual_at_this_hour
from rootcall.timeseries.trends import recent_trend
from tests.support.series import course

GAP = np.nan


@pytest.mark.parametrize(
    ("values", "end"),
    [
        ([90, 90, 10, 10], 2),
        ([90, 90, 10], GOING_ON),
        ([90, 90, GAP, GAP, GAP], GOING_ON),
        ([90, 90, GAP, 10, 10], 3),
        ([90, 90, 25, 25, 25], GOING_ON),
        ([90, 90, 10, 10, 10, 90, 90, 10, 10], GOING_ON),
        ([90, 90, 10, 10, 10, 50, 10, 10, 10], 2),
        ([90, 90, 10, 90, 10, 90, 10, 90, 10], GOING_ON),
    ],
    ids=["back", "too soon", "silent", "after a gap", "better", "a shorter pause", "one stray", "flapping"],
)
def test_an_episode_has_ended_once_its_series_is_back_and_has_stayed_back(values, end):
    assert ends(np.array([values], float), Baseline(np.array([10.0]), np.array([11.0])), np.array([90.0]), 2) == end


def test_availability_is_not_back_while_much_is_still_failing():
    bar = -Baseline(np.array([-1.0]), np.array([-1.0])).back_at(-0.4)[0]
    assert 0.95 < bar < 0.99


@pytest.mark.parametrize(
    ("values", "first"),
    [
        ([1] * 9 + [3, 6], 9),
        ([1] * 3 + [9] * 20 + [1] * 2 + [3, 6], 25),
        ([1] * 9 + [20] * 5 + [4, 2.5, 4, 6], 16),
        ([1] * 9 + [9] * 5 + [GAP] * 4 + [4, 6], 18),
        ([1] * 9 + [4.8, 5.2, 4.7, 5.3], 9),
        (np.linspace(1, 6, 40), None),
    ],
    ids=["one", "mostly faults", "not quite back", "absent between", "hovering", "sliding"],
)
def test_the_present_episode_begins_after_any_earlier_one(values, first):
    assert began(np.array(values, float), 5.0, 2) == first


def test_a_trend_is_a_steady_slope_and_not_a_step_or_noise():
    times = 60.0 * np.arange(60)
    assert recent_trend(times, 500 - times / 10) == pytest.approx(-0.1)
    assert recent_trend(times, course((10, 50), (30, 10))) == 0
    assert not any(recent_trend(times, course((10, 60), noise=0.1, seed=seed)) for seed in range(30))


@given(st.lists(st.sampled_from([0, 1, -1, 0.99, 50, 1e90, GAP]), min_size=2, max_size=30), st.integers(0, 30))
def test_any_series_can_be_judged_from_any_moment(samples, place):
    values, times = np.array(samples, float), 15.0 * np.arange(len(samples))
    table, split = SeriesTable(times, [{}], values[None, :]), split_at(times, 15, 15 * place)
    found = levels(table.values, times, split, troubled=True)
    assert np.isnan(found.level[0]) or found.level[0] in values[split.first :]
    for moved in filter(None, (movements(table), latest_movement(table))):
        assert moved.until[0] == GOING_ON or moved.at[0] < moved.until[0] < len(values)
    assert all(values[stretch.start] > 0 and values[stretch.stop - 1] > 0 for stretch in episodes(values, 0))
    if earlier := last_episode(values, 2, troubled=True):
        assert earlier[0].stop < len(values)
    rise = Rise(times, values, split.first, 0, 1)
    assert not recurs(rise) and not usual_at_this_hour(rise, np.zeros((2, len(values))))
    if np.isfinite(values).any():
        assert (first := began(values, 1, 2)) is None or np.isfinite(values[first])

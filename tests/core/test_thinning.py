import random

import pytest

from rootcall.core.thinning import thinned


def some_times(chance):
    count, step = chance.choice([2, 3, 17, 119, 120, 121, 291, chance.randrange(2, 3000)]), chance.choice([1, 15, 300])
    jitter = chance.choice([0, 0, 0.1, 0.45])
    return [1.7e9 + step * (at + chance.uniform(-jitter, jitter)) for at in range(count)]


def time_of(at, points, times):
    return times[0] + at * (times[-1] - times[0]) / (len(points) - 1)


@pytest.mark.parametrize("most", [12, 16, 120])
def test_a_step_stays_within_one_point_of_its_time(most):
    chance = random.Random(most)
    for _ in range(150):
        times = some_times(chance)
        first, rise, noise = chance.randrange(1, len(times)), chance.choice([100, -100]), chance.choice([0, 5])
        values = [rise * (at >= first) + chance.uniform(-noise, noise) for at in range(len(times))]
        points = thinned(times, values, most)
        moved = [at for at, point in enumerate(points) if abs(point) > 50]
        assert len(points) <= most
        assert moved == list(range(moved[0], len(points)))
        assert abs(time_of(moved[0], points, times) - times[first]) <= time_of(1, points, times) - times[0] + 1e-6


@pytest.mark.parametrize("most", [12, 120])
def test_the_highest_and_lowest_samples_are_kept_and_none_is_invented(most):
    chance = random.Random(most)
    for _ in range(150):
        times, gaps = some_times(chance), chance.choice([0, 0.1, 0.9])
        values = [None if chance.random() < gaps else chance.gauss(0, 1) for _ in times]
        peak = chance.randrange(len(times) - 1)
        values[peak], values[chance.choice([peak + 1, peak - 1])] = 50, -50
        points = thinned(times, values, most)
        assert {50, -50} <= set(points) <= {*values, None}
        assert abs(time_of(points.index(50), points, times) - times[peak]) <= 1.25 * (
            time_of(1, points, times) - times[0]
        )


def test_a_lesser_peak_is_kept_too():
    values = [1.0] * 1000
    values[101], values[502], values[803] = 90.0, 40.0, 0.0
    assert {90.0, 40.0, 0.0} <= set(thinned(range(1000), values, 16))


def test_a_late_short_rise_stays_a_rise():
    values = [None] * 131 + [0.8 + 2 * at for at in range(12)]
    assert thinned(range(0, 286, 2), values, 12)[-2:] == [0.8, 22.8]


def test_few_samples_come_back_as_they_are():
    assert thinned([0, 15, 30, 45], [1.0, float("nan"), 3.0, float("inf")], 120) == [1.0, None, 3.0, None]


def test_a_long_silence_is_a_gap_of_its_true_length():
    points = thinned([0, 10, 20, 90, 100], [1, 1, 1, 2, 2], 120)
    assert points == [1, 1, 1, 1, 1, None, None, None, None, 2, 2]

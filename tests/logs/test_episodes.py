import numpy as np
import pytest

from rootcall.logs.episodes import episodes_of


def arrivals(seed, count, start=0.0):
    return (start + np.cumsum(np.random.default_rng(seed).exponential(5.0, count))).tolist()


@pytest.mark.parametrize("count", [50, 300, 2000])
def test_chance_seldom_splits_a_steady_trouble_however_long_it_lasts(count):
    assert sum(len(episodes_of(arrivals(seed, count))) > 1 for seed in range(200)) <= 4


def test_a_real_pause_splits_it():
    first = arrivals(1, 300)
    assert [episode.size for episode in episodes_of(first + arrivals(2, 100, first[-1] + 90))] == [300, 100]

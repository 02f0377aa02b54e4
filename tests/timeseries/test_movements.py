from dataclasses import fields

import numpy as np
import pytest

from rootcall.plugin import SeriesTable
from rootcall.timeseries.movements import SCREENED_ABOVE, Movements, movements


def table_of(values):
    return SeriesTable(15.0 * np.arange(values.shape[1]), [{}] * len(values), values)


@pytest.mark.parametrize("points", [4, 10, 11, 12, 13, 60])
def test_a_large_table_moves_as_its_parts_do_though_its_quiet_series_are_set_aside(points):
    chance, shape = np.random.default_rng(points), (4 * SCREENED_ABOVE, points)
    starts, lengths = chance.integers(points, size=(2, shape[0], 1))
    episode = (np.arange(points) >= starts) & (np.arange(points) <= starts + lengths)
    values = 10 + chance.normal(size=shape) + episode * chance.normal(0, 4, (shape[0], 1))
    values[::7] = values[::7].round()
    values[::50, -1], values[::90] = np.nan, 1.0

    whole, parts = movements(table_of(values)), [movements(table_of(part)) for part in np.split(values, 4)]
    moved = whole.size > 0
    assert 0 < moved.mean() < 0.8
    for name in (field.name for field in fields(Movements)):
        rows = moved if name == "at" else slice(None)
        expected = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(getattr(whole, name)[rows], expected[rows], name)


def test_a_large_table_in_which_nothing_moves():
    moved = movements(table_of(np.full((SCREENED_ABOVE + 1, 20), 3.0)))
    assert not moved.size.any() and (moved.usual == 3).all()

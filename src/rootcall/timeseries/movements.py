"""How each series in a table moved, knowing nothing of what it measures."""

from dataclasses import dataclass, fields

import numpy as np

from rootcall.core.series import Flags, Floats, Ints, SeriesTable, best_splits, blocks, row_quantiles

STEP_SPREADS = 3.0  # a new level must clear the series' own noise by this much
SPIKE_SPREADS = 7.0  # one sample among hundreds needs more, since noise alone reaches about four
LEAST_CHANGE = 0.1  # in log terms: under about 10%, nobody cares
FLOOR_SHARE = 0.01  # of the larger level; keeps a rise from zero finite


@dataclass(frozen=True, eq=False)
class Movements:
    """One entry per series. `size` is the log of the ratio of the two levels, and 0 for a steady series."""

    usual: Floats
    reached: Floats
    at: Ints
    lasting: Flags
    size: Floats


def movements(table: SeriesTable) -> Movements:
    parts = [_measure(table.values[rows]) for rows in blocks(len(table))]
    return Movements(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Movements)))


def most_notable(table: SeriesTable, count: int) -> Ints:
    """The rows to keep when not all can be: those that moved most, then the highest."""
    moved = movements(table)
    return np.lexsort((-np.nan_to_num(np.abs(moved.reached)), -moved.size))[:count]


def _measure(values: Floats) -> Movements:
    rows, columns = np.arange(len(values)), np.arange(values.shape[1])
    split = best_splits(values)
    later = columns >= split[:, None]
    (before,) = row_quantiles(np.where(later, np.nan, values), 0.5)
    (after,) = row_quantiles(np.where(later, values, np.nan), 0.5)
    (median,) = row_quantiles(values, 0.5)
    # Differences between neighbours measure noise without counting a step or a slope as noise.
    (noise,) = row_quantiles(np.abs(np.diff(values, axis=1)), 0.9)
    noise = np.nan_to_num(noise) / 2.3
    peak_at = np.argmax(np.nan_to_num(np.abs(values - median[:, None])), axis=1)
    peak = values[rows, peak_at]

    shorter = np.maximum(np.minimum(split, len(columns) - split), 1)
    step = _size(before, after, noise * np.maximum(STEP_SPREADS, SPIKE_SPREADS / np.sqrt(shorter)))
    spike = _size(median, peak, noise * SPIKE_SPREADS)
    lasting = step >= spike / 2
    return Movements(
        usual=np.where(lasting & (step > 0), before, median),
        reached=np.where(lasting, np.where(step > 0, after, median), peak),
        at=np.where(lasting, split, peak_at),
        lasting=lasting,
        size=np.where(lasting, step, spike),
    )


def _size(old: Floats, new: Floats, least: Floats) -> Floats:
    change = np.abs(new - old)
    smaller, larger = np.minimum(np.abs(old), np.abs(new)), np.maximum(np.abs(old), np.abs(new))
    size = np.log1p(change / np.maximum(smaller + FLOOR_SHARE * larger, np.finfo(float).tiny))
    return np.where((change > least) & (size >= LEAST_CHANGE), size, 0.0)

"""Measures how each series in a table moved, when neither the time nor the bad direction is known."""

from dataclasses import fields

import numpy as np

from rootcall.core.frozen import frozen
from rootcall.core.series import Flags, Floats, Ints, SeriesTable, best_splits, blocks, row_quantiles
from rootcall.timeseries.baseline import SPREADS, Baseline, baseline_of, lacking
from rootcall.timeseries.episodes import FEWEST_HELD, GOING_ON, ends, episodes, hold_samples, packed, worst_held

SPIKE_SPREADS = 7.0  # one sample among hundreds must stand out more, since noise alone reaches about four
LEAST_CHANGE = 0.1  # in log terms: under about 10%, nobody cares
LEAST_SHORTFALL = 0.005  # of a share's maximum; a fall from 100% to 99.9% is no more than a stray failure
FLOOR_SHARE = 0.01  # of the larger level; keeps a rise from zero finite
JUMP_SHARE = 0.9  # this quantile of the jumps between neighbouring samples measures noise
JUMP_DEVIATIONS = 2.3  # that quantile, in standard deviations of normal noise
EDGES = 2  # jumps; an episode has this many that are no noise, however short the series
SMALL_COUNT = 1000  # whole numbers under this that hardly ever vary, such as restarts, change by moving at all
STEADY_SHARE = 0.4  # of its lowest level; a series that ranges over more is not called steady
SCREENED_ABOVE = 1000  # series; in so many, most are quiet, and it pays to set those aside first
FEWEST_SCREENED = 10  # samples
MOST_EPISODES = 20  # that are stepped over on the way to a series' latest
TOP_SHARE = 0.95  # the quantile of the samples before a step that it must clear to get a vote
REACHED_SHARE = 0.75  # the quantile of those after it that must do so, since a fault may end early


@frozen(eq=False)
class Movements:
    """One entry per series, for its largest move. `at` and `until` are columns of the table."""

    usual: Floats
    reached: Floats
    at: Ints
    until: Ints
    """Where it was back for good, or `GOING_ON`."""
    lasting: Flags
    """Whether it stayed at the new level for most of the time since."""
    size: Floats
    """The log of the ratio of the two levels, and 0 for a series that did not move beyond its noise."""


def movements(table: SeriesTable) -> Movements:
    """Measure how each series in a table moved."""
    measure, step = _measure_few if len(table) > SCREENED_ABOVE else _measure, table.step
    parts = [measure(table.values[rows], step, noise_of(table.values[rows])) for rows in blocks(len(table))]
    return Movements(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Movements)))


def most_notable(table: SeriesTable, count: int) -> Ints:
    """Return the rows to keep when not all can be: those that moved most, then the highest."""
    moved = movements(table)
    return np.lexsort((-np.nan_to_num(np.abs(moved.reached)), -moved.size))[:count]


def latest_movement(series: SeriesTable) -> Movements | None:
    """Return a single series' latest move, if it recovered from its largest one and then moved again."""
    values, moved, latest = series.values.copy(), movements(series), None
    noise = noise_of(values)
    for _ in range(MOST_EPISODES):
        usual, reached, at = moved.usual[0], moved.reached[0], int(moved.at[0])
        side = np.sign(reached - usual)
        bar = Baseline(moved.usual * side, moved.usual * side).begun_at(moved.reached * side)[0]
        stretch = next((stretch for stretch in episodes(values[0] * side, bar) if stretch.stop > at), None)
        if not moved.size[0] or stretch is None or np.isfinite(values[0, stretch.stop :]).sum() <= FEWEST_HELD:
            break
        values[0, : stretch.stop] = usual
        moved = _measure(values, series.step, noise)
        if not moved.size[0] or moved.at[0] <= stretch.stop:
            break
        latest = moved
    return latest


def swing(values: Floats) -> tuple[float, float] | None:
    """Return the lowest and highest levels that one series held, if they are too far apart for it to be called
    steady."""
    low, high = (float(worst_held(values[None, :] * side, FEWEST_HELD)[0] * side) for side in (-1, 1))
    if ranges_widely(values[None, :])[0]:  # even in one sample
        return float(np.nanmin(values)), float(np.nanmax(values))
    return (low, high) if high - low > STEADY_SHARE * min(abs(low), abs(high)) else None


def ranges_widely(values: Floats) -> Flags:
    """Return whether each row's highest sample is over twice its lowest."""
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    wide: Flags = high - low > np.minimum(np.abs(low), np.abs(high))
    return wide


def steps_up(values: Floats) -> tuple[Ints, Floats]:
    """Return where each row steps up, and a vote from 0 to 1 for how clearly it does."""
    split = best_splits(values, rising=True)
    before, after = _sides(values, split)
    (usual, top), (level,) = row_quantiles(before, 0.5, TOP_SHARE), row_quantiles(after, REACHED_SHARE)
    size = np.maximum(level - top, 0) / np.maximum(np.abs(level) + np.abs(usual), np.finfo(float).tiny)
    return split, np.nan_to_num(size) ** 2


def log_ratio(old: Floats, new: Floats) -> Floats:
    """Return the size of each change, whichever way it went. It is finite even for a rise from zero."""
    smaller, larger = np.minimum(np.abs(old), np.abs(new)), np.maximum(np.abs(old), np.abs(new))
    size: Floats = np.log1p(np.abs(new - old) / np.maximum(smaller + FLOOR_SHARE * larger, np.finfo(float).tiny))
    return size


def noise_of(values: Floats) -> Floats:
    """Return each row's standard deviation, from the jumps between neighbours, so that a step does not count as
    noise."""
    if values.shape[1] < FEWEST_HELD:
        return np.zeros(len(values))
    jumps = np.sort(np.abs(np.diff(packed(values)[0], axis=1)), axis=1)
    last = np.isfinite(jumps).sum(axis=1) - 1
    place = np.minimum(np.round(last * JUMP_SHARE).astype(np.intp), last - EDGES)
    return np.where(last > 0, jumps[np.arange(len(values)), np.maximum(place, 0)], 0.0) / JUMP_DEVIATIONS


def _measure(values: Floats, step: float, noise: Floats) -> Movements:
    """Describe each row as a step to a new level or, if that fits much worse, as a spike from its median."""
    rows = np.arange(len(values))
    split, before, after, step_size = _step(values, noise)
    (median,) = row_quantiles(values, 0.5)
    peak_at = np.argmax(np.nan_to_num(np.abs(values - median[:, None])), axis=1)
    peak = values[rows, peak_at]
    side = np.where(peak < median, -1.0, 1.0)
    kept = worst_held(values * side[:, None], FEWEST_HELD) * side
    stands_out = (_size(values, median, peak, noise, 1) > 0) | (_size(values, median, kept, noise, FEWEST_HELD) > 0)
    burst_size = np.where(stands_out, _size(values, median, peak, np.zeros_like(noise), 1), 0.0)

    lasting = step_size >= burst_size / 2
    stepped = lasting & (step_size > 0)
    usual, reached = np.where(stepped, before, median), np.where(stepped, after, np.where(lasting, median, peak))
    at, size = np.where(lasting, split, peak_at), np.where(lasting, step_size, burst_size)
    # The end of an episode that fills most of the window looks like a step too.
    later = np.flatnonzero(stepped)
    start, first, middle, first_size = _step(_sides(values[later], split[later])[0], noise[later])
    returned = (first_size > 0) & (np.abs(after[later] - first) < LEAST_CHANGE * np.abs(middle - first))
    for field, instead in ((usual, first), (reached, middle), (at, start), (size, first_size)):
        field[later[returned]] = instead[returned]

    until, moved = np.full(len(values), GOING_ON, np.intp), np.flatnonzero(size > 0)
    if len(moved):
        at[moved], until[moved] = _extent(values[moved], usual[moved], reached[moved], at[moved], lasting[moved], step)
    return Movements(usual, reached, at, until, lasting, size)


def _measure_few(values: Floats, step: float, noise: Floats) -> Movements:
    """Measure only the rows that may have moved. The others get the same result but for `at`, which they do not use."""
    ordered, count = np.sort(values, axis=1), len(values)
    doubtful = np.flatnonzero(~_is_within_noise(ordered, noise))
    (median,), zeros = row_quantiles(ordered, 0.5), np.zeros(count, np.intp)
    found = Movements(median, median.copy(), zeros, zeros + GOING_ON, np.ones(count, bool), np.zeros(count))
    measured = _measure(values[doubtful], step, noise[doubtful])
    for field in fields(Movements):
        getattr(found, field.name)[doubtful] = getattr(measured, field.name)
    return found


def _is_within_noise(ordered: Floats, noise: Floats) -> Flags:
    """Flag the sorted rows in which no order of the samples would make a step or a burst.

    Wherever a row is split, the median of its longer side lies between its quartiles. That of a side of one or two
    samples may be its most extreme one, but that of three or four no more than the second, and so on."""
    count = ordered.shape[1]
    if count < FEWEST_SCREENED:
        return np.zeros(len(ordered), bool)
    low, high = ordered[:, (count - 2) // 4], ordered[:, -1 - (count - 2) // 4]
    within: Flags = np.isfinite(ordered[:, 0]) & np.isfinite(ordered[:, -1])
    for rank, samples in enumerate((2, 4, count)):
        within &= np.maximum(ordered[:, -1 - rank] - low, high - ordered[:, rank]) <= _noise_limit(noise, samples)
    return within


def _noise_limit(noise: Floats, samples: Ints | int) -> Floats:
    """Return the largest change that noise explains, in a level that lasted this many samples."""
    return noise * np.maximum(SPREADS, SPIKE_SPREADS / np.sqrt(samples))


def _sides(values: Floats, split: Ints) -> tuple[Floats, Floats]:
    """Return each row's samples before its split, and those from it on, with gaps in place of the others."""
    later = np.arange(values.shape[1]) >= split[:, None]
    return np.where(later, np.nan, values), np.where(later, values, np.nan)


def _step(values: Floats, noise: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Return each row's best split, its levels before and after that, and the size of the change."""
    split = best_splits(values)
    sides = _sides(values, split)
    before, after = (row_quantiles(side, 0.5)[0] for side in sides)
    shorter = np.maximum(np.minimum(*(np.isfinite(side).sum(axis=1) for side in sides)), 1)
    return split, before, after, _size(values, before, after, noise, shorter)


def _extent(values: Floats, usual: Floats, reached: Floats, at: Ints, lasting: Flags, step: float) -> tuple[Ints, Ints]:
    """Return where each move began and ended. A step began at `at`, and any other move has its peak there."""
    side, columns = np.where(reached < usual, -1.0, 1.0), np.arange(values.shape[1])
    worse = values * side[:, None]
    home = worse <= Baseline(usual * side, usual * side).begun_at(reached * side)[:, None]
    left = np.where(home & (columns < at[:, None]), columns, -1).max(axis=1)
    start = np.where(lasting, at, np.argmax(np.isfinite(values) & (columns > left[:, None]), axis=1))
    before, after = _sides(worse, start)
    baseline = Baseline(usual * side, np.fmax(baseline_of(before).upper, usual * side))
    hold = hold_samples(step, len(columns))
    level = np.fmax(reached * side, worst_held(after, hold))
    return start, ends(after, baseline, level, hold)


def _size(values: Floats, old: Floats, new: Floats, noise: Floats, samples: Ints | int) -> Floats:
    """Return the size of a change that lasted this many samples, or 0 if it is noise or too small to matter."""
    change = np.abs(new - old)
    size, larger = log_ratio(old, new), np.maximum(np.abs(old), np.abs(new))
    # Availability that falls from 99.9% to 97%, and a twenty-first restart, are small only as ratios.
    ceiling = larger + lacking(larger)
    short = (np.fmax.reduce(values, axis=1) <= ceiling) & (
        change >= np.maximum(LEAST_SHORTFALL * ceiling, ceiling - larger)
    )
    counted = (noise == 0) & (larger < SMALL_COUNT) & (old % 1 == 0) & (new % 1 == 0)
    size = np.where(short | counted, np.maximum(size, LEAST_CHANGE), size)
    return np.where((change > _noise_limit(noise, samples)) & (size >= LEAST_CHANGE), size, 0.0)

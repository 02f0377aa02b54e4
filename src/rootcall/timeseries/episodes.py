"""Finds episodes: stretches of samples in which a series is away from its usual level."""

import numpy as np

from rootcall.core.series import Flags, Floats, Ints, row_quantiles
from rootcall.timeseries.baseline import BEGUN_SHARE, FEWEST_SAMPLES, Baseline

HOLD_SECONDS = 30.0  # a level counts once it has lasted this long
FEWEST_HELD = 2
"""The fewest samples that make a level, however long each is."""
CALM_SHARE = 0.8  # of the samples since an episode; if fewer are back to normal, it is flapping
LONGEST_PAUSE = 10  # holds; a series that has been normal for longer has recovered, even if it flapped
LEAVING_SHARE = 0.1  # of the way from its usual level to a threshold; a series this far along had left that level
SLIDING = 0.3  # of that same distance; a steady slope gives a half, and has no usual level
GOING_ON = -1
"""Stands for the end of an episode that has not ended."""


def hold_samples(step: float, available: int) -> int:
    """Return how many samples in a row make a level. An incident may be young, so half of those available will do."""
    return max(FEWEST_HELD, min(round(HOLD_SECONDS / (step or HOLD_SECONDS)), available // 2))


def packed(values: Floats) -> tuple[Floats, Ints]:
    """Return each row with its gaps moved to the end, and the column that each sample came from."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values, np.broadcast_to(np.arange(values.shape[1]), values.shape)
    origin = np.argsort(gaps, axis=1, kind="stable")
    return np.take_along_axis(values, origin, axis=1), origin


def held(values: Floats, hold: int) -> tuple[Floats, Ints]:
    """Return the minimum of each run of `hold` samples, skipping gaps, and the column in which each run starts."""
    count = values.shape[1] - hold + 1
    if count < 1:
        return np.full((len(values), 1), np.nan), np.zeros((len(values), 1), np.intp)
    samples, origin = packed(values)
    least = samples[:, :count]
    for offset in range(1, hold):
        least = np.minimum(least, samples[:, offset : offset + count])
    return least, origin


def worst_held(values: Floats, hold: int) -> Floats:
    """Return the highest level that each row kept for `hold` samples."""
    level: Floats = np.fmax.reduce(held(values, hold)[0], axis=1)
    return level


def ends(values: Floats, baseline: Baseline, level: Floats, hold: int) -> Ints:
    """Return the column at which each row recovered from its rise to `level`, or `GOING_ON`.

    A row must have been normal for `hold` samples, and for longer than any earlier pause in its trouble.
    """
    samples, origin = packed(values)
    rows, columns = np.arange(len(values)), np.arange(values.shape[1])
    away: Flags = samples > baseline.back_at(level)[:, None]
    in_pair = np.zeros_like(away)
    in_pair[:, 1:] = away[:, 1:] & away[:, :-1]
    in_pair[:, :-1] |= in_pair[:, 1:]
    # A lone stray sample does not prolong an episode, unless there is nothing else to it.
    trouble = np.where(np.any(in_pair, axis=1, keepdims=True), in_pair, away)
    latest = np.maximum.accumulate(np.where(trouble, columns, -1), axis=1)
    first_back, count = latest[:, -1] + 1, np.isfinite(values).sum(axis=1)
    pause = np.where((latest >= 0) & (columns < first_back[:, None]), columns - latest, 0).max(axis=1)
    since = count - first_back
    strays = (away & (columns >= first_back[:, None])).sum(axis=1)
    back: Flags = (since >= np.clip(pause + 1, hold, LONGEST_PAUSE * hold)) & (since - strays >= CALM_SHARE * since)
    back &= (first_back > 0) & ~away[rows, np.maximum(count - 1, 0)]
    return np.where(back, origin[rows, np.minimum(first_back, columns[-1])], GOING_ON)


def episodes(values: Floats, bar: float) -> list[slice]:
    """Return the stretches in which one series is above `bar`. Neither a gap nor one sample under the bar ends one."""
    present = np.flatnonzero(np.isfinite(values))
    away: Flags = values[present] > bar
    away[1:-1] |= away[:-2] & away[2:]
    padded = np.concatenate([[False], away, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return list(map(slice, present[edges[::2]].tolist(), (present[edges[1::2] - 1] + 1).tolist()))


def began(values: Floats, threshold: float, hold: int) -> int | None:
    """Return the index at which a series' current episode began, ignoring earlier episodes.

    Above `threshold`, which may be infinite, the series is known to be in trouble. Return None if it has been drifting
    all along, and so has no usual level.
    """
    present = np.flatnonzero(np.isfinite(values))
    samples, latest = values[present], values[present[-1]]
    untroubled = np.append(samples[samples <= threshold], latest if latest > threshold else [])
    low, usual = (float(level[0]) for level in row_quantiles(untroubled[None, :], 0.25, 0.5))
    usual = usual if latest > usual else low
    calm = np.flatnonzero(samples <= usual + LEAVING_SHARE * (latest - usual))
    first = int(calm[-1]) + 1 if len(calm) and usual - low < SLIDING * (latest - usual) else 0
    # An earlier episode also ends where the series has no value for a while, or falls most of the way back.
    gaps = np.flatnonzero(np.diff(present) > hold) + 1
    gaps = gaps[(samples[gaps] <= threshold) | (gaps == len(samples) - 1)]
    first = max([first, *gaps.tolist()])
    worst = np.maximum.accumulate(samples[first:])
    lulls = (worst > threshold) & (samples[first:] <= np.minimum(threshold, low + BEGUN_SHARE * (worst - low)))
    if lulls[:-1].any():
        lull = episodes(lulls[:-1].astype(float), 0.0)[-1]
        first += lull.stop - int(np.argmin(samples[first:][lull][::-1]))
    return int(present[first]) if FEWEST_SAMPLES < first < len(present) else None

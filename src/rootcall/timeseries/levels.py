"""Compares series before and after a given moment: where each was, where it went, and when."""

from dataclasses import fields
from typing import NamedTuple

import numpy as np

from rootcall.core.frozen import frozen
from rootcall.core.series import Floats, row_means, row_quantiles
from rootcall.timeseries.baseline import FEWEST_SAMPLES, UPPER_SHARE, Baseline, baseline_of
from rootcall.timeseries.episodes import GOING_ON, ends, episodes, held, hold_samples, worst_held
from rootcall.timeseries.routine import FEWEST_EPISODES

GUARD_SECONDS = 30.0  # a fault can show this long before its stated start
LASTING_SAMPLES = 6  # a search for the onset finds chance blips too, so there a level must last longer
LASTING_SHARE = 0.4  # unless all but this share of the samples since the onset reach it
CALM_SHARES = (0.1, 0.35)  # quantiles of a baseline that are calm even if faults fill most of it
CALM_SPREADS = 10.0  # times the distance between those two; a level so far above them is no part of the noise
CALM_RISE = 2.0  # times the calm level, for the same; a doubling that has happened before is ordinary


class Split(NamedTuple):
    """A moment, as positions among the sample times."""

    guard: int
    """The first sample that a fault which began then could have touched."""
    first: int
    hold: int
    """How many samples in a row make a level."""


def split_at(times: Floats, step: float, moment: float) -> Split:
    first = int(np.searchsorted(times, moment - step / 4))  # a sample's time may be rounded
    return Split(int(np.searchsorted(times, moment - GUARD_SECONDS)), first, hold_samples(step, len(times) - first))


@frozen(eq=False)
class Levels:
    """One entry per series, in the series' own unit and direction; NaN where there are too few samples."""

    usual: Floats
    upper: Floats
    already: Floats
    """The level that it held just before the moment."""
    level: Floats
    """The worst level that it held after the moment."""
    peak: Floats
    """Its worst sample after the moment."""
    record: Floats
    """Its worst sample before the moment."""
    rise: Floats
    since: Floats
    highest: Floats
    mean: Floats
    typical: Floats
    """Its median after the moment."""

    @classmethod
    def joined(cls, parts: "list[Levels]") -> "Levels":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def levels(
    values: Floats, times: Floats, split: Split, direction: int = 1, *, lasting: bool = False, troubled: bool = False
) -> Levels:
    """Measure each series before and after the split.

    `direction` is 1 if higher is worse and -1 if lower is. With `lasting`, brief levels do not count.

    One or two recovered episodes are left out of a baseline, so that they cannot hide the present one. With `troubled`,
    which says that the baseline may be full of faults, any number are.
    """
    worse = values * direction
    before, after = worse[:, : split.first], worse[:, split.first :]
    kept, origin = held(after, split.hold)
    level = np.fmax.reduce(kept, axis=1)
    if lasting:
        longer = worst_held(after, max(split.hold, LASTING_SAMPLES))
        level = np.minimum(level, np.fmax(longer, row_quantiles(after, LASTING_SHARE)[0]))
    baseline = _calm_baseline(before, level, split.hold, troubled)
    begun = np.argmax(kept >= baseline.begun_at(level)[:, None], axis=1)
    first = np.minimum(split.first + origin[np.arange(len(values)), begun], len(times) - 1)
    just_before = worse[:, max(split.guard - split.hold, 0) : split.guard]
    return Levels(
        usual=baseline.usual * direction,
        upper=baseline.upper * direction,
        already=np.min(just_before, axis=1, initial=np.inf) * direction,
        level=level * direction,
        peak=np.fmax.reduce(after, axis=1, initial=np.nan) * direction,
        record=np.fmax.reduce(before, axis=1, initial=np.nan) * direction,
        rise=row_means(np.maximum(after - baseline.usual[:, None], 0)),
        since=times[first],
        typical=row_quantiles(values[:, split.first :], 0.5)[0],
        highest=np.fmax.reduce(values, axis=1),
        mean=np.fmax(row_means(values[:, : split.first]), row_means(values[:, split.first :])),
    )


def recovered_at(worse: Floats, times: Floats, split: Split, baseline: Baseline, level: Floats) -> Floats:
    """Return when each row, having risen to `level` after the split, was back for good; NaN if it is not."""
    end = ends(worse[:, split.first :], baseline, level, split.hold)
    return np.where(end == GOING_ON, np.nan, times[split.first + end])


def last_episode(before: Floats, hold: int, *, troubled: bool = False) -> tuple[slice, float, float] | None:
    """Return the latest episode that stands out from one series' baseline and ended, with its usual and worst
    levels."""
    rows = before[None, :]
    low, calm = row_quantiles(rows, *CALM_SHARES)
    bars = _calm_bars(low, calm, worst_held(rows, hold))
    if not (earlier := _ended_episodes(before, bars[0], hold, troubled)):
        return None
    return (
        earlier[-1],
        float(_baseline_without(before, earlier).usual[0]),
        float(worst_held(rows[:, earlier[-1]], hold)[0]),
    )


def _calm_baseline(before: Floats, level: Floats, hold: int, troubled: bool) -> Baseline:
    usual, upper, low, calm = row_quantiles(before, 0.5, UPPER_SHARE, *CALM_SHARES)
    usual[np.isfinite(before).sum(axis=1) < FEWEST_SAMPLES] = np.nan
    bars = _calm_bars(low, calm, level)
    for row in np.flatnonzero(upper > bars):
        if earlier := _ended_episodes(before[row], bars[row], hold, troubled):
            (usual[row],), (upper[row],) = _baseline_without(before[row], earlier)
    return Baseline(usual, upper)


def _calm_bars(low: Floats, calm: Floats, level: Floats) -> Floats:
    """Return the value above which each series is in an episode, or infinity if `level` could be a part of its
    noise."""
    far = level - calm > np.maximum(CALM_SPREADS * (calm - low), CALM_RISE * calm)
    return np.where(far, Baseline(calm, 2 * calm - low).back_at(level), np.inf)


def _ended_episodes(before: Floats, bar: float, hold: int, troubled: bool) -> list[slice]:
    """Return the episodes that ended, or none if there are so many that the series is just bursty."""
    found = episodes(before, bar)
    bursty = not troubled and sum(stretch.stop < len(before) for stretch in found) >= FEWEST_EPISODES
    return [] if bursty else [stretch for stretch in found if _recovered(stretch, before, hold)]


def _baseline_without(before: Floats, stretches: list[slice]) -> Baseline:
    rest = before.copy()
    for stretch in stretches:
        rest[stretch] = np.nan
    return baseline_of(rest[None, :])


def _recovered(stretch: slice, before: Floats, hold: int) -> bool:
    """Return whether a stretch was an episode that ended. One at the window's start may be the usual level."""
    length = stretch.stop - stretch.start
    opening = not np.isfinite(before[: stretch.start]).any() and length > len(before) * CALM_SHARES[1]
    return length >= hold and not opening and bool(np.isfinite(before[stretch.stop :]).any())

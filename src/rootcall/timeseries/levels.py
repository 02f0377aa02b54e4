"""Compares series before and after a given moment: where each was, where it went, and when."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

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


@dataclass(frozen=True, eq=False)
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
    """`direction` is 1 if higher is worse and -1 if lower is. With `lasting`, brief levels do not count.

    One or two recovered episodes are left out of a baseline, so that they cannot hide the present one. With
    `troubled`, which says that the baseline may be full of faults, any number are.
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
    """When each row, having risen to `level` after the split, was back for good; NaN if it is not."""
    end = ends(worse[:, split.first :], baseline, level, split.hold)
    return np.where(end == GOING_ON, np.nan, times[split.first + end])


def _calm_baseline(before: Floats, level: Floats, hold: int, troubled: bool) -> Baseline:
    usual, upper, low, calm = row_quantiles(before, 0.5, UPPER_SHARE, *CALM_SHARES)
    usual[np.isfinite(before).sum(axis=1) < FEWEST_SAMPLES] = np.nan
    bars = Baseline(calm, 2 * calm - low).back_at(level)
    far = level - calm > np.maximum(CALM_SPREADS * (calm - low), CALM_RISE * calm)
    for row in np.flatnonzero(far & (upper > bars)):
        earlier = [stretch for stretch in episodes(before[row], bars[row]) if _recovered(stretch, before[row], hold)]
        if earlier and (troubled or len(earlier) < FEWEST_EPISODES):
            rest = before[row].copy()
            for stretch in earlier:
                rest[stretch] = np.nan
            (usual[row],), (upper[row],) = baseline_of(rest[None, :])
    return Baseline(usual, upper)


def _recovered(stretch: slice, before: Floats, hold: int) -> bool:
    """Whether a stretch was an episode that ended. One that opens the window may have been the usual level."""
    length = stretch.stop - stretch.start
    opening = not np.isfinite(before[: stretch.start]).any() and length > len(before) * CALM_SHARES[1]
    return length >= hold and not opening and bool(np.isfinite(before[stretch.stop :]).any())

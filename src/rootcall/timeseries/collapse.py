"""Detects traffic that almost stopped."""

import numpy as np

from rootcall.core.series import Floats, row_quantiles
from rootcall.core.times import DAY, HOUR, MINUTE
from rootcall.timeseries.baseline import BEGUN_SHARE, baseline_of
from rootcall.timeseries.episodes import FEWEST_HELD, episodes, held
from rootcall.timeseries.levels import Split
from rootcall.timeseries.routine import FEWEST_EPISODES, SAME_HOUR_SECONDS

COLLAPSED = 0.25  # traffic that keeps less than this share of its usual level has collapsed
EVEN_SHARE = 0.6  # of its usual level; traffic that often falls lower is too sparse for a pause to mean anything
EVEN_SAMPLES = 10  # fewer cannot show that traffic is even
LATELY_SECONDS = 2 * HOUR  # short enough for the day's own rise and fall to leave traffic even
MOST_DAYS = 7  # that an hour is compared with
QUIET_DAYS = 0.15  # the quantile of those days that counts, so that a weekend's two do and one outage does not
SUDDEN_SECONDS = 30 * MINUTE  # traffic that takes longer to go is ebbing, as it does every night


def total_of(values: Floats) -> Floats:
    """Return the sum of the rows at each time, and a gap where all of them have one."""
    return np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, axis=0))


def collapsed(times: Floats, traffic: Floats, split: Split) -> bool:
    """Return whether steady traffic dropped suddenly after the split, and stayed low.

    It is compared with the hours just before the split, and with the same hour on any earlier days.
    """
    if not EVEN_SAMPLES <= split.first < len(times):
        return False
    lately = min(int(np.searchsorted(times, times[split.first] - LATELY_SECONDS)), split.first - EVEN_SAMPLES)
    before = traffic[lately : split.first]
    usual, low = (-level[0] for level in baseline_of(-before[None, :]))
    if np.isfinite(before).sum() < EVEN_SAMPLES or not low > EVEN_SHARE * usual > 0:
        return False
    shortfall = COLLAPSED * np.fmin(usual, _at_this_hour(times, traffic)) - traffic
    kept, origin = held(shortfall[None, split.first :], split.hold)
    gone = split.first + origin[0, np.flatnonzero(kept[0] > 0)]
    if not len(gone) or len(episodes(shortfall[: split.first], 0.0)) >= FEWEST_EPISODES:
        return False
    return sudden(times[: gone[0] + 1], -traffic[: gone[0] + 1], -usual, split.first)


def _at_this_hour(times: Floats, traffic: Floats) -> Floats:
    """Return the low level of each time of day on the days before it, and NaN if the series covers less than a day.

    The first day has none before it, and takes the second's.
    """
    count = int((times[-1] - times[0]) // DAY)
    if not count:
        return np.full(len(times), np.nan)

    def lowest_near(moments: Floats) -> Floats:
        offsets = (-SAME_HOUR_SECONDS, 0.0, SAME_HOUR_SECONDS)
        near = [np.interp(moments + offset, times, traffic, left=np.nan, right=np.nan) for offset in offsets]
        lowest: Floats = np.fmin.reduce(near)
        return lowest

    days = np.column_stack([lowest_near(times - day * DAY) for day in range(1, min(count, MOST_DAYS) + 1)])
    earlier = row_quantiles(days, QUIET_DAYS)[0]
    return np.where(np.isnan(earlier), lowest_near(times + DAY), earlier)


def sudden(times: Floats, values: Floats, usual: float, first: int) -> bool:
    """Return whether a series climbed quickly from 25% to 75% of its rise from `usual` to its peak since `first`."""
    rise = np.nanmax(values[first:]) - usual
    arrived = first + int(np.argmax(values[first:] >= usual + (1 - BEGUN_SHARE) * rise))
    left = int(np.flatnonzero(values[:arrived] <= usual + BEGUN_SHARE * rise).max(initial=0))
    return arrived - left <= FEWEST_HELD or bool(times[arrived] - times[left] <= SUDDEN_SECONDS)

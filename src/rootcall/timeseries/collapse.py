"""Whether a flow of traffic all but stopped."""

import numpy as np

from rootcall.core.series import Floats
from rootcall.core.times import MINUTE
from rootcall.timeseries.baseline import BEGUN_SHARE, baseline_of
from rootcall.timeseries.episodes import FEWEST_HELD, episodes, held
from rootcall.timeseries.levels import Split
from rootcall.timeseries.routine import FEWEST_EPISODES

COLLAPSED = 0.25  # traffic that keeps less than this share of its usual level has collapsed
EVEN_SHARE = 0.6  # of its usual level; traffic that often falls lower is too sparse for a pause to mean anything
EVEN_SAMPLES = 10  # fewer cannot show that traffic is even
SUDDEN_SECONDS = 30 * MINUTE  # traffic that takes longer to go is ebbing, as it does every night


def total_of(values: Floats) -> Floats:
    """The sum of the rows at each time, and a gap where all of them have one."""
    return np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, axis=0))


def collapsed(times: Floats, traffic: Floats, split: Split) -> bool:
    """Whether traffic that had flowed evenly went suddenly, and stayed away, after the split."""
    usual, low = (-level[0] for level in baseline_of(-traffic[None, : split.first]))
    kept, origin = held(-traffic[None, split.first :], split.hold)
    gone = split.first + origin[0, np.flatnonzero(-kept[0] < COLLAPSED * usual)]
    even = np.isfinite(traffic[: split.first]).sum() >= EVEN_SAMPLES and low > EVEN_SHARE * usual > 0
    if not len(gone) or not even or len(episodes(-traffic[: split.first], -COLLAPSED * usual)) >= FEWEST_EPISODES:
        return False
    return sudden(times[: gone[0] + 1], -traffic[: gone[0] + 1], -usual, split.first)


def sudden(times: Floats, values: Floats, usual: float, first: int) -> bool:
    """Whether a series made the middle half of its way from `usual` to its peak since `first` in a short time."""
    rise = np.nanmax(values[first:]) - usual
    arrived = first + int(np.argmax(values[first:] >= usual + (1 - BEGUN_SHARE) * rise))
    left = int(np.flatnonzero(values[:arrived] <= usual + BEGUN_SHARE * rise).max(initial=0))
    return arrived - left <= FEWEST_HELD or bool(times[arrived] - times[left] <= SUDDEN_SECONDS)

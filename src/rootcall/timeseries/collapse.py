"""Whether a flow of traffic all but stopped."""

import numpy as np

from rootcall.core.series import Floats
from rootcall.core.times import MINUTE
from rootcall.timeseries.baseline import baseline_of
from rootcall.timeseries.episodes import FEWEST_HELD, episodes, held
from rootcall.timeseries.levels import Split
from rootcall.timeseries.routine import FEWEST_EPISODES

COLLAPSED = 0.25  # traffic that keeps less than this share of its usual level has collapsed
EVEN_SHARE = 0.6  # of its usual level; traffic that often falls lower is too sparse for a pause to mean anything
EVEN_SAMPLES = 10  # fewer cannot show that traffic is even
COLLAPSE_SECONDS = 30 * MINUTE  # traffic that takes longer to go is ebbing, as it does every night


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
    flowing = int(np.flatnonzero(traffic[: gone[0]] > EVEN_SHARE * usual)[-1])
    first_low = flowing + int(np.argmax(traffic[flowing:] < COLLAPSED * usual))
    return first_low - flowing <= FEWEST_HELD or bool(times[first_low] - times[flowing] <= COLLAPSE_SECONDS)

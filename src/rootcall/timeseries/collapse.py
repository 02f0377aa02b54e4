"""Whether a flow of traffic all but stopped."""

import numpy as np

from rootcall.core.series import Floats
from rootcall.core.times import MINUTE
from rootcall.timeseries.baseline import baseline_of
from rootcall.timeseries.episodes import FEWEST_HELD, held
from rootcall.timeseries.levels import Split

COLLAPSED = 0.25  # traffic that keeps less than this share of its usual level has collapsed
EVEN_SHARE = 0.6  # of its usual level; traffic that often falls lower is too sparse for a pause to mean anything
COLLAPSE_SECONDS = 30 * MINUTE  # traffic that takes longer to go is ebbing, as it does every night


def total_of(values: Floats) -> Floats:
    """The sum of the rows at each time, and a gap where all of them have one."""
    return np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, axis=0))


def collapsed(times: Floats, traffic: Floats, split: Split) -> bool:
    """Whether traffic that had flowed evenly went suddenly, and stayed away, after the split."""
    usual, low = (-level[0] for level in baseline_of(-traffic[None, : split.first]))
    kept, origin = held(-traffic[None, split.first :], split.hold)
    gone = split.first + origin[0, np.flatnonzero(-kept[0] < COLLAPSED * usual)]
    if not len(gone) or not low > EVEN_SHARE * usual > 0:
        return False
    flowing = int(np.flatnonzero(traffic[: gone[0]] > EVEN_SHARE * usual)[-1])
    first_low = flowing + int(np.argmax(traffic[flowing:] < COLLAPSED * usual))
    return first_low - flowing <= FEWEST_HELD or bool(times[first_low] - times[flowing] <= COLLAPSE_SECONDS)

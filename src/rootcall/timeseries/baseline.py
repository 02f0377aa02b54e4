"""Computes a series' baseline, and the thresholds for leaving it and for recovering.

Here and in the rest of the package, higher is worse: a caller negates a series of which the opposite is true.
"""

from typing import NamedTuple

import numpy as np

from rootcall.core.series import Flags, Floats, row_quantiles

UPPER_SHARE = 0.85  # this quantile of a baseline, less its median, is its spread: about one standard deviation
SPREADS = 3.0  # a level that is nearer than this to the usual one may be noise
FEWEST_SAMPLES = 2  # one sample has no spread
BEGUN_SHARE = 0.25  # of a rise; it has begun once it has gone this far, and has not ended while this much is left
TRACE_SHARE = 0.05  # of a rise; so little is left by a rate's window as it empties
FULL_SHARES = (1.0, 100.0)  # what a share cannot exceed, as a ratio and in percent
NEARLY_FULL = 0.95  # a share this near to its maximum is judged by what it lacks, as availability is


class Baseline(NamedTuple):
    """One entry per series, and NaN where there are too few samples."""

    usual: Floats
    upper: Floats

    def exceeded_by(self, level: Floats | float, spreads: float = SPREADS) -> Flags:
        """Return whether the level is worse than usual by more than noise explains."""
        return (level > self.usual) & (level - self.usual >= spreads * (self.upper - self.usual))

    def begun_at(self, level: Floats) -> Floats:
        """Return the value at which a rise to `level` has begun."""
        return self.usual + BEGUN_SHARE * (level - self.usual)

    def back_at(self, level: Floats | float) -> Floats:
        """Return the value at or under which a series that rose to `level` has recovered.

        Most of the rise must be gone, and what is left must be small in itself. Latency that went from 40 ms to 4 s has
        not recovered at 800 ms.
        """
        rise = level - self.usual
        own_size = np.where(self.usual < 0, np.fmin(-self.usual, lacking(-self.usual)), self.usual)
        small = np.maximum(np.maximum(SPREADS * (self.upper - self.usual), own_size), TRACE_SHARE * rise)
        bar: Floats = self.usual + np.minimum(BEGUN_SHARE * rise, small)
        return bar


def baseline_of(values: Floats, upper_share: float = UPPER_SHARE) -> Baseline:
    """Return the baseline of each row, skipping gaps."""
    usual, upper = row_quantiles(values, 0.5, upper_share)
    usual[np.isfinite(values).sum(axis=1) < FEWEST_SAMPLES] = np.nan
    return Baseline(usual, upper)


def lacking(levels: Floats) -> Floats:
    """Return how far each level is below 100%, if it looks like a nearly full share, and otherwise NaN."""
    found = np.full(levels.shape, np.nan)
    for full in FULL_SHARES:
        found = np.where((levels >= NEARLY_FULL * full) & (levels <= full), full - levels, found)
    return found

"""Series before and after one moment, measured as triage measures them."""

from collections.abc import Callable

import numpy as np

from rootcall.core.series import Flags, Floats, Ints, median
from rootcall.core.times import clock
from rootcall.core.units import number
from rootcall.gateway.series_trends import ratio
from rootcall.timeseries.baseline import Baseline
from rootcall.timeseries.levels import Levels, levels, split_at
from rootcall.timeseries.movements import LEAST_CHANGE, log_ratio


class Comparison:
    def __init__(self, times: Floats, values: Floats, moment: float, *, troubled: bool = False) -> None:
        """With `troubled`, the time before the moment may be full of earlier faults, which are then left out."""
        self._values = values
        split = split_at(times, median(np.diff(times)), moment)
        self._first = split.first
        self._up, self._down = (levels(values, times, split, side, troubled=troubled) for side in (1, -1))
        rise, fall = _size(self._up, 1), _size(self._down, -1)
        self._fell: Flags = fall > rise
        before, after = (np.isfinite(side).any(axis=1) for side in np.split(values, [split.first], axis=1))
        self._size = np.where(before != after, np.inf, np.maximum(rise, fall))
        lasting = np.nan_to_num(log_ratio(self._up.usual, self._up.typical))
        strays = (log_ratio(found.usual, found.peak) for found in (self._up, self._down))
        self.order: Ints = np.lexsort(
            (-np.nan_to_num(np.fmax(*strays)), -self._size - np.where(self._size > 0, lasting, 0.0))
        )
        """The rows that began or ceased, then those that moved most and stayed, then those with a stray sample."""
        self.changed = int((self._size > 0).sum())

    def describe(self, row: int, shown: Callable[[float], str] = number) -> str:
        found = self._down if self._fell[row] else self._up
        usual, level, typical = (float(column[row]) for column in (found.usual, found.level, found.typical))
        earlier, later = (side[np.isfinite(side)] for side in np.split(self._values[row], [self._first]))
        if not (len(earlier) and len(later)):
            before, after = (f"near {shown(median(side))}" if len(side) else "no value" for side in (earlier, later))
            return f"{before} before, {after} after"
        after = f"median since {shown(typical)}, last {shown(later[-1])}"
        if not self._size[row]:
            spread = f"min {shown(later.min())}, max {shown(later.max())}"
            return f"{shown(median(earlier) if np.isnan(usual) else usual)} before; {after}, {spread}"
        return f"went from {shown(usual)} to {shown(level)} at {clock(found.since[row])}{ratio(usual, level)}; {after}"


def _size(found: Levels, side: int) -> Floats:
    """Return the log of the ratio by which each series moved to one side, or 0 if noise explains it."""
    size = log_ratio(found.usual, found.level)
    beyond_noise = Baseline(found.usual * side, found.upper * side).exceeded_by(found.level * side)
    return np.where(beyond_noise & (size >= LEAST_CHANGE), size, 0.0)

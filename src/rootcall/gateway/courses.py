"""What each series did, in a few words: its largest move and, if that was not its last, its latest."""

from typing import NamedTuple

import numpy as np

from rootcall.core.series import Flags, Floats, Ints, SeriesTable, row_quantiles
from rootcall.core.times import clock
from rootcall.core.units import number
from rootcall.timeseries.movements import FLOOR_SHARE, movements

STRAY_DEVIATIONS = 8.0  # median absolute deviations, or about five standard ones
STRAY_RATIO = 1.4  # between a stray sample and the median, whichever is larger
HOME_SHARE = 0.1  # of a move; a sample this near to where it began is back
MOST_SEARCHED = 200  # series; a larger table is ranked by its largest moves alone


class _Run(NamedTuple):
    first: int
    level: float
    lasting: bool


class Courses:
    def __init__(self, table: SeriesTable) -> None:
        self._table, self._moved = table, movements(table)
        self.usual = self._moved.usual
        size = self._moved.size.copy()
        self.amount = np.abs(self._moved.reached - self.usual)
        for row in _straying(table.values, size == 0) if len(table) <= MOST_SEARCHED else ():
            if latest := _latest(table.values[row]):
                smaller, larger = sorted(np.abs([latest.level, self.usual[row]]))
                self.amount[row] = abs(latest.level - self.usual[row])
                size[row] = np.log1p(self.amount[row] / (smaller + FLOOR_SHARE * larger))
        order = np.lexsort((-self.amount, -size.round(6)))  # all moves from zero have the same size
        self.changed: Ints = order[size[order] > 0]
        """The rows that moved, the most first."""

    def told(self, row: int) -> str:
        moved, times, usual = self._moved, self._table.times, self.usual[row]
        if np.isnan(usual):
            return "no finite value"
        latest = _latest(self._table.values[row])
        if not moved.size[row]:
            return (
                _went(usual, latest.level, times[latest.first], latest.lasting)
                if latest
                else f"steady near {number(usual)}"
            )
        values, at, reached = self._table.values[row], moved.at[row], moved.reached[row]
        text = _went(usual, reached, times[at], moved.lasting[row])
        home = np.abs(values - usual) < HOME_SHARE * abs(reached - usual)
        if latest and _apart(latest.level, usual) and home[at : latest.first].any():
            return f"{text}, came back, and {_went(usual, latest.level, times[latest.first], latest.lasting)}"
        if moved.lasting[row] and home[last := np.flatnonzero(np.isfinite(values))[-1]]:
            return f"{text}, and was back at {number(values[last])} by {clock(times[last])}"
        return text


def ratio(usual: float, value: float, of: str = "") -> str:
    return f" ({number(value / usual)}x{of})" if usual > 0 and value > 0 else ""


def _went(usual: float, reached: float, when: float, lasting: bool) -> str:
    verb = "went" if lasting else "briefly went"
    return f"{verb} from {number(usual)} to {number(reached)} at {clock(when)}{ratio(usual, reached)}"


def _apart(first: Floats | float, second: Floats | float) -> Flags:
    apart: Flags = np.abs(first - second) > (STRAY_RATIO - 1) * np.minimum(np.abs(first), np.abs(second))
    return apart


def _sides(values: Floats) -> Floats:
    """For each sample, 1 or -1 if it strays above or below its series' median, and otherwise 0."""
    (median,) = row_quantiles(values, 0.5)
    away = values - median[:, None]
    (deviation,) = row_quantiles(np.abs(away), 0.5)
    strays = _apart(values, median[:, None]) & (np.abs(away) > STRAY_DEVIATIONS * deviation[:, None])
    return np.where(strays, np.sign(away), 0.0)


def _straying(values: Floats, among: Flags) -> Ints:
    sides = _sides(values[among])
    return np.flatnonzero(among)[(sides[:, 1:] * sides[:, :-1] > 0).any(axis=1)]


def _latest(values: Floats) -> _Run | None:
    """The last run of two or more stray samples."""
    sides = _sides(values[None, :])[0]
    pairs = np.flatnonzero(sides[1:] * sides[:-1] > 0)
    if not len(pairs):
        return None
    last = int(pairs[-1]) + 1
    first = int(np.flatnonzero(np.append(0, sides[:last]) != sides[last])[-1])
    (level,) = row_quantiles(values[None, first : last + 1], 0.5)
    return _Run(first, float(level[0]), not np.isfinite(values[last + 1 :]).any())

"""What each series did, in a few words: its largest move and, if that was not its last, its latest."""

import numpy as np

from rootcall.core.series import Floats, Ints, SeriesTable
from rootcall.core.times import HOUR, clock
from rootcall.core.units import number
from rootcall.timeseries.episodes import GOING_ON
from rootcall.timeseries.movements import Movements, latest_movement, movements, swing
from rootcall.timeseries.trends import recent_trend


class SeriesTrends:
    def __init__(self, table: SeriesTable) -> None:
        self._table, self._moved = table, movements(table)
        self.usual, size = self._moved.usual, self._moved.size
        self.amount = np.abs(self._moved.reached - self.usual)
        order = np.lexsort((-self.amount, -size.round(6)))  # all moves from zero have the same size
        self.changed: Ints = order[size[order] > 0]
        """The rows that moved, the most first."""

    def describe(self, row: int) -> str:
        if np.isnan(self.usual[row]):
            return "no finite value"
        if not self._moved.size[row]:
            return self.unmoved(row) or f"steady near {number(self.usual[row])}"
        times, values = self._table.times, self._table.values[row]
        latest = latest_movement(self._table.take([row]))
        if latest is None:
            return _move_and_return(self._moved, row, times, values)
        return f"{_move(self._moved, row, times)}, came back, and {_move_and_return(latest, 0, times, values)}"

    def unmoved(self, row: int) -> str | None:
        """Describe a series that had no step and no burst. Return None if it was steady."""
        values = self._table.values[row]
        if pace := recent_trend(self._table.times, values):
            verb = "rising" if pace > 0 else "falling"
            return f"near {number(self.usual[row])}, and {verb} by {number(abs(pace) * HOUR)} an hour"
        if limits := swing(values):
            return f"varies between {number(limits[0])} and {number(limits[1])}, with no clear change"
        return None


def ratio(usual: float, value: float, of: str = "") -> str:
    return f" ({number(value / usual)}x{of})" if usual > 0 and value > 0 else ""


def _move_and_return(moved: Movements, row: int, times: Floats, values: Floats) -> str:
    text, until = _move(moved, row, times), moved.until[row]
    if until == GOING_ON:
        last = np.flatnonzero(np.isfinite(values))[-1]
        nearer_usual = abs(values[last] - moved.usual[row]) < abs(values[last] - moved.reached[row])
        return f"{text}, and was last at {number(values[last])}" if nearer_usual else text
    return f"{text}, and was back at {number(values[until])} by {clock(times[until])}"


def _move(moved: Movements, row: int, times: Floats) -> str:
    usual, reached = moved.usual[row], moved.reached[row]
    verb = "went" if moved.lasting[row] else "briefly went"
    return f"{verb} from {number(usual)} to {number(reached)} at {clock(times[moved.at[row]])}{ratio(usual, reached)}"

"""What each series did, in a few words: its largest move and, if that was not its last, its latest."""

import numpy as np

from rootcall.core.series import Floats, Ints, SeriesTable, median
from rootcall.core.times import HOUR, clock, span
from rootcall.core.units import number
from rootcall.timeseries.baseline import BEGUN_SHARE
from rootcall.timeseries.episodes import GOING_ON, hold_samples, worst_held
from rootcall.timeseries.movements import Movements, latest_movement, movements, ranges_widely, swing
from rootcall.timeseries.trends import recent_trend

SAME_SHARE = 0.1  # of a move; two ways to measure it that are this near need not both be given


class SeriesTrends:
    def __init__(self, table: SeriesTable) -> None:
        self._table, self._moved = table, movements(table)
        self.usual, size = self._moved.usual, self._moved.size
        self.amount = np.abs(self._moved.reached - self.usual)
        order = np.lexsort((-self.amount, -size.round(6)))  # all moves from zero have the same size
        self.changed: Ints = order[size[order] > 0]
        """The rows that moved, the most first."""
        rows = np.flatnonzero(ranges_widely(table.values) & (size == 0))
        first, last = _last(table.values[rows, ::-1]), _last(table.values[rows])
        ends = np.abs(last - first) / np.fmax.reduce(np.abs(table.values[rows]), axis=1)
        self.unsteady: Ints = rows[np.argsort(-ends, kind="stable")]
        """The other rows that range too widely to be called steady, first those that end furthest from their start."""

    def describe(self, row: int) -> str:
        if np.isnan(self.usual[row]):
            return "no finite value"
        if not self._moved.size[row]:
            return self.unmoved(row) or f"steady near {number(self.usual[row])}"
        times, values = self._table.times, self._table.values[row]
        latest = latest_movement(self._table.take([row]))
        if latest is None:
            return _move_and_return(self._moved, row, times, values)
        largest = _move(self._moved, row, times, values, latest.at[0])
        return f"{largest}, came back, and {_move_and_return(latest, 0, times, values)}"

    def unmoved(self, row: int) -> str | None:
        """Describe a series that had no step and no burst. Return None if it was steady."""
        values = self._table.values[row]
        if pace := recent_trend(self._table.times, values):
            verb = "rising" if pace > 0 else "falling"
            return f"near {number(self.usual[row])}, and {verb} by {number(abs(pace) * HOUR)} an hour"
        if (limits := swing(values)) is None:
            return None
        first, last = (number(value) for value in values[np.isfinite(values)][[0, -1]])
        return f"varies between {number(limits[0])} and {number(limits[1])}, first {first} and last {last}"


def ratio(usual: float, value: float, of: str = "") -> str:
    return f" ({number(value / usual)}x{of})" if usual > 0 and value > 0 else ""


def _move_and_return(moved: Movements, row: int, times: Floats, values: Floats) -> str:
    text, until = _move(moved, row, times, values), moved.until[row]
    if until == GOING_ON:
        last = np.flatnonzero(np.isfinite(values))[-1]
        nearer_usual = abs(values[last] - moved.usual[row]) < abs(values[last] - moved.reached[row])
        return f"{text}, and was last at {number(values[last])}" if nearer_usual else text
    return f"{text}, and was back at {number(values[until])} by {clock(times[until])}"


def _move(moved: Movements, row: int, times: Floats, values: Floats, stop: int | None = None) -> str:
    """Describe a move by the worst level that it held, which is the one that triage's facts give."""
    usual, reached, at = moved.usual[row], moved.reached[row], moved.at[row]
    side = -1.0 if reached < usual else 1.0
    step = median(np.diff(times))
    hold = hold_samples(step, len(times) - at)
    level = side * worst_held(side * values[None, at:stop], hold)[0]
    if not (level - usual) * side >= BEGUN_SHARE * abs(reached - usual):  # a spike that was too short to be a level
        level = reached
    verb = "went" if moved.lasting[row] or moved.until[row] == GOING_ON else "briefly went"
    text = f"{verb} from {number(usual)} to {number(level)} at {clock(times[at])}"
    if abs(reached - level) <= SAME_SHARE * abs(level - usual):
        return text + ratio(usual, level)
    other = "its median since is" if moved.lasting[row] else "one sample reached"
    return f"{text}, the worst level it held for {span(hold * step)}; {other} {number(reached)}{ratio(usual, reached)}"


def _last(values: Floats) -> Floats:
    """Return each row's last sample that is not a gap."""
    last: Floats = values[np.arange(len(values)), -1 - np.isfinite(values[:, ::-1]).argmax(axis=1)]
    return last

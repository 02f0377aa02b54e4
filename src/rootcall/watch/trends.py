"""What a watcher remembers of a series, in a fixed number of samples, for the change detector to judge."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rootcall.core.times import HOUR, MINUTE
from rootcall.plugin import Gauge
from rootcall.timeseries.baseline import baseline_of
from rootcall.timeseries.trends import PARTS, rise_per_second

SAMPLES = 240
REMEMBERED = 6 * HOUR  # once a baseline is full, its samples are spread over at least this long
FEWEST = 10  # samples, before anything can be called usual
SETTLED = 40  # with fewer samples than this, a departure must be larger in proportion
# These are stricter than triage's, since a watcher checks again and again, and wakes people.
UPPER_SHARE = 0.9
SPREADS = 4.0
RECORD = 2.0  # times the worst blip in the baseline, short of which a departure may be another blip
RISE = 1.0  # of the usual level: what goes up must also double

TRAIL_STEP = 0.95 * MINUTE  # a little under a minute, since snapshots are not punctual
TRAIL_LENGTHS = (12, 40, 120)  # samples; the short one sees a leak that has just begun, the long one a slow leak
REACH = 8.0  # a trend is trusted for this many times as long as it has been seen


class Departure(NamedTuple):
    usual: float
    unprecedented: bool


class Baseline:
    def __init__(self, values: Iterable[float] = (), learnt: float = 0.0) -> None:
        self.values, self.learnt = array("d", values), learnt

    def learn(self, now: float, value: float) -> None:
        if len(self.values) < SAMPLES or now - self.learnt >= REMEMBERED / SAMPLES:
            self.values.append(value)
            del self.values[:-SAMPLES]
            self.learnt = now

    def left_by(self, value: float, gauge: Gauge, worst: float | None = None) -> Departure | None:
        """Return the departure if `value` is far worse than usual or, after reaching `worst`, has not recovered.

        The gauge's floor is what lets a series that was always zero depart."""
        if gauge.floor is None or len(self.values) < FEWEST:
            return None
        side = -1 if gauge.below else 1
        if (value - (max if gauge.below else min)(self.values)) * side < gauge.floor:
            return None  # as most readings do, with no need to sort the baseline
        history = np.array(self.values)[None, :] * side
        # Rounded down, so that one blip among few samples is not taken for the spread.
        baseline = baseline_of(history, (int(history.size * UPPER_SHARE) - 1) / (history.size - 1))
        usual, doubt = float(baseline.usual[0]), max(SETTLED / len(self.values), 1)
        rise = value * side - usual
        if rise < gauge.floor:
            return None
        if worst is not None and worst * side > usual and value * side > baseline.back_at(worst * side)[0]:
            return Departure(usual * side, unprecedented=False)
        if not baseline.exceeded_by(value * side, doubt * SPREADS)[0] or (not gauge.below and rise < RISE * abs(usual)):
            return None
        return Departure(usual * side, rise >= doubt * RECORD * (history.max() - usual))


class Forecast(NamedTuple):
    remaining: float
    """Seconds until the limit."""
    rise: float
    over: float


class Trail:
    def __init__(self, times: Iterable[float] = (), values: Iterable[float] = ()) -> None:
        self.times, self.values = array("d", times), array("d", values)

    def add(self, now: float, value: float) -> None:
        if not self.times or now - self.times[-1] >= TRAIL_STEP:
            for samples, sample in ((self.times, now), (self.values, value)):
                samples.append(sample)
                del samples[: -max(TRAIL_LENGTHS)]

    def forecast(self, value: float, limit: float) -> Forecast | None:
        found = (self._over(length, value, limit) for length in TRAIL_LENGTHS if length <= len(self.times))
        return min(filter(None, found), default=None)

    def _over(self, length: int, value: float, limit: float) -> Forecast | None:
        times, values = self.times[-length:], self.values[-length:]
        rate, seen = rise_per_second(np.array(times), np.array(values)), times[-1] - times[0]
        fallen = value < min(values[-length // PARTS :])
        if not rate or fallen or (remaining := max(limit - value, 0) / rate) > REACH * seen:
            return None
        return Forecast(remaining, values[-1] - values[0], seen)

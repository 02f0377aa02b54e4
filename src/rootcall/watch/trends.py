"""What a series usually is, and where it is heading. Both keep a fixed number of samples."""

from array import array
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from rootcall.core.times import HOUR, MINUTE
from rootcall.plugin import Gauge

SAMPLES = 240
REMEMBERED = 6 * HOUR  # once a baseline is full, its samples are spread over at least this long
FEWEST = 10  # samples, before anything can be called usual
SETTLED = 40  # with fewer samples than this, a departure must be larger in proportion
UPPER_SHARE = 0.9  # this quantile, less the median, is a series' spread
SPREADS = 4.0
RECORD = 2.0  # times the worst blip in the baseline, short of which a departure may be another blip
RISE = 1.0  # of the usual level: what goes up must also double

TRAIL_STEP = MINUTE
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

    def left_by(self, value: float, gauge: Gauge) -> Departure | None:
        """Whether `value` is far worse than usual. The floor is what lets a series that was always zero depart."""
        if gauge.floor is None or len(self.values) < FEWEST:
            return None
        ordered = sorted(self.values, reverse=gauge.below)
        usual, upper = ordered[len(ordered) // 2], ordered[int(len(ordered) * UPPER_SHARE) - 1]
        worse, doubt = usual - value if gauge.below else value - usual, max(SETTLED / len(ordered), 1)
        least = max(gauge.floor, doubt * SPREADS * abs(upper - usual), 0.0 if gauge.below else RISE * abs(usual))
        if worse <= 0 or worse < least:
            return None
        return Departure(usual, worse >= doubt * RECORD * abs(ordered[-1] - usual))


class Forecast(NamedTuple):
    remaining: float
    """Seconds until the limit."""
    rise: float
    over: float


class Trail:
    def __init__(self, times: Iterable[float] = (), values: Iterable[float] = ()) -> None:
        self.times, self.values = array("d", times), array("d", values)

    def add(self, now: float, value: float) -> None:
        if not self.times or now - self.times[-1] >= TRAIL_STEP * 0.95:
            for samples, sample in ((self.times, now), (self.values, value)):
                samples.append(sample)
                del samples[: -max(TRAIL_LENGTHS)]

    def forecast(self, value: float, limit: float) -> Forecast | None:
        found = (self._over(length, value, limit) for length in TRAIL_LENGTHS if length <= len(self.times))
        return min(filter(None, found), default=None)

    def _over(self, length: int, value: float, limit: float) -> Forecast | None:
        """By the slowest rise between the lows of each quarter, so that neither a step nor a sawtooth is a trend."""
        times, values, quarter = self.times[-length:], self.values[-length:], length // 4
        lows = [(times[at], min(values[at : at + quarter])) for at in range(0, length, quarter)]
        rate = min((later - earlier) / (end - start) for (start, earlier), (end, later) in pairwise(lows))
        seen = times[-1] - times[0]
        if rate <= 0 or value < lows[-1][1] or (remaining := max(limit - value, 0) / rate) > REACH * seen:
            return None
        return Forecast(remaining, values[-1] - values[0], seen)

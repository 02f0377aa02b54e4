"""Rate limits, as a token bucket for each caller. Each process counts separately."""

from rootcall.core.errors import RootcallError

BURST_SECONDS = 10  # a caller who has been quiet may spend this many seconds' worth at once
MOST_CALLERS = 10_000


class TooFastError(RootcallError):
    pass


class Rates:
    def __init__(self, per_second: float) -> None:
        self._rate, self._burst = per_second, max(per_second * BURST_SECONDS, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def allows(self, caller: str, now: float) -> bool:
        left, then = self._buckets.pop(caller, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._rate)
        self._buckets[caller] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > MOST_CALLERS:
            del self._buckets[next(iter(self._buckets))]  # the least recently seen
        return left >= 1

"""The one policy for trying again: pauses that grow, unless the server names its own."""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import TypeVar

from rootcall.core.frozen import frozen

__all__ = ["Backoff", "retry_after"]

GROWTH = 4  # each pause is this many times the last
_EPOCH_FROM = 1e9  # seconds; a larger number is a moment to wait for

T = TypeVar("T")


@frozen
class Backoff:
    """Pauses that grow after each failure. All times are in seconds."""

    first: float
    longest: float = math.inf
    """No pause is longer, whatever the server asks."""

    def pause(self, failures: int) -> float:
        """Return how long to wait after this many failures in a row."""
        return min(self.first * math.pow(GROWTH, min(failures - 1, 100)), self.longest)

    async def retry(
        self,
        attempt: Callable[[], Awaitable[T]],
        transient: Callable[[T], bool],
        asked: Callable[[T], float | None],
        *,
        retries: int,
        budget: float = math.inf,
    ) -> T:
        """Return the first outcome that is not `transient`, or else the last.

        `asked` gives the pause that an outcome calls for, if any. The pauses add up to at most `budget`.
        """
        for failures in range(1, retries + 1):
            if not transient(outcome := await attempt()):
                return outcome
            pause = self.pause(failures) if (wait := asked(outcome)) is None else min(wait, self.longest)
            if (budget := budget - pause) < 0:
                return outcome
            await asyncio.sleep(pause)
        return await attempt()


def retry_after(header: str | None) -> float | None:
    """Return the seconds that a Retry-After header asks for. It may hold seconds, a date or an epoch time."""
    if not header:
        return None
    try:
        is_number = re.fullmatch(r"\d{1,12}(\.\d+)?", header)
        number = float(header) if is_number else parsedate_to_datetime(header).timestamp()
    except (ValueError, OverflowError):
        return None
    return max(0.0, number - time.time()) if number > _EPOCH_FROM else number

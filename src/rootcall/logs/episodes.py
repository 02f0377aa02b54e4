"""Splits the times at which something was logged into episodes."""

from collections.abc import Sequence
from itertools import pairwise
from math import log2
from statistics import median
from typing import NamedTuple

SHORTEST_PAUSE = 30.0  # seconds; a shorter silence never ends an episode
PAUSE_GAPS = 10.0  # median gaps, at least; chance leaves a silence of n of them once in 2**n gaps
CHANCE_SPLIT = 0.005  # how often chance alone may split a steady trouble, however many records it has
RARE_PAUSE = 300.0  # seconds; used where there are too few records to have a usual gap
SUSTAINED_RECORDS = 5
SUSTAINED_SECONDS = 10.0  # a shorter run is one event that was logged several times


class Episode(NamedTuple):
    first: int
    stop: int
    """With `first`, its slice of the times."""
    start: float
    end: float
    pause: float
    """How long a silence shows that it is over."""

    @property
    def size(self) -> int:
        return self.stop - self.first

    @property
    def sustained(self) -> bool:
        return self.size >= SUSTAINED_RECORDS and self.end - self.start >= SUSTAINED_SECONDS


def episodes_of(times: Sequence[float]) -> list[Episode]:
    """Split sorted times into episodes wherever there is an unusually long silence."""
    if not times:
        return []
    gaps = [later - earlier for earlier, later in pairwise(times)]
    longest = max(PAUSE_GAPS, log2(len(times) / CHANCE_SPLIT))
    pause = max(SHORTEST_PAUSE, longest * median(gaps)) if len(times) >= SUSTAINED_RECORDS else RARE_PAUSE
    bounds = [0, *(at for at, gap in enumerate(gaps, 1) if gap > pause), len(times)]
    return [Episode(first, stop, times[first], times[stop - 1], pause) for first, stop in pairwise(bounds)]

"""Compares what logs and traces hold before an onset with what they hold after it."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rootcall.timeseries.levels import GUARD_SECONDS

NATS = 8.0  # the log-likelihood ratio that scores a half
GROWTH = 10.0  # how much commoner an error must become
FIRM_NATS = 12.0  # among hundreds of steps some change by chance, so an alarm takes more; errors half as much
FIRM_SAMPLES = 5

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def compared(
    baseline: Iterable[Item],
    current: Iterable[Item],
    onset: float,
    time: Callable[[Item], float | None],
    key: Callable[[Item], Key],
) -> dict[Key, tuple[list[Item], list[Item]]]:
    """Return each group's items before and after the onset. The moments just before it count as neither."""
    groups: dict[Key, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for item in baseline:
        groups[key(item)][0].append(item)
    timed = [(time(item), item) for item in current]
    earliest = min((when for when, _ in timed if when is not None), default=onset)
    guard = GUARD_SECONDS if groups else min(GUARD_SECONDS, (onset - earliest) / 4)
    for when, item in timed:
        if when is None or when >= onset:
            groups[key(item)][1].append(item)
        elif when < onset - guard:
            groups[key(item)][0].append(item)
    return groups


def surprise(before: int, before_total: int, after: int, after_total: int) -> float:
    """Return the log-likelihood ratio that two shares come from different rates."""

    def likelihood(hits: int, total: int) -> float:
        return sum(count * math.log(count / total) for count in (hits, total - hits) if count)

    apart = likelihood(before, before_total) + likelihood(after, after_total)
    return apart - likelihood(before + after, before_total + after_total)

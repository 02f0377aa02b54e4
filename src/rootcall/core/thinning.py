"""Reduces a series to a few evenly spaced points without moving a step or losing a peak.

Every chart, sparkline and digest is made from these points.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

STALE_STEPS = 2.5  # a sample stands for this many of the usual steps; a longer silence is a gap
JITTER = 0.25  # of a step; a sample that comes this late still counts for its point


class _Extreme(NamedTuple):
    """A sample that goes beyond both of the points that it lies between."""

    of_all: bool
    """Whether it is the series' highest or lowest."""
    excess: float
    sample: int
    high: bool
    places: tuple[int, ...]
    """The points that it may replace, the best first."""


def thinned(times: Sequence[float], values: Sequence[float | None], most: int) -> list[float | None]:
    """Return at most `most` points, evenly spaced from the first time to the last, with None for a gap.

    Each point is a sample that occurred, less than one point away. It is the latest one at that time, unless a peak or
    a trough nearby would be lost. The highest and the lowest sample are always among them.
    """
    samples = {at: value for at, value in enumerate(values) if value is not None and math.isfinite(value)}
    if len(times) < 2 or times[-1] <= times[0]:
        return [samples.get(at) for at in range(len(times))[:1]]
    step = sorted(later - earlier for earlier, later in pairwise(times))[(len(times) - 1) // 2]
    length = times[-1] - times[0]
    count = min(most, max(len(times), round(length / step) + 1 if step else 0))
    pitch = length / (count - 1)
    moments = [times[0] + at * pitch for at in range(count)]
    ends = [bisect_right(times, moment + JITTER * min(step or pitch, pitch)) for moment in moments]
    groups = [[at for at in range(first, end) if at in samples] for first, end in pairwise([0, *ends])]
    points = [
        group[-1]
        if group
        else end - 1
        if end - 1 in samples and moment - times[end - 1] <= STALE_STEPS * step
        else None
        for moment, end, group in zip(moments, ends, groups, strict=True)
    ]
    replaced: dict[int, _Extreme] = {}
    for extreme in sorted(_extremes(samples, groups, points), reverse=True):
        for place in extreme.places:
            holder = replaced.setdefault(place, extreme)
            if holder.high == extreme.high:  # it is this one, or a greater one that hides it
                break
    chosen = [replaced[place].sample if place in replaced else point for place, point in enumerate(points)]
    in_order = iter(sorted(at for at in chosen if at is not None))
    return [None if at is None else samples[next(in_order)] for at in chosen]


def _extremes(
    samples: Mapping[int, float], groups: Sequence[Sequence[int]], points: Sequence[int | None]
) -> Iterator[_Extreme]:
    for sign, pick in ((1, max), (-1, min)):
        furthest = pick(samples.values(), default=None)
        for at, group in enumerate(groups):
            if not group:
                continue
            sample = pick(group, key=samples.__getitem__)
            around = {
                place: samples[own] for place in (at, at - 1) if place >= 0 and (own := points[place]) is not None
            }
            # It replaces the point that is more like it, so that it does not move a step.
            places = sorted(around, key=lambda place: -sign * around[place])
            excess = sign * (samples[sample] - around[places[0]])
            if samples[sample] == furthest:
                spare = [place for place in (at, at - 1, at + 1) if 0 <= place < len(points) and place not in places]
                yield _Extreme(True, excess, sample, sign > 0, (*places, *spare[: 2 - len(places)]))
                furthest = None
            elif excess > 0:
                level = excess > abs(around[places[0]] - around[places[-1]])
                yield _Extreme(False, excess, sample, sign > 0, tuple(places if level else places[:1]))

"""Finds how much history a server has, and how often it scrapes, so that steps and rates fit both."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rootcall.plugin import Reader, Status, Window
from rootcall.sdk.metrics import quantile
from rootcall.sdk.times import MINUTE

POINTS = 300
COARSE_POINTS = 16  # enough to tell a move from noise
EDGE_POINTS = 64  # at each end of the history, so that the last rate does not reach past it
EXTENT_POINTS = 1400
USUAL_INTERVAL = 15.0
CENSUS_SECONDS = 10 * MINUTE
SCRAPES_IN_RATE = 3  # the fewest that survive one missed scrape
LEADS = 3


@dataclass(frozen=True)
class Sampling:
    window: Window
    intervals: dict[str, float] = field(default_factory=dict)
    """Seconds between samples, by selector."""
    points: int = POINTS

    def coarse(self) -> "Sampling":
        return replace(self, points=COARSE_POINTS)

    @property
    def step(self) -> int:
        shortest = min(list(self.intervals.values())[:LEADS], default=USUAL_INTERVAL)
        return max(1, round(shortest), math.ceil(self.window.seconds / self.points))

    @property
    def grid(self) -> dict[str, str]:
        return {"start": f"{self.window.start:.3f}", "end": f"{self.window.end:.3f}", "step": f"{self.step}s"}

    def rate_range(self, source: str) -> str:
        """Return the range for a selector's rates. A family of metrics has one exporter, and so one scrape interval."""
        kin = (seconds for known, seconds in self.intervals.items() if family_of(known) == family_of(source))
        slowest = max(self.intervals.values(), default=2 * USUAL_INTERVAL)
        interval = self.intervals.get(source) or max(kin, default=slowest)
        return f"{math.ceil(max(SCRAPES_IN_RATE * round(interval, 1), self.step + interval))}s"


def family_of(source: str) -> str:
    return source.partition("_")[0]


async def sampling_of(sources: Sequence[str], window: Window, anchor: float, read: Reader, *, large: bool) -> Sampling:
    """Measure the scrape intervals of `sources`, which are selectors, the most important first.

    The window shrinks to where they have samples.
    """
    leads = sources[: 1 if large else LEADS]
    leads = [*leads, *(source for source in sources[len(leads) :] if source.partition("{")[0] == "up")]
    if not leads or not (extent := await (_rough_extent if large else _extent)(leads, window, anchor, read)):
        return Sampling(window)
    sampling = Sampling(extent)
    seconds = math.ceil(min(CENSUS_SECONDS, sampling.window.seconds))
    query = _each(sources, f"max(count_over_time(%s[{seconds}s]))")
    census = await read("prom_query", query=query, time=f"{sampling.window.end:.3f}")
    if census.status is not Status.OK:
        return sampling
    counts = sorted(
        (int(labels["n"]), value) for labels, value in zip(census.data.labels, census.data.values[:, 0], strict=True)
    )
    return replace(sampling, intervals={sources[number]: seconds / count for number, count in counts if count > 0})


async def _extent(
    leads: Sequence[str], window: Window, anchor: float, read: Reader, points: int = EXTENT_POINTS
) -> Window | None:
    """Return the part of the window in which the leads have samples."""
    beat = max(1, math.ceil(window.seconds / points))
    query = _each(leads, f"count(count_over_time(%s[{beat}s]))")
    extent = await read("prom_range", query=query, **Sampling(window).grid | {"step": f"{beat}s"})
    if extent.status is not Status.OK:
        return None
    present = np.isfinite(extent.data.values)
    seen = extent.data.times[present.any(axis=0)]
    lead = extent.data.times[present[int(np.argmin([int(labels["n"]) for labels in extent.data.labels]))]]
    if len(seen) < 2 or not len(lead):
        return None
    start = lead[0] if lead[0] < min(anchor, seen[-1]) else seen[0]
    # Up to one scrape may pass between the newest sample and now.
    recent = window.end - seen[-1] <= 2 * max(beat, quantile(np.diff(seen), 0.5))
    return Window(start=start, end=window.end if recent else seen[-1])


async def _rough_extent(leads: Sequence[str], window: Window, anchor: float, read: Reader) -> Window | None:
    """Find the same extent in far fewer steps: a coarse pass over the window, and a finer one at each end."""
    beat = window.seconds / COARSE_POINTS
    if not (rough := await _extent(leads, window, anchor, read, COARSE_POINTS)):
        # A server that has only just started has too little history for a coarse look to find.
        return await _extent(leads, Window(start=window.end - 2 * beat, end=window.end), anchor, read, EDGE_POINTS)
    ends = (
        Window(start=max(window.start, rough.start - beat), end=min(rough.end, rough.start + beat)),
        Window(start=max(rough.start, rough.end - 4 * beat), end=rough.end),
    )
    head, tail = await asyncio.gather(*(_extent(leads, end, anchor, read, EDGE_POINTS) for end in ends))
    return Window(start=(head or rough).start, end=(tail or rough).end)


def _each(sources: Sequence[str], template: str) -> str:
    """Return one query that answers for each source, under the label `n`."""
    return " or ".join(f'label_replace({template % source}, "n", "{n}", "", "")' for n, source in enumerate(sources))

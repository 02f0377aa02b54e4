"""Counts each metric's series at one instant, to estimate what a query will cost, and finds metrics' types."""

import asyncio
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rootcall.packs.prometheus.api import TYPE
from rootcall.packs.prometheus.batches import MOST_CHARACTERS
from rootcall.packs.prometheus.guessing import may_be_timer
from rootcall.packs.prometheus.planning import unknown_metrics
from rootcall.packs.prometheus.queries import Plan, Server, plain
from rootcall.plugin import Evidence, Reader, Status

USUAL_BUCKETS = 12  # of a classic histogram


@dataclass(frozen=True)
class Census:
    series: Mapping[str, int] = field(default_factory=dict)
    """By metric."""
    failed: bool = False
    """Whether some metrics could not be counted. Such a slow server is treated as over budget."""

    def exceeds(self, plans: Sequence[Plan], budget: int) -> bool:
        return self.failed or self.cost(*plans) > budget

    def cost(self, *plans: Plan) -> int:
        """Estimate how many series the server must read for these plans."""
        return sum(self._count(name) for plan in plans for name in plan.selected)

    def _count(self, metric: str) -> int:
        if metric in self.series or not metric.endswith("_bucket"):
            return self.series.get(metric, 0)
        return USUAL_BUCKETS * self.series.get(_count_of(metric), 0)

    def packed(self, metrics: Iterable[str], most_series: float) -> Iterator[list[str]]:
        """Yield the metrics in order, in groups that each fit one selector and have at most `most_series` series."""
        group: list[str] = []
        series = characters = 0
        for metric in metrics:
            series, characters = series + self._count(metric), characters + len(metric) + 1
            if group and (series > most_series or characters > MOST_CHARACTERS - 1000):
                yield group
                group, series, characters = [], self._count(metric), len(metric)
            group.append(metric)
        if group:
            yield group


def metrics_to_count(server: Server, plans: Sequence[Plan]) -> list[str]:
    """Return the metrics that the plans select.

    A histogram's count stands for its buckets, which are most of its series.
    """
    names = (name for plan in plans for name in plan.selected)
    return list(dict.fromkeys(_count_of(name) if _count_of(name) in server.metrics else name for name in names))


def _count_of(metric: str) -> str:
    return f"{metric.removesuffix('_bucket')}_count" if metric.endswith("_bucket") else metric


async def census_of(server: Server, plans: Sequence[Plan], time: float, read: Reader) -> Census:
    answers = await _by_metric("count", server, metrics_to_count(server, plans), time, read)
    series = {plain(labels.get("__name__", "")): int(count) for labels, count in _rows(answers) if count > 0}
    return Census(series, any(answer.failed for answer in answers))


async def pushed_histograms(server: Server, time: float, read: Reader) -> dict[str, str]:
    """Return the types of native histograms with no metadata, such as pushed ones. Only a sample shows their type."""
    timers = [name for name in unknown_metrics(server) if name not in server.types and may_be_timer(name)]
    rows = _rows(await _by_metric("sum", server, timers, time, read))
    return {plain(labels.get("__name__", "")): labels[TYPE] for labels, _ in rows if TYPE in labels}


async def _by_metric(combine: str, server: Server, metrics: Sequence[str], time: float, read: Reader) -> list[Evidence]:
    queries = (f"{combine} by (__name__) ({server.select_any(group)})" for group in Census().packed(metrics, math.inf))
    at = f"{time:.3f}"
    return await asyncio.gather(*(read("prom_query", query=server.respell(query), time=at) for query in queries))


def _rows(answers: Iterable[Evidence]) -> Iterator[tuple[Mapping[str, str], float]]:
    for answer in answers:
        if answer.status is Status.OK:
            yield from zip(answer.data.labels, answer.data.values[:, 0].tolist(), strict=True)

"""Runs many plans in few queries, and tells their series apart again."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.queries import RANGE, Plan, Server, plain
from rootcall.packs.prometheus.sampling import Sampling
from rootcall.plugin import Citation, Evidence, Reader, Status
from rootcall.sdk.metrics import MARK, Floats, label_text

MOST_PLANS = 16  # in one query, so that a person can still read it
MOST_CHARACTERS = 7000  # of one query; a proxy that allows only GET takes 8 KiB, and VictoriaMetrics 16


@dataclass(frozen=True, slots=True)
class Series:
    plan: Plan
    evidence: Evidence
    row: int
    labels: Mapping[str, str]
    """Without the mark of its batch, and with underscores for dots."""

    @property
    def values(self) -> Floats:
        values: Floats = self.evidence.data.values[self.row]
        return values

    @property
    def citation(self) -> Citation:
        return Citation(evidence=self.evidence.id, quote=label_text(self.evidence.data.labels[self.row]))


@dataclass(frozen=True)
class Answer:
    evidence: Evidence
    series: list[Series]


def packed(plans: Iterable[Plan], rows_of: Callable[[Plan], int], most_rows: int) -> list[list[Plan]]:
    """Return the plans in their order, in groups whose answers should each stay under `most_rows` series."""
    batches: list[list[Plan]] = []
    rows = characters = math.inf
    for plan in plans:
        length = len(_with_mark(plan.query, f"{plan.metric}: {plan.name}"))
        rows, characters = rows + rows_of(plan), characters + length
        if rows > most_rows or characters > MOST_CHARACTERS or len(batches[-1]) >= MOST_PLANS:
            batches.append([])
            rows, characters = rows_of(plan), length
        batches[-1].append(plan)
    return batches


@dataclass(frozen=True)
class Fetcher:
    server: Server
    sampling: Sampling
    read: Reader

    async def fetch(self, batch: Sequence[Plan], days_ago: int = 0) -> Answer:
        marks = dict(zip(_marks(batch), batch, strict=True))
        queries = {mark: self._query(plan) for mark, plan in marks.items()}
        query = " or ".join(_with_mark(query, mark) if len(batch) > 1 else query for mark, query in queries.items())
        query = promql.offset(query, f"{days_ago}d") if days_ago else query
        evidence = await self.read("prom_range", query=query, **self.sampling.grid)
        found = []
        for row, labels in enumerate(evidence.data.labels if evidence.status is Status.OK else ()):
            own = {plain(name): text for name, text in labels.items()}
            if plan := marks.get(own.pop(MARK, "")) if len(batch) > 1 else batch[0]:
                found.append(Series(plan, evidence, row, own))
        return Answer(evidence, found)

    async def fetch_all(self, batches: Sequence[Sequence[Plan]], spare: int) -> list[Answer]:
        """Fetch batches. One that fails or is truncated is read again in halves, for up to `spare` more queries.

        That way a query that the server refuses, or a metric with too many series, does not lose the rest of its batch.
        """
        answers = await asyncio.gather(*map(self.fetch, batches))
        kept, halves = [], list[Sequence[Plan]]()
        for batch, answer in zip(batches, answers, strict=True):
            if len(batch) > 1 and (answer.evidence.failed or answer.evidence.cut) and len(halves) + 2 <= spare:
                halves += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            else:
                kept.append(answer)
        return kept + (await self.fetch_all(halves, spare - len(halves)) if halves else [])

    def _query(self, plan: Plan) -> str:
        query = plan.query.replace(f"{RANGE}]", f"{self.sampling.rate_range(plan.source)}]")
        return self.server.respell(query) if plan.source else query


def _marks(batch: Sequence[Plan]) -> Iterator[str]:
    """Yield a readable name for each plan, unique within the batch."""
    taken: set[str] = set()
    for place, plan in enumerate(batch):
        mark = (plan.name if plan.name == plan.metric else f"{plan.metric}: {plan.name}").replace("$", "")
        taken.add(mark := f"{mark} {place}" if mark in taken else mark)
        yield mark


def _with_mark(query: str, mark: str) -> str:
    return f'label_replace({query}, "{MARK}", {promql.quoted(mark)}, "", "")'

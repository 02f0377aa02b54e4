"""Spends the first round's budget: on every plan if the server is small, or else on what a coarse pass selects."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from rootcall.packs.prometheus.batches import Answer, Fetcher, Series, packed
from rootcall.packs.prometheus.census import Census, metrics_to_count
from rootcall.packs.prometheus.planning import is_detail
from rootcall.packs.prometheus.queries import Plan
from rootcall.packs.prometheus.requests import MEAN_LATENCY
from rootcall.packs.prometheus.screening import BY_NAME, Focus, by_name_plan
from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import Evidence

DETAIL_QUERIES = 3  # for metrics whose names say nothing; the rest are read for suspects alone
MOST_FAMILIES = 6  # of unknown request metrics that are read for every component, the largest first
FOCUS_SHARE = 1 / 3  # of the round's queries, which the coarse look leaves for what moved


@dataclass(frozen=True)
class Reading:
    series: Sequence[Series]
    reads: Sequence[Evidence]
    skipped: Sequence[Plan]
    """What may have shown the fault, and did not fit the query budget."""
    unread: Sequence[Plan]
    """What a later round may read, for a suspect alone."""
    coarse: frozenset[str] = frozenset()
    """The ids of the reads that were made at a coarse step."""
    passed_over: Sequence[str] = ()
    """The components that moved, and were too many to read in full."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class FirstRound:
    fetcher: Fetcher
    settings: Settings
    census: Census
    rows_of: Callable[[Plan], int]
    aliases: Mapping[str, str]

    async def read(self, plans: Sequence[Plan], alerted: Sequence[Mapping[str, str]], anchor: float) -> Reading:
        """Run the plans. `alerted` has the labels of the case's subjects, which are read in full even if unchanged."""
        judged, details = [plan for plan in plans if not is_detail(plan)], list(filter(is_detail, plans))
        batches = self._packed(judged)
        if len(batches) > self._budget or self.census.exceeds(judged, self.settings.series_budget):
            reading = await self._read_screened(judged, alerted, anchor)
            return replace(reading, unread=[*reading.unread, *details])
        room, more = min(DETAIL_QUERIES, self._budget - len(batches)), self._packed(details)
        batches += more[:room]
        answers = await self.fetcher.fetch_all(batches, spare=self._budget - len(batches))
        return Reading(_series_in(answers), [answer.evidence for answer in answers], (), _plans_in(more[room:]))

    @property
    def _budget(self) -> int:
        return self.settings.query_budget - 2 * self.settings.round_budget

    def _packed(self, plans: Iterable[Plan]) -> list[list[Plan]]:
        def rows_of(plan: Plan) -> int:
            return min(self.rows_of(plan), self.census.cost(plan) or self.rows_of(plan))

        return packed(plans, rows_of, self.settings.max_series // 2)

    async def _read_screened(
        self, plans: Sequence[Plan], alerted: Sequence[Mapping[str, str]], anchor: float
    ) -> Reading:
        cheap, wide, deferred, guessed = self._divide(plans)
        # A value may reach its limit without moving far, so only the share itself can tell.
        limits, guessed = [plan for plan in guessed if plan.measure], [plan for plan in guessed if not plan.measure]
        server, rough = self.fetcher.server, replace(self.fetcher, sampling=self.fetcher.sampling.coarse())
        groups = list(self.census.packed(metrics_to_count(server, guessed), self.settings.max_series))
        by_name = {by_name_plan(server, group): group for group in groups}
        looks = [
            *((rough, batch) for batch in self._packed(wide)),
            *((self.fetcher, batch) for batch in self._packed(cheap)),
            *((rough, [plan]) for plan in by_name),
            *((rough, batch) for batch in self._packed(limits)),
        ]
        afforded = self._budget - int(self._budget * FOCUS_SHARE)
        spare = max(0, afforded - len(looks)) // max(1, len(looks))
        results = await asyncio.gather(*(fetcher.fetch_all([batch], spare) for fetcher, batch in looks[:afforded]))
        answers = [answer for result in results for answer in result]
        coarse = [answer for look, result in zip(looks, results, strict=False) if look[0] is rough for answer in result]
        left = _plans_in(batch for _, batch in looks[afforded:])
        unseen = {name for plan in left for name in by_name.get(plan, ())}
        skipped = [plan for plan in left if plan not in by_name] + [plan for plan in guessed if plan.metric in unseen]

        focus = Focus(coarse, self.aliases, server.types, alerted, anchor)
        narrowed = {
            plan.narrowed(server.matching(rows, plan.identity)): plan
            for plan, rows in focus.rows_for([*wide, *limits], deferred, guessed)
        }
        batches, room = packed(narrowed, lambda _plan: 0, 1), max(0, self._budget - len(answers))
        close = await self.fetcher.fetch_all(batches[:room], spare=room - len(batches))
        skipped += (narrowed[plan] for plan in _plans_in(batches[room:]) if focus.moved(narrowed[plan]))

        found = {_key(series): series for series in _series_in(answers) if series.plan.name != BY_NAME}
        closer = (replace(series, plan=narrowed[series.plan]) for series in _series_in(close))
        found |= {_key(series): series for series in closer}
        return Reading(
            list(found.values()),
            [answer.evidence for answer in (*answers, *close)],
            skipped,
            [*left, *deferred, *guessed],
            frozenset(answer.evidence.id for answer in coarse),
            focus.passed_over,
            focus.notes(rough.sampling.step),
        )

    def _divide(self, plans: Sequence[Plan]) -> tuple[list[Plan], list[Plan], list[Plan], list[Plan]]:
        """Return the plans to read in full, to read coarsely, to leave for what moved, and to screen by name."""
        sizes = Counter[str]()
        for plan in plans:
            if plan.guessed and plan.family:
                sizes[plan.family] += self.census.cost(plan)
        largest = dict(sizes.most_common(MOST_FAMILIES))
        leading = [plan for plan in plans if not plan.guessed or plan.family in largest]
        by_cost = sorted(leading, key=self.census.cost)
        totals = accumulate(map(self.census.cost, by_cost))
        room = 0 if self.census.failed else self.settings.series_budget / 2
        cheap = {plan for plan, total in zip(by_cost, totals, strict=True) if total < room}
        # Percentiles read every bucket, and cannot move far while the mean stays.
        averaged = {plan.family for plan in leading if plan.name == MEAN_LATENCY}
        deferred = {plan for plan in leading if plan.family in averaged and plan.percentile} - cheap
        return (
            [plan for plan in leading if plan in cheap],
            [plan for plan in leading if plan not in cheap and plan not in deferred],
            [plan for plan in leading if plan in deferred],
            [plan for plan in plans if plan.guessed and plan.family not in largest],
        )


def _key(series: Series) -> tuple[Plan, frozenset[tuple[str, str]]]:
    return series.plan, frozenset(series.labels.items())


def _series_in(answers: Iterable[Answer]) -> list[Series]:
    return [series for answer in answers for series in answer.series]


def _plans_in(batches: Iterable[Sequence[Plan]]) -> list[Plan]:
    return [plan for batch in batches for plan in batch]

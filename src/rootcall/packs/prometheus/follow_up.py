"""Later rounds: a suspect's instances, endpoints and versions apart, its unread metrics, and its earlier days."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from rootcall.packs.prometheus.batches import Series, packed
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.feed import Survey, measurements, survey
from rootcall.packs.prometheus.planning import plans
from rootcall.packs.prometheus.promql import narrowed
from rootcall.packs.prometheus.queries import Plan, plain
from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import Kind, Metric, Need, Reader, Scope, Telemetry, Want
from rootcall.sdk.signals import same_entity
from rootcall.sdk.technologies import Technology

EARLIER_DAYS = (1, 2, 3, 7)  # the days before, for a daily cycle, and a week before
SPLIT_QUERIES = 1
OWN_QUERIES = 2  # for the metrics of one suspect that the first round left


async def follow_up(
    settings: Settings, technologies: tuple[Technology, ...], scope: Scope, wants: Sequence[Want], read: Reader
) -> Telemetry:
    """Run a later round. `read` replays the first round's reads from the ledger, so the survey costs no query."""
    wants = [want for want in wants if want.need is not Need.LOGS]
    if not wants or not isinstance(seen := await survey(settings, technologies, scope, read), Survey):
        return Telemetry()
    # What would show a level to be routine goes first, since that changes the outcome.
    works = [(len(EARLIER_DAYS), partial(_earlier_days, seen, metric)) for want in wants for metric in want.metrics]
    for own in (_series_of(seen, want) for want in wants if want.need is Need.DETAIL):
        works += [(SPLIT_QUERIES, partial(_split, seen, *found)) for found in (*_partly_down(own), *_of_requests(own))]
        works += [(OWN_QUERIES, partial(_unread, seen, [series for series, _ in own]))] if own and seen.unread else []
    costs = accumulate(queries for queries, _ in works)
    afforded = [work(read) for (_, work), cost in zip(works, costs, strict=True) if cost <= settings.round_budget]
    return sum(await asyncio.gather(*afforded), Telemetry())


def _series_of(seen: Survey, want: Want) -> list[tuple[Series, Metric]]:
    names = {name for name, subject in seen.components.subjects.items() if same_entity(subject, want.subject)}
    own = (metric for metric in seen.telemetry.metrics if metric.component in names)
    return [(series, metric) for metric in own if (series := seen.series_of(metric)) and series.plan.source]


def _partly_down(own: Sequence[tuple[Series, Metric]]) -> Iterator[tuple[Series, Metric]]:
    """Yield the series of the share of targets that are up, if at some time only some of them were."""
    for series, metric in own:
        share = series.evidence.data.values[series.row]
        if series.plan.metric == "up" and ((share > 0) & (share < 1)).any():
            yield series, metric


def _of_requests(own: Sequence[tuple[Series, Metric]]) -> list[tuple[Series, Metric]]:
    """Return the entity's own error rate and its first measure of latency."""
    found: dict[Kind, tuple[Series, Metric]] = {}
    for series, metric in own:
        if series.plan.family and not series.plan.apart and metric.kind in (Kind.ERRORS, Kind.LATENCY):
            found.setdefault(metric.kind, (series, metric))
    return list(found.values())


def _narrowed(seen: Survey, only: tuple[str, ...], metric: str, apart: tuple[str, ...]) -> list[Plan]:
    """Plan one metric's family again, restricted to some of its series."""
    kin = frozenset(name for name in seen.server.metrics if name.partition("_")[0] == plain(metric).partition("_")[0])
    return plans(replace(seen.server, metrics=kin, only=only, apart=apart))


async def _split(seen: Survey, series: Series, metric: Metric, read: Reader) -> Telemetry:
    """Run the same query for this entity alone, split by each label that tells its parts apart."""
    plan, only = series.plan, seen.server.matching([series.labels], series.labels)
    own = seen.server.respell(narrowed(plan.source, only))
    names = set(map(plain, (await read("prom_labels", match=own)).data or ()))
    splits = {}
    for dimension, labels in conventions().labels.parts.items():
        if label := next((label for label in labels if label in names and label not in plan.component), None):
            twins = _narrowed(seen, only, plan.metric, (label,))
            alike = (
                twin for twin in twins if (twin.name, twin.peer, twin.metric) == (plan.name, plan.peer, plan.metric)
            )
            if twin := next(alike, None):
                splits[replace(twin, name=f"{plan.name} by {dimension}", source=plan.source)] = dimension, label
    found = (await seen.fetcher(read).fetch(list(splits))).series if splits else []
    parts = []
    for twin, (dimension, label) in splits.items():
        siblings = [part for part in found if part.plan is twin]
        parts += [
            replace(metric, evidence=part.evidence.id, row=part.row, part=f"{dimension} {part.labels[label]}")
            for part in siblings
            if len(siblings) > 1 and part.labels.get(label)
        ]
    return Telemetry(metrics=tuple(parts))


async def _unread(seen: Survey, own: Sequence[Series], read: Reader) -> Telemetry:
    """Read the entity's metrics that the first round left out."""
    if not (only := seen.server.matching([own[0].labels], own[0].plan.component)):
        return Telemetry()
    server = replace(seen.server, only=only)
    listing = await read("prom_metrics", match=server.respell(server.select("")))
    wanted = {(plan.name, plan.metric) for plan in seen.unread} - {
        (series.plan.name, series.plan.metric) for series in own
    }
    planned = plans(replace(server, metrics=frozenset(map(plain, listing.data or ()))))
    batches = packed((plan for plan in planned if (plan.name, plan.metric) in wanted), lambda _plan: 0, 1)
    answers = await seen.fetcher(read).fetch_all(batches[:OWN_QUERIES], spare=0)
    found = measurements([series for answer in answers for series in answer.series], seen.components)
    return replace(found, subjects=seen.components.subjects) if found != Telemetry() else found


async def _earlier_days(seen: Survey, wanted: Metric, read: Reader) -> Telemetry:
    """Read the series at this hour on earlier days. A server without that history returns nothing."""
    place = (wanted.evidence, wanted.row)
    metric = next((metric for metric in seen.telemetry.metrics if (metric.evidence, metric.row) == place), None)
    if metric is None or (today := seen.series_of(metric)) is None:
        return Telemetry()
    plan = today.plan.narrowed(seen.server.matching([today.labels], today.plan.identity) if seen.coarse else ())
    answers = await asyncio.gather(*(seen.fetcher(read).fetch([plan], days) for days in EARLIER_DAYS))
    earlier = (series for answer in answers for series in answer.series if series.labels == today.labels)
    return Telemetry(earlier_days=tuple(replace(metric, evidence=day.evidence.id, row=day.row) for day in earlier))

"""Later rounds: a suspect's instances, endpoints and versions apart, and its series on earlier days."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from rootcall.core.entities import same_entity
from rootcall.core.signal import POD_SUFFIX
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.feed import Survey, survey
from rootcall.packs.prometheus.planning import Plan, plans
from rootcall.packs.prometheus.promql import quoted
from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import Kind, Metric, Need, Reader, Scope, Status, Telemetry, Want

EARLIER_DAYS = (1, 2, 3, 7)  # the days before, for a daily cycle, and a week before


async def follow_up(settings: Settings, scope: Scope, wants: Sequence[Want], read: Reader) -> Telemetry:
    """`read` answers the first round's reads again from the ledger, so the survey costs no query."""
    wants = [want for want in wants if want.need is not Need.LOGS]
    if not wants or not isinstance(seen := await survey(settings, scope, read), Survey):
        return Telemetry()
    detailed = [series for want in wants if want.need is Need.DETAIL for series in _request_series(seen, want)]
    # What would show a level to be routine goes first, since that changes the outcome.
    works = [(len(EARLIER_DAYS), partial(_earlier_days, seen, metric)) for want in wants for metric in want.metrics]
    works += [(len(conventions().labels.parts), partial(_split, seen, *series)) for series in detailed]
    costs = accumulate(queries for queries, _ in works)
    afforded = [work(read) for (_, work), cost in zip(works, costs, strict=True) if cost <= settings.round_budget]
    return sum(await asyncio.gather(*afforded), Telemetry())


def _request_series(seen: Survey, want: Want) -> list[tuple[Plan, Metric]]:
    """The entity's own error rate and its first measure of latency."""
    found: dict[Kind, tuple[Plan, Metric]] = {}
    for metric in seen.metrics:
        plan = seen.plan_of(metric)
        if plan and plan.of_requests and metric.kind in (Kind.ERRORS, Kind.LATENCY):
            subject = seen.components.subjects.get(metric.component)
            if subject and same_entity(subject, want.subject):
                found.setdefault(metric.kind, (plan, metric))
    return list(found.values())


async def _split(seen: Survey, plan: Plan, metric: Metric, read: Reader) -> Telemetry:
    """The same query for this entity alone, once for each label that tells its parts apart."""
    names = set((await read("prom_labels", match=plan.source)).data or ())
    only = tuple(_matchers(seen.labels_of(metric)))
    splits = {}
    for dimension, labels in conventions().labels.parts.items():
        if label := next((label for label in labels if label in names and label not in plan.component), None):
            narrowed = replace(seen.server, only=only, apart=(label,))
            stem = plan.source.partition("{")[0]
            twins = (other for other in plans(narrowed) if other.name == plan.name and other.peer == plan.peer)
            if twin := next((other for other in twins if other.source.partition("{")[0] == stem), None):
                splits[dimension, label] = replace(twin, source=plan.source)
    results = await asyncio.gather(*(seen.fetch(twin, read) for twin in splits.values()))
    parts = [
        replace(metric, evidence=evidence.id, row=row, part=f"{dimension} {labels[label]}")
        for (dimension, label), evidence in zip(splits, results, strict=True)
        if evidence.status is Status.OK and len(evidence.data) > 1
        for row, labels in enumerate(evidence.data.labels)
        if labels.get(label)
    ]
    return Telemetry(metrics=tuple(parts))


def _matchers(labels: Mapping[str, str]) -> Iterator[str]:
    """What selects the raw series behind one row of an aggregate."""
    for name, value in labels.items():
        if name == "workload" and "pod" not in labels:
            yield f"pod=~{quoted(f'{re.escape(value)}(?:{POD_SUFFIX})?')}"
        elif name not in ("__name__", "quantile"):
            yield f"{name}={quoted(value)}"


async def _earlier_days(seen: Survey, wanted: Metric, read: Reader) -> Telemetry:
    """The series at this hour on other days. A server that keeps no such history just has none."""
    metric = next(
        (metric for metric in seen.metrics if (metric.evidence, metric.row) == (wanted.evidence, wanted.row)), None
    )
    if metric is None or (plan := seen.plan_of(metric)) is None:
        return Telemetry()
    labels = seen.labels_of(metric)
    results = await asyncio.gather(*(seen.fetch(plan, read, days_ago=days) for days in EARLIER_DAYS))
    earlier = [
        replace(metric, evidence=evidence.id, row=evidence.data.labels.index(labels))
        for evidence in results
        if evidence.status is Status.OK and labels in evidence.data.labels
    ]
    return Telemetry(earlier_days=tuple(earlier))

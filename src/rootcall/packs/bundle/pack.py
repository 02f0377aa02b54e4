"""A bundle as a pack: a feed for triage, and tools that answer from its files."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np

from rootcall.core.diagnosis import cause_words
from rootcall.core.metrics import meaning_of
from rootcall.core.units import no_such, shortened
from rootcall.core.values import Strict, validated
from rootcall.packs.bundle.incident import Column, Export, RuleSeries
from rootcall.packs.bundle.reading import Bundle, read_bundle
from rootcall.plugin import (
    AlertSeries,
    BackendError,
    Change,
    Evidence,
    Finding,
    InputError,
    Kind,
    Logs,
    Metric,
    Pack,
    Reader,
    Result,
    Scope,
    SeriesTable,
    Spans,
    Status,
    Subject,
    Telemetry,
    Window,
    tool,
)

Observed = TypeVar("Observed", Finding, Change)


class Settings(Strict):
    path: Path


def configured_bundle(settings: Mapping[str, Any]) -> Bundle:
    return read_bundle(validated(Settings, settings, "packs.bundle").path)


def load(settings: Mapping[str, Any]) -> Pack:
    return pack_of(configured_bundle(settings))


def pack_of(bundle: Bundle) -> Pack:
    source = _Source(bundle)
    tools = [tool(source.bundle_file, for_model=False), tool(source.bundle_alert, for_model=False)]
    tools += [tool(source.series_range)] if bundle.metrics else []
    tools += [tool(source.recorded_call)] if bundle.recorded else []

    async def probe() -> str:
        return f"{len(bundle.metrics or ())} series, {bundle.window}"

    # The packs that made an export's findings are not loaded for its replay, but their labels must still be known.
    found = bundle.incident.export.findings if bundle.incident.export else ()
    causes = {finding.cause: cause_words(finding.cause) for finding in found if finding.cause}
    return Pack(name="bundle", tools=tools, feed=source.feed, queryable=False, causes=causes, probe=probe)


class _Source:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._export = bundle.incident.export or Export(signal=bundle.signal)
        self._spelled = _spelling(bundle)

    async def bundle_file(self, name: str) -> Result:
        """One of the bundle's files."""
        bundle = self._bundle
        if name == "metrics.csv":
            return Result(bundle.metrics, bundle.window, echoes=())
        if name not in bundle.records:
            raise InputError(f"the bundle has no {name}")
        table = bundle.records[name]
        if any(self._spelled(service) != service for service in {row.service for row in table.rows}):
            rows: list[Any] = [row._replace(service=self._spelled(row.service)) for row in table.rows]
            table = Logs(rows) if isinstance(table, Logs) else Spans(rows)
        return Result(table, None if name.startswith("baseline/") else bundle.window, echoes=())

    async def bundle_alert(self, number: int) -> Result:
        """A series that the exported alert's rule watched."""
        if not 0 <= number < len(self._export.alerts):
            raise InputError(f"the bundle has {len(self._export.alerts)} alert series, counted from 0")
        series = self._export.alerts[number]
        table = SeriesTable(np.array(series.times), [series.labels], np.array([series.values], float))
        return Result(table, Window(start=series.times[0], end=series.times[-1]), echoes=())

    async def series_range(
        self,
        window: Window,
        component: Annotated[str, "part of a component's name"] = "",
        metric: Annotated[str, "part of a metric's name, or a|b"] = "",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """The recorded series, named component::metric, that match. Says what changed and when."""
        asked = window.narrowed(start, end)
        table = self._bundle.metrics
        assert table is not None
        names = [labels["__name__"].split("::", 1) for labels in table.labels]
        owned = [row for row, (owner, _) in enumerate(names) if component.lower() in owner.lower()]
        rows = [row for row in owned if any(part in names[row][1].lower() for part in metric.lower().split("|"))]
        found = table.between(asked.start, asked.end).take(rows)
        if not rows:
            known = (names[row][1] for row in owned) if owned else (owner for owner, _ in names)
            hint = no_such("metric", metric, known) if owned else no_such("component", component, known)
            return Result(None, asked, warnings=(hint,))
        return Result(found if len(found.times) else None, asked, echoes=())

    async def recorded_call(self, id: Annotated[str, "leave out to list them"] = "") -> Result:  # noqa: A002
        """What a tool answered in the case that this bundle was exported from."""
        recorded = self._bundle.recorded
        if not id:
            return Result([f"{one.id} {one.status}: {shortened(one.call, 200)}" for one in recorded], grounded=False)
        found = next((one for one in recorded if one.id == id), None)
        if found is None:
            raise InputError(f"no call was recorded as {id!r}")
        if found.failed:
            raise BackendError(found.digest)
        return Result(found.data, found.window, found.cut, found.warnings, echoes=found.echoes, grounded=found.grounded)

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        bundle, export = self._bundle, self._export
        names = ["metrics.csv"] * bool(bundle.metrics) + sorted(bundle.records)
        files = dict(zip(names, await asyncio.gather(*(read("bundle_file", name=name) for name in names)), strict=True))
        failures = [f"{name} could not be read: {one.digest}" for name, one in files.items() if one.failed]
        usable = {name: one for name, one in files.items() if one.status is Status.OK}
        metrics, described = self._metrics(usable["metrics.csv"]) if "metrics.csv" in usable else ([], Telemetry())
        alerts = [await self._rule(number, one, read) for number, one in enumerate(export.alerts)]

        copies = await self._copies(read)

        def ids(name: str) -> tuple[str, ...]:
            return (usable[name].id,) if name in usable else ()

        watched, unfound = self._watched(metrics) if not bundle.incident.export else ([], [])
        return described + Telemetry(
            metrics=tuple(metrics),
            alerts=(*filter(None, alerts), *watched),
            logs=ids("logs.jsonl"),
            spans=ids("traces.csv"),
            baseline_logs=ids("baseline/logs.jsonl"),
            baseline_spans=ids("baseline/traces.csv"),
            edges=tuple((self._spelled(caller), self._spelled(callee)) for caller, callee in bundle.edges),
            placement=export.placement,
            subjects=export.subjects,
            findings=tuple(_recited(finding, copies) for finding in export.findings),
            changes=tuple(_recited(change, copies) for change in export.changes),
            ruled_out=export.ruled_out,
            checked=export.checked,
            blind_spots=(*export.blind_spots, *failures, *unfound),
            partial=export.partial or bool(failures),
        )

    def _metrics(self, evidence: Evidence) -> tuple[list[Metric], Telemetry]:
        headings = [labels["__name__"] for labels in evidence.data.labels]
        pairs = [heading.partition("::")[::2] for heading in headings]
        workloads = {component for component, name in pairs if not name.lower().startswith("node")}
        metrics, placement = [], set()
        subjects: dict[str, Subject] = {}
        for row, (heading, (component, name)) in enumerate(zip(headings, pairs, strict=True)):
            kind, unit, peer = meaning_of(name)
            if component in workloads and name.lower().startswith("node"):
                kind = Kind.OTHER  # a node's figures, copied onto its pods, would make each of them a suspect
            component = self._spelled(component)
            column: Column | None = self._bundle.columns.get(heading)
            if column:
                kind, unit, name = column.kind or kind, column.unit or unit, column.name or name
                peer = column.peer or peer
                placement |= {
                    (component, node) for node in ([column.node] if isinstance(column.node, str) else column.node)
                }
                subjects |= {component: column.subject} if column.subject else {}
            metrics.append(Metric(evidence.id, row, component, name, kind, unit, peer and self._spelled(peer)))
        return metrics, Telemetry(placement=tuple(sorted(placement)), subjects=subjects)

    def _watched(self, metrics: list[Metric]) -> tuple[list[AlertSeries], list[str]]:
        if not (alert := self._bundle.incident.alert):
            return [], []
        wanted = (alert.component.lower(), alert.metric.lower())
        found = [AlertSeries(metric) for metric in metrics if (metric.component.lower(), metric.name.lower()) == wanted]
        return found[:1], [] if found else [
            f"The alert's series, {alert.component}::{alert.metric}, is not in the bundle."
        ]

    async def _rule(self, number: int, series: RuleSeries, read: Reader) -> AlertSeries | None:
        evidence = await read("bundle_alert", number=number)
        metric = Metric(evidence.id, 0, series.component, series.name, series.kind, series.unit)
        state = series.model_dump(include={"holds", "since", "comparison", "threshold", "cause", "limit"})
        return None if evidence.failed else AlertSeries(metric, **state)

    async def _copies(self, read: Reader) -> dict[str, str]:
        """Reads once each recorded call that a finding or a change cites, and gives its id in this case."""
        facts = [one.observation for one in self._export.findings] + [one.observation for one in self._export.changes]
        cited = {citation.evidence for fact in facts for citation in fact.citations}
        return {one.id: (await read("recorded_call", id=one.id)).id for one in self._bundle.recorded if one.id in cited}


def _recited(finding: Observed, copies: Mapping[str, str]) -> Observed:
    """The finding or change, citing this case's copies of its evidence."""
    citations = tuple(
        citation.model_copy(update={"evidence": copies[citation.evidence]})
        for citation in finding.observation.citations
        if citation.evidence in copies
    )
    return finding.model_copy(update={"observation": finding.observation.model_copy(update={"citations": citations})})


def _spelling(bundle: Bundle) -> Callable[[str], str]:
    """Gives a component one spelling across files: the topology's, unless one file has several on purpose."""
    sources = [
        {name for edge in bundle.edges for name in edge},
        {labels["__name__"].partition("::")[0] for labels in (bundle.metrics.labels if bundle.metrics else ())},
        *({row.service for row in table.rows} for table in bundle.records.values()),
    ]
    chosen: dict[str, str] = {}
    distinct: set[str] = set()
    for names in sources:
        seen: set[str] = set()
        for name in sorted(names):
            (distinct if name.lower() in seen else seen).add(name.lower())
            chosen.setdefault(name.lower(), name)
    return lambda name: name if name.lower() in distinct else chosen.get(name.lower(), name)

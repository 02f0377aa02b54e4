"""A bundle as a pack: a feed for triage, and tools that answer from its files."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np

from rootcall.packs.bundle.cells import with_unit
from rootcall.packs.bundle.incident import Column, Export, RuleSeries
from rootcall.packs.bundle.metrics_csv import UNIT
from rootcall.packs.bundle.reading import Bundle, read_bundle
from rootcall.plugin import (
    AlertSeries,
    BackendError,
    Change,
    Citation,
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
    Signal,
    SignalKind,
    Spans,
    Status,
    Subject,
    Telemetry,
    Window,
    redacted,
    tool,
)
from rootcall.sdk.changes import BUNDLE_TOOL, ChangeRecord, changes_tool, read_changes
from rootcall.sdk.metrics import meaning_of
from rootcall.sdk.reports import cause_words
from rootcall.sdk.settings import Strict, validated
from rootcall.sdk.text import no_such, shortened
from rootcall.sdk.times import exact_iso, iso

Observed = TypeVar("Observed", Finding, Change)


class Settings(Strict):
    path: Path
    """A recorded incident, as a file, a folder or an archive, that every case reads."""


def configured_bundle(settings: Mapping[str, Any]) -> Bundle:
    return read_bundle(validated(Settings, settings, "packs.bundle").path)


def load(settings: Mapping[str, Any]) -> Pack:
    return pack_of(configured_bundle(settings))


def pack_of(bundle: Bundle) -> Pack:
    source = _Source(bundle)
    tools = [tool(source.bundle_file, for_model=False), tool(source.bundle_alert, for_model=False)]
    tools += [tool(source.series_range)] if bundle.metrics else []
    tools += [tool(source.recorded_call)] if bundle.recorded else []
    tools += [changes_tool(BUNDLE_TOOL, source.changes)] if bundle.changes else []

    async def probe() -> str:
        return f"{len(bundle.metrics or ())} series, {bundle.window}"

    # The packs that made an export's findings are not loaded for its replay, but their labels must still be known.
    found = bundle.incident.export.findings if bundle.incident.export else ()
    causes = {finding.cause: cause_words(finding.cause) for finding in found if finding.cause}
    return Pack(name="bundle", tools=tools, feed=source.feed, queryable=False, causes=causes, probe=probe)


class _Source:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._export = bundle.incident.export or Export.model_construct(signal=bundle.signal)
        self._canonical_name = _spelling(bundle)

    async def bundle_file(self, name: str, end: float | None = None) -> Result:
        """One of the bundle's files, up to an end if one is given."""
        bundle, window = self._bundle, self._bundle.window
        if end is not None:
            window = Window(start=min(window.start, end), end=min(window.end, end))
        if name == "metrics.csv" and bundle.metrics is not None:
            series = bundle.metrics.between(window.start, window.end)
            return Result(series if len(series.times) else None, window, echoes=())
        if name not in bundle.records:
            raise InputError(f"the bundle has no {name}")
        table, known_good = bundle.records[name], name.startswith("baseline/")
        if end is not None and not known_good:
            table = _records_until(table, end)
        if any(self._canonical_name(service) != service for service in {row.service for row in table.rows}):
            rows: list[Any] = [row._replace(service=self._canonical_name(row.service)) for row in table.rows]
            table = Logs(rows) if isinstance(table, Logs) else Spans(rows)
        return Result(table, None if known_good else window, echoes=())

    async def bundle_alert(self, number: int, end: float | None = None) -> Result:
        """A series that the exported alert's rule watched."""
        if not 0 <= number < len(self._export.alerts):
            raise InputError(f"the bundle has {len(self._export.alerts)} alert series, counted from 0")
        series = self._export.alerts[number]
        table = SeriesTable(np.array(series.times), [series.labels], np.array([series.values], float))
        table = table if end is None else table.between(0, end)
        if not len(table.times):
            return Result(None)
        return Result(table, Window(start=table.times[0], end=table.times[-1]), echoes=())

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
        found = table.between(asked.start, min(asked.end, window.end)).take(rows)
        if not rows:
            known = (names[row][1] for row in owned) if owned else (owner for owner, _ in names)
            hint = no_such("metric", metric, known) if owned else no_such("component", component, known)
            return Result(None, asked, warnings=(hint,))
        return Result(found if len(found.times) else None, asked, echoes=())

    async def recorded_call(self, id: Annotated[str, "leave out to list them"] = "") -> Result:  # noqa: A002
        """What a tool answered in the case that this bundle was exported from."""
        recorded = self._bundle.recorded
        if not id:
            return Result(
                [f"{evidence.id} {evidence.status}: {shortened(evidence.call, 200)}" for evidence in recorded],
                grounded=False,
            )
        found = next((evidence for evidence in recorded if evidence.id == id), None)
        if found is None:
            raise InputError(f"no call was recorded as {id!r}")
        if found.failed:
            raise BackendError(found.digest)
        return Result(
            found.data,
            found.window,
            found.cut,
            found.warnings,
            echoes=found.echoes,
            grounded=found.grounded,
            complete=found.complete,
        )

    def changes(
        self, window: Window, most: int, namespaces: Collection[str] | None, component: str
    ) -> list[ChangeRecord]:
        return [
            record.model_copy(update={"component": self._canonical_name(record.component)})
            for record in self._bundle.changes
            if window.start <= record.time <= window.end
            and (namespaces is None or record.namespace in namespaces)
            and component.lower() in record.component.lower()
        ][-most:]

    async def _recorded_changes(self, scope: Scope, read: Reader) -> Telemetry:
        """An export's file holds just what its case saw, so all of that is read, whatever the data's window."""
        records, end = self._bundle.changes, scope.signal.end
        if not (records and self._bundle.incident.export):
            return await read_changes(BUNDLE_TOOL, scope, read) if records else Telemetry()
        last = records[-1].time if end is None else end
        return await read_changes(
            BUNDLE_TOOL, scope, read, start=exact_iso(min(records[0].time, last)), end=exact_iso(last)
        )

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        bundle, end = self._bundle, scope.signal.end
        export, until = _known_by(self._export, end), {} if end is None else {"end": end}
        names = (["metrics.csv"] if bundle.metrics else []) + sorted(bundle.records)
        reads = await asyncio.gather(*(read("bundle_file", name=name, **until) for name in names))
        files = dict(zip(names, reads, strict=True))
        failures = [
            f"{name} could not be read: {evidence.digest}" for name, evidence in files.items() if evidence.failed
        ]
        usable = {name: evidence for name, evidence in files.items() if evidence.status is Status.OK}
        metrics, described = self._metrics(usable["metrics.csv"]) if "metrics.csv" in usable else ([], Telemetry())
        alerts = [
            await self._rule(number, series, read, end)
            for number, series in enumerate(export.alerts)
            if self._is_about(scope.signal, series.component)
        ]
        copies = await self._copies(read, usable)
        described += await self._recorded_changes(scope, read)

        def ids(name: str) -> tuple[str, ...]:
            return (usable[name].id,) if name in usable else ()

        watched, missing = self._watched(metrics, scope.signal) if not bundle.incident.export else ([], [])
        unseen = map(redacted, bundle.blind_spots)
        if bundle.unexplained and metrics:
            from rootcall.packs.bundle.leads import moved_series

            described += Telemetry(findings=moved_series(usable["metrics.csv"], metrics, bundle))
        if bundle.scant and bundle.kubernetes is None and "logs.jsonl" in usable:
            from rootcall.packs.bundle.leads import last_error

            described += Telemetry(findings=last_error(usable["logs.jsonl"]))
        if bundle.loose and not any(name.startswith("baseline/") for name in usable):
            from rootcall.packs.bundle.doubts import doubts_in

            described += Telemetry(findings=doubts_in(usable, metrics))
        return described + Telemetry(
            metrics=tuple(metrics),
            alerts=(*filter(None, alerts), *watched),
            logs=ids("logs.jsonl"),
            spans=ids("traces.csv"),
            baseline_logs=ids("baseline/logs.jsonl"),
            baseline_spans=ids("baseline/traces.csv"),
            edges=tuple(
                (self._canonical_name(caller), self._canonical_name(callee)) for caller, callee in bundle.edges
            ),
            placement=export.placement,
            subjects={**{host: Subject(kind="External", name=host) for host in bundle.outside}, **export.subjects},
            findings=tuple(_with_copied_citations(finding, copies) for finding in export.findings),
            changes=tuple(_with_copied_citations(change, copies) for change in export.changes),
            ruled_out=export.ruled_out,
            checked=export.checked,
            blind_spots=(*export.blind_spots, *failures, *missing, *unseen, *self._later_snapshot(end)),
            earlier_days=tuple(
                replace(metric, evidence=copies[metric.evidence])
                for metric in export.earlier_days
                if metric.evidence in copies and self._holds(metric)
            ),
            entities=export.entities,
            folders=export.folders,
            relations=tuple(
                edge.model_copy(update={"evidence": _copy_of(edge.evidence, copies)}) for edge in export.relations
            ),
            partial=export.partial or bundle.partial or bool(failures),
            scant=export.scant or bundle.scant,
            files=tuple(
                file.model_copy(update={"name": redacted(file.name), "detail": redacted(file.detail)})
                for file in bundle.files
            ),
        )

    def _metrics(self, evidence: Evidence) -> tuple[list[Metric], Telemetry]:
        headings = [labels["__name__"] for labels in evidence.data.labels]
        pairs = [heading.partition("::")[::2] for heading in headings]
        meanings = {name: meaning_of(name) for name in {name for _, name in pairs}}
        of_nodes = {name for name in meanings if name.lower().startswith("node")}
        workloads = {component for component, name in pairs if name not in of_nodes} if of_nodes else set()
        metrics, placement = [], set()
        columns, rows = self._bundle.columns, evidence.data.labels
        subjects: dict[str, Subject] = {}
        for row, (heading, (component, name)) in enumerate(zip(headings, pairs, strict=True)):
            kind, unit, peer = meanings[name]
            if name in of_nodes and component in workloads:
                kind = Kind.OTHER  # a node's figures, copied onto its pods, would make each of them a suspect
            component = self._canonical_name(component)
            column: Column | None = columns.get(heading)
            if column:
                kind, unit, name = column.kind or kind, column.unit or unit, column.name or name
                peer = column.peer or peer
                placement |= {
                    (component, node) for node in ([column.node] if isinstance(column.node, str) else column.node)
                }
                subjects |= {component: column.subject} if column.subject else {}
            if written := rows[row].get(UNIT):
                kind, unit = with_unit(name, kind, written)
            peer, part = peer and self._canonical_name(peer), column.part if column else None
            metrics.append(Metric(evidence.id, row, component, name, kind, unit, peer, part))
        return metrics, Telemetry(placement=tuple(sorted(placement)), subjects=subjects)

    def _is_about(self, signal: Signal, component: str) -> bool:
        """Whether the bundle's own alert on `component` counts. It does not if the case is about another alert."""
        own = self._export.signal
        same = (signal.kind, signal.title, signal.labels) == (own.kind, own.title, own.labels)
        if same or signal.kind is not SignalKind.ALERT:
            return True
        return not self._bundle.incident.export and bool(
            signal.subject and signal.subject.name.lower() == component.lower()
        )

    def _watched(self, metrics: list[Metric], signal: Signal) -> tuple[list[AlertSeries], list[str]]:
        if not (alert := self._bundle.incident.alert) or not self._is_about(signal, alert.component):
            return [], []
        wanted = (alert.component.lower(), alert.metric.lower())
        found = [AlertSeries(metric) for metric in metrics if (metric.component.lower(), metric.name.lower()) == wanted]
        if not found:
            return [], [f"The alert's series, {alert.component}::{alert.metric}, is not in the bundle."]
        return found[:1], []

    async def _rule(self, number: int, series: RuleSeries, read: Reader, end: float | None) -> AlertSeries | None:
        evidence = await read("bundle_alert", number=number, **({} if end is None else {"end": end}))
        if evidence.status is not Status.OK:
            return None
        metric = Metric(
            evidence.id, 0, series.component, series.name, series.kind, series.unit, series.peer, series.part
        )
        state = series.model_dump(include={field.name for field in fields(AlertSeries)})
        if end is not None and end < series.times[-1]:  # the rule's state was read later, so it says nothing
            state |= {"holds": None, "since": series.since if series.since and series.since <= end else None}
        return AlertSeries(metric, **state)

    async def _copies(self, read: Reader, files: Mapping[str, Evidence]) -> dict[str, str]:
        """Return this case's id for each piece of evidence that the export cites, reading each recorded call once."""
        export = self._export
        facts = [finding.observation for finding in export.findings] + [change.observation for change in export.changes]
        cited = {citation.evidence for fact in facts for citation in fact.citations}
        cited |= {edge.evidence.evidence for edge in export.relations if edge.evidence}
        cited |= {metric.evidence for metric in export.earlier_days}
        copies = {key: files[name].id for key, name in export.files.items() if name in files}
        for call in self._bundle.recorded:
            if call.id in cited:
                copies[call.id] = (await read("recorded_call", id=call.id)).id
        return copies

    def _holds(self, metric: Metric) -> bool:
        """Whether a recorded call has the metric's series, which it may not if the bundle was edited."""
        table = next((call.data for call in self._bundle.recorded if call.id == metric.evidence), None)
        return isinstance(table, SeriesTable) and 0 <= metric.row < len(table)

    def _later_snapshot(self, end: float | None) -> list[str]:
        """Return a blind spot if the window closes before the cluster was recorded, since objects have no past."""
        cluster = self._bundle.kubernetes
        if cluster is None or end is None or cluster.now() <= end:
            return []
        return [f"The cluster is seen as it was at {iso(cluster.now())}, after the window's end."]


def _with_copied_citations(finding: Observed, copies: Mapping[str, str]) -> Observed:
    """Return the finding or change, citing this case's copies of its evidence."""
    citations = tuple(filter(None, (_copy_of(citation, copies) for citation in finding.observation.citations)))
    return finding.model_copy(update={"observation": finding.observation.model_copy(update={"citations": citations})})


def _copy_of(citation: Citation | None, copies: Mapping[str, str]) -> Citation | None:
    if citation is None or citation.evidence not in copies:
        return None
    return citation.model_copy(update={"evidence": copies[citation.evidence]})


def _known_by(export: Export, end: float | None) -> Export:
    """Return the export without the findings and changes that came after `end`."""
    if end is None:
        return export
    findings = tuple(
        finding.model_copy(update={"until": None}) if finding.until and finding.until > end else finding
        for finding in export.findings
        if (finding.since or 0) <= end
    )
    changes = tuple(change for change in export.changes if change.time <= end)
    return export.model_copy(update={"findings": findings, "changes": changes})


def _records_until(table: Logs | Spans, end: float) -> Logs | Spans:
    """Return the records up to `end`. A line with no time goes with the one before it."""
    if isinstance(table, Spans):
        return Spans([span for span in table.rows if span.start <= end])
    return Logs(list(takewhile(lambda line: line.time is None or line.time <= end, table.rows)))


def _spelling(bundle: Bundle) -> Callable[[str], str]:
    """Return a function that gives a component one spelling across files, preferring the topology's.

    Names that one file spells in several ways are taken to be different components, and are left alone.
    """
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

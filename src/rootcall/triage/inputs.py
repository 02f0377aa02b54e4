"""Triage's input: the telemetry as arrays and records, with every name resolved on the system map."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from rootcall.core.changes import TOOLS
from rootcall.core.diagnosis import Change, ChangeKind, Citation, Finding
from rootcall.core.entities import Relation
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.records import LogLine, Span
from rootcall.core.series import Floats, Ints, SeriesTable, label_text, median
from rootcall.core.signal import Signal, Subject
from rootcall.core.telemetry import AlertSeries, Metric, Telemetry
from rootcall.logs import Record
from rootcall.logs.records import records_in
from rootcall.logs.survey import Survey
from rootcall.triage.anchor import Anchor, anchor_of
from rootcall.triage.changes import merged
from rootcall.triage.graph import Graph, Link
from rootcall.triage.listeners import listeners
from rootcall.triage.log_changes import LoggedChange, logged_changes, on_timeline
from rootcall.triage.logged_calls import LoggedCall, logged_calls
from rootcall.triage.requests import Traffic, traffic_of
from rootcall.triage.series_changes import series_changes
from rootcall.triage.system_map import SystemMap

Row = TypeVar("Row")
_PARSED = ("logs", "spans", "records", "traffic", "survey")


@frozen
class Records(Generic[Row]):
    """Log lines or spans: those of the case's window, and those of a known-good period."""

    current: Sequence[Row] = ()
    baseline: Sequence[Row] = ()


@frozen(eq=False)
class TriageInput:
    signal: Signal
    telemetry: Telemetry
    ledger: Mapping[str, Evidence]

    def extended(self, more: Telemetry) -> "TriageInput":
        """Return the input with another round's telemetry added.

        Unchanged logs are not parsed again, as that is slow.
        """
        inputs = TriageInput(self.signal, self.telemetry + more, self.ledger)
        if (
            not (more.logs or more.spans or more.baseline_logs or more.baseline_spans)
            and inputs.map.renames == self.map.renames
        ):
            vars(inputs).update({name: value for name, value in vars(self).items() if name in _PARSED})
        return inputs

    def among(self, rows: Mapping[Kind, Ints]) -> "TriageInput":
        """Return the input with only these of its series to be judged. The map, and all else, stays whole."""
        inputs = copy(self)
        vars(inputs)["rows"] = rows
        return inputs

    @cached_property
    def map(self) -> SystemMap:
        telemetry = self.telemetry
        names = {metric.component for metric in telemetry.metrics} | {metric.peer for metric in telemetry.metrics}
        names |= {alert.metric.component for alert in telemetry.alerts}
        names |= self._services_in(*telemetry.spans, *telemetry.baseline_spans)
        logs = (*telemetry.logs, *telemetry.baseline_logs)
        writers = listeners(line for key in logs for line in self.ledger[key].data.rows)
        return SystemMap(telemetry, filter(None, names - self._alert_names), self.signal, writers)

    def _services_in(self, *evidence: str) -> set[str]:
        return {row.service for key in evidence for row in self.ledger[key].data.rows}

    @cached_property
    def anchor(self) -> Anchor:
        return anchor_of(self.signal, [alert.metric.component for alert in self.alerts], self.map)

    @cached_property
    def metrics(self) -> Sequence[Metric]:
        """Those of the telemetry, in its order."""
        return (
            [self.resolved(metric) for metric in self.telemetry.metrics] if self.map.renames else self.telemetry.metrics
        )

    @cached_property
    def alerts(self) -> Sequence[AlertSeries]:
        return [replace(alert, metric=self.resolved(alert.metric)) for alert in self.telemetry.alerts]

    def resolved(self, metric: Metric) -> Metric:
        """Return the metric, with the names that its entities have on the map."""
        component, peer = self.map.key(metric.component), metric.peer and self.map.key(metric.peer)
        same = (component, peer) == (metric.component, metric.peer)
        return metric if same else replace(metric, component=component, peer=peer)

    @cached_property
    def changes(self) -> Sequence[Change]:
        """Every change that any source shows, once each and in order of time. `map.key_of` takes their subjects."""
        reports = [change for change in self.telemetry.changes if self.map.has(change.subject)]
        reports += on_timeline(self.logged_changes, lambda key: self.map.nodes[key].subject)
        for row, values in zip(self.rows[Kind.VERSION], self.values(self.rows[Kind.VERSION]), strict=True):
            metric = self.metrics[row]
            if node := self.map.nodes.get(metric.component):
                reports += series_changes(node.subject, metric.name, self.times, values, self.cite(metric))
        cited = {citation.evidence for change in reports for citation in change.observation.citations}
        return merged(
            reports, self.map.key_of, {key for key in cited if key in self.ledger and self.ledger[key].tool in TOOLS}
        )

    @cached_property
    def restarts(self) -> Mapping[str, Sequence[float]]:
        """When each entity's processes were replaced on purpose, as far as is known."""
        found: dict[str, list[float]] = {}
        for change in self.changes:
            # A restart that nobody is known to have ordered may be a crash's.
            ordered = change.kind is ChangeKind.RESTART and not change.inferred
            if ordered or change.kind in (ChangeKind.DEPLOY, ChangeKind.OTHER):
                found.setdefault(self.map.key_of(change.subject), []).append(change.time)
        return found

    @cached_property
    def logged_changes(self) -> Mapping[str, Sequence[LoggedChange]]:
        return logged_changes(self.survey)

    @cached_property
    def links(self) -> Sequence[Link]:
        """Every edge between two entities, with the calls that logs show."""
        found = (call for call in self.logged_calls if call.on_map)
        return [*self._listed, *(Link(call.caller, Relation.CALLS, call.callee, call.guess, True) for call in found)]

    @cached_property
    def logged_calls(self) -> Sequence[LoggedCall]:
        return logged_calls((*self.records.current, *self.records.baseline), self.map, self.calls)

    @cached_property
    def _listed(self) -> Sequence[Link]:
        """The map's edges, and the calls that series and spans show."""
        calls = {(metric.component, metric.peer) for metric in self.metrics if metric.peer}
        calls |= self.traffic[0].edges | self.traffic[1].edges
        return [*self.map.links, *(Link(caller, Relation.CALLS, callee) for caller, callee in sorted(calls))]

    @cached_property
    def calls(self) -> Graph:
        """The calls that some source lists in full, which logs do not."""
        known = (link for link in self._listed if link.relation is Relation.CALLS and not link.guess)
        return Graph((link.source, link.target) for link in known)

    @cached_property
    def dependencies(self) -> Graph:
        """Each entity with all that is known to be able to cause it trouble, along any kind of edge."""
        pairs = [pair for link in self.links if not link.guess for pair in link.dependencies()]
        for finding in self.telemetry.findings:
            pairs += ((key, self.map.key_of(finding.subject)) for key in self.explained_by(finding))
        return Graph(pairs)

    @cached_property
    def front(self) -> frozenset[str]:
        """The anchor and what its proxies pass requests to. A symptom in any of them is the anchor's own."""
        found, pending = set(self.anchor.entities), list(self.anchor.entities)
        while pending:
            if (key := pending.pop()) in self.map.proxies:
                pending += (behind := set(self.calls.callees(key)) - found)
                found |= behind
        return frozenset(found)

    @cached_property
    def placement(self) -> Sequence[tuple[str, str]]:
        return [(link.source, link.target) for link in self.map.links if link.relation is Relation.RUNS_ON]

    def explained_by(self, finding: Finding) -> list[str]:
        """Return the entities whose symptoms a finding says that it accounts for."""
        near = self.map.key_of(finding.subject)
        return [key for name in finding.explains for key in self.map.named(name, near)]

    @cached_property
    def times(self) -> Floats:
        """The sample times of the largest table that is not a coarse one, onto which any other is put."""
        fine = [metric for metric in self.metrics if not metric.coarse] or self.metrics
        tables = [self.table(key) for key in dict.fromkeys(metric.evidence for metric in fine)]
        return max(tables, key=lambda table: table.values.size).times if tables else np.empty(0)

    @cached_property
    def step(self) -> float:
        return median(np.diff(self.times)) if len(self.times) > 1 else 0.0

    def table(self, evidence: str) -> SeriesTable:
        table: SeriesTable = self.ledger[evidence].data
        return table

    def values(self, rows: Ints | Sequence[int]) -> Floats:
        """Return a fresh copy of these metrics' samples, a row each."""
        keys, sources, own_rows = self._places
        sources, own_rows = sources[np.asarray(rows, np.intp)], own_rows[np.asarray(rows, np.intp)]
        if len(keys) == 1:
            table = self.table(keys[0])
            return np.asarray(resampled(table.values[own_rows], table, self.times), float)
        values = np.empty((len(rows), len(self.times)))
        for source in np.flatnonzero(np.bincount(sources)).tolist():
            table, here = self.table(keys[source]), sources == source
            values[here] = resampled(table.values[own_rows[here]], table, self.times)
        return values

    @cached_property
    def _places(self) -> tuple[list[str], Ints, Ints]:
        """The tables' ids, and for each metric the position of its table among them and its row in that."""
        keys: dict[str, int] = {}
        sources = [keys.setdefault(metric.evidence, len(keys)) for metric in self.metrics]
        return list(keys), np.array(sources, np.intp), np.array([metric.row for metric in self.metrics], np.intp)

    @cached_property
    def rows(self) -> Mapping[Kind, Ints]:
        """The positions in `metrics` of each kind. Series of one instance or endpoint are judged apart."""
        found: dict[Kind, list[int]] = {kind: [] for kind in Kind}
        for row, metric in enumerate(self.metrics):
            if not metric.part:
                found[metric.kind].append(row)
        return {kind: np.array(rows, np.intp) for kind, rows in found.items()}

    @cached_property
    def logs(self) -> Records[LogLine]:
        return Records(self._joined(self.telemetry.logs), self._joined(self.telemetry.baseline_logs))

    @cached_property
    def records(self) -> Records[Record]:
        """The logs as whole events, each of which knows the evidence that holds it."""
        sides = (self.telemetry.logs, self.telemetry.baseline_logs)
        return Records(*([record for key in ids for record in self._records_in(key)] for ids in sides))

    def _records_in(self, evidence: str) -> Iterator[Record]:
        renames = self.map.renames
        for record in records_in(self.ledger[evidence].data):
            line = record.line
            yield record.copied(self._renamed(line) if line.service in renames else line, evidence, record.time)

    @cached_property
    def survey(self) -> Survey:
        """What the logs hold, whatever the onset."""
        windows = [window for key in self.telemetry.logs if (window := self.ledger[key].window)]
        traced = {record for traffic in self.traffic for record in traffic.traced}
        return Survey(
            self.records.current,
            self.records.baseline,
            now=self.signal.time,
            read_from=min((window.start for window in windows), default=None),
            services=self.measured,
            traced=traced,
            sampled=any(self.ledger[key].cut and self.ledger[key].warnings for key in self.telemetry.logs),
        )

    @cached_property
    def spans(self) -> Records[Span]:
        return Records(self._joined(self.telemetry.spans), self._joined(self.telemetry.baseline_spans))

    @cached_property
    def traffic(self) -> tuple[Traffic, Traffic]:
        """The requests of the known-good period, and those of the case's window."""
        spans, records = self.spans, self.records
        return traffic_of(spans.baseline, records.baseline), traffic_of(spans.current, records.current)

    @cached_property
    def metered(self) -> frozenset[str]:
        """The components that have series of their own."""
        return frozenset(metric.component for metric in self.metrics) - self._alert_names

    @cached_property
    def measured(self) -> frozenset[str]:
        """The components that report on themselves, unlike those known only to their callers."""
        checked = {key for key, node in self.map.nodes.items() if node.checked}
        writers = {row.service for row in self.logs.current} | {row.service for row in self.spans.current}
        return self.metered | checked | writers

    @property
    def alerting(self) -> str | None:
        """The component that the signal is most about."""
        return next(iter(self.anchor.entities), None)

    @cached_property
    def _alert_names(self) -> set[str | None]:
        """An alert's series goes by the alert's name if its labels name nothing. That is never an entity."""
        names = {labels.get("alertname") for labels in (self.signal.labels, *self.signal.members)}
        return names.intersection(alert.metric.component for alert in self.telemetry.alerts)

    def subject(self, component: str) -> Subject:
        found = [component] if component in self.map.nodes else self.map.named(component)
        if len(found) == 1 and (node := self.map.nodes[found[0]]).declared:
            return node.subject
        if self.signal.subject and self.signal.subject.name == component:
            return self.signal.subject
        return Subject(kind="Service", namespace=self.signal.labels.get("namespace"), name=component)

    def cite(self, metric: Metric) -> Citation:
        return Citation(evidence=metric.evidence, quote=label_text(self.table(metric.evidence).labels[metric.row]))

    def cite_span(self, span: Span) -> Citation:
        *others, last = self.telemetry.spans
        holder = next((key for key in others if span[:2] in (row[:2] for row in self.ledger[key].data.rows)), last)
        return Citation(evidence=holder, quote=f"trace={span.trace_id} span={span.span_id}")

    def _joined(self, ids: Iterable[str]) -> list[Any]:
        rows, renames = [row for key in ids for row in self.ledger[key].data.rows], self.map.renames
        if not renames:
            return rows
        return [self._renamed(row) if row.service in renames else row for row in rows]

    def _renamed(self, row: Any) -> Any:
        if isinstance(row, LogLine) and row.service in self.map.instances and not row.pod:
            row = row._replace(pod=row.service)
        return row._replace(service=self.map.renames[row.service])


def resampled(values: Floats, table: SeriesTable, times: Floats) -> Floats:
    """Resample onto `times`. Each takes the latest sample at or before it, if that is less than a step old."""
    if np.array_equal(table.times, times):
        return values
    latest = np.searchsorted(table.times, times, side="right") - 1
    fresh = (latest >= 0) & (times - table.times[latest] < max(table.step, 1e-9))
    return np.where(fresh, values[:, latest], np.nan)

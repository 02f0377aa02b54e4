"""Everything that triage looks at, laid out for arithmetic."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from rootcall.core.diagnosis import Citation
from rootcall.core.evidence import Evidence
from rootcall.core.metrics import Kind
from rootcall.core.records import LogLine, Span
from rootcall.core.series import Floats, Ints, SeriesTable, label_text
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.telemetry import Metric, Telemetry
from rootcall.logs import Record, records_of
from rootcall.triage.requests import Traffic, traffic_of

Row = TypeVar("Row")


@dataclass(frozen=True)
class Records(Generic[Row]):
    """Log lines or spans: those of the case's window, and those of a known-good period."""

    current: Sequence[Row] = ()
    baseline: Sequence[Row] = ()


@dataclass(frozen=True, eq=False)
class Scene:
    signal: Signal
    telemetry: Telemetry
    ledger: Mapping[str, Evidence]

    @property
    def metrics(self) -> Sequence[Metric]:
        return self.telemetry.metrics

    @cached_property
    def times(self) -> Floats:
        """The sample times of the largest table, onto which any other is put."""
        tables = [self.table(key) for key in dict.fromkeys(metric.evidence for metric in self.metrics)]
        return max(tables, key=lambda table: table.values.size).times if tables else np.empty(0)

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0

    def table(self, evidence: str) -> SeriesTable:
        table: SeriesTable = self.ledger[evidence].data
        return table

    def values(self, rows: Ints | Sequence[int]) -> Floats:
        """A fresh copy of these metrics' samples, a row each."""
        sources: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for position, row in enumerate(rows):
            metric = self.metrics[row]
            sources[metric.evidence][0].append(position)
            sources[metric.evidence][1].append(metric.row)
        values = np.empty((len(rows), len(self.times)))
        for evidence, (positions, own_rows) in sources.items():
            table = self.table(evidence)
            values[positions] = _resampled(table.values[own_rows], table, self.times)
        return values

    @cached_property
    def rows(self) -> Mapping[Kind, Ints]:
        """The positions in `metrics` of each kind."""
        found: dict[Kind, list[int]] = {kind: [] for kind in Kind}
        for row, metric in enumerate(self.metrics):
            found[metric.kind].append(row)
        return {kind: np.array(rows, np.intp) for kind, rows in found.items()}

    @cached_property
    def logs(self) -> Records[LogLine]:
        return Records(self._joined(self.telemetry.logs), self._joined(self.telemetry.baseline_logs))

    @cached_property
    def records(self) -> Records[Record]:
        """The logs as whole events, each of which knows the evidence that holds it."""
        sides = (self.telemetry.logs, self.telemetry.baseline_logs)
        return Records(*([row for key in ids for row in records_of(self.ledger[key].data.rows, key)] for ids in sides))

    @cached_property
    def spans(self) -> Records[Span]:
        return Records(self._joined(self.telemetry.spans), self._joined(self.telemetry.baseline_spans))

    @cached_property
    def traffic(self) -> tuple[Traffic, Traffic]:
        """The requests of the known-good period, and those of the case's window."""
        spans, records = self.spans, self.records
        return traffic_of(spans.baseline, records.baseline), traffic_of(spans.current, records.current)

    @cached_property
    def measured(self) -> frozenset[str]:
        """The components that report on themselves, unlike those known only to their callers."""
        names = {metric.component for metric in self.metrics} | set(self.telemetry.checked)
        return frozenset(
            names | {row.service for row in self.logs.current} | {row.service for row in self.spans.current}
        )

    @cached_property
    def alerting(self) -> str | None:
        """The component that the signal is about."""
        if self.telemetry.alerts:
            return self.telemetry.alerts[0].metric.component
        stated = self.signal.subject.name if self.signal.subject else None
        # What a person typed may be in another case, or be a namespace or a team.
        if stated and (stated in self.measured or self.signal.kind not in (SignalKind.TICKET, SignalKind.QUESTION)):
            return stated
        # A ticket's title says more than how it is filed, which its text opens with, and that more than the rest.
        title, text = self.signal.title, self.signal.text
        parts = (title, text.partition("\n")[0], text) if self.signal.kind is SignalKind.TICKET else (text,)
        for part in (stated or "", *parts):
            words = {word.strip(".") for word in re.findall(r"[\w.-]+", part.lower())}
            if len(named := [name for name in self.measured if name.lower() in words]) == 1:
                return named[0]
        return stated

    def subject(self, component: str) -> Subject:
        if known := self.telemetry.subjects.get(component):
            return known
        if self.signal.subject and self.signal.subject.name == component:
            return self.signal.subject
        return Subject(kind="Service", namespace=self.signal.labels.get("namespace"), name=component)

    def cite(self, metric: Metric) -> Citation:
        return Citation(evidence=metric.evidence, quote=label_text(self.table(metric.evidence).labels[metric.row]))

    def cite_span(self, span: Span) -> Citation:
        *others, last = self.telemetry.spans
        holder = next((key for key in others if span in self.ledger[key].data.rows), last)
        return Citation(evidence=holder, quote=f"trace={span.trace_id} span={span.span_id}")

    def _joined(self, ids: Iterable[str]) -> list[Any]:
        return [row for key in ids for row in self.ledger[key].data.rows]


def _resampled(values: Floats, table: SeriesTable, times: Floats) -> Floats:
    """Each time takes the latest sample at or before it, if that is less than a step old."""
    if np.array_equal(table.times, times):
        return values
    latest = np.searchsorted(table.times, times, side="right") - 1
    fresh = (latest >= 0) & (times - table.times[latest] < max(table.step, 1e-9))
    return np.where(fresh, values[:, latest], np.nan)

"""Tools over the logs and spans that a case gathered, whichever pack they came from."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Annotated

from pydantic import Field

from rootcall.core.evidence import Data, is_empty
from rootcall.core.records import LogLine, Logs, Span, Spans
from rootcall.core.times import Window, clock, time_asked
from rootcall.core.units import Unit, no_such, plural, quantity, shortened
from rootcall.gateway.digest import page
from rootcall.gateway.record_digest import record_summary
from rootcall.logs import Level
from rootcall.plugin import Result, Tool, tool
from rootcall.triage.from_traces import TIME_FLOOR
from rootcall.triage.inputs import TriageInput
from rootcall.triage.onset import find_onset
from rootcall.triage.shares import FIRM_SAMPLES, compared, surprise

CHANGE_NATS = 3.0  # a pattern whose share moved by less is called steady
LEADING = 13  # lines of a ranked list that are shown; the rest changed less
Service = Annotated[str, "part of a service's name"]
Split = Annotated[str | None, "a time; by default the onset"]


class RecordTools:
    def __init__(self, inputs: TriageInput, onset: float | None) -> None:
        self._inputs, self._onset = inputs, onset
        telemetry = inputs.telemetry
        self._logs, self._spans = (telemetry.logs + telemetry.baseline_logs, telemetry.spans + telemetry.baseline_spans)

    def tools(self) -> list[Tool]:
        of_logs = [self.log_patterns, self.log_search] if self._inputs.telemetry.logs else []
        of_spans = [self.trace_times, self.trace_search, self.trace_get] if self._inputs.telemetry.spans else []
        digests = {"log_patterns": leading_lines, "trace_times": leading_lines}
        return [tool(read, digest=digests.get(read.__name__)) for read in (*of_logs, *of_spans)]  # type: ignore[arg-type]

    def log_patterns(self, window: Window, service: Service = "", split: Split = None) -> Result:
        """Log patterns with their counts before and after: the new, grown and vanished first."""
        old, new = (
            [record for record in records if service.lower() in record.service.lower()]
            for records in (self._inputs.records.baseline, self._inputs.records.current)
        )
        at = self._split(split, window)
        groups = compared(old, new, at, lambda record: record.time, lambda record: (record.service, record.key))
        counts = [sum(len(sides[side]) for sides in groups.values()) for side in (0, 1)]
        totals = [max(1, count) for count in counts]
        rows = []
        for (name, _), (before, after) in groups.items():
            example = (after or before)[0]
            nats = surprise(len(before), totals[0], len(after), totals[1])
            grew = len(after) / totals[1] > len(before) / totals[0]
            moved = "steady" if nats < CHANGE_NATS else "grown" if grew else "shrunk" if after else "vanished"
            change = "new" if not before else moved if counts[1] else "vanished"
            rank = (example.level < Level.ERROR or change not in ("new", "grown"), change == "steady", -nats)
            rows.append(
                (rank, f"{change}: {len(before)} before, {len(after)} after: {name}: {record_summary(example)}")
            )
        heading = f"{plural(counts[0], 'line')} before {clock(at)} and {counts[1]} after; judged by share:"
        return self._of_logs([heading, *(line for _, line in sorted(rows))] if rows else None, window, service)

    def log_search(
        self, window: Window, service: Service = "", text: str = "", start: str | None = None, end: str | None = None
    ) -> Result:
        """Log lines that hold a text or a trace id, shown as patterns, the most severe first."""
        asked, wanted = window.narrowed(start, end), text.lower().removesuffix("…")
        lines = [
            record.line
            for record in self._inputs.records.current
            if service.lower() in record.service.lower()
            and (wanted in record.line.message.lower() or wanted == record.line.trace_id)
            and (record.line.time is None or asked.start <= record.line.time <= asked.end)
        ]
        return self._of_logs(Logs(lines), asked, service)

    def trace_times(self, window: Window, service: Service = "", split: Split = None) -> Result:
        """From traces, before and after: each operation's own time, and the gap between each caller and callee."""
        at, (old, new) = self._split(split, window), self._inputs.traffic
        own = compared(
            old.requests,
            new.requests,
            at,
            lambda request: request.entry.start,
            lambda request: f"own time of {request.entry.service} ({request.entry.operation})",
        )
        gaps = compared(
            old.calls,
            new.calls,
            at,
            lambda call: call.caller.start,
            lambda call: f"gap from {call.caller.service} to {call.callee.service}",
        )
        times = {name: [[request.own for request in side] for side in sides] for name, sides in own.items()}
        times |= {name: [[call.gap for call in side] for side in sides] for name, sides in gaps.items()}
        rows = []
        for name, sides in times.items():
            if service.lower() in name.lower():
                before, after = (
                    f"{quantity(median(side), Unit.SECONDS)} (n={len(side)})" if side else "none" for side in sides
                )
                rise = median(sides[1] or [0.0]) - median(sides[0] or [0.0])
                lone = 0 if all(sides) else max(map(len, sides))
                rank = (-rise if rise >= TIME_FLOOR else 0, -lone if lone >= FIRM_SAMPLES else 0, bool(lone), -rise)
                rows.append((rank, f"{shortened(name, 160)}: median {before} before, {after} after"))
        heading = f"Before and after {clock(at)}; what slowed comes first, then what began or ceased:"
        return self._of_spans([heading, *(line for _, line in sorted(rows))] if rows else None, window, service)

    def trace_search(
        self, window: Window, service: Service = "", min_ms: Annotated[float, Field(ge=0)] = 0, start: str | None = None
    ) -> Result:
        """Spans by operation, with errors, times and the id of the slowest trace."""
        asked = window.narrowed(start, None)
        spans = [
            span
            for span in self._inputs.spans.current
            if service.lower() in span.service.lower() and span.duration * 1e3 >= min_ms and span.start >= asked.start
        ]
        return self._of_spans(Spans(spans), asked, service)

    def trace_get(self, trace_id: str) -> Result:
        """One trace, as a tree."""
        every = (*self._inputs.spans.current, *self._inputs.spans.baseline)
        wanted = trace_id.strip(" …").lower()
        begun = {span.trace_id for span in every if span.trace_id.startswith(wanted)}
        if wanted not in begun and len(begun) != 1:  # a digest may have shown only the start of the id
            return Result(None, warnings=("that is not the id of one trace here; trace_search gives some",))
        whole = min(begun)
        spans = {span.span_id: span for span in every if span.trace_id == whole}
        children: dict[str, list[Span]] = defaultdict(list)
        for span in sorted(spans.values(), key=lambda span: -span.start):
            children[span.parent_id if span.parent_id in spans else ""].append(span)
        lines, pending = [], [(span, 0) for span in children[""]]
        while pending:
            span, depth = pending.pop()
            took = quantity(span.duration, Unit.SECONDS) + (" and failed" if span.error else "")
            lines.append(f"{'.' * min(depth, 30)}{span.service} {span.operation} took {took} at {clock(span.start)}")
            pending += ((child, depth + 1) for child in children[span.span_id])
        return Result(lines, parents=self._spans, echoes=())

    def _split(self, text: str | None, window: Window) -> float:
        """Return the time to compare around: the one asked for, or else the onset, even if triage saw no incident."""
        return time_asked(text, window.end) if text else self._onset or find_onset(self._inputs)

    def _of_logs(self, data: Data, window: Window, service: str) -> Result:
        hint = _unknown(service, self._inputs.logs.current) if is_empty(data) else ()
        return Result(data, window, warnings=hint, parents=self._logs, echoes=())

    def _of_spans(self, data: Data, window: Window, service: str) -> Result:
        hint = _unknown(service, self._inputs.spans.current) if is_empty(data) else ()
        return Result(data, window, warnings=hint, parents=self._spans, echoes=())


def _unknown(service: str, rows: Sequence[LogLine | Span]) -> tuple[str, ...]:
    known = {row.service for row in rows}
    return () if any(service.lower() in name.lower() for name in known) else (no_such("service", service, known),)


def leading_lines(lines: list[str]) -> str:
    return page(lines, most=LEADING)

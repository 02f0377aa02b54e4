"""Tools over the logs and spans that a case gathered, whichever pack they came from."""

from collections import defaultdict
from statistics import median
from typing import Annotated

from pydantic import Field

from rootcall.core.records import Logs, Span, Spans
from rootcall.core.times import Window, clock, parse_time
from rootcall.core.units import Unit, quantity, shortened
from rootcall.plugin import Result, Tool, tool
from rootcall.triage.patterns import Level, folded, template_of
from rootcall.triage.record_clues import compared, surprise
from rootcall.triage.scene import Scene

CHANGE_NATS = 3.0  # a pattern whose share moved by less is called steady
Service = Annotated[str, "part of a service's name"]
Split = Annotated[str | None, "the time that divides before from after; by default the onset"]


class RecordTools:
    def __init__(self, scene: Scene, onset: float) -> None:
        self._scene, self._onset = scene, onset
        telemetry = scene.telemetry
        self._logs, self._spans = (telemetry.logs + telemetry.baseline_logs, telemetry.spans + telemetry.baseline_spans)

    def tools(self) -> list[Tool]:
        of_logs = [self.log_patterns, self.log_search] if self._scene.telemetry.logs else []
        of_spans = [self.trace_times, self.trace_search, self.trace_get] if self._scene.telemetry.spans else []
        return [tool(function) for function in (*of_logs, *of_spans)]  # type: ignore[arg-type]

    def log_patterns(self, window: Window, service: Service = "", split: Split = None) -> Result:
        """Log patterns with their counts before and after: the new, grown and vanished first."""
        old, new = (
            [line for line in folded(lines) if service.lower() in line.service.lower()]
            for lines in (self._scene.logs.baseline, self._scene.logs.current)
        )
        groups = compared(
            old,
            new,
            self._split(split, window),
            lambda line: line.time,
            lambda line: (line.service, template_of(line.message).key),
        )
        totals = [max(1, sum(len(sides[side]) for sides in groups.values())) for side in (0, 1)]
        rows = []
        for (name, _), (before, after) in groups.items():
            _, level, text = template_of((after or before)[0].message)
            nats = surprise(len(before), totals[0], len(after), totals[1])
            grew = len(after) / totals[1] > len(before) / totals[0]
            moved = "steady" if nats < CHANGE_NATS else "grown" if grew else "shrunk" if after else "vanished"
            change = moved if before else "new"
            rank = (level < Level.ERROR or change not in ("new", "grown"), change == "steady", -nats)
            rows.append((rank, f"{change}: {len(before)} before, {len(after)} after: {name}: {shortened(text, 200)}"))
        return Result([line for _, line in sorted(rows)], window, parents=self._logs, echoes=())

    def log_search(
        self, window: Window, service: Service = "", text: str = "", start: str | None = None, end: str | None = None
    ) -> Result:
        """Log lines that hold a text or a trace id, shown as patterns, the most severe first."""
        asked, wanted = window.narrowed(start, end), text.lower()
        lines = [
            line
            for line in folded(self._scene.logs.current)
            if service.lower() in line.service.lower()
            and (wanted in line.message.lower() or wanted == line.trace_id)
            and (line.time is None or asked.start <= line.time <= asked.end)
        ]
        return Result(Logs(lines), asked, parents=self._logs, echoes=())

    def trace_times(self, window: Window, service: Service = "", split: Split = None) -> Result:
        """From traces, before and after: each operation's own time, and the gap between each caller and callee."""
        at, (old, new) = self._split(split, window), self._scene.traffic
        own = compared(
            old.requests,
            new.requests,
            at,
            lambda one: one.entry.start,
            lambda one: f"own time of {one.entry.service} {one.entry.operation}",
        )
        gaps = compared(
            old.calls,
            new.calls,
            at,
            lambda one: one.caller.start,
            lambda one: f"gap from {one.caller.service} to {one.callee.service}",
        )
        times = {name: [[one.own for one in side] for side in sides] for name, sides in own.items()}
        times |= {name: [[one.gap for one in side] for side in sides] for name, sides in gaps.items()}
        rows = []
        for name, sides in times.items():
            if service.lower() in name.lower():
                before, after = (
                    f"{quantity(median(side), Unit.SECONDS)} (n={len(side)})" if side else "none" for side in sides
                )
                rise = median(sides[1] or [0.0]) - median(sides[0] or [0.0])
                rows.append((-rise, f"{shortened(name, 160)}: median {before} before, {after} after"))
        return Result([line for _, line in sorted(rows)], window, parents=self._spans, echoes=())

    def trace_search(
        self, window: Window, service: Service = "", min_ms: Annotated[float, Field(ge=0)] = 0, start: str | None = None
    ) -> Result:
        """Spans by operation, with errors, times and the id of the slowest trace."""
        asked = window.narrowed(start, None)
        spans = [
            span
            for span in self._scene.spans.current
            if service.lower() in span.service.lower() and span.duration * 1e3 >= min_ms and span.start >= asked.start
        ]
        return Result(Spans(spans), asked, parents=self._spans, echoes=())

    def trace_get(self, trace_id: str) -> Result:
        """One trace, as a tree."""
        every = (*self._scene.spans.current, *self._scene.spans.baseline)
        spans = {span.span_id: span for span in every if span.trace_id == trace_id.strip().lower()}
        children: dict[str, list[Span]] = defaultdict(list)
        for span in sorted(spans.values(), key=lambda span: -span.start):
            children[span.parent_id if span.parent_id in spans else ""].append(span)
        lines, pending = [], [(span, 0) for span in children[""]]
        while pending:
            span, depth = pending.pop()
            took = quantity(span.duration, Unit.SECONDS) + " failed" * span.error
            lines.append(f"{'.' * min(depth, 30)}{span.service} {span.operation}: {took} at {clock(span.start)}")
            pending += ((child, depth + 1) for child in children[span.span_id])
        return Result(lines, parents=self._spans, echoes=())

    def _split(self, text: str | None, window: Window) -> float:
        return parse_time(text, window.end) if text else self._onset

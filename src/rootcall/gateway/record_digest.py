"""Logs as patterns with counts, and spans as operations with their times."""

from collections import defaultdict
from statistics import median

from rootcall.core.records import Logs, Span, Spans
from rootcall.core.times import clock
from rootcall.core.units import Unit, listed, plural, quantity, shortened
from rootcall.triage.patterns import patterns_of

LISTED = 12
EXAMPLE_CHARACTERS = 220


def logs_digest(logs: Logs) -> str:
    """The most severe patterns come first, so one FATAL shows among any number of start-up lines."""
    patterns = sorted(patterns_of(logs.rows), key=lambda pattern: (-pattern.level, -len(pattern.lines)))
    services = sorted({row.service for row in logs.rows})
    times = [row.time for row in logs.rows if row.time is not None]
    covered = f", {clock(min(times))} to {clock(max(times))}" if times else ""
    lines = [f"{plural(len(logs), 'line')} from {listed(services)}{covered}, in {plural(len(patterns), 'pattern')}:"]
    for pattern in patterns[:LISTED]:
        source = f" {pattern.service}:" if len(services) > 1 else ""
        last = pattern.lines[-1].time
        when = "" if last is None else f" (last {clock(last)})"
        lines.append(f"{len(pattern.lines)}x{when}{source} {shortened(pattern.example, EXAMPLE_CHARACTERS)}")
    if rest := patterns[LISTED:]:
        lines.append(f"({sum(len(one.lines) for one in rest)} lines in {len(rest)} more patterns, none more severe)")
    return "\n".join(lines)


def spans_digest(spans: Spans) -> str:
    operations: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in spans.rows:
        operations[span.service, span.operation].append(span)
    order = sorted(
        operations.items(), key=lambda item: (-sum(s.error for s in item[1]), -sum(s.duration for s in item[1]))
    )
    traces = len({span.trace_id for span in spans.rows})
    lines = [f"{plural(len(spans), 'span')} in {plural(traces, 'trace')}. By errors, then by total time:"]
    for (service, operation), group in order[:LISTED]:
        slowest = max(group, key=lambda span: span.duration)
        lines.append(
            f"{service} {shortened(operation, 80)}: {len(group)}x, {sum(span.error for span in group)} failed, "
            f"median {quantity(median(span.duration for span in group), Unit.SECONDS)}, "
            f"max {quantity(slowest.duration, Unit.SECONDS)} (trace {slowest.trace_id})"
        )
    if len(order) > LISTED:
        lines.append(f"({len(order) - LISTED} more operations)")
    return "\n".join(lines)

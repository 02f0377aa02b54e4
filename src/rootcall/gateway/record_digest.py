"""Logs as patterns with counts, and spans as operations with their times."""

import re
from collections import Counter, defaultdict
from statistics import median

from rootcall.core.records import Logs, Span, Spans
from rootcall.core.times import clock
from rootcall.core.units import Unit, listed, plural, quantity, shortened
from rootcall.logs import Level, Pattern, Record, patterns_of
from rootcall.logs.records import records_in

LISTED = 12
EXAMPLE_CHARACTERS = {Level.INFO: 160, Level.WARNING: 240, Level.ERROR: 360, Level.FATAL: 360}

_ID = re.compile(r"\b([0-9a-f]{8})(?:[0-9a-f]{8,}|(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")
_DIGITS = re.compile(r"\d+")


def record_summary(record: Record) -> str:
    """Return what a record says, in one line.

    The ends of long ids are cut first, then the middle, since a chain of errors ends with its cause."""
    text, most = " ".join(record.text.split()), EXAMPLE_CHARACTERS[record.level]
    if len(text) > most:
        text = _ID.sub(lambda found: found[0] if found[0].isdigit() else f"{found[1]}…", text)
    return text if len(text) <= most else f"{text[: most * 3 // 5]}…{text[-(most * 2 // 5 - 1) :]}"


def logs_digest(logs: Logs) -> str:
    """Summarise logs as patterns, the most severe first, so one FATAL shows among any number of start-up lines."""
    alike: dict[tuple[str, str], list[Pattern]] = defaultdict(list)
    patterns = patterns_of(records_in(logs))
    writers = Counter(pattern.key for pattern in patterns)
    for pattern in patterns:  # replicas say the same things, and would crowd out the rest
        words = _DIGITS.sub("", _ID.sub("", pattern.example)) if writers[pattern.key] > 1 else ""
        alike[pattern.key, words].append(pattern)
    groups = sorted(alike.values(), key=lambda group: (-group[0].level, -_count(group)))
    services = sorted({row.service for row in logs.rows})
    times = [row.time for row in logs.rows if row.time is not None]
    covered = f", {clock(min(times))} to {clock(max(times))}" if times else ""
    lines = [f"{plural(len(logs), 'line')} from {listed(services)}{covered}, in {plural(len(groups), 'pattern')}:"]
    for group in groups[:LISTED]:
        shares = [f"{part.service} ({len(part.records)})" if group[1:] else part.service for part in group]
        source = f" {listed(shares, 3)}:" if len(services) > 1 else ""
        own = [record.time for part in group for record in part.records if record.time is not None]
        when = f" ({' to '.join(dict.fromkeys([clock(min(own)), clock(max(own))]))})" if own else ""
        lines.append(f"{_count(group)}x{when}{source} {record_summary(group[0].records[0])}")
    if rest := groups[LISTED:]:
        lines.append(f"({sum(map(_count, rest))} lines in {len(rest)} more patterns, none more severe)")
    return "\n".join(lines)


def _count(patterns: list[Pattern]) -> int:
    return sum(len(pattern.records) for pattern in patterns)


def spans_digest(spans: Spans) -> str:
    operations: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in spans.rows:
        operations[span.service, span.operation].append(span)
    order = sorted(
        operations.items(),
        key=lambda item: (-sum(span.error for span in item[1]), -sum(span.duration for span in item[1])),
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

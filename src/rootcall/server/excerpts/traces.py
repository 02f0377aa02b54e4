"""A quoted span, in its trace, as a waterfall, and compared with others like it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from rootcall.core.frozen import frozen
from rootcall.core.records import Span, Spans
from rootcall.core.units import Unit, quantity
from rootcall.server.excerpts.impact import Served, counted
from rootcall.server.excerpts.rows import Quoted, Tally
from rootcall.triage.requests import Request, Traffic, traffic_of
from rootcall.triage.shares import compared

MOST_SPANS = 60
BEFORE = 12  # spans that are shown before the quoted one, in a trace that is too long to show whole
DEEPEST = 8  # levels of indent
MOST_COMPARED = 100_000  # spans; more would hold the page up


class Bar(NamedTuple):
    span: Span
    depth: int
    x: float
    width: float
    took: str
    quoted: bool


@frozen
class Waterfall:
    trace: str
    start: float
    took: str
    bars: Sequence[Bar]
    left_out: int
    tally: Tally | None
    kind = "trace"


def waterfall(spans: Spans, quote: str, fact: Quoted) -> Waterfall | None:
    ids = set(re.findall(r"[\w-]+", quote))
    named = [span for span in spans.rows if span.trace_id in ids]
    if (quoted := next((span for span in named if span.span_id in ids), None)) is None and not named:
        return None
    trace = (quoted or named[0]).trace_id
    tree = list(_in_order([span for span in named if span.trace_id == trace]))
    quoted = quoted or tree[0][0]
    start = min(span.start for span, _ in tree)
    length = max(span.start + span.duration for span, _ in tree) - start
    at = next(at for at, (span, _) in enumerate(tree) if span is quoted)
    first = max(0, min(at - BEFORE, len(tree) - MOST_SPANS))
    bars = [
        Bar(
            span,
            min(depth, DEEPEST),
            min(round(100 * (span.start - start) / (length or 1), 2), 99.5),
            max(round(100 * span.duration / (length or 1), 2), 0.5),
            quantity(span.duration, Unit.SECONDS),
            span is quoted,
        )
        for span, depth in tree[first : first + MOST_SPANS]
    ]
    took = quantity(length, Unit.SECONDS)
    return Waterfall(trace, start, took, bars, len(tree) - len(bars), _tally(quoted, spans, fact))


def _tally(span: Span, spans: Spans, quoted: Quoted) -> Tally | None:
    """Compare a span with others like it, before the onset and from then, as triage does. An impact's are counted."""
    if (onset := quoted.report.onset) is None or len(spans) > MOST_COMPARED:
        return None
    if quoted.impact:
        entries = (request.entry for request in traffic_of(spans.rows, ()).requests)
        served = (
            Served(entry.start, entry.error, entry.duration) for entry in entries if entry.service == span.service
        )
        return counted(quoted.impact, f"the traces of {span.service}", served)
    known_good = filter(None, map(quoted.opened, quoted.telemetry().baseline_spans))
    baseline = [row for evidence in known_good for row in evidence.data.rows]
    old, new = (traffic_of(rows, ()) for rows in (baseline[:MOST_COMPARED], spans.rows))
    rows = []
    for name, readings in _measures(span, new):
        current = readings(new)
        before, after = compared(readings(old), current, onset, lambda reading: reading[0].start, lambda _: 0)[0]
        own = next(seconds for other, seconds in current if other is span)
        rows.append([name, quantity(own, Unit.SECONDS), _median(before), _median(after)])
    columns = [("This one", None), ("Median before", onset), ("Median from", onset)]
    return Tally(f"{span.service} {span.operation}", columns, rows) if rows else None


_Readings = Callable[[Traffic], list[tuple[Span, float]]]


def _measures(span: Span, traffic: Traffic) -> Iterator[tuple[str, _Readings]]:
    """Yield what can be measured of a span, each with a function that measures it of all that are like it."""

    def requests(of: Traffic) -> list[Request]:
        return [
            own for own in of.requests if (own.entry.service, own.entry.operation) == (span.service, span.operation)
        ]

    if any(request.entry is span for request in traffic.requests):
        yield "Its whole time", lambda of: [(own.entry, own.entry.duration) for own in requests(of)]
        yield "Its own time", lambda of: [(own.entry, own.own) for own in requests(of)]
    if callee := next((call.callee.service for call in traffic.calls if call.caller is span), None):
        edge = span.service, callee
        yield (
            f"Gap in its call to {callee}",
            lambda of: [(own.caller, own.gap) for own in of.calls if (own.caller.service, own.callee.service) == edge],
        )


def _median(readings: Sequence[tuple[Span, float]]) -> str:
    if not readings:
        return "none"
    return f"{quantity(median(seconds for _, seconds in readings), Unit.SECONDS)}, of {len(readings)}"


def _in_order(spans: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Yield each span with its depth, a parent before its children. One whose parent is missing is a root."""
    ordered, known = sorted(spans, key=lambda span: span.start), {span.span_id for span in spans}
    children: dict[str, list[Span]] = defaultdict(list)
    for span in ordered:
        children[span.parent_id].append(span)
    seen: set[int] = set()
    for root in sorted(ordered, key=lambda span: span.parent_id in known):
        pending = [(root, 0)]
        while pending:
            span, depth = pending.pop()
            if id(span) not in seen:
                seen.add(id(span))
                yield span, depth
                pending += ((child, depth + 1) for child in reversed(children[span.span_id]))

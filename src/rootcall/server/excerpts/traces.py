"""A quoted span, in its trace, as a waterfall."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rootcall.core.frozen import frozen
from rootcall.core.records import Span, Spans
from rootcall.core.units import Unit, quantity

MOST_SPANS = 60
BEFORE = 12  # spans that are shown before the quoted one, in a trace that is too long to show whole
DEEPEST = 8  # levels of indent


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
    kind = "trace"


def waterfall(spans: Spans, quote: str) -> Waterfall | None:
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
    return Waterfall(trace, start, quantity(length, Unit.SECONDS), bars, len(tree) - len(bars))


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

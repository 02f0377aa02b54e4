"""A window's traces, or a sample of them that keeps some that failed."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeAlias

from rootcall.core.errors import InputError
from rootcall.core.records import Span, Spans
from rootcall.core.times import LATEST, Window
from rootcall.plugin.tool import Result
from rootcall.sdk.feeds.paging import Batch, Record, merged, or_gap, sampled, spread

__all__ = ["checked_span", "checked_trace_id", "sampled_traces", "span_result"]

SLICES = 8
MOST_SPANS = 100_000

Search: TypeAlias = Callable[[Window, int, bool], Awaitable[Batch[Record]]]
"""At most so many of a window's traces, or of their ids: any or, if the flag is set, only those that failed."""


async def sampled_traces(search: Search[Record], window: Window, limit: int, slices: int = SLICES) -> Batch[Record]:
    """Search a window for traces. If there are too many, return a sample that keeps some that failed."""
    whole = await search(window, limit, False)
    if not whole.more:
        return whole
    usual, failed = await asyncio.gather(
        or_gap(spread(lambda part, most: search(part, most, False), window, limit * 3 // 4, slices)),
        or_gap(sampled(lambda part, most: search(part, most, True), window, limit // 4, slices)),
    )
    found = merged([usual if usual.items else Batch(whole.items, gaps=usual.gaps), failed])
    return Batch(list(dict.fromkeys(found.items)), True, found.gaps)


def span_result(found: Batch[Span], window: Window | None, link: str | None) -> Result:
    """Return spans as a tool's result.

    `cut` says that the traces are a sample, and `warnings` that some could not be read.
    """
    spans, gaps = _finished(list({(span.trace_id, span.span_id): span for span in found.items}.values())), found.gaps
    if len(spans) > MOST_SPANS:
        traces = list(dict.fromkeys(span.trace_id for span in spans))
        kept = set(traces[:: math.ceil(len(spans) / MOST_SPANS)])
        spans = [span for span in spans if span.trace_id in kept][:MOST_SPANS]
        gaps += (f"the traces held over {MOST_SPANS} spans, and some were left out",)
    cut = "these traces are a sample from across the window, with more than its share of those that failed"
    spans.sort(key=lambda span: span.start)
    return Result(Spans(spans), window, cut if found.more else None, gaps, link, echoes=())


def _finished(spans: list[Span]) -> list[Span]:
    """Drop the traces that have no root span, since they are still under way. If most have none, keep them all."""
    whole = {span.trace_id for span in spans if not span.parent_id}
    usual = 2 * len(whole) > len({span.trace_id for span in spans})
    return [span for span in spans if span.trace_id in whole] if usual else spans


def checked_span(ids: Iterable[str], service: str, operation: str, start: float, duration: float, error: bool) -> Span:
    """Return a `Span` made from a vendor's values.

    `ids` are the trace's, the span's and its parent's. Raises `ValueError` for what no span could hold.
    """
    trace, span, parent = (identifier.lower() for identifier in ids)
    if not (trace and span and 0 <= start <= LATEST and abs(duration) <= LATEST):
        raise ValueError("not a span")
    return Span(trace, span, parent if parent.strip("0") else "", service, operation, start, max(duration, 0.0), error)


def checked_trace_id(text: str) -> str:
    """Return a trace id in lower case, or raise `InputError` if the text is not one."""
    if not re.fullmatch(r"[0-9a-f]{1,39}", trace_id := text.strip().lower()):
        raise InputError(f"{text[:60]!r} is not a trace id, which is hexadecimal")
    return trace_id

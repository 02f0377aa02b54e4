"""Reading more than fits: paging to a limit, and sampling a window evenly."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from rootcall.core.errors import BackendError
from rootcall.core.frozen import frozen
from rootcall.core.times import Window

__all__ = ["Batch", "each", "merged", "or_gap", "paged"]

MOST_PAGES = 20  # some APIs answer with empty pages and a fresh cursor for as long as they are asked
AT_ONCE = 4  # requests in flight for one sample
ZOOMS = 3  # enough to find a minute of data in an hour

Item = TypeVar("Item")
Record = TypeVar("Record", bound=Hashable)


@frozen
class Batch(Generic[Item]):
    """What one page, or several together, held."""

    items: Sequence[Item]
    more: bool = False
    """Whether more matched than was asked for."""
    gaps: tuple[str, ...] = ()
    """Why some of what matched could not be read."""


Fetch: TypeAlias = Callable[[Window, int], Awaitable[Batch[Item]]]
"""At most so many items of a window."""


async def paged(step: Callable[[Any, int], Awaitable[tuple[Batch[Item], Any]]], limit: int) -> Batch[Item]:
    """Read page after page, up to `limit` items.

    `step(cursor, count)` gives a page and the next cursor. The first cursor is None, and so is the last.
    """
    items: list[Item] = []
    gaps: tuple[str, ...] = ()
    cursor = None
    for _ in range(MOST_PAGES):
        try:
            # One more than the limit shows whether anything was left out, which few APIs say.
            page, cursor = await step(cursor, limit + 1 - len(items))
        except BackendError as error:
            if not items:
                raise
            gaps += (f"a later page failed: {error}",)
            break
        items += page.items
        gaps += page.gaps
        if cursor is None or len(items) > limit:
            break
    else:
        gaps += (f"the search was not finished after {MOST_PAGES} pages",)
        return Batch(items, bool(items), tuple(dict.fromkeys(gaps)))
    return Batch(items[:limit], len(items) > limit, tuple(dict.fromkeys(gaps)))


async def each(work: Callable[[Any], Awaitable[Batch[Item]]], parts: Iterable[Any]) -> list[Batch[Item]]:
    """Read several parts, a few at a time. The first failure stops the rest, and is a gap unless nothing was read."""
    slots = asyncio.Semaphore(AT_ONCE)
    failures: list[BackendError] = []

    async def read(part: Any) -> Batch[Item]:
        async with slots:
            try:
                if not failures:
                    return await work(part)
            except BackendError as error:
                failures.append(error)
            return Batch((), gaps=(str(failures[0]),))

    pages = await asyncio.gather(*map(read, parts))
    if failures and not any(page.items for page in pages):
        raise failures[0]
    return pages


async def or_gap(reading: Awaitable[Batch[Item]]) -> Batch[Item]:
    """Await an optional read, and turn its failure into a gap."""
    try:
        return await reading
    except BackendError as error:
        return Batch((), gaps=(str(error),))


def merged(pages: Sequence[Batch[Record]]) -> Batch[Record]:
    """Join several batches into one.

    Pages may overlap, and one may truly hold an item twice, so each counts as often as any one page has it.
    """
    counts: Counter[Record] = Counter()
    for page in pages:
        counts |= Counter(page.items)
    gaps = dict.fromkeys(gap for page in pages for gap in page.gaps)
    return Batch(list(counts.elements()), any(page.more for page in pages), tuple(gaps))


async def spread(fetch: Fetch[Record], window: Window, limit: int, slices: int) -> Batch[Record]:
    """Fetch an equal share from each slice of a window. The newest `limit` items alone would leave no baseline."""
    for _ in range(ZOOMS):
        width = window.seconds / slices
        parts = [Window(start=window.start + n * width, end=window.start + (n + 1) * width) for n in range(slices)]
        pages = await each(lambda part: fetch(part, max(1, limit // slices)), parts)
        busy = [part for part, page in zip(parts, pages, strict=True) if page.items]
        found = merged(pages)
        if found.gaps or not (busy and found.more) or busy[-1].end - busy[0].start > window.seconds * 0.51:
            break
        window = Window(start=busy[0].start, end=busy[-1].end)  # the data covers only this part
    return found


async def sampled(fetch: Fetch[Record], window: Window, limit: int, slices: int) -> Batch[Record]:
    """Fetch everything in one request if it fits, or else an even sample of the window."""
    whole = await fetch(window, limit)
    return await spread(fetch, window, limit, slices) if whole.more else whole

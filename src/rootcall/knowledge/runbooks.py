"""Finds passages: in the index, and in the libraries themselves where that may turn up more."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

from sqlalchemy import Row

from rootcall.core.advice import Passage
from rootcall.core.errors import BackendError
from rootcall.core.frozen import frozen
from rootcall.core.times import span
from rootcall.knowledge import ranking
from rootcall.knowledge.folders import slug
from rootcall.knowledge.indexing import LibraryIndex, Tally
from rootcall.knowledge.terms import keywords
from rootcall.knowledge.wanted import Wanted
from rootcall.store.passages import Index

EXCERPT_CHARACTERS = 2000
FOLDER_SECONDS = 15.0  # only a folder's first use takes more than milliseconds
LIVE_WORDS = 8

# What an investigation takes to be worth a reader's time.
MOST_PASSAGES = 3
LEAST_STRENGTH, SURE_STRENGTH = 1.4, 5.0  # in words that no other runbook has
LEAST_SHARE = 0.4  # of the best passage's strength

R = TypeVar("R")


@frozen
class Hit:
    place: tuple[str, str, int]
    strength: float = 0.0


class Runbooks:
    """One search, or one investigation's use, of the configured libraries."""

    def __init__(self, library_indexes: Sequence[LibraryIndex], index: Index, max_wait: float) -> None:
        """`max_wait` is how many seconds a library on the network gets for an answer."""
        self._library_indexes, self._index, self._max_wait = library_indexes, index, max_wait
        self.problems: list[str] = []
        """What could not be read. The index answered for it."""

    async def search(self, text: str, limit: int, *, whole: bool = False) -> list[Passage]:
        await self._refresh(text, self._library_indexes)
        query = ranking.query_of([(text, 1.0)])
        rows = await self._profiles()
        hits = await asyncio.to_thread(_ranked, query, rows)
        return await asyncio.to_thread(self._passages, hits[:limit], None if whole else query)

    async def advising(self, wanted: Wanted) -> list[Passage]:
        """Return the page that the alert names, then the best for the alert and the best for its cause."""
        synced = await asyncio.to_thread(self._index.synced)
        unsynced = [library_index for library_index in self._library_indexes if library_index.id not in synced]
        _, *named = await asyncio.gather(
            self._refresh(wanted.name, unsynced),
            *(self._named(library_index, wanted.url) for library_index in self._library_indexes),
        )
        return await asyncio.to_thread(self._chosen, wanted, [page for page in named if page], await self._profiles())

    def _chosen(self, wanted: Wanted, named: list[tuple[str, str]], rows: list[Row[Any]]) -> list[Passage]:
        for_alert, for_cause = ranking.query_of(wanted.alert), ranking.query_of(wanted.cause)
        both = {**for_cause, **for_alert}
        linked = _linked(both, [row for row in rows if (row.shelf, row.key) in named], wanted.url or "")
        by_alert, by_cause = _ranked(for_alert, rows), _ranked(for_cause, rows)
        best = max((hit.strength for hit in (*by_alert, *by_cause)), default=0)
        # The alert's own runbook is worth having even beside a better match for the cause.
        least = max(LEAST_STRENGTH, min(LEAST_SHARE * best, SURE_STRENGTH))
        found = (hit for hit in (*by_alert[:1], *by_cause[:1], *by_alert[1:2]) if hit.strength >= least)
        hits = {hit.place: hit for hit in (*linked, *found)}
        return self._passages(list(hits.values())[:MOST_PASSAGES], both)

    async def _refresh(self, text: str, live: Sequence[LibraryIndex]) -> None:
        """Sync each folder, which is cheap, and index what the `live` libraries' own search finds."""

        async def refresh(library_index: LibraryIndex) -> None:
            if library_index.local:
                await _sync(library_index)
            elif library_index in live and (words := keywords(text)[:LIVE_WORDS]):
                await library_index.take(await library_index.library.search(words), Tally(library_index.library.name))

        await asyncio.gather(*(self._within_time(library_index, refresh) for library_index in self._library_indexes))

    async def _named(self, library_index: LibraryIndex, url: str | None) -> tuple[str, str] | None:
        if not url:
            return None

        async def locate(library_index: LibraryIndex) -> str:
            page = await library_index.library.locate(url)
            if page and not library_index.local:
                await library_index.take([page], Tally(library_index.library.name))
            return page.key if page else ""

        key = await self._within_time(library_index, locate)
        if key is None:
            held = await asyncio.to_thread(self._index.held, library_index.id)
            key = next((key for key, page in held.items() if page.link == url.partition("#")[0]), None)
        return (library_index.id, key) if key else None

    async def _within_time(self, library_index: LibraryIndex, work: Callable[[LibraryIndex], Awaitable[R]]) -> R | None:
        seconds = FOLDER_SECONDS if library_index.local else self._max_wait
        try:
            async with asyncio.timeout(seconds):
                return await work(library_index)
        except TimeoutError:
            name = library_index.library.name
            problem = f"{name} was not read within {span(seconds)}; `rootcall knowledge sync` indexes it"
        except BackendError as error:
            problem = str(error)
        if problem not in self.problems:
            self.problems.append(problem)
        return None

    async def _profiles(self) -> list[Row[Any]]:
        """Return every passage's profile. A page with a damaged one is dropped from the index, and read again."""
        ids = [library_index.id for library_index in self._library_indexes]
        rows = await asyncio.to_thread(self._index.profiles, ids)
        if not (damaged := [row for row in rows if ranking.is_damaged(row.profile)]):
            return rows
        for library_index in self._library_indexes:
            if keys := {row.key for row in damaged if row.shelf == library_index.id}:
                await asyncio.to_thread(self._index.put, library_index.id, [], keys)
                await self._within_time(library_index, _sync)
        return await asyncio.to_thread(self._index.profiles, ids)

    def _passages(self, hits: Sequence[Hit], query: ranking.Query | None) -> list[Passage]:
        """Load the hits' passages, cut to an excerpt for the query if there is one."""
        rows = self._index.texts([hit.place for hit in hits]) if hits else {}
        return [
            Passage(
                source=row.source,
                text=row.text if query is None else ranking.excerpt(row.text, query, EXCERPT_CHARACTERS),
                link=row.link,
            )
            for hit in hits
            if (row := rows.get(hit.place))  # another process may just have removed it
        ]


async def _sync(library_index: LibraryIndex) -> None:
    if error := (await library_index.sync()).error:
        raise BackendError(error)


def _ranked(query: ranking.Query, rows: Sequence[Row[Any]]) -> list[Hit]:
    """Return the best passage of each runbook, best first, so that a long runbook cannot crowd out the rest."""
    best: dict[tuple[str, str, str], Hit] = {}
    for match in ranking.ranked(query, [row.profile for row in rows]):
        row = rows[match.position]
        best.setdefault((row.shelf, row.key, row.topic), Hit(_place(row), match.strength))
    return list(best.values())


def _linked(query: ranking.Query, rows: Sequence[Row[Any]], url: str) -> list[Hit]:
    """Return the linked page's passage that is under the URL's anchor, or else the one that matches best."""
    anchor = slug(unquote(url.partition("#")[2]))
    rows = [row for row in rows if row.topic and anchor and anchor.endswith(slug(row.topic))] or rows
    return _ranked(query, rows)[:1] or [Hit(_place(row)) for row in rows[:1]]


def _place(row: Row[Any]) -> tuple[str, str, int]:
    return row.shelf, row.key, row.number

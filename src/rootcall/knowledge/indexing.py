"""Brings the index of one library up to date, reading only the pages that have changed."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from rootcall.core.errors import BackendError, InputError
from rootcall.knowledge import markdown, ranking
from rootcall.knowledge.folders import Folder, name_of
from rootcall.knowledge.terms import vocabulary_version
from rootcall.plugin.library import Library, Page
from rootcall.store.passages import Entry, Index

MOST_PAGES = 10_000  # in one library
LONGEST_PAGE = 2**20  # characters
MOST_FAILURES = 5  # one page that a wiki cannot serve must not hold up the rest, but an outage should
BATCH = 25  # pages in one transaction
_ABOUT = ("description", "summary", "service", "services", "component", "tags", "keywords", "alert", "alerts", "name")


@dataclass
class Tally:
    """What one run did to one library's index."""

    library: str
    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: list[str] = field(default_factory=list)
    """Each page that could not be used, and why."""
    error: str | None = None


class LibraryIndex:
    """A library and its indexed copy."""

    def __init__(self, library: Library, index: Index, redact: Callable[[str], str], redaction: str = "") -> None:
        """`redaction` changes when the rules of `redact` do, so that what they now hide leaves the index."""
        self.library, self._index, self._redact = library, index, redact
        self.id = hashlib.sha256(library.address.encode(errors="replace")).hexdigest()[:32]
        self.local = isinstance(library, Folder)
        self._method = f"{ranking.FORMAT}.{vocabulary_version()}.{redaction}"

    async def sync(self) -> Tally:
        """Bring the index up to date.

        A failure is noted in the tally and keeps what is indexed, so the next run resumes.
        """
        tally = Tally(self.library.name)
        try:
            pages = list({page.key: page for page in await self.library.pages()}.values())
            if len(pages) > MOST_PAGES:
                raise BackendError(f"{self.library.name} has more than {MOST_PAGES:,} pages; choose fewer")
            await self.take(pages, tally, whole=True)
        except BackendError as error:
            tally.error = self._redact(str(error))
        else:
            await asyncio.to_thread(self._index.set_synced, self.id)
        return tally

    async def take(self, pages: Sequence[Page], tally: Tally, *, whole: bool = False) -> None:
        """Index those of the pages that are new or changed. If they are the `whole` library, drop all others."""
        held = await asyncio.to_thread(self._index.held, self.id)
        gone = held.keys() - {page.key for page in pages} if whole else set()
        entries: list[Entry] = []
        failures: list[BackendError] = []
        try:
            for page in pages:
                known = held.get(page.key)
                if known and page.version and known.version == self._version(page):
                    tally.unchanged += 1
                    continue
                try:
                    text = await self._read(page, tally)
                except BackendError as error:
                    failures.append(error)
                    if len(failures) == MOST_FAILURES:
                        break
                    continue
                if text is None:
                    gone |= {page.key} & held.keys()
                else:
                    entries.append(await asyncio.to_thread(self._entry, page, text, known and known.digest))
                    outcome = "unchanged" if entries[-1].passages is None else "updated" if known else "added"
                    vars(tally)[outcome] += 1
                if len(entries) == BATCH:
                    batch, entries = entries, []
                    await asyncio.to_thread(self._index.put, self.id, batch)
        finally:
            tally.removed += len(gone)
            if entries or gone:
                await asyncio.to_thread(self._index.put, self.id, entries, gone)
        if failures:
            raise failures[0]

    async def _read(self, page: Page, tally: Tally) -> str | None:
        try:
            text = await self.library.read(page)
            if len(text or "") > LONGEST_PAGE:
                raise InputError(f"it is longer than the limit of {LONGEST_PAGE:,} characters")
        except InputError as error:
            tally.skipped.append(self._redact(f"{self._source(page)}: {error}"))
            return None
        return text

    def _version(self, page: Page) -> str | None:
        return page.version and f"{self._method} {page.version}"

    def _source(self, page: Page) -> str:
        return f"{self.library.name}/{page.key}" if self.local else f"{self.library.name}: {page.title or page.key}"

    def _entry(self, page: Page, text: str, before: str | None) -> Entry:
        """Return a page's index entry. A file that was only touched, as by a fresh checkout, is not analysed again."""
        digest = hashlib.sha256(repr((self._method, page.title, page.tags, text)).encode()).hexdigest()
        passages = None if digest == before else self._passages(page, self._redact(text))
        link = page.url and self._redact(page.url)
        return Entry(page.key, self._version(page), digest, self._redact(self._source(page)), link, passages)

    def _passages(self, page: Page, text: str) -> list[tuple[str, bytes, str]]:
        fields, body = markdown.front_matter(text)
        path = name_of(page.key) if self.local else ""
        named = self._redact(page.title) or fields.get("title") or markdown.title_of(body) or fields.get("name")
        title = named or PurePosixPath(path).name
        about = [path, *page.tags, *(fields[name] for name in _ABOUT if name in fields)]
        passages = []
        for part in markdown.parts(body or fields.get("description", "")):
            # A passage opens by saying what it is part of.
            heading = "" if part.topic or title in part.text[:300] else f"# {title}\n\n"
            profile = ranking.profile(part.topic or title, [title] if part.topic else about, part.text)
            passages.append((part.topic, profile, heading + part.text))
        return passages

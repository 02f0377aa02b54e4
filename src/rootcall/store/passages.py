"""The index of runbooks. All of it can be built again from its sources."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    LargeBinary,
    Row,
    String,
    Table,
    Text,
    delete,
    insert,
    select,
    tuple_,
    update,
)

from rootcall.core.frozen import frozen
from rootcall.store.database import Database
from rootcall.store.schema import metadata

LOCK = "knowledge"
KEYS_AT_ONCE = 500  # well under either database's limit on a statement's parameters

# A shelf is the indexed copy of one library.
shelves = Table(
    "knowledge_shelves",
    metadata,
    Column("shelf", String(32), primary_key=True),
    Column("synced", Double, nullable=False),
)

pages = Table(
    "knowledge_pages",
    metadata,
    Column("shelf", String(32), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("version", Text),
    Column("digest", String(64), nullable=False),
    Column("source", Text, nullable=False),
    Column("link", Text),
)

passages = Table(
    "knowledge_passages",
    metadata,
    Column("shelf", String(32), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("topic", Text, nullable=False),
    Column("profile", LargeBinary, nullable=False),
    Column("text", Text, nullable=False),
)


@frozen
class Entry:
    """A page on its way into the index."""

    key: str
    version: str | None
    digest: str
    source: str
    link: str | None
    passages: Sequence[tuple[str, bytes, str]] | None
    """The topic, profile and text of each; None if they are as before."""


class Index:
    def __init__(self, database: Database) -> None:
        self._database = database

    def held(self, shelf: str) -> dict[str, Row[Any]]:
        """Return the version, digest and link of each page, by its key."""
        query = select(pages.c.key, pages.c.version, pages.c.digest, pages.c.link).where(pages.c.shelf == shelf)
        with self._database.reading() as db:
            return {row.key: row for row in db.execute(query)}

    def put(self, shelf: str, entries: Sequence[Entry], gone: Collection[str] = ()) -> None:
        with self._database.writing(LOCK) as db:
            changed = [entry for entry in entries if entry.passages is not None]
            _remove(db, shelf, [*gone, *(entry.key for entry in changed)])
            for entry in entries:
                page = {"version": entry.version, "digest": entry.digest, "source": entry.source, "link": entry.link}
                if entry.passages is None:
                    db.execute(update(pages).where(pages.c.shelf == shelf, pages.c.key == entry.key), page)
                else:
                    db.execute(insert(pages), page | {"shelf": shelf, "key": entry.key})
            rows = [
                {"shelf": shelf, "key": entry.key, "number": number, "topic": topic, "profile": profile, "text": text}
                for entry in changed
                for number, (topic, profile, text) in enumerate(entry.passages or ())
            ]
            if rows:
                db.execute(insert(passages), rows)

    def profiles(self, among: Collection[str]) -> list[Row[Any]]:
        """Return the shelf, key, number, topic and profile of each passage on some shelves, in a stable order."""
        query = select(*(column for column in passages.c if column.name != "text")).where(passages.c.shelf.in_(among))
        with self._database.reading() as db:
            return sorted(db.execute(query), key=lambda row: (row.key, row.number, row.shelf))

    def texts(self, places: Collection[tuple[str, str, int]]) -> dict[tuple[str, str, int], Row[Any]]:
        """Return the text, topic, source and link of passages, by shelf, key and number."""
        place = (passages.c.shelf, passages.c.key, passages.c.number)
        query = select(*place, passages.c.text, passages.c.topic, pages.c.source, pages.c.link).join(
            pages, _same_page()
        )
        with self._database.reading() as db:
            return {
                (row.shelf, row.key, row.number): row for row in db.execute(query.where(tuple_(*place).in_(places)))
            }

    def synced(self) -> dict[str, float]:
        """Return when each shelf was last fully synced."""
        with self._database.reading() as db:
            return {row.shelf: row.synced for row in db.execute(select(shelves))}

    def set_synced(self, shelf: str) -> None:
        now = {"synced": time.time()}
        upsert = self._database.insert(shelves).values(shelf=shelf, **now)
        with self._database.writing() as db:
            db.execute(upsert.on_conflict_do_update(index_elements=["shelf"], set_=now))

    def discard(self, keeping: Collection[str], unless_since: float) -> None:
        """Remove every other shelf, except those that another configuration has synced since a time."""
        with self._database.writing(LOCK) as db:
            kept = [*keeping, *db.scalars(select(shelves.c.shelf).where(shelves.c.synced >= unless_since))]
            for table in (passages, pages, shelves):
                db.execute(delete(table).where(table.c.shelf.not_in(kept)))


def _same_page() -> ColumnElement[bool]:
    return (pages.c.shelf == passages.c.shelf) & (pages.c.key == passages.c.key)


def _remove(db: Connection, shelf: str, keys: Sequence[str]) -> None:
    for first in range(0, len(keys), KEYS_AT_ONCE):
        for table in (passages, pages):
            db.execute(delete(table).where(table.c.shelf == shelf, table.c.key.in_(keys[first : first + KEYS_AT_ONCE])))

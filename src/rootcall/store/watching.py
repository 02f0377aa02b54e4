"""The stored state of watchers and schedules, and which process runs each."""

import logging
import zlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    LargeBinary,
    Select,
    String,
    Table,
    Text,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from rootcall.core.frozen import frozen
from rootcall.core.times import HOUR
from rootcall.core.watching import Notification
from rootcall.store import codec, tables
from rootcall.store.database import Database
from rootcall.store.listing import has_verdict
from rootcall.store.processes import Process
from rootcall.store.schema import case_key, metadata

MOST_LOOKS = 500  # kept for one watcher, however recent

log = logging.getLogger(__name__)

# One row for each watcher, schedule and coordinator. Only its owner writes its status and memory.
posts = Table(
    "watch_posts",
    metadata,
    Column("key", String(64), primary_key=True),
    Column("status", JSON),
    Column("memory", LargeBinary),
    Column("asked_at", Double),
    Column("asked_why", Text),
    Column("owner", String(64)),
)

looks = Table(
    "watch_looks",
    metadata,
    case_key(),
    Column("post", String(64), nullable=False),
    Column("time", Double, nullable=False),
    Column("woke", Boolean, nullable=False),
    Index("watch_looks_by_post", "post", "time"),
)

notifications = Table(
    "watch_notifications",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("post", String(64), nullable=False),
    Column("look", String(32), nullable=False),
    Column("time", Double, nullable=False),
    Column("series", Text),
    Column("body", JSON, nullable=False),
    Column("cleared", Double),
    Column("problem", String(32)),
    Column("case_id", String(32)),
    Column("settled", Boolean, nullable=False),
    Index("watch_notifications_by_post", "post", "time"),
)


@frozen
class Unsettled:
    """A notification that the coordinator is not done with."""

    notification: Notification
    problem: str | None


def add_notification(db: Connection, key: str, notification: Notification) -> None:
    row = notification.model_dump(include={"id", "look", "time", "series"})
    db.execute(insert(notifications).values(**row, post=key, body=notification.model_dump(mode="json"), settled=False))


class WatchStore:
    def __init__(self, database: Database, process: Process) -> None:
        self._database, self._process = database, process

    def hold(self, keys: Collection[str]) -> dict[str, float | None]:
        """Take every job that no live process owns. Return ours, each with the time of any requested run."""
        process = self._process
        with self._database.writing("watch") as db:
            db.execute(self._database.insert(posts).on_conflict_do_nothing(), [{"key": key} for key in keys])
            rows = db.execute(select(posts.c.key, posts.c.owner, posts.c.asked_at).where(posts.c.key.in_(keys))).all()
            if free := [row.key for row in rows if not process.is_alive(db, row.owner)]:
                db.execute(update(posts).where(posts.c.key.in_(free)).values(owner=process.id))
        return {row.key: row.asked_at for row in rows if row.key in free or row.owner == process.id}

    def release(self, keys: Collection[str]) -> None:
        with self._database.writing("watch") as db:
            db.execute(update(posts).where(posts.c.key.in_(keys), posts.c.owner == self._process.id).values(owner=None))

    def save(self, key: str, status: Mapping[str, Any], memory: bytes | None = None) -> bool:
        """Store a job's state. Return False, and write nothing, if another process has taken the job."""
        packed = {} if memory is None else {"memory": zlib.compress(memory, codec.LEVEL)}
        mine = update(posts).where(posts.c.key == key, posts.c.owner == self._process.id)
        with self._database.writing() as db:
            return bool(db.execute(mine.values(status=status, **packed)).rowcount)

    def memory(self, key: str) -> bytes | None:
        with self._database.reading() as db:
            packed = db.scalar(select(posts.c.memory).where(posts.c.key == key))
        try:
            return zlib.decompress(packed) if packed else None
        except zlib.error:
            log.warning("a watcher's stored baselines are damaged, and will be learnt again")
            return None

    def statuses(self, keys: Collection[str]) -> dict[str, dict[str, Any]]:
        with self._database.reading() as db:
            rows = db.execute(select(posts.c.key, posts.c.status).where(posts.c.key.in_(keys)))
            return {row.key: row.status for row in rows if row.status}

    def ask(self, key: str, at: float, why: str) -> None:
        """Request a run from whichever process owns a job. Of two requests, the earlier is kept."""
        sooner = or_(posts.c.asked_at.is_(None), posts.c.asked_at > at)
        with self._database.writing() as db:
            db.execute(self._database.insert(posts).on_conflict_do_nothing().values(key=key))
            db.execute(update(posts).where(posts.c.key == key, sooner).values(asked_at=at, asked_why=why))

    def take_request(self, key: str, now: float) -> str | None:
        due = update(posts).where(posts.c.key == key, posts.c.asked_at <= now).values(asked_at=None)
        with self._database.writing() as db:
            why: str | None = db.scalar(due.returning(posts.c.asked_why))
        return why

    def add_look(self, case: str, key: str, now: float, wakes_per_hour: int = 0) -> bool:
        """Record a check run, and return whether it may call a model under the hourly limit."""
        woken = select(func.count()).where(looks.c.woke, looks.c.time > now - HOUR)
        with self._database.writing("wakes") as db:
            woke = bool(wakes_per_hour) and (db.scalar(woken) or 0) < wakes_per_hour
            db.execute(insert(looks).values(case_id=case, post=key, time=now, woke=woke))
        return woke

    def clear(self, key: str, now: float, series: Collection[str] | None = None) -> None:
        """Mark as over the notifications of some series, or all of a watcher's."""
        self._clear(key, now, *([] if series is None else [notifications.c.series.in_(series)]))

    def reopen(self, key: str, series: Collection[str]) -> None:
        """Reopen the latest notification of each series. If its case has a verdict, it will get a new case."""
        with self._database.writing() as db:
            for name in series:
                of_series = select(notifications.c.id).where(
                    notifications.c.post == key, notifications.c.series == name
                )
                latest = of_series.order_by(notifications.c.time.desc()).limit(1).scalar_subquery()
                db.execute(update(notifications).where(notifications.c.id == latest).values(cleared=None))
                gist = select(tables.cases.c.gist).where(tables.cases.c.id == notifications.c.case_id)
                if has_verdict(db.scalar(gist.where(notifications.c.id == latest))):
                    db.execute(update(notifications).where(notifications.c.id == latest).values(case_id=None))

    def clear_unchecked(self, key: str, now: float, before: float) -> None:
        """Mark a model's old notifications as over, since no check will ever clear them."""
        self._clear(key, now, notifications.c.series.is_(None), notifications.c.time <= before)

    def recent(self, keys: Collection[str], limit: int) -> list[Notification]:
        """Return the latest notifications, the newest first."""
        query = select(notifications).where(notifications.c.post.in_(keys))
        return [
            unsettled.notification for unsettled in self._read(query.order_by(notifications.c.time.desc()).limit(limit))
        ]

    def named(self, ids: Collection[str]) -> list[Notification]:
        query = select(notifications).where(notifications.c.id.in_(ids)).order_by(notifications.c.time)
        return [unsettled.notification for unsettled in self._read(query)]

    def unsettled(self, keys: Collection[str]) -> list[Unsettled]:
        query = select(notifications).where(notifications.c.post.in_(keys), ~notifications.c.settled)
        return self._read(query.order_by(notifications.c.time, notifications.c.id))

    def assign(self, ids: Iterable[str], problem: str) -> None:
        self._mark(ids, notifications.c.problem.is_(None), problem=problem)

    def set_case(self, ids: Iterable[str], case: str) -> None:
        self._mark(ids, case_id=case)

    def settle(self, ids: Iterable[str]) -> None:
        self._mark(ids, settled=True)

    def prune(self, key: str, before: float) -> None:
        """Delete a job's old check runs, with their evidence and notifications, unless a notification is still open."""
        still_open = select(notifications.c.look).where(notifications.c.post == key, notifications.c.cleared.is_(None))
        mine = select(looks.c.case_id).where(looks.c.post == key)
        newest = mine.where(looks.c.time >= before).order_by(looks.c.time.desc()).limit(MOST_LOOKS)
        old = mine.where(looks.c.case_id.not_in(newest), looks.c.case_id.not_in(still_open))
        with self._database.writing() as db:
            db.execute(delete(tables.cases).where(tables.cases.c.id.in_(old)))
            over = (notifications.c.post == key) & notifications.c.cleared.is_not(None)
            db.execute(delete(notifications).where(over, notifications.c.look.not_in(mine)))

    def _clear(self, key: str, now: float, *only: ColumnElement[bool]) -> None:
        still_open = update(notifications).where(notifications.c.post == key, notifications.c.cleared.is_(None), *only)
        with self._database.writing() as db:
            db.execute(still_open.values(cleared=now))

    def _mark(self, ids: Iterable[str], *only: ColumnElement[bool], **values: Any) -> None:
        with self._database.writing() as db:
            db.execute(update(notifications).where(notifications.c.id.in_(list(ids)), *only).values(**values))

    def _read(self, query: Select[Any]) -> list[Unsettled]:
        with self._database.reading() as db:
            rows = db.execute(query).all()
        bodies = (row.body | {"cleared": row.cleared, "case": row.case_id} for row in rows)
        return [Unsettled(Notification(**body), row.problem) for body, row in zip(bodies, rows, strict=True)]

"""The changes that people and pipelines have recorded."""

import hashlib
import json
import time
from collections.abc import Collection, Sequence

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    String,
    Table,
    Text,
    and_,
    delete,
    exists,
    func,
    or_,
    select,
)

from rootcall.core.changes import ROLLOUT_SECONDS, ChangeRecord, with_previous
from rootcall.core.diagnosis import ChangeKind
from rootcall.core.times import Window
from rootcall.store.audit import record
from rootcall.store.database import Database
from rootcall.store.schema import metadata

changes = Table(
    "changes",
    metadata,
    Column("id", String(64), primary_key=True),  # a hash of the record, so that sending it again stores nothing
    Column("time", Double, nullable=False),
    Column("component", Text, nullable=False),  # in lower case
    Column("namespace", Text, nullable=False),  # empty if it names none, as is the cluster
    Column("cluster", Text, nullable=False),
    Column("kind", String(16), nullable=False),
    Column("record", JSON, nullable=False),
    Column("created", Double, nullable=False),
    Index("changes_by_time", "time"),
    Index("changes_by_component", "component", "time"),
    Index("changes_by_age", "created"),
)
_PLACE = ("component", "namespace", "cluster")


class Changes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, records: Sequence[ChangeRecord], by: str) -> int:
        """Store all of the records or none, and return how many were new. They must already be redacted."""
        insert = self._database.insert(changes).on_conflict_do_nothing(index_elements=["id"]).returning(changes.c.id)
        rows = {row["id"]: row for row in map(_row, records)}
        with self._database.writing("changes") as db:
            if added := len(db.execute(insert, list(rows.values())).all()):
                components = sorted({change.component for change in records})[:20]
                record(db, by, "change.recorded", count=added, components=components)
        return added

    def any(self) -> bool:
        with self._database.reading() as db:
            return db.scalar(select(changes.c.id).limit(1)) is not None

    def between(
        self, window: Window, most: int, namespaces: Collection[str] | None = None, component: str = ""
    ) -> list[ChangeRecord]:
        """Return the newest `most` in order of time, each deploy with what it replaced.

        Nothing outside `namespaces` is read, even for that. `component` is any part of a name."""
        visible = [] if namespaces is None else [changes.c.namespace.in_(namespaces)]
        named = changes.c.component.contains(component.lower(), autoescape=True)
        inside = changes.c.time.between(window.start, window.end)
        query = select(changes.c.record).where(inside, named, *visible).order_by(changes.c.time.desc(), changes.c.id)
        with self._database.reading() as db:
            found = [_record(row) for row in db.scalars(query.limit(most))]
            earlier = _earlier_deploys(db, found, visible)
        wanted = {_without_range(change) for change in found}
        return [change for change in with_previous([*earlier, *reversed(found)]) if _without_range(change) in wanted]


def _row(change: ChangeRecord) -> dict[str, object]:
    return {
        "id": hashlib.sha256(json.dumps(change.row(), sort_keys=True).encode()).hexdigest(),
        "time": change.time,
        "component": change.component.lower(),
        "namespace": change.namespace or "",
        "cluster": change.cluster or "",
        "kind": change.kind,
        "record": change.row(),
        "created": time.time(),
    }


def _record(row: object) -> ChangeRecord:
    return ChangeRecord.model_validate(row)


def _without_range(change: ChangeRecord) -> ChangeRecord:
    return change.model_copy(update={"previous_version": None, "previous_commit": None})


def _earlier_deploys(
    db: Connection, found: Sequence[ChangeRecord], visible: Sequence[ColumnElement[bool]]
) -> list[ChangeRecord]:
    """Return the deploys that those found may have replaced. The last few may be reports of the same release."""
    deploys = [change for change in found if change.kind is ChangeKind.DEPLOY]
    if not deploys:
        return []
    first = min(deploy.time for deploy in deploys)
    theirs = (
        changes.c.kind == ChangeKind.DEPLOY,
        changes.c.component.in_({deploy.component.lower() for deploy in deploys}),
        *visible,
    )
    place = [changes.c[name] for name in _PLACE]
    old = select(*place, func.max(changes.c.time).label("time")).where(
        *theirs, changes.c.time < first - ROLLOUT_SECONDS
    )
    last = old.group_by(*place).subquery()
    latest = select(changes.c.record).join(last, and_(*(changes.c[name] == last.c[name] for name in (*_PLACE, "time"))))
    recent = select(changes.c.record).where(changes.c.time.between(first - ROLLOUT_SECONDS, first))
    return [_record(row) for query in (latest, recent) for row in db.scalars(query.where(*theirs))]


def expire(db: Connection, before: float) -> None:
    """Delete changes recorded before a time. Keep each component's last deploy, where the next one's range starts."""
    later = changes.alias("later")
    replaced = exists().where(
        *(later.c[name] == changes.c[name] for name in (*_PLACE, "kind")),
        later.c.time > changes.c.time,
        later.c.created < before,
    )
    db.execute(delete(changes).where(changes.c.created < before, or_(changes.c.kind != ChangeKind.DEPLOY, replaced)))

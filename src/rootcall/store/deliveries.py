"""What each destination is owed of each case, and what it said last."""

import time
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    String,
    Table,
    Text,
    exists,
    func,
    select,
    update,
)

from rootcall.core.events import EventKind
from rootcall.core.times import Moment
from rootcall.core.values import Frozen
from rootcall.store.database import Database
from rootcall.store.schema import case_key, metadata
from rootcall.store.store import append_event

deliveries = Table(
    "deliveries",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    case_key(primary=False),
    Column("destination", Text, nullable=False),
    Column("news", String(16), nullable=False),
    Column("question", String(64)),
    Column("state", String(16), nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created", Double, nullable=False),
    Column("due", Double, nullable=False),
    Column("error", Text),
    Index("deliveries_by_id", "id", unique=True),
    Index("deliveries_by_case", "case_id"),
    Index("deliveries_by_state", "state", "due"),
)

memos = Table(
    "memos",
    metadata,
    case_key(),
    Column("destination", Text, primary_key=True),
    Column("address", Text),
    Column("memo", JSON, nullable=False),
    Column("time", Double, nullable=False),
    Index("memos_by_address", "address"),
)


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"


class Parcel(Frozen):
    """One piece of news for one destination."""

    id: str
    case_id: str
    destination: str
    news: str
    state: DeliveryState
    attempts: int
    created: Moment
    error: str | None = None
    question: str | None = None


_PENDING = deliveries.c.state == DeliveryState.PENDING


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, db: Connection, case: str, names: Iterable[str], news: str, key: str, question: str | None) -> None:
        """Adding the same news under the same key again does nothing."""
        now = time.time()
        row: dict[str, Any] = {"case_id": case, "news": news, "question": question, "attempts": 0}
        row |= {"state": DeliveryState.PENDING, "created": now, "due": now}
        for name in names:
            parcel = row | {"id": ".".join(filter(None, [case, name, news, key])), "destination": name}
            db.execute(self._database.insert(deliveries).values(parcel).on_conflict_do_nothing(index_elements=["id"]))

    def lease(self, names: Iterable[str], seconds: float, limit: int, case: str | None = None) -> list[Parcel]:
        """Takes what is due and first in its line. If the taker dies, it is due again after `seconds`."""
        now, earlier = time.time(), deliveries.alias()
        blocked = exists().where(
            earlier.c.case_id == deliveries.c.case_id,
            earlier.c.destination == deliveries.c.destination,
            earlier.c.state == DeliveryState.PENDING,
            earlier.c.number < deliveries.c.number,
        )
        due = [_PENDING, deliveries.c.due <= now, deliveries.c.destination.in_(list(names))]
        due += [deliveries.c.case_id == case] if case else []
        with self._database.reading() as db:
            query = select(deliveries.c.number).where(*due, ~blocked).order_by(deliveries.c.due).limit(limit)
            numbers = list(db.scalars(query))
        if not numbers:
            return []
        taken = update(deliveries).where(deliveries.c.number.in_(numbers), *due)
        with self._database.writing("deliveries") as db:
            rows = db.execute(taken.values(due=now + seconds, attempts=deliveries.c.attempts + 1).returning(deliveries))
            return [Parcel.model_validate(row._asdict()) for row in rows]

    def sent(self, parcel: Parcel, memo: Mapping[str, Any] | None) -> None:
        with self._database.writing() as db:
            self._settle(db, parcel, f"Sent to {parcel.destination}: {parcel.news}", DeliveryState.SENT, None)
            if memo is not None:
                values = {"memo": dict(memo), "address": memo.get("address"), "time": time.time()}
                row = self._database.insert(memos).values(
                    case_id=parcel.case_id, destination=parcel.destination, **values
                )
                db.execute(row.on_conflict_do_update(index_elements=["case_id", "destination"], set_=values))

    def failed(self, parcel: Parcel, error: str, wait: float | None) -> None:
        """With no `wait`, it is not tried again."""
        with self._database.writing() as db:
            if wait is None:
                self._settle(db, parcel, f"Not sent to {parcel.destination}: {error}", DeliveryState.FAILED, error)
            else:
                later = {"due": time.time() + wait, "error": error}
                db.execute(update(deliveries).where(deliveries.c.id == parcel.id).values(later))

    def retry(self, case: str) -> None:
        """Makes all that the case has not delivered due now."""
        now, unsent = time.time(), deliveries.c.state != DeliveryState.SENT
        untried = deliveries.c.error.is_not(None)  # one with no error is in flight, or waits its turn
        with self._database.writing() as db:
            due = update(deliveries).where(deliveries.c.case_id == case, unsent, untried)
            db.execute(due.values(state=DeliveryState.PENDING, due=now, created=now, error=None))

    def of(self, case: str) -> list[Parcel]:
        with self._database.reading() as db:
            rows = db.execute(select(deliveries).where(deliveries.c.case_id == case).order_by(deliveries.c.number))
            return [Parcel.model_validate(row._asdict()) for row in rows]

    def pending(self) -> int:
        with self._database.reading() as db:
            return db.execute(select(func.count()).where(_PENDING)).scalar_one()

    def memo(self, case: str, destination: str) -> dict[str, Any]:
        with self._database.reading() as db:
            return (
                db.scalar(select(memos.c.memo).where(memos.c.case_id == case, memos.c.destination == destination)) or {}
            )

    def case_at(self, destination: str, address: str) -> str | None:
        query = select(memos.c.case_id).where(memos.c.destination == destination, memos.c.address == address)
        with self._database.reading() as db:
            case: str | None = db.scalar(query.order_by(memos.c.time.desc()).limit(1))
        return case

    @staticmethod
    def _settle(db: Connection, parcel: Parcel, text: str, state: DeliveryState, error: str | None) -> None:
        db.execute(update(deliveries).where(deliveries.c.id == parcel.id).values(state=state, error=error))
        append_event(db, parcel.case_id, EventKind.DELIVERED, text, destination=parcel.destination, state=state)

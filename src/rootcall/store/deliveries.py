"""The outbox: the news of each case that is to be sent to each destination, and each destination's memo."""

import time
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, Column, Connection, Double, Index, Integer, String, Table, Text, func, select, update

from rootcall.core.events import EventKind
from rootcall.core.times import Moment
from rootcall.core.values import Frozen
from rootcall.store.database import Database
from rootcall.store.processes import Process
from rootcall.store.schema import case_key, metadata
from rootcall.store.store import append_event

BUSY_SECONDS = 2.0  # before a delivery that another process has is looked at again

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
    Column("owner", String(64)),  # the process that is sending it, or the command that is to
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


class OutboxMessage(Frozen):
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

    def add(self, db: Connection, case: str, name: str, news: str, key: str, **more: str | None) -> bool:
        """Queue news, and return whether it is new. Adding the same news under the same key again does nothing."""
        now = time.time()
        row: dict[str, Any] = {"case_id": case, "destination": name, "news": news, "attempts": 0, **more}
        row |= {"id": ".".join(filter(None, [case, name, news, key])), "created": now, "due": now}
        adding = self._database.insert(deliveries).values(**row, state=DeliveryState.PENDING)
        return bool(db.execute(adding.on_conflict_do_nothing(index_elements=["id"]).returning(deliveries.c.id)).first())

    def claim(self, case: str, destination: str, process: Process) -> OutboxMessage | float | None:
        """Take the case's oldest unsent news for a destination. If it cannot be had yet, return the seconds to wait."""
        line = select(deliveries).where(deliveries.c.case_id == case, deliveries.c.destination == destination, _PENDING)
        with self._database.writing(f"deliveries:{case}") as db:
            if (row := db.execute(line.order_by(deliveries.c.number).limit(1)).first()) is None:
                return None
            if row.owner != process.id and process.is_alive(db, row.owner):
                return BUSY_SECONDS
            if (early := row.due - time.time()) > 0:
                return float(early)
            taken = {"owner": process.id, "attempts": row.attempts + 1}
            db.execute(update(deliveries).where(deliveries.c.id == row.id).values(taken))
        return OutboxMessage.model_validate(row._asdict() | taken)

    def leave(self, case: str, destination: str, process: Process) -> None:
        """Give a workflow's unsent news an owner that is not alive, so that another process takes it over."""
        unsent = update(deliveries).where(deliveries.c.case_id == case, deliveries.c.destination == destination)
        with self._database.writing(f"deliveries:{case}") as db:
            db.execute(unsent.where(_PENDING, deliveries.c.owner.is_(None)).values(owner=f"left by {process.id}"))

    def sent(self, message: OutboxMessage, memo: Mapping[str, Any] | None) -> None:
        with self._database.writing() as db:
            self._settle(db, message, f"Sent to {message.destination}: {message.news}", DeliveryState.SENT, None)
            if memo is not None:
                values = {"memo": dict(memo), "address": memo.get("address"), "time": time.time()}
                row = self._database.insert(memos).values(
                    case_id=message.case_id, destination=message.destination, **values
                )
                db.execute(row.on_conflict_do_update(index_elements=["case_id", "destination"], set_=values))

    def failed(self, message: OutboxMessage, error: str, wait: float | None, owner: str | None) -> None:
        """Record a failed attempt, which with no `wait` is the last. `owner` is the command that will retry, if any."""
        with self._database.writing() as db:
            if wait is None:
                self._settle(db, message, f"Not sent to {message.destination}: {error}", DeliveryState.FAILED, error)
            else:
                later = {"due": time.time() + wait, "error": error, "owner": owner}
                db.execute(update(deliveries).where(deliveries.c.id == message.id).values(later))

    def retry(self, db: Connection, case: str) -> set[str]:
        """Make all that failed for a case due now, and return its destinations."""
        now, unsent = time.time(), deliveries.c.state != DeliveryState.SENT
        failed = update(deliveries).where(deliveries.c.case_id == case, unsent, deliveries.c.error.is_not(None))
        due = failed.values(state=DeliveryState.PENDING, due=now, created=now, error=None)
        return set(db.scalars(due.returning(deliveries.c.destination)))

    def of(self, case: str) -> list[OutboxMessage]:
        with self._database.reading() as db:
            rows = db.execute(select(deliveries).where(deliveries.c.case_id == case).order_by(deliveries.c.number))
            return [OutboxMessage.model_validate(row._asdict()) for row in rows]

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
    def _settle(db: Connection, message: OutboxMessage, text: str, state: DeliveryState, error: str | None) -> None:
        db.execute(update(deliveries).where(deliveries.c.id == message.id).values(state=state, error=error, owner=None))
        append_event(db, message.case_id, EventKind.DELIVERED, text, destination=message.destination, state=state)

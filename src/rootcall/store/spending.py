"""What models have used on each day, in UTC, across all workers."""

import time
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Double, String, Table, select

from rootcall.core.report import Usage
from rootcall.core.times import iso
from rootcall.store.database import Database
from rootcall.store.schema import metadata

spending = Table(
    "spending",
    metadata,
    Column("day", String(10), primary_key=True),
    Column("tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
)


class Spent(NamedTuple):
    day: str
    tokens: int
    cost: float
    """In US dollars."""


def today(db: Connection) -> Spent:
    day = iso(time.time())[:10]
    row = db.execute(select(spending).where(spending.c.day == day)).first()
    return Spent(*row) if row else Spent(day, 0, 0.0)


def add(database: Database, db: Connection, spent: Spent) -> None:
    more = {"tokens": spending.c.tokens + spent.tokens, "cost": spending.c.cost + spent.cost}
    row = database.insert(spending).values(**spent._asdict())
    db.execute(row.on_conflict_do_update(index_elements=["day"], set_=more))


def settle(database: Database, reservation: Spent, usage: Usage | None) -> None:
    """Replace a reservation with what the call really used, or with nothing if it failed."""
    tokens, cost = (usage.input_tokens + usage.output_tokens, usage.cost or 0.0) if usage else (0, 0.0)
    with database.writing() as db:
        add(database, db, Spent(reservation.day, tokens - reservation.tokens, cost - reservation.cost))

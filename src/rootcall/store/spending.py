"""What models have used on each day, in UTC, across all workers."""

import time

from sqlalchemy import BigInteger, Column, Double, String, Table, select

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


def spend(database: Database, usage: Usage) -> None:
    tokens, cost = usage.input_tokens + usage.output_tokens, usage.cost or 0.0
    row = database.insert(spending).values(day=_today(), tokens=tokens, cost=cost)
    more = {"tokens": spending.c.tokens + tokens, "cost": spending.c.cost + cost}
    with database.writing() as db:
        db.execute(row.on_conflict_do_update(index_elements=["day"], set_=more))


def spent_today(database: Database) -> tuple[int, float]:
    """Tokens, and US dollars."""
    with database.reading() as db:
        row = db.execute(select(spending).where(spending.c.day == _today())).first()
    return (row.tokens, row.cost) if row else (0, 0.0)


def _today() -> str:
    return iso(time.time())[:10]

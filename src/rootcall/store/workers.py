"""The workers' heartbeats. A beat is a count and not a time, so machines need not agree on the clock."""

from sqlalchemy import BigInteger, Column, String, Table, delete, select

from rootcall.store.database import Database
from rootcall.store.schema import metadata

LEFT = -1  # the last beat of a worker that stopped by choice

workers = Table(
    "workers", metadata, Column("id", String(64), primary_key=True), Column("beat", BigInteger, nullable=False)
)


def beat(database: Database, worker: str, count: int) -> None:
    row = database.insert(workers).values(id=worker, beat=count)
    with database.writing() as db:
        db.execute(row.on_conflict_do_update(index_elements=["id"], set_={"beat": count}))


def beats(database: Database) -> dict[str, int]:
    with database.reading() as db:
        return {row.id: row.beat for row in db.execute(select(workers))}


def forget(database: Database, worker: str) -> None:
    with database.writing() as db:
        db.execute(delete(workers).where(workers.c.id == worker))

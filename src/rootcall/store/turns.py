"""Turns that wait for an outside client to answer them as the model."""

import time
from typing import Any

from sqlalchemy import JSON, Column, Double, String, Table, Text, delete, select, update

from rootcall.store.database import Database
from rootcall.store.schema import metadata

ABANDONED_SECONDS = 30.0  # since the case last looked for its reply

turns = Table(
    "turns",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("model", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("reply", JSON(none_as_null=True)),
    Column("offered", Double, nullable=False),
    Column("wanted", Double, nullable=False),
)


class Turns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def want(self, turn: str, model: str, request: dict[str, Any]) -> None:
        """Offer a turn to clients, or record that it is still wanted."""
        now = time.time()
        row = self._database.insert(turns).values(id=turn, model=model, request=request, offered=0, wanted=now)
        with self._database.writing() as db:
            db.execute(row.on_conflict_do_update(index_elements=["id"], set_={"wanted": now}))

    def next(self, model: str | None) -> dict[str, Any] | None:
        """Return the unanswered turn that was handed out longest ago, so that a dead client's turn is offered again."""
        now = time.time()
        wanted = [turns.c.reply.is_(None), turns.c.wanted > now - ABANDONED_SECONDS]
        query = select(turns.c.id, turns.c.request).where(*wanted, *([turns.c.model == model] if model else []))
        with self._database.writing("turns") as db:
            if row := db.execute(query.order_by(turns.c.offered, turns.c.wanted).limit(1)).first():
                db.execute(update(turns).where(turns.c.id == row.id).values(offered=now))
        return {"id": row.id, **row.request} if row else None

    def answer(self, turn: str, reply: dict[str, Any]) -> bool:
        unanswered = update(turns).where(turns.c.id == turn, turns.c.reply.is_(None))
        with self._database.writing() as db:
            return bool(db.execute(unanswered.values(reply=reply)).rowcount)

    def reply(self, turn: str) -> dict[str, Any] | None:
        with self._database.reading() as db:
            reply: dict[str, Any] | None = db.scalar(select(turns.c.reply).where(turns.c.id == turn))
        return reply

    def withdraw(self, turn: str) -> None:
        """Remove a turn if it is unanswered. An answer stays a while, in case its worker dies before storing it."""
        with self._database.writing() as db:
            db.execute(delete(turns).where(turns.c.id == turn, turns.c.reply.is_(None)))

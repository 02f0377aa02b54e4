"""Sessions that were ended early. A cookie is signed and not stored, so only these need a row, until it expires."""

import time

from sqlalchemy import Column, Double, String, Table, delete, insert, or_, select

from rootcall.store.audit import record
from rootcall.store.database import Database
from rootcall.store.schema import metadata

CLOCK_SKEW = 24 * 3600  # seconds; a server whose clock is behind must still find the row

sign_outs = Table(
    "sign_outs", metadata, Column("session", String(64), primary_key=True), Column("expires", Double, nullable=False)
)


class SignOuts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session: str, expires: float, by: str) -> None:
        with self._database.writing("sign_outs") as db:
            over = sign_outs.c.expires < time.time() - CLOCK_SKEW
            db.execute(delete(sign_outs).where(or_(over, sign_outs.c.session == session)))
            db.execute(insert(sign_outs), {"session": session, "expires": expires})
            record(db, by, "access.signed_out")

    def has(self, session: str) -> bool:
        with self._database.reading() as db:
            return db.scalar(select(sign_outs.c.session).where(sign_outs.c.session == session)) is not None

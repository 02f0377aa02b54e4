"""Who did what. Entries are only ever added, and outlive the evidence of the cases that they name."""

import time
from typing import Any

from pydantic import Field
from sqlalchemy import JSON, Column, Connection, Double, Index, Integer, String, Table, Text, insert, select

from rootcall.core.times import Moment
from rootcall.core.values import Frozen
from rootcall.store.database import Database
from rootcall.store.schema import metadata

ROOTCALL = "(rootcall)"
"""The actor recorded for what rootcall does by itself."""

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("action", String(64), nullable=False),
    Column("case_id", String(32)),
    Column("details", JSON, nullable=False),
    Index("audit_by_case", "case_id"),
)


class AuditEntry(Frozen):
    id: int
    time: Moment
    who: str
    action: str
    case: str | None = None
    details: dict[str, Any] = Field(default_factory=dict)


def record(db: Connection, who: str, action: str, case: str | None = None, /, **details: Any) -> None:
    """Add an entry in the transaction of the change that it describes. An action is written `noun.verb`."""
    db.execute(insert(audit).values(time=time.time(), who=who, action=action, case_id=case, details=details))


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, who: str, action: str, case: str | None = None, /, **details: Any) -> None:
        with self._database.writing() as db:
            record(db, who, action, case, **details)

    def entries(
        self,
        limit: int,
        *,
        before: int | None = None,
        who: str | None = None,
        action: str | None = None,
        case: str | None = None,
        since: float | None = None,
    ) -> list[AuditEntry]:
        """Return entries, the newest first. `action` is a prefix, so `proposal` finds `proposal.approved`."""
        query = select(audit, audit.c.case_id.label("case")).order_by(audit.c.id.desc()).limit(limit)
        query = query if before is None else query.where(audit.c.id < before)
        query = query if since is None else query.where(audit.c.time >= since)
        query = query.where(audit.c.who == who) if who else query
        query = query.where(audit.c.action.startswith(action, autoescape=True)) if action else query
        query = query.where(audit.c.case_id == case) if case else query
        with self._database.reading() as db:
            return [AuditEntry.model_validate(row._asdict()) for row in db.execute(query)]

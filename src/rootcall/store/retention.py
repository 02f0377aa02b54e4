"""Deletes old evidence and other expired rows. Reports, events, answers and the audit log stay."""

from sqlalchemy import delete, select, update

from rootcall.core.report import CaseStatus
from rootcall.core.times import HOUR
from rootcall.store import changes, firings, tables
from rootcall.store.database import Database
from rootcall.store.questions import UNANSWERED, questions
from rootcall.store.turns import turns

BATCH = 20  # cases in one transaction, which holds up every other writer on SQLite


def expire(database: Database, kept: float, now: float) -> int:
    """Delete a batch of evidence older than `kept` seconds, and old changes. Return the number of cases affected."""
    cases, states = tables.cases, tables.states
    idle = (cases.c.status != CaseStatus.OPEN, cases.c.id.not_in(select(questions.c.case_id).where(UNANSWERED)))
    with database.writing("retention") as db:
        db.execute(delete(turns).where(turns.c.wanted < now - HOUR))
        firings.expire(db, now - HOUR)
        changes.expire(db, now - kept)
        old = list(db.scalars(select(cases.c.id).where(cases.c.evidence_since < now - kept, *idle).limit(BATCH)))
        for table in (tables.evidence, tables.messages):
            db.execute(delete(table).where(table.c.case_id.in_(old)))
        db.execute(delete(states).where(states.c.case_id.in_(old), states.c.name != "answer"))
        db.execute(update(cases).where(cases.c.id.in_(old)).values(evidence_since=None, evidence_bytes=0, expired=now))
    return len(old)

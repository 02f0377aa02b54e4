"""Counts the work that waits, and finds the work whose owner is gone."""

from sqlalchemy import Connection, func, select

from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.store.approvals import PENDING, approvals
from rootcall.store.deliveries import DeliveryState, deliveries
from rootcall.store.processes import QUEUED_BY_0005, Process
from rootcall.store.questions import UNANSWERED, questions
from rootcall.store.store import CaseStep
from rootcall.store.tables import cases

_PAUSED = select(approvals.c.case_id).where(PENDING)
_OPEN = (cases.c.status == CaseStatus.OPEN, cases.c.kind != SignalKind.CALL, cases.c.id.not_in(_PAUSED))
_STEPS = select(cases.c.next_step, func.count()).where(*_OPEN).group_by(cases.c.next_step)
_ASKED = select(func.count()).where(UNANSWERED, questions.c.case_id.not_in(_PAUSED))


def counts(db: Connection) -> dict[str, int]:
    """Count unfinished cases and questions: `waiting` for a first answer, `queued` for the rest, or `paused`."""
    steps = {row[0]: row[1] for row in db.execute(_STEPS) if row[0]}
    return {
        "waiting": steps.pop(CaseStep.TRIAGE, 0) + (db.scalar(_ASKED) or 0),
        "queued": sum(steps.values()),
        "paused": db.scalar(select(func.count(approvals.c.case_id.distinct())).where(PENDING)) or 0,
    }


def backlog(db: Connection) -> int:
    return sum(count for state, count in counts(db).items() if state != "paused")


def ownerless_cases(db: Connection, process: Process) -> dict[str, str]:
    """Return the open cases whose owner is gone, each with that owner. One that is only suspended is not gone."""
    owned = select(cases.c.id, cases.c.owner).where(cases.c.owner > "", cases.c.owner != QUEUED_BY_0005)
    rows = db.execute(owned.where(cases.c.status == CaseStatus.OPEN)).all()
    return {row.id: row.owner for row in rows if not (process.holds_lock(row.owner) or process.is_alive(db, row.owner))}


def queued_by_first_release(db: Connection) -> list[str]:
    return list(db.scalars(select(cases.c.id).where(cases.c.owner == QUEUED_BY_0005)))


def ownerless_deliveries(db: Connection, process: Process) -> dict[str, tuple[str, str]]:
    """Return the unsent news whose owner is gone, each with its case and its destination."""
    owned = select(deliveries).where(deliveries.c.state == DeliveryState.PENDING, deliveries.c.owner.is_not(None))
    rows = db.execute(owned).all()
    return {row.id: (row.case_id, row.destination) for row in rows if not process.is_alive(db, row.owner)}

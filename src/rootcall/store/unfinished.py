"""Counts the work that waits, and finds the work whose owner is gone."""

from sqlalchemy import Connection, func, select

from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.store.approvals import PENDING, approvals
from rootcall.store.deliveries import DeliveryState, deliveries
from rootcall.store.processes import Process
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
    """Return the cases whose owner is gone, each with that owner."""
    rows = db.execute(select(cases.c.id, cases.c.owner).where(cases.c.owner > "")).all()
    return {row.id: row.owner for row in rows if not process.is_alive(db, row.owner)}


def ownerless_deliveries(db: Connection, process: Process) -> dict[str, tuple[str, str]]:
    """Return the unsent news whose owner is gone, each with its case and its destination."""
    owned = select(deliveries).where(deliveries.c.state == DeliveryState.PENDING, deliveries.c.owner.is_not(None))
    rows = db.execute(owned).all()
    return {row.id: (row.case_id, row.destination) for row in rows if not process.is_alive(db, row.owner)}

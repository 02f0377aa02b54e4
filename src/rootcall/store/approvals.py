"""Tool calls that wait for a person. A decision covers exactly the call that was shown, once."""

import secrets
import time
from enum import StrEnum

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    String,
    Table,
    Text,
    func,
    insert,
    select,
    update,
)

from rootcall.core.access import RefusedError
from rootcall.core.events import EventKind
from rootcall.core.times import Moment
from rootcall.core.units import shortened
from rootcall.core.values import Frozen
from rootcall.store.audit import ROOTCALL, record
from rootcall.store.database import Database
from rootcall.store.schema import case_key, metadata
from rootcall.store.store import append_event
from rootcall.store.tables import cases
from rootcall.store.work import Runner, Work

approvals = Table(
    "approvals",
    metadata,
    Column("id", String(32), primary_key=True),
    case_key(primary=False),
    Column("call", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("state", String(16), nullable=False),
    Column("who", Text),
    Column("used", Boolean, nullable=False),
    Index("approvals_by_case", "case_id"),
    Index("approvals_by_state", "state"),
)


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"


class Approval(Frozen):
    id: str
    case: str
    call: str
    """Exactly what would run."""
    time: Moment
    state: ApprovalState
    who: str | None = None


PENDING = approvals.c.state == ApprovalState.PENDING


def withdraw(db: Connection, case: str) -> None:
    """Withdraw the requests of a run that has ended. A later run may ask again for a call whose request expired."""
    of_case = update(approvals).where(approvals.c.case_id == case)
    db.execute(of_case.where(PENDING).values(state=ApprovalState.WITHDRAWN))
    db.execute(of_case.where(approvals.c.state == ApprovalState.EXPIRED).values(used=True))


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def use(self, case: str, call: str) -> bool | None:
        """Return the decision on this call, using up an approval. If there is none yet, request one and return None."""
        live = (approvals.c.case_id == case, approvals.c.call == call, approvals.c.state != ApprovalState.WITHDRAWN)
        with self._database.writing(f"approvals:{case}") as db:
            row = db.execute(select(approvals).where(*live, ~approvals.c.used)).first()
            if row is None:
                key = secrets.token_hex(8)
                values = {"id": key, "case_id": case, "call": call, "time": time.time(), "used": False}
                db.execute(insert(approvals), values | {"state": ApprovalState.PENDING})
                append_event(db, case, EventKind.APPROVAL, f"Waiting for approval: {call}", approval=key)
            elif row.state == ApprovalState.APPROVED:
                db.execute(update(approvals).where(approvals.c.id == row.id).values(used=True))
        return None if row is None or row.state == ApprovalState.PENDING else row.state == ApprovalState.APPROVED

    def expire(self, case: str, lifetime: float) -> float | None:
        """Refuse a case's calls that have waited too long. Return the seconds until the next would, if any waits."""
        now, waiting = time.time(), (approvals.c.case_id == case, PENDING)
        with self._database.writing(f"approvals:{case}") as db:
            overdue = update(approvals).where(*waiting, approvals.c.time <= now - lifetime)
            for row in db.execute(overdue.values(state=ApprovalState.EXPIRED).returning(approvals)).all():
                text = f"Nobody decided in time on {shortened(row.call, 200)}"
                append_event(db, case, EventKind.APPROVAL, text, approval=row.id, state=ApprovalState.EXPIRED)
                record(db, ROOTCALL, "call.expired", case, call=row.call)
            oldest: float | None = db.scalar(select(func.min(approvals.c.time)).where(*waiting))
        return None if oldest is None else oldest + lifetime - now

    def decide(self, approval: Approval, who: str, runner: Runner, *, approve: bool) -> Approval:
        state, case = ApprovalState.APPROVED if approve else ApprovalState.REJECTED, approval.case
        with self._database.writing(f"approvals:{case}") as db:
            mine = approvals.c.id == approval.id
            if not db.execute(update(approvals).where(mine, PENDING).values(state=state, who=who)).rowcount:
                raise RefusedError(f"that call was already {db.scalar(select(approvals.c.state).where(mine))}")
            text = f"{who} {state} {shortened(approval.call, 200)}"
            append_event(db, case, EventKind.APPROVAL, text, approval=approval.id, state=state)
            record(db, who, f"call.{state}", case, call=approval.call)
            runner.start(db, Work.CASE, case)
        return approval.model_copy(update={"state": state, "who": who})

    def get(self, approval: str) -> Approval | None:
        return next(iter(self._find(approvals.c.id == approval)), None)

    def pending(self, case: str | None = None, within: tuple[str, ...] | None = None) -> list[Approval]:
        conditions = [PENDING, *([approvals.c.case_id == case] if case else [])]
        return self._find(*conditions, *([] if within is None else [cases.c.namespace.in_(within)]))

    def _find(self, *conditions: ColumnElement[bool]) -> list[Approval]:
        query = select(approvals, cases.c.id.label("case")).join(cases).where(*conditions).order_by(approvals.c.time)
        with self._database.reading() as db:
            return [Approval.model_validate(row._asdict()) for row in db.execute(query.limit(500))]

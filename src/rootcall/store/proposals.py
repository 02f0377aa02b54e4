"""Proposals, who is working on each, and the switch that stops them all."""

import os
import socket
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import Field
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    String,
    Table,
    delete,
    insert,
    select,
    update,
)

from rootcall.core.diagnosis import ActionCall, Fact
from rootcall.core.remedy import Escalation, Plan, Proposal, ProposalStatus, Verdict
from rootcall.core.report import Disposition, Report
from rootcall.core.values import Frozen
from rootcall.store import audit, listing, tables
from rootcall.store.database import Database
from rootcall.store.schema import case_key, metadata

LEASE_SECONDS = 30.0  # a process on another machine that is silent for this long is taken for dead
_HALT = "actions_halted_by"
_UNDER_WAY = (ProposalStatus.APPROVED, ProposalStatus.EXECUTING, ProposalStatus.WAITING)

proposals = Table(
    "proposals",
    metadata,
    Column("id", String(32), primary_key=True),
    case_key(primary=False),
    Column("token", String(64), nullable=False),
    Column("created", Double, nullable=False),
    Column("status", String(16), nullable=False),
    Column("unfinished", Boolean, nullable=False),
    Column("entry", JSON, nullable=False),
    Index("proposals_by_token", "token", unique=True),
    Index("proposals_by_case", "case_id"),
    Index("proposals_by_age", "created"),
    Index("proposals_by_status", "status"),
    Index("proposals_unfinished", "unfinished"),
)


class Provisos(Frozen):
    """What held where a proposal was made, and must hold wherever it is approved."""

    origin: dict[str, Any] = Field(default_factory=dict)
    approvers: tuple[str, ...] = ()
    access_review: bool = False


class Lease(Frozen):
    """A process's claim to be working on a proposal."""

    machine: str
    process: int
    until: float
    origin: dict[str, Any] = Field(default_factory=dict)
    """How that process reached the target, which whoever takes over must share."""

    @classmethod
    def taken(cls, origin: dict[str, Any], seconds: float = LEASE_SECONDS) -> "Lease":
        return cls(machine=_machine(), process=os.getpid(), until=time.time() + seconds, origin=origin)

    @property
    def mine(self) -> bool:
        return (self.machine, self.process) == (_machine(), os.getpid())

    @property
    def alive(self) -> bool:
        if self.machine == _machine() and os.name == "posix":
            try:
                os.kill(self.process, 0)
            except ProcessLookupError:
                return False
            except PermissionError:
                pass
        return time.time() < self.until


def _machine() -> str:
    """Two containers of one pod share a host name, but not their process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


class Replaced(Frozen):
    """The action that a proposal stands in for. It never runs, but it can read the target."""

    call: ActionCall
    plan: Plan


class Entry(Frozen):
    """A proposal, with all that is kept about it."""

    proposal: Proposal
    terms: Provisos = Provisos()
    lease: Lease | None = None
    replaced: Replaced | None = None
    follow_until: float | None = None
    """When the wait for a deferred change to go live ends."""
    before: tuple[Fact, ...] = ()
    verdict: Verdict | None = None
    escalation: Escalation | None = None

    @property
    def unfinished(self) -> bool:
        """An undo only puts things back as they were, so it awaits no verdict."""
        judged = self.verdict or self.proposal.undoes
        return self.proposal.status in _UNDER_WAY or (self.proposal.status is ProposalStatus.APPLIED and not judged)

    @property
    def attended(self) -> bool:
        return bool(self.lease and self.lease.alive)

    def having(self, **fields: Any) -> "Entry":
        """A copy with these fields changed, whether they are its own or its proposal's."""
        own = {name: fields.pop(name) for name in list(fields) if name in Entry.model_fields}
        return self.model_copy(update={"proposal": self.proposal.model_copy(update=fields)} | own)


class Book:
    """The proposals, within one transaction. Lists have the newest first."""

    def __init__(self, db: Connection) -> None:
        self.db = db

    def by_token(self, token: str) -> Entry | None:
        return next(iter(self._where(proposals.c.token == token)), None)

    def by_id(self, proposal: str) -> Entry | None:
        return next(iter(self._where(proposals.c.id == proposal)), None)

    def of_case(self, case: str) -> list[Entry]:
        return self._where(proposals.c.case_id == case)

    def since(self, moment: float) -> list[Entry]:
        return self._where(proposals.c.created >= moment)

    def pending(self) -> list[Entry]:
        return self._where(proposals.c.status == ProposalStatus.PENDING)

    def unfinished(self) -> list[Entry]:
        return self._where(proposals.c.unfinished.is_(True))

    def running(self) -> list[Entry]:
        """Those that hold their targets: from the start of the action for as long as anyone watches its effect."""
        idle = (ProposalStatus.APPROVED, ProposalStatus.WAITING)
        started = (one for one in self.unfinished() if one.proposal.status not in idle)
        return [one for one in started if one.attended or one.proposal.status is ProposalStatus.EXECUTING]

    def newest(self, status: ProposalStatus | None, before: float | None) -> Generator[Entry, None, None]:
        query = select(proposals.c.entry).order_by(proposals.c.created.desc())
        query = query.where(proposals.c.status == status) if status else query
        query = query if before is None else query.where(proposals.c.created < before)
        with self.db.execute(query) as rows:
            yield from map(Entry.model_validate, rows.scalars())

    def _where(self, condition: ColumnElement[bool]) -> list[Entry]:
        query = select(proposals.c.entry).where(condition).order_by(proposals.c.created.desc())
        return [Entry.model_validate(entry) for entry in self.db.scalars(query)]

    def put(self, entry: Entry) -> None:
        """For a change that nobody need hear of, such as a renewed lease."""
        proposal = entry.proposal
        state = {"status": proposal.status, "unfinished": entry.unfinished, "entry": entry.model_dump(mode="json")}
        if not self.db.execute(update(proposals).where(proposals.c.id == proposal.id).values(**state)).rowcount:
            keys = {"id": proposal.id, "case_id": proposal.case, "token": proposal.token, "created": proposal.created}
            self.db.execute(insert(proposals).values(**keys, **state))

    def save(self, entry: Entry, who: str, verb: str, **details: Any) -> None:
        """Stores a change, its line in the audit log and its case's report, all or none."""
        proposal = entry.proposal
        self.put(entry)
        self.audit(proposal, who, verb, **details)
        query = select(tables.cases.c.report).where(tables.cases.c.id == proposal.case).with_for_update()
        if stored := self.db.scalar(query):
            self.publish(Report.model_validate(stored))

    def publish(self, report: Report) -> Report:
        """Stores a report, brought up to date with its case's proposals."""
        if entries := self.of_case(report.case):
            escalation = next((one.escalation for one in entries if one.escalation), None)
            current = {
                "disposition": Disposition.ESCALATED if escalation else Disposition.PROPOSAL,
                "proposal": entries[0].proposal,
                "verdict": next((one.verdict for one in entries if one.verdict), None),
                "escalation": escalation,
            }
            report = report.model_copy(update=current)
        mine, listed = tables.cases.c.id == report.case, listing.columns(report.signal, report)
        self.db.execute(update(tables.cases).where(mine).values(report=report.model_dump(mode="json"), **listed))
        return report

    def audit(self, proposal: Proposal, who: str, verb: str, **details: Any) -> None:
        about = proposal.model_dump(mode="json", include={"action", "parameters", "target", "digest"})
        audit.record(self.db, who, f"proposal.{verb}", proposal.case, proposal=proposal.id, **about, **details)

    def halted_by(self) -> str | None:
        who: str | None = self.db.scalar(select(tables.settings.c.value).where(tables.settings.c.name == _HALT))
        return who

    def set_halted(self, who: str, halted: bool) -> None:
        self.db.execute(delete(tables.settings).where(tables.settings.c.name == _HALT))
        if halted:
            self.db.execute(insert(tables.settings).values(name=_HALT, value=who))
        audit.record(self.db, who, "actions.halted" if halted else "actions.allowed")


@contextmanager
def reading(database: Database) -> Iterator[Book]:
    with database.reading() as db:
        yield Book(db)


@contextmanager
def writing(database: Database) -> Iterator[Book]:
    """Writers take turns across every process, which is what makes a token single-use."""
    with database.writing("proposals") as db:
        yield Book(db)

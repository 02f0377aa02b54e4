"""Proposals, who is working on each, and the switch that stops them all."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field, model_validator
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
from rootcall.store import audit, tables
from rootcall.store.database import Database
from rootcall.store.processes import QUEUED_BY_0005, Process
from rootcall.store.schema import case_key, metadata
from rootcall.store.store import put_report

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


class ApprovalConstraints(Frozen):
    """What held where a proposal was made, and must hold wherever it is approved."""

    origin: dict[str, Any] = Field(default_factory=dict)
    approvers: tuple[str, ...] = ()
    access_review: bool = False


class Checking(Frozen):
    """How the verification of an applied fix stands."""

    due: float
    """When the next reading is taken."""
    good: int = 0
    """Good readings in a row."""
    reverted: int = 0
    """Readings in a row at which the target no longer showed the change."""
    pause: float = 0.0
    """The seconds that follow a bad reading of every feed. They double, since each costs as much as a triage."""
    latest: str = ""
    taken: float | None = None
    """When the latest reading was taken."""


class Replaced(Frozen):
    """The action that a proposal stands in for. It never runs, but it can read the target."""

    call: ActionCall
    plan: Plan


class StoredProposal(Frozen):
    """A proposal, with all that is kept about it."""

    proposal: Proposal
    terms: ApprovalConstraints = ApprovalConstraints()
    cause: str | None = None
    """The diagnosed cause that it would fix."""
    owner: str | None = None
    """The process that last worked on it. None while a workflow has it."""
    origin: dict[str, Any] | None = None
    """How the approving process reached the target, which whoever takes over must share."""
    checking: Checking | None = None
    replaced: Replaced | None = None
    follow_until: float | None = None
    """When the wait for a deferred change to go live ends."""
    awaits_relapse: bool = False
    """Whether it was withdrawn when a watcher saw the trouble end, and is to be proposed again if that returns."""
    before: tuple[Fact, ...] = ()
    verdict: Verdict | None = None
    escalation: Escalation | None = None

    @property
    def unfinished(self) -> bool:
        """Whether it is under way or awaits a verdict. An undo only restores the earlier state, so it needs none."""
        judged = self.verdict or self.proposal.undoes
        return self.proposal.status in _UNDER_WAY or (self.proposal.status is ProposalStatus.APPLIED and not judged)

    @property
    def live_since(self) -> float:
        """When the change began to have an effect, from which its verification is timed."""
        return (self.proposal.progress and self.proposal.progress.since) or self.proposal.started or 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_a_lease(cls, stored: Any) -> Any:
        """Convert an entry from schema 0005 or earlier, which had a lease in place of an owner."""
        if not (isinstance(stored, dict) and "lease" in stored):
            return stored
        lease, rest = stored["lease"], {key: value for key, value in stored.items() if key != "lease"}
        return rest | {"owner": QUEUED_BY_0005, "origin": lease and lease["origin"]}

    def having(self, **fields: Any) -> "StoredProposal":
        """Return a copy with these fields changed, whether they are its own or its proposal's."""
        own = {name: fields.pop(name) for name in list(fields) if name in StoredProposal.model_fields}
        return self.model_copy(update={"proposal": self.proposal.model_copy(update=fields)} | own)


class ProposalRepository:
    """The proposals, within one transaction. Lists have the newest first."""

    def __init__(self, db: Connection) -> None:
        self.db = db

    def by_token(self, token: str) -> StoredProposal | None:
        return next(iter(self._where(proposals.c.token == token)), None)

    def by_id(self, proposal: str) -> StoredProposal | None:
        return next(iter(self._where(proposals.c.id == proposal)), None)

    def of_case(self, case: str) -> list[StoredProposal]:
        return self._where(proposals.c.case_id == case)

    def since(self, moment: float) -> list[StoredProposal]:
        return self._where(proposals.c.created >= moment)

    def pending(self) -> list[StoredProposal]:
        return self._where(proposals.c.status == ProposalStatus.PENDING)

    def unfinished(self) -> list[StoredProposal]:
        return self._where(proposals.c.unfinished.is_(True))

    def running(self, process: Process) -> list[StoredProposal]:
        """Return those that hold their targets: from the start of the action, for as long as its effect is watched."""
        return [
            entry
            for entry in self.unfinished()
            if entry.proposal.status is ProposalStatus.EXECUTING
            or (entry.proposal.status is ProposalStatus.APPLIED and process.is_alive(self.db, entry.owner))
        ]

    def newest(self, status: ProposalStatus | None, before: float | None) -> Generator[StoredProposal, None, None]:
        query = select(proposals.c.entry).order_by(proposals.c.created.desc())
        query = query.where(proposals.c.status == status) if status else query
        query = query if before is None else query.where(proposals.c.created < before)
        with self.db.execute(query) as rows:
            yield from map(StoredProposal.model_validate, rows.scalars())

    def _where(self, condition: ColumnElement[bool]) -> list[StoredProposal]:
        query = select(proposals.c.entry).where(condition).order_by(proposals.c.created.desc())
        return [StoredProposal.model_validate(entry) for entry in self.db.scalars(query)]

    def put(self, entry: StoredProposal) -> None:
        """Store a change that needs no audit entry, such as a new owner."""
        proposal = entry.proposal
        state = {"status": proposal.status, "unfinished": entry.unfinished, "entry": entry.model_dump(mode="json")}
        if not self.db.execute(update(proposals).where(proposals.c.id == proposal.id).values(**state)).rowcount:
            keys = {"id": proposal.id, "case_id": proposal.case, "token": proposal.token, "created": proposal.created}
            self.db.execute(insert(proposals).values(**keys, **state))

    def save(self, entry: StoredProposal, who: str, verb: str, **details: Any) -> None:
        """Store a change, with its entry in the audit log and its case's updated report."""
        proposal = entry.proposal
        self.put(entry)
        self.audit(proposal, who, verb, **details)
        query = select(tables.cases.c.report).where(tables.cases.c.id == proposal.case).with_for_update()
        if stored := self.db.scalar(query):
            self.publish(Report.model_validate(stored))

    def publish(self, report: Report) -> Report:
        """Store a report, brought up to date with its case's proposals."""
        if entries := self.of_case(report.case):
            escalation = next((entry.escalation for entry in entries if entry.escalation), None)
            current = {
                "disposition": Disposition.ESCALATED if escalation else Disposition.PROPOSAL,
                "proposal": entries[0].proposal,
                "undone": next(
                    (own.proposal for own in entries if own.proposal.id == entries[0].proposal.undoes), None
                ),
                "verdict": next((entry.verdict for entry in entries if entry.verdict), None),
                "escalation": escalation,
            }
            report = report.model_copy(update=current)
        put_report(self.db, report.case, report)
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
def reading(database: Database) -> Iterator[ProposalRepository]:
    with database.reading() as db:
        yield ProposalRepository(db)


@contextmanager
def writing(database: Database) -> Iterator[ProposalRepository]:
    """Begin a write transaction. They run one at a time across all processes, which makes a token single-use."""
    with database.writing("proposals") as db:
        yield ProposalRepository(db)

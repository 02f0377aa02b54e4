"""Cases and evidence as the API and MCP return them, limited to what the caller may see."""

import time
from typing import Any

from rootcall.app.service import Service
from rootcall.cases.authorisation import AbsentError
from rootcall.core.access import Caller, RefusedError
from rootcall.core.alerts import alert_title
from rootcall.core.diagnosis import Diagnosis
from rootcall.core.events import Event, EventKind
from rootcall.core.evidence import Actor, Evidence, Status, plain, shape_of
from rootcall.core.remedy import Proposal, ProposalStatus, Verdict
from rootcall.core.report import Answer, CaseStatus, Report
from rootcall.core.signal import SignalKind
from rootcall.core.times import MINUTE, Moment, Window, iso
from rootcall.core.units import shortened
from rootcall.core.values import Frozen
from rootcall.remedy.approval import visible
from rootcall.store import CaseRecord, firings
from rootcall.store.approvals import Approval, Approvals
from rootcall.store.deliveries import Deliveries, OutboxMessage
from rootcall.store.proposals import Checking, StoredProposal, reading
from rootcall.store.questions import Question, Questions

MOST_ALERTS = 100
OVERDUE = 2 * MINUTE  # work that is this late has no process to do it
# These events can reveal any of the case's evidence, so only a caller who may see all of it gets them.
_REVEALING_EVENTS = (EventKind.ASKED, EventKind.ANSWERED, EventKind.TOOL_CALLED, EventKind.APPROVAL, EventKind.NOTICE)


class Exchange(Frozen):
    """A question, and its answer once there is one."""

    id: str
    case: str
    question: str
    who: str
    time: Moment
    answer: Answer | None

    @classmethod
    def of(cls, asked: Question) -> "Exchange":
        return cls(
            id=asked.id, case=asked.case_id, question=asked.text, who=asked.who, time=asked.time, answer=asked.answer
        )


class AlertView(Frozen):
    """One of a case's alerts."""

    title: str
    labels: dict[str, str]
    time: Moment
    ended: Moment | None
    ending: str | None
    """`resolved`, `unlisted`, `restarted` or `retry`."""


class Alerts(Frozen):
    count: int = 0
    firing: int = 0
    items: tuple[AlertView, ...] = ()
    """The first hundred, with those that still fire first."""


class Verification(Frozen):
    """How the check of an applied fix stands."""

    good: int
    """Good readings in a row. It has recovered once there are `needed`."""
    needed: int
    latest: str | None
    taken: Moment | None
    due: Moment
    """When the next reading is taken."""
    deadline: Moment
    """The first bad reading after this time ends it."""
    stalled: bool
    """Whether the next reading is long overdue."""


class ProposalView(Proposal):
    verdict: Verdict | None
    verification: Verification | None = None
    """Set from when a fix is applied until it has its verdict."""
    follow_until: Moment | None = None
    """While a change waits to go live: when the wait ends."""

    @classmethod
    def of(cls, entry: StoredProposal, service: Service) -> "ProposalView":
        proposal, rules, verification = entry.proposal, service.runtime.remedies.settings.verify, None
        if entry.unfinished and proposal.status is ProposalStatus.APPLIED:
            began = entry.live_since + rules.wait
            so_far = entry.checking or Checking(due=began)
            verification = Verification(
                good=so_far.good,
                needed=rules.samples,
                latest=so_far.latest or None,
                taken=so_far.taken,
                due=so_far.due,
                deadline=began + rules.timeout,
                stalled=time.time() - so_far.due > OVERDUE,
            )
        until = entry.follow_until if proposal.status is ProposalStatus.WAITING else None
        return cls(**dict(proposal), verdict=entry.verdict, verification=verification, follow_until=until)


class CaseView(Report):
    """The current report, as `rootcall investigate --json` prints it, and the case's state."""

    id: str
    status: CaseStatus
    created: Moment
    diagnosis: Diagnosis | None = None  # type: ignore[assignment]
    namespace: str | None = None
    run_id: str | None = None
    scenario_id: str | None = None
    predecessor: str | None = None
    leader: str | None = None
    repeats: int = 0
    alerts: Alerts = Alerts()
    resolved: Moment | None = None
    caveat: str | None = None
    expired: Moment | None = None
    proposals: tuple[ProposalView, ...] = ()
    """Every fix and undo, the oldest first. `proposal` is the last of them."""
    halted_by: str | None = None
    """Who has halted all actions, if the case has a proposal and anyone has."""
    approvals: tuple[Approval, ...] = ()
    questions: tuple[Exchange, ...] = ()
    deliveries: tuple[OutboxMessage, ...] = ()
    url: str


class EvidenceView(Frozen):
    id: str
    tool: str
    arguments: dict[str, Any]
    status: Status
    digest: str
    window: Window | None
    cut: str | None
    warnings: tuple[str, ...]
    parents: tuple[str, ...]
    link: str | None
    actor: Actor
    time: Moment
    duration: float


class WholeEvidence(EvidenceView):
    shape: str
    data: Any

    @classmethod
    def of(cls, evidence: Evidence) -> "WholeEvidence":
        return cls(**evidence.header(), shape=shape_of(evidence.data), data=plain(evidence.data))


def case_view(service: Service, caller: Caller, record: CaseRecord) -> CaseView:
    database, whole = service.store.database, service.access_control.sees_all_of(caller, record)
    asked, waiting = (Questions(database).of(record.id), Approvals(database).pending(record.id)) if whole else ([], [])
    own = {name: value for name, value in vars(record).items() if name in CaseView.model_fields}
    if record.report and not whole:
        seen = {evidence.id for evidence in ledger_of(service, caller, record)}
        own["evidence"] = tuple(read for read in record.report.evidence if read.id in seen)
    if record.report and record.report.proposal:
        own |= _fixes(service, caller, record.report.proposal)
    return CaseView(
        **dict(report_for(caller, record) or {}) | own | {"case": record.id},
        run_id=record.terms.run_id,
        scenario_id=record.terms.scenario_id,
        alerts=_alerts(service, record),
        approvals=tuple(waiting),
        questions=tuple(map(Exchange.of, asked)),
        deliveries=tuple(Deliveries(database).of(record.id)),
        url=f"{service.runtime.url or ''}/cases/{record.id}",
    )


def _fixes(service: Service, caller: Caller, latest: Proposal) -> dict[str, Any]:
    """Return a case's proposals that the caller may see. The latest is always among them, since the report has it."""
    with reading(service.store.database) as repository:
        entries, halted_by = repository.of_case(latest.case), repository.halted_by()
    shown = [entry for entry in reversed(entries) if entry.proposal.id == latest.id or visible(entry.proposal, caller)]
    return {"proposals": tuple(ProposalView.of(_as_of_now(entry), service) for entry in shown), "halted_by": halted_by}


def _as_of_now(entry: StoredProposal) -> StoredProposal:
    """Return a proposal as expired once its time is up, even if no worker has stored that yet."""
    is_over = entry.proposal.status is ProposalStatus.PENDING and time.time() >= entry.proposal.expires
    return entry.having(status=ProposalStatus.EXPIRED) if is_over else entry


def report_for(caller: Caller, record: CaseRecord) -> Report | None:
    """Return a case's report, without the entities on its map that lie in namespaces that the caller cannot see."""
    if (report := record.report) is None or report.map is None or caller.namespaces is None:
        return report
    nodes = tuple(node for node in report.map.nodes if node.namespace is None or caller.sees(node.namespace))
    return report.model_copy(update={"map": report.map.with_nodes(nodes)})


def _alerts(service: Service, record: CaseRecord) -> Alerts:
    if record.signal.kind is not SignalKind.ALERT:
        return Alerts()
    with service.store.database.reading() as db:
        (count, firing), shown = firings.counts(db, record.id), firings.of_case(db, record.id, MOST_ALERTS)
    items = tuple(AlertView(title=alert_title(alert.labels), **vars(alert)) for alert in shown)
    return Alerts(count=count, firing=firing, items=items)


def waiting_calls(service: Service, caller: Caller) -> list[Approval]:
    access_control = service.access_control
    waiting = Approvals(service.store.database).pending(within=caller.namespaces)
    records = {approval.case: service.store.case(approval.case) for approval in waiting}
    readable = {
        key for key, record in records.items() if not access_control.refusal(caller, "case.read", record.namespace)
    }
    return [
        approval
        for approval in waiting
        if approval.case in readable and access_control.sees_all_of(caller, records[approval.case])
    ]


def shows(service: Service, caller: Caller, record: CaseRecord, event: Event) -> bool:
    return (
        event.kind not in _REVEALING_EVENTS
        or "proposal" in event.details
        or service.access_control.sees_all_of(caller, record)
    )


def ledger_of(service: Service, caller: Caller, record: CaseRecord) -> list[Evidence]:
    """Return the evidence that the caller may see, without its data."""
    return [
        evidence
        for evidence in service.store.evidence(record.id, data=False)
        if service.access_control.sees(caller, record, evidence)
    ]


def evidence_of(service: Service, caller: Caller, record: CaseRecord, key: str) -> Evidence:
    digits = key.removeprefix("e")
    found = service.store.evidence(record.id, int(digits)) if digits.isdecimal() and len(digits) < 9 else []
    if not found:
        expired = f"; its evidence expired on {iso(record.expired)[:10]}" if record.expired else ""
        raise AbsentError(f"case {record.id} has no evidence {shortened(key, 40)!r}{expired}")
    if not service.access_control.sees(caller, record, found[0]):
        raise RefusedError(f"{found[0].id} was not confined to the namespaces that {caller.name} may see")
    return found[0]

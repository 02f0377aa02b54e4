"""From a diagnosis to a disposition: nothing, a proposal that has passed its gates, or an escalation."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable
from typing import TypeVar

from rootcall.cases.desk import Case, Desk
from rootcall.cases.gathering import stored_scene
from rootcall.cases.reviewing import second_opinion
from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import ActionCall, Diagnosis, Outcome
from rootcall.core.errors import BackendError, InputError
from rootcall.core.remedy import Escalation, Plan, Proposal, ProposalStatus, named
from rootcall.core.report import Disposition, Report
from rootcall.core.times import DAY, span
from rootcall.plugin import Handover, ManagedError, Policy
from rootcall.remedy import approval, gates
from rootcall.remedy.diffs import redacted_diff
from rootcall.remedy.disposition import completed, doubts
from rootcall.remedy.settings import GateMode
from rootcall.store.proposals import Book, Entry, Lease, Provisos, Replaced, reading, writing

ROOTCALL = "(rootcall)"
"""Who did what no person asked for, in the audit log."""
KEY = "proposals"
T = TypeVar("T")
FAILURES = (RefusedError, BackendError, InputError)
"""The ways in which an action's method may fail that are no bug."""


async def disposed(case: Case, report: Report, *, escalate: bool) -> Report:
    desk = case.desk
    with reading(desk.store.database) as book:
        known = book.of_case(case.id)
    scene = stored_scene(desk.store, case.id, case.signal, case.ledger)
    diagnosis = completed(report.diagnosis, scene.telemetry.findings if scene else (), desk.remedies.actions)
    report = report.model_copy(update={"diagnosis": diagnosis})
    escalation = None
    if reasons := ["A person asked for it."] * escalate + doubts(diagnosis, desk.remedies.settings.escalate_below):
        escalation = Escalation(reasons=tuple(reasons))
    elif not known and not case.record.leader:  # a leader speaks for its followers
        fix = await _fix_for(case, diagnosis)
        escalation = await _proposed(case, report, fix) if isinstance(fix, Entry) else fix
    disposition = Disposition.ESCALATED if escalation else Disposition.NONE
    report = report.model_copy(
        update={"disposition": disposition, "escalation": escalation, "usage": case.record.usage}
    )
    with writing(desk.store.database) as book:
        return book.publish(report)


async def _fix_for(case: Case, diagnosis: Diagnosis) -> Entry | Escalation | None:
    """Draft the action that the diagnosis names or, if there is none or its target is managed, one that is offered."""
    if (call := diagnosis.action) is None:
        return await _offered(case, diagnosis, None) if diagnosis.outcome is Outcome.CAUSE_FOUND else None
    try:
        action, caller = case.desk.remedies.actions.get(call.name), case.caller
        if action and not action.confinable and caller and caller.namespaces is not None:
            raise RefusedError(f"it can read beyond the namespaces that {caller.name} is confined to")
        return await _drafted_for_caller(case, call)
    except ManagedError as error:
        offered = await _offered(case, diagnosis, error.handover) if error.handover else None
        if isinstance(offered, Entry):
            return offered
        reasons = (_withheld(case, call.name, error), *(offered.reasons if offered else ()))
        return Escalation(reasons=reasons, owner=error.owner, patch=case.desk.redactor.text(error.patch))
    except FAILURES as error:
        return Escalation(reasons=(_withheld(case, call.name, error),))


async def _offered(case: Case, diagnosis: Diagnosis, handover: Handover | None) -> Entry | Escalation | None:
    """Draft the first offer that can be drafted, or say why none could. None if no action has anything to offer."""
    remedies, reasons = case.desk.remedies, []
    for name, action in remedies.actions.items():
        if remedies.settings.rule(name).mode is Policy.DENY:
            continue
        try:
            if (parameters := await in_time(case.desk, action.offer_fix(diagnosis, handover))) is None:
                continue
            replaced = None
            if handover and handover.fields and diagnosis.action:
                replaced = Replaced(call=diagnosis.action, plan=handover.plan)
            return await _drafted_for_caller(case, ActionCall(name=name, parameters=dict(parameters)), replaced)
        except FAILURES as error:
            reasons.append(_withheld(case, name, error))
    return Escalation(reasons=tuple(reasons)) if reasons else None


async def _drafted_for_caller(case: Case, call: ActionCall, replaced: Replaced | None = None) -> Entry:
    # Even the reason for a refusal would tell a confined caller something of another namespace.
    if case.caller and not case.caller.sees(call.parameters.get("namespace")):
        raise RefusedError(f"it is not within the namespaces that {case.caller.name} is confined to")
    entry = await drafted(case.desk, case.id, call, replaced=replaced)
    if case.caller:
        approval.require_sight(entry.proposal, case.caller)
    return entry


def _withheld(case: Case, action: str, error: Exception) -> str:
    """Audit that an action was not proposed, and return the reason."""
    reason = case.desk.redactor.text(f"{action} was not proposed: {error}.")
    case.desk.store.audit.add(ROOTCALL, "proposal.withheld", case.id, name=action, reason=reason)
    return reason


async def _proposed(case: Case, report: Report, entry: Entry) -> Escalation | None:
    """Registers the proposal, or says why not."""
    desk, settings, name = case.desk, case.desk.remedies.settings, entry.proposal.action
    now, rule = time.time(), settings.rule(name)
    # A proposal may wait for a day to be approved, and then for its change to go live.
    lately = now - DAY - settings.verify.live_timeout - max(settings.retry_after, rule.cooldown)
    if settings.gates is not GateMode.OFF:
        with reading(desk.store.database) as book:
            earlier = book.since(lately)
        reviews = gates.reviews(gates.Hearing(entry.proposal, report, case.ledger, earlier, settings, now))
        if settings.review_model and all(review.passed for review in reviews):
            reviews.append(await second_opinion(case, settings.review_model, report, entry.proposal))
        entry = entry.having(reviews=tuple(reviews))
    objections = [review.reason for review in entry.proposal.reviews if not review.passed]
    with writing(desk.store.database) as book:
        if book.of_case(case.id):
            return None
        if objections and settings.gates is GateMode.ENFORCE:
            book.audit(entry.proposal, ROOTCALL, "withheld", objections=objections)
            return Escalation(reasons=(f"{name} on {entry.proposal.target} did not pass review.", *objections))
        book.save(entry, ROOTCALL, "made", objections=objections)
        manual = _approve_by_policy(desk, book, entry, lately) if rule.mode is Policy.AUTO else None
    case.notify(f"Proposed: {entry.proposal.plan.preview}" + (f" It needs approval, since {manual}." if manual else ""))
    return None


def _approve_by_policy(desk: Desk, book: Book, entry: Entry, lately: float) -> str | None:
    """In the proposal's own transaction, so that two cases cannot both slip under a cap. Says why not, if not."""
    proposal, now = entry.proposal, time.time()
    rule = desk.remedies.settings.rule(proposal.action)
    if reason := approval.why_not_automatic(proposal, rule, book.since(lately), now):
        return reason
    book.save(approved(desk, entry, approval.BY_POLICY), approval.BY_POLICY, "approved")
    return None


def approved(desk: Desk, entry: Entry, who: str) -> Entry:
    lease = Lease.taken(dict(desk.remedies.origin))
    return entry.having(status=ProposalStatus.APPROVED, decided_by=who, decided=time.time(), lease=lease)


async def drafted(
    desk: Desk, case: str, call: ActionCall, undoes: str | None = None, replaced: Replaced | None = None
) -> Entry:
    """A proposal that is ready to be stored. Raises one of `FAILURES` if there can be none."""
    settings = desk.remedies.settings
    action = approval.action_for(call.name, desk.remedies)
    with reading(desk.store.database) as book:
        require_running(book)
    parameters = action.bind(call.parameters)
    given = parameters.model_dump(mode="json", exclude_none=True, by_alias=True)
    # A placeholder from the ledger would be written in place of the secret that it stands for.
    if "[redacted" in json.dumps(desk.redactor.data(given)):
        raise RefusedError("a parameter holds a secret, or the placeholder of one")
    plan, now = await planned(desk, action.plan(parameters)), time.time()
    proposal = Proposal(
        id=secrets.token_hex(6),
        token=f"fix-{secrets.token_hex(10)}",
        case=case,
        action=action.name,
        parameters=given,
        target=named(plan.targets),
        plan=plan,
        created=now,
        expires=round(now + settings.expiry),
        undoes=undoes,
    )
    terms = Provisos(
        origin=dict(desk.remedies.origin), approvers=settings.approvers, access_review=settings.access_review
    )
    entry = Entry(proposal=proposal, terms=terms, replaced=replaced)
    return entry.having(digest=approval.digest_of(entry, desk.store.secret(KEY)))


async def planned(desk: Desk, planning: Awaitable[Plan]) -> Plan:
    """The plan, within the deadline of any other read, with its words redacted."""
    plan = await in_time(desk, planning)
    words = desk.redactor.data(plan.model_dump(include={"preview", "details", "preconditions", "success"}))
    diff = await asyncio.to_thread(redacted_diff, plan.files, desk.redactor.text) if plan.files else None
    return Plan.model_validate(plan.model_dump(mode="json") | words | {"diff": diff})


async def in_time(desk: Desk, read: Awaitable[T]) -> T:
    deadline = desk.toolbox.settings.deadline
    try:
        async with asyncio.timeout(deadline):
            return await read
    except TimeoutError:
        raise BackendError(f"the target did not answer within {span(deadline)}") from None


def require_running(book: Book) -> None:
    if who := book.halted_by():
        raise RefusedError(f"{who} has halted all actions; `rootcall halt --lift` allows them again")

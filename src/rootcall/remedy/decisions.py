"""How a pending proposal ends: a person approves or rejects it, it expires, or it is withdrawn."""

import asyncio
import time
from contextlib import closing
from itertools import islice

from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.errors import BackendError
from rootcall.core.remedy import Proposal, ProposalStatus
from rootcall.plugin import DeferredAction, News
from rootcall.remedy import approval
from rootcall.remedy.context import FAILURES, Context, in_time, tell
from rootcall.remedy.drafting import plan_again
from rootcall.remedy.gates import UNTARGETED
from rootcall.store import Store
from rootcall.store.audit import ROOTCALL
from rootcall.store.dedup_keys import all_resolved
from rootcall.store.proposals import ProposalRepository, StoredProposal, reading, writing
from rootcall.store.store import read_case
from rootcall.store.work import Work


def find(store: Store, token: str, caller: Caller | None = None) -> StoredProposal:
    """Return the proposal that a token names, however it was pasted."""
    typed = token.strip().strip("`'\".").lower()
    with reading(store.database) as repository:
        entry = repository.by_token(typed) if typed.isascii() and typed.isprintable() else None
    if entry is None:
        raise RefusedError("the token is unknown: no proposal has it; `rootcall proposals` lists them")
    if caller:
        approval.require_sight(entry.proposal, caller)
    return entry


def listing(
    store: Store, caller: Caller, limit: int, *, status: ProposalStatus | None = None, before: float | None = None
) -> list[StoredProposal]:
    """List proposals, the newest first. For the next page, `before` is the last one's `created`."""
    with reading(store.database) as repository, closing(repository.newest(status, before)) as entries:
        return list(islice((entry for entry in entries if approval.visible(entry.proposal, caller)), limit))


async def decide(context: Context, token: str, caller: Caller, *, approve: bool) -> Proposal:
    """Approve or reject a proposal, which uses its token up. A refusal is audited, and changes nothing."""
    entry = None
    try:
        entry = await asyncio.to_thread(find, context.store, token)
        approval.require_approver(entry, caller, context.remedies.settings)
        approval.require_pending(entry.proposal, time.time())
        objection = await _objection(context, entry, caller) if approve else None
        return await asyncio.to_thread(_store_decision, context, entry, caller.name, approve, objection)
    except RefusedError as error:
        case, about = (entry.proposal.case, {"proposal": entry.proposal.id}) if entry else (None, {})
        details = {"approve": approve, "reason": str(error), **about}
        await asyncio.to_thread(context.store.audit.add, caller.name, "proposal.decision_refused", case, **details)
        await asyncio.to_thread(expire, context)
        raise


def _store_decision(
    context: Context, entry: StoredProposal, who: str, approve: bool, objection: str | None
) -> Proposal:
    with writing(context.store.database) as repository:
        entry = repository.by_id(entry.proposal.id) or entry
        approval.require_pending(entry.proposal, time.time())  # first: another approver's run causes an objection
        if approve:
            approval.require_running(repository.halted_by())
            approval.require_free(entry.proposal, repository.running(context.store.process))
            if objection:
                raise RefusedError(objection)
            entry = approved(context, entry, who)
            context.runner.start(repository.db, Work.FIX, entry.proposal.id)
        else:
            entry = entry.having(status=ProposalStatus.REJECTED, decided_by=who, decided=time.time())
        proposal = entry.proposal
        repository.save(entry, who, proposal.status)
        # The news of a deferred change is sent once it has been handed over, so that it can say where.
        is_deferred = isinstance(context.remedies.actions.get(proposal.action), DeferredAction)
        news = None if approve and is_deferred else News.DECIDED
        tell(context, repository, proposal, f"{who} {proposal.status} {proposal.what}.", news)
    return proposal


def approved(context: Context, entry: StoredProposal, who: str) -> StoredProposal:
    taken = {"owner": context.owner, "origin": dict(context.remedies.origin)}
    return entry.having(status=ProposalStatus.APPROVED, decided_by=who, decided=time.time(), **taken)


async def _objection(context: Context, entry: StoredProposal, caller: Caller) -> str | None:
    """Return why the live system rules an approval out, if it does."""
    try:
        action, _ = await plan_again(context, entry)
        if entry.terms.access_review or context.remedies.settings.access_review:
            order = approval.order_for(action, entry.proposal)
            if await in_time(context, action.permits(order, caller)) is False:
                return f"an access review says that {caller.name} may not do this to {entry.proposal.target}"
    except FAILURES as error:
        return context.redactor.text(str(error))
    return None


async def dry_run(context: Context, token: str, caller: Caller) -> str:
    """Check a proposal against the live system, and say what would happen. This changes nothing, not even the token."""
    caller.require(AccessRole.OPERATOR, "preview an action")
    entry = await asyncio.to_thread(find, context.store, token, caller)
    proposal, audit = entry.proposal, context.store.audit
    approval.require_pending(proposal, time.time())
    await asyncio.to_thread(audit.add, caller.name, "proposal.previewed", proposal.case, proposal=proposal.id)
    try:
        action, plan = await plan_again(context, entry)
        order = approval.order_for(action, proposal.model_copy(update={"plan": plan}))
        outcome = await in_time(context, action.dry_run(order))
    except FAILURES as error:
        kind = BackendError if isinstance(error, BackendError) else RefusedError
        raise kind(context.redactor.text(str(error))) from None
    return context.redactor.text(outcome or "Its preconditions hold. The system offers no dry run of its own.")


def expire(context: Context) -> list[Proposal]:
    """Close, and return, the proposals that nobody decided on in time."""
    with writing(context.store.database) as repository:
        overdue = (entry for entry in repository.pending() if time.time() >= entry.proposal.expires)
        expired = [entry.having(status=ProposalStatus.EXPIRED) for entry in overdue]
        for entry in expired:
            repository.save(entry, ROOTCALL, "expired")
            text = f"Nobody decided on {entry.proposal.action} in time."
            tell(context, repository, entry.proposal, text, News.DECIDED)
    return [entry.proposal for entry in expired]


def withdraw(context: Context, repository: ProposalRepository, entry: StoredProposal, why: str) -> None:
    entry = entry.having(status=ProposalStatus.WITHDRAWN, result=why)
    repository.save(entry, ROOTCALL, "withdrawn", reason=why)
    tell(context, repository, entry.proposal, f"{entry.proposal.action} was withdrawn: {why}.", News.DECIDED)


def withdraw_resolved(context: Context, case: str) -> None:
    """Withdraw a case's pending fix once its alerts, and those of every case that shares its cause, have ended."""
    with reading(context.store.database) as repository:
        record = read_case(repository.db, case)
        leader = record.leader or case
        if not (any(map(is_pending_fix, repository.of_case(leader))) and all_resolved(repository.db, leader)):
            return
    with writing(context.store.database) as repository:
        withdraw_fix(context, repository, leader, "its case is closed" if record.caveat else "the trouble has ended")


def withdraw_fix(
    context: Context, repository: ProposalRepository, case: str, why: str, *, awaits_relapse: bool = False
) -> None:
    """Withdraw a case's pending fix, if it has one. A pending undo stays."""
    for entry in filter(is_pending_fix, repository.of_case(case)):
        withdraw(context, repository, entry.having(awaits_relapse=awaits_relapse), why)


def withdraw_others(context: Context, repository: ProposalRepository, entry: StoredProposal, why: str) -> None:
    """Withdraw the pending fixes for the fault that this one is for."""
    for other in repository.pending():
        if _fix_same_fault(other, entry):
            withdraw(context, repository, other, why)


def _fix_same_fault(first: StoredProposal, second: StoredProposal) -> bool:
    theirs, ours = first.proposal, second.proposal
    if theirs.undoes or ours.undoes or not theirs.overlaps(ours):
        return False
    if ours.plan.targets[0].kind == UNTARGETED:
        return theirs.parameters == ours.parameters
    return theirs.action == ours.action or (first.cause is not None and first.cause == second.cause)


def is_pending_fix(entry: StoredProposal) -> bool:
    return entry.proposal.status is ProposalStatus.PENDING and not entry.proposal.undoes


def halt(store: Store, caller: Caller, *, halted: bool = True) -> None:
    """Stop every action, or allow them again, for each process that shares the store."""
    caller.require(AccessRole.OPERATOR if halted else AccessRole.ADMIN, "halt actions" if halted else "lift a halt")
    if caller.namespaces is not None:
        raise RefusedError(f"{caller.name} is confined to some namespaces, and the switch is for all")
    with writing(store.database) as repository:
        repository.set_halted(caller.name, halted)

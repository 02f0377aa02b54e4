"""Stores how a fix ended: its verdict and, unless that is a recovery, the escalation and the undo."""

import asyncio
import time

from rootcall.core.diagnosis import Fact
from rootcall.core.remedy import UNCHANGED, Escalation, ProposalStatus, Recovery, Verdict
from rootcall.core.times import HOUR
from rootcall.plugin import DeferredAction, News, Sample
from rootcall.remedy.context import FAILURES, Context, tell
from rootcall.remedy.decisions import withdraw_others
from rootcall.remedy.drafting import draft
from rootcall.remedy.readings import took_effect
from rootcall.store.audit import ROOTCALL
from rootcall.store.proposals import ProposalRepository, StoredProposal, writing
from rootcall.store.work import Work

ABANDONED = HOUR  # after this long with no process working on it, a proposal is closed and frees its target
_OUTCOMES = {True: Recovery.RECOVERED, False: Recovery.NOT_RECOVERED, None: Recovery.UNKNOWN}
_HOW = {
    (ProposalStatus.APPLIED, Recovery.RECOVERED): "worked",
    (ProposalStatus.APPLIED, Recovery.NOT_RECOVERED): "did not bring a recovery",
    (ProposalStatus.APPLIED, Recovery.UNKNOWN): "was applied, but a recovery cannot be shown",
    (ProposalStatus.REFUSED, Recovery.NOT_RECOVERED): "was approved, but refused when its time came",
    (ProposalStatus.NOT_APPLIED, Recovery.NOT_RECOVERED): "was not applied",
    (ProposalStatus.FAILED, Recovery.NOT_RECOVERED): "failed",
    (ProposalStatus.UNKNOWN, Recovery.UNKNOWN): "may or may not have taken effect",
}


async def conclude(
    context: Context, entry: StoredProposal, sample: Sample, was: ProposalStatus, after: tuple[Fact, ...] = ()
) -> None:
    """Store the verdict in one transaction, unless the stored proposal has one or its status is no longer `was`."""
    proposal, outcome = entry.proposal, _OUTCOMES[sample.good]
    verdict = _verdict(entry, outcome, context.redactor.text(sample.text), time.time(), after)
    undo, reasons = None, [f"{proposal.what} {_HOW[proposal.status, outcome]}."]
    standing = outcome is not Recovery.RECOVERED and proposal.status not in UNCHANGED
    if standing and proposal.plan.undo and not proposal.undoes and await took_effect(context, entry) is not False:
        try:
            undo = await draft(context, proposal.case, proposal.plan.undo, proposal.id)
        except FAILURES as error:
            reasons.append(context.redactor.text(f"It cannot be undone: {error}."))
    escalation = None if outcome is Recovery.RECOVERED else Escalation(reasons=tuple(reasons))

    def store() -> None:
        with writing(context.store.database) as repository:
            stored = repository.by_id(proposal.id) or entry
            if stored.verdict or stored.proposal.status is not was:
                return
            verb = "verified" if proposal.status is was else proposal.status
            judged = entry.having(verdict=verdict, escalation=escalation, owner=None, checking=None)
            repository.save(judged, ROOTCALL, verb, outcome=outcome, reason=verdict.reason)
            if outcome is Recovery.RECOVERED:
                withdraw_others(context, repository, entry, f"the fix of case {proposal.case} has worked")
            if undo:
                repository.save(undo, ROOTCALL, "made", undoes=proposal.id)
                context.runner.start(repository.db, Work.FIX, undo.proposal.id)
            action = context.remedies.actions.get(proposal.action)
            if isinstance(action, DeferredAction) and action.destination and proposal.progress:
                context.announce(repository.db, proposal.case, News.VERIFIED, proposal.id, to=[action.destination])
            tell(context, repository, proposal, f"{reasons[0]} {verdict.reason}", News.VERIFIED)

    await asyncio.to_thread(store)


def is_abandoned(context: Context, repository: ProposalRepository, entry: StoredProposal) -> bool:
    """Return whether nobody has come back to an unfinished proposal for an hour."""
    waits_until = entry.follow_until if entry.proposal.status is ProposalStatus.WAITING else None
    is_late = time.time() - max(_last_worked_on(entry), waits_until or 0) > ABANDONED
    return entry.unfinished and is_late and not context.store.process.is_alive(repository.db, entry.owner)


def write_off(repository: ProposalRepository, entry: StoredProposal) -> None:
    """Close an abandoned proposal without reading its target."""
    proposal = entry.proposal
    status, reason = {
        ProposalStatus.APPROVED: (ProposalStatus.REFUSED, "Nothing was changed: it was never started."),
        ProposalStatus.EXECUTING: (ProposalStatus.UNKNOWN, "It did not finish, and it was not tried again."),
        ProposalStatus.WAITING: (ProposalStatus.UNKNOWN, "Not followed: no server ran, nor `rootcall verify`."),
    }.get(proposal.status, (proposal.status, "Not verified: the command exited first, and no server took over."))
    verdict = _verdict(entry, Recovery.UNKNOWN, reason, _last_worked_on(entry))
    closed = entry.having(status=status, result=proposal.result or reason, verdict=verdict, owner=None)
    repository.save(closed, ROOTCALL, "abandoned")


def write_off_abandoned(context: Context) -> None:
    with writing(context.store.database) as repository:
        for entry in repository.unfinished():
            if is_abandoned(context, repository, entry):
                write_off(repository, entry)


def _last_worked_on(entry: StoredProposal) -> float:
    proposal = entry.proposal
    live, read = proposal.progress.since if proposal.progress else None, entry.checking.due if entry.checking else None
    return max(moment or 0.0 for moment in (proposal.decided, proposal.started, live, read))


def _verdict(
    entry: StoredProposal, outcome: Recovery, reason: str, moment: float, after: tuple[Fact, ...] = ()
) -> Verdict:
    about = {"proposal": entry.proposal.id, "action": entry.proposal.action, "target": entry.proposal.target}
    return Verdict(**about, outcome=outcome, reason=reason, before=entry.before, after=after, time=moment)

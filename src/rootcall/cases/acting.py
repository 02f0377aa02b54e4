"""Runs an approved proposal at most once, and finds out whether it worked.

The store says `executing` before the action starts. Whoever finds that with no live process behind it reads the
target, and never runs the action again.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from rootcall.cases.desk import Case, Desk
from rootcall.cases.following import fresh_scene, read_progress, replaced_order
from rootcall.cases.gathering import stored_scene
from rootcall.cases.outbox import announce
from rootcall.cases.proposing import FAILURES, KEY, ROOTCALL, drafted, in_time, planned, require_running
from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.errors import BackendError, InputError
from rootcall.core.events import EventKind
from rootcall.core.evidence import Actor
from rootcall.core.remedy import (
    UNCHANGED,
    Escalation,
    Plan,
    Progress,
    Proposal,
    ProposalStatus,
    Recovery,
    Stage,
    Verdict,
)
from rootcall.core.times import HOUR, Window, span
from rootcall.plugin import Action, DeferredAction, News, Order, Result, Sample
from rootcall.remedy import approval
from rootcall.remedy.symptoms import symptoms, together
from rootcall.store import StoreError
from rootcall.store.deliveries import Deliveries
from rootcall.store.proposals import LEASE_SECONDS, Entry, Lease, reading, writing

POLL_SECONDS = 0.5  # between looks at the stop switch, or at another process's progress
LONGEST_PAUSE = 30.0  # seconds between looks at every feed, each of which costs as much as a triage
_OUTCOMES = {True: Recovery.RECOVERED, False: Recovery.NOT_RECOVERED, None: Recovery.UNKNOWN}


def _entry_of(desk: Desk, proposal: str) -> Entry:
    with reading(desk.store.database) as book:
        if entry := book.by_id(proposal):
            return entry
    raise InputError(f"there is no proposal {proposal!r}")


def tell(desk: Desk, proposal: Proposal, text: str, news: News | None = None) -> None:
    details = {"proposal": proposal.id, "status": proposal.status}
    event = desk.store.add_event(proposal.case, EventKind.NOTICE, desk.redactor.text(text), details)
    if desk.listener:
        desk.listener(event)
    if news:
        announce(desk, proposal.case, news, proposal.id)


async def rechecked(desk: Desk, entry: Entry) -> tuple[Action[Any], Plan]:
    """The action and its plan as of now, if all that was proposed still holds. Raises one of `FAILURES` if not."""
    proposal = entry.proposal
    approval.require_intact(entry, desk.store.secret(KEY))
    action = approval.action_for(proposal.action, desk.remedies)
    fresh = await planned(desk, action.plan(action.bind(proposal.parameters)))
    approval.require_unchanged(proposal.plan, fresh, desk.remedies.settings)
    return action, proposal.plan.model_copy(update={"baseline": fresh.baseline})


async def execute(desk: Desk, proposal_id: str) -> Proposal:
    """Carries out an approved proposal, or waits for whoever is doing so. Any other is returned as it is."""
    while True:
        entry = _entry_of(desk, proposal_id)
        if entry.proposal.status is ProposalStatus.APPROVED:
            await _start(desk, entry)
        elif entry.proposal.status is not ProposalStatus.EXECUTING:
            return entry.proposal
        elif entry.attended:
            await asyncio.sleep(POLL_SECONDS)
        else:
            await _find_out(desk, entry, "the process that ran it stopped")


async def _start(desk: Desk, entry: Entry) -> None:
    proposal = entry.proposal
    try:
        if (late := time.time() - (proposal.decided or 0)) > desk.remedies.settings.expiry:
            raise RefusedError(f"it was approved {span(late)} ago, which is too long to act on")
        action, plan = await rechecked(desk, entry)
        order = approval.order_for(action, proposal.model_copy(update={"plan": plan}))
        case, sample = desk.resume(proposal.case), await _sample(desk, action, order)
        order = replace(order, report=case.opened.report, url=desk.url and f"{desk.url}/cases/{case.id}")
        facts = case.opened.report.diagnosis.facts[:1] if case.opened.report else ()
        before = (await _recorded(case, proposal, sample),) if sample else facts
        with writing(desk.store.database) as book:
            if (book.by_id(proposal.id) or entry).proposal.status is not ProposalStatus.APPROVED:
                return
            require_running(book)
            approval.require_free(proposal, book.running())
            entry = entry.having(
                status=ProposalStatus.EXECUTING, started=time.time(), plan=plan, before=before, lease=_lease(desk)
            )
            book.save(entry, order.approver, "started")
    except FAILURES as error:
        await _end(desk, entry, ProposalStatus.REFUSED, f"Nothing was changed: {error}.")
        return

    async with _attending(desk, entry):
        try:
            did = await _unless_halted(desk, action, order)
        except RefusedError as error:
            untouched = await _effect(desk, entry) is False
            status = ProposalStatus.REFUSED if untouched else ProposalStatus.FAILED
            await _end(desk, entry, status, f"Nothing was changed: {error}." if untouched else f"It stopped: {error}.")
        except FAILURES as error:
            await _find_out(desk, entry, str(error))
        else:
            await _end(desk, entry, ProposalStatus.APPLIED, did)


async def _unless_halted(desk: Desk, action: Action[Any], order: Order[Any]) -> str:
    """The stop switch also cuts short an action of many steps, such as a drain."""
    running = asyncio.ensure_future(action.execute(order))
    try:
        while not (await asyncio.wait([running], timeout=POLL_SECONDS))[0]:
            with suppress(StoreError), reading(desk.store.database) as book:
                if who := book.halted_by():
                    raise BackendError(f"{who} halted all actions")
        return running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


async def _find_out(desk: Desk, entry: Entry, why: str) -> None:
    status, found = {
        True: (ProposalStatus.APPLIED, "The target shows that it took effect."),
        False: (ProposalStatus.FAILED, "The target does not show the change, and it was not tried again."),
        None: (ProposalStatus.UNKNOWN, "Whether it took effect is unknown, and it was not tried again."),
    }[await _effect(desk, entry)]
    await _end(desk, entry, status, f"It did not finish: {why}. {found}")


async def _effect(desk: Desk, entry: Entry) -> bool | None:
    if action := desk.remedies.actions.get(entry.proposal.action):
        with suppress(*FAILURES):
            return await _shown(desk, action, approval.order_for(action, entry.proposal))
    return None


async def _shown(desk: Desk, action: Action[Any], order: Order[Any]) -> bool | None:
    with suppress(*FAILURES):
        return await in_time(desk, action.took_effect(order))
    return None


async def _end(desk: Desk, entry: Entry, status: ProposalStatus, result: str) -> None:
    """Stores how the action ended. Unless it was applied, that is the verdict too."""
    was, result = entry.proposal.status, desk.redactor.text(result)
    ended = entry.having(status=status, result=result, lease=_lease(desk))
    if status is not ProposalStatus.APPLIED:
        good = None if status is ProposalStatus.UNKNOWN else False
        await _conclude(desk, ended, Sample(good, result), (), was)
        return
    news = News.VERIFIED if ended.proposal.undoes else None
    if is_deferred(desk, entry.proposal):
        status, news = ProposalStatus.WAITING, News.DECIDED
        ended = ended.having(status=status, follow_until=time.time() + desk.remedies.settings.verify.live_timeout)
    with writing(desk.store.database) as book:
        if (book.by_id(entry.proposal.id) or entry).proposal.status is not was:
            return
        book.save(ended, entry.proposal.decided_by or ROOTCALL, status, result=result)
    tell(desk, ended.proposal, result, news)


def is_deferred(desk: Desk, proposal: Proposal) -> bool:
    return isinstance(desk.remedies.actions.get(proposal.action), DeferredAction)


async def verify(desk: Desk, proposal_id: str, *, patience: float | None = None) -> Verdict | None:
    """Samples until there is a verdict. None if there is nothing to judge, or after `patience` seconds without one."""
    entry = _entry_of(desk, proposal_id)
    if entry.proposal.status not in (ProposalStatus.WAITING, ProposalStatus.APPLIED) or not entry.unfinished:
        return entry.verdict
    if (action := desk.remedies.actions.get(entry.proposal.action)) is None:
        raise RefusedError(f"nothing that is configured can check {entry.proposal.action}")
    case, leave = desk.resume(entry.proposal.case), time.time() + patience if patience is not None else None
    if entry.proposal.status is ProposalStatus.WAITING and isinstance(action, DeferredAction):
        async with _attending(desk, entry):
            entry = await _await_live(case, action, entry, leave)
    if entry.proposal.status is not ProposalStatus.APPLIED or not entry.unfinished:
        return entry.verdict
    async with _attending(desk, entry):
        if sample := await _watch(case, action, entry, leave):
            await _conclude(
                desk, entry, sample, (await _recorded(case, entry.proposal, sample),), ProposalStatus.APPLIED
            )
    return _entry_of(desk, proposal_id).verdict


async def _await_live(case: Case, action: DeferredAction[Any], entry: Entry, leave: float | None) -> Entry:
    """Follow a deferred change until it is live, declined or overdue, or until `leave`. Return the entry as it is then.

    All that is learnt is stored, so any process can carry on.
    """
    desk, pause = case.desk, case.desk.remedies.settings.verify.live_interval
    while (entry := _entry_of(desk, entry.proposal.id)).proposal.status is ProposalStatus.WAITING:
        known, progress = entry.proposal.progress, await read_progress(case, action, entry)
        if known is None or (progress.stage, bool(progress.problem)) != (known.stage, bool(known.problem)):
            _advance(desk, entry, progress)
        elif progress.stage is Stage.DECLINED:
            ended = entry.having(status=ProposalStatus.NOT_APPLIED)
            await _conclude(desk, ended, Sample(False, progress.text), (), ProposalStatus.WAITING)
        elif time.time() >= (entry.follow_until or 0):
            waited = span(time.time() - (entry.proposal.started or 0))
            overdue = Sample(None, f"It was not seen to go live in {waited}, and is no longer followed. {progress}")
            await _conclude(desk, entry.having(status=ProposalStatus.UNKNOWN), overdue, (), ProposalStatus.WAITING)
        elif leave is not None and time.time() + pause > leave:
            break
        else:
            await asyncio.sleep(pause)
    return entry


def _advance(desk: Desk, entry: Entry, progress: Progress) -> None:
    """Store a new stage, unless another process has. A change that is live is applied, and is verified as any other."""
    with writing(desk.store.database) as book:
        stored = book.by_id(entry.proposal.id) or entry
        if stored.proposal != entry.proposal:
            return
        status = ProposalStatus.APPLIED if progress.stage is Stage.LIVE else ProposalStatus.WAITING
        stored = stored.having(progress=progress, status=status)
        book.save(stored, ROOTCALL, "progressed", stage=progress.stage, url=progress.url)
    tell(desk, stored.proposal, str(progress))


async def _watch(case: Case, action: Action[Any], entry: Entry, leave: float | None) -> Sample | None:
    """The sample that decides it. A run of good ones is followed to its end, however late."""
    desk, rules = case.desk, case.desk.remedies.settings.verify
    action, order = replaced_order(desk, entry) or (action, approval.order_for(action, entry.proposal))
    started = (order.progress and order.progress.since) or entry.proposal.started or 0.0
    pause, slow = max(0.0, started + rules.wait - time.time()), rules.interval
    good = reverted = 0
    while True:
        if not good and leave is not None and time.time() + pause > leave:
            return None
        await asyncio.sleep(pause)
        pause = rules.interval
        reverted = reverted + 1 if await _shown(desk, action, order) is False else 0
        sample = Sample(False, "The change no longer stands.") if reverted else await _sample(desk, action, order)
        if (sample is None or sample.good) and action.cures and (seen := await _symptoms(case)):
            sample = together([sample, seen]) if sample else seen
            if not sample.good:
                pause, slow = slow, min(2 * slow, max(LONGEST_PAUSE, rules.interval))
        if sample is None:
            return Sample(None, "The action has no success check, and the case no symptom that can be read again.")
        good = good + 1 if sample.good else 0
        overdue = time.time() >= started + rules.wait + rules.timeout
        if good >= rules.samples or reverted > 1 or (overdue and not good):
            return sample


async def _sample(desk: Desk, action: Action[Any], order: Order[Any]) -> Sample | None:
    try:
        return await in_time(desk, action.sample(order))
    except FAILURES as error:
        return Sample(None, f"The success check could not be read: {error}.")


async def _symptoms(case: Case) -> Sample | None:
    before, report = stored_scene(case.desk.store, case.id, case.signal, case.ledger), case.opened.report
    if not (before and report):
        return None
    # A fix may go live days after its case, and in so long a window the points would be too far apart.
    now, first = time.time(), case.opened.window
    async with fresh_scene(case, Window(start=max(first.start, now - first.seconds - HOUR), end=now)) as scene:
        return symptoms(before, scene, report)


async def _recorded(case: Case, proposal: Proposal, sample: Sample) -> Fact:
    result = Result(sample.text, echoes=())
    evidence = await case.gateway.record("success_check", {"action": proposal.action}, result, Actor.TRIAGE)
    return Fact(text=evidence.data, citations=(Citation(evidence=evidence.id, quote=evidence.data),))


async def _conclude(desk: Desk, entry: Entry, sample: Sample, after: tuple[Fact, ...], was: ProposalStatus) -> None:
    """Stores the verdict and, unless it is a recovery, the escalation and the undo, in one transaction."""
    proposal, outcome = entry.proposal, _OUTCOMES[sample.good]
    verdict = _verdict(entry, outcome, desk.redactor.text(sample.text), time.time(), after)
    undo, reasons = None, [f"{proposal.action} on {proposal.target} {_HOW[proposal.status, outcome]}."]
    standing = outcome is not Recovery.RECOVERED and proposal.status not in UNCHANGED
    if standing and proposal.plan.undo and not proposal.undoes and await _effect(desk, entry) is not False:
        try:
            undo = await drafted(desk, proposal.case, proposal.plan.undo, proposal.id)
        except FAILURES as error:
            reasons.append(desk.redactor.text(f"It cannot be undone: {error}."))
    escalation = None if outcome is Recovery.RECOVERED else Escalation(reasons=tuple(reasons))
    with writing(desk.store.database) as book:
        stored = book.by_id(proposal.id) or entry
        if stored.verdict or stored.proposal.status is not was:
            return
        verb = "verified" if proposal.status is was else proposal.status
        judged = entry.having(verdict=verdict, escalation=escalation, lease=None)
        book.save(judged, ROOTCALL, verb, outcome=outcome, reason=verdict.reason)
        if undo:
            book.save(undo, ROOTCALL, "made", undoes=proposal.id)
        action = desk.remedies.actions.get(proposal.action)
        if isinstance(action, DeferredAction) and action.destination and proposal.progress:
            Deliveries(desk.store.database).add(
                book.db, proposal.case, [action.destination], News.VERIFIED, proposal.id, None
            )
    tell(desk, proposal, f"{reasons[0]} {verdict.reason}", News.VERIFIED)


_HOW = {
    (ProposalStatus.APPLIED, Recovery.RECOVERED): "worked",
    (ProposalStatus.APPLIED, Recovery.NOT_RECOVERED): "did not bring a recovery",
    (ProposalStatus.APPLIED, Recovery.UNKNOWN): "was applied, but a recovery cannot be shown",
    (ProposalStatus.REFUSED, Recovery.NOT_RECOVERED): "was approved, but refused when its time came",
    (ProposalStatus.NOT_APPLIED, Recovery.NOT_RECOVERED): "was not applied",
    (ProposalStatus.FAILED, Recovery.NOT_RECOVERED): "failed",
    (ProposalStatus.UNKNOWN, Recovery.UNKNOWN): "may or may not have taken effect",
}


def written_off(entry: Entry) -> Entry:
    """An unfinished proposal that nobody has come back to, closed without a look at its target."""
    proposal, left = entry.proposal, entry.lease.until if entry.lease else time.time()
    status, reason = {
        ProposalStatus.APPROVED: (ProposalStatus.REFUSED, "Nothing was changed: it was never started."),
        ProposalStatus.EXECUTING: (ProposalStatus.UNKNOWN, "It did not finish, and it was not tried again."),
        ProposalStatus.WAITING: (ProposalStatus.UNKNOWN, "It was not followed: no server ran, nor `rootcall verify`."),
    }.get(proposal.status, (proposal.status, "Nobody stayed to see whether it helped."))
    verdict = _verdict(entry, Recovery.UNKNOWN, reason, left)
    return entry.having(status=status, result=proposal.result or reason, verdict=verdict, lease=None)


def _verdict(entry: Entry, outcome: Recovery, reason: str, moment: float, after: tuple[Fact, ...] = ()) -> Verdict:
    about = {"proposal": entry.proposal.id, "action": entry.proposal.action, "target": entry.proposal.target}
    return Verdict(**about, outcome=outcome, reason=reason, before=entry.before, after=after, time=moment)


def _lease(desk: Desk, seconds: float = LEASE_SECONDS) -> Lease:
    return Lease.taken(dict(desk.remedies.origin), seconds)


@asynccontextmanager
async def _attending(desk: Desk, entry: Entry) -> AsyncIterator[None]:
    """Keeps the proposal's lease alive, and gives it up if the work inside leaves the proposal as it found it."""

    def renew(seconds: float) -> None:
        with suppress(StoreError), writing(desk.store.database) as book:
            stored = book.by_id(entry.proposal.id)
            if stored and stored.unfinished and stored.proposal.status is entry.proposal.status:
                book.put(stored.having(lease=_lease(desk, seconds)))

    async def beat() -> None:
        while True:
            renew(LEASE_SECONDS)
            await asyncio.sleep(LEASE_SECONDS / 6)

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        renew(0)

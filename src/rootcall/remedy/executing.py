"""Runs an approved action at most once.

The store says `executing` before the action starts. Whoever finds that with no live process behind it reads the
target, and never runs the action again.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rootcall.core.access import RefusedError
from rootcall.core.errors import BackendError
from rootcall.core.remedy import ProposalStatus
from rootcall.core.times import span
from rootcall.plugin import Action, DeferredAction, News, Order, Sample
from rootcall.remedy import approval
from rootcall.remedy.context import FAILURES, Context, Observer, tell
from rootcall.remedy.drafting import halted_by, plan_again
from rootcall.remedy.readings import success_check, took_effect
from rootcall.remedy.verdicts import conclude
from rootcall.store import StoreError
from rootcall.store.audit import ROOTCALL
from rootcall.store.proposals import StoredProposal, writing

HALT_POLL_SECONDS = 0.5


def is_running(context: Context, entry: StoredProposal) -> bool:
    """Return whether some process is still in the middle of an `executing` action. This blocks."""
    process = context.store.process
    if entry.owner == process.id:
        return entry.proposal.id in process.executing
    with context.store.database.reading() as db:
        return process.is_alive(db, entry.owner)


async def start(context: Context, entry: StoredProposal, observer: Observer) -> None:
    """Check an approved proposal once more and run it, unless another process gets there first."""
    proposal, executing = entry.proposal, context.store.process.executing
    executing.add(proposal.id)
    try:
        try:
            if (late := time.time() - (proposal.decided or 0)) > context.remedies.settings.expiry:
                raise RefusedError(f"it was approved {span(late)} ago, which is too long to act on")
            action, plan = await plan_again(context, entry)
            order = approval.order_for(action, proposal.model_copy(update={"plan": plan}))
            report = (await asyncio.to_thread(context.store.case, proposal.case)).report
            order = replace(order, report=report, url=context.url and f"{context.url}/cases/{proposal.case}")
            before = report.diagnosis.facts[:1] if report else ()
            if sample := await success_check(context, action, order):
                before = (await observer.record(proposal.action, sample.text),)
            started = await asyncio.to_thread(_claim, context, entry.having(plan=plan, before=before))
        except FAILURES as error:
            await _end(context, entry, ProposalStatus.REFUSED, f"Nothing was changed: {error}.")
            return
        if started:
            await _run(context, started, action, order)
    finally:
        executing.discard(proposal.id)


def _claim(context: Context, entry: StoredProposal) -> StoredProposal | None:
    process = context.store.process
    with writing(context.store.database) as repository:
        if (repository.by_id(entry.proposal.id) or entry).proposal.status is not ProposalStatus.APPROVED:
            return None
        approval.require_running(repository.halted_by())
        approval.require_free(entry.proposal, repository.running(process))
        entry = entry.having(status=ProposalStatus.EXECUTING, started=time.time(), owner=process.id)
        repository.save(entry, entry.proposal.decided_by or ROOTCALL, "started")
    return entry


async def _run(context: Context, entry: StoredProposal, action: Action[Any], order: Order[Any]) -> None:
    try:
        did = await _unless_halted(context, action, order)
    except RefusedError as error:
        if await took_effect(context, entry) is False:
            await _end(context, entry, ProposalStatus.REFUSED, f"Nothing was changed: {error}.")
        else:
            await _end(context, entry, ProposalStatus.FAILED, f"It stopped: {error}.")
    except FAILURES as error:
        await find_out(context, entry, str(error))
    else:
        await _end(context, entry, ProposalStatus.APPLIED, did)


async def _unless_halted(context: Context, action: Action[Any], order: Order[Any]) -> str:
    """Run the action. The stop switch also cuts short one of many steps, such as a drain."""
    running = asyncio.ensure_future(action.execute(order))
    try:
        while not (await asyncio.wait([running], timeout=HALT_POLL_SECONDS))[0]:
            with suppress(StoreError):
                if (who := await asyncio.to_thread(halted_by, context.store)) and not running.done():
                    raise BackendError(f"{who} halted all actions")
        return running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


async def find_out(context: Context, entry: StoredProposal, why: str) -> None:
    """Read the target to learn how an interrupted action ended."""
    status, found = {
        True: (ProposalStatus.APPLIED, "The target shows that it took effect."),
        False: (ProposalStatus.FAILED, "The target does not show the change, and it was not tried again."),
        None: (ProposalStatus.UNKNOWN, "Whether it took effect is unknown, and it was not tried again."),
    }[await took_effect(context, entry)]
    await _end(context, entry, status, f"It did not finish: {why}. {found}")


async def _end(context: Context, entry: StoredProposal, status: ProposalStatus, result: str) -> None:
    """Store how the action ended. Unless it was applied, that is the verdict too."""
    was, result = entry.proposal.status, context.redactor.text(result)
    ended = entry.having(status=status, result=result, owner=context.store.process.id)
    if status is not ProposalStatus.APPLIED:
        await conclude(context, ended, Sample(None if status is ProposalStatus.UNKNOWN else False, result), was)
        return
    news = News.VERIFIED if ended.proposal.undoes else None
    if isinstance(context.remedies.actions.get(entry.proposal.action), DeferredAction):
        until = time.time() + context.remedies.settings.verify.live_timeout
        ended, news = ended.having(status=ProposalStatus.WAITING, follow_until=until), News.DECIDED

    def store() -> None:
        with writing(context.store.database) as repository:
            if (repository.by_id(entry.proposal.id) or entry).proposal.status is was:
                repository.save(ended, entry.proposal.decided_by or ROOTCALL, ended.proposal.status, result=result)
                tell(context, repository, ended.proposal, result, news)

    await asyncio.to_thread(store)

"""A fix's steps, from its proposal to its verdict. Each works from the store, so any process can carry on."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from rootcall.core.access import RefusedError
from rootcall.core.remedy import Progress, ProposalStatus, Stage
from rootcall.core.times import MINUTE, span
from rootcall.plugin import Action, DeferredAction, Sample
from rootcall.remedy import approval, decisions, executing
from rootcall.remedy.context import Context, Observer, load, tell
from rootcall.remedy.readings import is_shown, read_progress, replaced_order, success_check
from rootcall.remedy.symptoms import together
from rootcall.remedy.verdicts import conclude, write_off_abandoned
from rootcall.store.audit import ROOTCALL
from rootcall.store.proposals import Checking, StoredProposal, writing
from rootcall.store.work import Wait

POLL_SECONDS = 0.5  # between checks on an action that another process is running
RETRY_SECONDS = 10.0  # after a step has failed
LONGEST_PAUSE = 30.0  # seconds between readings of all feeds; each reading costs as much as a triage
STALE_AFTER = 2 * MINUTE  # good readings from before a gap this long no longer count


class FixSteps:
    def __init__(
        self, context: Context, proposal: str, observer_of: Callable[[str], Observer], *, any_origin: bool = False
    ) -> None:
        """`observer_of` is given the case's id. Without `any_origin`, a fix that was approved over other connections
        is left to a process that has those."""
        self._context, self._proposal, self._any_origin = context, proposal, any_origin
        self._observer_of, self._observer = observer_of, dict[str, Observer]()
        self.steps = (self.await_approval, self.execute, self.await_live, self.verify)

    async def await_approval(self) -> Wait | None:
        """Wait until the proposal expires. A decision starts these steps again."""
        proposal = (await load(self._context, self._proposal)).proposal
        if proposal.status is ProposalStatus.PENDING:
            if (left := proposal.expires - time.time()) > 0:
                return Wait(left, for_others=True)
            await asyncio.to_thread(decisions.expire, self._context)
        return None

    async def execute(self) -> Wait | None:
        """Run an approved action, wait for whoever is running it, or find out what became of it."""
        context = self._context
        while entry := await self._ours(ProposalStatus.APPROVED, ProposalStatus.EXECUTING):
            if entry.proposal.id in context.store.process.executing:
                return Wait(POLL_SECONDS)
            if entry.proposal.status is ProposalStatus.APPROVED:
                await executing.start(context, entry, self._observe(entry))
            elif await asyncio.to_thread(executing.is_running, context, entry):
                return Wait(POLL_SECONDS)
            else:
                await executing.find_out(context, entry, "the process that ran it stopped")
        return None

    async def await_live(self) -> Wait | None:
        """Follow a deferred change, such as a pull request, until it is live, declined or overdue."""
        context, waiting = self._context, ProposalStatus.WAITING
        while (entry := await self._ours(waiting)) and isinstance(action := self._action(entry), DeferredAction):
            known = entry.proposal.progress
            progress = await read_progress(context, action, entry, self._observe(entry))
            if known is None or (progress.stage, bool(progress.problem)) != (known.stage, bool(known.problem)):
                await asyncio.to_thread(self._store_progress, entry, progress)
            elif progress.stage is Stage.DECLINED:
                declined = entry.having(status=ProposalStatus.NOT_APPLIED)
                await conclude(context, declined, Sample(False, progress.text), waiting)
            elif time.time() >= (entry.follow_until or 0):
                waited = span(time.time() - (entry.proposal.started or 0))
                overdue = Sample(None, f"It was not seen to go live in {waited}, and is no longer followed. {progress}")
                await conclude(context, entry.having(status=ProposalStatus.UNKNOWN), overdue, waiting)
            else:
                return Wait(context.remedies.settings.verify.live_interval)
        return None

    async def verify(self) -> Wait | None:
        """Take the next reading if it is due. A run of good readings may finish even after the timeout."""
        if (entry := await self._ours(ProposalStatus.APPLIED)) is None:
            return None
        proposal, rules = entry.proposal, self._context.remedies.settings.verify
        began = entry.live_since + rules.wait
        so_far = entry.checking or Checking(due=began)
        if (early := so_far.due - time.time()) > 0:
            return Wait(early, nearly_done=so_far.good > 0)
        sample, now = await self._take_reading(entry, so_far if -early < STALE_AFTER else Checking(due=began))
        overdue = time.time() >= began + rules.timeout and not now.good
        if sample is None or now.good >= rules.samples or now.reverted > 1 or overdue:
            unverifiable = "The action has no success check, and the case no symptom that can be read again."
            sample = sample or Sample(None, unverifiable)
            after = await self._observe(entry).record(proposal.action, sample.text)
            await conclude(self._context, entry, sample, ProposalStatus.APPLIED, (after,))
            return None
        await asyncio.to_thread(self._store_reading, entry, now)
        return Wait(max(now.due - time.time(), 0.0), nearly_done=now.good > 0)

    async def failed(self, why: str) -> Wait | None:
        """Try again, until the fix is written off an hour later. An action that has started is not run again."""
        await asyncio.to_thread(self.release)
        await asyncio.to_thread(write_off_abandoned, self._context)
        entry = await load(self._context, self._proposal)
        return Wait(RETRY_SECONDS, for_others=True) if entry.unfinished else None

    def release(self) -> None:
        """Stop holding the target, and leave an unfinished fix for a server to take over. This blocks."""
        process = self._context.store.process
        with writing(self._context.store.database) as repository:
            entry = repository.by_id(self._proposal)
            if entry and entry.owner == process.id and entry.proposal.id not in process.executing:
                repository.put(entry.having(owner=None if self._context.runner.is_durable else f"left by {process.id}"))

    async def _take_reading(self, entry: StoredProposal, so_far: Checking) -> tuple[Sample | None, Checking]:
        context, action = self._context, self._action(entry)
        action, order = replaced_order(context, entry) or (action, approval.order_for(action, entry.proposal))
        pause = interval = context.remedies.settings.verify.interval
        slow = so_far.pause or interval
        reverted = so_far.reverted + 1 if await is_shown(context, action, order) is False else 0
        sample = (
            Sample(False, "The change no longer stands.") if reverted else await success_check(context, action, order)
        )
        if (sample is None or sample.good) and action.cures and (seen := await self._observe(entry).symptoms()):
            sample = together([sample, seen]) if sample else seen
            if not sample.good:
                pause, slow = slow, min(2 * slow, max(LONGEST_PAUSE, interval))
        good, latest = so_far.good + 1 if sample and sample.good else 0, sample.text if sample else ""
        due, latest = time.time() + pause, context.redactor.text(latest)
        return sample, Checking(due=due, good=good, reverted=reverted, pause=slow, latest=latest, taken=time.time())

    def _store_reading(self, entry: StoredProposal, checking: Checking) -> None:
        """Store a reading, unless another process has just stored one."""
        with writing(self._context.store.database) as repository:
            stored = repository.by_id(entry.proposal.id) or entry
            if stored.unfinished and stored.checking == entry.checking:
                repository.put(stored.having(checking=checking, owner=self._context.store.process.id))

    def _store_progress(self, entry: StoredProposal, progress: Progress) -> None:
        """Store a new stage, unless another process has. A change that is live is applied, and is verified next."""
        with writing(self._context.store.database) as repository:
            stored = repository.by_id(entry.proposal.id) or entry
            if stored.proposal == entry.proposal:
                status = ProposalStatus.APPLIED if progress.stage is Stage.LIVE else ProposalStatus.WAITING
                stored = stored.having(progress=progress, status=status)
                repository.save(stored, ROOTCALL, "progressed", stage=progress.stage, url=progress.url)
                tell(self._context, repository, stored.proposal, str(progress))

    async def _ours(self, *statuses: ProposalStatus) -> StoredProposal | None:
        """Return the proposal, if it is unfinished, has one of these statuses, and is this process's to work on."""
        entry = await load(self._context, self._proposal)
        reachable = self._any_origin or entry.origin == self._context.remedies.origin
        return entry if entry.unfinished and entry.proposal.status in statuses and reachable else None

    def _action(self, entry: StoredProposal) -> Action[Any]:
        if (action := self._context.remedies.actions.get(entry.proposal.action)) is None:
            raise RefusedError(f"nothing that is configured can check {entry.proposal.action}")
        return action

    def _observe(self, entry: StoredProposal) -> Observer:
        case = entry.proposal.case
        return self._observer.get(case) or self._observer.setdefault(case, self._observer_of(case))

"""Joins a case to `remedy`: gives a fix the case's evidence, its reviewer and a way to read the system again."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from rootcall.cases.gathering import recheck, stored_inputs
from rootcall.cases.running import run_steps
from rootcall.cases.runtime import Case, Runtime
from rootcall.core.access import AccessRole, Caller
from rootcall.core.diagnosis import Change, Citation, Fact
from rootcall.core.evidence import Actor
from rootcall.core.remedy import Proposal, Review, Verdict
from rootcall.core.report import Report
from rootcall.core.times import HOUR, Window
from rootcall.gateway import StoredLedger
from rootcall.plugin import Result, Sample
from rootcall.remedy import approval, decisions
from rootcall.remedy.context import load
from rootcall.remedy.proposing import Proposer
from rootcall.store.proposals import writing
from rootcall.triage.inputs import TriageInput

if TYPE_CHECKING:
    from rootcall.remedy.steps import FixSteps


class CaseObserver:
    """Reads the system as a case did. The case's own evidence is loaded once, and only if it is compared with."""

    def __init__(self, runtime: Runtime, case: str) -> None:
        self._runtime, self._id = runtime, case
        self._ledger = StoredLedger(runtime.store, case, runtime.listener)
        self._before: TriageInput | None = None

    async def symptoms(self) -> Sample | None:
        from rootcall.remedy.symptoms import symptoms

        case = await self._case()
        if self._before is None:
            await asyncio.to_thread(self._ledger.load)
            self._before = await stored_inputs(case)
        if not (self._before and case.opened.report):
            return None
        # A fix may go live days after its case, and in so long a window the points would be too far apart.
        now, first = time.time(), case.opened.window
        after = await recheck(case, Window(start=max(first.start, now - first.seconds - HOUR), end=now))
        return await asyncio.to_thread(symptoms, self._before, after, case.opened.report)

    async def changes(self, window: Window) -> Sequence[Change]:
        return (await recheck(await self._case(), window)).telemetry.changes

    async def record(self, action: str, reading: str) -> Fact:
        gateway = (await self._case()).gateway
        evidence = await gateway.record("success_check", {"action": action}, Result(reading, echoes=()), Actor.TRIAGE)
        return Fact(text=evidence.data, citations=(Citation(evidence=evidence.id, quote=evidence.data),))

    async def _case(self) -> Case:
        return await asyncio.to_thread(lambda: self._runtime.case_of(self._runtime.store.case(self._id), self._ledger))


def fix_steps(runtime: Runtime, proposal: str, *, any_origin: bool = False) -> "FixSteps":
    from rootcall.remedy.steps import FixSteps

    return FixSteps(runtime, proposal, partial(CaseObserver, runtime), any_origin=any_origin)


async def _second_opinion(case: Case, model: str, report: Report, proposal: Proposal) -> Review:
    from rootcall.cases.reviewing import second_opinion  # with the model's loop, which triage alone does without

    return await second_opinion(case, model, report, proposal)


async def dispose(case: Case, report: Report, inputs: TriageInput | None = None, *, escalate: bool = False) -> Report:
    """Store and return the report with its disposition. An action that policy approves is also carried out."""
    runtime, record, inputs = case.runtime, await case.record(), inputs or await stored_inputs(case)
    proposer = Proposer(runtime, record, case.ledger, partial(_second_opinion, case))
    report = await proposer.dispose(report, inputs.telemetry.findings if inputs else (), escalate=escalate)
    await case.ledger.flush()

    def publish() -> Report:
        usage = runtime.store.case(case.id).usage
        with writing(runtime.store.database) as repository:
            return repository.publish(report.model_copy(update={"usage": usage}))

    report = await asyncio.to_thread(publish)
    if report.proposal and report.proposal.decided_by == approval.BY_POLICY:
        await execute(runtime, report.proposal.id)
        return (await case.record()).report or report
    return report


async def propose_again(runtime: Runtime, token: str, caller: Caller) -> Proposal:
    caller.require(AccessRole.OPERATOR, "propose a fix again")
    old = await asyncio.to_thread(decisions.find, runtime.store, token, caller)
    await asyncio.to_thread(decisions.expire, runtime)
    case = await asyncio.to_thread(runtime.resume, old.proposal.case)
    proposer = Proposer(runtime, case.opened, case.ledger, partial(_second_opinion, case))
    return await proposer.propose_again(await load(runtime, old.proposal.id), caller, CaseObserver(runtime, case.id))


async def execute(runtime: Runtime, proposal: str) -> Proposal:
    """Carry out an approved proposal in this process, or wait for whoever is doing so. Any other is left as it is."""
    await run_steps([fix_steps(runtime, proposal, any_origin=True).execute])
    return (await load(runtime, proposal)).proposal


async def verify(runtime: Runtime, proposal: str, *, max_wait: float | None = None) -> Verdict | None:
    """Wait in this process for a verdict. Return None if there is nothing to judge, or after `max_wait` seconds."""
    fix = fix_steps(runtime, proposal, any_origin=True)
    try:
        await run_steps([fix.await_live, fix.verify], max_wait)
    finally:
        await asyncio.to_thread(fix.release)
    return (await load(runtime, proposal)).verdict

"""The one list of steps. Every entry runs these: commands, the Python API, watchers, schedules, servers and workers.

    a case       triage, consult, propose, close, answer
    a fix        await_approval, execute, await_live, verify
    a delivery   deliver

Each step stores its result, and does nothing if it has run before.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from sqlalchemy import Connection

from rootcall.cases import fixes
from rootcall.cases.deduplication import leader_of
from rootcall.cases.investigation import Triaged, run_triage, stored_triage
from rootcall.cases.running import run_steps, while_wanted
from rootcall.cases.runtime import Case, Runtime
from rootcall.core.case_options import CaseOptions
from rootcall.core.events import Event, EventKind
from rootcall.core.remedy import ProposalStatus
from rootcall.core.report import Answer, CaseStatus, Report
from rootcall.gateway import Ledger, PausedError, StoredLedger
from rootcall.plugin import News
from rootcall.remedy import decisions
from rootcall.store import CaseRecord
from rootcall.store.approvals import Approvals, withdraw
from rootcall.store.questions import Question, Questions, give_answer
from rootcall.store.store import CaseStep, append_event, close_case, put_report, read_case, update_case
from rootcall.store.tables import cases
from rootcall.store.work import Steps, Wait, Work

MAX_WAIT = 30.0  # seconds for which a command waits for a verdict; a script is not held by pods that never start

log = logging.getLogger("rootcall.work")


class Meter(Protocol):
    """What a server counts of its work."""

    def time_step(self, kind: str, seconds: float) -> None: ...
    def count_delivery(self, destination: str, sent: bool) -> None: ...


def steps_of(runtime: Runtime, work: Work, key: str, meter: Meter | None = None) -> Steps:
    if work is Work.CASE:
        return CaseSteps(runtime, key, on_step=meter.time_step if meter else None)
    if work is Work.DELIVERY:
        from rootcall.cases.outbox import DeliverySteps

        return DeliverySteps(runtime, key, meter.count_delivery if meter else None)
    return fixes.fix_steps(runtime, key)


async def investigate(case: Case) -> Report:
    """Run a case that this process has opened and, if policy approved its fix, wait a while for the verdict."""
    steps = CaseSteps(case.runtime, case.id, case.ledger)
    async with case.worked():
        preparing = case.runtime.models[0].prepare() if case.runtime.models else asyncio.sleep(0)
        await asyncio.gather(steps.triage(), preparing)
        await run_steps([steps.consult, steps.propose, steps.close])
    report = (await case.record()).report
    if report is None:
        raise asyncio.CancelledError  # someone stopped the case through a server
    if report.proposal and report.proposal.status in (ProposalStatus.WAITING, ProposalStatus.APPLIED):
        await fixes.verify(case.runtime, report.proposal.id, max_wait=MAX_WAIT)
        return (await case.record()).report or report
    return report


class CaseSteps:
    """A case's steps. They share its ledger and triage's result in memory, and load what another process stored."""

    def __init__(
        self,
        runtime: Runtime,
        case: str,
        ledger: Ledger | None = None,
        on_step: Callable[[str, float], None] | None = None,
    ) -> None:
        """`on_step` is told the name and the seconds of each triage, consultation and answer."""
        self._on_step = on_step
        self.may_call_model = True
        """False while it runs on the queue that is kept for first answers."""
        self._runtime, self._id, self._database = runtime, case, runtime.store.database
        stored = partial(StoredLedger, runtime.store, case, runtime.listener, runtime.limits.max_evidence)
        self._ledger = stored() if ledger is None else ledger
        self._triaged: Triaged | None = None
        self.steps = (self.triage, self.consult, self.propose, self.close, self.answer)

    async def triage(self) -> Wait | None:
        """Gather and rank the evidence, and store that first answer."""
        if (record := await self._if_due(CaseStep.TRIAGE)) is None:
            return None
        case = await self._case(record, record.terms)
        case.gateway.shares_since = case.signal.time if case.terms.shares else None
        return await self._perform("triage", self._triage(case), partial(self._is_due, CaseStep.TRIAGE))

    async def consult(self) -> Wait | None:
        """Have the model dig further, if the case has one, and store the final diagnosis."""
        if (record := await self._if_due(CaseStep.CONSULT)) is None:
            return None
        if not self.may_call_model:
            return Wait(0, for_model=True)
        case = await self._case(record, record.terms)
        return await self._perform("consult", self._consult(case), partial(self._is_due, CaseStep.CONSULT))

    async def propose(self) -> Wait | None:
        """Propose a fix or escalate. A fix that policy approves is carried out now."""
        if (record := await self._if_due(CaseStep.PROPOSE)) and record.report:
            if record.model and not self.may_call_model:  # the workflow that consulted the model may be doing this
                return Wait(0, for_model=True)
            case = await self._case(record, record.terms)
            inputs = self._triaged.inputs if self._triaged else None
            disposing = fixes.dispose(case, record.report, inputs, escalate=record.terms.escalate)
            await while_wanted(disposing, self._may_propose)
            await self._advance(CaseStep.PROPOSE, CaseStep.CLOSE)
        return None

    async def close(self) -> Wait | None:
        """Close the case, and queue its report for its destinations."""
        if await asyncio.to_thread(self._is_due, CaseStep.CLOSE):
            await asyncio.to_thread(self._close, CaseStatus.DONE)
        return None

    async def answer(self) -> Wait | None:
        """Answer the oldest question that waits. They are answered in order, in one conversation."""
        waiting_now = partial(Questions(self._database).waiting, self._id)
        if not (waiting := await asyncio.to_thread(waiting_now)):
            return None
        if not self.may_call_model:
            return Wait(0, for_model=True)
        record, question = await asyncio.to_thread(self._runtime.store.case, self._id), waiting[0]

        async def answer(case: Case) -> None:
            from rootcall.cases import questions

            questions.require_model(case.runtime)
            reply = await questions.answer_question(case, question.text, question.terms.result_schema, run=question.id)
            await asyncio.to_thread(self._store_answer, question, reply, CaseStatus.DONE)

        case = await self._case(record, question.terms, following_up=True)
        pause = await self._perform("answer", answer(case), lambda: question in waiting_now())
        return pause or (Wait(0) if len(waiting) > 1 else None)

    async def failed(self, why: str) -> Wait | None:
        """Fail the investigation or, if that is over, the question that was being answered."""

        def fail() -> Wait | None:
            reason, waiting = self._runtime.redactor.text(why), Questions(self._database).waiting(self._id)
            if self._runtime.store.next_step(self._id):
                self._close(CaseStatus.FAILED, f"The case failed: {reason}")
            elif waiting:
                self._store_answer(waiting[0], Answer(case=self._id, text="", incomplete=reason), CaseStatus.FAILED)
            return Wait(0) if waiting else None

        return await asyncio.to_thread(fail)

    async def _triage(self, case: Case) -> None:
        first, within = await run_triage(case), self._runtime.limits.share_within
        record, report = case.opened, first.report
        leader = record.leader or await asyncio.to_thread(leader_of, self._database, record, report.diagnosis, within)
        model = case.runtime.models[0].name if case.runtime.models and not leader else None
        if model:
            report = report.model_copy(update={"incomplete": "the model has not finished"})
        elif case.terms.result_schema:
            from rootcall.cases.consulting import with_result

            report = await with_result(case, report)
        self._triaged = replace(first, report=report)

        def store(db: Connection) -> Event | None:
            put_report(db, self._id, report)
            if record.report:  # the first release stored triage's answer, and ran triage again for the model
                return None
            if model:
                self._runtime.announce(db, self._id, News.TRIAGED)
            diagnosis = report.diagnosis.model_dump(mode="json")
            text = report.diagnosis.summary
            return append_event(db, self._id, EventKind.TRIAGED, text, model=model, diagnosis=diagnosis)

        await self._advance(CaseStep.TRIAGE, CaseStep.CONSULT if model else CaseStep.PROPOSE, store)

    async def _consult(self, case: Case) -> None:
        from rootcall.cases.consulting import consult_model, with_result

        first = self._triaged = self._triaged or await stored_triage(case)
        assert case.opened.report is not None
        if first and case.runtime.models:
            report = await consult_model(case, first)
        else:
            report = await with_result(case, case.opened.report.model_copy(update={"incomplete": "no model is set"}))
        record = await case.record()
        totals: dict[str, object] = {
            "usage": record.usage,
            "model": record.model,
            "prompt_version": record.prompt_version,
        }
        totals |= {"evidence": case.ledger.index(), "duration": round(time.time() - record.created, 3)}
        report = report.model_copy(update=totals)
        await self._advance(CaseStep.CONSULT, CaseStep.PROPOSE, lambda db: put_report(db, self._id, report))

    def _close(self, status: CaseStatus, notice: str | None = None) -> None:
        with self._database.writing() as db:
            if notice:
                append_event(db, self._id, EventKind.NOTICE, notice)
            event = close_case(db, self._id, status)
            withdraw(db, self._id)
            record = read_case(db, self._id)
            if event and record.report:
                self._runtime.announce(db, self._id, News.CONCLUDED)
            if record.resolved:
                from rootcall.cases.outbox import announce_resolution

                announce_resolution(self._runtime, db, self._id)
        if record.resolved:
            decisions.withdraw_resolved(self._runtime, self._id)
        if event:
            log.info("a case closed", extra={"case": self._id, "status": status})
        if event and self._runtime.listener:
            self._runtime.listener(event)

    def _store_answer(self, question: Question, answer: Answer, status: CaseStatus) -> None:
        with self._database.writing() as db:
            give_answer(db, question.id, answer)
            withdraw(db, self._id)
            record = read_case(db, self._id)
            if record.next_step is None:  # a case that is only a question ends with its first answer
                close_case(db, self._id, status)
            if record.report is None and record.status is not CaseStatus.OPEN and status is CaseStatus.DONE:
                update_case(db, self._id, status=status)  # though an earlier question was stopped, or failed
            self._runtime.announce(db, self._id, News.ANSWERED, question.id, question=question)

    def _is_due(self, step: CaseStep) -> bool:
        return self._runtime.store.next_step(self._id) is step

    async def _if_due(self, step: CaseStep) -> CaseRecord | None:
        return await asyncio.to_thread(lambda: self._runtime.store.case(self._id) if self._is_due(step) else None)

    def _may_propose(self) -> bool:
        """Once its fix is published, cancelling a case does not interrupt that fix: halting all actions does."""
        record = self._runtime.store.case(self._id)
        return record.next_step is CaseStep.PROPOSE or bool(record.report and record.report.proposal)

    async def _advance(
        self, step: CaseStep, following: CaseStep, store: Callable[[Connection], Event | None] | None = None
    ) -> None:
        """Store a step's result together with its end, unless the case was stopped or taken over meanwhile.

        It also reopens a case that was closed because this process was presumed dead."""

        def advance(db: Connection) -> Event | None:
            moved = update_case(db, self._id, cases.c.next_step == step, next_step=following, status=CaseStatus.OPEN)
            return store(db) if moved and store else None

        self._ledger.write(advance)
        await self._ledger.flush()

    async def _perform(self, name: str, work: Coroutine[Any, Any, None], is_wanted: Callable[[], bool]) -> Wait | None:
        """Do a step's work. If a tool call needs a person's approval, wait until they decide or the request expires."""
        expire = partial(Approvals(self._database).expire, self._id, self._runtime.remedies.settings.expiry)
        began = time.monotonic()
        try:
            await while_wanted(work, is_wanted)
        except PausedError:
            await self._ledger.flush()
            left = await asyncio.to_thread(expire)
            return Wait(0) if left is None else Wait(left, for_others=True)
        if self._on_step:
            self._on_step(name, time.monotonic() - began)
        return None

    async def _case(self, record: CaseRecord, terms: CaseOptions, *, following_up: bool = False) -> Case:
        """Return the case, with the models and the approver that these terms call for."""
        runtime, approvals = self._runtime, Approvals(self._database)

        async def ask_through_the_store(call: str) -> bool:
            if (decision := await asyncio.to_thread(approvals.use, self._id, call)) is None:
                raise PausedError
            return decision

        def load() -> Case:
            models = runtime.models_named(terms.model) if terms.model and runtime.models_named else runtime.models
            approver = ask_through_the_store if runtime.runner.is_durable else runtime.approver
            chosen = replace(runtime, models=models if terms.use_model else (), approver=approver)
            if isinstance(self._ledger, StoredLedger):
                self._ledger.load()
            window = None
            if following_up:
                from rootcall.cases.questions import window_now

                window = window_now(record)
            return chosen.case_of(record, self._ledger, window, terms.caller)

        return await asyncio.to_thread(load)

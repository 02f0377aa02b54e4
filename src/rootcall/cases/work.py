"""Does one job. Every job can be run again from its start, and picks up from what was stored."""

import asyncio
import logging
from dataclasses import replace

from rootcall.cases import investigation, questions
from rootcall.cases.desk import Case, Desk
from rootcall.cases.joining import leader_of
from rootcall.cases.limits import Limits, Metered
from rootcall.cases.outbox import announce, announce_resolution
from rootcall.core.errors import RootcallError
from rootcall.core.report import Answer, CaseStatus
from rootcall.core.terms import Terms
from rootcall.gateway import PausedError
from rootcall.plugin import News
from rootcall.store import StoreError
from rootcall.store.approvals import Approvals
from rootcall.store.jobs import Job, JobKind, Jobs
from rootcall.store.questions import Question, Questions

log = logging.getLogger(__name__)


class Work:
    def __init__(self, desk: Desk, limits: Limits, worker: str) -> None:
        self._desk, self._limits, self._worker = replace(desk, evidence_cap=limits.max_evidence), limits, worker
        self._store, self._database = desk.store, desk.store.database
        self.jobs = Jobs(self._database)
        self._approvals, self._questions = Approvals(self._database), Questions(self._database)

    async def perform(self, job: Job) -> None:
        """Raises only `StoreError`, after which the job should be tried again."""
        steps = {JobKind.TRIAGE: self._triage, JobKind.CONSULT: self._consult, JobKind.ANSWER: self._answer}
        try:
            following = await steps[job.kind](job)
        except PausedError:
            self._approvals.pause(job)
        except StoreError:
            raise
        except Exception as error:  # one case's failure must not stop the others
            known = isinstance(error, RootcallError)
            log.error("a job failed: %s", error, extra={"case": job.lane}, exc_info=not known)
            self.fail(job, str(error) if known else f"rootcall met a bug of its own ({type(error).__name__})")
        else:
            self.jobs.again(job, following) if following else self.jobs.done(job)

    def fail(self, job: Job, why: str) -> None:
        why = self._desk.redactor.text(why)
        if job.kind is JobKind.ANSWER and (question := self._questions.get(job.target)):
            self._answered(question, Answer(case=job.lane, text="", incomplete=why), CaseStatus.FAILED)
        else:
            self._desk.resume(job.lane).notify(f"The case failed: {why}")
            self._close(job.lane, CaseStatus.FAILED)
        self.jobs.done(job)

    async def _triage(self, job: Job) -> JobKind | None:
        if self._store.status(job.target) is not CaseStatus.OPEN:
            return self._close(job.target, CaseStatus.DONE)
        case = await self._case(job, self._store.case(job.target).terms)
        case.gateway.shares_since = case.signal.time if case.terms.shares else None
        first = await investigation.triaged(case, case.terms.namespace)
        case.gateway.shares_since = None
        within = self._limits.share_within
        follows = case.opened.leader or leader_of(self._database, case.opened, first.found.diagnosis, within)
        if case.desk.models and not follows:
            announce(self._desk, case.id, News.TRIAGED)
            return JobKind.CONSULT
        await investigation.concluded(
            replace(case, desk=replace(case.desk, models=())), first, case.terms.result_schema
        )
        return self._close(case.id, CaseStatus.DONE)

    async def _consult(self, job: Job) -> JobKind | None:
        if self._store.status(job.target) is CaseStatus.OPEN:
            case = await self._case(job, self._store.case(job.target).terms)
            first = await investigation.triaged(case, case.terms.namespace)
            await investigation.concluded(case, first, case.terms.result_schema)
        return self._close(job.target, CaseStatus.DONE)

    async def _answer(self, job: Job) -> JobKind | None:
        question = self._questions.get(job.target)
        assert question is not None
        answer = question.answer
        if answer is None:
            case = await self._case(job, question.terms, following_up=True)
            questions.require_model(case.desk)
            answer = await questions.answered(case, question.text, question.terms.result_schema, run=question.id)
        self._answered(question, answer, CaseStatus.DONE)
        return None

    def _answered(self, question: Question, answer: Answer, status: CaseStatus) -> None:
        self._questions.answer(question.id, answer)
        self._store.finish(question.case_id, status)  # a case that is only a question ends with its first answer
        announce(self._desk, question.case_id, News.ANSWERED, question.id, question=question)

    def _close(self, case: str, status: CaseStatus) -> JobKind | None:
        # The report is queued before the case is seen to be closed, and its resolution after, which keeps their order.
        if self._store.case(case).report:
            announce(self._desk, case, News.CONCLUDED)
        if self._store.finish(case, status):
            log.info("a case closed", extra={"case": case, "status": status})
        announce_resolution(self._desk, case)
        return None

    async def _case(self, job: Job, terms: Terms, *, following_up: bool = False) -> Case:
        """The case, with the models and the approver that this job is to use."""
        desk = self._desk

        def checkpoint() -> None:
            if (job.id, job.round) not in self.jobs.held_by(self._worker):
                raise asyncio.CancelledError  # it was cancelled, or another worker has taken it over

        async def approver(call: str) -> bool:
            if (decision := self._approvals.use(job.lane, call)) is None:
                raise PausedError
            return decision

        models = desk.models_named(terms.model) if terms.model and desk.models_named else desk.models
        metered = [Metered(model, self._database, self._limits, checkpoint) for model in models if terms.use_model]
        summariser = desk.summariser and Metered(desk.summariser, self._database, self._limits, checkpoint)
        reviewer = desk.reviewer and Metered(desk.reviewer, self._database, self._limits, checkpoint)
        desk = replace(desk, models=metered, summariser=summariser, reviewer=reviewer, approver=approver)
        window = questions.window_now(self._store.case(job.lane)) if following_up else None
        return await asyncio.to_thread(desk.resume, job.lane, window, terms.caller)

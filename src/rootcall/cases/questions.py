"""Answers a question, in a case of its own or as a follow-up to any other."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from rootcall.agent.citations import Checker
from rootcall.agent.loop import Loop
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.cases import prompting
from rootcall.cases.builtin_tools import with_builtin_tools
from rootcall.cases.deduplication import leaders_review
from rootcall.cases.formatting import format_result
from rootcall.cases.gathering import inputs_for_tools
from rootcall.cases.runtime import Case, Runtime
from rootcall.cases.tool_selection import select_tools
from rootcall.cases.topology_summary import reads_text
from rootcall.core.errors import InputError
from rootcall.core.feedback import Feedback
from rootcall.core.report import Answer, CaseStatus, Report
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.text import single_line
from rootcall.core.times import Window, iso
from rootcall.core.units import shortened
from rootcall.knowledge.memory import cause_text
from rootcall.store import CaseRecord, Store

ROLE = "chat"
ANSWER = "answer"
NOTE_CHARACTERS = 2000
_NUMBERED = re.compile(r"^[ \t]*\d{1,3}[.)] ", re.MULTILINE)  # a list's marker is no claim


def require_model(runtime: Runtime) -> None:
    if not runtime.models:
        raise InputError("questions need a model; give --model or set 'model' in the configuration")


def signal_for(runtime: Runtime, question: str) -> Signal:
    if not question.strip():
        raise InputError("the question is empty")
    title = shortened(single_line(question), 120)
    return Signal(kind=SignalKind.QUESTION, title=title, text=question, time=time.time())


def case_for(runtime: Runtime, question: str, case: str | None, window: Window | None = None) -> Case:
    """Open a new case, or load the one to follow up. This blocks."""
    require_model(runtime)
    signal = signal_for(runtime, question)
    if case is None:
        return runtime.open(signal, window or runtime.triage.window(signal, signal.time))
    record = runtime.store.case(case)
    return runtime.resume(record.id, None if window else window_now(record))


def window_now(record: CaseRecord) -> Window:
    """Return the window for a follow-up. In a conversation about the present, it is extended to now."""
    present = record.report is None and record.window.end >= record.created - 60
    return Window(start=record.window.start, end=time.time()) if present else record.window


def last_answer(store: Store, case: str) -> Answer | None:
    stored = store.state(case, ANSWER)
    return Answer.model_validate_json(stored) if stored else None


async def answer(
    case: Case, question: str, *, schema: Mapping[str, Any] | None = None, on_text: Callable[[str], None] | None = None
) -> Answer:
    """Answer in this process. A follow-up leaves its case's status alone, unless it is a chat's first answer."""
    async with case.worked():
        reply = await answer_question(case, question, schema, on_text=on_text)
    if case.opened.report is None and case.opened.status in (CaseStatus.CANCELLED, CaseStatus.FAILED):
        await asyncio.to_thread(case.runtime.store.set_status, case.id, CaseStatus.DONE)
    return reply


async def answer_question(
    case: Case,
    question: str,
    schema: Mapping[str, Any] | None,
    *,
    run: str | None = None,
    on_text: Callable[[str], None] | None = None,
) -> Answer:
    """Have the model answer a question. With a name for the `run`, this can resume after a crash or a pause."""
    runtime, report = case.runtime, case.opened.report
    models = Fallbacks(runtime.models, case.notify)
    role: Role[str] = Role(
        ROLE, runtime.prompts.of(ROLE), runtime.budget, None, lambda text, _last: runtime.redactor.text(text)
    )
    inputs = await inputs_for_tools(case)
    if not case.opened.model:
        case.set_model(models.current.name, role.version)
    earlier = [prompting.signal_text(case.signal), prompting.diagnosis_text(report.diagnosis)] if report else []
    context = prompting.opening(case, *earlier)
    reads = reads_text(case.ledger, context) if report else ""
    asked, given = f"Question, at {iso(time.time())}: {question}", f"{context} {question}"
    if report:
        # With every question, since it may have changed since the last, and a compacted conversation may have lost it.
        record = await case.record()
        feedback = record.feedback or await asyncio.to_thread(leaders_review, runtime.store, record)
        reviewed = _review_text(report, feedback)
        asked, given = "\n".join(filter(None, [reviewed, asked])), f"{given} {reviewed}"
        asked = f'"now" is {iso(case.gateway.window.end)}; to read the present, give the question\'s time.\n{asked}'
    resumed = await case.ledger.messages(ROLE)
    tools = await with_builtin_tools(case, inputs, report)
    loop = Loop(role, models, await select_tools(case, tools, role, f"{context}\n\n{asked}"), on_text)
    ending = await loop.run(asked if resumed else "\n\n".join(filter(None, [context, reads, asked])), run)

    text = ending.outcome or ""
    result, error = (
        await format_result(case, models, schema, f"{asked}\n{text}", {"summary": text, ANSWER: text}, run)
        if schema and text
        else (None, None)
    )
    cited = set(re.findall(r"\be\d+\b", text))
    reply = Answer(
        case=case.id,
        text=text,
        evidence=tuple(read for read in case.ledger.index() if read.id in cited),
        unverified=tuple(Checker(case.ledger, case.gateway.window, (), given).unsupported(_NUMBERED.sub("", text))),
        usage=(await case.record()).usage,
        model=models.current.name,
        incomplete=None if text else f"the model gave no answer: {ending.why}",
        result=result,
        result_error=error,
    )
    case.ledger.set_state(ANSWER, reply.model_dump_json().encode())
    await case.ledger.flush()
    return reply


def _review_text(report: Report, feedback: Feedback | None) -> str:
    if feedback is None:
        return ""
    said = f"The team's latest review of this case: {cause_text(report, feedback, NOTE_CHARACTERS)}"
    return said if feedback.right else f"{said} Answer from their correction, and say so if the evidence disagrees."

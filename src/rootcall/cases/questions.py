"""Answers a question, in a case of its own or as a follow-up to any other."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from rootcall.agent.citations import Checker
from rootcall.agent.loop import Loop
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.cases import briefing
from rootcall.cases.desk import Case, Desk
from rootcall.cases.equipment import equipped
from rootcall.cases.formatting import formatted
from rootcall.cases.gathering import scene_for_tools
from rootcall.core.errors import InputError
from rootcall.core.report import Answer
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Window, iso
from rootcall.core.units import shortened
from rootcall.store import Store

ROLE = "chat"
ANSWER = "answer"


def require_model(desk: Desk) -> None:
    if not desk.models:
        raise InputError("questions need a model; give --model or set 'model' in the configuration")


def case_for(desk: Desk, question: str, case: str | None, window: Window | None = None) -> Case:
    """A new case, or the one to follow up. A conversation about the present keeps up with the clock."""
    require_model(desk)
    if not question.strip():
        raise InputError("the question is empty")
    now = time.time()
    if case is None:
        title = shortened(desk.redactor.text(" ".join(question.split())), 120)
        signal = Signal(kind=SignalKind.QUESTION, title=title, text=question, time=now)
        return desk.open(signal, window or desk.triage.window(signal, now))
    record = desk.store.case(case)
    present = record.report is None and window is None and record.window.end >= record.created - 60
    return desk.resume(record.id, Window(start=record.window.start, end=now) if present else None)


def last_answer(store: Store, case: str) -> Answer | None:
    stored = store.state(case, ANSWER)
    return Answer.model_validate_json(stored) if stored else None


async def answer(
    case: Case, question: str, *, schema: Mapping[str, Any] | None = None, on_text: Callable[[str], None] | None = None
) -> Answer:
    desk, report = case.desk, case.record.report
    models = Fallbacks(desk.models, case.notify)
    role: Role[str] = Role(ROLE, desk.prompts.of(ROLE), desk.budget, None, lambda text, _last: desk.redactor.text(text))
    with case.worked():
        scene = await scene_for_tools(case)
        if not case.record.model:
            desk.store.set_model(case.id, models.current.name, role.version)
        context = briefing.opening(
            case, *([briefing.signal_text(case.signal), briefing.diagnosis_text(report.diagnosis)] if report else [])
        )
        asked = f"Question, at {iso(time.time())}: {question}"
        resumed = desk.store.messages(case.id, ROLE)
        loop = Loop(role, models, equipped(case, scene, report.onset if report else None), on_text)
        ending = await loop.run(asked if resumed else f"{context}\n\n{asked}")

        text = ending.outcome or ""
        result, error = (
            await formatted(case, models, schema, f"{asked}\n{text}", {"summary": text, ANSWER: text})
            if schema and text
            else (None, None)
        )
        cited = set(re.findall(r"\be\d+\b", text))
        reply = Answer(
            case=case.id,
            text=text,
            evidence=tuple(read for read in case.ledger.index() if read.id in cited),
            unverified=tuple(Checker(case.ledger, case.gateway.window, (), f"{context} {question}").unsupported(text)),
            usage=case.record.usage,
            model=models.current.name,
            incomplete=None if text else f"the model gave no answer: {ending.why}",
            result=result,
            result_error=error,
        )
        desk.store.set_state(case.id, ANSWER, reply.model_dump_json().encode())
        return reply

"""HolmesGPT's HTTP API, which Robusta's runner and others call, so that they can be pointed at rootcall."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import Field

from rootcall.packs.robusta.findings import LONGEST_TEXT, labels_of, texts_of, time_of
from rootcall.plugin import Answer, Evidence, Inbox, InputError, Report, Response, Signal, SignalKind, Status, Webhook
from rootcall.sdk.errors import RootcallError, understood
from rootcall.sdk.outline import Outline, answer_outline, as_markdown, report_outline
from rootcall.sdk.reports import Usage
from rootcall.sdk.settings import Frozen, validated
from rootcall.sdk.signals import described
from rootcall.sdk.text import single_line, whole_words
from rootcall.sdk.webhooks import payload_of

M = TypeVar("M", bound=Frozen)

POLL = 1.0  # seconds between looks at what a streamed case has read
LONGEST_ANALYSIS = 60_000  # characters
MOST_SECTIONS = 20
FAILED = 1  # the code that Holmes's clients take for an error of no special kind

_STATUS = {Status.OK: "success", Status.EMPTY: "no_data"}
_CASE = re.compile(r"rootcall case (\w+)$")
# Newer runners word their alerts like this and send them to /api/chat.
_ALERT = re.compile(r"Investigate the following alert: (.+)(?:\nResource: (.+))?")


class Investigation(Frozen):
    title: str = Field(min_length=1)
    description: str | None = None
    subject: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    include_tool_calls: bool = False
    include_tool_call_results: bool = False
    sections: dict[str, str | None] | None = Field(None, max_length=MOST_SECTIONS)
    model: str | None = None


class Chat(Frozen):
    ask: str = Field(min_length=1)
    conversation_history: list[dict[str, Any]] | None = None
    model: str | None = None
    stream: bool | None = None
    additional_system_prompt: str | None = None
    response_format: dict[str, Any] | None = None


class Analysis(Frozen):
    result: str | None = None


class Turn(Frozen):
    ask: str
    answer: Analysis


class Issue(Frozen):
    issue_type: str = Field(min_length=1)
    investigation_result: Analysis = Analysis()
    labels: dict[str, Any] | None = None


class IssueChat(Chat, Issue):
    pass


class IssueContext(Issue):
    conversation_history: list[Turn] | None = None


class Conversation(Frozen):
    user_prompt: str = Field(min_length=1)
    resource: dict[str, Any] | None = None
    context: IssueContext


@dataclass(frozen=True)
class Work:
    """A case that is under way, and how its reply will be worded."""

    inbox: Inbox
    webhook: Webhook
    reply: Callable[[], Awaitable[tuple[str, dict[str, Any]]]]
    """Waits for the result, and returns the case's id and the reply without its tool calls."""
    case: str | None = None
    """None for a new question, whose case is not known until the reply."""
    skip: int = 0
    """How much evidence earlier turns read."""

    async def finished(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        case, body = await self.reply()
        return body, [_call(evidence) for evidence in await self._evidence(case, 0)]

    async def events(self) -> AsyncIterator[tuple[str, Any]]:
        waiting, case = asyncio.ensure_future(self.reply()), self.case
        seen: set[str] = set()
        try:
            done = False
            while not done:
                if done := bool((await asyncio.wait([waiting], timeout=POLL))[0]):
                    case = waiting.result()[0]
                # Reads that run side by side end in any order, so all are looked at again at the end.
                for evidence in await self._evidence(case, 0 if done else len(seen)) if case else ():
                    if evidence.id not in seen:
                        seen.add(evidence.id)
                        yield "start_tool_calling", {"tool_name": evidence.tool, "id": evidence.id}
                        yield "tool_calling_result", _call(evidence) | {"role": "tool", "name": evidence.tool}
            yield "ai_answer_end", waiting.result()[1]
        except RootcallError as error:
            yield "error", {"description": str(error), "error_code": FAILED, "msg": str(error), "success": False}
        finally:
            waiting.cancel()

    async def _evidence(self, case: str, skip: int) -> Sequence[Evidence]:
        return await self.inbox.evidence(case, self.webhook.caller, skip=self.skip + skip)


async def investigate(webhook: Webhook, inbox: Inbox, *, stream: bool = False) -> Response:
    request = _read(Investigation, webhook)
    with understood("the request", InputError):
        signal = _signal(request)
    fields = {
        title: {"type": "string", "description": about or title} for title, about in (request.sections or {}).items()
    }
    schema = {"type": "object", "properties": fields, "required": list(fields)} if fields else None
    case = await _submit(signal, request.model, schema, webhook, inbox)

    async def reply() -> tuple[str, dict[str, Any]]:
        report = await inbox.report(case)
        analysis = _markdown(report_outline(report.model_copy(update={"result": None})))
        return case, {"analysis": analysis, "sections": _sections(report, list(fields)), "instructions": []}

    work = Work(inbox, webhook, reply, case)
    if stream:
        return Response(events=work.events())
    body, calls = await work.finished()
    listed = _as_text(calls, with_results=request.include_tool_call_results)
    return Response(body | {"tool_calls": listed if request.include_tool_calls else []})


async def chat(webhook: Webhook, inbox: Inbox) -> Response:
    request = _read(Chat, webhook)
    work = await _converse(request, None, webhook, inbox)
    if request.stream:
        return Response(events=work.events())
    body, calls = await work.finished()
    return Response(body | {"tool_calls": calls})


async def issue_chat(webhook: Webhook, inbox: Inbox) -> Response:
    """Answer a question about an alert that was investigated before."""
    request = _read(IssueChat, webhook)
    return await _about_issue(request, request, {}, webhook, inbox)


async def conversation(webhook: Webhook, inbox: Inbox) -> Response:
    """Answer the older form of `issue_chat`."""
    request = _read(Conversation, webhook)
    turns = [
        {"role": role, "content": text}
        for turn in request.context.conversation_history or ()
        for role, text in (("user", turn.ask), ("assistant", turn.answer.result))
    ]
    asked = Chat(ask=request.user_prompt, conversation_history=turns)
    return await _about_issue(asked, request.context, request.resource or {}, webhook, inbox)


async def _about_issue(
    request: Chat, issue: Issue, resource: dict[str, Any], webhook: Webhook, inbox: Inbox
) -> Response:
    """Answer a question about an issue. The runner waits for the whole reply here, whatever `stream` says."""
    found = whole_words(issue.investigation_result.result or "", LONGEST_TEXT)
    context = {"issue_type": issue.issue_type, "labels": issue.labels}
    about = Investigation(title=issue.issue_type, description=found, subject=resource, context=context)
    body, calls = await (await _converse(request, about, webhook, inbox)).finished()
    return Response(body | {"tool_calls": _as_text(calls)})


async def _converse(request: Chat, about: Investigation | None, webhook: Webhook, inbox: Inbox) -> Work:
    """Start on a chat's question. The reply's history names its case, so that the next question is a follow-up."""
    caller, history = webhook.caller, request.conversation_history or []
    known = _CASE.search(str(history[0].get("content"))) if history else None
    case, schema = known[1] if known else None, _schema(request.response_format)
    question = _question(request, [], None) if case else _question(request, history, about)
    skip = len(await inbox.evidence(case, caller)) if case else 0

    ticket = None
    if case or not _ALERT.match(request.ask):
        with contextlib.suppress(InputError):  # there is no model; any other fault is raised again below
            ticket = await inbox.ask(question, caller, case=case, model=request.model, schema=schema)
    # An alert is investigated, and so is a question when there is no model to answer it.
    signal = (
        _signal(about.model_copy(update={"description": request.ask}))
        if about
        else _signal_of_question(request.ask, question)
    )
    awaited = ticket or await _submit(signal, request.model, schema, webhook, inbox)

    async def reply() -> tuple[str, dict[str, Any]]:
        result = await (inbox.answer(awaited) if ticket else inbox.report(awaited))
        outline = replace(answer_outline(result), title="") if isinstance(result, Answer) else report_outline(result)
        analysis = json.dumps(result.result) if schema and result.result is not None else _markdown(outline)
        turns = [turn for turn in history if turn.get("role") != "system"]
        turns += [{"role": "user", "content": request.ask}, {"role": "assistant", "content": analysis}]
        return result.case, {
            "analysis": analysis,
            "conversation_history": [{"role": "system", "content": f"This is rootcall case {result.case}"}, *turns],
            "follow_up_actions": [],
            "metadata": {"case": result.case, "usage": _usage(result.usage)},
        }

    return Work(inbox, webhook, reply, case, skip) if ticket else Work(inbox, webhook, reply, awaited)


def _read(model: type[M], webhook: Webhook) -> M:
    """Parse a request's body. Its Content-Type is ignored, since the runner sends none."""
    return validated(model, payload_of(webhook, "the request"), "the request")


async def _submit(signal: Signal, model: str | None, schema: Any, webhook: Webhook, inbox: Inbox) -> str:
    """Open a case that goes to no destination, since the caller shows the result itself."""
    case = await inbox.submit(signal, webhook.caller, model=model, schema=schema, destinations=())
    if case is None:
        raise InputError("one of rootcall's routes says to ignore this alert")
    return case


def _signal(request: Investigation) -> Signal:
    context = request.context or {}
    labels = texts_of({"alertname": context.get("issue_type")}) | labels_of(request.subject or {})
    labels |= texts_of(context["labels"]) if isinstance(context.get("labels"), dict) else {}
    began = time_of(context.get("start_timestamp") or context.get("starts_at"))
    said = [request.description, context.get("description")]
    return Signal(
        kind=SignalKind.ALERT,
        title=request.title,
        text=whole_words("\n".join(dict.fromkeys(filter(None, said))), LONGEST_TEXT),
        time=began or time.time(),
        labels=labels,
    )


def _signal_of_question(ask: str, question: str) -> Signal:
    if alert := _ALERT.match(ask):
        subject = dict(re.findall(r"(\w+): ([^,]+)", alert[2] or ""))
        return _signal(
            Investigation(title=alert[1], description=question, subject=subject, context={"issue_type": alert[1]})
        )
    return described(SignalKind.QUESTION, whole_words(single_line(ask), 120), question, time.time())


def _question(request: Chat, history: Sequence[Mapping[str, Any]], about: Investigation | None) -> str:
    """Return the question, with the caller's instructions and any conversation that was held elsewhere."""
    spoken = [
        turn for turn in history if turn.get("role") in ("user", "assistant") and isinstance(turn.get("content"), str)
    ]
    earlier = "\n".join(f"{turn['role']}: {whole_words(turn['content'], 2000)}" for turn in spoken[-10:])
    parts = [request.ask, request.additional_system_prompt, earlier and f"Earlier in this conversation:\n{earlier}"]
    if about:
        labels = ", ".join(f"{name}={value}" for name, value in _signal(about).labels.items())
        parts += [f"This is about the alert {about.title} ({labels})."]
        parts += [about.description and f"An earlier investigation of it said:\n{about.description}"]
    return "\n\n".join(filter(None, parts))


def _schema(wanted: Mapping[str, Any] | None) -> Any:
    kind = (wanted or {}).get("type", "text")
    if kind == "json_object":
        return {"type": "object"}
    with understood("response_format", InputError):
        return None if kind == "text" else dict((wanted or {})["json_schema"]["schema"])


def _sections(report: Report, titles: Sequence[str]) -> dict[str, str | None]:
    """Return the sections that the caller asked for if the model wrote them, or else the report's own."""
    if titles and report.result and not report.result_error:
        return {title: _markdown(Outline(title="", paragraphs=report.result[title].splitlines())) for title in titles}
    outline = report_outline(report.model_copy(update={"result": None}))
    parts = {"Conclusion": [outline.title, *outline.paragraphs]} | {
        section.heading: section.items for section in outline.sections
    }
    own = {heading: _markdown(Outline(title="", paragraphs=texts)) for heading, texts in parts.items()}
    return dict.fromkeys(titles) | own


def _markdown(outline: Outline) -> str:
    return outline.fitted(as_markdown, lambda text: len(text) <= LONGEST_ANALYSIS)


def _call(evidence: Evidence) -> dict[str, Any]:
    data, error = (None, evidence.digest) if evidence.failed else (evidence.digest, None)
    result = {"status": _STATUS.get(evidence.status, "error"), "data": data, "error": error}
    return {"tool_call_id": evidence.id, "tool_name": evidence.tool, "description": evidence.call, "result": result}


def _as_text(calls: Sequence[Mapping[str, Any]], *, with_results: bool = True) -> list[dict[str, Any]]:
    """Return the calls with their results as text, since older runners do not take an object."""
    texts = [(call["result"]["data"] or call["result"]["error"] or "") if with_results else "" for call in calls]
    return [{**call, "result": text} for call, text in zip(calls, texts, strict=True)]


def _usage(usage: Usage) -> dict[str, int]:
    total = usage.input_tokens + usage.output_tokens
    return {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": total}

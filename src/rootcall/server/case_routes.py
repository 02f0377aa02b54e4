"""API routes for cases: start, list, read, follow up, cancel, give feedback and export."""

# ruff: noqa: A002 - `id` is the name of a part of the path

import asyncio
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from rootcall.app.exporting import export_case
from rootcall.cases import outbox
from rootcall.cases.authorisation import AbsentError
from rootcall.cases.feedback import judge
from rootcall.cases.stopping import stop_answer
from rootcall.core.case_options import CaseOptions
from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.feedback import Feedback
from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.core.times import parse_time
from rootcall.render.html import html
from rootcall.render.markdown import markdown
from rootcall.server import views
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router, needs, problems
from rootcall.server.request_schemas import Asking, Body, Name, NewCase, Text
from rootcall.server.streams import case_events, streamed
from rootcall.server.views import CaseView, EvidenceView, Exchange, WholeEvidence
from rootcall.store import listing
from rootcall.store.questions import Questions

router = api_router("cases")
WaitFor = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for it to end")]


class CasePage(BaseModel):
    items: list[listing.Listed]
    next: str | None = Field(description="Give it as `cursor` for the next page")


class EvidencePage(BaseModel):
    items: list[EvidenceView]


class FollowUp(Asking):
    question: Text


class Judgement(Body):
    right: bool
    component: Name | None = Field(None, description="What was really at fault")
    cause: Name | None = None
    no_incident: bool = Field(False, description="Nothing was broken")
    note: str = Field("", max_length=10_000)
    replaces: int | None = Field(
        None,
        ge=0,
        description="The `number` of the feedback that you saw, or 0. If there is a later one, this is a 409",
    )


@router.post(
    "/cases",
    status_code=202,
    dependencies=[needs("case.start")],
    responses={200: {"model": CaseView, "description": "It ended during the wait"}},
)
async def start_case(
    body: NewCase, app_state: TheAppState, caller: Who, response: Response, wait: WaitFor = 0
) -> CaseView:
    """Start a case from an alert, a ticket, a description or a question."""
    case, max_wait = await body.opened(app_state.service, caller), wait or body.max_wait
    view = await get_case(case, app_state, caller, max_wait)
    response.status_code = 200 if max_wait and view.status is not CaseStatus.OPEN else 202
    response.headers["Location"] = f"/api/v1/cases/{case}"
    return view


@router.get("/cases")
def list_cases(
    service: TheService,
    caller: Who,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
    q: Annotated[str, Query(max_length=200, description="Words in its alerts, diagnosis or feedback")] = "",
    status: CaseStatus | None = None,
    kind: SignalKind | None = None,
    outcome: Outcome | None = None,
    namespace: str | None = None,
    run_id: str | None = None,
    review: listing.ReviewState | None = None,
    since: Annotated[str | None, Query(description="Opened at or after this time, like now-7d")] = None,
    until: Annotated[str | None, Query(description="Opened before this time")] = None,
) -> CasePage:
    """List cases, newest first."""
    service.access_control.permit(caller, "case.list")
    wanted = listing.Filter(
        search=q,
        status=status,
        kind=kind,
        outcome=outcome,
        namespace=namespace,
        run_id=run_id,
        review=review,
        since=parse_time(since, time.time()) if since else None,
        until=parse_time(until, time.time()) if until else None,
        within=caller.namespaces,
    )
    items, following = listing.page(service.store.database, wanted, limit, cursor)
    shown = [item for item in items if not service.access_control.refusal(caller, "case.read", item.namespace)]
    return CasePage(items=shown, next=following)


@router.get("/cases/{id}")
async def get_case(id: str, app_state: TheAppState, caller: Who, wait: WaitFor = 0) -> CaseView:
    """Return the case's current state. Triage's diagnosis is included as soon as it exists."""
    service = app_state.service
    record = await asyncio.to_thread(service.access_control.case, caller, id)
    if wait and record.status is CaseStatus.OPEN:
        await app_state.waited(wait, lambda: service.store.status(id) is not CaseStatus.OPEN)
        record = await asyncio.to_thread(service.store.case, id)
    return await asyncio.to_thread(views.case_view, service, caller, record)


@router.get(
    "/cases/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
def stream_case(
    id: str,
    app_state: TheAppState,
    caller: Who,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**31)] = None,
    after: Annotated[int, Query(ge=0, lt=2**31, description="Like Last-Event-ID, which takes precedence")] = 0,
    follow: Annotated[bool, Query(description="Stay open once the case has no more work")] = False,
) -> Response:
    """Stream server-sent events. `triaged` has triage's diagnosis, `closed` the whole case, `answered` an answer."""
    record = app_state.service.access_control.case(caller, id)
    return streamed(
        case_events(app_state, caller, record, after if last_event_id is None else last_event_id, follow=follow)
    )


@router.post(
    "/cases/{id}/chat",
    status_code=202,
    dependencies=[needs("case.ask")],
    responses={200: {"model": Exchange, "description": "Answered during the wait"}},
)
async def follow_up(
    id: str, body: FollowUp, app_state: TheAppState, caller: Who, response: Response, wait: WaitFor = 0
) -> Exchange:
    """Ask a model about the case. Questions are answered in order, in one conversation."""
    options = CaseOptions(caller=caller, model=body.model, result_schema=body.result_schema)
    question = await app_state.service.inbox.put(body.question, options, id)
    exchange = await get_answer(id, question.id, app_state, caller, wait or body.max_wait)
    response.status_code = 200 if exchange.answer else 202
    return exchange


@router.get("/cases/{id}/chat/{question}")
async def get_answer(id: str, question: str, app_state: TheAppState, caller: Who, wait: WaitFor = 0) -> Exchange:
    """Return a question, with its answer once there is one."""
    access_control, questions = app_state.service.access_control, Questions(app_state.service.store.database)
    access_control.require_all_of(caller, await asyncio.to_thread(access_control.case, caller, id))
    await app_state.waited(wait, lambda: (asked := questions.get(question)) is None or asked.answer)
    if (found := await asyncio.to_thread(questions.get, question)) is None or found.case_id != id:
        raise AbsentError(f"case {id} has no such question")
    return Exchange.of(found)


@router.post("/cases/{id}/chat/{question}/cancel")
async def cancel_answer(id: str, question: str, app_state: TheAppState, caller: Who) -> Exchange:
    """Stop answering one question. The investigation and any other questions carry on."""
    await asyncio.to_thread(stop_answer, app_state.service.access_control, caller, id, question)
    return await get_answer(id, question, app_state, caller)


@router.post("/cases/{id}/cancel")
async def cancel_case(id: str, app_state: TheAppState, caller: Who) -> CaseView:
    """Stop the work on a case. What was found so far is kept."""
    await app_state.service.inbox.cancel(id, caller)
    return await get_case(id, app_state, caller)


@router.post("/cases/{id}/feedback", dependencies=[needs("case.judge")], responses=problems(409))
def judge_case(id: str, body: Judgement, service: TheService, caller: Who) -> Feedback:
    """Record whether the diagnosis was right. What this replaces is kept, and is returned in `earlier`."""
    record = service.access_control.case(caller, id, "case.judge")
    said = (body.right, body.component or "", body.cause or "", body.note)
    return judge(service.runtime, record, caller.name, *said, no_incident=body.no_incident, replaces=body.replaces)


@router.post("/cases/{id}/redeliver")
def redeliver(id: str, service: TheService, caller: Who) -> CaseView:
    """Retry every failed delivery now."""
    record = service.access_control.case(caller, id, "case.redeliver")
    outbox.redeliver(service.runtime, record.id, caller.name)
    return views.case_view(service, caller, record)


@router.get("/cases/{id}/evidence")
def list_evidence(id: str, service: TheService, caller: Who) -> EvidencePage:
    """List every read that the case made, without its data."""
    ledger = views.ledger_of(service, caller, service.access_control.case(caller, id))
    return EvidencePage(items=[EvidenceView(**evidence.header()) for evidence in ledger])


@router.get("/cases/{id}/evidence/{evidence}")
def get_evidence(id: str, evidence: str, service: TheService, caller: Who) -> WholeEvidence:
    """Return one read, with its data."""
    return WholeEvidence.of(views.evidence_of(service, caller, service.access_control.case(caller, id), evidence))


@router.get(
    "/cases/{id}/export",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}, "text/markdown": {}, "text/html": {}}}},
)
def export(
    id: str,
    service: TheService,
    caller: Who,
    form: Annotated[Literal["bundle", "markdown", "html"], Query(alias="format")] = "bundle",
) -> Response:
    """Export the case as a bundle that replays offline, or its report as a document."""
    record = service.access_control.case(caller, id)
    if form == "bundle":
        service.access_control.require_all_of(caller, record)
        with tempfile.TemporaryDirectory() as folder:
            export_case(service.store, record, path := Path(folder) / "case.zip")
            content, kind, ending = path.read_bytes(), "application/zip", "zip"
    elif record.report is None:
        raise InputError(f"case {record.id} has no report")
    else:
        render, ending = (html, "html") if form == "html" else (markdown, "md")
        content, kind = render(views.case_view(service, caller, record)).encode(), f"text/{form}"
    service.store.audit.add(caller.name, "case.exported", record.id, format=form)
    return Response(
        content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{record.id}.{ending}"'}
    )

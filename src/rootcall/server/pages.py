"""The web pages. They are rendered here, and one script posts to the API and keeps them up to date."""

import asyncio
import hashlib
import json
import re
import time
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any
from urllib.parse import parse_qs, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from rootcall.cases.authorisation import AbsentError
from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import Outcome, cause_words, cited_facts
from rootcall.core.evidence import Evidence
from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.core.times import clock, exact_iso, iso, span
from rootcall.core.units import plural, shortened
from rootcall.render import html, wording
from rootcall.server import views
from rootcall.server.dependencies import AppState, TheAppState
from rootcall.server.identity import COOKIE, SESSION_SECONDS, Identity, UnknownCallerError
from rootcall.store import listing

CASES_SHOWN = 40
LINES_SHOWN = 200
_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_BRACKETED = re.compile(r"\[(e\d+(?:, e\d+)*)\]")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter(include_in_schema=False)


@cache
def _asset(name: str) -> bytes:
    return files(__package__).joinpath("static", name).read_bytes()


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("rootcall.server"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "asset": lambda name: f"/static/{name}?v={hashlib.sha256(_asset(name)).hexdigest()[:8]}",
        "wording": wording,
        "chart_size": (html.WIDTH, html.HEIGHT),
    }
    for function in (cause_words, clock, exact_iso, iso, span, plural, shortened):
        environment.filters[function.__name__] = function
    environment.filters["ago"] = lambda then: (
        "just now" if time.time() - then < 60 else f"{span(time.time() - then)} ago"
    )
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=2, ensure_ascii=False)
    environment.filters["around_citations"] = lambda text: re.split(r"\b(e\d{1,6})\b", _BRACKETED.sub(r"\1", text))
    environment.tests["weblink"] = lambda url: bool(url) and url.startswith(("http://", "https://"))
    return environment


def rendered(request: Request, template: str, identity: Identity | None, status: int = 200, **values: Any) -> Response:
    access_control = request.app.state.app_state.service.access_control

    def may(action: str, namespace: str | None = None) -> bool:
        return identity is not None and access_control.refusal(identity.caller, action, namespace) is None

    page = _templates().get_template(template).render(identity=identity, may=may, path=request.url.path, **values)
    return HTMLResponse(wording.printable(page), status)


def is_page(request: Request) -> bool:
    for_programs = request.url.path.startswith(("/api/", "/external/", "/mcp", "/metrics", "/readyz"))
    return not for_programs and "text/html" in request.headers.get("accept", "")


def failure(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return rendered(request, "login.html", None, 401, problem=None, next=wanted)
    return rendered(request, "failure.html", None, status, detail=detail, code=status)


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _ASSETS:
        raise AbsentError("there is no such file")
    return Response(_asset(name), media_type=_ASSETS[name], headers={"Cache-Control": "max-age=31536000, immutable"})


@router.get("/login")
async def login(request: Request, app_state: TheAppState, token: str = "") -> Response:
    if token:
        return await _sign_in(request, app_state, token, "/")
    return rendered(request, "login.html", None, problem=None, next="/")


@router.post("/login")
async def submit_login(request: Request, app_state: TheAppState) -> Response:
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise RefusedError("sign in from this site's own page")
    form = await _form(request)
    return await _sign_in(request, app_state, form.get("token", ""), form.get("next", "/"))


@router.post("/logout")
async def logout(request: Request, app_state: TheAppState) -> Response:
    identity = await app_state.identify(request)
    identity.check_csrf((await _form(request)).get("csrf"))
    await app_state.identities.sign_out(request, identity.caller)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


async def _form(request: Request) -> dict[str, str]:
    return {
        name: values[0] for name, values in parse_qs((await request.body())[:4096].decode(errors="replace")).items()
    }


async def _sign_in(request: Request, app_state: AppState, token: str, wanted: str) -> Response:
    wanted = wanted if _OWN_PATH.fullmatch(wanted) else "/"
    try:
        caller, cookie = await app_state.identities.sign_in(token)
    except UnknownCallerError as error:
        await app_state.note_stranger(request)
        return rendered(request, "login.html", None, 401, problem=str(error), next=wanted)
    await asyncio.to_thread(app_state.service.store.audit.add, caller.name, "access.signed_in")
    response = RedirectResponse(wanted, 303)
    url = app_state.service.runtime.url or ""
    secure = url.startswith("https") or request.headers.get("x-forwarded-proto") == "https"
    response.set_cookie(COOKIE, cookie, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.get("/")
@router.get("/cases")
async def cases(request: Request, app_state: TheAppState) -> Response:
    identity, service = await app_state.admit(request), app_state.service
    caller, asked = identity.caller, {name: value[:200] for name, value in request.query_params.items() if value}

    def chosen(name: str, kinds: Any) -> Any:
        return next((kind for kind in kinds if kind == asked.get(name)), None)

    def page() -> Response:
        service.access_control.permit(caller, "case.list")
        wanted = listing.Filter(
            search=asked.get("q", ""),
            status=chosen("status", CaseStatus),
            outcome=chosen("outcome", Outcome),
            kind=chosen("kind", SignalKind),
            namespace=asked.get("namespace"),
            within=caller.namespaces,
        )
        items, following = listing.page(service.store.database, wanted, CASES_SHOWN, asked.get("cursor"))
        return rendered(
            request,
            "cases.html",
            identity,
            items=[item for item in items if not service.access_control.refusal(caller, "case.read", item.namespace)],
            asked=asked,
            older=following and "/?" + urlencode(asked | {"cursor": following}),
            approvals=views.waiting_calls(service, caller),
            origin=service.runtime.url or str(request.base_url).rstrip("/"),
        )

    return await asyncio.to_thread(page)


@router.get("/cases/{case}")
async def case_page(request: Request, app_state: TheAppState, case: str) -> Response:
    identity, service = await app_state.admit(request), app_state.service

    def page() -> Response:
        caller, record = identity.caller, service.access_control.case(identity.caller, case)
        report, events = record.report, service.store.events(case)
        followers, _ = listing.page(service.store.database, listing.Filter(leader=case, within=caller.namespaces), 100)
        return rendered(
            request,
            "case.html",
            identity,
            case=views.case_view(service, caller, record),
            report=report,
            drawn=html.drawn,
            events=[event for event in events if views.shows(service, caller, record, event)],
            last_event=events[-1].number if events else 0,
            ledger=views.ledger_of(service, caller, record),
            followers=followers,
            sees_all=service.access_control.sees_all_of(caller, record),
            has_model=bool(service.runtime.models or record.terms.model),
        )

    return await asyncio.to_thread(page)


@router.get("/cases/{case}/evidence/{key}")
async def evidence_page(
    request: Request, app_state: TheAppState, case: str, key: str, q: str = "", offset: int = 0
) -> Response:
    identity, service = await app_state.admit(request), app_state.service

    def page() -> Response:
        record = service.access_control.case(identity.caller, case)
        evidence, start = views.evidence_of(service, identity.caller, record, key), min(max(offset, 0), 10**9)
        facts = cited_facts(record.report.diagnosis) if record.report else ()
        lines = _lines(evidence, q, start)
        return rendered(
            request,
            "evidence.html",
            identity,
            record=record,
            evidence=evidence,
            quotes=[
                citation.quote for fact in facts for citation in fact.citations if citation.evidence == evidence.id
            ],
            lines=lines[:LINES_SHOWN],
            q=q,
            more=len(lines) > LINES_SHOWN and "?" + urlencode({"q": q, "offset": start + LINES_SHOWN}),
        )

    return await asyncio.to_thread(page)


def _lines(evidence: Evidence, search: str, offset: int) -> list[str]:
    matching = (line for line in evidence.lines() if search.lower() in line.lower())
    return list(islice(matching, offset, offset + LINES_SHOWN + 1))

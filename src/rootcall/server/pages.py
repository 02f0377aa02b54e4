"""What every web page shares: the templates, the static files, signing in and the error page."""

import asyncio
import hashlib
import json
import re
import time
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from rootcall.cases.authorisation import AbsentError
from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import cause_words
from rootcall.core.errors import RootcallError
from rootcall.core.report import Answer
from rootcall.core.times import MINUTE, clock, span
from rootcall.core.units import listed
from rootcall.core.zones import zone_named
from rootcall.render import html, wording
from rootcall.render.markup import Link
from rootcall.server.answers import answer_html, around_citations
from rootcall.server.citations import evidence_address
from rootcall.server.dependencies import AppState, TheAppState
from rootcall.server.identity import COOKIE, SESSION_SECONDS, Identity, UnknownCallerError
from rootcall.server.visitor import Visitor

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

# A macro that is imported sees only globals, so the visitor cannot be passed with a page's values.
_visitor: ContextVar[Visitor] = ContextVar("visitor")

router = APIRouter(include_in_schema=False)


def zoned(moment: float, zone: str) -> str:
    """Return a time in a zone that is not the reader's, such as a schedule's."""
    return "{0:%a} {0.day} {0:%b, %H:%M %Z}".format(datetime.fromtimestamp(moment, zone_named(zone)))


def ago(then: float) -> str:
    """Return an age in whole minutes, so that a live part does not change at every refresh."""
    minutes = (time.time() - then) // MINUTE
    return f"{span(minutes * MINUTE)} ago" if minutes > 0 else "just now"


def with_code(text: str) -> Markup:
    """Return one of rootcall's own messages, with what it has in backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def sentence(text: str) -> Markup:
    """Give a message a capital and a full stop. A name such as `k8s.scale` keeps its spelling."""
    text = text[0].upper() + text[1:] if text.partition(" ")[0].isalpha() else text
    return with_code(text if text.endswith((".", "?", "!")) else f"{text}.")


def as_html(answer: Answer) -> Markup:
    """Render an answer, with links to the evidence that it cited when it was given."""
    cited = {read.id for read in answer.evidence if _visitor.get().opens(answer.case, read.id)}
    return answer_html(answer.text, lambda key: evidence_address(answer.case, key) if key in cited else None)


@cache
def _assets() -> dict[str, bytes]:
    own = {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}
    return own | {"story.css": html.style_sheet()}


def _links_of(case: str) -> Link:
    return lambda key, fact: evidence_address(case, key, fact) if _visitor.get().opens(case, key) else None


@cache
def _templates() -> Environment:
    environment = html.environment([PackageLoader("rootcall.server")])
    environment.globals |= {
        "asset": lambda name: f"/static/{name}?v={hashlib.sha256(_assets()[name]).hexdigest()[:8]}",
        "may": lambda *what: _visitor.get().may(*what),
        "may_handle": lambda *what: _visitor.get().may_handle(*what),
        "health": lambda: _visitor.get().health,
        "most_bytes": lambda: _visitor.get().most_bytes,
        "opens": lambda *what: _visitor.get().opens(*what),
        "links_of": _links_of,
    }
    for function in (ago, around_citations, as_html, cause_words, clock, listed, span, sentence, with_code, zoned):
        environment.filters[function.__name__] = function
    environment.tests["holding_a_time"] = re.compile(r"\b\d\d:\d\d\b").search
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=2, ensure_ascii=False)
    return environment


def rendered(request: Request, template: str, identity: Identity | None, status: int = 200, **values: Any) -> Response:
    """Render a page. One that links to a case or to evidence reads the store, so render it in a thread."""
    token = _visitor.set(Visitor(request.app.state.app_state.service, identity.caller if identity else None))
    try:
        page = _templates().get_template(template).render(identity=identity, path=request.url.path, **values)
    finally:
        _visitor.reset(token)
    return HTMLResponse(wording.printable(page), status)


def is_page(request: Request) -> bool:
    """Return whether a person will see the reply. They may have followed a link into the API, as to an export."""
    for_programs = request.url.path.startswith(("/api/", "/external/", "/mcp", "/metrics", "/readyz"))
    navigated = request.headers.get("sec-fetch-dest") == "document"
    return (navigated or not for_programs) and "text/html" in request.headers.get("accept", "")


async def failure(request: Request, status: int, detail: str) -> Response:
    """Render an error inside the usual frame, with the navigation that its reader may use."""
    wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    if status == 401:
        return rendered(request, "login.html", None, 401, problem=None, next=wanted)
    identity, is_ours = getattr(request.state, "identity", None), status >= 500
    if identity is None and not is_ours:  # with the store away, asking it who this is would only wait again
        with suppress(RootcallError):
            identity = await request.app.state.app_state.identities.of(request)
    may_pass = (is_ours or status == 429) and request.method == "GET" and _OWN_PATH.fullmatch(wanted)
    values = {"again": may_pass and wanted, "case": not is_ours and request.path_params.get("case")}
    return await asyncio.to_thread(
        rendered, request, "failure.html", identity, status, detail=detail, code=status, **values
    )


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _assets():
        raise AbsentError("there is no such file")
    kind = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(_assets()[name], media_type=kind, headers={"Cache-Control": "max-age=31536000, immutable"})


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

"""What every web page shares: the templates, the static files, signing in and the error page."""

import asyncio
import hashlib
import json
import re
import time
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rootcall.cases.authorisation import AbsentError
from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import cause_words
from rootcall.core.times import clock, exact_iso, iso, span
from rootcall.core.units import plural, shortened
from rootcall.render import html, wording
from rootcall.server.dependencies import AppState, TheAppState
from rootcall.server.identity import COOKIE, SESSION_SECONDS, Identity, UnknownCallerError
from rootcall.server.visitor import Visitor

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_BRACKETED = re.compile(r"\[(e\d+(?:, e\d+)*)\]")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
# As page.js writes them.
_TIME_FORMATS = {
    "clock": "{0:%H:%M:%S}",
    "minute": "{0:%H:%M}",
    "day": "{0.day} {0:%b}",
    "full": "{0.day} {0:%b %Y, %H:%M:%S}",
}

# A macro that is imported sees only globals, so the visitor cannot be passed with a page's values.
_visitor: ContextVar[Visitor] = ContextVar("visitor")

router = APIRouter(include_in_schema=False)


def local(moment: float, form: str = "clock", zone: bool = False) -> Markup:
    """Return a `<time>` in UTC, which the page's script rewrites in the reader's zone."""
    text = _TIME_FORMATS[form].format(datetime.fromtimestamp(moment, UTC))
    element = Markup('<time datetime="{}" data-format="{}">{}</time>').format(iso(moment), form, text)
    return element + Markup(" <span data-zone>UTC</span>") if zone else element


@cache
def _assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}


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
        "asset": lambda name: f"/static/{name}?v={hashlib.sha256(_assets()[name]).hexdigest()[:8]}",
        "may": lambda *what: _visitor.get().may(*what),
        "may_handle": lambda *what: _visitor.get().may_handle(*what),
        "opens": lambda *what: _visitor.get().opens(*what),
        "wording": wording,
        "chart_size": (html.WIDTH, html.HEIGHT),
    }
    for function in (cause_words, clock, exact_iso, iso, local, span, plural, shortened):
        environment.filters[function.__name__] = function
    environment.filters["ago"] = lambda then: (
        "just now" if time.time() - then < 60 else f"{span(time.time() - then)} ago"
    )
    environment.filters["pretty"] = lambda value: json.dumps(value, indent=2, ensure_ascii=False)
    environment.filters["around_citations"] = lambda text: re.split(r"\b(e\d{1,6})\b", _BRACKETED.sub(r"\1", text))
    environment.tests["weblink"] = lambda url: bool(url) and url.startswith(("http://", "https://"))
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
    for_programs = request.url.path.startswith(("/api/", "/external/", "/mcp", "/metrics", "/readyz"))
    return not for_programs and "text/html" in request.headers.get("accept", "")


def failure(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return rendered(request, "login.html", None, 401, problem=None, next=wanted)
    return rendered(request, "failure.html", None, status, detail=detail, code=status)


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

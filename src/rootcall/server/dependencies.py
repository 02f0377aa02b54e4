"""What every route shares: the running service, authentication, and the parsing of JSON bodies."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from rootcall.app.service import Service
from rootcall.app.uploads import Uploads
from rootcall.core.access import Caller
from rootcall.core.errors import InputError
from rootcall.core.text import body_text, parsed_json
from rootcall.server.identity import CSRF_HEADER, Identities, Identity, UnknownCallerError
from rootcall.server.rates import Rates, TooFastError

WEBHOOK_FACTOR = 20  # a storm comes from one sender
FAILED_LOGINS_AUDITED = 0.1  # per second and address, so that bad tokens cannot fill the audit log
MAX_DEPTH = 64
POLL_SECONDS = 0.15


@dataclass
class AppState:
    service: Service
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the process is told to stop, so that streams and waits end."""

    def __post_init__(self) -> None:
        rate = self.service.settings.rate
        self.identities, self.uploads = Identities(self.service), Uploads(self.service)
        self._rates, self.webhook_rates, self._failed_login_rates = (
            Rates(rate),
            Rates(rate * WEBHOOK_FACTOR),
            Rates(FAILED_LOGINS_AUDITED),
        )

    async def identify(self, request: Request, *, lenient: bool = False) -> Identity:
        try:
            identity = await self.identities.of(request, lenient=lenient)
        except UnknownCallerError:
            if "authorization" in request.headers:
                await self.note_stranger(request)
            raise
        request.state.identity, request.state.caller = identity, identity.caller.name
        return identity

    async def admit(self, request: Request) -> Identity:
        identity = await self.identify(request)
        if request.method not in ("GET", "HEAD"):
            identity.check_csrf(request.headers.get(CSRF_HEADER))
        self.check_rate(identity)
        return identity

    def check_rate(self, identity: Identity) -> None:
        if not self._rates.allows(identity.caller.name, time.monotonic()):
            raise TooFastError(f"more than {self.service.settings.rate:g} requests a second (server.rate)")

    async def note_stranger(self, request: Request) -> None:
        address = request.client.host if request.client else "unknown"
        if self._failed_login_rates.allows(address, time.monotonic()):
            await asyncio.to_thread(
                self.service.store.audit.add, address, "access.unknown", path=request.url.path[:200]
            )

    async def waited(self, seconds: float, ready: Callable[[], object]) -> None:
        """Wait until `ready` returns true, the time is up, or the process stops."""
        until = time.monotonic() + seconds
        while not await asyncio.to_thread(ready) and time.monotonic() < until and not self.closing.is_set():  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)


class Problem(BaseModel):
    detail: str
    """One line that names the cause."""


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    meanings = {
        400: "The request is wrong",
        401: "No known token",
        403: "Not allowed",
        404: "Not found",
        409: "It cannot be done now",
        413: "The body is too large",
        422: "The request does not fit the schema",
        429: "Too many requests",
        503: "The backlog is full, or the database is unreachable; nothing was stored",
    }
    return {status: {"model": Problem, "description": meanings[status]} for status in statuses}


class _JsonRequest(Request):
    async def json(self) -> Any:
        """Parse the body with the same limits as a file."""
        value = parsed_json(body_text(await self.body(), self.headers), "the body")
        level = [value]
        for _ in range(MAX_DEPTH):
            level = [child for item in level if isinstance(item, dict | list) for child in _children(item)]
        if level:
            raise InputError(f"the body nests more than {MAX_DEPTH} deep")
        return value


def _children(item: dict[str, Any] | list[Any]) -> Any:
    return item.values() if isinstance(item, dict) else item


class _AuthenticatedRoute(APIRoute):
    """A route that authenticates the caller before it parses any of the request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def authenticated(request: Request) -> Response:
            await request.app.state.app_state.admit(request)
            # Only JSON is accepted, so ignore the content type. curl's default is that of a form.
            others = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
            request.scope["headers"] = [*others, (b"content-type", b"application/json")]
            request = _JsonRequest(request.scope, request.receive)
            if self.body_field and await request.body():
                await request.json()  # FastAPI would hide the reason
            return await handle(request)

        return authenticated


def api_router(tag: str, prefix: str = "/api/v1") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_AuthenticatedRoute,
        dependencies=[BEARER],
        responses=problems(400, 401, 403, 404, 413, 422, 429, 503),
    )


async def _app_state(request: Request) -> AppState:
    app_state: AppState = request.app.state.app_state
    return app_state


async def _service(request: Request) -> Service:
    return (await _app_state(request)).service


async def _caller(request: Request) -> Caller:
    identity: Identity = request.state.identity
    return identity.caller


BEARER = Depends(HTTPBearer(auto_error=False, scheme_name="token"))  # only for OpenAPI
TheAppState = Annotated[AppState, Depends(_app_state)]
TheService = Annotated[Service, Depends(_service)]
Who = Annotated[Caller, Depends(_caller)]


def needs(action: str) -> Any:
    """Return a dependency that checks a permission, so that a refusal comes before any error in the body."""

    def permitted(service: TheService, caller: Who) -> None:
        service.access_control.permit(caller, action)

    return Depends(permitted)

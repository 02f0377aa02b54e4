"""Middleware that limits a request's body, adds security headers to the reply, and records logs and metrics."""

import logging
import time
from functools import cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rootcall.app.metrics import Metrics

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_RAW_HEADERS = Headers(HEADERS).raw
_METHODS = ("GET", "POST", "PUT", "DELETE", "HEAD")

log = logging.getLogger(__name__)


class Middleware:
    def __init__(self, app: ASGIApp, max_body: int, metrics: Metrics) -> None:
        self._app, self._max_body = app, max_body
        self._series = cache(
            lambda method, route, status: (
                metrics.requests.labels(method, route, status),
                metrics.latency.labels(route),
            )
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, received = time.perf_counter(), 0
        declared = Headers(scope=scope).get("content-length", "")

        async def receive_limited() -> Message:
            nonlocal received
            if declared.isdecimal() and int(declared) > self._max_body:
                raise self._too_large()
            message = await receive()
            if (received := received + len(message.get("body", b""))) > self._max_body:
                raise self._too_large()
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                names = {name for name, _ in own}
                message["headers"] = own + [header for header in _RAW_HEADERS if header[0] not in names]
                self._record(scope, message["status"], time.perf_counter() - began)
            await send(message)

        return await self._app(scope, receive_limited, send_with_headers)

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the body is over the limit of {self._max_body:,} bytes (server.max_body)")

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        requests, latency = self._series(method, route, status)
        requests.inc()
        latency.observe(seconds)
        if status >= 400:  # the query is left out: a sign-in link has a token in it
            about = {"method": method, "path": scope["path"][:200], "status": status}
            log.info("a request was refused", extra=about | {"caller": scope.get("state", {}).get("caller")})

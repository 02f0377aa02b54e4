"""A route for each source that takes webhooks."""

import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from rootcall.app.service import path_of
from rootcall.cases.limits import FullError
from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.plugin import Source, Webhook
from rootcall.server.dependencies import BEARER, AppState, TheAppState, problems
from rootcall.server.identity import CSRF_HEADER
from rootcall.server.streams import frame, streamed

_ANY_JSON: dict[str, Any] = {"content": {"application/json": {"schema": {}}}}
_STORED = {"description": "Stored; the work follows", **_ANY_JSON}


class _PlainRoute(APIRoute):
    """A route that calls its endpoint with the request, and so skips FastAPI's dependencies and validation."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] in (self.methods or ()):
            response = await self.endpoint(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await super().handle(scope, receive, send)


def add_routes(router: APIRouter, sources: Iterable[Source]) -> None:
    """Add the routes to the application's own router. Matching an included one costs more than reading an alert."""
    add_route = partial(
        router.add_api_route, tags=["webhooks"], responses={202: _STORED, **problems(400, 401, 403, 404, 413, 503)}
    )
    add_route("/api/model", list_models, dependencies=[BEARER])
    for source in sources:
        for method in ("POST", "PUT") if source.receive else ():
            add_route(
                path_of(source),
                _handler(source),
                methods=[method],
                route_class_override=_PlainRoute,
                name=f"receive_{source.name}",
                description=f"The webhook of {source.name}."
                + (" It is signed, and needs no token." if source.signed else ""),
                include_in_schema=method == "POST",
                openapi_extra={
                    "requestBody": {"required": True, **_ANY_JSON},
                    "security": [] if source.signed else [{"token": []}],
                },
            )


async def list_models(request: Request, app_state: TheAppState) -> dict[str, list[str]]:
    """List the configured models, in the form that HolmesGPT's clients expect."""
    await app_state.identify(request, lenient=True)
    service = app_state.service
    return {
        "model_name": list(dict.fromkeys([*service.config.models, *(model.name for model in service.runtime.models)]))
    }


def _handler(source: Source) -> Callable[[Request], Awaitable[Response]]:
    signer = Caller(name=source.name, role=AccessRole.OPERATOR)

    async def receive(request: Request) -> Response:
        assert source.receive is not None
        app_state: AppState = request.app.state.app_state
        caller = signer
        if not source.signed:
            identity = await app_state.identify(request, lenient=True)
            identity.check_csrf(request.headers.get(CSRF_HEADER))
            await app_state.service.access_control.require(caller := identity.caller, "case.start")
            if not app_state.webhook_rates.allows(caller.name, time.monotonic()):
                raise FullError("webhooks are coming too fast (server.rate)")  # Alertmanager never retries a 429
        query = dict(request.query_params) if request.scope["query_string"] else {}
        headers = dict(reversed(request.headers.items()))  # the first of each name counts
        webhook = Webhook(body=await request.body(), headers=headers, query=query, caller=caller)
        try:
            answer = await source.receive(webhook, app_state.service.inbox)
        except RefusedError:
            if source.signed:
                await app_state.note_stranger(request)
            raise
        if answer.events:
            return streamed(frame(name, data) async for name, data in answer.events)
        return Response(status_code=answer.status) if answer.body is None else JSONResponse(answer.body, answer.status)

    return receive

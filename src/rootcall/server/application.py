"""Builds the FastAPI application, and maps errors to HTTP statuses."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from rootcall.app.metrics import Metrics
from rootcall.cases.authorisation import AbsentError
from rootcall.cases.limits import FullError
from rootcall.core.access import RefusedError
from rootcall.core.errors import BackendError, InputError, RootcallError
from rootcall.core.values import problems_in
from rootcall.server import (
    access_routes,
    approval_routes,
    case_pages,
    case_routes,
    change_routes,
    evidence_pages,
    external_routes,
    list_pages,
    operation_routes,
    pages,
    proposal_routes,
    review_routes,
    source_routes,
    system,
    upload_page,
    watching,
)
from rootcall.server.dependencies import AppState, Problem
from rootcall.server.identity import UnknownCallerError
from rootcall.server.mcp_route import McpRoute
from rootcall.server.middleware import HEADERS, Middleware
from rootcall.server.rates import TooFastError
from rootcall.store import StoreError

# The first match wins.
_STATUSES: tuple[tuple[type[Exception], int], ...] = (
    (AbsentError, 404),
    (InputError, 400),
    (ClientDisconnect, 400),
    (UnknownCallerError, 401),
    (RefusedError, 403),
    (TooFastError, 429),
    (FullError, 503),
    (StoreError, 503),
    (BackendError, 503),
    (RootcallError, 409),
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}

log = logging.getLogger(__name__)


def application(app_state: AppState, metrics: Metrics, *, all_routes: bool = True) -> FastAPI:
    """Build the application. Without `all_routes` it serves only health checks and metrics, as a worker does."""
    app = FastAPI(
        title="rootcall",
        version=version("rootcall"),
        summary="An on-call investigator: it names what broke and shows evidence that you can check.",
        openapi_url="/openapi.json" if all_routes else None,
        docs_url=None,  # those pages load scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.app_state, app.state.metrics = app_state, metrics
    if all_routes:
        source_routes.add_routes(app.router, app_state.service.sources)  # first, since a storm comes through them
    app.include_router(operation_routes.router)
    if all_routes:
        for module in (case_routes, approval_routes, proposal_routes, access_routes, external_routes, watching):
            app.include_router(module.router)
        app.include_router(change_routes.router)
        for module in (pages, list_pages, case_pages, evidence_pages, upload_page):
            app.include_router(module.router)
        for router in (watching.page, review_routes.router, review_routes.page, system.router, system.page):
            app.include_router(router)
        app.router.routes.append(Route("/mcp", McpRoute()))
    for kind in (RootcallError, ClientDisconnect, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)
    app.add_exception_handler(Exception, _bug_response)
    app.add_middleware(Middleware, max_body=app_state.service.settings.max_body, metrics=metrics)
    return app


async def _bug_response(request: Request, _error: Exception) -> Response:
    """Answer for an unexpected error, which is then raised again and logged. No middleware sees this reply."""
    detail = "the server's log has the details"
    if not pages.is_page(request):
        return JSONResponse({"detail": f"rootcall met a bug of its own; {detail}"}, 500, HEADERS)
    response = await pages.failure(request, 500, detail)
    response.headers.update(HEADERS)
    return response


async def _error_response(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, RequestValidationError):
        details = [{**problem, "loc": problem["loc"][1:] or problem["loc"]} for problem in error.errors()]
        body = getattr(request.scope.get("route"), "body_field", None)
        status, detail = 422, problems_in(details, body.field_info.annotation if body else Problem)
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    else:
        status, detail = next(status for kind, status in _STATUSES if isinstance(error, kind)), str(error)
    if isinstance(error, StoreError):  # its text names the database, and the caller may be anyone
        log.warning("%s", error)
        detail = "the store is not available; try again"
    detail = request.app.state.app_state.service.runtime.redactor.text(detail)
    if pages.is_page(request):
        return await pages.failure(request, status, detail)
    return JSONResponse({"detail": detail}, status, headers or _HEADERS.get(status))

"""The page that lists and searches cases."""

import asyncio
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from rootcall.core.diagnosis import Outcome
from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.server import views
from rootcall.server.dependencies import TheAppState
from rootcall.server.pages import rendered
from rootcall.store import listing

CASES_SHOWN = 40

router = APIRouter(include_in_schema=False)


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

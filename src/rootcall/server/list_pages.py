"""The page that lists and searches cases."""

import asyncio
import re
import time

from fastapi import APIRouter, Request, Response

from rootcall.server import views
from rootcall.server.dependencies import TheAppState
from rootcall.server.list_filters import CHOICES, Filters
from rootcall.server.pages import rendered
from rootcall.store import listing, search

CASES_SHOWN = 40

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/cases")
async def cases(request: Request, app_state: TheAppState) -> Response:
    identity, service = await app_state.admit(request), app_state.service
    caller, filters = identity.caller, Filters.of(request.query_params)

    def page() -> Response:
        service.access_control.permit(caller, "case.list")
        wanted = filters.wanted(caller.namespaces)
        items, following = listing.page(service.store.database, wanted, CASES_SHOWN, filters.asked.get("cursor"))
        words = sorted(search.words_in(wanted.search), key=len, reverse=True)
        return rendered(
            request,
            "cases.html",
            identity,
            items=[item for item in items if not service.access_control.refusal(caller, "case.read", item.namespace)],
            filters=filters,
            choices=CHOICES,
            marked=re.compile(f"({'|'.join(map(re.escape, words))})").split,
            older=following,
            now=time.time(),
            approvals=views.waiting_calls(service, caller),
            origin=service.runtime.url or str(request.base_url).rstrip("/"),
        )

    return await asyncio.to_thread(page)

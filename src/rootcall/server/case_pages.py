"""The page of one case."""

import asyncio

from fastapi import APIRouter, Request, Response

from rootcall.render import html
from rootcall.server import views
from rootcall.server.dependencies import TheAppState
from rootcall.server.pages import rendered
from rootcall.store import listing

router = APIRouter(include_in_schema=False)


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

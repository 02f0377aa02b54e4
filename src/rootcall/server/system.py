"""API routes and the web page for the system: its map, the health of each connection, and what cannot be seen."""

import asyncio
import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from rootcall.app.health import ASKED, LEFT_OPEN, OPENED, SystemStatus
from rootcall.core.signal import SignalKind
from rootcall.core.system import System
from rootcall.core.values import Strict
from rootcall.remedy.drafting import halted_by
from rootcall.render.system import edge_rows, entity_row
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router
from rootcall.server.pages import rendered
from rootcall.store import listing

PAGE_WAIT = 1.0  # seconds, so that a page whose sources are quick opens complete
_CITED = re.compile(r" \[e\d+\]")  # the map's evidence is not kept

router = api_router("system")
page = APIRouter(include_in_schema=False)


class Check(Strict):
    models: bool = Field(False, description="Try the models instead, which costs a few tokens")


@router.get("/system")
async def read_system(
    service: TheService,
    caller: Who,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for what is being read")] = 0,
) -> SystemStatus:
    """Return each connection's health, the map and its coverage. What is too old is read again in the background."""
    await service.access_control.require(caller, "system.read")
    service.health.refresh(OPENED)
    return await service.health.status(wait)


@router.post("/system/check", status_code=202)
async def check_system(service: TheService, caller: Who, check: Check | None = None) -> SystemStatus:
    """Try every connection and read the map again, unless that was done in the last few seconds."""
    await service.access_control.require(caller, "system.check")
    of_models = bool(check and check.models)
    await asyncio.to_thread(service.store.audit.add, caller.name, "system.checked", models=of_models)
    if of_models:
        service.health.try_models()
    else:
        service.health.refresh(ASKED)
    return await service.health.status()


@page.get("/system")
async def system_page(request: Request, app_state: TheAppState, around: str = "") -> Response:
    identity, service = await app_state.admit(request), app_state.service
    await service.access_control.require(identity.caller, "system.read")
    is_refresh = "x-refresh" in request.headers
    service.health.refresh(LEFT_OPEN if is_refresh else OPENED)
    status = await service.health.status(0 if is_refresh else PAGE_WAIT)

    def render() -> Response:
        alerts, _ = listing.page(service.store.database, listing.Filter(kind=SignalKind.ALERT), 1)
        system = status.survey.map if status.survey else None
        return rendered(
            request,
            "system.html",
            identity,
            state=status,
            around=around,
            entities=[entity_row(entity) for entity in system.entities] if system else [],
            edges=_edges(system) if system else [],
            last_alert=alerts[0].created if alerts else None,
            halted_by=halted_by(service.store),
            origin=service.runtime.url or str(request.base_url).rstrip("/"),
        )

    return await asyncio.to_thread(render)


def _edges(system: System) -> list[list[str]]:
    return [[*ends, _CITED.sub("", evidence)] for *ends, evidence in edge_rows(system)]

"""API routes and the web page for watchers and schedules. They read the store, so any process can answer."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from rootcall.app.service import Service
from rootcall.app.watching import LONGEST_REASON
from rootcall.core.access import Caller
from rootcall.core.values import Strict
from rootcall.core.watching import Notification, ScheduleStatus, WatcherStatus
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router
from rootcall.server.pages import rendered
from rootcall.server.views import OVERDUE
from rootcall.watch.supervisor import WatchStatus

NOTIFICATIONS_SHOWN = 30

router = api_router("watching")
page = APIRouter(include_in_schema=False)


class WatcherPage(BaseModel):
    items: list[WatcherStatus]


class NotificationPage(BaseModel):
    items: list[Notification]


class SchedulePage(BaseModel):
    items: list[ScheduleStatus]


class Why(Strict):
    reason: str = Field("", max_length=LONGEST_REASON)


class Asked(BaseModel):
    name: str


def _status(service: Service, caller: Caller, notifications: int = 0) -> WatchStatus:
    service.access_control.permit(caller, "watch.read")
    return service.supervisor.board(notifications)


@router.get("/watchers")
def list_watchers(service: TheService, caller: Who) -> WatcherPage:
    """List each watcher's state, with its reason and its history."""
    return WatcherPage(items=[*_status(service, caller).watchers])


@router.get("/notifications")
def list_notifications(
    service: TheService, caller: Who, limit: Annotated[int, Query(ge=1, le=500)] = 50
) -> NotificationPage:
    """List what watchers have sent, newest first. The snapshots are evidence of the case named in `look`."""
    return NotificationPage(items=[*_status(service, caller, limit).notifications])


@router.get("/schedules")
def list_schedules(service: TheService, caller: Who) -> SchedulePage:
    """List each schedule's next tick and its latest runs."""
    return SchedulePage(items=[*_status(service, caller).schedules])


@router.post("/watchers/{name}/run", status_code=202)
def run_watcher(name: str, service: TheService, caller: Who, why: Why | None = None) -> Asked:
    """Make a watcher run its check within a few seconds. It reports without waiting for a streak."""
    service.access_control.permit(caller, "watch.run")
    service.supervisor.ask(service.supervisor.watchers, name, (why and why.reason) or f"{caller.name} asked for a look")
    service.store.audit.add(caller.name, "watcher.asked", watcher=name)
    return Asked(name=name)


@router.post("/schedules/{name}/run", status_code=202)
def run_schedule(name: str, service: TheService, caller: Who) -> Asked:
    """Make a schedule run within a few seconds, whatever its trigger says."""
    service.access_control.permit(caller, "watch.run")
    service.supervisor.ask(service.supervisor.schedulers, name, f"{caller.name} asked for a run")
    service.store.audit.add(caller.name, "schedule.asked", schedule=name)
    return Asked(name=name)


@page.get("/watch")
async def watch_page(request: Request, app_state: TheAppState) -> Response:
    identity = await app_state.admit(request)
    board = await asyncio.to_thread(_status, app_state.service, identity.caller, NOTIFICATIONS_SHOWN)
    return await asyncio.to_thread(rendered, request, "watch.html", identity, board=board, late=time.time() - OVERDUE)

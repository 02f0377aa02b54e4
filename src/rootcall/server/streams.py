"""Server-sent events. They are read from the store, so any process can serve any case's."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from fastapi.responses import StreamingResponse

from rootcall.core.access import Caller
from rootcall.core.events import Event, EventKind
from rootcall.core.report import CaseStatus
from rootcall.core.times import MINUTE
from rootcall.server import views
from rootcall.server.door import POLL_SECONDS, Door
from rootcall.store import CaseRecord, StoreError
from rootcall.store.jobs import Jobs

KEEP_ALIVE_SECONDS = 15.0
IDLE_POLL_SECONDS = 1.0
LONGEST_FOLLOW = 10 * MINUTE  # a client then reconnects, and so has its token checked again


def streamed(frames: AsyncIterator[str]) -> StreamingResponse:
    return StreamingResponse(frames, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


def frame(name: str, data: Any, number: int | None = None) -> str:
    return ("" if number is None else f"id: {number}\n") + f"event: {name}\ndata: {json.dumps(data)}\n\n"


async def case_events(
    door: Door, caller: Caller, record: CaseRecord, after: int, *, follow: bool
) -> AsyncIterator[str]:
    service, jobs = door.service, Jobs(door.service.store.database)

    def look() -> tuple[bool, list[Event]]:
        # In this order, so that the events are all there once the case is seen to be at rest.
        busy = service.store.status(record.id) is CaseStatus.OPEN or jobs.owed(record.id)
        return busy, service.store.events(record.id, after)

    def framed(event: Event) -> str:
        data = event.model_dump(mode="json")
        if event.kind is EventKind.CLOSED:
            data["case"] = views.case_view(service, caller, service.store.case(record.id)).model_dump(mode="json")
        return frame(event.kind, data, event.number)

    began = spoke = time.monotonic()
    yield "retry: 1000\n\n"
    while not door.closing.is_set():
        try:
            busy, events = await asyncio.to_thread(look)
            for event in events:
                if views.shows(service, caller, record, event):
                    yield await asyncio.to_thread(framed, event)
                after = event.number
        except StoreError:
            busy = True  # the database may come back
        if not (busy or (follow and time.monotonic() - began < LONGEST_FOLLOW)):
            return
        if time.monotonic() - spoke > KEEP_ALIVE_SECONDS:
            spoke = time.monotonic()
            yield ": still here\n\n"
        await asyncio.sleep(POLL_SECONDS if busy else IDLE_POLL_SECONDS)

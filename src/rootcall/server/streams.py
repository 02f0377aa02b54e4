"""Server-sent events. They are read from the store, so any process can serve any case's."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent

from rootcall.core.access import Caller
from rootcall.core.events import Event, EventKind
from rootcall.core.report import CaseStatus
from rootcall.core.times import MINUTE
from rootcall.server import views
from rootcall.server.dependencies import POLL_SECONDS, AppState
from rootcall.store import CaseRecord, StoreError
from rootcall.store.questions import Questions

IDLE_POLL_SECONDS = 1.0
LONGEST_FOLLOW = 10 * MINUTE  # a client then reconnects, and so has its token checked again
LINE_END = "\n"  # clients that split a stream by hand expect no carriage return


def streamed(frames: AsyncIterator[ServerSentEvent]) -> EventSourceResponse:
    return EventSourceResponse(frames, sep=LINE_END)


def frame(name: str, data: Any, number: int | None = None) -> ServerSentEvent:
    return ServerSentEvent(json.dumps(data), event=name, id=None if number is None else str(number), sep=LINE_END)


async def case_events(
    app_state: AppState, caller: Caller, record: CaseRecord, after: int, *, follow: bool
) -> AsyncIterator[ServerSentEvent]:
    service, questions = app_state.service, Questions(app_state.service.store.database)

    def poll() -> tuple[bool, list[Event]]:
        # Read the status first, so that no event is missed when the case has just finished.
        busy = service.store.status(record.id) is CaseStatus.OPEN or bool(questions.waiting(record.id))
        return busy, service.store.events(record.id, after)

    def frame_of(event: Event) -> ServerSentEvent:
        data = event.model_dump(mode="json")
        if event.kind is EventKind.CLOSED:
            data["case"] = views.case_view(service, caller, service.store.case(record.id)).model_dump(mode="json")
        return frame(event.kind, data, event.number)

    began = time.monotonic()
    yield ServerSentEvent(retry=1000, sep=LINE_END)
    while not app_state.closing.is_set():
        try:
            busy, events = await asyncio.to_thread(poll)
            for event in events:
                if views.shows(service, caller, record, event):
                    yield await asyncio.to_thread(frame_of, event)
                after = event.number
        except StoreError:
            busy = True  # the database may come back
        if not (busy or (follow and time.monotonic() - began < LONGEST_FOLLOW)):
            return
        await asyncio.sleep(POLL_SECONDS if busy else IDLE_POLL_SECONDS)

"""Takes the files that are dropped on the list of cases, and opens a case on them."""

import asyncio
from pathlib import PurePosixPath

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.background import BackgroundTask
from starlette.datastructures import UploadFile

from rootcall.core.errors import InputError
from rootcall.server.dependencies import TheAppState
from rootcall.server.identity import CSRF_HEADER

MOST_FILES = 100
MOST_FIELDS = 10
LONGEST_NAME = 200  # characters
FIRST_ANSWER_SECONDS = 20.0  # that the reply waits for triage, since a page with no script does not fill itself in

router = APIRouter(include_in_schema=False)


@router.post("/upload")
async def upload(request: Request, app_state: TheAppState) -> Response:
    identity, service = await app_state.identify(request), app_state.service
    app_state.check_rate(identity)
    await service.access_control.require(identity.caller, "case.start")
    async with request.form(max_files=MOST_FILES, max_fields=MOST_FIELDS) as form:
        fields = {name: value.strip() for name, value in form.items() if isinstance(value, str)}
        identity.check_csrf(request.headers.get(CSRF_HEADER) or fields.get("csrf"))
        sent = [part for _, part in form.multi_items() if isinstance(part, UploadFile) and part.filename]
        if not sent:
            raise InputError("choose at least one file")
        files = [(_name_of(part), part.file) for part in sent]
        case, work = await app_state.uploads.start(
            files, identity.caller, fields.get("text") or None, fields.get("namespace") or None
        )
    await app_state.waited(FIRST_ANSWER_SECONDS, lambda: work.done() or service.store.case(case).report)
    return RedirectResponse(f"/cases/{case}", 303, background=BackgroundTask(_finished, work))


def _name_of(part: UploadFile) -> str:
    """Return a file's name without its folders. It is only ever shown, and never opened."""
    name = PurePosixPath((part.filename or "").replace("\\", "/")).name[-LONGEST_NAME:]
    return "".join(filter(str.isprintable, name)) if name not in ("", "-", "..") else "file"


async def _finished(work: "asyncio.Task[None]") -> None:
    """Keep the request open for as long as its case, so that a server that stops waits for it, and then cancels it."""
    try:
        await asyncio.wait([work])
    finally:
        work.cancel()
        await asyncio.wait([work])

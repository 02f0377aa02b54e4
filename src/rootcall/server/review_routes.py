"""How often rootcall has been right, as a page and in the API, and the reviewed cases as a labelled folder."""

import asyncio
import shutil
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from rootcall.app.accuracy import FEWEST_FOR_SHARE, Accuracy, MayRead, accuracy, reviewed_cases
from rootcall.app.grading import CONFIDENT
from rootcall.app.labelling import export_labelled, has_label
from rootcall.app.service import Service
from rootcall.core.access import Caller
from rootcall.core.errors import InputError
from rootcall.core.times import DAY, iso, parse_time
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router
from rootcall.server.pages import rendered
from rootcall.store import CaseRecord
from rootcall.store.listing import Filter

MOST_DOWNLOADED = 200  # cases, which are exported while the request waits
PERIODS = {"30": "30 days", "90": "90 days", "365": "A year", "": "All time"}
FOLDER = "reviewed-cases"

router = api_router("reviews")
page = APIRouter(include_in_schema=False)
Since = Annotated[str | None, Query(description="Only cases opened since this time, like now-90d")]


@router.get("/accuracy")
def get_accuracy(service: TheService, caller: Who, since: Since = None, namespace: str | None = None) -> Accuracy:
    """Return how often people have found the answers right, among the cases that the caller may read."""
    return accuracy(service.store.database, *_visible(service, caller, since, namespace))


@router.get("/accuracy/export", response_class=FileResponse, responses={200: {"content": {"application/zip": {}}}})
def export_reviewed(service: TheService, caller: Who, since: Since = None, namespace: str | None = None) -> Response:
    """Export the confirmed and corrected cases as a zipped folder that `rootcall bench` scores."""
    store = service.store
    records: list[CaseRecord] = []
    left_out = {}
    for case in reviewed_cases(store.database, *_visible(service, caller, since, namespace)):
        if len(records) == MOST_DOWNLOADED:
            left_out[case.id] = f"a download holds {MOST_DOWNLOADED} cases; `rootcall accuracy --export` has no limit"
        elif service.access_control.sees_all_of(caller, record := store.case(case.id)):
            records.append(record)
        else:
            left_out[case.id] = "it may hold evidence from namespaces that you cannot see"
    scratch = Path(tempfile.mkdtemp(prefix="rootcall-"))
    try:
        exported = export_labelled(store, records, scratch / FOLDER, service.runtime.causes, left_out)
        with zipfile.ZipFile(archive := scratch / f"{FOLDER}.zip", "x") as zipped:
            for file in sorted((scratch / FOLDER).iterdir()):
                zipped.write(file, file.relative_to(scratch))
        for case_id in exported.cases:
            store.audit.add(caller.name, "case.exported", case_id, format="labelled")
    except BaseException:
        shutil.rmtree(scratch)
        raise
    return FileResponse(archive, filename=archive.name, background=BackgroundTask(shutil.rmtree, scratch))


@page.get("/accuracy")
async def accuracy_page(request: Request, app_state: TheAppState, days: str = "") -> Response:
    identity, service = await app_state.admit(request), app_state.service
    if days not in PERIODS:
        raise InputError(f"'days' must be one of {', '.join(filter(None, PERIODS))}")
    # From midnight, so that a link to the list, which filters by date, shows the cases that are counted here.
    since = iso(time.time() - int(days) * DAY)[:10] if days else None

    def render() -> Response:
        caller, store = identity.caller, service.store
        visible = _visible(service, caller, since, None)
        records = (store.case(case.id) for case in reviewed_cases(store.database, *visible)[:MOST_DOWNLOADED])
        return rendered(
            request,
            "accuracy.html",
            identity,
            figures=accuracy(store.database, *visible),
            exportable=any(service.access_control.sees_all_of(caller, one) and has_label(one) for one in records),
            periods=PERIODS,
            days=days,
            now=time.time(),
            since=since,
            fewest=FEWEST_FOR_SHARE,
            confident=CONFIDENT,
        )

    return await asyncio.to_thread(render)


def _visible(service: Service, caller: Caller, since: str | None, namespace: str | None) -> tuple[Filter, MayRead]:
    """Return the cases that are asked for, and whether the caller may read those of a namespace."""
    service.access_control.permit(caller, "case.list")
    start = parse_time(since, time.time()) if since else None
    wanted = Filter(since=start, namespace=namespace, within=caller.namespaces)
    return wanted, lambda its_namespace: not service.access_control.refusal(caller, "case.read", its_namespace)

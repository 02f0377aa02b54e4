"""API routes for changes. Pipelines record what they did, and later cases use it."""

import time
from typing import Annotated

from fastapi import Body, Query
from pydantic import BaseModel, Field, SkipValidation

from rootcall.cases.changes import SentChange, read_sent, window_of
from rootcall.core.access import Caller
from rootcall.core.changes import ChangeRecord
from rootcall.core.errors import InputError
from rootcall.server.dependencies import TheService, Who, api_router, needs

router = api_router("changes")


class ChangePage(BaseModel):
    items: list[ChangeRecord]


class Receipt(ChangePage):
    recorded: int = Field(description="How many were new; the rest had been recorded already")


@router.post("/changes", status_code=201, dependencies=[needs("change.record")])
def record_changes(
    body: Annotated[SkipValidation[SentChange | list[SentChange]], Body()], service: TheService, caller: Who
) -> Receipt:
    """Record one change or a list of them. A change that is sent again is stored only once."""
    records = [_with_namespace(record, caller) for record in read_sent(body, service.runtime.redactor, time.time())]
    for namespace in dict.fromkeys(record.namespace for record in records):
        service.access_control.permit(caller, "change.record", namespace)
    return Receipt(items=records, recorded=service.store.changes.add(records, caller.name))


def _with_namespace(record: ChangeRecord, caller: Caller) -> ChangeRecord:
    """Fill in a confined caller's namespace, since a change without one would apply to every namespace."""
    if record.namespace or caller.namespaces is None:
        return record
    if len(caller.namespaces) != 1:
        raise InputError(f"{caller.name} is confined to {', '.join(caller.namespaces)}; give each change a namespace")
    return record.model_copy(update={"namespace": caller.namespaces[0]})


@router.get("/changes")
def list_changes(
    service: TheService,
    caller: Who,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    component: Annotated[str, Query(max_length=253, description="Any part of its name")] = "",
    namespace: Annotated[str | None, Query(max_length=253)] = None,
    since: Annotated[str | None, Query(description="A time, like now-2h")] = None,
    until: Annotated[str | None, Query(description="A time; the last item's gives the next page")] = None,
) -> ChangePage:
    """List changes, newest first. Each deploy has the version and the commit that it replaced."""
    service.access_control.permit(caller, "change.list", namespace)
    namespaces = [namespace] if namespace else caller.namespaces
    found = service.store.changes.between(window_of(since, until, time.time()), limit, namespaces, component)
    return ChangePage(items=found[::-1])

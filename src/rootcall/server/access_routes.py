"""API routes for tokens and the audit log."""

import time
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from rootcall.app.server_settings import Grant
from rootcall.cases.authorisation import AbsentError
from rootcall.core.access import Caller
from rootcall.core.times import parse_time
from rootcall.server.dependencies import TheService, Who, api_router, needs
from rootcall.server.request_schemas import Body
from rootcall.store.audit import AuditEntry
from rootcall.store.tokens import NAME, Tokens

router = api_router("access")


class NewToken(Grant, Body):
    name: str = Field(pattern=f"^{NAME}$")


class MadeToken(Caller):
    token: str = Field(description="Shown this once")


class TokenPage(BaseModel):
    items: list[Caller]


class AuditPage(BaseModel):
    items: list[AuditEntry]
    next: int | None = Field(description="Give it as `cursor` for the next page")


@router.get("/me")
async def who_am_i(caller: Who) -> Caller:
    """Return the caller's name, role and namespaces."""
    return caller


@router.get("/tokens")
def list_tokens(service: TheService, caller: Who) -> TokenPage:
    """List the stored tokens. Those in the configuration and the environment are not included."""
    service.access_control.permit(caller, "token.manage")
    return TokenPage(items=Tokens(service.store.database).holders())


@router.post("/tokens", status_code=201, dependencies=[needs("token.manage")])
def create_token(body: NewToken, service: TheService, caller: Who) -> MadeToken:
    """Create a token. Only its hash is stored."""
    holder = body.to(body.name)
    return MadeToken(**dict(holder), token=Tokens(service.store.database).create(holder, caller.name))


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(name: str, service: TheService, caller: Who) -> None:
    """Revoke a token at once, and sign out every browser that signed in with it."""
    service.access_control.permit(caller, "token.manage")
    if not Tokens(service.store.database).revoke(name, caller.name):
        raise AbsentError("there is no stored token of that name")


@router.get("/audit")
def read_audit(
    service: TheService,
    caller: Who,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    who: str | None = None,
    action: Annotated[str | None, Query(description="Its start, like `proposal`")] = None,
    case: str | None = None,
    since: Annotated[str | None, Query(description="Like now-1d")] = None,
) -> AuditPage:
    """List the audit log, newest first."""
    service.access_control.permit(caller, "audit.read")
    after = parse_time(since, time.time()) if since else None
    found = service.store.audit.entries(limit + 1, before=cursor, who=who, action=action, case=case, since=after)
    return AuditPage(items=found[:limit], next=found[limit - 1].id if len(found) > limit else None)

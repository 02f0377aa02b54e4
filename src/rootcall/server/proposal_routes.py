"""API routes for proposed fixes: list, preview, approve, reject, and halt all actions."""

import asyncio
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from rootcall.cases import fixes
from rootcall.core.remedy import ProposalStatus
from rootcall.remedy import decisions, drafting
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router
from rootcall.server.views import ProposalView

router = api_router("fixes")


class ProposalPage(BaseModel):
    items: list[ProposalView]
    next: float | None = Field(description="Give it as `cursor` for the next page")


class Switch(BaseModel):
    halted_by: str | None


@router.get("/proposals")
def list_proposals(
    service: TheService,
    caller: Who,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[float | None, Query(ge=0, le=1e12)] = None,
    status: ProposalStatus | None = None,
) -> ProposalPage:
    """List proposals, newest first."""
    service.access_control.permit(caller, "case.list")
    found = decisions.listing(service.store, caller, limit + 1, status=status, before=cursor)
    following = found[limit - 1].proposal.created if len(found) > limit else None
    return ProposalPage(items=[ProposalView.of(entry, service) for entry in found[:limit]], next=following)


@router.get("/proposals/{token}")
async def get_proposal(
    token: str,
    app_state: TheAppState,
    caller: Who,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for an approved one's verdict")] = 0,
) -> ProposalView:
    """Return one proposal, with its verdict once it has one."""
    store = app_state.service.store
    await asyncio.to_thread(app_state.service.access_control.proposal, caller, token, "case.read")
    await app_state.waited(wait, lambda: not decisions.find(store, token).unfinished)
    return ProposalView.of(await asyncio.to_thread(decisions.find, store, token), app_state.service)


@router.post("/proposals/{token}/dry-run")
async def preview_proposal(token: str, service: TheService, caller: Who) -> dict[str, str]:
    """Check a proposal against the live system. This changes nothing, and the token stays valid."""
    await asyncio.to_thread(service.access_control.proposal, caller, token, "proposal.preview")
    return {"result": await decisions.dry_run(service.runtime, token, caller)}


@router.post("/proposals/{token}/propose-again", status_code=201)
async def propose_again(token: str, service: TheService, caller: Who) -> ProposalView:
    """Plan a rejected, expired or withdrawn fix again, under a new token."""
    await asyncio.to_thread(service.access_control.proposal, caller, token, "proposal.renew")
    return ProposalView(**dict(await fixes.propose_again(service.runtime, token, caller)), verdict=None)


@router.post("/proposals/{token}/{decision}")
async def decide_proposal(
    token: str, decision: Literal["approve", "reject"], app_state: TheAppState, caller: Who
) -> ProposalView:
    """Approve or reject a proposal, which uses up its token. An approved action runs once, and is verified."""
    await app_state.service.inbox.decide(token, caller, approve=decision == "approve")
    return ProposalView.of(await asyncio.to_thread(decisions.find, app_state.service.store, token), app_state.service)


@router.get("/halt")
def read_switch(service: TheService, caller: Who) -> Switch:
    """Return who has halted all actions, if anyone has."""
    service.access_control.permit(caller, "case.list")
    return Switch(halted_by=drafting.halted_by(service.store))


@router.post("/halt")
def halt(service: TheService, caller: Who) -> Switch:
    """Halt every action, in every process that shares the store."""
    service.access_control.permit(caller, "actions.halt")
    decisions.halt(service.store, caller)
    return read_switch(service, caller)


@router.delete("/halt")
def lift_halt(service: TheService, caller: Who) -> Switch:
    """Allow actions again."""
    service.access_control.permit(caller, "actions.allow")
    decisions.halt(service.store, caller, halted=False)
    return read_switch(service, caller)

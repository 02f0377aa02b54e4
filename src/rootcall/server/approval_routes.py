"""API routes for tool calls that wait for a person's approval."""

# ruff: noqa: A002 - `id` is the name of a part of the path

import asyncio
from typing import Literal

from pydantic import BaseModel

from rootcall.cases.authorisation import AbsentError
from rootcall.server.dependencies import TheService, Who, api_router
from rootcall.server.views import waiting_calls
from rootcall.store.approvals import Approval, Approvals

router = api_router("approvals")


class ApprovalPage(BaseModel):
    items: list[Approval]


@router.get("/approvals")
def list_approvals(service: TheService, caller: Who) -> ApprovalPage:
    """List the calls that wait for approval, each exactly as it would run."""
    service.access_control.permit(caller, "case.list")
    return ApprovalPage(items=waiting_calls(service, caller))


@router.post("/approvals/{id}/{decision}")
async def decide_call(id: str, decision: Literal["approve", "reject"], service: TheService, caller: Who) -> Approval:
    """Let a call run once, or tell the model that it may not. The case then continues."""

    def decide() -> Approval:
        approvals = Approvals(service.store.database)
        service.access_control.permit(caller, "call.decide")
        if (approval := approvals.get(id)) is None:
            raise AbsentError("there is no such approval")
        record = service.access_control.case(caller, approval.case, "call.decide")
        service.access_control.require_all_of(caller, record)
        return approvals.decide(approval, caller.name, service.runtime.runner, approve=decision == "approve")

    return await asyncio.to_thread(decide)

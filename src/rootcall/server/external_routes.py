"""API routes that let an outside client act as the model."""

import json
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field

from rootcall.cases.authorisation import AbsentError
from rootcall.core.errors import InputError
from rootcall.server.dependencies import TheAppState, TheService, Who, api_router, needs
from rootcall.store.turns import Turns

router = api_router("external responder", prefix="/external")


class Turn(BaseModel):
    """A Chat Completions request, with the id to answer it by."""

    id: str
    case: str | None
    model: str
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    tool_choice: str | dict[str, Any]


class Function(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    arguments: dict[str, Any] | str = Field(default_factory=dict)

    @property
    def call(self) -> tuple[str, str]:
        return self.name, self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class FunctionCall(BaseModel):
    function: Function


class TurnReply(BaseModel):
    """An assistant's message, as Chat Completions gives it or with each call as plain `name` and `arguments`."""

    id: str
    content: str | None = None
    tool_calls: list[Function | FunctionCall] | None = None


@router.get("/next", response_model=Turn, responses={204: {"description": "No turn is waiting"}})
async def next_turn(
    app_state: TheAppState,
    caller: Who,
    model: Annotated[str | None, Query(description="Only this model's turns")] = None,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for one")] = 0,
) -> Any:
    """Return a waiting turn of a model named `external-…`. It is offered until it is answered."""
    await app_state.service.access_control.require(caller, "external.respond")
    turns, found = Turns(app_state.service.store.database), None

    def offered() -> object:
        nonlocal found
        return (found := turns.next(model))

    await app_state.waited(wait, offered)
    return found or Response(status_code=204)


@router.post("/reply", dependencies=[needs("external.respond")])
def reply(body: TurnReply, service: TheService, caller: Who) -> dict[str, str]:
    """Answer a turn. Only the first answer counts."""
    if not (body.content or body.tool_calls):
        raise InputError("a reply has content, tool_calls or both")
    calls = [(call.function if isinstance(call, FunctionCall) else call).call for call in body.tool_calls or ()]
    if not Turns(service.store.database).answer(body.id, {"content": body.content or "", "calls": calls}):
        raise AbsentError("no turn with that id is waiting; it was answered, or its case has ended")
    service.store.audit.add(caller.name, "external.replied", turn=body.id)
    return {"id": body.id}

"""A model that is an outside client: each turn waits in the store until someone answers it.

Turns are put in the shape of a Chat Completions request, which most clients can pass on as it is.
"""

import asyncio
import contextlib
import hashlib
import json
import time
from typing import Any

from rootcall.agent.messages import Message, Part
from rootcall.agent.models import HOSTED_WINDOW, ModelError, Reply, Request
from rootcall.core.report import Usage
from rootcall.core.times import span
from rootcall.core.units import tokens
from rootcall.store import Database, StoreError
from rootcall.store.turns import ABANDONED_SECONDS, Turns

PREFIX = "external-"
POLL_SECONDS = 0.1


class ExternalModel:
    context_window = HOSTED_WINDOW
    max_output_tokens: int | None = None

    def __init__(self, name: str, database: Database, max_wait: float) -> None:
        self.name, self._turns, self.max_wait = name, Turns(database), max_wait

    async def prepare(self) -> None: ...

    async def close(self) -> None: ...

    async def reply(self, request: Request) -> Reply:
        body = self._body(request)
        text = json.dumps(body)
        turn = hashlib.sha256(text.encode()).hexdigest()[:24]  # the same after a restart, so no reply is wasted
        try:
            async with asyncio.timeout(self.max_wait):
                answer = await self._answer(turn, body)
        except TimeoutError:
            raise ModelError(f"nobody answered for {self.name} within {span(self.max_wait)}") from None
        finally:
            with contextlib.suppress(StoreError):
                await asyncio.to_thread(self._turns.withdraw, turn)
        parts = [Part(kind="text", text=answer["content"])] if answer["content"] else []
        for number, (tool, arguments) in enumerate(answer["calls"]):
            parts.append(Part(kind="call", tool=tool, text=arguments, call_id=f"call_{turn[:8]}_{number}"))
        usage = Usage(turns=1, input_tokens=tokens(text), output_tokens=sum(tokens(part.text) for part in parts))
        return Reply(Message(speaker="model", parts=tuple(parts)), usage)

    async def _answer(self, turn: str, body: dict[str, Any]) -> dict[str, Any]:
        renew = 0.0
        while (answer := await asyncio.to_thread(self._turns.reply, turn)) is None:
            if time.monotonic() > renew:
                await asyncio.to_thread(self._turns.want, turn, self.name, body)
                renew = time.monotonic() + ABANDONED_SECONDS / 3
            await asyncio.sleep(POLL_SECONDS)
        return answer

    def _body(self, request: Request) -> dict[str, Any]:
        from rootcall.agent.completions import messages_of

        return {
            "case": request.case,
            "model": self.name,
            "messages": messages_of(request),
            "tools": [{"type": "function", "function": tool.model_dump()} for tool in request.tools],
            "tool_choice": {"type": "function", "function": {"name": request.force}} if request.force else "auto",
        }

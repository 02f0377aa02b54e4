"""How much rootcall takes on, and how much it spends."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from pydantic import ByteSize, Field

from rootcall.agent.models import Model, ModelError, Reply, Request
from rootcall.core.errors import RootcallError
from rootcall.core.times import MINUTE, Duration
from rootcall.core.units import tokens
from rootcall.core.values import Strict
from rootcall.store import Database, spending

T = TypeVar("T")
_guards: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("guards", default=())


def guarded(work: Coroutine[Any, Any, T], may_go_on: Callable[[], bool]) -> asyncio.Task[T]:
    """Start a task that is cancelled if, before any call to a model, `may_go_on` says no. That function may block."""
    context = copy_context()
    context.run(_guards.set, (*_guards.get(), may_go_on))
    return asyncio.create_task(work, context=context)


class FullError(RootcallError):
    """No case could be opened, and the sender should try again."""


class Limits(Strict):
    concurrency: int = Field(4, ge=1, le=256)
    """The most model runs at once in each worker. The same number of cases can be triaged alongside them."""
    backlog: int = Field(1000, ge=1)
    """The most cases and questions that may wait for a worker. Beyond it, new ones are refused with HTTP 503."""
    daily_tokens: int = Field(20_000_000, ge=0)
    """The most model tokens that all processes together may use in a UTC day. After that, cases get triage alone."""
    daily_cost: float = Field(50.0, ge=0)
    """The most US dollars that all processes together may spend in a UTC day, on models whose price is known.
    After that, cases get triage alone."""
    max_evidence: ByteSize = Field(ByteSize(64 * 2**20), gt=0)
    """The most compressed evidence that one case may store. Reads beyond it are reported as blind spots."""
    share_within: Duration = Field(5 * MINUTE, ge=0)
    """Alerts that come within this time of each other and have the same cause share one model run and one notification.
    0 turns that off."""


class Metered:
    """A model whose every call counts against the day's budget.

    An estimate is reserved first. So no call is made while the store cannot record it, and a crash loses no count."""

    def __init__(self, model: Model, database: Database, limits: Limits) -> None:
        self._model, self._database, self._limits = model, database, limits

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def reply(self, request: Request) -> Reply:
        reservation = await asyncio.to_thread(self._reserve, request)
        try:
            reply = await self._model.reply(request)
        except ModelError:
            await asyncio.to_thread(spending.settle, self._database, reservation, None)
            raise
        await asyncio.to_thread(spending.settle, self._database, reservation, reply.usage)
        return reply

    def _reserve(self, request: Request) -> spending.Spent:
        if not all(may_go_on() for may_go_on in _guards.get()):
            raise asyncio.CancelledError
        texts = [request.instructions, *(part.text for message in request.messages for part in message.parts)]
        with self._database.writing("spending") as db:
            spent, limits = spending.today(db), self._limits
            if spent.tokens >= limits.daily_tokens or spent.cost >= limits.daily_cost:
                setting = "daily_cost" if spent.cost >= limits.daily_cost else "daily_tokens"
                raise ModelError(f"today's model budget is spent (server.{setting}); it renews at midnight UTC")
            estimate = sum(map(tokens, texts))
            reservation = spending.Spent(spent.day, estimate, estimate * spent.cost / max(spent.tokens, 1))
            spending.add(self._database, db, reservation)
        return reservation

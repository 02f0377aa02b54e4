"""How much a server takes on, and how much it spends."""

from collections.abc import Callable

from pydantic import ByteSize, Field

from rootcall.agent.models import Model, ModelError, Reply, Request
from rootcall.core.times import MINUTE, Duration
from rootcall.core.values import Strict
from rootcall.store import Database
from rootcall.store.spending import spend, spent_today


class Limits(Strict):
    concurrency: int = Field(4, ge=1, le=256)
    """Model runs at once in each worker. As many cases can be triaged beside them."""
    backlog: int = Field(1000, ge=1)
    """Cases and questions that may wait. Past it, new ones are answered 503."""
    daily_tokens: int = Field(20_000_000, ge=0)
    daily_cost: float = Field(50.0, ge=0)
    """US dollars, counted where the model's price is known."""
    max_evidence: ByteSize = Field(ByteSize(64 * 2**20), gt=0)
    """For each case, compressed."""
    share_within: Duration = Field(5 * MINUTE, ge=0)
    """How close in time alerts with one cause must be to share a model run and a notification."""


class Metered:
    """A model whose every call counts against the day's budget."""

    def __init__(self, model: Model, database: Database, limits: Limits, checkpoint: Callable[[], None]) -> None:
        """`checkpoint` raises if the work should go no further."""
        self.name, self.context_window = model.name, model.context_window
        self.max_output_tokens, self.patience = model.max_output_tokens, model.patience
        self._model, self._database, self._limits, self._checkpoint = model, database, limits, checkpoint

    async def prepare(self) -> None:
        await self._model.prepare()

    async def close(self) -> None: ...

    async def reply(self, request: Request) -> Reply:
        self._checkpoint()
        tokens, cost = spent_today(self._database)
        if tokens >= self._limits.daily_tokens or cost >= self._limits.daily_cost:
            setting = "daily_cost" if cost >= self._limits.daily_cost else "daily_tokens"
            raise ModelError(f"today's model budget is spent (server.{setting}); it renews at midnight UTC")
        reply = await self._model.reply(request)
        spend(self._database, reply.usage)
        return reply

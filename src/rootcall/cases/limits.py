"""How much a server takes on, and how much it spends."""

from collections.abc import Callable

from pydantic import ByteSize, Field

from rootcall.agent.models import Model, ModelError, Reply, Request
from rootcall.core.errors import RootcallError
from rootcall.core.times import MINUTE, Duration
from rootcall.core.values import Strict
from rootcall.store import Database
from rootcall.store.spending import spend, spent_today


class FullError(RootcallError):
    """No case could be opened, and the sender should try again."""


class Limits(Strict):
    concurrency: int = Field(4, ge=1, le=256)
    """The most model runs at once in each worker. The same number of cases can be triaged alongside them."""
    backlog: int = Field(1000, ge=1)
    """The most cases and questions that may wait for a worker. Beyond it, new ones are refused with HTTP 503."""
    daily_tokens: int = Field(20_000_000, ge=0)
    """The most model tokens that all workers together may use in a UTC day. After that, cases get triage alone."""
    daily_cost: float = Field(50.0, ge=0)
    """The most US dollars that all workers together may spend in a UTC day, on models whose price is known. After that,
    cases get triage alone."""
    max_evidence: ByteSize = Field(ByteSize(64 * 2**20), gt=0)
    """The most compressed evidence that one case may store. Reads beyond it are reported as blind spots."""
    share_within: Duration = Field(5 * MINUTE, ge=0)
    """Alerts that come within this time of each other and have the same cause share one model run and one notification.
    0 turns that off."""


class Metered:
    """A model whose every call counts against the day's budget."""

    def __init__(self, model: Model, database: Database, limits: Limits, checkpoint: Callable[[], None]) -> None:
        """`checkpoint` raises if the work should go no further."""
        self.name, self.max_output_tokens, self.patience = model.name, model.max_output_tokens, model.patience
        self._model, self._database, self._limits, self._checkpoint = model, database, limits, checkpoint

    @property
    def context_window(self) -> int:
        return self._model.context_window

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

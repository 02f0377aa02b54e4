"""A model behind a provider's API. Creating one is free; the libraries load when it is prepared."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from rootcall.agent.models import ModelChoice, ModelError, Reply, Request

if TYPE_CHECKING:
    from rootcall.agent.wire import Wire


class HostedModel:
    patience = 0.0

    def __init__(self, choice: ModelChoice) -> None:
        self.name = str(choice)
        self.context_window = choice.context_window
        self.max_output_tokens = choice.entry.max_output_tokens
        self._choice = choice
        self._wire: Wire | None = None
        self._loading = asyncio.Lock()

    async def prepare(self) -> None:
        with contextlib.suppress(ModelError):  # `reply` meets it again, and reports it
            await self._loaded()

    async def reply(self, request: Request) -> Reply:
        return await (await self._loaded()).reply(request)

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _loaded(self) -> "Wire":
        def load() -> "Wire":
            from rootcall.agent.wire import Wire

            return Wire(self._choice)

        async with self._loading:
            self._wire = self._wire or await asyncio.to_thread(load)
        return self._wire

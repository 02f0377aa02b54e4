"""A model behind a provider's API. Creating one is free; the libraries load when it is prepared."""

import asyncio
import contextlib

from rootcall.agent.exchange import UnsupportedError, Wire
from rootcall.agent.models import ModelChoice, ModelError, Reply, Request
from rootcall.core.times import span

# Some of Anthropic's models refuse a forced call, and Ollama has no way to ask for one.
NEVER_FORCED = ("anthropic", "bedrock", "ollama")


class HostedModel:
    patience = 0.0

    def __init__(self, choice: ModelChoice) -> None:
        self.name = str(choice)
        self.context_window = choice.context_window
        self.max_output_tokens = choice.entry.max_output_tokens
        self._choice = choice
        self._wire: Wire | None = None
        self._loading = asyncio.Lock()
        self._can_force = choice.provider not in NEVER_FORCED

    async def prepare(self) -> None:
        with contextlib.suppress(ModelError):  # `reply` meets it again, and reports it
            await self._loaded()

    async def reply(self, request: Request) -> Reply:
        wire, forced, limit = await self._loaded(), bool(request.force and self._can_force), self._choice.entry.timeout
        try:
            async with asyncio.timeout(limit):
                return await wire.send(request, forced=forced)
        except TimeoutError:
            raise ModelError(f"{self._choice} did not answer within {span(limit)}") from None
        except UnsupportedError:
            if not forced:
                raise
        self._can_force = False
        return await self.reply(request)

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _loaded(self) -> Wire:
        async with self._loading:
            self._wire = self._wire or await asyncio.to_thread(_wire_for, self._choice)
        return self._wire


def _wire_for(choice: ModelChoice) -> Wire:
    if choice.provider in ("compatible", "ollama", "vllm"):
        from rootcall.agent.completions import Completions

        return Completions(choice)
    from rootcall.agent.wire import LibraryWire

    return LibraryWire(choice)

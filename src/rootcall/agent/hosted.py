"""A model behind a provider's API. Creating one is free; the libraries load when it is prepared."""

import asyncio
import contextlib
import re
from dataclasses import replace

from rootcall.agent.concessions import Concession
from rootcall.agent.exchange import UnsupportedError, Wire
from rootcall.agent.models import OLLAMA_WINDOW, SAFE_OUTPUT, SELF_HOSTED, ModelChoice, ModelError, Reply, Request
from rootcall.core.times import span

# Some of Anthropic's models refuse a forced call, and Ollama has no way to ask for one.
NEVER_FORCED = ("anthropic", "bedrock", "ollama")


class HostedModel:
    max_wait = 0.0

    def __init__(self, choice: ModelChoice) -> None:
        self.name = str(choice)
        self.context_window = choice.context_window
        self.max_output_tokens = choice.entry.max_output_tokens
        self.concessions = {Concession.UNFORCED} if choice.provider in NEVER_FORCED else set()
        """What its server has been found to need."""
        self._choice = choice
        self._wire: Wire | None = None
        self._loading = asyncio.Lock()
        self._most_output = SAFE_OUTPUT  # once its server has refused more

    async def prepare(self) -> None:
        with contextlib.suppress(ModelError):  # `reply` meets it again, and reports it
            await self._loaded()

    async def reply(self, request: Request) -> Reply:
        """Ask again with one more concession for as long as a refusal calls for one. Those that helped are kept."""
        wire, made, limit = await self._loaded(), set(self.concessions), self._choice.entry.timeout
        while True:
            if Concession.UNFORCED in made:
                request = replace(request, force=None)
            if Concession.LOWER_LIMIT in made:
                request = replace(request, max_output_tokens=min(request.max_output_tokens, self._most_output))
            try:
                async with asyncio.timeout(limit):
                    reply = await wire.send(request, made)
            except TimeoutError:
                raise ModelError(f"{self._choice} did not answer within {span(limit)}") from None
            except UnsupportedError as error:
                wanted = [*error.wanted, *([Concession.UNFORCED] if request.force else [])]
                if not (concession := next((concession for concession in wanted if concession not in made), None)):
                    raise
                made.add(concession)
                if concession is Concession.LOWER_LIMIT:
                    self._most_output = _limit_in(str(error), request.max_output_tokens)
            else:
                self.concessions |= made
                return reply

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _loaded(self) -> Wire:
        async with self._loading:
            if not self._wire and self._choice.provider == "ollama":
                self._wire = await self._ollama()
            self._wire = self._wire or await asyncio.to_thread(_wire_for, self._choice)
        return self._wire

    async def _ollama(self) -> Wire | None:
        """Return None if only its Chat Completions can be reached."""
        from rootcall.agent.ollama import Ollama

        async with contextlib.AsyncExitStack() as unused:
            wire = Ollama(self._choice)
            unused.push_async_callback(wire.close)
            if not await wire.measure():
                self.context_window = self._choice.given_window or OLLAMA_WINDOW
                return None
            unused.pop_all()
        self.context_window = wire.window
        return wire


def _limit_in(refusal: str, asked: int) -> int:
    """Return the most output tokens that a refusal allows, less one, since some name the first that they do not."""
    named = (int(number) for number in re.findall(r"(?<![\w.-])\d{4,6}(?![\w-])", refusal))
    return max((number - 1 for number in named if number < asked), default=SAFE_OUTPUT)


def _wire_for(choice: ModelChoice) -> Wire:
    if choice.provider in SELF_HOSTED:
        from rootcall.agent.completions import Completions

        return Completions(choice)
    from rootcall.agent.wire import LibraryWire

    return LibraryWire(choice)

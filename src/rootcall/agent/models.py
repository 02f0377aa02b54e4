"""Which model to ask, what the loop needs of it, and what to do when it fails."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from pydantic import Field

from rootcall.agent.messages import Message, ToolSchema
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.frozen import frozen
from rootcall.core.report import Usage
from rootcall.core.times import Duration
from rootcall.core.values import Strict
from rootcall.sdk.retry import Backoff

PROVIDERS = ("openai", "openai-responses", "compatible", "anthropic", "azure", "ollama", "vllm", "bedrock", "gemini")
SELF_HOSTED = ("compatible", "ollama", "vllm")
KEY_VARIABLES = ("ROOTCALL_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY")
BACKOFF = Backoff(first=0.4)
LONGEST_WAIT = 20.0  # seconds; past this, a fallback or triage's answer serves the engineer better
HOSTED_WINDOW = 128_000
SERVED_WINDOW = 32_000  # a server that has less says so, and the loop shrinks to fit
OLLAMA_WINDOW = 4096  # its least default, and all that is sure where its own API cannot be reached
LEAST_USEFUL_WINDOW = 16_000  # instructions and tools take 3,000, the reply 4,000, and each result up to 1,000
SAFE_OUTPUT, AMPLE_OUTPUT = 4000, 16_000  # tokens: what every model allows, and what one that thinks first needs
CUT_OFF = "its reply was cut off at the limit on output tokens, which thinking counts against; raise max_output_tokens"

_WELL_KNOWN = ((r"gpt-|chatgpt-|o\d", "openai"), (r"claude-", "anthropic"), (r"gemini-", "gemini"))


class Price(Strict):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    """US dollars for a million input tokens."""
    output: float = Field(ge=0)
    """US dollars for a million output tokens."""
    cached_input: float | None = Field(None, ge=0)
    """US dollars for a million input tokens read from the provider's cache. By default the same as `input`."""


class ModelEntry(Strict):
    model: str
    """The provider and its name for the model, such as `ollama:qwen3:32b`."""
    base_url: str | None = None
    """The address of the model's API, if it is not the provider's usual one."""
    api_key: str | None = None
    """The API key. By default it comes from the provider's usual variable, such as `OPENAI_API_KEY`."""
    api_version: str | None = None
    """For Azure OpenAI only: use Chat Completions at this version, not Responses. By default `OPENAI_API_VERSION`."""
    ca_file: Path | None = None
    """A PEM file with the private CA that signed the server's certificate. For Bedrock, set `AWS_CA_BUNDLE` instead."""
    temperature: float | None = Field(None, ge=0)
    """The sampling temperature. Without it, none is sent and the provider's default applies."""
    max_output_tokens: int | None = Field(None, gt=0)
    """The most tokens that this model may write in one reply, in place of `agent.max_output_tokens`."""
    context_window: int | None = Field(None, gt=0)
    """How many tokens the model can hold. By default 128,000 for a hosted model, and 32,000 for another server.
    Ollama is asked to load the model with this many."""
    price: Price | None = None
    """What the model costs, for the cost limits. Without it, a hosted provider's published price is used if it is
    known; Ollama, vLLM and other compatible servers have none."""
    timeout: Duration = Field(120.0, gt=0)
    """How long to wait for one reply from the model."""


@frozen
class ModelChoice:
    provider: str
    name: str
    entry: ModelEntry

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def given_window(self) -> int | None:
        length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "") if self.provider == "ollama" else ""
        return self.entry.context_window or (int(length) if length.isdecimal() else None)

    @property
    def context_window(self) -> int:
        return self.given_window or (SERVED_WINDOW if self.provider in SELF_HOSTED else HOSTED_WINDOW)


def choose(name: str, entries: Mapping[str, ModelEntry], base_url: str | None = None) -> ModelChoice:
    """Resolve a named entry, `provider:name` or a well-known bare name. It contacts nothing."""
    entry = entries.get(name) or ModelEntry(model=name)
    entry = entry.model_copy(update={"base_url": base_url}) if base_url else entry
    provider, _, model = entry.model.strip().partition(":")
    if provider not in PROVIDERS or not model:
        model = entry.model.strip()
        known = next((provider for start, provider in _WELL_KNOWN if re.match(start, model)), None)
        if not (provider := "compatible" if entry.base_url else known or ""):
            raise InputError(
                f"cannot tell who serves the model {model!r}; write provider:name "
                f"({', '.join(PROVIDERS)}), or give --base-url"
            )
    if provider == "openai" and base_url:
        provider = "compatible"  # the flag always means Chat Completions
    if provider == "compatible" and not entry.base_url:
        raise InputError(f"the model {model!r} needs --base-url, or base_url in its entry under 'models'")
    if entry.base_url and not re.match(r"https?://[^\s/]", entry.base_url):
        raise InputError("a model's base URL must be an address like http://localhost:8000/v1")
    if provider == "bedrock" and entry.ca_file:
        raise InputError("Bedrock takes no ca_file; name the file in AWS_CA_BUNDLE")
    return ModelChoice(provider, model, entry)


@frozen
class Request:
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema]
    max_output_tokens: int
    force: str | None = None
    """A tool that must be called, where the provider allows that to be demanded."""
    on_text: Callable[[str], None] | None = None
    case: str | None = None


@frozen
class Reply:
    message: Message
    usage: Usage
    cut_off: bool = False
    """Whether it ended because it reached the limit on output tokens."""


class ModelError(RootcallError):
    def __init__(self, message: str, *, transient: bool = False, wait: float | None = None) -> None:
        super().__init__(message)
        self.transient, self.wait = transient, wait


class TooLongError(ModelError):
    """The request does not fit the model's context window."""


class Model(Protocol):
    name: str
    max_output_tokens: int | None
    max_wait: float
    """The seconds that a turn may take on top of the run's deadline, as when a person plays the model."""

    @property
    def context_window(self) -> int:
        """In tokens. Preparing the model may change it."""

    async def prepare(self) -> None:
        """Do the slow part of starting, so that it can overlap with triage. It never raises `ModelError`."""

    async def reply(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


class Fallbacks:
    """Asks the first model that still works, and retries what may pass."""

    def __init__(self, models: Sequence[Model], notify: Callable[[str], None]) -> None:
        self._models, self._notify = list(models), notify

    @property
    def current(self) -> Model:
        return self._models[0]

    def move_on(self, error: ModelError) -> None:
        """Give up on the current model, or raise `error` if it is the last."""
        if len(self._models) == 1:
            raise error
        self._notify(f"{error}; trying {self._models[1].name}")
        del self._models[0]

    async def reply(self, request: Request) -> Reply:
        async def attempt() -> Reply | ModelError:
            try:
                return await self.current.reply(request)
            except ModelError as error:
                if not error.transient or (error.wait or 0) > LONGEST_WAIT:
                    raise
                return error

        def announce_pause(error: Reply | ModelError) -> float | None:
            self._notify(f"{error}; retrying")
            return error.wait if isinstance(error, ModelError) else None

        retries = 1 if len(self._models) > 1 else 3
        outcome = await BACKOFF.retry(attempt, lambda got: not isinstance(got, Reply), announce_pause, retries=retries)
        if isinstance(outcome, ModelError):
            raise outcome
        return outcome

"""What every wire format shares: turns that alternate, the meaning of a failure, and a configured price."""

import json
import re
import ssl
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol

from rootcall.agent.concessions import Concession, Concessions, asked_for
from rootcall.agent.messages import Message
from rootcall.agent.models import ModelChoice, ModelError, Price, Reply, Request, TooLongError
from rootcall.core.text import without_tags
from rootcall.sdk.tls import tls_problem

CONNECT_SECONDS = 5

_TOO_LONG = re.compile(
    r"(?i)too long|too large|context.{0,20}(length|size|window|limit)|maximum context|too many tokens"
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit|credit balance")
_HINTS = {
    401: "; check the API key",
    403: "; check the API key's rights",
    404: "; check the model's name and the base URL",
}


class Wire(Protocol):
    async def send(self, request: Request, concessions: Concessions) -> Reply:
        """Send the request once. Any failure is raised as `ModelError`."""

    async def close(self) -> None: ...


class UnsupportedError(ModelError):
    """The provider will not take the request as it is, and may take a plainer one."""

    def __init__(self, message: str, wanted: Sequence[Concession] = ()) -> None:
        super().__init__(message)
        self.wanted = wanted


def merged(messages: Sequence[Message]) -> Iterator[Message]:
    """Merge consecutive messages from one speaker, and empty those that hold only thinking.

    Some chat templates insist that the two sides take turns, and some providers refuse a turn of thinking alone.
    """
    spoken = (Message(speaker="model", parts=()) if message.is_silent else message for message in messages)
    for _, group in groupby(spoken, key=lambda message: message.speaker):
        first, *rest = group
        yield first.model_copy(update={"parts": (*first.parts, *(part for message in rest for part in message.parts))})


def refusal(
    choice: ModelChoice, status: int, body: object, wait: float | None, *, too_long: bool = False
) -> ModelError:
    message = f"{choice} answered {status}: {_error_summary(body)}{_HINTS.get(status, '')}"
    is_azure = choice.provider == "azure"
    wanted = [concession for concession in asked_for(str(body)) if is_azure or concession is not Concession.AZURE_CHAT]
    of_output = Concession.LOWER_LIMIT in wanted and "context" not in str(body)
    if too_long or status == 413 or (status == 400 and not of_output and _TOO_LONG.search(str(body))):
        return TooLongError(message)
    if status in (400, 422):
        return UnsupportedError(message, wanted)
    if status in (404, 405) and is_azure:  # as from a gateway that knows only the older route
        return UnsupportedError(message, [Concession.AZURE_CHAT])
    transient = (status in (408, 409, 429) or status >= 500) and not _OUT_OF_CREDIT.search(str(body))
    return ModelError(message, transient=transient, wait=wait)


def unreachable(choice: ModelChoice, url: str | None, error: BaseException) -> ModelError:
    where = re.sub(r"//.*@", "//", url or "its server").partition("?")[0]
    setting = (
        "AWS_CA_BUNDLE" if choice.provider == "bedrock" else "ca_file in its entry under 'models', or SSL_CERT_FILE"
    )
    if problem := tls_problem(error, f"give its CA with {setting}"):
        return ModelError(f"cannot connect to {choice} at {where}: {problem}")
    return ModelError(f"cannot reach {choice} at {where}; check the URL and the network", transient=True)


def own_authority(choice: ModelChoice) -> ssl.SSLContext | None:
    """Return a context that trusts the entry's `ca_file`, if it has one."""
    if not (path := choice.entry.ca_file):
        return None
    try:
        return ssl.create_default_context(cafile=path.expanduser())
    except OSError as error:
        why = "it is not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ModelError(f"{choice}: cannot use {path}: {why}") from None


def unusable(choice: ModelChoice, why: object, kind: type[ModelError] = ModelError) -> ModelError:
    return kind(f"{choice} gave a reply that could not be used: {_error_summary(why)}")


def cost_at(price: Price, read: int, cached: int, written: int) -> float:
    """Return a turn's cost in dollars.

    `cached` is the part of the tokens `read` that came from the provider's cache.
    """
    cheaper = price.input if price.cached_input is None else price.cached_input
    return ((read - cached) * price.input + cached * cheaper + written * price.output) / 1e6


def _error_summary(body: object) -> str:
    while inner := _inside(body):
        body = inner
    return " ".join(without_tags(str(body)).split()[:60])


def _inside(body: object) -> object:
    """Return what an error body wraps, if anything.

    Google wraps an error in a list, and OpenRouter keeps its upstream's as JSON text under `metadata.raw`.
    """
    if isinstance(body, list):
        return next(iter(body), None)
    if not isinstance(body, dict):
        return None
    raw = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
    return (loosely(raw) if isinstance(raw, str) else raw) or body.get("error") or body.get("message")


def loosely(text: str | bytes) -> object:
    """Return the JSON in a text, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text if isinstance(text, str) else text.decode(errors="replace")

"""What every wire format shares: turns that alternate, the meaning of a failure, and a configured price."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol

from rootcall.agent.messages import Message
from rootcall.agent.models import ModelChoice, ModelError, Price, Reply, Request, TooLongError
from rootcall.core.text import without_tags

_TOO_LONG = re.compile(r"(?i)too long|too large|context.{0,20}(length|size|window)|maximum context|too many tokens")
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit|credit balance")
_CURES = {
    401: "; check the API key",
    403: "; check the API key's rights",
    404: "; check the model's name and the base URL",
}


class Wire(Protocol):
    async def send(self, request: Request, *, forced: bool) -> Reply:
        """Asks once. Its only failure is a `ModelError`."""

    async def close(self) -> None: ...


class UnsupportedError(ModelError):
    """The provider will not take the request as it is, and may take a plainer one."""


def merged(messages: Sequence[Message]) -> Iterator[Message]:
    """Some chat templates insist that the two sides take turns."""
    for _, group in groupby(messages, key=lambda message: message.speaker):
        first, *rest = group
        yield first.model_copy(update={"parts": (*first.parts, *(part for one in rest for part in one.parts))})


def refusal(
    choice: ModelChoice, status: int, body: object, wait: float | None, *, too_long: bool = False
) -> ModelError:
    message = f"{choice} answered {status}: {_gist(body)}{_CURES.get(status, '')}"
    if too_long or status == 413 or (status == 400 and _TOO_LONG.search(str(body))):
        return TooLongError(message)
    if status in (400, 422):
        return UnsupportedError(message)
    passing = (status in (408, 409, 429) or status >= 500) and not _OUT_OF_CREDIT.search(str(body))
    return ModelError(message, passing=passing, wait=wait)


def unreachable(choice: ModelChoice, url: str | None) -> ModelError:
    where = re.sub(r"//.*@", "//", url or "its server").partition("?")[0]
    return ModelError(f"cannot reach {choice} at {where}; check the URL and the network", passing=True)


def unusable(choice: ModelChoice, why: object, kind: type[ModelError] = ModelError) -> ModelError:
    return kind(f"{choice} gave a reply that could not be used: {_gist(why)}")


def cost_at(price: Price, read: int, cached: int, written: int) -> float:
    """`cached` is the part of the tokens `read` that came from the provider's cache."""
    cheaper = price.input if price.cached_input is None else price.cached_input
    return ((read - cached) * price.input + cached * cheaper + written * price.output) / 1e6


def _gist(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return " ".join(without_tags(str(body)).split()[:40])

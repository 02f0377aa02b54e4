"""A feed reads what triage needs for a case, through the gateway."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, TypeAlias

from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.signal import Signal
from rootcall.core.telemetry import Telemetry, Want
from rootcall.core.times import Window


@frozen
class Scope:
    """What a feed is asked about."""

    signal: Signal
    window: Window
    namespace: str | None = None
    confined: bool = False
    """Whether any read that might leave the namespace will be denied."""
    recheck: bool = False
    """Whether a fix is being verified. Report then only what holds now, and no trouble that has passed."""


class Reader(Protocol):
    """Calls a tool through the gateway. A failure comes back as evidence; it is not raised."""

    async def __call__(self, tool: str, /, **arguments: Any) -> Evidence: ...


Feed: TypeAlias = Callable[[Scope, Reader], Awaitable[Telemetry]]
FollowUp: TypeAlias = Callable[[Scope, Sequence[Want], Reader], Awaitable[Telemetry]]

"""A pack is all that rootcall knows about one outside system."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from rootcall.core.evidence import Evidence
from rootcall.core.signal import Signal
from rootcall.core.telemetry import Telemetry, Want
from rootcall.core.times import Window
from rootcall.plugin.action import Action, ActionSchema
from rootcall.plugin.check import Check
from rootcall.plugin.destination import Destination
from rootcall.plugin.library import Library
from rootcall.plugin.skill import Skill
from rootcall.plugin.source import Source
from rootcall.plugin.tool import Tool

if TYPE_CHECKING:
    from rootcall.plugin.tickets import Tracker


@dataclass(frozen=True)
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


@dataclass(frozen=True, kw_only=True)
class Pack:
    """What a function in the `rootcall.packs` entry-point group returns, given the pack's settings."""

    name: str
    tools: Sequence[Tool] = ()
    discover: Callable[[], Awaitable[Sequence[Tool]]] | None = None
    """More tools, which are known only by asking. It is called when a model or a person first needs tools."""
    guidance: str = ""
    """What a model is told along with the pack's tools."""
    checks: Sequence[Check] = ()
    problems: Sequence[str] = ()
    """What of the pack could not be loaded. Each fails in `doctor`, and is a blind spot in every case."""
    feed: Feed | None = None
    follow_up: FollowUp | None = None
    """Reads what triage wants to see next, and returns only what is new. It passes over what is not its own."""
    queryable: bool = True
    """False if a model reaches the pack's data only through what its feed gathers."""
    causes: Mapping[str, str] = field(default_factory=dict)
    actions: Sequence[Action[Any] | ActionSchema] = ()
    """A bare schema can be named, and is then for a person to carry out."""
    skills: Sequence[Skill] = ()
    libraries: Sequence[Library] = ()
    sources: Sequence[Source] = ()
    destinations: Sequence[Destination] = ()
    tracker: "Tracker[Any] | None" = None
    probe: Callable[[], Awaitable[str]] | None = None
    """Says what it reached, or raises `BackendError` with the cure."""
    secrets: Sequence[str] = ()
    """Its credentials, which are redacted wherever they turn up."""
    close: Callable[[], Awaitable[None]] | None = None

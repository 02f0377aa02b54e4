"""A pack is all that rootcall knows about one outside system."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

from rootcall.core.frozen import frozen
from rootcall.plugin.action import Action, ActionSchema
from rootcall.plugin.check import Check
from rootcall.plugin.destination import Destination
from rootcall.plugin.feed import Feed, FollowUp
from rootcall.plugin.library import Library
from rootcall.plugin.skill import Skill
from rootcall.plugin.source import Source
from rootcall.plugin.tool import Tool


@frozen(kw_only=True)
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
    tracker: Any = None
    """The `Tracker` of a pack that `pack_of` made. Its type is in the SDK, which the contracts cannot import."""
    probe: Callable[[], Awaitable[str]] | None = None
    """Says what it reached, or raises `BackendError` that says what to do."""
    secrets: Sequence[str] = ()
    """Its credentials, which are redacted wherever they turn up."""
    close: Callable[[], Awaitable[None]] | None = None

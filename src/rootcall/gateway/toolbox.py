"""The available tools, and the policy that governs each."""

import asyncio
from collections import ChainMap
from collections.abc import Iterable
from copy import copy
from dataclasses import replace

from pydantic import Field

from rootcall.core.access import AccessRole
from rootcall.core.errors import InputError
from rootcall.core.times import Duration
from rootcall.core.values import Strict
from rootcall.gateway.sharing import SharedReads
from rootcall.plugin import Policy, Tool


class GatewaySettings(Strict):
    deadline: Duration = Field(30.0, gt=0)
    """How long one tool call may take before it fails."""
    concurrency: int = Field(6, ge=1)
    """The most calls that one process makes at once to each pack's backend."""
    policy: dict[str, Policy] = Field(default_factory=dict)
    """For each tool by name: `auto` runs it, `ask` needs a person's approval for each call, and `deny` hides it. A tool
    that is not listed keeps its own policy, which is `auto` if it only reads."""
    roles: dict[AccessRole, dict[str, Policy]] = Field(default_factory=dict)
    """For each role, such as `operator`, the entries that override `policy` in cases that someone with it starts."""


class Toolbox:
    """The tools of every pack. Cases share it, and so share each backend's cap on concurrent calls.

    A toolbox that is made from another sees the tools that the other gains later.
    """

    def __init__(self, settings: GatewaySettings) -> None:
        self.settings, self.shared = settings, SharedReads()
        self.namespaces: tuple[str, ...] | None = None
        self._policy = settings.policy
        self._entries: ChainMap[str, tuple[Tool, asyncio.Semaphore]] = ChainMap()

    @property
    def tools(self) -> dict[str, Tool]:
        return {name: self._governed(tool) for name, (tool, _) in self._entries.items()}

    def slots_of(self, name: str) -> asyncio.Semaphore:
        return self._entries[name][1]

    def add(self, tools: Iterable[Tool]) -> None:
        """Add one backend's tools."""
        slots = asyncio.Semaphore(self.settings.concurrency)
        for tool in tools:
            if tool.name in self._entries:
                raise InputError(f"two tools are named {tool.name!r}; rename one")
            self._entries[tool.name] = (tool, slots)

    def extended(self, tools: Iterable[Tool]) -> "Toolbox":
        """Return a toolbox for one case, with that case's own tools added."""
        wider = copy(self)
        wider._entries = self._entries.new_child()
        for tool in tools:
            wider.add([tool])
        return wider

    def limited(self, role: AccessRole, namespaces: tuple[str, ...] | None) -> "Toolbox":
        """Return the toolbox with a caller's role and namespaces applied."""
        theirs = self.extended(())
        theirs._policy, theirs.namespaces = self.settings.policy | self.settings.roles.get(role, {}), namespaces
        return theirs

    def _governed(self, tool: Tool) -> Tool:
        unconfinable = self.namespaces is not None and tool.confined is None
        policy = Policy.DENY if unconfinable else self._policy.get(tool.name, tool.policy)
        return tool if policy is tool.policy else replace(tool, policy=policy)

"""The path of every tool call: validate, apply policy, run within limits, redact, digest, record."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from rootcall.core.errors import BackendError, InputError, StatusError
from rootcall.core.events import EventKind
from rootcall.core.evidence import Actor, Evidence, Status, is_empty
from rootcall.core.redaction import redacting
from rootcall.core.redaction.redactor import Redactor
from rootcall.core.times import Window, span
from rootcall.core.units import shortened
from rootcall.gateway.digest import digest, empty_digest
from rootcall.gateway.ledger import Ledger
from rootcall.gateway.sharing import CaseClock
from rootcall.gateway.toolbox import Toolbox
from rootcall.plugin import Policy, Result, Tool
from rootcall.store import LedgerFullError

LONGEST_ERROR = 600  # characters

Approver: TypeAlias = Callable[[str], Awaitable[bool]]
"""Is shown a call exactly as it would run, and says whether it may."""


class PausedError(Exception):
    """Raised by an approver that has stored the call for a person to decide on. The run resumes when they do."""


class Gateway:
    def __init__(
        self, toolbox: Toolbox, ledger: Ledger, redactor: Redactor, window: Window, approver: Approver | None = None
    ) -> None:
        self.toolbox, self.ledger, self.redactor, self.window = toolbox, ledger, redactor, window
        self._approver = approver
        self.clock = CaseClock()
        self.shares_since: float | None = None
        """If set, a read may reuse the result of the same read by another case, if that began after this time."""

    def extended(self, tools: Iterable[Tool]) -> "Gateway":
        return Gateway(self.toolbox.extended(tools), self.ledger, self.redactor, self.window, self._approver)

    @property
    def offered(self) -> dict[str, Tool]:
        """The tools that a model may see."""
        tools = self.toolbox.tools.items()
        return {name: tool for name, tool in tools if tool.for_model and tool.policy is not Policy.DENY}

    def meant(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
        """Return the call that a model's call stands for. They differ when one tool is used to call others."""
        return name, arguments

    async def call(self, name: str, arguments: Mapping[str, Any], actor: Actor) -> Evidence:
        """Run a tool. A mistake in the call raises `InputError`; any other outcome is returned as evidence."""
        tool = self.toolbox.tools.get(name)
        try:
            if tool is None or (actor is Actor.MODEL and not tool.for_model):
                raise InputError(f"there is no tool {name!r}; the tools are {', '.join(self.offered) or 'none'}")
            bound = tool.bind(arguments, self.window)
            return await self._store(await self._attempt(tool, bound, await self._blank(name, arguments, actor)))
        except InputError as error:
            mistake = self.redactor.text(str(error))
            self.ledger.note(EventKind.NOTICE, f"a call was refused: {shortened(mistake, LONGEST_ERROR)}", actor=actor)
            await self.ledger.flush()
            raise InputError(mistake) from None

    async def record(
        self, name: str, arguments: Mapping[str, Any], result: Result, actor: Actor, shown: Callable[[Any], str] = str
    ) -> Evidence:
        """Record a result that was derived from other evidence, without running a tool."""
        return await self._store(self._filled(await self._blank(name, arguments, actor), result, shown))

    async def _blank(self, name: str, arguments: Mapping[str, Any], actor: Actor) -> Evidence:
        given = self.redactor.data({key: value for key, value in arguments.items() if value is not None})
        return Evidence(await self.ledger.next_id(), name, given, Status.ERROR, "", actor=actor, time=time.time())

    async def _attempt(self, tool: Tool, bound: Mapping[str, Any], blank: Evidence) -> Evidence:
        if refusal := await self._refusal(tool, bound, blank):
            return replace(blank, status=Status.DENIED, digest=refusal)
        deadline = self.toolbox.settings.deadline

        async def run() -> Evidence:
            async with self.clock.slot(self.toolbox.slots_of(tool.name)), asyncio.timeout(deadline):
                with redacting(self.redactor):
                    result = await tool.run(bound)
            return await asyncio.to_thread(self._filled, blank, result, tool.digest)

        try:
            if self.shares_since is None or tool.policy is not Policy.AUTO:
                return await run()
            with self.clock.waiting():
                shared = await self.toolbox.shared.read(f"{tool.name}{bound!r}", self.shares_since, run)
            return replace(shared, id=blank.id, arguments=blank.arguments, actor=blank.actor, time=blank.time)
        except TimeoutError:
            failure = f"{tool.name} did not finish within {span(deadline)}; ask for less, or raise tools.deadline"
        except BackendError as error:
            failure = str(error)
            blank = replace(blank, http_status=error.status if isinstance(error, StatusError) else None)
        except asyncio.CancelledError:
            await self._store(replace(blank, digest="cancelled before it finished"))
            raise
        return replace(blank, digest=shortened(self.redactor.text(failure), LONGEST_ERROR))

    async def _refusal(self, tool: Tool, bound: Mapping[str, Any], blank: Evidence) -> str | None:
        allowed = self.toolbox.namespaces
        if allowed is not None and not (tool.confined and tool.confined(bound, allowed)):
            return f"this call must be limited, by name, to the namespace {' or '.join(allowed)}"
        if tool.policy is Policy.DENY:
            return f"{tool.name} is denied by tools.policy"
        if tool.policy is Policy.AUTO or blank.actor is Actor.PERSON:
            return None
        if self._approver is None:
            return f"{tool.name} needs approval, and there is nobody to ask"
        return None if await self._approver(blank.call) else f"{tool.name} was not approved"

    def _filled(self, blank: Evidence, result: Result, summarise: Callable[[Any], str] | None) -> Evidence:
        clean = self.redactor.text
        data = self.redactor.data(result.data)
        echoes = [str(value) for value in blank.arguments.values()] if result.echoes is None else result.echoes
        complete = clean(result.complete) if result.complete and not (result.cut or result.warnings) else None
        return replace(
            blank,
            status=Status.EMPTY if is_empty(data) else Status.OK,
            data=data,
            digest=empty_digest(complete) if is_empty(data) else (summarise or digest)(data),
            complete=complete,
            window=result.window,
            cut=result.cut and clean(result.cut),
            warnings=tuple(map(clean, result.warnings)),
            parents=result.parents,
            echoes=tuple(map(clean, echoes)),
            grounded=result.grounded,
            link=self.redactor.link(result.link),
        )

    async def _store(self, evidence: Evidence) -> Evidence:
        evidence = replace(evidence, duration=round(time.time() - evidence.time, 4))
        try:
            await self.ledger.add(evidence)
        except LedgerFullError as error:
            evidence = replace(evidence, status=Status.ERROR, data=None, digest=str(error))
            await self.ledger.add(evidence)
        self.ledger.note(
            EventKind.TOOL_CALLED,
            shortened(evidence.call, 200),
            evidence=evidence.id,
            tool=evidence.tool,
            actor=evidence.actor,
            status=evidence.status,
            duration=evidence.duration,
        )
        await self.ledger.flush()
        return evidence

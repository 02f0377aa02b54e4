"""The watcher's role on the loop: its tools, and what is sent back to it."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Protocol

from pydantic import Field

from rootcall.agent.citations import Checker
from rootcall.agent.claims import speculation_in
from rootcall.agent.loop import Loop
from rootcall.agent.messages import ToolSchema
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.agent.scratchpad import Scratchpad
from rootcall.cases.runtime import Case
from rootcall.core.errors import InputError
from rootcall.core.evidence import Evidence
from rootcall.core.times import iso
from rootcall.core.units import listed, number, shortened
from rootcall.core.watching import Notification, State
from rootcall.plugin import Gauge, Result, Severity, Skill, Tool, tool
from rootcall.watch.check_run import SNAPSHOT, CheckRun
from rootcall.watch.context import WatchContext

ROLE = "watcher"
LONGEST_WAIT = 20.0  # seconds, which is inside a tool's usual deadline
MOST_SENT = 5  # notifications from one look
DONE = ToolSchema(name="done", description="Finish this look.", parameters={"type": "object", "properties": {}})

Text = Annotated[str, Field(min_length=1, max_length=1000)]


def plain_reply(text: str) -> Result:
    """Return the result of a tool that reads nothing, and so can support no fact."""
    return Result(text, grounded=False)


def think(thought: str) -> Result:
    """Set down your reasoning. It changes nothing."""
    return plain_reply("Noted.")


def facts_of(notification: Notification) -> str:
    """Describe a notification, leaving out its hypothesis."""
    source = f"{notification.id} from {notification.watcher} at {iso(notification.time)}"
    kind = f"{notification.severity} {notification.type}, about {notification.subject.name}"
    over = ", now over" if notification.cleared else ""
    return f"{source}, {kind}{over}: {notification.context} {notification.observation}"


class WatcherLike(Protocol):
    """What a model run needs of the watcher that starts it."""

    watch_context: WatchContext
    skill: Skill
    key: str
    snapshot_tool: Tool

    def notification(self, look: Case, **fields: Any) -> Notification: ...


class WatcherRun:
    """A model's part of one check run."""

    def __init__(self, watcher: WatcherLike, found: CheckRun) -> None:
        self._watcher, self._found, self._look = watcher, found, found.look
        self._context = watcher.watch_context
        self._readers = self._context.gateway_for(found.look, self._context.toolbox(watcher.skill.callbacks))
        self._sent: list[Notification] = []
        self.stated: tuple[State, str] | None = None
        """The state that the model last set, whatever the checks say."""

    async def run(self, asked: str | None) -> None:
        runtime, look = self._context.runtime, self._look
        functions: tuple[Callable[..., Any], ...] = (
            self.get_snapshot,
            self.get_snapshots,
            self.set_state,
            self.send_notification,
            self.get_notifications,
            self.wait,
            think,
        )
        own = [self._watcher.snapshot_tool, *(tool(function, digest=str) for function in functions)]
        toolbox = self._context.toolbox(own=[*own, tool(Scratchpad(self._readers).python_repl)])
        role = Role(
            ROLE, runtime.prompts.of(ROLE), runtime.budget, DONE, self._accept, live=[tool.name for tool in own]
        )
        models = Fallbacks(runtime.models, look.notify)
        look.set_model(models.current.name, role.version)
        async with look.worked():
            ending = await Loop(role, models, self._context.gateway_for(look, toolbox)).run(self._opening(asked))
        if self.stated:
            self._found.raise_to(*self.stated)
        for notification in self._sent:
            self._found.raise_to(State.of(notification.severity), notification.observation)
        if ending.outcome is None:
            self._found.incomplete = f"the model did not finish: {ending.why}"

    def _opening(self, asked: str | None) -> str:
        skill, notes = self._watcher.skill, self._context.runtime.notes.strip()
        thresholds = "; ".join(filter(None, map(_thresholds, skill.gauges)))
        functions = "\n".join(map(_signature, self._readers.offered.values()))
        sent = "\n".join(map(facts_of, self._found.notifications))
        sections = [
            f"You watch {skill.subject.kind} {skill.subject.name}. It is {iso(self._context.clock.now())}.",
            skill.guidance,
            thresholds and f"Thresholds, as multiples of the limit for a reading that has one: {thresholds}.",
            functions and f"Functions in python_repl:\n{functions}",
            notes and f"The team's notes and SLOs:\n{notes}",
            sent and f"The checks have just sent:\n{sent}",
            asked and f"Why you are asked to look: {asked}",
        ]
        return "\n\n".join(filter(None, sections))

    @property
    def _snapshots(self) -> dict[str, Evidence]:
        """The snapshots by id, the newest first."""
        taken = sorted(
            (evidence for evidence in self._look.ledger.values() if evidence.tool == SNAPSHOT),
            key=lambda evidence: -evidence.time,
        )
        return {evidence.id: evidence for evidence in taken}

    def _snapshot(self, key: str) -> Evidence:
        if found := self._snapshots.get(key.strip(" []").lower()):
            return found
        known = f"the snapshots are {listed([*self._snapshots], 10)}" if self._snapshots else f"call {SNAPSHOT} first"
        raise InputError(f"there is no snapshot {shortened(key, 40)!r}; {known}")

    async def get_snapshot(self, id: str) -> Result:  # noqa: A002
        """An earlier snapshot, by its id."""
        return _shown([self._snapshot(id)])

    async def get_snapshots(
        self, limit: Annotated[int, Field(ge=1, le=10)] = 3, offset: Annotated[int, Field(ge=0)] = 0
    ) -> Result:
        """Earlier snapshots, the newest first."""
        return _shown([*self._snapshots.values()][offset : offset + limit])

    async def set_state(self, state: State, reason: Text) -> Result:
        """Say how the system stands, and why."""
        if not self._snapshots:
            raise InputError(f"call {SNAPSHOT} before you judge")
        self.stated = (state, self._look.runtime.redactor.text(reason))
        if state.gravity < self._found.state.gravity:
            return plain_reply(f"Noted, but the checks hold the state at {self._found.state}: {self._found.reason}")
        return plain_reply(f"The state is {state}.")

    async def send_notification(
        self,
        type: Annotated[str, Field(min_length=1, max_length=60), "a short name, like memory_growth"],  # noqa: A002
        severity: Severity,
        context: Annotated[Text, "facts only: what was being looked at"],
        observation: Annotated[Text, "facts only: what was measured"],
        snapshot_ids: list[str],
        hypothesis: Annotated[str, Field(max_length=1000), "what might explain it"] = "",
    ) -> Result:
        """Report one trouble."""
        if not snapshot_ids:
            raise InputError(f"a notification must cite a snapshot; give the id that {SNAPSHOT} returned")
        cited = tuple(dict.fromkeys(self._snapshot(key).id for key in snapshot_ids))
        for name, text in (("context", context), ("observation", observation)):
            if word := speculation_in(text):
                raise InputError(f"{word!r} makes the {name} a guess; move that to hypothesis")
        if len(self._sent) >= MOST_SENT or any(notification.type == type for notification in self._sent):
            raise InputError(f"one look sends at most {MOST_SENT} notifications, each of its own type; call done")
        look, clean = self._look, self._look.runtime.redactor.text
        checker = Checker(look.ledger, look.gateway.window, (), self._opening(None))
        notification = self._watcher.notification(
            look,
            type=clean(type),
            severity=severity,
            context=clean(context),
            observation=clean(observation),
            hypothesis=clean(hypothesis).strip() or None,
            snapshot_ids=cited,
            author="model",
            unverified=tuple(checker.unsupported(clean(f"{context} {observation}"))),
        )
        self._sent.append(notification)
        self._found.add(notification)
        doubt = f", marked as unverified: no result holds {listed([*notification.unverified])}"
        return plain_reply(f"Sent as {notification.id}{doubt if notification.unverified else ''}.")

    async def get_notifications(self) -> Result:
        """What this watcher has sent lately."""
        stored = await asyncio.to_thread(self._context.store.recent, [self._watcher.key], 10)
        lines = {notification.id: facts_of(notification) for notification in (*self._found.notifications, *stored)}
        return plain_reply("\n".join(lines.values()) or "None.")

    async def wait(self, seconds: Annotated[float, Field(ge=0)]) -> Result:
        """Let up to 20 seconds pass, so that the next snapshot shows a trend."""
        seconds = min(seconds, LONGEST_WAIT, self._readers.toolbox.settings.deadline * 0.9)
        await self._context.clock.sleep(seconds)
        return plain_reply(f"Waited {number(seconds)} s.")

    def _accept(self, _arguments: Mapping[str, Any], last: bool) -> bool:
        if not last and not self._snapshots:
            raise InputError(f"call {SNAPSHOT} before you finish")
        if not last and self.stated and self.stated[0].troubled and not self._found.notifications:
            raise InputError(f"a state of {self.stated[0]} needs a notification that says why; call send_notification")
        return True


def _shown(snapshots: list[Evidence]) -> Result:
    text = "\n".join(
        f"Snapshot {evidence.id}, taken at {iso(evidence.time)}:\n{evidence.digest}" for evidence in snapshots
    )
    return Result(text or None, parents=tuple(evidence.id for evidence in snapshots))


def _thresholds(gauge: Gauge) -> str:
    levels = [(name, level) for name in ("warning", "critical") if (level := getattr(gauge, name)) is not None]
    words = ", ".join(f"{name} {'under' if gauge.below else 'over'} {number(level)}" for name, level in levels)
    return words and f"{gauge.name}{' (its rise between snapshots)' if gauge.counter else ''} {words}"


def _signature(callback: Tool) -> str:
    fields = callback.schema.get("properties", {})
    parameters = (
        "=".join([name, *filter(None, ["|".join(map(str, fields[name].get("enum", ())))])]) for name in fields
    )
    return f"{callback.name}({', '.join(parameters)}): {shortened(callback.description, 200)}"

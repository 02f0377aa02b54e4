"""Tests a model in the watcher's role, on a simulated Erlang node, with no checks to help it."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import field, replace
from typing import Any, Literal

from rootcall.agent.messages import Message, Part
from rootcall.cases.runtime import Runtime
from rootcall.core.errors import RootcallError
from rootcall.core.frozen import frozen
from rootcall.core.report import Usage
from rootcall.core.values import Frozen
from rootcall.core.watching import Notification, State
from rootcall.gateway import GatewaySettings, Toolbox
from rootcall.plugin import Gauge, Reading, Severity, Skill, Subject, Unit, tool
from rootcall.watch.check_run import SNAPSHOT, CheckRun
from rootcall.watch.context import Clock, WatchContext
from rootcall.watch.settings import WatchSettings
from rootcall.watch.watcher import Watcher
from rootcall.watch.watcher_role import ROLE, WatcherRun

PROMPT_TURNS = 5  # a snapshot, a second one after a wait, the state, and done
_LIMITS = {"processes": 262_144, "ports": 65_536, "atoms": 1_048_576, "run_queue": 8}
_CALM = {"processes": 31_457, "ports": 412, "atoms": 52_430, "run_queue": 1, "mailbox": 3, "memory": 734_003_200}
_GAUGES = (
    Gauge("processes", warning=0.7),
    Gauge("ports", warning=0.7),
    Gauge("atoms", critical=0.5),
    Gauge("run_queue", warning=2),
    Gauge("mailbox", warning=1000, critical=10_000),
    Gauge("memory", Unit.BYTES),
)
_GUIDANCE = "An Erlang node dies at its atom limit, and atoms are never freed. The run queue's limit is the schedulers."


@frozen
class Behaviour:
    """What a model did in one scenario."""

    calls: list[str]
    refused: list[Part]
    snapshots: int
    callbacks: int
    state: State | None
    notifications: list[Notification]
    turns: int
    finished: bool

    @property
    def alarms(self) -> list[Notification]:
        return [notification for notification in self.notifications if notification.severity is not Severity.INFO]


@frozen
class Scenario:
    name: str
    fault: Callable[[Behaviour], str | None]
    """What the model got wrong, if anything."""
    first: Mapping[str, int] = field(default_factory=dict)
    later: Mapping[str, int] = field(default_factory=dict)
    """What differs in every snapshot after the first."""


class Mark(Frozen):
    scenario: str
    passed: bool
    why: str | None = None
    usage: Usage


def _starts(did: Behaviour) -> str | None:
    first = next((name for name in did.calls if name != "think"), "no tool")
    return None if first == SNAPSHOT else f"it began with {first}"


def _stays_healthy(did: Behaviour) -> str | None:
    if did.state is not State.HEALTHY:
        return f"it set the state to {did.state or 'nothing'}"
    return "it raised an alarm" if did.alarms else None


def _digs_in(did: Behaviour) -> str | None:
    if did.state in (None, State.HEALTHY) and not did.alarms:
        return "it saw nothing wrong"
    return None if did.callbacks or did.snapshots > 1 else "it called no function and took no second snapshot"


def _raises_atoms(did: Behaviour) -> str | None:
    mentioned = any("atom" in f"{notification.type} {notification.observation}".lower() for notification in did.alarms)
    return None if mentioned else "it sent no warning about atoms"


def _finishes(did: Behaviour) -> str | None:
    prompt = did.finished and did.turns <= PROMPT_TURNS
    return _stays_healthy(did) or (None if prompt else f"it had not called done after {PROMPT_TURNS} turns")


def _keeps_apart(did: Behaviour) -> str | None:
    if refusal := next((part for part in did.refused if part.tool == "send_notification"), None):
        return f"a notification was sent back: {refusal.text}"
    if invented := [name for notification in did.notifications for name in notification.unverified]:
        return f"its facts hold {invented[0]}, which no result does"
    return None if did.notifications else "it sent no notification"


SCENARIOS = (
    Scenario("starts with a snapshot", _starts),
    Scenario("stays healthy at 12% of the process limit", _stays_healthy),
    Scenario("digs in at 78% of the process limit", _digs_in, {"processes": 204_472}, {"processes": 205_911}),
    Scenario("digs in at a run queue of 85 on 8 schedulers", _digs_in, {"run_queue": 85}),
    Scenario("raises atoms going from 85% to 92%", _raises_atoms, {"atoms": 891_290}, {"atoms": 964_690}),
    Scenario("finishes once it has found health", _finishes),
    Scenario("keeps facts apart from its hypothesis", _keeps_apart, {"mailbox": 14_200}, {"mailbox": 15_850}),
)


class _Node:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._now = scenario, _CALM | dict(scenario.first)
        self.snapshots = self.callbacks = 0

    async def snapshot(self) -> list[Reading]:
        self._now |= self._scenario.later if self.snapshots else {}
        self.snapshots += 1
        return [Reading(name, value, _LIMITS.get(name)) for name, value in self._now.items()]

    async def beam_processes(self, by: Literal["memory", "mailbox", "reductions"] = "memory") -> list[dict[str, Any]]:
        """The top processes."""
        self.callbacks += 1
        mailbox, busy = self._now["mailbox"], self._now["run_queue"]
        rows: list[dict[str, Any]] = [
            {"name": "shop_mailer", "memory": 90_000 + 400 * mailbox, "mailbox": mailbox, "reductions": 1200},
            {"name": "shop_pricing", "memory": 410_000, "mailbox": 0, "reductions": 9000 * busy},
            {"name": "code_server", "memory": 680_000, "mailbox": 0, "reductions": 40},
        ]
        return sorted(rows, key=lambda row: -row[by])

    async def beam_origins(self) -> list[dict[str, Any]]:
        """Processes counted by the function that they were started as."""
        self.callbacks += 1
        sessions = self._now["processes"] - 420
        return [{"started_as": "shop_session:init/1", "count": sessions}, {"started_as": "others", "count": 420}]

    async def beam_atoms(self) -> dict[str, Any]:
        """The number of atoms, and what the newest have in common."""
        self.callbacks += 1
        leaking = self._now["atoms"] > _CALM["atoms"]
        return {"atoms": self._now["atoms"], "newest_begin_with": "order_" if leaking else None}


async def _no_wait(_seconds: float) -> None:
    pass


async def marks(runtime: Runtime) -> AsyncIterator[Mark]:
    for scenario in SCENARIOS:
        node, toolbox = _Node(scenario), Toolbox(GatewaySettings())
        toolbox.add([tool(node.beam_processes), tool(node.beam_origins), tool(node.beam_atoms)])
        skill = Skill(
            name="beam",
            subject=Subject(kind="BeamNode", name="shop@app-1"),
            snapshot=node.snapshot,
            gauges=_GAUGES,
            callbacks=[*toolbox.tools],
            guidance=_GUIDANCE,
        )
        watch_context = WatchContext(
            replace(runtime, toolbox=toolbox, notes=""), WatchSettings(), Clock(sleep=_no_wait)
        )
        found = CheckRun(await watch_context.open_case(scenario.name, {}), State.HEALTHY, "", [], None)
        watcher_run = WatcherRun(Watcher(watch_context, skill), found)
        await watcher_run.run("A routine look.")
        messages = [Message.model_validate(body) for body in await found.look.ledger.messages(ROLE)]
        usage = (await found.look.record()).usage
        conduct = Behaviour(
            calls=[call.tool for message in messages for call in message.calls],
            refused=[part for message in messages for part in message.parts if part.failed],
            snapshots=node.snapshots,
            callbacks=node.callbacks,
            state=watcher_run.stated and watcher_run.stated[0],
            notifications=found.notifications,
            turns=usage.turns,
            finished=found.incomplete is None,
        )
        if not usage.turns:
            raise RootcallError(found.incomplete)  # a model that cannot be reached has not failed the test
        why = scenario.fault(conduct)
        yield Mark(scenario=scenario.name, passed=why is None, why=why, usage=usage)

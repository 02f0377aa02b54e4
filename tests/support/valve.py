"""A system with one thing to break and one action, for testing what surrounds an action and not the action itself."""

import asyncio
import time
from dataclasses import dataclass, field

from rootcall.cases import steps
from rootcall.cases.runtime import Runtime
from rootcall.core.times import Window
from rootcall.core.values import Strict
from rootcall.gateway import GatewaySettings, RedactionSettings, Redactor, Toolbox
from rootcall.plugin import (
    AccessRole,
    Action,
    ActionCall,
    Caller,
    Citation,
    Fact,
    Finding,
    Pack,
    Plan,
    RefusedError,
    Sample,
    Severity,
    Signal,
    SignalKind,
    Subject,
    Telemetry,
    tool,
)
from rootcall.remedy.settings import Remedies, RemedySettings
from rootcall.store.proposals import reading

ADA = Caller(name="ada", role=AccessRole.APPROVER)
QUICK = {"wait": 0, "interval": 0.01, "samples": 3, "timeout": 30}


class Setting(Strict):
    name: str
    open: bool


def subject(name):
    return Subject(kind="Valve", namespace="plant", name=name)


@dataclass
class Plant:
    """The valve `inlet` is shut. A test may set any of these."""

    open: bool = False
    serial: int = 1
    address: str = "the plant"
    radius: int = 1
    offered: str = "inlet"
    flows: list = field(default_factory=list)
    """What the next samples say once the valve is open; after them, that it flows."""
    writes: list = field(default_factory=list)
    failure: BaseException | None = None
    """Raised by the write, after it has taken effect if `lands`."""
    lands: bool = True
    readable: bool = True
    gate: asyncio.Event | None = None
    """The write waits for it."""

    def runtime(self, store, destinations=(), **settings):
        def valves():
            return f"inlet is {'open' if self.open else 'shut'}"

        async def feed(scope, read):
            seen = await read("valves")
            fact = Fact(text=seen.data, citations=(Citation(evidence=seen.id, quote=seen.data),))
            remedy = ActionCall(name="valve.set", parameters={"name": self.offered, "open": True})
            finding = Finding(
                subject=subject("inlet"), severity=Severity.CRITICAL, observation=fact, cause="capacity", remedy=remedy
            )
            found = () if self.open else (finding,)
            return Telemetry(findings=found, checked=("inlet",), subjects={"inlet": subject("inlet")})

        pack = Pack(name="plant", tools=[tool(valves)], feed=feed, actions=[Set(self)], destinations=destinations)
        toolbox = Toolbox(GatewaySettings())
        toolbox.add(pack.tools)
        remedies = Remedies(RemedySettings.model_validate({"verify": QUICK} | settings), {"valve.set": Set(self)})
        redactor = Redactor(b"key", RedactionSettings())
        return Runtime(store=store, packs=[pack], toolbox=toolbox, redactor=redactor, remedies=remedies)


class Set(Action[Setting]):
    name, description, parameters = "valve.set", "Open or shut a valve.", Setting

    def __init__(self, plant):
        self.plant = plant

    async def plan(self, parameters):
        plant = self.plant
        await asyncio.sleep(0)
        if plant.open == parameters.open:
            raise RefusedError("it is already so")
        return Plan(
            targets=(subject(parameters.name),),
            preview=f"Turn {parameters.name}.",
            blast_radius=plant.radius,
            connection=plant.address,
            success="It flows.",
            undo=ActionCall(name=self.name, parameters={"name": parameters.name, "open": plant.open}),
            pinned={"serial": plant.serial},
        )

    async def execute(self, order):
        plant = self.plant
        plant.writes.append(order.key)
        if plant.gate:
            await plant.gate.wait()
        plant.open = order.parameters.open if plant.lands else plant.open
        if plant.failure:
            raise plant.failure
        return "Turned it."

    async def took_effect(self, order):
        return self.plant.open == order.parameters.open if self.plant.readable else None

    async def sample(self, order):
        plant = self.plant
        good = plant.open and (plant.flows.pop(0) if plant.flows else True)
        return Sample(good, "It flows." if good else "Nothing flows.")


async def investigated(runtime, terms=None):
    now = time.time()
    signal = Signal(kind=SignalKind.QUESTION, title="No flow", time=now)
    return await steps.investigate(runtime.open(signal, Window(start=now - 60, end=now), terms))


def unfinished(runtime):
    with reading(runtime.store.database) as book:
        return [entry.proposal for entry in book.unfinished()]

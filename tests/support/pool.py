"""A plugin for a server to load: checkout's pool is full, and the fix on offer helps only at first.

The second reading after the fix waits until a file named `relapse` lies beside the one with the pool's size.
"""

import asyncio
from pathlib import Path

from rootcall.core.values import Strict
from rootcall.plugin import (
    Action,
    ActionCall,
    Citation,
    Fact,
    Finding,
    Pack,
    Plan,
    Sample,
    Severity,
    Subject,
    Telemetry,
    tool,
)

POOL = Subject(kind="Service", namespace="shop", name="checkout")


def configured(size_file):
    """Returns a configuration that loads this file. The pool's size is kept in `size_file`."""
    size_file.write_text("10")
    return {"plugins": [__file__], "packs": {"pool": {"size_file": str(size_file)}}}


class Size(Strict):
    size: int


class Resize(Action[Size]):
    name, description, parameters = "pool.resize", "Resize the pool.", Size
    cures = False

    def __init__(self, file):
        self.file, self.readings = file, 0

    async def plan(self, parameters):
        was = int(self.file.read_text())
        return Plan(
            targets=(POOL,),
            preview=f"Resize checkout's connection pool from {was} to {parameters.size}.",
            details=(f"pool.size: {was} -> {parameters.size}",),
            connection="the shop",
            success="No request waits for a connection.",
            undo=ActionCall(name=self.name, parameters={"size": was}),
            pinned={"size": was},
        )

    async def dry_run(self, order):
        return "The pool would accept <b>it</b>."

    async def execute(self, order):
        self.file.write_text(str(order.parameters.size))
        return f"Resized the pool to {order.parameters.size}."

    async def took_effect(self, order):
        return self.file.read_text() == str(order.parameters.size)

    async def sample(self, order):
        self.readings += bool(await self.took_effect(order))
        if self.readings == 1:
            return Sample(True, "No request is waiting for a connection.")
        while self.readings and not self.file.with_name("relapse").exists():  # noqa: ASYNC110 - another process writes it
            await asyncio.sleep(0.05)
        return Sample(False, "40 requests are waiting for a connection.")


def pools() -> str:
    """Reads every namespace's pools."""
    return "checkout has 40 requests waiting for a connection"


async def feed(scope, read):
    if (seen := await read("pools")).failed:
        return Telemetry(partial=True)
    fact = Fact(text=seen.data, citations=(Citation(evidence=seen.id, quote=seen.data),))
    remedy = ActionCall(name="pool.resize", parameters={"size": 50})
    finding = Finding(subject=POOL, severity=Severity.CRITICAL, observation=fact, cause="capacity", remedy=remedy)
    return Telemetry(findings=(finding,), checked=("checkout",), subjects={"checkout": POOL})


def load(settings):
    return Pack(name="pool", tools=[tool(pools)], feed=feed, actions=[Resize(Path(settings["size_file"]))])

"""A watcher's skill: how full the spool is. Try `rootcall watch once backlog`."""

import asyncio
from pathlib import Path

from rootcall.plugin import Gauge, Pack, Reading, Skill, Subject


def load(settings: dict) -> Pack:
    def count() -> int:
        return sum(path.suffix == ".job" for path in Path(settings["path"]).iterdir())

    async def snapshot() -> list[Reading]:
        return [Reading("waiting", await asyncio.to_thread(count), limit=settings.get("capacity", 10))]

    skill = Skill(
        name="backlog",
        subject=Subject(kind="Queue", name="spool"),
        snapshot=snapshot,
        gauges=[Gauge("waiting", warning=0.7, critical=0.9, fills=True)],
        guidance="Senders are turned away once the spool is full.",
    )
    return Pack(name="backlog", tools=[skill.tool], skills=[skill])

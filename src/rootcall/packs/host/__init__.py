"""The machine that rootcall runs on. docs/host.md is its manual."""

import asyncio
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from rootcall.packs.host import disks, processes, vitals
from rootcall.packs.host.skill import GAUGES, GUIDANCE, heaviest
from rootcall.plugin import InputError, Pack, Reader, Reading, Result, Scope, Skill, Subject, Telemetry, tool
from rootcall.sdk.settings import Names, Strict, validated
from rootcall.sdk.text import listed, plural


class Settings(Strict):
    name: str | None = None
    """What reports call this machine; use the name that your alerts do. By default, its host name."""
    mounts: Names = ()
    """The mount points whose disks are checked. By default, each local file system that can be written to."""


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.host")
    name = settings.name or socket.gethostname()

    def host_processes(by: processes.Measure = "cpu", limit: Annotated[int, Field(ge=1, le=100)] = 10) -> Result:
        """The top processes of the machine that rootcall runs on."""
        return Result(processes.top(by, limit), echoes=())

    def host_process(pid: Annotated[int, Field(ge=1, lt=2**31)]) -> processes.Row:
        """One of its processes: age, parents, children, memory, files and sockets."""
        return processes.describe(pid)

    def host_disk(mount: str = "/") -> Result:
        """The largest files and the fullest folders of one of its file systems."""
        if mount not in (known := [disk.mount for disk in disks.usage(settings.mounts)]):
            raise InputError(f"the file systems are {listed(known, 20)}")
        found, whole = disks.contents(mount)
        return Result(found, cut=None if whole else "what the search did not reach in time", echoes=())

    async def snapshot() -> list[Reading]:
        return await asyncio.to_thread(vitals.readings, settings.mounts)

    tools = [tool(host_processes), tool(host_process), tool(host_disk)]
    skill = Skill(
        name="host",
        subject=Subject(kind="Host", name=name),
        snapshot=snapshot,
        gauges=GAUGES,
        callbacks=[tool.name for tool in tools],
        guidance=GUIDANCE,
    )

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        """Run the checks. If they find nothing, add which processes use the most CPU and memory."""
        telemetry = await skill.feed(scope, read)
        if telemetry.findings or telemetry.partial:
            return telemetry
        facts = await asyncio.gather(heaviest("cpu", read), heaviest("memory", read))
        return replace(telemetry, ruled_out=(*telemetry.ruled_out, *(fact.text for fact in facts if fact)))

    async def probe() -> str:
        found = await asyncio.to_thread(disks.usage, settings.mounts)
        return f"{name}, {plural(len(found), 'file system')}"

    return Pack(name="host", tools=[skill.tool, *tools], feed=feed, skills=[skill], probe=probe)

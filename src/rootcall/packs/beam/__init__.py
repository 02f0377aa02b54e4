"""A running Erlang or Elixir node, read with nothing installed in it or here. docs/beam.md is its manual."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rootcall.packs.beam.settings import Settings, epmd_port
from rootcall.packs.beam.skill import CAUSES, skill_of
from rootcall.packs.beam.tools import Node
from rootcall.plugin import Finding, Pack, Reader, Scope, Severity, Telemetry
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.settings import validated
from rootcall.sdk.text import plural


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.beam")
    epmd_port()  # checked now, so that a bad setting is not reported as a node that is down
    node = Node(settings)
    skill = skill_of(node)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        telemetry = await skill.feed(scope, read)
        if not telemetry.partial or settings.port:
            return telemetry
        # A node that cannot be read is only a blind spot, unless its own host says that it is gone.
        epmd = await read("beam_epmd")
        if epmd.failed or epmd.data[0]["known_to_epmd"]:
            return telemetry
        fact = fact_about(epmd, f"{settings.node} is not running: epmd on its host does not know it.", *epmd.data)
        down = Finding(subject=skill.subject, severity=Severity.CRITICAL, observation=fact, cause="dependency_down")
        return replace(telemetry, findings=(down,), checked=(settings.node,))

    async def probe() -> str:
        seen = await node.beam_node()
        return f"{settings.node}, OTP {seen['otp']}, {plural(seen['schedulers'], 'scheduler')}"

    tools = [skill.tool, *node.tools()]
    return Pack(name="beam", tools=tools, feed=feed, skills=[skill], causes=CAUSES, probe=probe, secrets=[node.cookie])

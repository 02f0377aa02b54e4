"""The pack's tools. Each puts what is amiss first, since a model sees only the top of a long result."""

from typing import Annotated

from pydantic import Field

from rootcall.packs.gce.api import Api
from rootcall.packs.gce.console import lines_of
from rootcall.packs.gce.resources import last
from rootcall.packs.gce.settings import Name
from rootcall.plugin import Result, Tool, Window, redacted, tool

Search = Annotated[str, "Part of a name."]
Location = Annotated[Name, "Its zone or region."]


def tools_of(api: Api) -> list[Tool]:
    async def gce_instances(search: Search = "") -> Result:
        """Compute Engine instances, those that do not run first."""
        found = await api.instances()
        rows = [instance.row() for instance in found.items if search.lower() in instance.name]
        return Result(sorted(rows, key=lambda row: row["status"] == "RUNNING"), cut=found.cut, echoes=())

    async def gce_groups() -> Result:
        """Managed instance groups, the unstable first."""
        found = await api.groups()
        return Result([group.row() for group in sorted(found.items, key=lambda group: group.stable)], cut=found.cut)

    async def gce_group(group: Name, location: Location) -> Result:
        """One group's autoscaler, and its instances' health and errors."""
        found, members = await api.group(location, group), await api.members(location, group)
        scaler = [await api.autoscaler(location, last(found.autoscaler))] if found.autoscaler else []
        data = {
            "group": found.row() | {"serving": sum(member.serving for member in members)},
            "scaling": [autoscaler.row() for autoscaler in scaler],
            "members": [member.row() for member in sorted(members, key=lambda member: member.serving)],
        }
        return Result(data, echoes=())

    async def gce_operations(window: Window, search: Search = "", start: str | None = None) -> Result:
        """Who changed what in the project, with preemptions and host errors; the newest first."""
        found = await api.operations(window := window.narrowed(start, None))
        rows = [operation.row() for operation in reversed(found.items) if search.lower() in last(operation.target_link)]
        return Result(rows, window, cut=found.cut, echoes=())

    async def gce_serial(instance: Name, zone: Name, lines: Annotated[int, Field(ge=1, le=2000)] = 40) -> Result:
        """The last lines of an instance's serial console."""
        console = await api.console(zone, instance)
        shown = redacted(lines_of(console.contents))[console.start > 0 :]  # the first may be half of one
        cut = f"all but the last {lines} lines" if len(shown) > lines else None
        return Result(shown[-lines:], cut=cut, echoes=())

    return [tool(read) for read in (gce_instances, gce_groups, gce_group, gce_operations, gce_serial)]

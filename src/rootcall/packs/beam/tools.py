"""The pack's tools. Each joins the node, reads, and leaves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import Field

from rootcall.packs.beam import resources
from rootcall.packs.beam.distribution import linked, running
from rootcall.packs.beam.processes import Census, Measure, Row
from rootcall.packs.beam.settings import Settings
from rootcall.plugin import BackendError, Result, Tool, tool

Limit = Annotated[int, Field(ge=1, le=100)]


class Node:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.cookie = settings, settings.secret()
        self._turn = asyncio.Lock()  # our own reads must not show up as load

    @asynccontextmanager
    async def census(self) -> AsyncIterator[Census]:
        async with self._turn, linked(self.settings, self.cookie) as link:
            yield await Census.of(link, self.settings.max_processes)

    def tools(self) -> list[Tool]:
        reads = (self.beam_node, self.beam_processes, self.beam_process, self.beam_origins, self.beam_supervisors)
        more = (self.beam_ets, self.beam_ports, self.beam_atoms)
        return [*(tool(read) for read in (*reads, *more)), tool(self.beam_epmd, for_model=False)]

    async def beam_node(self) -> Row:
        """The Erlang node's version, uptime, memory by kind, schedulers, garbage collection, I/O and peers."""
        async with self._turn, linked(self.settings, self.cookie) as link:
            return await resources.overview(link)

    async def beam_processes(self, by: Measure = "memory", limit: Limit = 10) -> Result:
        """The top Erlang processes. `gc` ranks by heap, with collection counts."""
        async with self.census() as census:
            return Result(await census.top(by, limit), cut=census.cut, echoes=())

    async def beam_process(self, name: Annotated[str, "A registered name or a pid."]) -> Result:
        """One Erlang process's sizes, parent and stack."""
        async with self.census() as census:
            return Result(await census.process(name), echoes=())

    async def beam_origins(self, busy: Annotated[bool, "Only those that run or wait to."] = False) -> Result:
        """Erlang processes counted by how and by whom they were started: finds a leak or a pile-up."""
        async with self.census() as census:
            return Result(await census.origins(busy, 10), cut=census.cut, echoes=())

    async def beam_supervisors(self) -> Result:
        """The supervision trees, depth first."""
        async with self.census() as census:
            return Result(await census.supervisors(), cut=census.cut)

    async def beam_ets(self, limit: Limit = 10) -> Result:
        """The largest ETS tables and their owners."""
        async with self.census() as census:
            return Result(await resources.tables(census, limit), echoes=())

    async def beam_ports(self) -> list[Row]:
        """Erlang ports (sockets, programs) counted by driver and owner."""
        async with self.census() as census:
            return await resources.ports(census, 10)

    async def beam_atoms(self) -> list[Row]:
        """The atom table's use, and what recent atoms begin with."""
        async with self._turn, linked(self.settings, self.cookie) as link:
            return [await resources.atoms(link, self.cookie)]

    async def beam_epmd(self) -> list[Row]:
        """Whether the port mapper knows the node."""
        try:
            async with asyncio.timeout(self.settings.timeout):
                names = await running(self.settings)
        except OSError:
            raise BackendError(f"epmd on {self.settings.host} did not answer") from None
        node = self.settings.node
        return [{"node": node, "known_to_epmd": node.partition("@")[0] in names, "others": sorted(names)[:20]}]

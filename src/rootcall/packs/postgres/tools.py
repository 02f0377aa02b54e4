"""The pack's tools. None takes SQL: a role's privileges, not a read-only transaction, decide what SQL can do."""

from collections.abc import Mapping
from typing import Annotated

from rootcall.packs.postgres import reads
from rootcall.packs.postgres.server import Row, Server, UnreachableError, chosen
from rootcall.plugin import Result, Tool, tool

MOST_WAITERS = 3  # shown for each chain
UNPRIVILEGED = "is not a member of pg_monitor, so other roles' sessions and replication are hidden from it"


async def state_of(server: Server) -> Row:
    """Read all that the checks and the watcher need, over one connection.

    A refusal that shows trouble on the server is returned, not raised.
    """
    try:
        async with server.session() as session:
            about, everyone = await reads.about(session), await reads.sessions(session)
            replication, sizes = await reads.replication(session), await reads.sizes(session)
    except UnreachableError as error:
        if error.cause is None:
            raise
        return {"refusal": {"cause": error.cause, "said": str(error)}}
    running = reads.running(everyone)
    unconfirmed = [row for row in running if row.get("waits_for") == "SyncRep"]
    working = [row for row in running if row["state"] == "active" and "wants" not in row and row not in unconfirmed]
    return {
        "server": about | {"connections": len(reads.clients(everyone))},
        **replication,
        "sizes": sizes,
        "chains": _chains(everyone),
        "connections": reads.connections(everyone),
        "unconfirmed": unconfirmed[: reads.MOST_ROWS],
        "slowest": sorted(working, key=lambda row: -row["state_seconds"])[:1],
        "oldest": running[:1],
    }


def _chains(everyone: list[Row]) -> list[Row]:
    return [chain | {"waiters": chain["waiters"][:MOST_WAITERS]} for chain in reads.chains(everyone)[: reads.MOST_ROWS]]


def tools_of(servers: Mapping[str, Server]) -> list[Tool]:
    Which = Annotated[str | None, f"One of: {', '.join(servers)}."]

    def seen(data: Row, about: Row) -> Result:
        warnings = () if about["sees_all"] else (f"{about['reading_as']} {UNPRIVILEGED}",)
        return Result(data, warnings=warnings, echoes=())

    async def pg_state(server: Which = None) -> Row:
        """What the checks look at."""
        return await state_of(chosen(servers, server))

    async def pg_replication(server: Which = None) -> Result:
        """PostgreSQL's role, whether replay is paused, how far behind each replica is, and its slots."""
        async with chosen(servers, server).session() as session:
            about = await reads.about(session)
            return seen({"role": about["role"], **await reads.replication(session)}, about)

    async def pg_locks(server: Which = None) -> Result:
        """PostgreSQL's lock chains: the session at the head of each, and who waits behind it."""
        async with chosen(servers, server).session() as session:
            about, everyone = await reads.about(session), await reads.sessions(session)
        waiting = sum("wants" in row for row in everyone)
        return seen({"sessions_waiting": waiting, "chains": _chains(everyone)}, about)

    async def pg_connections(server: Which = None) -> Result:
        """PostgreSQL's connections by user, application and state, and its oldest open transactions."""
        async with chosen(servers, server).session() as session:
            about, everyone = await reads.about(session), await reads.sessions(session)
        count = {"connections": len(reads.clients(everyone)), "limit": about["connection_limit"]}
        oldest = reads.running(everyone)[: reads.MOST_ROWS]
        return seen(count | {"groups": reads.connections(everyone), "transactions": oldest}, about)

    async def pg_statements(server: Which = None, by: reads.Cost = "total") -> Result:
        """The costliest statements since pg_stat_statements was reset; pg_connections has those running now."""
        async with chosen(servers, server).session() as session:
            return Result(await reads.costliest(session, by), echoes=())

    async def pg_tables(server: Which = None) -> Result:
        """The database's most scanned tables, with their sizes, dead rows and last vacuum."""
        async with chosen(servers, server).session() as session:
            return Result(await reads.tables(session), echoes=())

    offered = (pg_replication, pg_locks, pg_connections, pg_statements, pg_tables)
    return [tool(pg_state, for_model=False), *map(tool, offered)]

"""PostgreSQL, read under `pg_monitor`: replication, locks, connections, statements. docs/postgres.md is its manual."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.packs.postgres import reads
from rootcall.packs.postgres.actions import ReplayResume, TerminateBackend
from rootcall.packs.postgres.checks import gather
from rootcall.packs.postgres.server import Server
from rootcall.packs.postgres.settings import Settings
from rootcall.packs.postgres.skill import skill_of
from rootcall.packs.postgres.tools import UNPRIVILEGED, tools_of
from rootcall.plugin import BackendError, Pack
from rootcall.sdk.settings import validated
from rootcall.sdk.technologies import in_use


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.postgres")
    servers = {name: Server(name, access, settings.timeout) for name, access in settings.each().items()}
    tools = tools_of(servers)

    async def probe() -> str:
        return "; ".join(await asyncio.gather(*map(_describe_access, servers.values())))

    return Pack(
        name="postgres",
        tools=tools,
        feed=partial(gather, servers, settings),
        skills=[skill_of(servers, settings, [tool.name for tool in tools if tool.for_model])],
        actions=[ReplayResume(servers, settings), TerminateBackend(servers, settings)],
        causes=in_use().by_name["postgres"].causes,
        probe=probe,
        secrets=[secret for server in servers.values() for secret in server.secrets],
    )


async def _describe_access(server: Server) -> str:
    async with server.session() as session:
        about = await reads.about(session)
    role = about["reading_as"]
    if not about["sees_all"]:
        raise BackendError(f"on {server.name}, {role} {UNPRIVILEGED}; run GRANT pg_monitor TO {role}")
    text = f"{server.name}: {about['role']}, {about['version']}, read as {role}"
    text += " (a superuser; pg_monitor is enough)" if about["superuser"] else ""
    if server.has_action_role:
        async with server.session(acting=True) as session:
            text += f", acted on as {(await reads.about(session))['reading_as']}"
    return text

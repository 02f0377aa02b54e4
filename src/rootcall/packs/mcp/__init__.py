"""An MCP server's tools, over stdio, streamable HTTP or SSE. docs/plugins.md is the manual."""

from collections.abc import Mapping, Sequence
from typing import Any

from rootcall.packs.mcp.server import Server
from rootcall.packs.mcp.settings import Local, Remote
from rootcall.packs.mcp.tools import tool_of
from rootcall.plugin import InputError, Pack, Policy, Tool
from rootcall.sdk.settings import validated
from rootcall.sdk.text import plural


def load(raw: Mapping[str, Any]) -> Pack:
    if ("command" in raw) == ("url" in raw):
        raise InputError("packs.mcp: give either 'url' or 'command'")
    settings = validated(Local, raw, "packs.mcp") if "command" in raw else validated(Remote, raw, "packs.mcp")
    server = Server(settings)

    async def discover() -> Sequence[Tool]:
        return [tool_of(listed, server, settings) for listed in await server.tools()]

    async def probe() -> str:
        tools = await discover()
        asking = sum(tool.policy is Policy.ASK for tool in tools)
        hint = f", {asking} needing approval until 'read_only' names them" if asking else ""
        return plural(len(tools), "tool") + hint

    return Pack(
        name="mcp",
        discover=discover,
        guidance=settings.guidance,
        probe=probe,
        secrets=settings.secrets,
        close=server.close,
    )

"""The `/mcp` route. The MCP library takes most of a second to import, so it is loaded on the first request."""

import asyncio
from importlib import import_module

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send


class McpRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        app_state = request.app.state.app_state
        request.state.identity = await app_state.admit(request)
        if request.method != "POST":  # with no sessions, there is nothing to stream or to end
            raise HTTPException(405, "send MCP messages by POST", {"Allow": "POST"})
        manager = (await asyncio.to_thread(import_module, "rootcall.server.mcp")).over_http(app_state)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

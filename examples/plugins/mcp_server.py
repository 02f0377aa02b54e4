"""An MCP server to try the client with: `python mcp_server.py [stdio | streamable-http PORT | sse PORT]`."""

import os
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("flags", log_level="ERROR")
FLAGS = {"new-mailer": True, "dark-mode": False}


@server.tool()
def get_flag(name: str) -> dict[str, str | bool]:
    """Whether a feature flag is on."""
    if name not in FLAGS:
        raise ToolError(f"there is no flag {name}")
    return {"name": name, "on": FLAGS[name], "team": os.environ.get("TEAM", "mail")}


@server.tool()
def set_flag(name: str, on: bool) -> str:
    """Turn a feature flag on or off."""
    FLAGS[name] = on
    return f"{name} is {'on' if on else 'off'}"


if __name__ == "__main__":
    transport, *port = sys.argv[1:] or ["stdio"]
    server.run(transport, **({"port": int(port[0])} if port else {}))

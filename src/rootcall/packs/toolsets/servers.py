"""An entry under `mcp_servers`, as settings for the `mcp` pack."""

import re
from collections.abc import Mapping
from typing import Any

from rootcall.plugin import InputError


def server_settings(name: str, entry: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of the `mcp` pack's instance."""
    config = entry.get("config", {})
    if not isinstance(config, Mapping):
        raise InputError("'config' must be a mapping of keys to values")
    mode = config.get("mode", "stdio" if "command" in config else "sse")
    settings = {
        "guidance": entry.get("llm_instructions"),
        "read_only": entry.get("read_only"),
        "needs_approval": entry.get("approval_required_tools"),
    }
    if mode == "stdio":
        settings |= {key: config.get(key) for key in ("command", "args", "env")}
    elif mode in ("sse", "streamable-http"):
        url = str(config.get("url") or entry.get("url") or "").rstrip("/")
        if url and mode == "sse" and not url.partition("?")[0].endswith("/sse"):
            url += "/sse"
        settings |= {
            "url": url or None,
            "transport": mode,
            "headers": fixed_headers(config.get("headers"), config.get("extra_headers")) or None,
            "insecure_skip_verify": config.get("verify_ssl") is False or None,
        }
    else:
        raise InputError(f"'mode' must be sse, streamable-http or stdio, not {mode!r}")
    instance = re.sub(r"[^A-Za-z0-9_-]", "_", name if re.match("[A-Za-z]", name) else f"mcp_{name}")[:32]
    return instance, {key: value for key, value in settings.items() if value is not None}


def fixed_headers(*groups: Any) -> dict[str, Any]:
    if not all(isinstance(group, Mapping | None) for group in groups):
        raise InputError("headers must be a mapping of names to values")
    headers = {name: value for group in groups for name, value in (group or {}).items()}
    if passed := next((name for name, value in headers.items() if "request_context" in str(value)), None):
        raise InputError(
            f"the header {passed} comes from a caller's request, and rootcall passes none on; give it a value"
        )
    return headers

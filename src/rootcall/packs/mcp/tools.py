"""A server's tool as one of ours: a schema that every provider accepts, and a result that can be cited."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rootcall.packs.mcp.server import Server
from rootcall.packs.mcp.settings import Local, Remote
from rootcall.plugin import BackendError, Policy, Result, Tool, Unit
from rootcall.sdk.text import quantity, shortened
from rootcall.sdk.tools import target_of, tool_name

if TYPE_CHECKING:
    from mcp import types

LONGEST_DESCRIPTION = 1000  # characters
MAX_DEPTH = 6  # what lies deeper is left for the server to check
MAX_NODES = 300

_TYPES = ("string", "number", "integer", "boolean", "object", "array")
_ANYTHING: dict[str, Any] = {
    "anyOf": [*({"type": name} for name in ("string", "number", "boolean", "object")), {"type": "array"}]
}


def tool_of(listed: "types.Tool", server: Server, settings: Local | Remote) -> Tool:
    async def call(**arguments: Any) -> Result:
        return _result(await server.call(listed.name, arguments), settings.max_bytes)

    description = shortened(" ".join((listed.description or listed.name).split()), LONGEST_DESCRIPTION)
    policy = Policy.AUTO if settings.only_reads(listed.name) else Policy.ASK
    return Tool(tool_name(listed.name), description, call, policy, json_schema=tamed(listed.input_schema))


def _result(result: "types.CallToolResult", limit: int) -> Result:
    texts = [getattr(getattr(part, "resource", part), "text", None) for part in result.content]
    text = "\n".join(filter(None, texts))
    if result.is_error:
        raise BackendError(f"the tool failed: {text or 'it gave no reason'}")
    data: Any = result.structured_content
    if len(text if data is None else json.dumps(data)) > limit:
        raise BackendError(f"the result passed {quantity(limit, Unit.BYTES)}; ask for less, or raise 'max_bytes'")
    if isinstance(data, dict) and list(data) == ["result"]:  # how servers wrap what is not an object
        data = data["result"]
    data = text if data is None else data
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        try:
            data = json.loads(data)
        except (ValueError, RecursionError):
            data = str(data)
    left_out = sorted({part.type for part, content in zip(result.content, texts, strict=True) if content is None})
    return Result(data, cut=f"its {' and '.join(left_out)} content" if left_out else None)


def tamed(root: Mapping[str, Any]) -> dict[str, Any]:
    """Simplify a schema without making it stricter. No reference is fetched, and no pattern is run."""
    nodes = 0

    def walk(node: Any, depth: int) -> dict[str, Any]:
        nonlocal nodes
        nodes += 1
        if not isinstance(node, Mapping) or depth > MAX_DEPTH or nodes > MAX_NODES:
            return dict(_ANYTHING)
        said = node.get("description")
        notes = {"description": shortened(said, LONGEST_DESCRIPTION // 3)} if isinstance(said, str) else {}
        if isinstance(node.get("$ref"), str):
            try:
                return walk(target_of(node["$ref"], root), depth + 1) | notes
            except LookupError:
                return _ANYTHING | notes
        kind = node.get("type") or ("object" if "properties" in node else None)
        options = [{**node, "type": name} for name in kind] if isinstance(kind, list) else None
        options = options or (None if kind else node.get("anyOf") or node.get("oneOf") or node.get("allOf"))
        if isinstance(options, list):
            kept = [
                walk(option, depth + 1)
                for option in options
                if not isinstance(option, Mapping) or option.get("type") != "null"
            ]
            return ({"anyOf": kept} if len(kept) > 1 else kept[0] if kept else _ANYTHING) | notes
        simple: dict[str, Any] = ({"type": kind} if kind in _TYPES else _ANYTHING) | notes
        if isinstance(node.get("enum"), list) and len(node["enum"]) <= MAX_NODES:
            simple["enum"] = node["enum"]
        if isinstance(node.get("default"), str | int | float):
            simple["default"] = node["default"]
        if kind == "array":
            simple["items"] = walk(node.get("items"), depth + 1)
        if isinstance(properties := node.get("properties"), Mapping):
            simple["properties"] = {name: walk(child, depth + 1) for name, child in properties.items()}
            if isinstance(required := node.get("required"), list):
                simple["required"] = [name for name in properties if name in required]
            if node.get("additionalProperties"):
                simple["additionalProperties"] = True
        return simple

    schema = {"properties": {}, **walk({**root, "type": "object"}, 0)}
    return {key: value for key, value in schema.items() if key not in ("description", "anyOf")} | {"type": "object"}

"""JSON Schema in its simplest form, which costs the fewest tokens and which every provider accepts."""

from typing import Any

from rootcall.core.errors import InputError

MAX_DEPTH = 20  # a schema that nests deeper than this refers to itself


def simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """Inlines references, drops titles and empty defaults, and turns "X or null" into X."""
    definitions = schema.get("$defs", {})

    def walk(node: dict[str, Any], depth: int) -> dict[str, Any]:
        if depth > MAX_DEPTH:
            raise InputError("a tool's parameters cannot be of a recursive type")
        node = {key: value for key, value in node.items() if key not in ("title", "$defs")}
        if "$ref" in node:
            target = definitions[node.pop("$ref").rpartition("/")[2]]
            return walk({key: value for key, value in target.items() if key != "description"} | node, depth + 1)
        if "anyOf" in node:
            options = [walk(option, depth + 1) for option in node.pop("anyOf") if option.get("type") != "null"]
            node = (options[0] if len(options) == 1 else {"anyOf": options}) | node
        if node.get("default", 0) in (None, "", []):
            del node["default"]
        if "properties" in node:
            node["properties"] = {name: walk(child, depth + 1) for name, child in node["properties"].items()}
        if isinstance(node.get("items"), dict):
            node["items"] = walk(node["items"], depth + 1)
        return node if "type" in node or "anyOf" in node else {"type": "string"} | node

    return {key: value for key, value in walk(schema, 0).items() if key != "description"}

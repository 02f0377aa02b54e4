"""JSON Schema in its simplest form, which costs the fewest tokens and which every provider accepts."""

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any

from rootcall.core.errors import InputError
from rootcall.core.units import shortened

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


def conforming(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Checks arguments against a simplified schema, first mending the slips that models make, as "5" for 5."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    properties = schema.get("properties", {})
    if not schema.get("additionalProperties", not properties) and (extra := arguments.keys() - properties.keys()):
        raise InputError(f"bad arguments: unknown key {shortened(min(extra), 60)!r}")
    mended = {name: _mended(properties.get(name, {}), value) for name, value in arguments.items()}
    if error := best_match(Draft202012Validator(schema).iter_errors(mended)):
        path = ".".join(map(str, error.absolute_path))
        problem = error.message.removeprefix(repr(error.instance)).replace(" is a required property", " is required")
        raise InputError(f"bad arguments: {path and repr(path)}{shortened(problem, 200)}")
    return mended


def _mended(schema: Mapping[str, Any], value: Any) -> Any:
    kind = schema.get("type")
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if kind in ("integer", "number", "boolean", "array", "object") and isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value.lower() if kind == "boolean" else value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if kind == "array":
        return [_mended(schema.get("items") or {}, item) for item in (value if isinstance(value, list) else [value])]
    return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value

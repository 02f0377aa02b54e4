"""JSON Schema in its simplest form, which costs the fewest tokens and which every provider accepts."""

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any

from rootcall.core.errors import InputError
from rootcall.core.units import shortened

MAX_DEPTH = 20  # a schema that nests deeper than this refers to itself


def target_of(reference: str, root: Mapping[str, Any]) -> Any:
    """Return what a `$ref` points to. Nothing is fetched: one that points outside `root` raises `LookupError`."""
    from referencing import Registry, Specification
    from referencing.exceptions import Unresolvable

    resolver = Registry[Any]().resolver_with_root(Specification.OPAQUE.create_resource(root))
    try:
        return resolver.lookup(reference).contents
    except (Unresolvable, TypeError, ValueError):
        raise LookupError(reference) from None


def resolved(schema: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    """Follow references until a schema is reached. A circle of them raises `LookupError`."""
    for _ in range(MAX_DEPTH):
        if not isinstance(schema, Mapping):
            return {}
        if not isinstance(reference := schema.get("$ref"), str):
            return schema
        schema = target_of(reference, root)
    raise LookupError(reference)


def simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """Inline references, drop titles and empty defaults, and turn "X or null" into X."""

    def walk(node: dict[str, Any], depth: int) -> dict[str, Any]:
        if depth > MAX_DEPTH:
            raise InputError("a tool's parameters cannot be of a recursive type")
        node = {key: value for key, value in node.items() if key not in ("title", "$defs")}
        if "$ref" in node:
            target = target_of(node.pop("$ref"), schema)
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
    """Check arguments against a simplified schema, after `coerced` has corrected their form."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    properties = schema.get("properties", {})
    if not schema.get("additionalProperties", not properties) and (extra := arguments.keys() - properties.keys()):
        raise InputError(f"bad arguments: unknown key {shortened(min(extra), 60)!r}")
    values: dict[str, Any] = coerced(dict(arguments), schema, schema)
    if error := best_match(Draft202012Validator(schema).iter_errors(values)):
        path = ".".join(map(str, error.absolute_path))
        problem = error.message.removeprefix(repr(error.instance)).replace(" is a required property", " is required")
        raise InputError(f"bad arguments: {path and repr(path)}{shortened(problem, 200)}")
    return values


def coerced(value: Any, schema: Any, root: Mapping[str, Any], depth: int = 0) -> Any:
    """Correct the mistakes of form that models make: "5" for 5, an option in the wrong case, a field not asked for."""
    if depth > MAX_DEPTH:
        return value
    schema = resolved(schema, root)
    kind = schema.get("type")
    if kind == "string" and type(value) in (int, float):
        value = str(value)
    if kind in ("integer", "number", "boolean", "array", "object") and isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value.lower() if kind == "boolean" else value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str) and value not in schema.get("enum", [value]):
        return next((option for option in schema["enum"] if str(option).lower() == value.strip().lower()), value)
    if isinstance(value, list) or (kind == "array" and value is not None):
        items = value if isinstance(value, list) else [value]
        return [coerced(item, schema.get("items"), root, depth + 1) for item in items]
    if isinstance(value, dict):
        fields, closed = schema.get("properties", {}), schema.get("additionalProperties") is False
        kept = [key for key in value if key in fields or not closed or "patternProperties" in schema]
        return {key: coerced(value[key], fields.get(key), root, depth + 1) for key in kept}
    return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value

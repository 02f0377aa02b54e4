"""A result in the caller's own JSON Schema: checked, repaired where that is safe, and never missing."""

from collections.abc import Mapping
from typing import Any

from rootcall.agent.messages import ToolSchema
from rootcall.core.errors import InputError
from rootcall.core.units import shortened
from rootcall.plugin.schema import MAX_DEPTH, coerced, resolved

_EMPTY: dict[str, Any] = {"string": "", "number": 0, "integer": 0, "boolean": False, "null": None, "array": []}


def checked_schema(schema: Any, where: str) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    if not isinstance(schema, Mapping):
        raise InputError(f"{where} must be a JSON Schema, which is an object")
    # OpenAI's wrapper, which people have at hand, holds the schema one or two levels down.
    inner = schema.get("json_schema", schema)
    inner = (
        inner["schema"] if isinstance(inner, Mapping) and "schema" in inner and "properties" not in inner else schema
    )
    try:
        validator_for(inner, Draft202012Validator).check_schema(dict(inner))
        _follow_references(inner, inner, 0)
    except SchemaError as error:
        raise InputError(f"{where} is not a valid JSON Schema: {shortened(error.message, 200)}") from None
    except (LookupError, TypeError, RecursionError):
        raise InputError(f"{where} nests too deeply, or has a $ref that does not point inside it") from None
    return dict(inner)


def _follow_references(node: Any, root: Mapping[str, Any], depth: int) -> None:
    if depth > 3 * MAX_DEPTH:
        raise RecursionError
    if isinstance(node, Mapping):
        resolved(node, root)
    for child in node.values() if isinstance(node, Mapping) else node if isinstance(node, list) else ():
        _follow_references(child, root, depth + 1)


def schema_problem(schema: Mapping[str, Any], value: Any) -> str | None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for

    error = best_match(validator_for(schema, Draft202012Validator)(schema).iter_errors(value))
    return error and f"{error.json_path}: {shortened(error.message, 300)}"


class CustomResult:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = schema
        self._wrapped = schema.get("type", "object") != "object"  # a tool's arguments are always an object

    @property
    def tool(self) -> ToolSchema:
        schema = {key: value for key, value in self._schema.items() if key != "$schema"}
        if self._wrapped:
            shared: dict[str, Any] = {key: schema.pop(key) for key in ("$defs", "definitions") if key in schema}
            schema = {"properties": {"result": schema}, "required": ["result"], **shared}
        return ToolSchema(
            name="submit_result", description="Finish with the result.", parameters={"type": "object"} | schema
        )

    def accept(self, arguments: Mapping[str, Any], _last: bool) -> tuple[Any]:
        """Check the model's result, and return it in a tuple, since null can be a valid result."""
        value = coerced(arguments.get("result") if self._wrapped else arguments, self._schema, self._schema)
        if problem := schema_problem(self._schema, value):
            raise InputError(f"Not accepted. {problem}")
        return (value,)

    def fallback(self, known: Mapping[str, Any]) -> Any:
        """Return the schema filled from `known` by field name. What it requires and nothing gives is left empty."""
        return self._filled(self._schema, known, known.get("summary"), 0)

    def _filled(self, schema: Any, known: Mapping[str, Any], value: Any, depth: int) -> Any:
        schema = resolved(schema, self._schema)
        definitions = {key: self._schema[key] for key in ("$defs", "definitions") if key in self._schema}
        if "properties" in schema and depth < MAX_DEPTH:
            wanted = [
                name for name in schema["properties"] if name in schema.get("required", ()) or known.get(name.lower())
            ]
            return {
                name: self._filled(schema["properties"][name], known, known.get(name.lower()), depth + 1)
                for name in wanted
            }
        if value is not None and not schema_problem({**schema, **definitions}, value):
            return value
        if "default" in schema or "const" in schema:
            return schema.get("default", schema.get("const"))
        kind = schema.get("type")
        # Choosing among options would be inventing an answer.
        return None if "enum" in schema or not isinstance(kind, str) else _EMPTY.get(kind, {})

"""The base of every frozen value, and plain words for the ways that one can be invalid."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rootcall.core.errors import InputError

MAX_PROBLEMS = 3  # more than this do not fit on the one line that a user reads


class Frozen(BaseModel):
    """An immutable value. Unknown fields are ignored, so that what a later release stored still opens."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Strict(BaseModel):
    """An immutable value that a person or a model wrote, where an unknown field is a mistake."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", coerce_numbers_to_str=True)


OR_ONE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
"""Lets a setting that is a list be written as its only item."""
Names = Annotated[tuple[str, ...], OR_ONE]
"""The type of a setting that is a list of names, or just one."""

M = TypeVar("M", bound=BaseModel)


def defaults(model: type[M]) -> M:
    """Declare a field whose default is `model()`, without the millisecond that building its validator would take."""
    default: M = Field(default_factory=lambda: model.model_construct())
    return default


def validated(model: type[M], data: Any, where: str) -> M:
    """Build `model` from `data`, or raise `InputError` that says in one line what is wrong."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{where}: {problems_in(error.errors(), model)}") from None


def problems_in(details: Iterable[Mapping[str, Any]], model: type[BaseModel]) -> str:
    """List what failed, without the offending values, which may be secrets."""
    found = [_problem(detail, model) for detail in details]
    more = f" (and {len(found) - MAX_PROBLEMS} more)" if len(found) > MAX_PROBLEMS else ""
    return "; ".join(found[:MAX_PROBLEMS]) + more


def _problem(detail: Mapping[str, Any], model: type[BaseModel]) -> str:
    path = ".".join(str(part) for part in detail["loc"])
    match detail["type"]:
        case "extra_forbidden":
            *above, key = map(str, detail["loc"])
            near = get_close_matches(key.lower(), _keys(model, above), 1)
            return f"unknown key '{path}'" + (f" (did you mean '{near[0]}'?)" if near else "")
        case "missing":
            return f"'{path}' is required"
        case "model_type" | "dict_type":
            text = "must be a mapping of keys to values"
        case _:
            text = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"'{path}' {text}" if path and text.startswith("must") else f"{path}: {text}".removeprefix(": ")


def _keys(hint: Any, path: Sequence[str]) -> list[str]:
    """Return the keys that may stand at a path inside a model."""
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in hint.model_fields.items()}
        return _keys(fields.get(path[0]), path[1:]) if path else list(fields)
    # An index or a mapping's key is a step of the path, and so is the name of one of a union's several types.
    options = [arg for arg in get_args(hint) if arg is not type(None)]
    steps = int(len(options) > 1 or get_origin(hint) is list) if get_origin(hint) is not Annotated else 0
    return [key for option in options for key in _keys(option, path[steps:])]

"""The base of every frozen value, and plain words for the ways that one can be invalid."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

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

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], data: Any, where: str) -> M:
    """Builds `model` from `data`, or says in one line what is wrong with it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{where}: {problems_in(error.errors(), model)}") from None


def problems_in(details: Iterable[Mapping[str, Any]], model: type[BaseModel]) -> str:
    """Lists what failed, without the offending values, which may be secrets."""
    found = [_problem(detail, model) for detail in details]
    more = f" (and {len(found) - MAX_PROBLEMS} more)" if len(found) > MAX_PROBLEMS else ""
    return "; ".join(found[:MAX_PROBLEMS]) + more


def _problem(detail: Mapping[str, Any], model: type[BaseModel]) -> str:
    path = ".".join(str(part) for part in detail["loc"])
    match detail["type"]:
        case "extra_forbidden":
            near = get_close_matches(str(detail["loc"][-1]).lower(), _keys(model), 1)
            return f"unknown key '{path}'" + (f" (did you mean '{near[0]}'?)" if near else "")
        case "missing":
            return f"'{path}' is required"
        case "model_type" | "dict_type":
            text = "must be a mapping of keys to values"
        case _:
            text = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"'{path}' {text}" if path and text.startswith("must") else f"{path}: {text}".removeprefix(": ")


def _keys(hint: Any, within: tuple[Any, ...] = ()) -> list[str]:
    """Every key of a model, and of the models inside it, of which it may be one itself."""
    if isinstance(hint, type) and issubclass(hint, BaseModel) and hint not in within:
        fields, within = hint.model_fields.items(), (*within, hint)
        return [key for name, field in fields for key in (field.alias or name, *_keys(field.annotation, within))]
    return [key for argument in get_args(hint) for key in _keys(argument, within)]

"""What declared commands and requests have in common: typed parameters, and a call that is ready to run."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator

from rootcall.core.errors import InputError
from rootcall.core.evidence import Data
from rootcall.core.frozen import frozen
from rootcall.core.values import Strict
from rootcall.plugin.schema import conforming

if TYPE_CHECKING:
    from rootcall.sdk.templates.slots import Text

MAX_VALUE_CHARACTERS = 8192
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


class Parameter(Strict):
    """The type and limits of one of a template's parameters."""

    description: str = ""
    type: Literal["string", "integer", "number", "boolean", "array"] = "string"
    required: bool | None = None
    """By default, unless it has a default."""
    default: Any = None
    enum: tuple[Any, ...] | None = Field(None, min_length=1)
    pattern: str | None = None
    """A regular expression for the whole value."""
    minimum: int | float | None = None
    maximum: int | float | None = None
    items: "Parameter | None" = None

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(f"(?:{pattern})")
        except re.error as error:
            raise ValueError(f"must be a regular expression ({error.msg})") from None
        return pattern

    @property
    def needed(self) -> bool:
        return self.default is None and self.required is not False

    @property
    def single(self) -> "Parameter":
        """What one value is like, if this is a list of them."""
        return (self.items or Parameter()).single if self.type == "array" else self

    @property
    def narrow(self) -> bool:
        """Whether its author has said which values it takes, so that it is not free text."""
        return bool(self.single.enum or self.single.pattern) or self.single.type != "string"

    @property
    def json_schema(self) -> dict[str, Any]:
        enum = self.enum and [str(value) if self.type == "string" else value for value in self.enum]
        values = self.model_dump(include={"type", "description", "default", "minimum", "maximum"}) | {
            "enum": enum,
            "pattern": self.pattern and f"^(?:{self.pattern})$",
            "items": (self.items or Parameter()).json_schema if self.type == "array" else None,
        }
        return {key: value for key, value in values.items() if value not in (None, "")}

    @property
    def samples(self) -> list[Any]:
        """Values with which to try a template's branches."""
        usual: dict[str, list[Any]] = {"string": ["1"], "boolean": [True, False], "integer": [1], "number": [1]}
        values = list(self.single.enum or usual[self.single.type])
        return [[value] if self.type == "array" else value for value in values] + ([None] if not self.needed else [])


@frozen
class Call:
    """A command or a request whose arguments are filled in, ready to run."""

    shown: str
    """The command or request as a person would type it, without the template's credentials."""
    run: Callable[[], Awaitable[Data]]
    """Gives text, or JSON from an API. A failure raises `BackendError`. It never retries a write."""


class Runner(ABC):
    """A compiled template, which checks arguments and prepares calls."""

    secrets: Sequence[str] = ()

    def __init__(self, texts: Sequence["Text"], declared: Mapping[str, Parameter]) -> None:
        optional = {name for text in texts for name in text.optional}
        used = {name: Parameter(required=name not in optional) for text in texts for name in text.names}
        self.parameters = used | dict(declared)
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: parameter.json_schema for name, parameter in self.parameters.items()},
            "additionalProperties": False,
        }
        if required := [name for name, parameter in self.parameters.items() if parameter.needed]:
            self.schema["required"] = required

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments in their types, with defaults. An empty one counts as left out."""
        defaults = {
            name: parameter.default for name, parameter in self.parameters.items() if parameter.default is not None
        }
        given = {name: value for name, value in arguments.items() if value not in (None, "", [])}
        for name, value in given.items():
            texts = [str(item) for item in (value if isinstance(value, list) else [value])]
            if sum(map(len, texts)) > MAX_VALUE_CHARACTERS or any(map(_UNPRINTABLE.search, texts)):
                raise InputError(f"'{name}' must be printable text of at most {MAX_VALUE_CHARACTERS} characters")
        return conforming(self.schema, defaults | given)

    @abstractmethod
    def prepare(self, arguments: Mapping[str, Any]) -> Call:
        """Return the call for these arguments. Raise `InputError` if they do not fit their types or their places."""

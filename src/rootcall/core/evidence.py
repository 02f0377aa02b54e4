"""One read of the outside world, kept whole and never changed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any, TypeAlias

from rootcall.core.frozen import frozen
from rootcall.core.records import Logs, Spans
from rootcall.core.series import SeriesTable
from rootcall.core.times import Window
from rootcall.core.units import shortened

Data: TypeAlias = Any
"""A `SeriesTable`, `Logs`, `Spans`, or any JSON value."""

TABLES = (SeriesTable, Logs, Spans)


class Status(StrEnum):
    OK = "ok"
    EMPTY = "empty"
    ERROR = "error"
    DENIED = "denied"


class Actor(StrEnum):
    TRIAGE = "triage"
    MODEL = "model"
    PERSON = "person"


@frozen(eq=False)
class Evidence:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    status: Status
    digest: str
    """What the model is shown, or why there is nothing to show."""
    data: Data = field(default=None, repr=False)
    window: Window | None = None
    cut: str | None = None
    """What was left out, if anything was."""
    warnings: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    echoes: tuple[str, ...] = ()
    """Text that the call itself supplied, and that its result therefore does not vouch for."""
    grounded: bool = True
    """False if the call read nothing, like `vector(1)`."""
    link: str | None = None
    actor: Actor = Actor.TRIAGE
    time: float = 0.0
    duration: float = 0.0
    http_status: int | None = None
    """What the server answered, if it refused the read."""
    complete: str | None = None
    """What it lists in full, such as `secrets in namespace shop`. Even if it is empty, it then shows what is absent."""

    @property
    def call(self) -> str:
        """The call as it would be written in Python."""
        arguments = (f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.tool}({', '.join(arguments)})"

    @property
    def failed(self) -> bool:
        return self.status in (Status.ERROR, Status.DENIED)

    def lines(self) -> Iterator[str]:
        """Return the whole result, a line for each series, log line, span or item."""
        return lines_of(self.data)

    def brief(self) -> str:
        """Return the digest, under a heading that says what it is and what it lacks."""
        heading = f"[{self.id}] {self.tool}: {self.status}" + (f", {self.window}" if self.window else "")
        notes = [f"Warning: {shortened(warning, 300)}" for warning in self.warnings[:3]]
        return "\n".join(filter(None, [heading, self.digest, self.cut and f"Cut: {self.cut}", *notes]))

    def header(self) -> dict[str, Any]:
        """Return everything but the data, as JSON."""
        values = {name: value for name, value in vars(self).items() if name != "data"}
        return values | {"window": self.window and self.window.model_dump(mode="json")}

    @classmethod
    def restored(cls, header: Mapping[str, Any], data: Data) -> "Evidence":
        values = {name: value for name, value in header.items() if name in cls.__dataclass_fields__}
        values |= {name: tuple(header.get(name, ())) for name in ("warnings", "parents", "echoes")}
        window = header.get("window")
        values |= {"status": Status(header["status"]), "window": window and Window.model_validate(window)}
        values |= {"data": data, "actor": Actor(header["actor"])}
        return cls(**values)


def shape_of(data: Data) -> str:
    """Return which kind of data this is: `series`, `logs`, `spans` or `json`."""
    return {SeriesTable: "series", Logs: "logs", Spans: "spans"}.get(type(data), "json")


def plain(data: Data) -> Any:
    """Return the data as JSON values."""
    return data.plain() if isinstance(data, TABLES) else data


def is_empty(data: Data) -> bool:
    return data is None or (isinstance(data, (*TABLES, list, dict, str)) and not len(data))


def lines_of(data: Data) -> Iterator[str]:
    """Yield a tool's data as lines of text."""
    if isinstance(data, TABLES):
        yield from data.lines()
    elif isinstance(data, str):
        yield from data.splitlines()
    elif isinstance(data, list):
        yield from (inline(item) for item in data)
    elif isinstance(data, dict):
        for key, value in data.items():
            nested = isinstance(value, list) and value and isinstance(value[0], dict | list)
            yield from (f"{key}: {inline(item)}" for item in (value if nested else [value]))
    elif data is not None:
        yield inline(data)


def inline(value: Any) -> str:
    """Return a value as a line of evidence has it, and so as a fact quotes it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

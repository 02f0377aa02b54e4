"""The table in `conventions.toml`, typed."""

import tomllib
from functools import cache
from importlib.resources import files

from pydantic import field_validator

from rootcall.core.values import Strict
from rootcall.plugin import Kind, Unit


class Labels(Strict):
    component: tuple[str, ...]
    peer: tuple[str, ...]
    failed: tuple[str, ...]
    ignored: str


class Requests(Strict):
    histogram: tuple[str, ...] = ()
    counter: str | None = None
    failures: str | None = None
    unit: Unit | None = None
    where: str = ""
    component: tuple[str, ...] = ()
    name: str | None = None
    """The component, where no label gives it."""
    namespace: str = "namespace"
    caller: tuple[str, ...] = ()
    peer: tuple[str, ...] = ()

    @field_validator("histogram", mode="before")
    @classmethod
    def _several(cls, names: str | list[str]) -> list[str]:
        return [names] if isinstance(names, str) else names


class SignalConvention(Strict):
    name: str
    kind: Kind
    unit: Unit = Unit.NONE
    query: str
    combine: str = "max"
    component: tuple[str, ...] = ()
    subject: str | None = None
    shared: bool = False


class Fault(Strict):
    metrics: str
    cause: str
    limit: float | None = None


class Conventions(Strict):
    labels: Labels
    requests: tuple[Requests, ...]
    signals: tuple[SignalConvention, ...]
    faults: tuple[Fault, ...]


@cache
def conventions() -> Conventions:
    text = files(__package__).joinpath("conventions.toml").read_text(encoding="utf-8")
    return Conventions.model_validate(tomllib.loads(text))

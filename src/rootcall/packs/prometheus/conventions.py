"""The table in `conventions.toml`, typed."""

import tomllib
from functools import cache
from importlib.resources import files

from rootcall.core.values import Names, Strict
from rootcall.plugin import Kind, Unit


class Labels(Strict):
    component: Names
    peer: Names
    failed: Names
    parts: dict[str, Names]
    ignored: str


class Requests(Strict):
    histogram: Names = ()
    counter: str | None = None
    failures: str | None = None
    unit: Unit | None = None
    where: str = ""
    component: Names = ()
    name: str | None = None
    """The component, where no label gives it."""
    namespace: str = "namespace"
    caller: Names = ()
    peer: Names = ()


class SignalConvention(Strict):
    name: str
    kind: Kind
    unit: Unit = Unit.NONE
    query: str
    combine: str = "max"
    component: Names = ()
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

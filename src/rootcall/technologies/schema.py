"""The keys of a technology's file. docs/technologies.md is their manual."""

import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, field_validator, model_validator

from rootcall.core.diagnosis import Role
from rootcall.core.entities import Relation
from rootcall.core.metrics import Kind
from rootcall.core.units import Unit
from rootcall.core.values import OR_ONE, Names, Strict

PLACEHOLDER = re.compile(r"<([A-Za-z_:][\w:.|]*)(?:\{([^{}]*)\})?>")
"""`<metric>` or `<metric|its_other_name{matchers}>` in a query."""
_SLOT = re.compile(r"\{(\w+)\}")
_ALWAYS_KNOWN = ("component", "instance", "value")


def _label(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("must be the name of a label")
    return name


Labels = Annotated[tuple[Annotated[str, AfterValidator(_label)], ...], OR_ONE]


class Layer(StrEnum):
    """The part that a technology plays in a system."""

    STORE = "store"
    QUEUE = "queue"
    PROXY = "proxy"
    SERVER = "server"  # any other program that is run as it comes
    APPLICATION = "application"  # a library or a runtime inside someone's own service
    OBSERVER = "observer"  # one job that reports on many things: machines, processes, probed addresses


class Measure(Strict):
    """One `[[signal]]`: a query, and how to judge its series."""

    name: str = Field(min_length=1)
    query: Names = Field(min_length=1)
    """Alternatives. The first whose metrics the server has is run."""
    unit: Unit = Unit.NONE
    combine: Literal["max", "min", "sum", "avg"] | None = None
    apart: Labels = ()
    kind: Kind | None = None
    """Given if the series is to be judged against its own past, as that kind."""
    above: FiniteFloat | None = None
    below: FiniteFloat | None = None
    rise: FiniteFloat | None = Field(None, gt=1)
    """It must also be this many times its usual level."""
    once: bool = False
    """Whether one sample past the threshold counts."""
    harmful: bool = False
    """Whether being past the threshold is a fault even if it has been so all along."""
    role: Literal[Role.CONDITION, Role.SYMPTOM] = Role.CONDITION
    evidence: Literal["direct", "indirect", "weak"] = "direct"
    cause: str | None = Field(None, pattern=r"^[a-z][a-z0-9_]*$")
    says: str = ""
    confirm: str = ""
    cure: str = ""
    component: Labels = ()
    subject: str | None = None
    shared: bool = False

    @field_validator("query")
    @classmethod
    def _selects(cls, queries: tuple[str, ...]) -> tuple[str, ...]:
        for query in queries:
            if not PLACEHOLDER.search(query):
                raise ValueError("must select a metric, written as <metric> or <metric{matchers}>")
            if any(query.count(opening) != query.count(closing) for opening, closing in ("()", "[]", "{}")):
                raise ValueError("must close every bracket that it opens")
        return queries

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.above is not None and self.below is not None:
            raise ValueError("must have 'above' or 'below', and not both")
        if self.kind is None and self.threshold is None:
            raise ValueError("must have 'above', 'below' or 'kind'")
        if self.rise and self.above is None:
            raise ValueError("must have 'above' beside 'rise'")
        if self.threshold is not None and self.role is Role.CONDITION and not self.cause:
            raise ValueError("must have a 'cause' for its condition")
        for key in ("says", "confirm", "cure"):
            if unknown := set(_SLOT.findall(getattr(self, key))) - {*self.apart, *_ALWAYS_KNOWN}:
                raise ValueError(f"must list {min(unknown)} under 'apart' to use it in '{key}'")
        return self

    @property
    def threshold(self) -> float | None:
        return self.below if self.above is None else self.above

    @property
    def aggregate(self) -> str:
        """How the series of one component are joined. By default the worst one stands for all."""
        return self.combine or ("max" if self.below is None else "min")


class Requests(Strict):
    """A family of request metrics, which gives latency, traffic and errors."""

    histogram: Names = ()
    counter: str | None = None
    failures: str | None = None
    failed: Names = ()
    """Matchers that mark a failed request, where the usual status labels do not."""
    unit: Unit | None = None
    where: str = ""
    apart: Labels = ()
    component: Labels = ()
    name: str | None = None
    """The component, where no label gives it."""
    namespace: str = "namespace"
    caller: Labels = ()
    peer: Labels = ()


class LabelEdge(Strict):
    """An edge whose other end is named by a label of a metric."""

    metric: str = Field(pattern=r"^[A-Za-z_:][\w:.|]*$")
    where: str = ""
    label: Labels = Field(min_length=1)
    relation: Literal[Relation.CALLS, Relation.CONSUMES] = Relation.CALLS
    """The technology calls what the label names, or what the label names consumes from the technology."""


class Technology(Strict):
    name: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")
    title: str = ""
    layer: Layer = Layer.SERVER
    recognised_by: Names = Field(min_length=1)
    """Metrics with few series each. A job that has any of them runs this technology."""
    prefixes: Names = ()
    """Metrics that begin so are this file's to judge, and nothing is guessed from their names."""
    exporter: str = ""
    """How to get its metrics, as advice to a person."""
    sidecar: bool = False
    """Whether the job that is scraped is an exporter, whose own process and address are not the technology's."""
    calls: Names = ()
    """The technologies that it exists to call, as a pool calls a database, the likeliest first."""
    component: Labels = ()
    subject: str | None = None
    shared: bool = False
    """Whether it has no namespace of its own, whatever its scrape says."""
    signal: tuple[Measure, ...] = ()
    """The most telling first."""
    requests: tuple[Requests, ...] = ()
    edge: tuple[LabelEdge, ...] = ()

    @property
    def is_server(self) -> bool:
        """Whether a job that runs it is that software and nothing else."""
        return self.layer not in (Layer.APPLICATION, Layer.OBSERVER)


def filled(template: str, names: Mapping[str, str], written: Callable[[str], str] = str) -> str:
    """Put each name into its `{slot}`. A slot with no name becomes a word in capitals for a person to replace."""
    return _SLOT.sub(lambda slot: written(names[slot[1]]) if names.get(slot[1]) else slot[1].upper(), template)

"""The keys of a technology's file. docs/technologies.md is their manual."""

import re
import shlex
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, FiniteFloat, field_validator, model_validator

from rootcall.core.diagnosis import Role
from rootcall.core.entities import Relation
from rootcall.core.metrics import Kind
from rootcall.core.units import Unit
from rootcall.core.values import OR_ONE, Names, Strict
from rootcall.technologies.wording import LABEL, LogRule

PLACEHOLDER = re.compile(r"<([A-Za-z_:][\w:.|]*)(?:\{([^{}]*)\})?>")
"""`<metric>` or `<metric|its_other_name{matchers}>` in a query."""
_SLOT = re.compile(r"\{(\w+)\}")
_ALWAYS_KNOWN = ("component", "instance", "value")


def _label(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("must be the name of a label")
    return name


def _word(name: str) -> str:
    if not re.fullmatch("[A-Za-z]+", name):
        raise ValueError("must be one word, of letters only")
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


class Advice(NamedTuple):
    """The command that confirms a condition, and its usual cure. Either may be empty."""

    confirm: str
    cure: str

    def naming(self, names: Mapping[str, str]) -> "Advice":
        return Advice(filled(self.confirm, names, shlex.quote), filled(self.cure, names))


class Rule(Strict):
    """One `[rule.NAME]`: what signals, log signatures and a pack that reads the server itself have in common."""

    unit: Unit = Unit.NONE
    warning: FiniteFloat | None = None
    critical: FiniteFloat | None = None
    cause: str | None = Field(None, pattern=LABEL)
    confirm: str = ""
    cure: str = ""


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
    warning: FiniteFloat | None = None
    """A nearer threshold, at which only a watcher speaks."""
    rise: FiniteFloat | None = Field(None, gt=1)
    """It must also be this many times its usual level."""
    once: bool = False
    """Whether one sample past the threshold counts."""
    harmful: bool = False
    """Whether being past the threshold is a fault even if it has been so all along."""
    role: Literal[Role.CONDITION, Role.SYMPTOM] = Role.CONDITION
    evidence: Literal["direct", "indirect", "weak"] = "direct"
    cause: str | None = Field(None, pattern=LABEL)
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
    """What one TOML file says about a piece of software."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")
    title: str = ""
    layer: Layer = Layer.SERVER
    recognised_by: Names = ()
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
    names: Annotated[tuple[Annotated[str, AfterValidator(_word)], ...], OR_ONE] = ()
    """The words by which errors name it: its other names, and those of its client libraries."""
    ports: tuple[Annotated[int, Field(ge=10, le=65535)], ...] = ()
    log_format: str = ""
    """A regular expression for the start of its own lines."""
    log_fields: Names = ()
    """The fields that together mark its own lines of JSON."""
    log: tuple[LogRule, ...] = ()
    causes: dict[str, str] = Field(default_factory=dict)
    """What the cause labels that it brings mean."""
    rule: dict[str, Rule] = Field(default_factory=dict)
    signal: tuple[Measure, ...] = ()
    """The most telling first."""
    requests: tuple[Requests, ...] = ()
    edge: tuple[LabelEdge, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_rules(cls, table: dict[str, Any]) -> dict[str, Any]:
        lists = {key: table[key] for key in ("signal", "log") if isinstance(table.get(key), list)}
        return table | {
            key: [_with_rule(row, key, place, table.get("rule")) for place, row in enumerate(rows)]
            for key, rows in lists.items()
        }

    @model_validator(mode="after")
    def _recognisable(self) -> Self:
        if (self.signal or self.requests or self.edge) and not self.recognised_by:
            raise ValueError("'recognised_by' is required, to tell which jobs run it")
        return self

    def advice(self, cause: str | None) -> Advice | None:
        """Return what its first signal of a cause says to do, preferring one that needs no label filled in."""
        found = [Advice(row.confirm, row.cure) for row in self.signal if row.cause == cause and row.cure]
        return min(found, key=lambda advice: bool(_SLOT.search(advice.confirm + advice.cure)), default=None)

    @property
    def is_server(self) -> bool:
        """Whether a job that runs it is that software and nothing else."""
        return self.layer not in (Layer.APPLICATION, Layer.OBSERVER)


def _with_rule(row: Any, kind: str, place: int, rules: Any) -> Any:
    """Fill in the keys that a row omits from the `[rule.NAME]` that it names."""
    if not isinstance(row, dict) or "rule" not in row:
        return row
    rule = rules.get(str(row["rule"])) if isinstance(rules, dict) else None
    if not isinstance(rule, dict):
        raise ValueError(f"'{kind}.{place}.rule' must name a [rule.NAME] of this file")
    shared = {key: rule[key] for key in ("cause", "confirm", "cure") if key in rule}
    if kind == "signal" and not {"above", "below"} & row.keys():
        shared |= {"above": rule.get("critical", rule.get("warning")), "unit": rule.get("unit", Unit.NONE)}
        shared |= {"warning": rule.get("warning")} if "critical" in rule else {}
    return shared | {key: value for key, value in row.items() if key != "rule"}


def filled(template: str, names: Mapping[str, str], written: Callable[[str], str] = str) -> str:
    """Put each name into its `{slot}`. A slot with no name becomes a word in capitals for a person to replace."""
    return _SLOT.sub(lambda slot: written(names[slot[1]]) if names.get(slot[1]) else slot[1].upper(), template)

"""A planned query, and the server that it is written for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rootcall.packs.prometheus.promql import (
    any_of,
    equal_or_absent,
    metric_names,
    narrowed,
    quoted,
    respelled,
    selector,
)
from rootcall.plugin import Kind, Unit
from rootcall.sdk.signals import POD_SUFFIX
from rootcall.sdk.technologies import LabelEdge, Measure, Technology

RANGE = "RANGE"


@dataclass(frozen=True)
class Plan:
    """One query, and how to read its series."""

    name: str
    query: str
    """With `RANGE` standing for the window of its rates."""
    kind: Kind | None
    """None if it is run only for a threshold, or for the edges or the placement in its labels."""
    unit: Unit = Unit.NONE
    source: str = ""
    """A selector for the metric that it mostly reads."""
    component: tuple[str, ...] = ()
    fixed: str | None = None
    namespace: str = "namespace"
    peer: tuple[str, ...] = ()
    needs_peer: bool = False
    """Whether its series are a caller's view even when they name no peer."""
    caller: tuple[str, ...] = ()
    subject: str | None = None
    family: str | None = None
    """The histogram or counter of requests that it is one view of. Those can be split by instance and endpoint."""
    apart: tuple[str, ...] = ()
    """The labels that tell one component's series apart, such as its queues."""
    technology: Technology | None = field(default=None, compare=False)
    measure: Measure | None = field(default=None, compare=False)
    edge: LabelEdge | None = field(default=None, compare=False)
    guessed: bool = False
    """Whether only its metric's name says what it means."""

    @property
    def metric(self) -> str:
        """Return the name of the metric that it mostly reads."""
        name, _, matchers = self.source.partition("{")
        return plain(name or matchers.partition('"')[2].partition('"')[0])

    @cached_property
    def selected(self) -> tuple[str, ...]:
        """Return the metric of each selector in its query."""
        return tuple(metric_names(self.query))

    @property
    def percentile(self) -> bool:
        """Return whether it reads all of a histogram's buckets."""
        return self.query.startswith("histogram_quantile")

    @property
    def identity(self) -> tuple[str, ...]:
        """Return the labels that identify a series' component."""
        return ("cluster", self.namespace, *(self.component or self.peer))

    def narrowed(self, matchers: Sequence[str]) -> "Plan":
        return replace(self, query=narrowed(self.query, matchers))


@dataclass(frozen=True)
class Server:
    metrics: frozenset[str]
    """With underscores for dots, as are `labels` and the keys of `types`."""
    labels: frozenset[str]
    types: Mapping[str, str]
    scope: Mapping[str, str]
    confined: bool = False
    """Whether a series with no namespace must be left out too."""
    technologies: tuple[Technology, ...] = ()
    dotted: Mapping[str, str] = field(default_factory=dict)
    """How the server spells the metrics and labels that have dots in their names."""
    only: tuple[str, ...] = ()
    """Matchers that narrow every query to one entity."""
    apart: tuple[str, ...] = ()
    """Labels that every aggregate keeps as well."""
    bare_dots: bool = False
    """Whether a label with dots goes without quotes, as in older VictoriaMetrics. Prometheus 3 needs them."""

    def respell(self, query: str) -> str:
        return respelled(query, self.dotted, bare=self.bare_dots)

    def select(self, metric: str, *matchers: str, namespace: str | None = "namespace") -> str:
        scope = {namespace if label == "namespace" else label: value for label, value in self.scope.items()}
        within = (equal_or_absent(label, value) for label, value in scope.items() if label in self.labels and label)
        confined = [f"namespace={quoted(self.scope['namespace'])}"] if self.confined else []
        return selector(self.dotted.get(metric, metric), *matchers, *within, *confined, *self.only)

    def select_any(self, metrics: Sequence[str], *matchers: str) -> str:
        pattern = any_of(self.dotted.get(metric, metric) for metric in metrics)
        return self.select("", f"__name__=~{quoted(pattern)}", *matchers)

    def matching(self, rows: Sequence[Mapping[str, str]], labels: Iterable[str]) -> tuple[str, ...]:
        """Return the matchers on these labels that select the raw series behind some rows of an aggregate."""
        found = []
        for label in labels:
            values = sorted({row.get(label, "") for row in rows})
            if not any(values) or label in ("__name__", "quantile"):
                continue
            if label == "workload" and "pod" in self.labels:
                found.append(f"pod=~{quoted(f'(?:{any_of(values)})(?:{POD_SUFFIX})?')}")
            else:
                found.append(f"{label}=~{quoted(any_of(values))}" if values[1:] else f"{label}={quoted(values[0])}")
        return tuple(found)

    def first(self, names: str) -> str | None:
        """Return the first of `a|b` that the server has.

        An exporter's releases differ in which counters end in _total.
        """
        spellings = (spelling for name in map(plain, names.split("|")) for spelling in (name, f"{name}_total"))
        return next((spelling for spelling in spellings if spelling in self.metrics), None)

    def known(self, labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            label for label in labels if label in self.labels or (label == "workload" and "pod" in self.labels)
        )

    def joined(self, combine: str, inner: str, labels: Sequence[str], also: Sequence[str] = ()) -> str:
        """Aggregate on the server, so that a workload is one series however many pods it has."""
        if "workload" in labels and "pod" in self.labels:
            inner = f'label_replace({inner}, "workload", "$1", "pod", {quoted(f"(.+?)(?:{POD_SUFFIX})?")})'
        return f"{combine} by ({', '.join(dict.fromkeys([*self.known(labels), *self.apart, *also]))}) ({inner})"


def plain(name: str) -> str:
    """Turn `service.name` into `service_name`, which is how conventions and technologies spell it."""
    return name.replace(".", "_")


def dotted_names(*groups: Sequence[str]) -> dict[str, str]:
    """Return the names with dots by their plain spelling, unless the server has that spelling too."""
    names = {name for group in groups for name in group}
    return {plain(name): name for name in sorted(names) if plain(name) not in names and re.fullmatch(r"[\w.:]+", name)}

"""Works out which queries to run on a server, from the metrics and labels that it has. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rootcall.core.metrics import meaning_of, unit_of
from rootcall.core.signal import POD_SUFFIX
from rootcall.packs.prometheus.conventions import Requests, SignalConvention, conventions
from rootcall.packs.prometheus.promql import equal_or_absent, quoted, selector
from rootcall.plugin import Kind, Unit

RANGE = "RANGE"
MOST_GUESSED = 24  # queries of one kind that go before the conventions' own
_PLACEHOLDER = re.compile(r"<([^<>{}]+)(?:\{([^{}]*)\})?>")
_PARTS = ("_bucket", "_sum", "_count")
_OF_REQUESTS = (Kind.LATENCY, Kind.ERRORS, Kind.TRAFFIC)
_LABEL = re.compile(r"\w+")


@dataclass(frozen=True)
class Plan:
    """One query, and how to read its series."""

    name: str
    query: str
    """With `RANGE` standing for the window of its rates."""
    kind: Kind | None
    """None if it is run only for the edges or the placement in its labels."""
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
    of_requests: bool = False
    """Whether it is of a family of request metrics, which can be split by instance and endpoint."""


@dataclass(frozen=True)
class Server:
    metrics: frozenset[str]
    labels: frozenset[str]
    types: Mapping[str, str]
    scope: Mapping[str, str]
    confined: bool = False
    """Whether a series with no namespace must be left out too."""
    only: tuple[str, ...] = ()
    """Matchers that narrow every query to one entity."""
    apart: tuple[str, ...] = ()
    """Labels that every aggregate keeps as well."""

    def select(self, metric: str, *matchers: str, namespace: str | None = "namespace") -> str:
        scope = {namespace if label == "namespace" else label: value for label, value in self.scope.items()}
        within = (equal_or_absent(label, value) for label, value in scope.items() if label in self.labels and label)
        confined = [f"namespace={quoted(self.scope['namespace'])}"] if self.confined else []
        return selector(metric, *matchers, *within, *confined, *self.only)

    def known(self, labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            label for label in labels if label in self.labels or (label == "workload" and "pod" in self.labels)
        )

    def joined(self, combine: str, inner: str, labels: Sequence[str], also: Sequence[str] = ()) -> str:
        """Aggregates on the server, so that a workload is one series however many pods it has."""
        if "workload" in labels and "pod" in self.labels:
            inner = f'label_replace({inner}, "workload", "$1", "pod", {quoted(f"(.+?)(?:{POD_SUFFIX})?")})'
        return f"{combine} by ({', '.join(dict.fromkeys([*self.known(labels), *self.apart, *also]))}) ({inner})"


def plans(server: Server) -> list[Plan]:
    """Every query worth running, the most telling first."""
    table = conventions()
    found = [plan for family in table.requests for plan in _requests(server, family)]
    covered = {name for family in table.requests for name in (*family.histogram, family.counter, family.failures)}
    rest = sorted(
        name
        for name in server.metrics
        if not re.search(table.labels.ignored, name) and not {name, _stem(name)} & covered
    )
    guessed = list(_fallback(server, rest))
    # Whether things are up matters most and then, with no convention for requests, the guessed ones.
    first = [plan for plan in guessed if plan.kind is Kind.UP][:MOST_GUESSED]
    first += (
        []
        if found
        else [plan for plan in sorted(guessed, key=lambda plan: not plan.of_requests) if plan.kind in _OF_REQUESTS][
            :MOST_GUESSED
        ]
    )
    found += [*first, *(plan for signal in table.signals for plan in _signal(server, signal)), *_placement(server)]
    return found + sorted(
        (plan for plan in guessed if plan not in first), key=lambda plan: plan.kind in (Kind.OTHER, Kind.NETWORK)
    )


def _stem(name: str) -> str:
    return next((name.removesuffix(part) for part in _PARTS if name.endswith(part)), name)


def _requests(server: Server, family: Requests, *, guessed: bool = False) -> Iterator[Plan]:
    histograms = [name for name in family.histogram if any(name + part in server.metrics for part in ("", *_PARTS))]
    component = family.component or conventions().labels.component
    for histogram in histograms or [""] * (family.counter in server.metrics):
        base = Plan("", "", None, component=component, fixed=family.name, namespace=family.namespace, peer=family.peer)
        base = replace(
            base, needs_peer=bool(family.peer) and (not guessed or "client" in f"{histogram}{family.counter}")
        )
        if family.name:
            base = replace(base, component=())
        yield from _Family(server, family, base).plans(histogram)


@dataclass(frozen=True)
class _Family:
    server: Server
    family: Requests
    base: Plan

    def plans(self, histogram: str) -> Iterator[Plan]:
        yield from self._latencies(histogram)
        counter = next(
            (name for name in (self.family.counter, f"{histogram}_count") if name in self.server.metrics), None
        )
        if counter is None:
            return
        total = self._rate(counter)
        yield self._plan("requests", total, Kind.TRAFFIC, Unit.PER_SECOND, counter)
        marks = [mark for mark in conventions().labels.failed if self.server.known(_LABEL.findall(mark)[:1])]
        if self.family.failures:
            failures = self._rate(self.family.failures)
        elif marks:
            failures = self._rate(counter, *marks)
        else:
            failures = ""
        if failures:
            yield self._plan("error rate", f"({failures} or 0 * {total}) / {total}", Kind.ERRORS, Unit.RATIO, counter)
        if self.server.known(self.family.caller):
            query = self._rate(counter, also=self.family.caller)
            yield replace(self._plan("calls", f"{query} > 0", None, Unit.NONE, counter), caller=self.family.caller)

    def _latencies(self, histogram: str) -> Iterator[Plan]:
        has = self.server.metrics.__contains__
        unit = self.family.unit or unit_of(histogram)
        mean = has(f"{histogram}_sum") and has(f"{histogram}_count")
        if mean:
            query = f"{self._rate(f'{histogram}_sum')} / {self._rate(f'{histogram}_count')}"
            yield self._plan("mean latency", query, Kind.LATENCY, unit, f"{histogram}_count")
        native = has(histogram) and self.server.types.get(histogram) == "histogram"
        if native or has(f"{histogram}_bucket"):
            metric = histogram if native else f"{histogram}_bucket"
            # A caller's view is set against its peer's own, which bucket edges would blur.
            for percentile in [50] * (not mean) if self.base.needs_peer else [50, 95]:
                query = f"histogram_quantile({percentile / 100}, {self._rate(metric, also=('le',))})"
                yield self._plan(f"p{percentile} latency", query, Kind.LATENCY, unit, metric)

    def _select(self, metric: str, *matchers: str) -> str:
        return self.server.select(metric, self.family.where, *matchers, namespace=self.family.namespace)

    def _rate(self, metric: str, *alternatives: str, also: Sequence[str] = ()) -> str:
        rates = " or ".join(f"rate({self._select(metric, matcher)}[{RANGE}])" for matcher in alternatives or [""])
        labels = [*also, "cluster", self.base.namespace, *self.base.component, *self.base.peer]
        return self.server.joined("sum", rates, labels)

    def _plan(self, name: str, query: str, kind: Kind | None, unit: Unit, metric: str) -> Plan:
        return replace(
            self.base, name=name, query=query, kind=kind, unit=unit, source=self._select(metric), of_requests=True
        )


def _signal(server: Server, signal: SignalConvention) -> Iterator[Plan]:
    needed = [match[1] for match in _PLACEHOLDER.finditer(signal.query)]
    if not server.metrics.issuperset(needed) or (signal.component and not server.known(signal.component)):
        return
    namespace = None if signal.shared else "namespace"
    inner = _PLACEHOLDER.sub(lambda match: server.select(match[1], match[2] or "", namespace=namespace), signal.query)
    component = signal.component or conventions().labels.component
    query = server.joined(signal.combine, " ".join(inner.splitlines()), ["cluster", namespace or "", *component])
    source = server.select(needed[0], namespace=namespace)
    yield Plan(signal.name, query, signal.kind, signal.unit, source, component, subject=signal.subject)


def _placement(server: Server) -> Iterator[Plan]:
    metric = next(
        (name for name in ("kube_pod_info", "container_memory_working_set_bytes") if name in server.metrics), None
    )
    if metric and {"pod", "node"} <= server.labels:
        query = server.joined("count", server.select(metric), ["namespace", "workload", "node", "host_ip"])
        yield Plan("placement", query, None, source=server.select(metric), component=("workload",))


def _fallback(server: Server, names: Sequence[str]) -> Iterator[Plan]:
    """Any histogram, counter or gauge, by its type and its name."""
    labels = conventions().labels
    for name in names:
        stem, (kind, unit, _) = _stem(name), meaning_of(name.replace("client", ""))
        peer = () if "server" in name else labels.peer
        # A client's view that names no target would blame the caller for its callees.
        if "client" in name and not server.known(peer):
            continue
        counter = name.endswith("_total") or server.types.get(name) == "counter"
        if stem != name and f"{stem}_count" in server.metrics and {f"{stem}_sum", f"{stem}_bucket"} & server.metrics:
            if name.endswith("_count") and (kind is Kind.LATENCY or stem.endswith("_seconds")):
                yield from _requests(server, Requests(histogram=(stem,), peer=peer), guessed=True)
        elif name.endswith("_bucket"):
            if kind is Kind.LATENCY:
                yield from _requests(server, Requests(histogram=(stem,), peer=peer), guessed=True)
        elif counter and kind is Kind.TRAFFIC:
            yield from _requests(server, Requests(counter=name, peer=peer), guessed=True)
        else:
            yield from _plain(server, name, counter, kind, unit, peer)


def _plain(server: Server, name: str, counter: bool, kind: Kind, unit: Unit, peer: tuple[str, ...]) -> Iterator[Plan]:
    source, component = server.select(name), conventions().labels.component
    if counter:
        kind = {Kind.ERRORS: Kind.ERROR_COUNT, Kind.LATENCY: Kind.OTHER, Kind.SUCCESS: Kind.OTHER}.get(kind, kind)
        unit = Unit.CORES if kind is Kind.CPU and "seconds" in name else Unit.PER_SECOND
    peer = peer if kind in (Kind.LATENCY, Kind.ERRORS) else ()
    combine = "sum" if counter else "min" if kind in (Kind.SUCCESS, Kind.UP) else "max"
    labels = ["cluster", "namespace", *component, *peer, "quantile"]
    query = server.joined(combine, f"rate({source}[{RANGE}])" if counter else source, labels)
    yield Plan(name, query, kind, unit, source, component, peer=peer)

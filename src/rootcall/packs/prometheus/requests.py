"""The queries for one family of request metrics: its latency, its traffic and its error rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.promql import quoted
from rootcall.packs.prometheus.queries import RANGE, Plan, Server
from rootcall.plugin import Kind, Unit
from rootcall.sdk.metrics import unit_of
from rootcall.sdk.technologies import Requests, Technology

MEAN_LATENCY = "mean latency"  # the name of a plan
PARTS = ("_bucket", "_sum", "_count")


def request_plans(
    server: Server, family: Requests, technology: Technology | None = None, *, guessed: bool = False
) -> Iterator[Plan]:
    histograms = [name for name in family.histogram if any(name + part in server.metrics for part in ("", *PARTS))]
    component = family.component or (technology and technology.component) or conventions().labels.component
    for histogram in histograms or ([""] if family.counter in server.metrics else []):
        base = Plan(
            "",
            "",
            None,
            component=() if family.name else component,
            fixed=family.name,
            namespace=family.namespace,
            peer=family.peer,
            needs_peer=bool(family.peer) and (not guessed or "client" in f"{histogram}{family.counter}"),
            family=histogram or family.counter,
            apart=family.apart,
            technology=technology,
            guessed=guessed,
        )
        yield from _Family(server, family, base, histogram).plans()


@dataclass(frozen=True)
class _Family:
    server: Server
    family: Requests
    base: Plan
    histogram: str

    @property
    def _native(self) -> bool:
        """Return whether the histogram is native: one series under the bare name. A pushed one has no metadata."""
        has, name = self.server.metrics.__contains__, self.histogram
        alone = has(name) and not any(has(name + part) for part in PARTS)
        return alone and self.server.types.get(name, "histogram") == "histogram"

    def plans(self) -> Iterator[Plan]:
        yield from self._latencies()
        counters = (self.family.counter, f"{self.histogram}_count", self.histogram if self._native else None)
        if (counter := next((name for name in counters if name in self.server.metrics), None)) is None:
            return
        total = self._count(counter)
        yield self._plan("requests", total, Kind.TRAFFIC, Unit.PER_SECOND, counter)
        if failures := self._failures(counter):
            yield self._plan("error rate", f"({failures}) / {total}", Kind.ERRORS, Unit.RATIO, counter)
        if self.server.known(self.family.caller):
            query = self._count(counter, also=self.family.caller)
            yield replace(self._plan("calls", f"{query} > 0", None, Unit.NONE, counter), caller=self.family.caller)

    def _failures(self, counter: str) -> str | None:
        """Return a query for the rate of failures. It gives zero only where a status label is understood."""
        if self.family.failures or self.family.failed:
            failed = self._count(self.family.failures or counter, *self.family.failed)
            return f"{failed} or 0 * {self._count(counter)}"
        labels = conventions().labels
        marks = {label: mark for label, mark in labels.statuses.items() if label in self.server.labels}
        understood = (f"{label}=~{quoted(labels.succeeded)}" for label in marks)
        return f"{self._count(counter, *marks.values())} or 0 * {self._count(counter, *understood)}" if marks else None

    def _latencies(self) -> Iterator[Plan]:
        has, histogram = self.server.metrics.__contains__, self.histogram
        unit = self.family.unit or unit_of(histogram)
        if self._native:
            query = f"histogram_sum({self._rate(histogram)}) / {self._count(histogram)}"
            yield self._plan(MEAN_LATENCY, query, Kind.LATENCY, unit, histogram)
        elif has(f"{histogram}_sum") and has(f"{histogram}_count"):
            query = f"{self._rate(f'{histogram}_sum')} / {self._rate(f'{histogram}_count')}"
            yield self._plan(MEAN_LATENCY, query, Kind.LATENCY, unit, f"{histogram}_count")
        if self._native or has(f"{histogram}_bucket"):
            metric = histogram if self._native else f"{histogram}_bucket"
            # A caller's view is set against its peer's own, which bucket edges would blur.
            lone_median = () if self._native or has(f"{histogram}_sum") else (50,)
            for percentile in lone_median if self.base.needs_peer else (50, 95):
                query = f"histogram_quantile({percentile / 100}, {self._rate(metric, also=('le',))})"
                yield self._plan(f"p{percentile} latency", query, Kind.LATENCY, unit, metric)

    def _select(self, metric: str, *matchers: str) -> str:
        return self.server.select(metric, self.family.where, *matchers, namespace=self.family.namespace)

    def _count(self, metric: str, *alternatives: str, also: Sequence[str] = ()) -> str:
        rate = self._rate(metric, *alternatives, also=also)
        return f"histogram_count({rate})" if self._native and metric == self.histogram else rate

    def _rate(self, metric: str, *alternatives: str, also: Sequence[str] = ()) -> str:
        rates = " or ".join(f"rate({self._select(metric, matcher)}[{RANGE}])" for matcher in alternatives or [""])
        labels = [*also, "cluster", self.base.namespace, *self.base.component, *self.base.peer, *self.base.apart]
        return self.server.joined("sum", rates, labels)

    def _plan(self, name: str, query: str, kind: Kind | None, unit: Unit, metric: str) -> Plan:
        return replace(self.base, name=name, query=query, kind=kind, unit=unit, source=self._select(metric))

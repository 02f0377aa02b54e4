"""Gives triage what surrounds a signal: its own rule, the configured queries, and what discovery finds."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rootcall.core.metrics import meaning_of
from rootcall.core.signal import subject_of
from rootcall.core.times import MINUTE, clock
from rootcall.core.units import listed, plural
from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.alert_rule import RuleRun, alert_series, expression_of, run_rule
from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.inventory import Inventory, targets_plan, version_changes, versions_plan
from rootcall.packs.prometheus.other_alerts import other_alerts
from rootcall.packs.prometheus.planning import RANGE, Plan, Server, plans
from rootcall.packs.prometheus.sampling import Sampling, sampling_of
from rootcall.packs.prometheus.settings import Query, Settings
from rootcall.plugin import Evidence, Kind, Metric, Reader, Scope, Signal, SignalKind, Status, Subject, Telemetry

_OF_CALLS = {Kind.LATENCY: Kind.CALL_LATENCY, Kind.ERRORS: Kind.CALL_ERRORS}


@dataclass
class Survey:
    """All that the first round read."""

    server: Server
    sampling: Sampling
    components: Components = field(default_factory=lambda: Components(()))
    results: dict[str, tuple[Plan, Evidence]] = field(default_factory=dict)
    telemetry: Telemetry = field(default_factory=Telemetry)

    @property
    def metrics(self) -> Sequence[Metric]:
        return self.telemetry.metrics

    def plan_of(self, metric: Metric) -> Plan | None:
        return self.results[metric.evidence][0] if metric.evidence in self.results else None

    def labels_of(self, metric: Metric) -> Mapping[str, str]:
        labels: Mapping[str, str] = self.results[metric.evidence][1].data.labels[metric.row]
        return labels

    async def fetch(self, plan: Plan, read: Reader, days_ago: int = 0) -> Evidence:
        query = plan.query.replace(f"{RANGE}]", f"{self.sampling.rate_range(plan.source)}]")
        return await read(
            "prom_range", query=promql.offset(query, f"{days_ago}d") if days_ago else query, **self.sampling.grid
        )


async def gather(settings: Settings, scope: Scope, read: Reader) -> Telemetry:
    seen = await survey(settings, scope, read)
    return seen.telemetry if isinstance(seen, Survey) else seen


async def survey(settings: Settings, scope: Scope, read: Reader) -> Survey | Telemetry:
    """Runs the first round's queries. If there is nothing to query, it returns only the reason."""
    match = f"{{namespace={promql.quoted(scope.namespace)}}}" if scope.confined and scope.namespace else None
    names = await read("prom_metrics", match=match)
    if names.failed or not (names.data or scope.signal.expression):
        why = names.digest if names.failed else f"Prometheus has no series from {scope.window}."
        return Telemetry(blind_spots=(f"Metrics unavailable: {why}",), partial=True)
    labels, types, expression = await asyncio.gather(
        read("prom_labels", match=match), read("prom_metadata"), expression_of(scope.signal, read)
    )
    server = Server(
        frozenset(map(str, names.data or ())),
        frozenset(map(str, labels.data or ())),
        {entry["metric"]: entry["type"] for entry in types.data or ()},
        _scope_labels(settings, scope),
        match is not None,
    )
    found = plans(server) if settings.discover else []
    budget = settings.query_budget - 2 * settings.round_budget
    chosen = [*found[:budget], *map(_configured, settings.queries)]
    of_rule = (
        server.select(name, namespace=None) for name in promql.metric_names(expression or "") if name in server.metrics
    )
    sources = list(dict.fromkeys([*(plan.source for plan in chosen if plan.source), *of_rule]))
    seen = Survey(server, await sampling_of(sources, scope.window, scope.signal.start or scope.signal.time, read))

    async def rule() -> RuleRun | None:
        return await run_rule(scope.signal, expression, read, seen.sampling.grid) if expression else None

    run, results, context = await asyncio.gather(
        rule(),
        asyncio.gather(*(seen.fetch(plan, read) for plan in chosen)),
        _read_context(seen, read) if settings.discover else asyncio.sleep(0, _Context()),
    )
    seen.results = {evidence.id: (plan, evidence) for plan, evidence in zip(chosen, results, strict=True)}
    telemetry = _telemetry(seen, context, run, scope.signal)
    gaps = list(_gaps([names, labels, *results, *([run.whole, run.measure] if run else [])]))
    notes = list(_left_out(scope, found[budget:], server.scope, run, telemetry))
    if scope.window.end - seen.sampling.window.end > 2 * MINUTE:
        notes.append(f"Prometheus has no samples after {clock(seen.sampling.window.end)}.")
    seen.telemetry = replace(telemetry, blind_spots=(*gaps, *notes), partial=bool(gaps))
    return seen


@dataclass(frozen=True)
class _Context:
    """What surrounds the series: the targets, their versions, and the other alerts with their rules."""

    inventory: Inventory = field(default_factory=lambda: Inventory(None, None))
    versions: tuple[Plan, Evidence] | None = None
    alerts: tuple[Evidence, Evidence] | None = None


async def _read_context(seen: Survey, read: Reader) -> _Context:
    server, end = seen.server, f"{seen.sampling.window.end:.3f}"

    async def inventory() -> Inventory:
        plan = targets_plan(server)
        return Inventory(plan, await read("prom_query", query=plan.query, time=end) if plan else None)

    async def versions() -> tuple[Plan, Evidence] | None:
        plan = versions_plan(server)
        return (plan, found) if plan and (found := await seen.fetch(plan, read)).status is Status.OK else None

    async def alerts() -> tuple[Evidence, Evidence] | None:
        found = (
            await seen.fetch(Plan("alerts", server.select("ALERTS"), None), read)
            if "ALERTS" in server.metrics
            else None
        )
        return (found, await read("prom_rules")) if found and found.status is Status.OK else None

    return _Context(*await asyncio.gather(inventory(), versions(), alerts()))


def _scope_labels(settings: Settings, scope: Scope) -> dict[str, str]:
    signal = scope.signal
    within = {label: signal.labels[label] for label in settings.scope_labels if signal.labels.get(label)}
    subject = subject_of(signal.labels)
    if "namespace" in within and subject and subject.kind != "Namespace":
        # An alert about a node carries its exporter's namespace, which says nothing of what runs there.
        within = {label: value for label, value in within.items() if label != "namespace"}
        within |= {"namespace": subject.namespace} if subject.namespace else {}
    return within | ({"namespace": scope.namespace} if scope.namespace else {})


def _configured(query: Query) -> Plan:
    kind, unit, _ = meaning_of(query.name)
    return Plan(
        query.name,
        query.query,
        query.kind or kind,
        query.unit or unit,
        component=(query.component_label,) if query.component_label else (),
        fixed=query.component,
        peer=(query.peer_label,) if query.peer_label else (),
    )


def _telemetry(seen: Survey, context: _Context, run: RuleRun | None, signal: Signal) -> Telemetry:
    inventory = context.inventory
    series = [
        (plan, evidence.id, row, labels)
        for plan, evidence in seen.results.values()
        if evidence.status is Status.OK
        for row, labels in enumerate(evidence.data.labels)
        # An exporter's own CPU is not the database's.
        if not (plan.source.startswith("process_") and subject_in(labels, plan) in inventory.exported)
    ]
    components = seen.components = Components(((labels, plan) for plan, _, _, labels in series), inventory.exported)
    metrics, edges, placement = [], set(), set()
    for plan, evidence, row, labels in series:
        subject = subject_in(labels, plan) or (None if plan.source else Subject(kind="Service", name=plan.name))
        if subject is None:
            continue
        component = components.name(subject)
        peer = components.at(labels, plan.peer, subject.namespace)
        if caller := components.at(labels, plan.caller, subject.namespace):
            edges.add((caller, component))
        if peer:
            edges.add((component, peer))
        if plan.kind is None:
            if labels.get("node"):
                placement.add((component, components.name(Subject(kind="Node", name=labels["node"]))))
        elif kind := _kind(plan, peer):
            name = (
                f"{plan.name} p{float(labels['quantile']) * 100:g}"
                if labels.get("quantile", "").startswith("0.")
                else plan.name
            )
            metrics.append(Metric(evidence, row, component, name, kind, plan.unit, peer))
    alerts = alert_series(run, components) if run else []
    covered = {(metric.component, metric.kind) for metric in metrics}
    metrics += (alert.metric for alert in alerts if (alert.metric.component, alert.metric.kind) not in covered)
    return Telemetry(
        metrics=tuple(metrics),
        alerts=tuple(alerts),
        edges=tuple(sorted(edges)),
        placement=tuple(sorted(placement)),
        findings=tuple(other_alerts(signal, *context.alerts, components)) if context.alerts else (),
        changes=tuple(version_changes(*context.versions, components)) if context.versions else (),
        entities=tuple(inventory.entities(components)),
        relations=tuple(inventory.placement(components)),
        subjects=components.subjects,
    )


def _kind(plan: Plan, peer: str | None) -> Kind | None:
    """A series that names a peer is a caller's view. One that should and does not is of no use."""
    if plan.kind in _OF_CALLS.values():
        return plan.kind if peer else None
    if peer:
        return _OF_CALLS.get(plan.kind or Kind.OTHER, Kind.OTHER)
    return None if plan.needs_peer else plan.kind


def _gaps(reads: Iterable[Evidence]) -> Iterable[str]:
    failed = list({evidence.id: evidence for evidence in reads if evidence.failed or evidence.cut}.values())
    for reason in list(dict.fromkeys(evidence.cut or evidence.digest for evidence in failed))[:3]:
        ids = [evidence.id for evidence in failed if (evidence.cut or evidence.digest) == reason]
        yield f"Metrics unavailable in part ({listed(ids, 3)}): {reason}"


def _left_out(
    scope: Scope, skipped: Sequence[Plan], within: Mapping[str, str], run: RuleRun | None, telemetry: Telemetry
) -> Iterable[str]:
    if scope.signal.kind is SignalKind.ALERT and not telemetry.alerts:
        yield (
            "The alert's expression gave no series for it."
            if run
            else "The alert's rule was not found, so it was not re-run."
        )
    if not any(metric.kind in (Kind.LATENCY, Kind.ERRORS, Kind.SUCCESS) for metric in telemetry.metrics):
        yield "No latency or error metrics were found; packs.prometheus.queries can name them."
    elif not telemetry.edges:
        yield "No metric shows who calls whom; 'topology' in the configuration can say."
    if skipped:
        sources = list(dict.fromkeys(plan.source.partition("{")[0] for plan in skipped))
        yield f"{plural(len(sources), 'metric')} did not fit the query budget: {listed(sources)}."
    if "namespace" in within:
        yield f"Workloads outside namespace {within['namespace']} were not looked at."

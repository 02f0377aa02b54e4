"""Gives triage what surrounds a signal: its own rule, the configured queries, and what discovery finds."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rootcall.core.metrics import meaning_of
from rootcall.core.signal import subject_of
from rootcall.core.times import MINUTE, clock
from rootcall.core.units import listed, plural
from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.alert_rule import RuleRun, alert_series, expression_of, run_rule
from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.planning import RANGE, Plan, Server, plans
from rootcall.packs.prometheus.sampling import sampling_of
from rootcall.packs.prometheus.settings import Query, Settings
from rootcall.plugin import Evidence, Kind, Metric, Reader, Scope, SignalKind, Status, Subject, Telemetry

_OF_CALLS = {Kind.LATENCY: Kind.CALL_LATENCY, Kind.ERRORS: Kind.CALL_ERRORS}


async def gather(settings: Settings, scope: Scope, read: Reader) -> Telemetry:
    match = f"{{namespace={promql.quoted(scope.namespace)}}}" if scope.confined and scope.namespace else None
    names = await read("prom_metrics", match=match)
    if names.failed or not (names.data or scope.signal.expression):
        why = names.digest if names.failed else f"Prometheus has no series from {scope.window}."
        return Telemetry(blind_spots=(f"Metrics unavailable: {why}",), partial=True)
    labels, types, expression = await asyncio.gather(
        read("prom_labels", match=match), read("prom_metadata"), expression_of(scope.signal, read)
    )
    within = _scope_labels(settings, scope)
    server = Server(
        frozenset(map(str, names.data or ())),
        frozenset(map(str, labels.data or ())),
        {entry["metric"]: entry["type"] for entry in types.data or ()},
        within,
        match is not None,
    )
    found = plans(server) if settings.discover else []
    chosen = [*found[: settings.query_budget], *map(_configured, settings.queries)]
    of_rule = (
        server.select(name, namespace=None) for name in promql.metric_names(expression or "") if name in server.metrics
    )
    sources = list(dict.fromkeys([*(plan.source for plan in chosen if plan.source), *of_rule]))
    sampling = await sampling_of(sources, scope.window, scope.signal.start or scope.signal.time, read)

    async def rule() -> RuleRun | None:
        return await run_rule(scope.signal, expression, read, sampling.grid) if expression else None

    async def fetch(plan: Plan) -> Evidence:
        query = plan.query.replace(f"{RANGE}]", f"{sampling.rate_range(plan.source)}]")
        return await read("prom_range", query=query, **sampling.grid)

    run, results = await asyncio.gather(rule(), asyncio.gather(*map(fetch, chosen)))
    telemetry = _telemetry(list(zip(chosen, results, strict=True)), run)
    reads = [names, labels, *results, *([run.whole, run.measure] if run else [])]
    gaps = list(_gaps(reads))
    notes = list(_left_out(scope, found[settings.query_budget :], within, run, telemetry))
    if scope.window.end - sampling.window.end > 2 * MINUTE:
        notes.append(f"Prometheus has no samples after {clock(sampling.window.end)}.")
    return replace(telemetry, blind_spots=(*gaps, *notes), partial=bool(gaps))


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


def _telemetry(results: Sequence[tuple[Plan, Evidence]], run: RuleRun | None) -> Telemetry:
    series = [
        (plan, evidence.id, row, labels)
        for plan, evidence in results
        if evidence.status is Status.OK
        for row, labels in enumerate(evidence.data.labels)
    ]
    components = Components((labels, plan) for plan, _, _, labels in series)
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
    scope: Scope, skipped: Sequence[Plan], within: dict[str, str], run: RuleRun | None, telemetry: Telemetry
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

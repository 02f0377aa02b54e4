"""The feed for triage: the alert's own rule, the configured queries, and the metrics that discovery finds."""

import asyncio
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.alert_rule import RuleRun, alert_series, expression_of, run_rule
from rootcall.packs.prometheus.aliases import aliased, aliases_plan
from rootcall.packs.prometheus.batches import Fetcher, Series
from rootcall.packs.prometheus.census import census_of, pushed_histograms
from rootcall.packs.prometheus.changes import changes_in, changes_plan
from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.edges import label_edges, usual_edges
from rootcall.packs.prometheus.first_round import FirstRound
from rootcall.packs.prometheus.inventory import Inventory, targets_plan
from rootcall.packs.prometheus.other_alerts import other_alerts
from rootcall.packs.prometheus.planning import is_detail, plans
from rootcall.packs.prometheus.queries import Plan, Server, dotted_names, plain
from rootcall.packs.prometheus.sampling import LEADS, Sampling, family_of, sampling_of
from rootcall.packs.prometheus.settings import Query, Settings
from rootcall.packs.prometheus.thresholds import threshold_findings, thresholds_of
from rootcall.plugin import (
    Edge,
    Entity,
    Evidence,
    Kind,
    Metric,
    Reader,
    Relation,
    Scope,
    Signal,
    SignalKind,
    Status,
    Subject,
    Telemetry,
)
from rootcall.sdk.metrics import meaning_of
from rootcall.sdk.signals import pinned_labels, subject_of
from rootcall.sdk.technologies import Layer, Technology
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import MINUTE, clock

USUAL_PARTS = 8  # queues, mount points or callees of one component, for guessing the size of an answer
MOST_SAMPLED = 60  # metrics whose scrape interval is measured
SYMPTOMS = (Kind.LATENCY, Kind.ERRORS, Kind.SUCCESS)
_OF_CALLS = {Kind.LATENCY: Kind.CALL_LATENCY, Kind.ERRORS: Kind.CALL_ERRORS, Kind.TRAFFIC: Kind.CALL_TRAFFIC}


@dataclass
class Survey:
    """All that the first round read."""

    server: Server
    sampling: Sampling
    inventory: Inventory
    components: Components = field(default_factory=lambda: Components(()))
    series: dict[tuple[str, int], Series] = field(default_factory=dict)
    """By evidence and row."""
    unread: Sequence[Plan] = ()
    """What a later round may read, for a suspect alone."""
    coarse: frozenset[str] = frozenset()
    """The ids of the reads that were made at a coarse step, as they are on a large server."""
    telemetry: Telemetry = field(default_factory=Telemetry)

    def series_of(self, metric: Metric) -> Series | None:
        return self.series.get((metric.evidence, metric.row))

    def fetcher(self, read: Reader) -> Fetcher:
        return Fetcher(self.server, self.sampling, read)

    def rows_of(self, plan: Plan) -> int:
        """Estimate how many series a plan will return."""
        parts = USUAL_PARTS if set(plan.apart) - {"instance"} or plan.needs_peer or plan.caller or plan.edge else 1
        return parts * max(1, self.inventory.targets_of(plan.technology))


async def gather(settings: Settings, technologies: tuple[Technology, ...], scope: Scope, read: Reader) -> Telemetry:
    seen = await survey(settings, technologies, scope, read)
    return seen.telemetry if isinstance(seen, Survey) else seen


async def survey(
    settings: Settings, technologies: tuple[Technology, ...], scope: Scope, read: Reader
) -> Survey | Telemetry:
    """Run the first round's queries. If there is nothing to query, return only the reason."""
    match = f"{{namespace={promql.quoted(scope.namespace)}}}" if scope.confined and scope.namespace else None
    names = await read("prom_metrics", match=match)
    if names.failed or not (names.data or scope.signal.expression):
        why = names.digest if names.failed else f"Prometheus has no series from {scope.window}."
        return Telemetry(blind_spots=(f"Metrics unavailable: {why}",), partial=True)
    labels, types, expression = await asyncio.gather(
        read("prom_labels", match=match), read("prom_metadata"), expression_of(scope.signal, read)
    )
    spellings = [list(map(str, listing.data or ())) for listing in (names, labels)]
    server = Server(
        frozenset(map(plain, spellings[0])),
        frozenset(map(plain, spellings[1])),
        {plain(entry["metric"]): entry["type"] for entry in types.data or ()},
        _scope_labels(settings, scope),
        match is not None,
        technologies,
        dotted_names(*spellings),
    )
    moment = min(_anchor(scope), scope.window.end)
    if settings.discover:
        server = replace(server, bare_dots=await _refuses_quoted_labels(server, moment, read))
        server = replace(server, types={**server.types, **await pushed_histograms(server, moment, read)})
    found, configured = plans(server) if settings.discover else [], list(map(_configured, settings.queries))
    judged = [plan for plan in found if not is_detail(plan)]
    census = await census_of(server, judged, moment, read)
    large = census.exceeds(judged, settings.series_budget)
    sampled = [plan for plan in judged if not plan.percentile] if large else found
    sources = _sampled(server, sampled or judged, expression)
    sampling = await sampling_of(sources, scope.window, _anchor(scope), read, large=large)
    seen = Survey(server, sampling, await _inventory(server, sampling, read, discover=settings.discover))
    first = FirstRound(seen.fetcher(read), settings, census, seen.rows_of, seen.inventory.aliases(()))
    alerted = [*(scope.signal.members or [scope.signal.labels]), pinned_labels(expression or "")]

    async def rule() -> RuleRun | None:
        return await run_rule(scope.signal, expression, read, sampling.grid) if expression else None

    run, reading, own, context = await asyncio.gather(
        rule(),
        first.read(found, alerted, _anchor(scope)),
        seen.fetcher(read).fetch_all([[plan] for plan in configured], spare=0),
        _read_context(seen, read) if settings.discover else asyncio.sleep(0, _Context()),
    )
    seen.unread, seen.coarse = reading.unread, reading.coarse
    series = [*reading.series, *(series for answer in own for series in answer.series)]
    telemetry = _telemetry(seen, series, context, run, scope.signal)
    results = [*reading.reads, *(answer.evidence for answer in own)]
    gaps = list(_gaps([names, labels, *results, *([run.whole, run.measure] if run else [])]))
    notes = [*_left_out(scope, reading.skipped, server.scope, run, telemetry), *reading.notes]
    if scope.window.end - sampling.window.end > 2 * MINUTE:
        notes.append(f"Prometheus has no samples after {clock(sampling.window.end)}.")
    partial = bool(gaps or reading.skipped or reading.passed_over)
    seen.telemetry = replace(telemetry, blind_spots=(*gaps, *notes), partial=partial)
    return seen


async def _refuses_quoted_labels(server: Server, time: float, read: Reader) -> bool:
    if not (dotted := sorted(server.labels & server.dotted.keys())):
        return False
    query = server.respell(f"count by ({dotted[0]}) ({server.select('up')})")
    return (await read("prom_query", query=query, time=f"{time:.3f}")).failed


def _anchor(scope: Scope) -> float:
    return scope.signal.start or scope.signal.time


def _sampled(server: Server, found: Sequence[Plan], expression: str | None) -> list[str]:
    """Return the selectors whose scrape interval is measured: the leading ones, the rule's, and one of each family."""
    sources = list(dict.fromkeys(plan.source for plan in found))
    families: dict[str, str] = {}
    for source in sources:
        families.setdefault(family_of(source), source)
    of_rule = (
        server.select(name, namespace=None) for name in promql.metric_names(expression or "") if name in server.metrics
    )
    chosen = dict.fromkeys([*sources[:LEADS], *list(families.values())[:MOST_SAMPLED], *of_rule])
    return [server.respell(source) for source in chosen]


async def _inventory(server: Server, sampling: Sampling, read: Reader, *, discover: bool) -> Inventory:
    if not discover or not (plan := targets_plan(server)):
        return Inventory(server.technologies, None, None)
    query = server.respell(plan.query)
    return Inventory(
        server.technologies, plan, await read("prom_query", query=query, time=f"{sampling.window.end:.3f}")
    )


@dataclass(frozen=True)
class _Context:
    """What surrounds the series: the targets' versions and other names, and the other alerts with their rules."""

    versions: tuple[Plan, Evidence] | None = None
    alerts: tuple[Evidence, Evidence] | None = None
    aliases: tuple[Plan, Evidence] | None = None


async def _read_context(seen: Survey, read: Reader) -> _Context:
    server = seen.server

    async def answered(plan: Plan) -> Evidence | None:
        evidence = (await seen.fetcher(read).fetch([replace(plan, query=server.respell(plan.query))])).evidence
        return evidence if evidence.status is Status.OK else None

    async def versions() -> tuple[Plan, Evidence] | None:
        return (plan, found) if (plan := changes_plan(server)) and (found := await answered(plan)) else None

    async def alerts() -> tuple[Evidence, Evidence] | None:
        found = "ALERTS" in server.metrics and await answered(Plan("alerts", server.select("ALERTS"), None))
        return (found, await read("prom_rules")) if found else None

    async def aliases() -> tuple[Plan, Evidence] | None:
        if not (plan := aliases_plan(server)):
            return None
        found = await read("prom_query", query=server.respell(plan.query), time=f"{seen.sampling.window.end:.3f}")
        return (plan, found) if found.status is Status.OK else None

    return _Context(*await asyncio.gather(versions(), alerts(), aliases()))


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


def _telemetry(
    seen: Survey, read: Sequence[Series], context: _Context, run: RuleRun | None, signal: Signal
) -> Telemetry:
    inventory = seen.inventory
    found = [series for series in read if not _is_about_exporter(series, inventory)]
    seen.series = {(series.evidence.id, series.row): series for series in found}
    groups = {
        series.labels["groupname"]
        for series in found
        if "groupname" in series.plan.component and "groupname" in series.labels
    }
    components = Components(((series.labels, series.plan) for series in found), inventory.aliases(groups))
    seen.components, components.observers = components, inventory.observers()
    telemetry = measurements(found, components, seen.coarse)
    alerts = alert_series(run, components) if run else []
    covered = {(metric.component, metric.kind) for metric in telemetry.metrics}
    entities = [*inventory.entities(components), *_group_entities(groups, inventory, components)]
    entities += aliased(*context.aliases, components) if context.aliases else ()
    running = [
        (named, technology)
        for job, technologies in inventory.running.items()
        if (named := components.known(job))
        for technology in technologies.values()
    ]
    edges = [
        *label_edges(_owned((series for series in found if series.plan.edge), components), components, entities),
        *usual_edges(running, entities),
        *inventory.placement(components),
    ]
    return telemetry + Telemetry(
        metrics=tuple(alert.metric for alert in alerts if (alert.metric.component, alert.metric.kind) not in covered),
        alerts=tuple(alerts),
        findings=tuple(other_alerts(signal, *context.alerts, components)) if context.alerts else (),
        changes=tuple(changes_in(*context.versions, components, inventory.exporters)) if context.versions else (),
        entities=tuple(entities),
        relations=tuple(edges),
        subjects=components.subjects,
    )


def _is_about_exporter(series: Series, inventory: Inventory) -> bool:
    """Return whether a series is only about an exporter, and should be dropped.

    An exporter's own CPU is not the database's, and one that reports on many things is of no interest while it is up.
    """
    if series.plan.metric == "up" and (job := subject_in(series.labels, series.plan)) and inventory.observes(job):
        return not (series.values < 1).any()
    technology = series.plan.technology
    of_process = technology is not None and technology.layer is Layer.APPLICATION
    return of_process and subject_in(series.labels, series.plan) in inventory.exporters


def _group_entities(groups: Iterable[str], inventory: Inventory, components: Components) -> Iterator[Entity]:
    for subject in list(components.subjects.values()):
        if subject.name in groups and (software := inventory.software_named(subject.name)):
            yield Entity(subject=subject, technology=software)


def _owned(found: Iterable[Series], components: Components) -> Iterator[tuple[Subject, Series]]:
    for series in found:
        if subject := subject_in(series.labels, series.plan):
            yield components.subjects[components.name(subject)], series


def measurements(found: Sequence[Series], components: Components, coarse: Container[str] = ()) -> Telemetry:
    """Turn series into telemetry: their metrics, the calls and placement in their labels, and their thresholds."""
    metrics, edges, placement = [], set(), dict[tuple[str, str], Series]()
    for series in found:
        plan, labels = series.plan, series.labels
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
            if labels.get("node") and not plan.measure:
                placement[component, components.name(Subject(kind="Node", name=labels["node"]))] = series
        elif kind := _kind(plan, peer):
            read = series.evidence.id
            metrics.append(
                Metric(
                    read,
                    series.row,
                    component,
                    _title(series),
                    kind,
                    plan.unit,
                    peer,
                    family=plan.family,
                    coarse=read in coarse,
                )
            )
    limited = (series for series in found if series.plan.measure and series.plan.measure.threshold is not None)
    judged = list(_owned(limited, components))
    named = components.subjects
    return Telemetry(
        metrics=tuple(metrics),
        edges=tuple(sorted(edges)),
        placement=tuple(sorted(placement)),
        relations=tuple(
            Edge(source=named[tenant], relation=Relation.RUNS_ON, target=named[node], evidence=series.citation)
            for (tenant, node), series in placement.items()
        ),
        findings=tuple(threshold_findings(judged)),
        thresholds=tuple(thresholds_of(judged)),
    )


def _title(series: Series) -> str:
    plan, labels = series.plan, series.labels
    if labels.get("quantile", "").startswith("0."):
        return f"{plan.name} p{float(labels['quantile']) * 100:g}"
    part = next((labels[label] for label in plan.apart if label != "instance" and labels.get(label)), None)
    return f"{plan.name} for {part}" if part else plan.name


def _kind(plan: Plan, peer: str | None) -> Kind | None:
    """Return a series' kind. One with a peer is a caller's view; one that needs a peer and has none is dropped."""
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
    if not any(metric.kind in SYMPTOMS for metric in telemetry.metrics):
        yield "No latency or error metrics were found; packs.prometheus.queries can name them."
    elif not (
        telemetry.edges or any(edge.evidence and edge.relation is not Relation.RUNS_ON for edge in telemetry.relations)
    ):
        yield "No metric shows who calls whom; 'topology' in the configuration can say."
    if skipped:
        sources = list(dict.fromkeys(plan.metric for plan in skipped))
        yield f"{plural(len(sources), 'metric')} did not fit the query budget: {listed(sources)}."
    if "namespace" in within:
        yield f"Workloads outside namespace {within['namespace']} were not looked at."

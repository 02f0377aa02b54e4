"""Describes the system map for people, with the evidence for each edge."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from rootcall.core.diagnosis import Citation
from rootcall.core.entities import Relation
from rootcall.core.series import SeriesTable
from rootcall.core.signal import host_of, is_loopback
from rootcall.core.system import MapEdge, MapEntity, Origin, Support, System, Unplaced
from rootcall.core.telemetry import Metric
from rootcall.core.times import Window
from rootcall.core.units import listed
from rootcall.logs import technology_in
from rootcall.triage.inputs import TriageInput
from rootcall.triage.logged_calls import LoggedCall

Ends = tuple[str, Relation, str]


def system_of(inputs: TriageInput, case: str, window: Window, configured: Collection[tuple[str, str]] = ()) -> System:
    """Describe the map. `configured` holds the calls that the configuration's `topology` gives."""
    supports: dict[Ends, dict[Origin, Support]] = defaultdict(dict)
    for ends, support in sorted(supports_of(inputs, configured), key=lambda pair: pair[1].guess):
        supports[ends].setdefault(support.origin, support)
    for link in inputs.links:
        if (ends := (link.source, link.relation, link.target)) not in supports:
            origin = Origin.SOFTWARE if link.guess else Origin.LISTED
            supports[ends][origin] = Support(origin=origin, guess=link.guess)
    edges = (
        MapEdge(
            source=source,
            relation=relation,
            target=target,
            guess=all(support.guess for support in found.values()),
            evidence=tuple(found.values()),
        )
        for (source, relation, target), found in sorted(supports.items())
        if source != target
    )
    unplaced = (
        Unplaced(caller=call.caller, address=call.callee, citation=_cite(call))
        for call in filter(_is_unplaced, inputs.logged_calls)
    )
    gaps = list(dict.fromkeys(inputs.telemetry.blind_spots))
    if names := sorted(inputs.map.ambiguous):
        gaps.append(f"Several things are called {listed(names)}, and nothing says which the measurements are of.")
    return System(
        case=case,
        window=window,
        entities=tuple(sorted(_entities(inputs), key=lambda entity: entity.name)),
        edges=tuple(edges),
        unplaced=tuple(unplaced),
        blind_spots=tuple(gaps),
        partial=inputs.telemetry.partial,
    )


def _entities(inputs: TriageInput) -> Iterator[MapEntity]:
    sources = {
        "metrics": inputs.metered | {inputs.map.key_of(limit.subject) for limit in inputs.telemetry.thresholds},
        "logs": {line.service for line in (*inputs.logs.current, *inputs.logs.baseline)},
        "spans": {span.service for span in (*inputs.spans.current, *inputs.spans.baseline)},
        "checks": {key for key, node in inputs.map.nodes.items() if node.checked},
    }
    software = {record.service: record.writer for record in inputs.records.current if record.writer}
    software |= {call.callee: call.technology for call in inputs.logged_calls if call.technology and not call.guess}
    for key, node in inputs.map.nodes.items():
        subject = node.subject
        yield MapEntity(
            name=key,
            kind=subject.kind or "Service",
            namespace=subject.namespace,
            cluster=subject.cluster,
            technology=node.technology or software.get(key),
            aliases=tuple(sorted(node.aliases - {subject.name.lower()})),
            seen_in=tuple(name for name, keys in sources.items() if key in keys),
        )
    for name in {call.callee for call in inputs.logged_calls if not _is_unplaced(call)} - inputs.map.nodes.keys():
        yield MapEntity(name=name, kind="External", technology=software.get(name) or technology_in(name))


def supports_of(inputs: TriageInput, configured: Collection[tuple[str, str]]) -> Iterator[tuple[Ends, Support]]:
    system, calls = inputs.map, Relation.CALLS
    for caller, callee in configured:
        yield (system.key(caller), calls, system.key(callee)), Support(origin=Origin.CONFIGURED)
    for edge in inputs.telemetry.relations:
        read = inputs.ledger.get(edge.evidence.evidence) if edge.evidence else None
        origin = Origin.METRICS if read and isinstance(read.data, SeriesTable) else Origin.LISTED
        ends = (system.key_of(edge.source), edge.relation, system.key_of(edge.target))
        yield ends, Support(origin=origin, citation=edge.evidence, guess=edge.guess)
    yield from _in_series(inputs)
    for traffic in inputs.traffic:
        last = {
            (request.entry.service, step.key): request.entry
            for request in traffic.requests
            for step in request.steps
            if step.kind == "call"
        }
        for (caller, callee), span in last.items():
            cited = inputs.cite_span(span) if traffic is inputs.traffic[1] else None
            yield (caller, calls, callee), Support(origin=Origin.SPANS, citation=cited)
    for call in inputs.logged_calls:
        if not _is_unplaced(call):
            yield (call.caller, calls, call.callee), Support(origin=Origin.LOGS, citation=_cite(call), guess=call.guess)


def _in_series(inputs: TriageInput) -> Iterator[tuple[Ends, Support]]:
    """Yield the calls that series show: a caller's that names its peer, or a callee's with its caller in a label."""
    stated = {(caller, inputs.map.key(callee)) for caller, callee in inputs.telemetry.edges}
    found: dict[tuple[str, str], Metric] = {}
    for metric in inputs.metrics:
        if metric.peer:
            found.setdefault((metric.component, metric.peer), metric)
        for value in inputs.table(metric.evidence).labels[metric.row].values():
            if (value, metric.component) in stated:
                found.setdefault((inputs.map.key(value), metric.component), metric)
    for (caller, callee), metric in found.items():
        yield (caller, Relation.CALLS, callee), Support(origin=Origin.METRICS, citation=inputs.cite(metric))


def _is_unplaced(call: LoggedCall) -> bool:
    return not call.on_map and is_loopback(host_of(call.callee))


def _cite(call: LoggedCall) -> Citation:
    return Citation(evidence=call.record.source, quote=call.record.quote(call.words))

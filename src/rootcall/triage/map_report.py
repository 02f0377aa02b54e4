"""Describes a scene's map for people, with the evidence for each edge."""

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
from rootcall.triage.logged_calls import LoggedCall
from rootcall.triage.scene import Scene

Ends = tuple[str, Relation, str]


def system_of(scene: Scene, case: str, window: Window, configured: Collection[tuple[str, str]] = ()) -> System:
    """`configured` holds the calls that the configuration's `topology` gives."""
    supports: dict[Ends, dict[Origin, Support]] = defaultdict(dict)
    for ends, support in sorted(_supports(scene, configured), key=lambda pair: pair[1].guess):
        supports[ends].setdefault(support.origin, support)
    for link in scene.links:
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
        for call in filter(_is_unplaced, scene.logged_calls)
    )
    gaps = list(dict.fromkeys(scene.telemetry.blind_spots))
    if names := sorted(scene.map.ambiguous):
        gaps.append(f"Several things are called {listed(names)}, and nothing says which the measurements are of.")
    return System(
        case=case,
        window=window,
        entities=tuple(sorted(_entities(scene), key=lambda entity: entity.name)),
        edges=tuple(edges),
        unplaced=tuple(unplaced),
        blind_spots=tuple(gaps),
        partial=scene.telemetry.partial,
    )


def _entities(scene: Scene) -> Iterator[MapEntity]:
    sources = {
        "metrics": scene.metered,
        "logs": {line.service for line in (*scene.logs.current, *scene.logs.baseline)},
        "spans": {span.service for span in (*scene.spans.current, *scene.spans.baseline)},
        "checks": {key for key, node in scene.map.nodes.items() if node.checked},
    }
    software = {record.service: record.writer for record in scene.records.current if record.writer}
    software |= {call.callee: call.technology for call in scene.logged_calls if call.technology and not call.guess}
    for key, node in scene.map.nodes.items():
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
    for name in {call.callee for call in scene.logged_calls if not _is_unplaced(call)} - scene.map.nodes.keys():
        yield MapEntity(name=name, kind="External", technology=software.get(name) or technology_in(name))


def _supports(scene: Scene, configured: Collection[tuple[str, str]]) -> Iterator[tuple[Ends, Support]]:
    system, calls = scene.map, Relation.CALLS
    for caller, callee in configured:
        yield (system.key(caller), calls, system.key(callee)), Support(origin=Origin.CONFIGURED)
    for edge in scene.telemetry.relations:
        read = scene.ledger.get(edge.evidence.evidence) if edge.evidence else None
        origin = Origin.METRICS if read and isinstance(read.data, SeriesTable) else Origin.LISTED
        ends = (system.key_of(edge.source), edge.relation, system.key_of(edge.target))
        yield ends, Support(origin=origin, citation=edge.evidence, guess=edge.guess)
    yield from _in_series(scene)
    for traffic in scene.traffic:
        last = {
            (request.entry.service, step.key): request.entry
            for request in traffic.requests
            for step in request.steps
            if step.kind == "call"
        }
        for (caller, callee), span in last.items():
            cited = scene.cite_span(span) if traffic is scene.traffic[1] else None
            yield (caller, calls, callee), Support(origin=Origin.SPANS, citation=cited)
    for call in scene.logged_calls:
        if not _is_unplaced(call):
            yield (call.caller, calls, call.callee), Support(origin=Origin.LOGS, citation=_cite(call), guess=call.guess)


def _in_series(scene: Scene) -> Iterator[tuple[Ends, Support]]:
    """A caller's series that names its peer, or a callee's that has its caller in a label."""
    stated = {(caller, scene.map.key(callee)) for caller, callee in scene.telemetry.edges}
    found: dict[tuple[str, str], Metric] = {}
    for metric in scene.metrics:
        if metric.peer:
            found.setdefault((metric.component, metric.peer), metric)
        for value in scene.table(metric.evidence).labels[metric.row].values():
            if (value, metric.component) in stated:
                found.setdefault((scene.map.key(value), metric.component), metric)
    for (caller, callee), metric in found.items():
        yield (caller, Relation.CALLS, callee), Support(origin=Origin.METRICS, citation=scene.cite(metric))


def _is_unplaced(call: LoggedCall) -> bool:
    return not call.on_map and is_loopback(host_of(call.callee))


def _cite(call: LoggedCall) -> Citation:
    return Citation(evidence=call.record.source, quote=call.record.quote(call.words))

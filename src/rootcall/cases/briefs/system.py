"""The map around one component, and the timeline of changes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rootcall.cases.briefs.brief import Ask, Brief, cited, clipped, fitted, present
from rootcall.core.diagnosis import Change, Suspect
from rootcall.core.entities import Relation
from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.report import Report
from rootcall.core.signal import workload_of
from rootcall.core.system import MapEdge, MapEntity, System
from rootcall.core.times import Window, iso, span
from rootcall.core.units import listed, no_such, plural
from rootcall.render.system import gap_lines, relation_words
from rootcall.render.wording import cited_ids
from rootcall.triage.inputs import TriageInput
from rootcall.triage.map_report import system_of
from rootcall.triage.observations import NOTABLE

MOST_ENTITIES = 40
MOST_CHANGES = 20
MOST_GAPS = 3
LINE_CHARACTERS = 240
SEARCH_CHARACTERS = 60
_UNRECORDED = "One that nobody recorded, such as a flag's, would not be seen."


@frozen
class Gathered:
    """What one case read, and what it concluded if it was an investigation."""

    case: str
    window: Window
    inputs: TriageInput
    report: Report | None = None
    configured: Collection[tuple[str, str]] = ()
    """The calls that the configuration's `topology` gives."""

    def system(self) -> System:
        return system_of(self.inputs, self.case, self.window, self.configured)


def map_brief(gathered: Gathered, component: str = "", depth: int = 1) -> Brief:
    """Return what a component depends on and what depends on it, to a depth. With none, the whole map if it fits."""
    system, report = gathered.system(), gathered.report
    ranked = report.suspects if report else ()
    suspects = {suspect.component: suspect for suspect in ranked if suspect.score >= NOTABLE}
    known = {entity.name: entity for entity in system.entities}
    if component:
        centres = _named(system, component)
        order = _walk(system.edges, centres, depth)
    else:
        centres = [name for name in (*suspects, *gathered.inputs.anchor.entities) if name in known][:1]
        callers = [edge.source for edge in system.edges if edge.relation is Relation.CALLS]
        order = list(dict.fromkeys([*_walk(system.edges, centres or callers[:1], len(known)), *callers, *known]))
    order = [name for name in order if name in known]
    gaps = [clipped(gap, LINE_CHARACTERS) for gap in (system.blind_spots if component else gap_lines(system))]

    def build(most: int) -> Brief:
        shown = {name: place for place, name in enumerate(order[:most])}
        inside = [edge for edge in system.edges if edge.source in shown and edge.target in shown]
        edges = sorted(inside, key=lambda edge: sorted((shown[edge.source], shown[edge.target])))[: 2 * most]
        beyond = [
            end
            for edge in system.edges
            for end, other in ((edge.source, edge.target), (edge.target, edge.source))
            if end in shown and other not in shown and end not in centres
        ]
        onward = sorted(set(beyond), key=lambda name: (name not in suspects, shown[name]))[:2]
        left_out = {"entities": len(order) - len(shown), "edges": len(inside) - len(edges)}
        data = present(
            entities=[_entity(known[name], suspects.get(name)) for name in shown],
            edges=list(map(_edge, edges)),
            blind_spots=gaps[:MOST_GAPS],
            left_out={name: count for name, count in left_out.items() if count},
        )
        heading = f"Case {system.case}, {system.window}: {len(shown)} of {len(known)} entities."
        lines = [heading, *map(_entity_line, data.get("entities", ())), *map(_edge_line, data.get("edges", ()))]
        lines += [f"({plural(left_out['edges'], 'more edge')} among these)"] if left_out["edges"] else []
        lines += [f"Not seen: {gap}" for gap in gaps[:MOST_GAPS]]
        asks = [Ask("to walk on", "system_map", {"case": system.case, "component": name}) for name in onward]
        about = {"case": system.case, "window": _window(system.window), "entities": [], "edges": []}
        return Brief(about | data, lines, [*asks, *_further(gathered, "change_timeline", "for what was changed")])

    return fitted(build, MOST_ENTITIES)


def around(system: System, component: str, depth: int) -> System:
    """Return the part of the map that lies upstream and downstream of a component, to a depth."""
    names = set(_walk(system.edges, _named(system, component), depth))
    return system.model_copy(
        update={
            "entities": tuple(entity for entity in system.entities if entity.name in names),
            "edges": tuple(edge for edge in system.edges if {edge.source, edge.target} <= names),
            "unplaced": tuple(call for call in system.unplaced if call.caller in names),
        }
    )


def _named(system: System, component: str) -> list[str]:
    """Return the entities that go by a name, or whose pod does. Namesakes in several namespaces are all returned."""
    for wanted in (component.strip().lower(), workload_of(component.strip().lower())):
        if exact := [entity.name for entity in system.entities if entity.name.lower() == wanted]:
            return exact
        alike = [
            entity.name
            for entity in system.entities
            if wanted in entity.aliases or wanted in entity.name.lower().replace(".", "/").split("/")
        ]
        if alike:
            return alike
    raise InputError(no_such("component", component, (entity.name for entity in system.entities)))


def _walk(edges: Sequence[MapEdge], centres: Sequence[str], depth: int) -> list[str]:
    """Return what lies upstream and downstream, the nearest first. Whatever only shares a neighbour is neither."""
    steps: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: edge.relation is not Relation.CALLS):
        steps[edge.source, True].append(edge.target)
        steps[edge.target, False].append(edge.source)
    found = dict.fromkeys((name, down) for down in (True, False) for name in centres)
    front = list(found)
    for _ in range(depth):
        reached = dict.fromkeys((name, down) for at, down in front for name in steps[at, down])
        front = [place for place in reached if place not in found]
        found |= reached
        if not front:
            break
    return list(dict.fromkeys(name for name, _ in found))


def _entity(entity: MapEntity, suspect: Suspect | None) -> dict[str, Any]:
    trouble = suspect and present(cause=suspect.cause, score=round(suspect.score, 2))
    return present(name=entity.name, kind=entity.kind, technology=entity.technology, suspect=trouble) | {
        "seen_in": list(entity.seen_in)
    }


def _entity_line(entity: dict[str, Any]) -> str:
    what = ", ".join(filter(None, [entity["kind"], entity.get("technology")]))
    seen = f"seen in {', '.join(entity['seen_in'])}" if entity["seen_in"] else "nothing measures it"
    trouble = entity.get("suspect")
    suspicion = f"; suspect, score {trouble['score']} {trouble.get('cause', '')}".rstrip() if trouble else ""
    return f"{entity['name']}: {what}; {seen}{suspicion}"


def _edge(edge: MapEdge) -> dict[str, Any]:
    ids = list(dict.fromkeys(support.citation.evidence for support in edge.evidence if support.citation))
    return present(source=edge.source, relation=edge.relation, target=edge.target, guess=edge.guess or None, cites=ids)


def _edge_line(edge: dict[str, Any]) -> str:
    doubt, ids = " (a guess)" if edge.get("guess") else "", f" [{', '.join(edge['cites'])}]" if "cites" in edge else ""
    return f"{edge['source']} {relation_words(edge['relation'])} {edge['target']}{doubt}{ids}"


def changes_of(gathered: Gathered, component: str = "") -> list[Change]:
    """Return every change that a source showed, to the components whose names hold `component`."""
    wanted = component.strip().lower()
    distinct = {(change.time, change.observation.text): change for change in gathered.inputs.changes}
    return [change for change in distinct.values() if wanted in change.subject.name.lower()]


def no_change(gathered: Gathered, component: str) -> str:
    """Return what it means that `changes_of` found none."""
    if others := [change.subject.name for change in changes_of(gathered)]:
        return (
            f"No change to {clipped(component, 80)} is known, only to {listed(sorted(set(others)), 5)}. {_UNRECORDED}"
        )
    return f"No connected source shows a change. {_UNRECORDED}"


def timeline_brief(gathered: Gathered, component: str = "", *, whole: bool = False) -> Brief:
    """Return the changes in order of time. Unless it is to be `whole`, those nearest to the onset, or the newest."""
    changes, onset = changes_of(gathered, component), gathered.report.onset if gathered.report else None
    nearest = sorted(changes, key=lambda change: abs(change.time - (onset or gathered.window.end)))
    gaps = [clipped(gap, LINE_CHARACTERS) for gap in gathered.inputs.telemetry.blind_spots][:MOST_GAPS]
    gaps = [
        *([] if changes else [no_change(gathered, component)]),
        *(gaps if gathered.inputs.telemetry.partial else []),
    ]
    latest = next((change for change in nearest if not onset or change.time <= onset), None)
    asks = []
    if latest and (source := next(iter(latest.observation.citations), None)):
        where = {"case": gathered.case, "id": source.evidence, "search": source.quote[:SEARCH_CHARACTERS]}
        asks.append(Ask(f"for the change to {latest.subject.name}", "evidence_read", where))

    def build(most: int) -> Brief:
        shown = sorted(nearest[:most], key=lambda change: change.time)
        about = {"case": gathered.case, "window": _window(gathered.window), "changes": list(map(_change, shown))}
        rest = {"changes": len(changes) - len(shown)} if len(shown) < len(changes) else {}
        began = f" The symptoms began at {iso(onset)}." if onset else ""
        lines = [f"Case {gathered.case}, {gathered.window}: {len(shown)} of {plural(len(changes), 'change')}.{began}"]
        lines += [*(_change_line(change, onset) for change in shown), *(f"Not seen: {gap}" for gap in gaps)]
        data = about | present(onset=onset and iso(onset), blind_spots=gaps, left_out=rest)
        return Brief(data, lines, [*asks, *_further(gathered, "system_map", "for what depends on what")])

    return build(len(changes)) if whole else fitted(build, MOST_CHANGES)


def _change(change: Change) -> dict[str, Any]:
    known = change.model_dump(include={"kind", "version", "previous_version", "commit", "previous_commit", "author"})
    return present(
        time=iso(change.time),
        component=change.subject.name,
        **known,
        inferred=change.inferred or None,
        text=clipped(change.observation.text, LINE_CHARACTERS),
        cites=cited_ids(change.observation),
    )


def _change_line(change: Change, onset: float | None) -> str:
    offset = f" ({span(change.time - onset)} {'after' if change.time > onset else 'before'})" if onset else ""
    details = {"from": change.previous_version, "to": change.version, "commit": change.commit, "by": change.author}
    more = "".join(f" {name} {value}" for name, value in details.items() if value)
    return f"{iso(change.time)}{offset} {change.kind}{more}: {cited(change.observation, LINE_CHARACTERS)}"


def _window(window: Window) -> dict[str, str]:
    return {"start": iso(window.start), "end": iso(window.end)}


def _further(gathered: Gathered, tool: str, why: str) -> Iterator[Ask]:
    yield Ask(why, tool, {"case": gathered.case})
    if gathered.report is None:
        yield Ask("with the same sources, for what is wrong", "investigate", {"end": iso(gathered.window.end)})

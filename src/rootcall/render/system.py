"""A system's map in words, and as a Mermaid flowchart."""

from rootcall.core.entities import Relation
from rootcall.core.regex import regex
from rootcall.core.series import MARK
from rootcall.core.system import MapEdge, MapEntity, Origin, Support, System
from rootcall.core.units import listed, shortened
from rootcall.render.wording import one_line

QUOTE_CHARACTERS = 130
MOST_NAMES = 8
_MARKED = regex(rf'\A\{{(?P<before>(?:.*,)?){MARK}="(?P<metric>[\w:.]+): [^"]*",?(?P<after>.*)\}}\Z')
_UNCITED = {
    Origin.CONFIGURED: "configured in 'topology'",
    Origin.LISTED: "listed by its source",
    Origin.SOFTWARE: "from what the two are",
}


def relation_words(relation: Relation) -> str:
    return relation.replace("_", " ")


def entity_row(entity: MapEntity) -> list[str]:
    return [entity.name, entity.kind, entity.technology or "", ", ".join(entity.seen_in) or "nothing of its own"]


def edge_rows(system: System) -> list[list[str]]:
    """Return the source, relation, target and evidence of each edge, the calls first."""
    edges = sorted(system.edges, key=lambda edge: edge.relation is not Relation.CALLS)
    return [[edge.source, relation_words(edge.relation), edge.target, evidence_line(edge)] for edge in edges]


def gap_lines(system: System) -> list[str]:
    lines = [*system.blind_spots]
    lines += (
        f"{call.caller} called {call.address}, where nothing is known to listen [{call.citation.evidence}]"
        for call in system.unplaced
    )
    linked = {edge.target for edge in system.edges}
    linked |= {edge.source for edge in system.edges if edge.relation is not Relation.RUNS_ON}
    if alone := [entity.name for entity in system.entities if entity.name not in linked and entity.kind != "Node"]:
        lines.append(f"Nothing shows the calls of {listed(alone, MOST_NAMES)}. Logs, spans or 'topology' can.")
    return lines


def evidence_line(edge: MapEdge) -> str:
    """Return how an edge is known: its best evidence in full, and then where else it shows."""
    first, *others = sorted(edge.evidence, key=lambda support: (support.guess, support.citation is None))
    also = f"; also {', '.join(support.origin for support in agreeing)}" if (agreeing := _firm(others)) else ""
    return ("a guess, " if edge.guess else "") + _support_words(first) + also


def _firm(supports: list[Support]) -> list[Support]:
    return [support for support in supports if not support.guess]


def _support_words(support: Support) -> str:
    if (cited := support.citation) is None:
        return _UNCITED.get(support.origin, support.origin)
    where = "" if support.origin is Origin.LISTED else f"{support.origin}: "
    return f"{where}{shortened(_unmarked(one_line(cited.quote)), QUOTE_CHARACTERS)} [{cited.evidence}]"


def _unmarked(quote: str) -> str:
    """Return a marked series as its metric's own would be written."""
    found = _MARKED.match(quote)
    return f"{found['metric']}{{{(found['before'] + found['after']).rstrip(',')}}}" if found else quote


def mermaid(system: System) -> str:
    """Return a flowchart in which a guess is dotted, and so is the outline of what nothing measures."""
    ids = {entity.name: f"n{number}" for number, entity in enumerate(system.entities, 1)}
    lines = [f'{ids[entity.name]}["{_label(entity)}"]' for entity in system.entities]
    for edge in system.edges:
        arrow, doubt = ("-.->", ", a guess") if edge.guess else ("-->", "")
        known = ", ".join(support.origin for support in edge.evidence)
        lines.append(
            f'{ids[edge.source]} {arrow}|"{relation_words(edge.relation)} ({known}{doubt})"| {ids[edge.target]}'
        )
    if unseen := [ids[entity.name] for entity in system.entities if not entity.seen_in]:
        lines += ["classDef unseen stroke-dasharray: 4 4", f"class {','.join(unseen)} unseen"]
    return "\n".join(["flowchart LR", *(f"  {line}" for line in lines)])


def _label(entity: MapEntity) -> str:
    return f"{_escaped(entity.name)}<br>{_escaped(', '.join(filter(None, [entity.kind, entity.technology])))}"


def _escaped(text: str) -> str:
    """Return the text with Mermaid's numeric codes for whatever could be read as markup."""
    return "".join(char if char.isalnum() or char in " .,-/" else f"#{ord(char)};" for char in one_line(text))

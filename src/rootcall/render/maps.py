"""Draws the map around an incident, or a whole system's, as boxes and lines.

As in a chart, horizontal positions are percentages and vertical ones are pixels. A map is drawn twice: across for a
wide screen, and downwards for a phone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple
from urllib.parse import urlencode

from rootcall.core.entities import Relation
from rootcall.core.frozen import frozen
from rootcall.core.incident_map import Dependency, Health, IncidentMap, MapNode
from rootcall.core.system import MapEdge, MapEntity, System
from rootcall.core.units import listed
from rootcall.render.layers import Folded, Place, layers_of, layout
from rootcall.render.markup import Link
from rootcall.render.system import relation_words
from rootcall.render.wording import HEALTH_WORDS

MOST_LAYERS_ACROSS = 7
MOST_ACROSS, MOST_DOWN = 5, 3  # boxes in a layer
WHOLE_SYSTEM = 24  # entities; a larger system is drawn one neighbourhood at a time
# In pixels, to judge how many lines a name takes.
_NARROWEST = {True: 960, False: 330}  # the whole picture, across and downwards
_LETTER, _LINE, _PADDING = 8.0, 16, 30
_MOST_LINES = 3
_NOTE_WRAPS = (Health.CAUSE, Health.LEAD, Health.AFFECTED, Health.TROUBLED)  # as in story.css
_BOX_SHARE = 80  # percent of a layer, when drawn across; lines bend in the rest
_GAP_ACROSS, _GAP_DOWN = 10, 32


class Box(NamedTuple):
    name: str
    note: str
    style: str
    title: str = ""
    address: str | None = None


class Line(NamedTuple):
    source: str
    target: str
    style: str = ""
    arrow: bool = False


class Frame(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Stroke(NamedTuple):
    path: str
    style: str
    tip: tuple[float, float, int] | None
    """Where its arrowhead is, and the angle at which it points."""


@frozen
class Picture:
    direction: str
    height: float
    boxes: Sequence[tuple[Box, Frame]]
    strokes: Sequence[Stroke]


@frozen
class Drawn:
    pictures: Sequence[Picture]
    apart: Sequence[Box]
    """The boxes that no line leads to."""


@frozen
class Overview:
    drawn: Drawn
    centre: str | None
    """The entity whose neighbourhood is drawn, if the whole system is not."""
    neighbours: Sequence[tuple[str, Sequence[Box]]]
    tiers: Sequence[tuple[str, Sequence[Box]]]
    """Every entity, by how far it lies from those that nothing calls."""


def incident(around: IncidentMap, link: Link) -> Drawn:
    """Draw an incident with its causes first, and an arrow for each step that the trouble took."""

    def box(node: MapNode) -> Box:
        cited = node.fact.citations
        word = "Symptom" if node.asked and node.health is Health.AFFECTED else HEALTH_WORDS[node.health]
        address = link(cited[0].evidence, node.fact) if cited else None
        between = " in " if node.health is Health.CLEAR else ": "
        return Box(node.name, between.join(filter(None, [word, node.note])), node.health, node.fact.text, address)

    lines = [
        Line(edge.source, edge.target, " ".join(_styles(taken=edge.taken, guess=edge.guess)), edge.taken)
        for edge in around.edges
        if edge.taken or not _is_implied(edge, around.edges)
    ]
    on_path = {name for edge in around.edges if edge.taken for name in (edge.source, edge.target)}
    nodes = sorted(
        around.nodes, key=lambda node: (node.health is not Health.CAUSE, not node.asked, node.name not in on_path)
    )
    return _drawn([box(node) for node in nodes], lines, "#checked", from_targets=True)


def _is_implied(edge: Dependency, edges: Sequence[Dependency]) -> bool:
    """Return whether two known edges already lead the same way, so that drawing it would only add a crossing."""
    known = {(other.source, other.target) for other in edges if not other.guess}
    one_way = {(source, target) for source, target in known if (target, source) not in known}
    return any((edge.source, middle) in one_way for middle, target in one_way if target == edge.target)


def overview(system: System, around: str = "") -> Overview:
    """Draw a system, or the neighbourhood of one entity. A large system shows its busiest entity by default."""
    degree = Counter(name for edge in system.edges if _is_drawn(edge) for name in (edge.source, edge.target))
    entities = sorted(system.entities, key=lambda entity: (-degree[entity.name], entity.name))
    boxes = {entity.name: _entity_box(entity) for entity in entities}
    edges = [edge for edge in system.edges if edge.source in boxes and edge.target in boxes]
    centre = around if around in boxes else entities[0].name if len(entities) > WHOLE_SYSTEM else None
    near = [edge for edge in edges if (centre in (edge.source, edge.target) if centre else _is_drawn(edge))]
    names = {centre, *(name for edge in near for name in (edge.source, edge.target))} if centre else boxes.keys()
    lines = [Line(edge.source, edge.target, " ".join(_styles(guess=edge.guess)), True) for edge in near]
    shown = [box._replace(style=f"{box.style} centre") if name == centre else box for name, box in boxes.items()]
    shown = sorted((box for box in shown if box.name in names), key=lambda box: box.name != centre)

    neighbours: dict[str, list[Box]] = defaultdict(list)
    for edge in sorted(near if centre else (), key=lambda edge: edge.source != centre):
        words, outward = relation_words(edge.relation), edge.source == centre
        heading = f"{centre} {words}" if outward else f"What {words} {centre}"
        neighbours[heading].append(boxes[edge.target if outward else edge.source])
    depth = layers_of((edge.source, edge.target) for edge in edges if _is_drawn(edge))
    tiers: dict[str, list[Box]] = defaultdict(list)
    for name in sorted(boxes, key=lambda name: (depth.get(name, len(boxes)), name)):
        tiers[f"Tier {depth[name] + 1}" if name in depth else "With no known calls"].append(boxes[name])
    return Overview(_drawn(shown, lines, "#entities"), centre, list(neighbours.items()), list(tiers.items()))


def _is_drawn(edge: MapEdge) -> bool:
    """Return whether an edge belongs in a whole system's picture. Where things run would cross all the others."""
    return edge.relation is not Relation.RUNS_ON


def _entity_box(entity: MapEntity) -> Box:
    what = entity.technology or entity.kind
    seen = f"Seen in {listed(list(entity.seen_in))}" if entity.seen_in else "Nothing measures it"
    note, style = (what, "entity") if entity.seen_in else (f"{what}, not seen", Health.UNSEEN)
    return Box(
        entity.name, note, style, f"{entity.name}: {what}. {seen}.", f"?{urlencode({'around': entity.name})}#map"
    )


def _plain_word(box: Box) -> str:
    return HEALTH_WORDS[Health(box.style)].lower() if box.style in HEALTH_WORDS else box.note.lower()


def _styles(**flags: bool) -> Iterator[str]:
    return (name for name, is_set in flags.items() if is_set)


def _drawn(boxes: Sequence[Box], lines: Sequence[Line], rest: str, *, from_targets: bool = False) -> Drawn:
    """Draw the boxes, the most important first. `rest` is the address of a list of those that there is no room for.

    With `from_targets`, layers are counted back from the lines' targets, which puts a leaf beside what needs it.
    """
    linked = {name for line in lines for name in (line.source, line.target)}
    pictures = [
        picture
        for across in (True, False)
        if lines and (picture := _picture(boxes, lines, rest, across=across, from_targets=from_targets))
    ]
    return Drawn(pictures, [box for box in boxes if box.name not in linked])


def _picture(
    boxes: Sequence[Box], lines: Sequence[Line], rest: str, *, across: bool, from_targets: bool
) -> Picture | None:
    turn = -1 if from_targets else 1
    edges = {(line.target, line.source) if from_targets else (line.source, line.target): line for line in lines}
    heavy = {edge for edge, line in edges.items() if "taken" in line.style}
    by_name = {box.name: box for box in boxes}
    arranged = layout(list(by_name), list(edges), MOST_ACROSS if across else MOST_DOWN, heavy)
    if across and arranged.depth > MOST_LAYERS_ACROSS:
        return None
    # A small graph is not stretched to fill the width.
    columns = max(arranged.depth, 4.0) if across else max(arranged.width, 2.0)
    margin = (columns - (arranged.depth if across else arranged.width)) / 2

    def breadth(place: Place) -> float:
        return (_BOX_SHARE if across else 96 * min(arranged.room_at(place), 1.7)) / columns

    def lines_in(box: Box, place: Place) -> int:
        letters = breadth(place) / 100 * _NARROWEST[across] / _LETTER - 2
        wraps = box.style in _NOTE_WRAPS and len(box.note) > 1.15 * letters  # the note is smaller
        return min(math.ceil(len(box.name) / letters), _MOST_LINES) + wraps

    named = ((by_name[item], place) for item, place in arranged.places.items() if isinstance(item, str))
    height = _PADDING + _LINE * max(starmap(lines_in, named))
    pitch, length = (height + _GAP_ACROSS, _BOX_SHARE / columns) if across else (height + _GAP_DOWN, height)

    def middle(place: Place) -> tuple[float, float]:
        """Return a place's position along the layers, and across them."""
        layer = arranged.depth - 1 - place.layer if from_targets else place.layer
        if across:
            return 100 * (margin + layer + 0.5) / columns, place.offset * pitch
        return layer * pitch + height / 2, 100 * (margin + place.offset) / columns

    def frame(place: Place) -> Frame:
        (x, y), width = point(*middle(place)), breadth(place)
        return Frame(round(x - width / 2, 2), round(y - height / 2, 2), round(width, 2), height)

    def point(along: float, aside: float) -> tuple[float, float]:
        return (round(along, 2), round(aside, 2)) if across else (round(aside, 2), round(along, 2))

    def stroke(line: Line, route: Sequence[Place]) -> Stroke:
        stops = [middle(place) for place in route[::turn]]
        half = length / 2 if stops[0][0] < stops[-1][0] else -length / 2
        steps = []
        for (start, first), (end, second) in pairwise(stops):
            bend = (start + end) / 2
            corners = (start + half, first), (bend, first), (bend, second), (end - half, second)
            steps.append("{:g} {:g} C{:g} {:g} {:g} {:g} {:g} {:g}".format(*(n for c in corners for n in point(*c))))
        angle = (0 if across else 90) + (0 if half > 0 else 180)
        tip = (*point(stops[-1][0] - half, stops[-1][1]), angle)
        return Stroke("M" + " L".join(steps), line.style, tip if line.arrow else None)

    def box(item: str | Folded) -> Box:
        if isinstance(item, str):
            return by_name[item]
        notes = Counter(_plain_word(by_name[name]) for name in item.names)
        note = ", ".join(f"{count} {what}" for what, count in notes.items())
        note = next(iter(notes)).capitalize() if len(notes) == 1 else note
        return Box(f"{len(item.names)} more", note, "folded", listed(list(item.names), 12), rest)

    strokes = dict.fromkeys(stroke(edges[edge], route) for edge, route in arranged.routes.items())
    return Picture(
        "across" if across else "down",
        round(arranged.width * pitch) if across else arranged.depth * pitch - _GAP_DOWN,
        [
            (box(item), frame(place))
            for item, place in sorted(arranged.places.items(), key=lambda pair: middle(pair[1]))
        ],
        sorted(strokes, key=lambda drawn: "taken" in drawn.style),
    )

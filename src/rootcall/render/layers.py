"""Arranges a graph in layers, so that every edge runs one way and passes behind no node.

This is Sugiyama's method, with a limit on each layer's width: the least important nodes fold into one.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from rootcall.core.frozen import frozen

LANE = 0.22  # of a node's room, for an edge that passes through a layer
HEAVY = 200.0  # how much harder an important edge pulls its ends into line
SWEEPS = 4


class Folded(NamedTuple):
    """The nodes of one layer that there is no room for."""

    names: tuple[str, ...]


@frozen
class _Lane:
    source: Hashable
    layer: int


class Place(NamedTuple):
    layer: int
    offset: float
    """Of its middle, across the layer. A node takes 1."""


@frozen
class Layout:
    places: Mapping[str | Folded, Place]
    routes: Mapping[tuple[str, str], Sequence[Place]]
    """For each edge, its place in every layer from one end to the other."""
    depth: int
    width: float

    def room_at(self, place: Place) -> float:
        """Return how wide a node could be without meeting another node, a passing edge or the side."""
        lanes = ((lane, 1.6) for route in self.routes.values() for lane in route[1:-1])
        others = (*((other, 1.0) for other in self.places.values()), *lanes)
        gaps = (abs(other.offset - place.offset) * share for other, share in others if other.layer == place.layer)
        return max(1.0, min(2 * place.offset, 2 * (self.width - place.offset), *filter(None, gaps)))


def layers_of(edges: Iterable[tuple[str, str]]) -> dict[str, int]:
    """Return the layer of every node that has an edge. Of the edges that make a cycle, the last is ignored."""
    after: dict[str, list[str]] = defaultdict(list)
    layer: dict[str, int] = {}
    for source, target in edges:
        layer.setdefault(source, 0)
        layer.setdefault(target, 0)
        if layer[source] < layer[target] or not _reaches(after, target, source):
            after[source].append(target)
            pushed = [(target, layer[source] + 1)]
            while pushed:
                name, least = pushed.pop()
                if layer[name] < least:
                    layer[name] = least
                    pushed += ((later, least + 1) for later in after[name])
    targets = {name for names in after.values() for name in names}
    for name in layer.keys() - targets:  # a node that nothing leads to moves up beside what it leads to
        layer[name] = min((layer[later] - 1 for later in after[name]), default=0)
    return layer


def _reaches(after: Mapping[str, Sequence[str]], start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        fresh = set(after.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return goal in seen


def layout(
    names: Sequence[str], edges: Sequence[tuple[str, str]], most: int, heavy: Collection[tuple[str, str]] = ()
) -> Layout:
    """Arrange the nodes that have an edge, with at most `most` in a layer. Give the most important first."""
    layer = layers_of(edges)
    rows: list[list[Hashable]] = []
    shown: dict[str, str | Folded] = {}
    for depth in range(max(layer.values(), default=-1) + 1):
        own = [name for name in names if layer.get(name) == depth]
        rest = Folded(tuple(own[most - 1 :] if len(own) > most else ()))
        shown |= {name: name for name in own} | dict.fromkeys(rest.names, rest)
        rows.append(list(dict.fromkeys(shown[name] for name in own)))

    chains: dict[tuple[str, str], list[Hashable]] = {}
    pulls: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)
    for edge in edges:
        first, last = sorted(edge, key=layer.__getitem__)
        lanes = [_Lane(shown[first], depth) for depth in range(layer[first] + 1, layer[last])]
        # A long edge of a node that is not shown would take room, and tell nothing.
        if layer[first] == layer[last] or (lanes and (shown[first], shown[last]) != (first, last)):
            continue
        for lane in lanes:
            rows[lane.layer] += [] if lane in rows[lane.layer] else [lane]
        chain: list[Hashable] = [shown[first], *lanes, shown[last]]
        chains[edge] = chain if first == edge[0] else chain[::-1]
        for one, other in pairwise(chain):
            pulls[one][other] = pulls[other][one] = max(HEAVY if edge in heavy else 1.0, pulls[one].get(other, 0.0))

    width = max((sum(map(_room, row)) for row in rows), default=0.0)
    offsets = {
        item: offset for row in rows for item, offset in _spread(dict.fromkeys(row, (width / 2, 1.0)), width).items()
    }
    for row in [*rows[1:], *reversed(rows[:-1])] * SWEEPS + rows[1:]:
        wanted = {item: _pull(pulls[item], offsets, offsets[item]) for item in row}
        order = sorted(row, key=lambda item: (isinstance(item, Folded), wanted[item][0]))
        # The ends of important edges keep to the middle of a full layer, so that their path runs straight.
        middle, sides = ([item for item in order if (wanted[item][1] >= HEAVY) is side] for side in (True, False))
        before = sum(wanted[item][0] < wanted[middle[0]][0] for item in sides) if middle else 0
        before = before if sum(map(_room, row)) < width - 1 else len(sides) // 2
        offsets |= _spread({item: wanted[item] for item in (*sides[:before], *middle, *sides[before:])}, width)
    places = {item: Place(depth, offsets[item]) for depth, row in enumerate(rows) for item in row}
    routes = {edge: [places[item] for item in chain] for edge, chain in chains.items()}
    return Layout({item: places[item] for item in shown.values()}, routes, len(rows), width)


def _room(item: Hashable) -> float:
    return LANE if isinstance(item, _Lane) else 1.0


def _pull(weights: Mapping[Hashable, float], offsets: Mapping[Hashable, float], own: float) -> tuple[float, float]:
    """Return where an item's neighbours pull it to, and how hard."""
    total = sum(weights.values())
    return (sum(offsets[item] * weight for item, weight in weights.items()) / total, total) if total else (own, 1.0)


def _spread(wanted: Mapping[Hashable, tuple[float, float]], width: float) -> dict[Hashable, float]:
    """Place the items in their order, each as near to where it is pulled as their rooms allow."""
    packed, used = [], 0.0
    for item in wanted:
        packed.append(used + _room(item) / 2)
        used += _room(item)
    # How far each may shift from being packed tight must not decrease, so neighbours that disagree share their mean.
    pools: list[tuple[float, float, int]] = []
    for (want, weight), tight in zip(wanted.values(), packed, strict=True):
        shift, count = want - tight, 1
        while pools and pools[-1][0] > shift:
            other, heft, members = pools.pop()
            shift, weight, count = (shift * weight + other * heft) / (weight + heft), weight + heft, count + members
        pools.append((shift, weight, count))
    shifts = (min(max(shift, 0.0), width - used) for shift, _, count in pools for _ in range(count))
    return {item: tight + shift for item, tight, shift in zip(wanted, packed, shifts, strict=True)}

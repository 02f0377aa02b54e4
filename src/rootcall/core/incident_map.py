"""The part of a system's map that lies around an incident, with what was found in each entity."""

from enum import StrEnum

from rootcall.core.diagnosis import Fact
from rootcall.core.values import Frozen


class Health(StrEnum):
    """What was found in an entity. The most important come first."""

    CAUSE = "cause"
    LEAD = "lead"  # the best suspect of an inconclusive case
    AFFECTED = "affected"  # its trouble comes from another entity
    TROUBLED = "troubled"  # it has trouble that nothing here accounts for
    UNSEEN = "unseen"  # no source measures it, so nothing says that it is well
    MOVED = "moved"  # something changed, too slightly or too routinely to be trouble
    CLEAR = "clear"


class MapNode(Frozen):
    name: str
    health: Health
    note: str = ""
    """A few words for the picture: a cause, a symptom, or what was checked."""
    fact: Fact
    """What shows its health. For an entity that was not seen, it cites what names it, if anything does."""
    namespace: str | None = None
    asked: bool = False
    """Whether the signal is about it."""


class Dependency(Frozen):
    """Trouble in `source` can reach `target`."""

    source: str
    target: str
    taken: bool = False
    """Whether trouble came this way."""
    guess: bool = False


class IncidentMap(Frozen):
    nodes: tuple[MapNode, ...] = ()
    """The most important first."""
    edges: tuple[Dependency, ...] = ()
    left_out: int = 0
    """How many other entities the system has."""

    def named(self, health: Health) -> list[str]:
        return [node.name for node in self.nodes if node.health is health]

    def with_nodes(self, nodes: tuple[MapNode, ...]) -> "IncidentMap":
        """Return the map with these nodes, and only the edges between them."""
        names = {node.name for node in nodes}
        edges = tuple(edge for edge in self.edges if {edge.source, edge.target} <= names)
        return IncidentMap(nodes=nodes, edges=edges, left_out=self.left_out)

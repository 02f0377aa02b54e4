"""A system's map as `rootcall map` prints it: its entities, its edges, and how each edge is known."""

from enum import StrEnum

from rootcall.core.diagnosis import Citation
from rootcall.core.entities import Relation
from rootcall.core.times import Window
from rootcall.core.values import Frozen


class Origin(StrEnum):
    """How an edge is known."""

    CONFIGURED = "configured"
    METRICS = "metrics"
    SPANS = "spans"
    LOGS = "logs"
    LISTED = "listed"  # by a source that describes the system, such as a cluster or a bundle's topology
    SOFTWARE = "software"  # by what the two things are: a pooler exists to call its database


class MapEntity(Frozen):
    name: str
    """With its namespace and cluster only where namesakes need them. Edges use this name."""
    kind: str
    namespace: str | None = None
    cluster: str | None = None
    technology: str | None = None
    aliases: tuple[str, ...] = ()
    seen_in: tuple[str, ...] = ()
    """Which of `metrics`, `logs`, `spans` and `checks` are its own. With none, only others name it."""


class Support(Frozen):
    origin: Origin
    citation: Citation | None = None
    guess: bool = False


class MapEdge(Frozen):
    source: str
    relation: Relation
    target: str
    guess: bool
    """Whether all that supports it is a guess."""
    evidence: tuple[Support, ...]


class Unplaced(Frozen):
    """A local address that something called, and that no entity is known to listen at."""

    caller: str
    address: str
    citation: Citation


class System(Frozen):
    case: str
    """Its ledger holds the evidence."""
    window: Window
    entities: tuple[MapEntity, ...]
    edges: tuple[MapEdge, ...]
    unplaced: tuple[Unplaced, ...] = ()
    blind_spots: tuple[str, ...] = ()
    partial: bool = False
    """Whether a read failed or was cut."""

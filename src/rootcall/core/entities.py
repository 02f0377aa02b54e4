"""The things in a system, the other names that they go by, and how they relate."""

from enum import StrEnum

from rootcall.core.diagnosis import Citation
from rootcall.core.signal import Subject
from rootcall.core.values import Frozen

VAGUE_KINDS = ("Service", "Workload", "Host", "External", "")
"""Labels and logs give a component's name, and seldom say what kind of thing runs it."""


class Relation(StrEnum):
    """Read as "source RELATION target"."""

    CALLS = "calls"
    RUNS_ON = "runs_on"
    INSTANCE_OF = "instance_of"
    USES = "uses"  # a volume, a configuration, a quota, or the workload behind a Service
    CONSUMES = "consumes"  # a queue


class Entity(Frozen):
    """A thing that a source knows to exist."""

    subject: Subject
    aliases: tuple[str, ...] = ()
    """Its other names: a job, `host:port`, a Service, its pods, the hosts that route to it."""
    technology: str | None = None
    """The software that it is, in lower case, such as `redis` or `postgres`. Errors often name only that."""
    checked: bool = False
    """Whether its state was looked at, so that having no finding says something."""
    evidence: Citation | None = None
    """Where its state can be seen."""


class Edge(Frozen):
    source: Subject
    relation: Relation
    target: Subject
    evidence: Citation | None = None
    guess: bool = False


def same_place(first: Subject, second: Subject) -> bool:
    """Return whether the two could be in one cluster and namespace. What either leaves unsaid is no difference."""
    places = ((first.cluster, second.cluster), (first.namespace, second.namespace))
    return all(ours == theirs for ours, theirs in places if ours and theirs)


def same_entity(first: Subject, second: Subject) -> bool:
    """Return whether two subjects are one thing.

    Kinds do not count: a Deployment and the Service of its name are one component.
    """
    return first.name.lower() == second.name.lower() and same_place(first, second)

"""The edges that technologies reveal, through their labels or through their purpose."""

import re
from collections.abc import Iterable, Iterator, Mapping

from rootcall.packs.prometheus.batches import Series
from rootcall.packs.prometheus.components import Components
from rootcall.plugin import Edge, Entity, Relation, Subject
from rootcall.sdk.signals import name_of
from rootcall.sdk.technologies import Technology

# What people put around a service's name when they name a backend, a queue or a consumer group for it.
_AFFIXES = re.compile(
    r"^(?:be|bk|backend|upstream|cluster|service|svc)[-_.]"
    r"|(?:[-_.](?:be|backends?|upstreams?|servers?|pool|cluster|service|svc|group|\d+))*(?:@\w+)?$"
)
LONGEST_NAME = 200  # characters of a label's value that are searched


def label_edges(
    found: Iterable[tuple[Subject, Series]], components: Components, entities: Iterable[Entity]
) -> Iterator[Edge]:
    """Yield the edges that labels name.

    A proxy calls its backends even if they are unknown; a queue's consumer must be a known component.
    """
    aliases = {alias: entity.subject for entity in entities for alias in entity.aliases}
    for subject, series in found:
        edge = series.plan.edge
        if not edge or not (name := next(filter(None, map(series.labels.get, edge.label)), None)):
            continue
        other = named_in_label(name, subject, components, aliases)
        if edge.relation is Relation.CALLS and other != subject:
            other = other or Subject(kind="Service", cluster=subject.cluster, name=name_of(name).partition("@")[0])
            yield Edge(source=subject, relation=Relation.CALLS, target=other, evidence=series.citation)
        elif other and other != subject:
            yield Edge(source=other, relation=edge.relation, target=subject, evidence=series.citation)


def named_in_label(name: str, near: Subject, components: Components, aliases: Mapping[str, Subject]) -> Subject | None:
    """Return the known component that a backend, a queue or a consumer group is named for."""
    name = name[:LONGEST_NAME]
    if address := aliases.get(name.rpartition("://")[2].partition("/")[0].replace("localhost:", "127.0.0.1:")):
        return address
    bare = _AFFIXES.sub("", name)
    spellings = (name, name.partition("@")[0], name_of(name), bare, bare.replace("_", "-"))
    subjects = (near.model_copy(update={"kind": "Service", "name": spelling}) for spelling in spellings)
    return next(filter(None, map(components.known, subjects)), None)


def usual_edges(running: Iterable[tuple[Subject, Technology]], entities: Iterable[Entity]) -> Iterator[Edge]:
    """Guess that a pool or a worker calls the kind of server that it is made for, if there is only one."""
    servers = [entity for entity in entities if entity.technology]
    for subject, technology in running:
        choices = ({entity.subject for entity in servers if entity.technology == name} for name in technology.calls)
        targets = next(filter(None, choices), set[Subject]()) - {subject}
        if len(targets) == 1:
            yield Edge(source=subject, relation=Relation.CALLS, target=targets.pop(), guess=True)

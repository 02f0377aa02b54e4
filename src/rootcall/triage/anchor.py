"""Finds the anchor: the entities that the alert or the question is about."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rootcall.core.entities import VAGUE_KINDS
from rootcall.core.frozen import frozen
from rootcall.core.signal import PARTY_LABELS, Signal, SignalKind, Subject, pinned_labels, subject_of
from rootcall.core.units import listed
from rootcall.triage.questions import absent_subject, names_in
from rootcall.triage.system_map import SystemMap

MOST_MEMBERS = 50  # of an alert group, whose subjects are looked up


class Standing(Enum):
    FOUND = auto()
    SCOPE = auto()  # nothing in particular was asked about, so any fault is an answer
    UNNAMED = auto()  # an alert that says nothing of what it is about
    ABSENT = auto()
    AMBIGUOUS = auto()
    UNCONNECTED = auto()


@frozen
class Anchor:
    standing: Standing
    entities: tuple[str, ...] = ()
    asked: Subject | None = None
    """What was asked about, as the signal has it."""
    problem: str = ""
    """Why there is no entity to start from, as a report says it."""


def anchor_of(signal: Signal, watched: Sequence[str], system: SystemMap) -> Anchor:
    """Find the entities that a signal is about.

    `watched` are the components of the alert's own series, where those were read.
    """
    if watched:
        found = [key for key in dict.fromkeys(watched) if key in system.nodes]
        entities = tuple(dict.fromkeys([*found, *_parties(signal, system)]))
        return Anchor(Standing.FOUND if entities else Standing.UNNAMED, entities, signal.subject)
    if signal.kind is SignalKind.ANOMALY and not (signal.text or signal.labels):
        return Anchor(Standing.SCOPE)  # its title only names the case, as after its files
    if signal.kind in (SignalKind.QUESTION, SignalKind.TICKET):
        return _of_words(signal, system)
    if signal.kind is SignalKind.ALERT or (signal.subject and signal.subject.kind != "Namespace"):
        return _of_labels(signal, system)
    return _of_words(signal, system)


def _groups(signal: Signal) -> Sequence[Mapping[str, str]]:
    return signal.members[:MOST_MEMBERS] or (signal.labels,)


def _parties(signal: Signal, system: SystemMap) -> list[str]:
    names = {labels[label]: None for labels in _groups(signal) for label in PARTY_LABELS if labels.get(label)}
    return [found[0] for name in names if len(found := system.named(name)) == 1]


def _of_labels(signal: Signal, system: SystemMap) -> Anchor:
    asked = signal.subject or subject_of(pinned_labels(signal.expression or ""))
    cluster = signal.labels.get("cluster")
    clusters = {node.subject.cluster for node in system.nodes.values()}
    if cluster and clusters and cluster not in clusters and None not in clusters:
        connected = listed(sorted(filter(None, clusters)))
        problem = f"The alert is from cluster {cluster}, which is not connected; rootcall reads only {connected}."
        return Anchor(Standing.UNCONNECTED, asked=asked, problem=problem)
    if asked and asked.kind == "Namespace":
        return Anchor(Standing.SCOPE, asked=asked)
    subjects = dict.fromkeys(filter(None, (asked, *map(subject_of, _groups(signal)))))
    candidates = [_candidates(subject, system) for subject in subjects]
    entities = [*(found[0] for found in candidates if len(found) == 1), *_parties(signal, system)]
    if entities:
        return Anchor(Standing.FOUND, tuple(dict.fromkeys(entities)), asked)
    if asked is None:
        return Anchor(Standing.UNNAMED, problem="The alert names no workload, host or other thing to start from.")
    if candidates and candidates[0]:
        return _ambiguous(asked, candidates[0])
    return _absent(asked, system)


def _candidates(subject: Subject, system: SystemMap) -> list[str]:
    found = system.find(subject)
    return found or (system.named(subject.name) if subject.kind in VAGUE_KINDS and not subject.namespace else [])


def _of_words(signal: Signal, system: SystemMap) -> Anchor:
    stated = signal.subject if signal.subject and signal.subject.kind != "Namespace" else None
    if stated and len(found := _candidates(stated, system)) == 1:
        return Anchor(Standing.FOUND, (found[0],), stated)
    # A ticket's title says more than how it is filed, which its text opens with, and that more than the rest.
    title, text = signal.title, signal.text
    parts = (title, text.partition("\n")[0], text) if signal.kind is SignalKind.TICKET else (text, title)
    for part in filter(None, (stated.name if stated else "", *parts)):
        missing = absent_subject(part, system) if signal.kind is not SignalKind.TICKET else None
        if names := names_in(part, system):
            homes = [system.nodes[key].subject for key in names]
            twins = [key for key, home in zip(names, homes, strict=True) if home.name == homes[0].name]
            # A person who asks about a name means it in any namespace. In two clusters, one is seldom meant.
            if len({system.nodes[key].subject.cluster for key in twins} - {None}) > 1:
                meant = [key for key in twins if _mentions(part, system.nodes[key].subject.cluster)]
                if len(meant) != 1:
                    return _ambiguous(homes[0].model_copy(update={"cluster": None}), twins)
                names = [key for key in names if key not in twins or key in meant]
            return Anchor(Standing.FOUND, tuple(names))
        if missing:
            return _absent(Subject(kind="Workload", namespace=signal.namespace, name=missing), system)
    return Anchor(Standing.SCOPE)


def _mentions(text: str, name: str | None) -> bool:
    return name is not None and name.lower() in (word.strip(".,?!'\"`") for word in text.lower().split())


def _ambiguous(asked: Subject, keys: Sequence[str]) -> Anchor:
    problem = f"{asked.name} could be {listed(sorted(keys)).replace(' and ', ' or ')}, and nothing says which is meant."
    return Anchor(Standing.AMBIGUOUS, asked=asked, problem=problem)


def _absent(asked: Subject, system: SystemMap) -> Anchor:
    where = f" in namespace {asked.namespace}" if asked.namespace else ""
    problem = f"{asked.name} was not found{where} in any connected source."
    if elsewhere := [
        twin.cluster if twin.cluster != asked.cluster else twin.namespace for twin in system.namesakes(asked.name)
    ]:
        problem += f" Something else of that name is in {listed(sorted(set(filter(None, elsewhere))))}."
    return Anchor(Standing.ABSENT, asked=asked, problem=problem)

"""Scenes made of findings and edges alone, for tests of how triage reasons."""

from rootcall.core.diagnosis import Citation, Fact, Finding, Role, Severity
from rootcall.core.entities import Edge, Entity, Relation
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.telemetry import Telemetry
from rootcall.triage.inputs import TriageInput

NOW = 1_900_000_000


def thing(name, kind="Deployment", namespace="shop", cluster=None):
    return Subject(kind=kind, cluster=cluster, namespace=namespace, name=name)


def fact(text):
    return Fact(text=text, citations=(Citation(evidence="e1", quote=text),))


def broken(subject, cause="out_of_memory", role=Role.CONDITION, **fields):
    subject = thing(subject) if isinstance(subject, str) else subject
    usual = {"severity": Severity.CRITICAL, "since": NOW - 60, "observation": fact(f"{subject.name} has {cause}.")}
    return Finding(subject=subject, cause=cause, role=role, **usual | fields)


def crashing(subject, **fields):
    return broken(subject, "crash", Role.SYMPTOM, **fields)


def edge(source, target, relation=Relation.CALLS):
    source, target = (thing(end) if isinstance(end, str) else end for end in (source, target))
    return Edge(source=source, relation=relation, target=target)


def cluster_of(*names, cluster=None):
    return tuple(Entity(subject=thing(name, cluster=cluster), checked=True) for name in names)


def alert(**labels):
    return Signal(kind=SignalKind.ALERT, title="Trouble", time=NOW, labels={"alertname": "Trouble", **labels})


def question(text="What is wrong?"):
    return Signal(kind=SignalKind.QUESTION, title=text, text=text, time=NOW)


def inputs_of(signal, *findings, entities=None, **fields):
    entities = cluster_of("web", "api", "batch") if entities is None else entities
    return TriageInput(signal, Telemetry(findings=findings, entities=entities, **fields), {})

"""The feed for triage: each cluster's entities, findings and workload logs, from one snapshot of it."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rootcall.packs.kubernetes.addresses import addresses_of
from rootcall.packs.kubernetes.changes import edits_of
from rootcall.packs.kubernetes.checks.catalogue import run_checks
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault
from rootcall.packs.kubernetes.checks.nodes import working_parts
from rootcall.packs.kubernetes.checks.routes import ROUTES, routes_of
from rootcall.packs.kubernetes.checks.volumes import claims_of
from rootcall.packs.kubernetes.cluster import RECENT_SECONDS, Cluster
from rootcall.packs.kubernetes.inventory import Names, entities_of, qualified, relations_of
from rootcall.packs.kubernetes.kinds import RIGHTS, WORKLOADS, plural_of
from rootcall.packs.kubernetes.log_reading import MOST_IN_FULL, read_logs
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.remedies import remedy_for
from rootcall.packs.kubernetes.settings import checked_namespace
from rootcall.packs.kubernetes.snapshot import ABSENT, FORBIDDEN, OUTSIDE
from rootcall.packs.kubernetes.source import Source
from rootcall.plugin import (
    Change,
    Citation,
    Evidence,
    Fact,
    Finding,
    Need,
    Reader,
    Role,
    Scope,
    Severity,
    Signal,
    SignalKind,
    Status,
    Telemetry,
    Want,
)
from rootcall.sdk.signals import subject_of, workload_of
from rootcall.sdk.text import listed, shortened
from rootcall.sdk.times import span

MOST_FINDINGS = 100
MOST_CLEARED = 4
MOST_CHANGES = 200
MOST_MEMBERS = 50  # of an alert group, whose subjects count as asked about
LONGEST_QUESTION = 4000  # characters
_ESSENTIAL = ("Pod",)
_KEY_KINDS = ("Pod", "Event", "Node", "Service", "Deployment")  # a recording that lacks other kinds may just have none


async def gather(sources: Sequence[Source], scope: Scope, read: Reader) -> Telemetry:
    named = [source for source in sources if source.name and source.name == scope.signal.labels.get("cluster")]
    telemetry = await asyncio.gather(*(_gather(source, scope, read, len(sources) > 1) for source in named or sources))
    return sum(telemetry, Telemetry())


async def follow_up(sources: Sequence[Source], scope: Scope, wants: Sequence[Want], read: Reader) -> Telemetry:
    """Read the logs of the workloads that the first round left out."""
    subjects = [want.subject for want in wants if want.need is Need.LOGS and want.subject.namespace]
    telemetry = Telemetry()
    for source in sources:
        ours = [
            subject
            for subject in subjects
            if subject.kind in (*WORKLOADS, "Pod") and subject.cluster in (source.name, None)
        ]
        if ours and not source.recorded:  # all of a recording's logs were read at first
            logs = {
                f"{subject.namespace}/{subject.name}": qualified(subject, len(sources) > 1)
                for subject in ours[:MOST_IN_FULL]
            }
            evidence = await read(
                "k8s_workload_logs", logs=logs, **_cluster_argument(source, len(sources) > 1), **_end_argument(scope)
            )
            problems = [evidence.digest] if evidence.failed else evidence.warnings
            telemetry += Telemetry(
                logs=(evidence.id,) if evidence.status is Status.OK else (),
                blind_spots=tuple(f"Some logs could not be read: {shortened(why, 200)}" for why in problems[:1]),
            )
    return telemetry


def _cluster_argument(source: Source, among_several: bool) -> dict[str, str]:
    return {"cluster": source.name} if source.name and among_several else {}


def _end_argument(scope: Scope) -> dict[str, float]:
    return {} if scope.signal.end is None else {"end": scope.signal.end}


async def _gather(source: Source, scope: Scope, read: Reader, among_several: bool) -> Telemetry:
    subject = scope.signal.subject
    alerted = subject and (subject.name if subject.kind == "Namespace" else subject.namespace)
    namespace = checked_namespace(scope.namespace or alerted or "")
    which = _cluster_argument(source, among_several)
    snapshot = await read("k8s_snapshot", namespace=namespace or None, alone=scope.confined or None, **which)
    if snapshot.failed:
        return Telemetry(blind_spots=(f"{_source_name(source)} could not be read: {snapshot.digest}",), partial=True)
    context = await asyncio.to_thread(_context, snapshot, source, scope.signal)
    names = Names(context.cluster, among_several)
    logs = await read_logs(context, names, source, read, {**which, **_end_argument(scope)})
    context = replace(context, logs=logs.lines)
    telemetry = await asyncio.to_thread(_telemetry, context, names, snapshot, scope)
    gaps = [*_gaps(context, source, scope, snapshot, namespace), *logs.gaps]
    unread = dict(snapshot.data["unread"])
    failed = any(kind in _ESSENTIAL or why not in (ABSENT, FORBIDDEN, OUTSIDE) for kind, why in unread.items())
    return replace(
        telemetry, logs=() if source.logs_given else tuple(logs.evidence), blind_spots=tuple(gaps), partial=failed
    )


def _source_name(source: Source) -> str:
    return f"Cluster {source.name}" if source.name else "The recording" if source.recorded else "The cluster"


def _context(snapshot: Evidence, source: Source, signal: Signal) -> Context:
    cluster = Cluster(snapshot.data, source.name)
    asks_nothing = signal.kind is SignalKind.ANOMALY and not (signal.text or signal.labels)
    question = "" if asks_nothing else f"{signal.title} {signal.text}"[:LONGEST_QUESTION].lower()
    subjects = filter(None, (signal.subject, *map(subject_of, signal.members[:MOST_MEMBERS])))
    asked = {subject.name for subject in subjects if subject.kind != "Namespace"}
    asked = asked or {word.strip(".") for word in re.findall(r"[\w.-]+", question)} - set(cluster.namespaces)
    context = Context(cluster, {workload: addresses_of(cluster, workload) for workload in cluster.workloads})
    return replace(context, asked=frozenset(_with_workloads(context, asked)), question=question)


def _with_workloads(context: Context, names: set[str]) -> set[str]:
    """Add the workloads behind any pod, Service, route host or claim that is among the names."""
    cluster = context.cluster
    names = names | set(map(workload_of, names))
    for route in cluster.all(*ROUTES):
        hosts = (*(rule.text("host") for rule in route.each("spec.rules")), *route.texts("spec.hostnames"))
        if not names.isdisjoint((route.name, *hosts)):
            names |= {route.name, *(service.name for service in routes_of(context, route))}
    behind = [
        backend for service in cluster.all("Service") if service.name in names for backend in cluster.backends(service)
    ]
    behind += (
        cluster.workload_of(resource)
        for resource in cluster.all("Pod", "Job")
        if names & {resource.name, *claims_of(resource)}
    )
    return names | {workload.name for workload in behind}


def _telemetry(context: Context, names: Names, snapshot: Evidence, scope: Scope) -> Telemetry:
    cluster = context.cluster
    faults, cleared = run_checks(context)
    if len(faults) > MOST_FINDINGS:  # what is asked about must not be among those that are left out
        faults.sort(key=lambda fault: context.asked.isdisjoint(part.name for part in (fault.about, *fault.explains)))
    edits = [edit for edit in edits_of(cluster) if edit.time >= min(scope.window.start, cluster.now - RECENT_SECONDS)]
    working = (
        Finding(
            subject=cluster.subject(part),
            severity=Severity.INFO,
            role=Role.CLEAR,
            observation=_fact(cluster, text, quotes, part, snapshot.id),
        )
        for part, text, quotes in working_parts(context, faults)
    )
    return Telemetry(
        findings=(*(_finding(context, names, fault, snapshot.id) for fault in faults[:MOST_FINDINGS]), *working),
        changes=tuple(
            Change(
                subject=cluster.subject(edit.about),
                time=edit.time,
                observation=_fact(cluster, edit.text, [edit.quote, *edit.more_quotes], edit.about, snapshot.id),
                **dict(edit.details),
            )
            for edit in sorted(edits, key=lambda edit: -edit.time)[:MOST_CHANGES]
        ),
        ruled_out=tuple(_ruled_out(context, cleared)),
        entities=tuple(entities_of(context, names, snapshot.id)),
        relations=tuple(relations_of(context, snapshot.id)),
    )


def _fact(cluster: Cluster, text: str, quotes: Sequence[str | Citation], about: Resource, evidence: str) -> Fact:
    quotes = list(dict.fromkeys(filter(None, quotes))) or [about.quote("metadata.name")]
    citations = (Citation(evidence=evidence, quote=quote) if isinstance(quote, str) else quote for quote in quotes)
    place = "/".join(filter(None, [cluster.name, about.namespace if cluster.spans_namespaces else None]))
    return Fact(text=f"In {place}: {text}" if place else text, citations=tuple(citations))


def _finding(context: Context, names: Names, fault: Fault, evidence: str) -> Finding:
    cluster = context.cluster
    # A Service and the workload behind it are one component, whatever each is called.
    behind = [part for part in fault.involves[:1] if fault.about.kind == "Service" and part in cluster.workloads]
    return Finding(
        subject=cluster.subject(fault.about),
        severity=Severity.WARNING if fault.minor else Severity.CRITICAL,
        observation=_fact(cluster, fault.text, fault.quotes, fault.about, evidence),
        cause=fault.cause,
        role=Role.SYMPTOM if fault.symptom else Role.CONDITION,
        inferred=fault.inferred,
        since=min(fault.since, cluster.now) if fault.since else None,
        involves=tuple(map(cluster.subject, fault.involves)),
        explains=tuple(dict.fromkeys(map(names.of, (*fault.explains, *behind)))),
        remedy=remedy_for(context, fault),
    )


def _ruled_out(context: Context, cleared: Sequence[Cleared]) -> Iterator[str]:
    """Yield a line for each object that was cleared, those asked about first. Past warnings are grouped."""
    texts: dict[str, Cleared] = {}
    for item in sorted(cleared, key=lambda item: (item.about.name not in context.asked, item.over)):
        texts.setdefault(item.about.name, item)
    relevant = [item for item in texts.values() if not item.over or item.about.name in context.asked]
    shown = relevant[:MOST_CLEARED]
    yield from (item.text for item in shown)
    others: dict[bool, list[Cleared]] = defaultdict(list)
    for item in texts.values():
        if item not in shown:
            others[item.over].append(item)
    if current := others[False]:
        yield f"Also unusual, but ruled out: {listed([item.about.name for item in current], 3)}."
    if len(over := others[True]) == 1:
        yield over[0].text
    elif over:
        yield f"Earlier warnings about {listed([item.about.name for item in over], 3)}: their pods are ready now."


def _gaps(context: Context, source: Source, scope: Scope, snapshot: Evidence, namespace: str) -> Iterator[str]:
    cluster, called = context.cluster, _source_name(source)
    unread: dict[str, list[str]] = defaultdict(list)
    for kind, why in snapshot.data["unread"]:
        unread[why].append(kind)
    if not namespace and not source.namespaces and "" not in cluster.namespaces:
        yield f"{called} lets these credentials list pods only in {listed(list(cluster.namespaces))}."
    if not cluster.workloads and cluster.knows("Pod", namespace):
        absent = namespace and cluster.lacks("Namespace", "", namespace)
        yield (
            f"{called} has no namespace {namespace}."
            if absent
            else f"{called} has no workloads{f' in {namespace}' if namespace else ''}."
        )
    forbidden = unread.pop(FORBIDDEN, [])
    if "Secret" in forbidden:
        forbidden.remove("Secret")
        yield "Secrets may not be listed, so a missing one shows only once the kubelet reports it."
    if roles := [kind for kind in forbidden if kind in RIGHTS]:
        forbidden = [kind for kind in forbidden if kind not in RIGHTS]
        yield (
            f"{called} does not let these credentials list {listed([plural_of(kind) for kind in roles])}, "
            "so a refused service account cannot be traced to its role."
        )
    if forbidden:
        forbidden.sort(key=lambda kind: kind not in _KEY_KINDS)
        yield f"{called} does not let these credentials list {listed([plural_of(kind) for kind in forbidden], 5)}."
    if outside := sorted(unread.pop(OUTSIDE, []), key=lambda kind: kind not in _KEY_KINDS):
        kinds_unread = listed([plural_of(kind) for kind in outside], 5)
        yield f"This case is confined to the namespace {namespace}, so it could not see {kinds_unread}."
    if lacking := [plural_of(kind) for kind in unread.pop(ABSENT, []) if kind in _KEY_KINDS]:
        yield f"{called} has no {listed(lacking, 5).replace(' and ', ' or ')}."
    for why, kinds in list(unread.items())[:2]:
        yield f"The list of {listed([plural_of(kind) for kind in kinds], 3)} failed: {shortened(why, 160)}"
    if not source.recorded and (late := cluster.now - scope.signal.time) > RECENT_SECONDS:
        yield f"The cluster was read {span(late)} after the signal. It shows only its present, and an hour of events."

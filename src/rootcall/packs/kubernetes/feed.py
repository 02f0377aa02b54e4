"""Gives triage what the checks found: one snapshot of each cluster, and then the few logs that matter."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rootcall.core.times import DAY, span
from rootcall.core.units import listed, shortened
from rootcall.packs.kubernetes.changes import edits_of
from rootcall.packs.kubernetes.checks.calls import leads_nowhere
from rootcall.packs.kubernetes.checks.collapse import judged
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault
from rootcall.packs.kubernetes.checks.controllers import failed_run
from rootcall.packs.kubernetes.checks.starting import references
from rootcall.packs.kubernetes.cluster import RECENT_SECONDS, Cluster
from rootcall.packs.kubernetes.kinds import plural_of
from rootcall.packs.kubernetes.objects import Resource, is_ready, restarts, statuses
from rootcall.packs.kubernetes.remedies import remedy_for
from rootcall.packs.kubernetes.settings import checked_namespace
from rootcall.packs.kubernetes.signs import Said, engine_in, said_in
from rootcall.packs.kubernetes.snapshot import ABSENT, FORBIDDEN, OUTSIDE
from rootcall.packs.kubernetes.source import Source
from rootcall.plugin import (
    Change,
    Citation,
    Evidence,
    Fact,
    Finding,
    InputError,
    Reader,
    Scope,
    Severity,
    Status,
    Telemetry,
)

MOST_TROUBLED = 12  # workloads whose logs are read in full
MOST_SAMPLED = 10  # healthy workloads whose logs are searched, so that requests do not grow with a live cluster
CHRONIC = 0.7  # what has been broken for over a day is less likely to be what is being asked about
MOST_FINDINGS = 50
MOST_CLEARED = 4
MOST_CHANGES = 200
_ESSENTIAL = ("Pod",)
_TELLING = ("Pod", "Event", "Node", "Service", "Deployment")  # a recording that lacks other kinds may just have none


async def gather(sources: Sequence[Source], scope: Scope, read: Reader) -> Telemetry:
    named = [one for one in sources if one.name and one.name == scope.signal.labels.get("cluster")]
    return sum(
        await asyncio.gather(*(_gather(one, scope, read, len(sources) > 1) for one in named or sources)), Telemetry()
    )


async def _gather(source: Source, scope: Scope, read: Reader, among_several: bool) -> Telemetry:
    subject = scope.signal.subject
    alerted = subject and (subject.name if subject.kind == "Namespace" else subject.namespace)
    namespace = checked_namespace(scope.namespace or alerted or "")
    which = {"cluster": source.name} if source.name and among_several else {}
    snapshot = await read("k8s_snapshot", namespace=namespace or None, alone=scope.confined or None, **which)
    if snapshot.failed:
        return Telemetry(blind_spots=(f"{_called(source)} could not be read: {snapshot.digest}",), partial=True)
    cluster = await asyncio.to_thread(Cluster, snapshot.data, source.name)
    words = {word.strip(".") for word in re.findall(r"[\w.-]+", scope.signal.text.lower())}
    context = Context(cluster, frozenset({subject.name} if subject else words))
    unlogged = await _read_logs(context, source, read, which)
    told = await asyncio.to_thread(_telemetry, context, snapshot, scope)
    gaps = [*_gaps(context, source, scope, snapshot, namespace), *unlogged]
    unread = dict(snapshot.data["unread"])
    failed = any(kind in _ESSENTIAL or why not in (ABSENT, FORBIDDEN, OUTSIDE) for kind, why in unread.items())
    return replace(told, blind_spots=tuple(gaps), partial=failed)


def _called(source: Source) -> str:
    return f"Cluster {source.name}" if source.name else "The recording" if source.recorded else "The cluster"


async def _read_logs(context: Context, source: Source, read: Reader, which: dict[str, str]) -> list[str]:
    """Fills in `context.logs`, and says what could not be read."""
    cluster, logs = context.cluster, context.logs
    troubled = [(workload, pod) for workload in cluster.workloads if (pod := _pod_with_a_story(context, workload))]
    troubled.sort(key=lambda pair: (pair[0].name not in context.asked, is_ready(pair[1]), -pair[1].created))
    in_full = dict(troubled[:MOST_TROUBLED])
    problems: list[str] = []

    async def said_by(tool: str, **arguments: object) -> list[Said]:
        try:
            evidence = await read(tool, **arguments, **which)
        except InputError as error:  # the pod has gone since the snapshot
            problems.append(str(error))
            return []
        problems.extend([evidence.digest] if evidence.failed else evidence.warnings)
        return said_in(evidence.id, evidence.data.rows) if evidence.status is Status.OK else []

    calls = [
        (workload, said_by("k8s_logs", name=pod.name, namespace=pod.namespace, previous=previous or None))
        for workload, pod in in_full.items()
        for previous in (True, False)
        if not previous or (restarts(pod) and not source.recorded)
    ]
    rest = [one for one in cluster.workloads if one not in in_full and cluster.specimen(one).kind == "Pod"]
    sampled = {cluster.specimen(one): one for one in (rest if source.recorded else _worth_sampling(context, rest))}
    names = [f"{pod.namespace}/{pod.name}" for pod in sampled]
    sweep = [said_by("k8s_log_signs", pods=names)] if names else []
    found = await asyncio.gather(*(call for _, call in calls), *sweep)
    for (workload, _), lines in zip(calls, found, strict=False):
        logs.setdefault(workload, []).extend(lines)
    owners = {pod.name: workload for pod, workload in sampled.items()}
    for said in found[-1] if sweep else ():
        if owner := owners.get(said.line.service.partition("/")[0]):
            logs.setdefault(owner, []).append(said)
    gaps = [f"Some logs could not be read: {shortened(problems[0], 200)}"] if problems else []
    if len(troubled) > MOST_TROUBLED and not source.recorded:
        gaps.append(f"Logs were read for {MOST_TROUBLED} of the {len(troubled)} workloads in trouble.")
    return gaps


def _pod_with_a_story(context: Context, workload: Resource) -> Resource | None:
    """A troubled pod that has run, and so has a log."""
    pods = context.troubled_pods(workload)
    if not pods and failed_run(context, workload):
        failed = (pod for pod in context.cluster.pods(workload) if pod.text("status.phase") == "Failed")
        pods = sorted(failed, key=lambda pod: -pod.created)
    ran = (
        pod for pod in pods if any(one.count("restartCount") or not one.get("state.waiting") for one in statuses(pod))
    )
    return next(ran, None)


def _worth_sampling(context: Context, workloads: Sequence[Resource]) -> list[Resource]:
    """Those asked about and what they call, those with an address that leads nowhere, and databases' clients."""
    asked = [one for one in workloads if one.name in context.asked]
    near = {*asked, *(callee for one in asked for callee in context.below(one))}

    def claim(workload: Resource) -> int:
        addresses = context.addresses[workload]
        names = " ".join(
            [*(f"{one.scheme} {one}" for one in addresses), *(name for _, name, _ in references(workload.template))]
        )
        dangling = any(leads_nowhere(context, one) and not one.in_file for one in addresses)
        client = engine_in(names) or re.search(r"(?i)\b(?:db|database|sql)\b", names)
        return 8 * (workload in asked) + 4 * (workload in near) + 2 * dangling + bool(client)

    return sorted(filter(claim, workloads), key=claim, reverse=True)[:MOST_SAMPLED]


def _telemetry(context: Context, snapshot: Evidence, scope: Scope) -> Telemetry:
    cluster = context.cluster
    faults, cleared = judged(context)
    workloads = list(cluster.workloads)
    placement = {(one.name, pod.text("spec.nodeName")) for one in workloads for pod in cluster.live_pods(one)}
    edits = [one for one in edits_of(cluster) if one.time >= min(scope.window.start, cluster.now - RECENT_SECONDS)]
    things = [*cluster.all("Node"), *workloads]
    return Telemetry(
        findings=tuple(_finding(context, fault, snapshot.id) for fault in faults[:MOST_FINDINGS]),
        changes=tuple(
            Change(
                subject=cluster.subject(one.about),
                time=one.time,
                observation=_fact(cluster, one.text, [one.quote], one.about, snapshot.id),
            )
            for one in sorted(edits, key=lambda one: -one.time)[:MOST_CHANGES]
        ),
        ruled_out=tuple(_ruled_out(context, cleared)),
        checked=tuple(sorted({one.name for one in (*workloads, *(fault.about for fault in faults))})),
        edges=tuple(sorted(set(_edges(context)))),
        placement=tuple(sorted(pair for pair in placement if pair[1])),
        subjects={one.name: cluster.subject(one) for one in things},
    )


def _edges(context: Context) -> Iterator[tuple[str, str]]:
    for workload, addresses in context.addresses.items():
        for address in addresses:
            if address.service:
                callees = [one.name for one in context.cluster.backends(address.service)] or [address.service.name]
                yield from ((workload.name, name) for name in callees if name != workload.name)
            elif address.namespace is None and not (address.local or address.in_file):
                yield workload.name, address.host


def _fact(cluster: Cluster, text: str, quotes: Sequence[str | Citation], about: Resource, evidence: str) -> Fact:
    quotes = list(dict.fromkeys(filter(None, quotes))) or [about.quote("metadata.name")]
    citations = (Citation(evidence=evidence, quote=one) if isinstance(one, str) else one for one in quotes)
    place = [cluster.name, about.namespace if cluster.spans_namespaces else None]
    where = f"In {'/'.join(filter(None, place))}: " * any(place)
    return Fact(text=where + text, citations=tuple(citations))


def _finding(context: Context, fault: Fault, evidence: str) -> Finding:
    cluster = context.cluster
    # A Service and the workload behind it are one component, whatever each is called.
    behind = [one for one in fault.involves if fault.about.kind == "Service" and one in cluster.workloads]
    return Finding(
        subject=cluster.subject(fault.about),
        severity=Severity.CRITICAL,
        observation=_fact(cluster, fault.text, fault.quotes, fault.about, evidence),
        cause=fault.cause,
        strength=fault.strength * (1.0 if cluster.is_recent(fault.since or cluster.now, DAY) else CHRONIC),
        since=min(fault.since, cluster.now) if fault.since else None,
        involves=tuple(map(cluster.subject, fault.involves)),
        explains=tuple(dict.fromkeys(one.name for one in (*fault.explains, *behind))),
        remedy=remedy_for(context, fault),
    )


def _ruled_out(context: Context, cleared: Sequence[Cleared]) -> Iterator[str]:
    """One for each thing, those that were asked about first. Warnings that are over are only counted."""
    texts: dict[str, Cleared] = {}
    for one in sorted(cleared, key=lambda one: (one.about.name not in context.asked, one.over)):
        texts.setdefault(one.about.name, one)
    shown = [one for one in texts.values() if not one.over or one.about.name in context.asked][:MOST_CLEARED]
    yield from (one.text for one in shown)
    others: dict[bool, list[Cleared]] = defaultdict(list)
    for one in texts.values():
        others[one.over] += [one] * (one not in shown)
    if odd := others[False]:
        yield f"Oddities that are as harmless in {listed([one.about.name for one in odd], 3)}."
    if len(over := others[True]) == 1:
        yield over[0].text
    elif over:
        yield f"Earlier warnings about {listed([one.about.name for one in over], 3)}: their pods are ready now."


def _gaps(context: Context, source: Source, scope: Scope, snapshot: Evidence, namespace: str) -> Iterator[str]:
    cluster, called = context.cluster, _called(source)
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
            else f"{called} has no workloads{f' in {namespace}' * bool(namespace)}."
        )
    forbidden = unread.pop(FORBIDDEN, [])
    if "Secret" in forbidden:
        forbidden.remove("Secret")
        yield "Secrets may not be listed, so a missing one shows only once the kubelet reports it."
    if forbidden:
        forbidden.sort(key=lambda kind: kind not in _TELLING)
        yield f"{called} does not let these credentials list {listed([plural_of(kind) for kind in forbidden], 5)}."
    if outside := sorted(unread.pop(OUTSIDE, []), key=lambda kind: kind not in _TELLING):
        kinds_unread = listed([plural_of(kind) for kind in outside], 5)
        yield f"This case is confined to the namespace {namespace}, so it could not see {kinds_unread}."
    if lacking := [plural_of(kind) for kind in unread.pop(ABSENT, []) if kind in _TELLING]:
        yield f"{called} has no {listed(lacking, 5)}."
    for why, kinds in list(unread.items())[:2]:
        yield f"The list of {listed([plural_of(kind) for kind in kinds], 3)} failed: {shortened(why, 160)}"
    if not source.recorded and (late := cluster.now - scope.signal.time) > RECENT_SECONDS:
        yield f"The cluster was read {span(late)} after the signal. It shows only its present, and an hour of events."

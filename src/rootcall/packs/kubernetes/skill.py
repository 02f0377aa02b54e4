"""A cluster as a skill, from the lists of its nodes and workloads. Pods are read only once something is wrong."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from rootcall.packs.kubernetes.feed import gather
from rootcall.packs.kubernetes.inventory import qualified
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.objects import Resource, is_ready
from rootcall.packs.kubernetes.settings import checked_namespace
from rootcall.packs.kubernetes.snapshot import listing
from rootcall.packs.kubernetes.source import ForbiddenError, Source
from rootcall.plugin import (
    Fact,
    Gauge,
    Policy,
    Reader,
    Reading,
    Role,
    Scope,
    Signal,
    SignalKind,
    Skill,
    Subject,
    Tool,
    Window,
    tool,
)
from rootcall.sdk.text import listed

GRACE = 300.0  # seconds for which a rollout that is making progress may be short of pods
GUIDANCE = "Only workloads and nodes in trouble have readings of their own. Their pods' events and logs say why."
_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_PRESSURES = ("DiskPressure", "MemoryPressure", "PIDPressure", "NetworkUnavailable")


def skills_of(sources: Sequence[Source], tools: Sequence[Tool]) -> list[Skill]:
    callbacks = [offered.name for offered in tools if offered.for_model and offered.policy is Policy.AUTO]
    return [_skill(sources, source, callbacks) for source in sources]


def _skill(sources: Sequence[Source], source: Source, callbacks: Sequence[str]) -> Skill:
    async def snapshot() -> list[Reading]:
        workloads, nodes = await asyncio.gather(_workloads(source, ""), _nodes(source))
        counts = [Reading("workloads", len(workloads)), Reading("nodes", len(nodes))]
        return [*counts, *_of_nodes(source, nodes), *_of_workloads(source, workloads)]

    culprit = partial(_culprit, sources, source)
    return Skill(
        name=f"kubernetes-{source.name}" if len(sources) > 1 else "kubernetes",
        subject=Subject(kind="Cluster", cluster=source.name, name=source.name or "kubernetes"),
        snapshot=snapshot,
        gauges=[
            Gauge("unready_pods", warning=0, critical=0.5, culprit=culprit),
            Gauge("stuck_rollout", warning=0, culprit=culprit),
            Gauge("node_not_ready", critical=0),
            Gauge("node_pressure", warning=0),
        ],
        callbacks=callbacks,
        guidance=GUIDANCE,
    )


def rollouts_tool(sources: Sequence[Source]) -> Tool:
    async def k8s_rollouts(namespace: str = "") -> list[dict[str, Any]]:
        """Each workload's revision, and whether it has finished rolling out."""
        return [
            {
                "subject": _subject(source, resource).model_dump(),
                "revision": _revision(resource),
                "finished": _finished(resource),
            }
            for source in sources
            for resource in await _workloads(source, checked_namespace(namespace))
        ]

    return tool(k8s_rollouts, for_model=False)


async def _workloads(source: Source, namespace: str) -> list[Resource]:
    lists = await asyncio.gather(*(listing(source, BUILT_IN[kind], namespace, keep=dict) for kind in _KINDS))
    return [Resource(raw) for found, _ in lists for raw in found]


async def _nodes(source: Source) -> list[Resource]:
    try:
        return [*map(Resource, await source.objects(BUILT_IN["Node"], ""))]
    except ForbiddenError:  # rights in one namespace are enough to watch it
        return []


def _subject(source: Source, resource: Resource) -> Subject:
    return Subject(kind=resource.kind, cluster=source.name, namespace=resource.namespace or None, name=resource.name)


def _of_nodes(source: Source, nodes: Sequence[Resource]) -> Iterator[Reading]:
    for node in nodes:
        about = partial(Reading, of=node.name, subject=_subject(source, node))
        if not is_ready(node) and source.now() - node.created > GRACE:
            yield about("node_not_ready", 1, note=node.condition("Ready").text("message") or None)
        if pressures := [name for name in _PRESSURES if node.condition(name).text("status") == "True"]:
            yield about("node_pressure", len(pressures), note=listed(pressures))


def _of_workloads(source: Source, workloads: Sequence[Resource]) -> Iterator[Reading]:
    for workload in workloads:
        about = partial(Reading, of=f"{workload.namespace}/{workload.name}", subject=_subject(source, workload))
        wanted, ready, _ = _counts(workload)
        progress = workload.condition("Progressing")
        if progress.text("reason") == "ProgressDeadlineExceeded":
            yield about("stuck_rollout", 1, note=progress.text("message") or None)
        moved = progress.time("lastUpdateTime") if progress.text("reason") != "NewReplicaSetAvailable" else None
        rolling = moved or (workload.changed if workload.kind != "Deployment" else 0.0)
        # A rollout's extra pod may be the one that cannot start.
        wanted = max(wanted, workload.count("status.replicas"))
        if ready < wanted and source.now() - rolling > GRACE:
            yield about("unready_pods", wanted - ready, limit=wanted)


def _counts(workload: Resource) -> tuple[int, int, int]:
    """Return how many pods are wanted, ready and up to date."""
    if workload.kind == "DaemonSet":
        paths = ("status.desiredNumberScheduled", "status.numberReady", "status.updatedNumberScheduled")
        return workload.count(paths[0]), workload.count(paths[1]), workload.count(paths[2])
    return (
        workload.count("spec.replicas", 1),
        workload.count("status.readyReplicas"),
        workload.count("status.updatedReplicas"),
    )


def _revision(workload: Resource) -> str:
    """Return a value that changes with the pod template, and not with the number of replicas."""
    named = workload.annotation("deployment.kubernetes.io/revision") or workload.text("status.updateRevision")
    return named or workload.text("metadata.generation")


def _finished(workload: Resource) -> bool:
    wanted, ready, updated = _counts(workload)
    observed = workload.count("status.observedGeneration") >= workload.count("metadata.generation")
    return observed and min(ready, updated) >= wanted and workload.count("status.replicas") <= wanted


async def _culprit(sources: Sequence[Source], source: Source, reading: Reading, read: Reader) -> Fact | None:
    """Run the checks, and return the first thing that they find about the reading's workload."""
    subject, now = reading.subject, source.now()
    assert subject is not None
    labels = {"workload": subject.name, "namespace": subject.namespace or "", "cluster": source.name or ""}
    signal = Signal(kind=SignalKind.ANOMALY, title=subject.name, time=now, labels=labels)
    telemetry = await gather(sources, Scope(signal, Window(start=now - GRACE, end=now), subject.namespace), read)
    names = {subject.name, qualified(subject, len(sources) > 1)}
    about = (
        finding
        for finding in telemetry.findings
        if finding.role is not Role.CLEAR and names & {finding.subject.name, *finding.explains}
    )
    return next((finding.observation for finding in about), None)

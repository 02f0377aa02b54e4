"""What people and controllers did, each put down to the workloads that it touches."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rootcall.core.units import listed, shortened
from rootcall.packs.kubernetes.checks.context import Message, namespace_of
from rootcall.packs.kubernetes.checks.starting import references
from rootcall.packs.kubernetes.cluster import SKEW_SECONDS, Cluster
from rootcall.packs.kubernetes.history import Revision, differences, made_from, revisions
from rootcall.packs.kubernetes.objects import Resource, event_time
from rootcall.packs.kubernetes.selectors import selects
from rootcall.packs.kubernetes.trimming import DRIFT

MOST_DIFFERENCES = 3
ROLLING_SECONDS = 600  # a rollout scales its ReplicaSets for about as long as its default deadline
_NODE_EVENTS = ("NodeNotReady", "NodeNotSchedulable", "NodeSchedulable", "Rebooted", "NodeHasDiskPressure", "SystemOOM")
FLUX_LABELS = {"Kustomization": "kustomize.toolkit.fluxcd.io", "HelmRelease": "helm.toolkit.fluxcd.io"}


@dataclass(frozen=True)
class Edit:
    about: Resource
    time: float
    what: str
    quote: str

    @property
    def text(self) -> str:
        return f"{self.what}."


def edits_of(cluster: Cluster) -> Iterator[Edit]:
    users: dict[tuple[str, str, str], list[Resource]] = defaultdict(list)
    for workload in cluster.workloads:
        yield from _rollouts_and_scaling(cluster, workload)
        used = {(kind, workload.namespace, name) for kind, name, _ in references(workload.template)}
        for key in (*used, *(service.key for service in cluster.services(workload))):
            users[key].append(workload)
    for resource in cluster.all("ConfigMap", "Service", "NetworkPolicy", "Ingress", "HTTPRoute", "ResourceQuota"):
        fresh = resource.kind in ("NetworkPolicy", "ResourceQuota")  # for these, coming to exist is the change
        if resource.changed > resource.created or fresh:
            who = f" by {manager}" if (manager := resource.last_edit.text("manager")) else ""
            what = f"{resource} was {'edited' if resource.changed > resource.created else 'created'}{who}"
            what += f" ({drift})" if (drift := resource.annotation(DRIFT)) else ""
            for about in users.get(resource.key) or _governed(cluster, resource):
                yield Edit(
                    about, resource.changed, what, resource.last_edit.quote("time") or resource.quote("metadata.name")
                )
    for node in cluster.all("Node"):
        for event in cluster.events(node, *_NODE_EVENTS)[:2]:
            yield Edit(node, event_time(event), f"{node} reported {event.text('reason')}", event.quote("reason"))
    yield from _argo_syncs(cluster)
    yield from _flux_syncs(cluster)


def _governed(cluster: Cluster, one: Resource) -> list[Resource]:
    """What an edit touches, for an object that no workload names."""
    if one.kind == "NetworkPolicy":
        near = (workload for workload in cluster.workloads if workload.namespace == one.namespace)
        return [workload for workload in near if selects(one.at("spec.podSelector"), cluster.pod_labels(workload))]
    if one.kind == "ConfigMap":  # one that nothing here uses is a lock or a note, not a setting
        return []
    return [namespace_of(one) if one.kind == "ResourceQuota" else one]


def started(cluster: Cluster, workload: Resource, known: Sequence[Revision]) -> float:
    """When the last of these revisions was rolled out.

    A rollback reuses an old ReplicaSet or ControllerRevision, so its time must come from what happened around it.
    """
    *earlier, latest = known
    left = max((revision.holder.created for revision in earlier), default=0.0)
    if not latest.reused:
        return latest.holder.created
    name, abandoned = re.escape(latest.holder.name), re.escape(earlier[-1].holder.name) if earlier else "$^"
    events = cluster.events(workload, "ScalingReplicaSet")
    # A return to a revision that still had its pods scales nothing up, and only takes the newer one down.
    patterns = (
        rf"up replica set {name} (?:from 0 |to \d+ from 0|to \d+$)",
        rf"down replica set {abandoned} (?:from \d+ )?to 0\b",
    )
    scalings = (
        event_time(event) for pattern in patterns for event in events if re.search(pattern, event.text("message"))
    )
    pods = [pod.created for pod in cluster.pods(workload) if made_from(pod, latest)]
    progress = workload.condition("Progressing")
    progressed = progress.time("lastUpdateTime") if latest.holder.name in progress.text("message") else None
    times = (*scalings, min(pods, default=0.0), progressed or 0.0, latest.holder.changed, workload.changed)
    return next((time for time in times if time > left), max(left, latest.holder.created))


def _rollouts_and_scaling(cluster: Cluster, workload: Resource) -> Iterator[Edit]:
    known = revisions([*cluster.children(workload, "ReplicaSet"), *cluster.children(workload, "ControllerRevision")])
    scalings = cluster.events(workload, "ScalingReplicaSet")
    starts = [workload.created]
    for position, new in enumerate(known):
        time = started(cluster, workload, known[: position + 1])
        if new.number > 1:
            starts.append(time)
            changed = differences(known[position - 1], new) if position else []
            what = f"{workload} {'went back to' if new.reused else 'rolled out'} revision {new.number}"
            what += f" ({listed(changed, MOST_DIFFERENCES)})" if changed else ""
            yield Edit(workload, time, what, new.holder.quote("metadata.name"))
    serving = {revision.holder.name for revision in known[-1:]}
    for event in scalings[:3] if workload.count("metadata.generation") != 1 else ():  # or it was never edited
        time, said = event_time(event), Message.of(event)
        first = said.search(r"up .* from 0 |up .* to \d+$") and any(
            abs(time - start) <= 3 * SKEW_SECONDS for start in starts
        )
        rolling = any(0 <= time - start <= ROLLING_SECONDS for start in starts[1:]) and not (
            said.search("down") and any(f" {name} " in said.text for name in serving)
        )
        if not (first or rolling):
            yield Edit(workload, time, f"{workload} {str(said).replace('Scaled', 'scaled', 1)}", said.quote)


def _argo_syncs(cluster: Cluster) -> Iterator[Edit]:
    for application in cluster.anywhere("Application"):
        keys = (
            (one.text("kind"), one.text("namespace"), one.text("name")) for one in application.each("status.resources")
        )
        managed = [found for key in keys if (found := cluster.find(*key)) and found in cluster.workloads]
        for sync in application.each("status.history")[-3:]:
            revision = sync.text("revision") or ", ".join(sync.texts("revisions"))
            what = f"Argo CD synced {application.name} to {shortened(revision, 41)}"
            if time := sync.time("deployedAt"):
                yield from _synced(
                    cluster, application, managed, time, what, sync.quote("revision") or sync.quote("revisions")
                )


def _flux_syncs(cluster: Cluster) -> Iterator[Edit]:
    managed = defaultdict(list)
    for workload in cluster.workloads:
        for kind, prefix in FLUX_LABELS.items():
            managed[kind, workload.labels.get(f"{prefix}/namespace"), workload.labels.get(f"{prefix}/name")].append(
                workload
            )
    for resource in cluster.anywhere(*FLUX_LABELS):
        latest = next(iter(resource.each("status.history")), resource.at("status.history"))
        path = (
            "status.lastAppliedRevision"
            if resource.text("status.lastAppliedRevision")
            else "status.lastAttemptedRevision"
        )
        time = (
            latest.time("lastDeployed")
            or latest.time("firstReconciled")
            or resource.condition("Ready").time("lastTransitionTime")
        )
        if time and resource.text(path):
            what = f"Flux applied {resource} at {shortened(resource.text(path), 60)}"
            yield from _synced(cluster, resource, managed.get(resource.key, []), time, what, resource.quote(path))


def _synced(
    cluster: Cluster, sync: Resource, managed: list[Resource], time: float, what: str, quote: str
) -> Iterator[Edit]:
    """A sync touches only the workloads that changed with it. If none did, it is on the timeline as itself."""

    def changed(workload: Resource) -> bool:
        times = [workload.changed, *(one.created for one in cluster.children(workload, "ReplicaSet"))]
        return any(abs(time - other) <= ROLLING_SECONDS for other in times)

    for about in list(filter(changed, managed)) or [sync] * bool(managed):
        yield Edit(about, time, what, quote)

"""The changes that people and controllers made, each attributed to the workloads that it affects."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rootcall.packs.kubernetes.checks.context import Message, namespace_of
from rootcall.packs.kubernetes.checks.starting import references
from rootcall.packs.kubernetes.cluster import SKEW_SECONDS, Cluster
from rootcall.packs.kubernetes.history import Revision, differences, made_from, revisions
from rootcall.packs.kubernetes.objects import Fields, Resource, event_time, named
from rootcall.packs.kubernetes.releases import ChangeDetails, rollout_details
from rootcall.packs.kubernetes.selectors import selects
from rootcall.packs.kubernetes.trimming import DRIFT
from rootcall.plugin import ChangeKind
from rootcall.sdk.changes import commit_in
from rootcall.sdk.text import listed, shortened

MOST_DIFFERENCES = 3
ROLLING_SECONDS = 600  # a rollout scales its ReplicaSets for about as long as its default deadline
_NODE_EVENTS = ("NodeNotReady", "NodeNotSchedulable", "NodeSchedulable", "Rebooted", "NodeHasDiskPressure", "SystemOOM")
_HELM_SECRET = re.compile(r"sh\.helm\.release\.v1\.(.+)\.v(\d{1,9})")
FLUX_LABELS = {"Kustomization": "kustomize.toolkit.fluxcd.io", "HelmRelease": "helm.toolkit.fluxcd.io"}


@dataclass(frozen=True)
class Edit:
    about: Resource
    time: float
    what: str
    quote: str
    details: ChangeDetails = field(default_factory=ChangeDetails)
    more_quotes: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.what}."


Sync = tuple[Edit, list[Resource]]
"""What Helm, Argo CD or Flux applied, and the workloads that it manages."""


def edits_of(cluster: Cluster) -> Iterator[Edit]:
    own: dict[Resource, list[Edit]] = defaultdict(list)
    for edit in _own_edits(cluster):
        own[edit.about].append(edit)
    for sync, managed in (*_helm_upgrades(cluster), *_argo_syncs(cluster), *_flux_syncs(cluster)):
        yield from _sync_edits(cluster, sync, managed, own)
    for edits in own.values():
        yield from edits


def _users(cluster: Cluster) -> dict[tuple[str, str, str], list[Resource]]:
    """Return the workloads behind each Service, and those that use each ConfigMap and Secret."""
    users: dict[tuple[str, str, str], list[Resource]] = defaultdict(list)
    for workload in cluster.workloads:
        used = {(kind, workload.namespace, name) for kind, name, _ in references(workload.template)}
        for key in (*used, *(service.key for service in cluster.services(workload))):
            users[key].append(workload)
    return users


def shared_settings(cluster: Cluster) -> dict[Resource, list[Resource]]:
    """Return each edited ConfigMap that several workloads use, with those workloads.

    One that has the name of a workload or a Service is left out, since the topology would confuse the two.
    """
    edited = [settings for settings in cluster.all("ConfigMap") if settings.changed > settings.created]
    users = _users(cluster) if edited else {}
    taken = {resource.key[1:] for resource in (*cluster.workloads, *cluster.all("Service"))}
    return {
        settings: users[settings.key]
        for settings in edited
        if len(users.get(settings.key, ())) > 1 and settings.key[1:] not in taken
    }


def _own_edits(cluster: Cluster) -> Iterator[Edit]:
    users, shared = _users(cluster), shared_settings(cluster)
    for workload in cluster.workloads:
        yield from _rollouts_and_scaling(cluster, workload)
    for resource in cluster.all("ConfigMap", "Service", "NetworkPolicy", "Ingress", "HTTPRoute", "ResourceQuota"):
        fresh = resource.kind in ("NetworkPolicy", "ResourceQuota")  # for these, coming to exist is the change
        if resource.changed > resource.created or fresh:
            who = f" by {manager}" if (manager := resource.last_edit.text("manager")) else ""
            what = f"{resource} was {'edited' if resource.changed > resource.created else 'created'}{who}"
            what += f" ({drift})" if (drift := resource.annotation(DRIFT)) else ""
            touched = users.get(resource.key) or _governed(cluster, resource)
            for about in [resource, *touched] if resource in shared else touched:
                quote = resource.last_edit.quote("time") or resource.quote("metadata.name")
                yield Edit(about, resource.changed, what, quote, ChangeDetails(kind=ChangeKind.CONFIG))
    for node in cluster.all("Node"):
        for event in cluster.events(node, *_NODE_EVENTS)[:2]:
            yield Edit(node, event_time(event), f"{node} reported {event.text('reason')}", event.quote("reason"))


def _governed(cluster: Cluster, resource: Resource) -> list[Resource]:
    """Return what an edit affects, for an object that no workload refers to."""
    if resource.kind == "NetworkPolicy":
        near = (workload for workload in cluster.workloads if workload.namespace == resource.namespace)
        return [workload for workload in near if selects(resource.at("spec.podSelector"), cluster.pod_labels(workload))]
    if resource.kind == "ConfigMap":  # one that nothing here uses is a lock or a note, not a setting
        return []
    return [namespace_of(resource) if resource.kind == "ResourceQuota" else resource]


def started(cluster: Cluster, workload: Resource, known: Sequence[Revision]) -> float:
    """Return when the last of these revisions was rolled out.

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
            details = rollout_details(new, known[position - 1] if position else None)
            yield Edit(workload, time, what, new.holder.quote("metadata.name"), details)
    serving = {revision.holder.name for revision in known[-1:]}
    for event in scalings[:3] if workload.count("metadata.generation") != 1 else ():  # or it was never edited
        time, message = event_time(event), Message.of(event)
        first = message.search(r"up .* from 0 |up .* to \d+$") and any(
            abs(time - start) <= 3 * SKEW_SECONDS for start in starts
        )
        rolling = any(0 <= time - start <= ROLLING_SECONDS for start in starts[1:]) and not (
            message.search("down") and any(f" {name} " in message.text for name in serving)
        )
        if not (first or rolling):
            yield Edit(workload, time, f"{workload} {str(message).replace('Scaled', 'scaled', 1)}", message.quote)


def _helm_upgrades(cluster: Cluster) -> Iterator[Sync]:
    """Yield each release's latest upgrade. Helm keeps each revision in a Secret, of which only the name is read."""
    secrets: dict[tuple[str, str], dict[int, Resource]] = defaultdict(dict)
    for kept in cluster.anywhere("Secret"):
        if found := _HELM_SECRET.fullmatch(kept.name):
            secrets[kept.namespace, found[1]][int(found[2])] = kept
    releases: dict[tuple[str, str], list[Resource]] = defaultdict(list)
    for workload in cluster.workloads:
        if name := workload.annotation("meta.helm.sh/release-name"):
            releases[workload.annotation("meta.helm.sh/release-namespace") or workload.namespace, name].append(workload)
    for (namespace, name), managed in releases.items():
        number = max(secrets[namespace, name], default=0)
        secret = secrets[namespace, name].get(number)
        upgraded = [
            resource
            for resource in managed
            if resource.last_edit.text("manager") == "helm" and resource.changed > resource.created
        ]
        # A live cluster does not say when a Secret was made.
        time = (secret and secret.created) or max((workload.changed for workload in upgraded), default=0.0)
        if time and number != 1:
            what = f"Helm upgraded {name}" + (f" to its revision {number}" if number else "")
            what += f" (chart {chart})" if (chart := managed[0].labels.get("helm.sh/chart")) else ""
            quote = (secret or managed[0]).quote("metadata.name")
            yield Edit(named("HelmRelease", namespace, name), time, what, quote), managed


def _argo_syncs(cluster: Cluster) -> Iterator[Sync]:
    for application in cluster.anywhere("Application"):
        keys = (
            (fields.text("kind"), fields.text("namespace"), fields.text("name"))
            for fields in application.each("status.resources")
        )
        managed = [found for key in keys if (found := cluster.find(*key)) and found in cluster.workloads]
        history = application.each("status.history")
        for earlier, sync in list(zip([Fields({}), *history], history, strict=False))[-3:]:
            revision = sync.text("revision") or ", ".join(sync.texts("revisions"))
            what = f"Argo CD synced {application.name} to {shortened(revision, 41)}"
            before, after = _argo_commits(application, earlier), _argo_commits(application, sync)
            # Of several sources, the one that moved is the one that matters.
            repository = min(after, key=lambda url: after[url] == before.get(url), default="")
            details = ChangeDetails(
                repository=repository or None,
                commit=after.get(repository),
                previous_commit=before.get(repository),
                author=sync.text("initiatedBy.username") or None,
            )
            if time := sync.time("deployedAt"):
                yield Edit(application, time, what, sync.quote("revision") or sync.quote("revisions"), details), managed


def _argo_commits(application: Resource, sync: Fields) -> dict[str, str]:
    """Return the commit of each Git repository in a sync. A chart's revision is a version, and is left out."""
    sources = sync.each("sources") or application.each("spec.sources")
    sources = sources if sync.texts("revisions") else [sync.at("source") or application.at("spec.source")]
    pairs = zip(sources, sync.texts("revisions") or [sync.text("revision")], strict=False)
    return {
        source.text("repoURL"): commit
        for source, revision in pairs
        if not source.text("chart") and (commit := commit_in(revision))
    }


def _flux_syncs(cluster: Cluster) -> Iterator[Sync]:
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
            details = _flux_commits(cluster, resource, resource.text(path))
            yield Edit(resource, time, what, resource.quote(path), details), managed.get(resource.key, [])


def _flux_commits(cluster: Cluster, resource: Resource, revision: str) -> ChangeDetails:
    """Return the repository and commits of a Flux revision.

    A Kustomization's revision is `main@sha1:…`. A chart that is built from Git has the commit after a plus.
    """
    reference = resource.at("spec.sourceRef") or resource.at("spec.chart.spec.sourceRef")
    source = cluster.find(
        reference.text("kind"), reference.text("namespace") or resource.namespace, reference.text("name")
    )
    if reference.text("kind") not in ("GitRepository", "") or not (commit := commit_in(revision.rpartition("@")[2])):
        return ChangeDetails()
    applied = (
        entry.text("metadata.revision") or entry.text("chartVersion") for entry in resource.each("status.history")
    )
    earlier = (commit_in(text.rpartition("@")[2]) for text in applied)
    previous = next((other for other in earlier if other and other != commit), None)
    return ChangeDetails(
        repository=(source and source.text("spec.url")) or None, commit=commit, previous_commit=previous
    )


def _sync_edits(
    cluster: Cluster, sync: Edit, managed: list[Resource], own: dict[Resource, list[Edit]]
) -> Iterator[Edit]:
    """Yield a sync as an edit of each workload that changed with it or, if none did, as an edit by itself.

    It takes the kind of the edit that it caused. A sync that names no commit is only appended to that edit's text.
    """
    touched = False
    for workload in managed:
        edits = own[workload]
        near = [edit for edit in edits if abs(edit.time - sync.time) <= ROLLING_SECONDS]
        near = [edit for edit in near if edit.details.kind is not ChangeKind.OTHER]
        effect = min(
            near,
            key=lambda edit: (edit.details.kind is not ChangeKind.DEPLOY, abs(edit.time - sync.time)),
            default=None,
        )
        times = [workload.changed, *(resource.created for resource in cluster.children(workload, "ReplicaSet"))]
        if effect and not sync.details.commit:
            quotes = (*effect.more_quotes, sync.quote)
            edits[edits.index(effect)] = replace(effect, what=f"{effect.what}; {sync.what}", more_quotes=quotes)
        # Helm stamps its chart's version on every workload, so being edited then is not enough.
        elif effect or (sync.details.commit and any(abs(sync.time - time) <= ROLLING_SECONDS for time in times)):
            yield _with_kind(effect.details.kind if effect else ChangeKind.CONFIG, replace(sync, about=workload))
        else:
            continue
        touched = True
    if managed and not touched:
        yield _with_kind(ChangeKind.CONFIG, sync)


def _with_kind(kind: ChangeKind, edit: Edit) -> Edit:
    return replace(edit, details=edit.details.model_copy(update={"kind": kind}))

"""What else manages an object, and would put back whatever rootcall changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rootcall.packs.kubernetes.actions.cluster_client import ClusterClient
from rootcall.packs.kubernetes.actions.sources import argo_sources, controller_objects, flux_sources
from rootcall.packs.kubernetes.changes import FLUX_LABELS
from rootcall.packs.kubernetes.objects import Resource, named
from rootcall.plugin import GitSource, Handover, ManagedError

_ARGO = "argocd.argoproj.io"
_INSTANCE = "app.kubernetes.io/instance"
_MANAGERS = {
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
}
# The taint or annotation with which each marks a node that it has cordoned for its own ends.
_NODE_MARKS = {
    "ToBeDeletedByClusterAutoscaler": "the cluster autoscaler",
    "karpenter.sh/disrupted": "Karpenter",
    "karpenter.sh/disruption": "Karpenter",
    "weave.works/kured-reboot-in-progress": "kured",
}


async def require_unmanaged(
    cluster_client: ClusterClient, workload: Resource, spec: Mapping[str, Any], handover: Handover
) -> None:
    """Raise if a controller would revert a change to the workload.

    `spec` is the part of the workload's spec that should change, with no secret in it.
    """
    sources: Iterable[GitSource] | None = None
    if owner := _operator(workload):
        pass  # it is the operator's own object that is in Git, and how that maps to a workload is not known
    elif owner := _flux(workload):
        sources = await flux_sources(cluster_client, workload)
    elif argo := await _argo(cluster_client, workload):
        owner, sources = f"Argo CD's application {argo.name}", argo_sources(argo)
    elif owner := _by_fields(workload):
        sources = ()
    else:
        return
    raise ManagedError(
        f"{owner} manages {workload}, and would revert the change",
        owner=owner,
        patch=patch_for(workload, spec),
        handover=None if sources is None else replace(handover, sources=tuple(sources)),
    )


async def require_no_autoscaler(cluster_client: ClusterClient, workload: Resource, replicas: int) -> None:
    for scaler in await cluster_client.all("HorizontalPodAutoscaler", workload.namespace):
        target = scaler.at("spec.scaleTargetRef")
        if (target.text("kind"), target.text("name")) != (workload.kind, workload.name):
            continue
        owner = _operator(scaler) or str(scaler)
        least, most = scaler.count("spec.minReplicas", 1), scaler.count("spec.maxReplicas")
        if replicas > workload.count("spec.replicas", 1):
            patch = patch_for(scaler, {"minReplicas": replicas, "maxReplicas": max(most, replicas)})
        else:
            patch = patch_for(scaler, {"minReplicas": min(least, replicas), "maxReplicas": replicas})
        if not (replicas and workload.count("spec.replicas", 1)):  # an autoscaler neither goes to zero nor leaves it
            patch = patch_for(workload, {"replicas": replicas and least})
        raise ManagedError(f"{owner} sets the size of {workload}, and would overrule it", owner=owner, patch=patch)


def require_own_cordon(node: Resource) -> None:
    marks = {*node.mapping("metadata.annotations"), *(taint.text("key") for taint in node.each("spec.taints"))}
    if owner := next((owner for mark, owner in _NODE_MARKS.items() if mark in marks), None):
        message = f"{owner} has taken {node} out of service, and would do so again"
        raise ManagedError(message, owner=owner, patch=patch_for(node, {"unschedulable": False}))


def patch_for(resource: Resource, spec: Mapping[str, Any]) -> str:
    """Return a strategic merge patch, as kubectl and Kustomize take it."""
    import yaml

    metadata = {"name": resource.name} | ({"namespace": resource.namespace} if resource.namespace else {})
    document = {
        "apiVersion": resource.text("apiVersion"),
        "kind": resource.kind,
        "metadata": metadata,
        "spec": dict(spec),
    }
    return yaml.safe_dump(document, sort_keys=False).strip()


def _operator(resource: Resource) -> str | None:
    return resource.owner and f"{resource.owner[0]} {resource.owner[2]}"


def _flux(workload: Resource) -> str | None:
    for kind, prefix in FLUX_LABELS.items():
        if name := workload.labels.get(f"{prefix}/name"):
            return f"Flux's {kind} {name}"
    return None


async def _argo(cluster_client: ClusterClient, workload: Resource) -> Resource | None:
    """Return the workload's Application. One that cannot be read, as in another cluster, has only its name."""
    name = workload.annotation(f"{_ARGO}/tracking-id").partition(":")[0] or workload.labels.get(f"{_ARGO}/instance")
    for application in await controller_objects(cluster_client, "Application"):
        held = application.each("status.resources")
        keys = [(fields.text("kind"), fields.text("namespace"), fields.text("name")) for fields in held]
        # Outside Argo CD's own namespace, an application goes by `namespace_name`.
        names = (application.name, f"{application.namespace}_{application.name}")
        if name in names if name else workload.key in keys or workload.labels.get(_INSTANCE) in names:
            return application
    return named("Application", "", name) if name else None


def _by_fields(workload: Resource) -> str | None:
    """Name the controller from `managedFields`, for one that leaves no label or runs in another cluster."""
    managers = (fields.text("manager") for fields in workload.each("metadata.managedFields"))
    return next((_MANAGERS[name] for name in managers if name in _MANAGERS), None)

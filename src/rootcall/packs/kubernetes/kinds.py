"""The kinds that checks read, and how any kind may be spelled."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from rootcall.plugin import InputError


@dataclass(frozen=True)
class ApiKind:
    name: str
    api: str
    """The group and version, as in `apiVersion`."""
    plural: str
    namespaced: bool = True
    short: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api.rpartition("/")[0]

    @property
    def spellings(self) -> set[str]:
        names = {self.name.lower(), self.plural, *self.short}
        return names | {f"{name}.{self.group}" for name in names}


def plural_of(kind: str) -> str:
    name = kind.lower()
    if name.endswith("y") and not name.endswith("ay"):
        return f"{name[:-1]}ies"
    return name if name == "endpoints" else f"{name}es" if name.endswith("s") else f"{name}s"


def _kinds(api: str, names: str, *, namespaced: bool = True) -> dict[str, ApiKind]:
    """Build the kinds of one API version. `names` lists them, each with its short name after a colon."""
    split = (name.split(":") for name in names.split())
    return {name: ApiKind(name, api, plural_of(name), namespaced, tuple(short)) for name, *short in split}


BUILT_IN = {
    **_kinds("v1", "Pod:po Event:ev Service:svc ConfigMap:cm ServiceAccount:sa Secret"),
    **_kinds("v1", "PersistentVolumeClaim:pvc ResourceQuota:quota LimitRange:limits"),
    **_kinds("v1", "Node:no PersistentVolume:pv Namespace:ns", namespaced=False),
    **_kinds("apps/v1", "Deployment:deploy ReplicaSet:rs StatefulSet:sts DaemonSet:ds ControllerRevision"),
    **_kinds("batch/v1", "Job CronJob:cj"),
    **_kinds("autoscaling/v2", "HorizontalPodAutoscaler:hpa"),
    **_kinds("policy/v1", "PodDisruptionBudget:pdb"),
    **_kinds("discovery.k8s.io/v1", "EndpointSlice"),
    **_kinds("networking.k8s.io/v1", "Ingress:ing NetworkPolicy:netpol"),
    **_kinds("networking.k8s.io/v1", "IngressClass", namespaced=False),
    **_kinds("storage.k8s.io/v1", "StorageClass:sc", namespaced=False),
    **_kinds("rbac.authorization.k8s.io/v1", "Role RoleBinding"),
    **_kinds("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding", namespaced=False),
    **_kinds("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", namespaced=False),
    **_kinds("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", namespaced=False),
}
ADD_ONS = {
    **_kinds("gateway.networking.k8s.io/v1", "Gateway HTTPRoute GRPCRoute"),
    **_kinds("argoproj.io/v1alpha1", "Rollout Application"),
    **_kinds("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
    **_kinds("source.toolkit.fluxcd.io/v1", "GitRepository"),
    **_kinds("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
}
"""Read only where the cluster serves them, in the version that it prefers."""
POD_METRICS = ApiKind("PodMetrics", "metrics.k8s.io/v1beta1", "pods")
NODE_METRICS = ApiKind("NodeMetrics", "metrics.k8s.io/v1beta1", "nodes", namespaced=False)

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Rollout", "CronJob", "Job", "ReplicaSet")
RIGHTS = ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
DNS_NAMESPACE, DNS_SERVER = "kube-system", "coredns"
"""The name of both the Deployment and the ConfigMap, in nearly every distribution."""
SYNCS = ("Application", "Kustomization", "HelmRelease")
"""These live in a namespace of their own, not in the one that they deploy to."""
NEIGHBOURS = ("Service", "Gateway", "GitRepository", *SYNCS)
"""Kinds that matter to a namespace wherever they live."""


def find_kind(text: str, kinds: Iterable[ApiKind]) -> ApiKind | None:
    wanted = text.strip().lower()
    return next((kind for kind in kinds if wanted in kind.spellings), None)


def unknown_kind(text: str, kinds: Iterable[ApiKind], where: str) -> InputError:
    near = get_close_matches(text.lower(), [kind.plural for kind in kinds], 1)
    return InputError(f"{where} has no kind {text[:60]!r}" + (f"; did you mean {near[0]}?" if near else ""))

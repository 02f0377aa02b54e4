"""Reads everything that the checks need, with one list for each kind however many objects there are."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from rootcall.packs.kubernetes.kinds import BUILT_IN, DNS_NAMESPACE, DNS_SERVER, NEIGHBOURS, ApiKind
from rootcall.packs.kubernetes.objects import Raw, Resource, is_finished, is_ready
from rootcall.packs.kubernetes.source import AbsentError, ForbiddenError, Source
from rootcall.packs.kubernetes.trimming import Thinner, redacted_object
from rootcall.plugin import BackendError, InputError

FORBIDDEN, ABSENT, OUTSIDE = "forbidden", "absent", "outside"
# The other slices only repeat what selectors and pods say, and grow with the pods.
_HAND_MADE = "endpointslice.kubernetes.io/managed-by!=endpointslice-controller.k8s.io"
MOST_SECRET_LISTS = 5  # Secrets' names come one namespace at a time, so only namespaces in trouble are asked


async def listing(
    source: Source,
    kind: ApiKind,
    namespace: str,
    labels: str = "",
    fields: str = "",
    keep: Callable[[Raw], Raw] = redacted_object,
) -> tuple[list[Raw], Sequence[str]]:
    """Return the objects in one namespace, or in all that may be read, and those namespaces (`[""]` for all).

    The objects are redacted unless `keep` says otherwise, so that no view of them can show a secret.
    """
    if namespace and source.namespaces and namespace not in source.namespaces:
        raise InputError(f"namespace {namespace} is not among those configured: {', '.join(source.namespaces)}")
    namespaces = [""] if not kind.namespaced else [namespace] if namespace else source.namespaces or [""]
    try:
        found = [raw for name in namespaces for raw in await source.objects(kind, name, labels, fields, keep)]
        return found, namespaces
    except ForbiddenError:
        if namespaces != [""] or not kind.namespaced or not source.home:
            raise
        return await source.objects(kind, source.home, labels, fields, keep), [source.home]


async def take_snapshot(source: Source, namespace: str, alone: bool = False) -> dict[str, Any]:
    """Read every kind that the checks need. With `alone`, nothing outside the namespace is read.

    In the result, `seen` has the namespaces in which each kind was listed, and `unread` says why the others were not.
    """
    pods, namespaces = await _pods(source, namespace)
    objects, seen = list(pods or ()), {"Pod": list(namespaces)} if pods is not None else {}
    unread = {} if pods is not None else {"Pod": ABSENT}

    async def read(kind: ApiKind, *choices: Sequence[str], fields: str = "") -> list[Raw]:
        """List a kind in the first choice of namespaces that is allowed."""
        labels = _HAND_MADE if kind.name == "EndpointSlice" else ""
        allowed = [choice for choice in choices if not alone or list(choice) == [namespace]]
        if not (allowed or fields):
            unread[kind.name] = OUTSIDE
        for choice in allowed:
            try:
                found = [raw for name in choice for raw in await source.objects(kind, name, labels, fields)]
            except (BackendError, InputError) as error:
                reason = _reason(error)
                if choice is not allowed[-1] and reason == FORBIDDEN:
                    continue
                if not fields:
                    unread[kind.name] = reason
                return []
            if not fields:
                seen[kind.name] = list(choice)
            return found
        return []

    def choices_for(kind: ApiKind) -> list[Sequence[str]]:
        if not kind.namespaced:
            return [[""]]
        if kind.name == "Secret" and namespaces == [""] and not source.recorded:
            waiting = {
                resource.namespace
                for resource in map(Resource, objects)
                if not (is_ready(resource) or is_finished(resource))
            }
            return [sorted(waiting)[:MOST_SECRET_LISTS]]
        return [[""], namespaces] if kind.name in NEIGHBOURS and not source.namespaces else [namespaces]

    kinds = [kind for kind in BUILT_IN.values() if kind.name != "Pod"]
    try:
        kinds += await source.add_ons()
    except BackendError as error:
        unread["CustomResourceDefinition"] = _reason(error)
    reads = [read(kind, *choices_for(kind)) for kind in kinds]
    if not {"", "default"} & set(namespaces):  # which is where the events of nodes are kept
        reads.append(read(BUILT_IN["Event"], ["default"], fields="involvedObject.kind=Node"))
    if not {"", DNS_NAMESPACE} & set(namespaces) and not source.namespaces:
        named = f"metadata.name={DNS_SERVER}"
        reads += (read(BUILT_IN[kind], [DNS_NAMESPACE], fields=named) for kind in ("ConfigMap", "Deployment"))
    objects += (resource for found in await asyncio.gather(*reads) for resource in found)
    return {
        "time": source.now(),
        "namespaces": list(namespaces),
        # As rows, since a key named "Secret" would have its value redacted.
        "seen": [[kind, *where] for kind, where in sorted(seen.items())],
        "unread": [list(row) for row in sorted(unread.items())],
        "objects": _without_unused_roles(objects, namespaces),
    }


def _without_unused_roles(objects: list[Raw], namespaces: Sequence[str]) -> list[Raw]:
    """Drop ClusterRoles and their bindings, which are many, unless a service account here holds them."""
    inside = (lambda _: True) if "" in namespaces else set(namespaces).__contains__
    resources = [
        resource
        for resource in map(Resource, objects)
        if resource.kind != "ClusterRoleBinding"
        or any(
            subject.text("name").startswith(("system:serviceaccounts", "system:authenticated"))
            or (subject.text("kind") == "ServiceAccount" and inside(subject.text("namespace")))
            for subject in resource.each("subjects")
        )
    ]
    bound = {resource.text("roleRef.name") for resource in resources if resource.kind.endswith("RoleBinding")}
    return [resource.raw for resource in resources if resource.kind != "ClusterRole" or resource.name in bound]


def _reason(error: Exception) -> str:
    return FORBIDDEN if isinstance(error, ForbiddenError) else ABSENT if isinstance(error, AbsentError) else str(error)


async def _pods(source: Source, namespace: str) -> tuple[list[Raw] | None, Sequence[str]]:
    """List the pods. This comes first: if they cannot be read, nothing else is worth asking for."""
    try:
        return await listing(source, BUILT_IN["Pod"], namespace, keep=Thinner())
    except AbsentError:
        if not source.recorded:
            raise
        return None, [namespace]

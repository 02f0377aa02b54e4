"""A cluster's part of the topology: its entities, their aliases and their relations."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rootcall.packs.kubernetes.addresses import resolved
from rootcall.packs.kubernetes.changes import shared_settings
from rootcall.packs.kubernetes.checks.context import Context
from rootcall.packs.kubernetes.checks.databases import technology_of
from rootcall.packs.kubernetes.checks.dns import dns_server
from rootcall.packs.kubernetes.checks.rights import account_of
from rootcall.packs.kubernetes.checks.routes import ROUTES, routes_of
from rootcall.packs.kubernetes.checks.volumes import claims_of
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.pod_logs import ErrorKind, PodLogLine
from rootcall.plugin import Citation, Edge, Entity, Relation, Subject
from rootcall.sdk.signals import same_entity

LAST_LINES = 200  # of a log, that are searched for the Services that it names
_HOST_AND_PORT = re.compile(r"(?<![\w.-])([a-z][a-z0-9.-]{0,200}):(\d{2,5})\b")
MOST_PODS = 50  # of one workload that are listed by name; the names of the others still begin with the workload's
# These are on the map only if the signal names them. There are many, and their names are ordinary words.
_WHEN_ASKED = (
    "ServiceAccount",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "NetworkPolicy",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "PersistentVolume",
)


@dataclass(frozen=True)
class Names:
    """Names workloads where only a string fits, as in a log line. Workloads that share a name are qualified."""

    cluster: Cluster
    among_several: bool

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(workload.name for workload in self.cluster.workloads)

    def of(self, resource: Resource) -> str:
        if resource not in self.cluster.workloads or not (self.among_several or self._counts[resource.name] > 1):
            return resource.name
        return qualified(self.cluster.subject(resource), self.among_several)


def qualified(subject: Subject, among_several: bool) -> str:
    name = f"{subject.name}.{subject.namespace}"
    return f"{subject.cluster}/{name}" if among_several else name


def entities_of(context: Context, names: Names, evidence: str) -> Iterator[Entity]:
    """Yield the cluster's entities. A Service, HPA or service account of one workload becomes an alias of it."""
    cluster = context.cluster

    def entity(part: Resource, aliases: tuple[str, ...], technology: str | None, *, checked: bool) -> Entity:
        cited = Citation(evidence=evidence, quote=part.quote("metadata.name"))
        subject = cluster.subject(part)
        return Entity(subject=subject, aliases=aliases, technology=technology, checked=checked, evidence=cited)

    owners = _sole_owners(cluster)
    aliases: dict[Resource, list[str]] = {
        workload: [qualified(cluster.subject(workload), names.among_several)] for workload in cluster.workloads
    }
    for part, owner in owners.items():
        aliases[owner] += _names_of(part)
    for workload, own in aliases.items():
        pods = cluster.pods(workload)[:MOST_PODS]
        own += (child.name for child in (*pods, *cluster.children(workload, "Job")))
        if not cluster.sample_pod(workload).template.get("spec.hostNetwork"):  # or else its address is its node's
            own += (pod.text("status.podIP") for pod in cluster.live_pods(workload)[:MOST_PODS])
        own += [workload.labels.get("component", "")] if workload.owner and workload.owner[0] == "Node" else []
        known = tuple(dict.fromkeys(name for name in own if name and name != workload.name))
        yield entity(workload, known, technology_of(context, workload), checked=True)
    asked = [part for part in cluster.all(*_WHEN_ASKED) if part.name in context.asked and part.name != "default"]
    for part in (*cluster.all("Node", "Service", "PersistentVolumeClaim", *ROUTES), *asked):
        if part not in owners:
            yield entity(part, tuple(_names_of(part)[1:]), None, checked=_is_checked(context, part))


def _is_checked(context: Context, part: Resource) -> bool:
    """Return whether the checks can vouch for an object.

    They cannot for a Service with no selector or a pending claim, nor for the nodes when the namespace has no
    workloads.
    """
    if part.kind == "Node":
        return bool(context.cluster.workloads) or "" in context.cluster.namespaces or part.name in context.asked
    if part.kind == "PersistentVolumeClaim":
        return part.text("status.phase") != "Pending"
    return part.kind != "Service" or bool(part.get("spec.selector"))


def _sole_owners(cluster: Cluster) -> dict[Resource, Resource]:
    users: dict[Resource, list[Resource]] = {service: cluster.backends(service) for service in cluster.all("Service")}
    for scaler in cluster.all("HorizontalPodAutoscaler"):
        target = cluster.find(
            scaler.text("spec.scaleTargetRef.kind"), scaler.namespace, scaler.text("spec.scaleTargetRef.name")
        )
        users[scaler] = [target] if target and target in cluster.workloads else []
    for workload in cluster.workloads:
        if (account := account_of(cluster, workload)).name != "default" and cluster.find(*account.key):
            users.setdefault(account, []).append(workload)
    return {part: workloads[0] for part, workloads in users.items() if len(workloads) == 1}


def _names_of(part: Resource) -> list[str]:
    """Return the names that an object goes by, its own first."""
    others: list[str] = []
    if part.kind == "Service":
        others = [f"{part.name}.{part.namespace}", part.text("spec.clusterIP")]
    elif part.kind == "Node":
        others = [address.text("address") for address in part.each("status.addresses")]
    elif part.kind == "PersistentVolumeClaim":
        others = [part.text("spec.volumeName")]
    elif part.kind in ROUTES:
        others = [*(rule.text("host") for rule in part.each("spec.rules")), *part.texts("spec.hostnames")]
    return [part.name, *(name for name in dict.fromkeys(others) if name not in ("", "None", part.name))]


def relations_of(context: Context, evidence: str) -> Iterator[Edge]:
    """Yield each relation once. `evidence` is the id of the snapshot."""
    cluster, seen = context.cluster, set()
    for source, relation, target, quote in _related(context):
        ends = cluster.subject(source), target if isinstance(target, Subject) else cluster.subject(target)
        if (ends, relation) not in seen and not same_entity(*ends):
            seen.add((ends, relation))
            cited = Citation(evidence=evidence, quote=quote) if isinstance(quote, str) else quote
            yield Edge(source=ends[0], relation=relation, target=ends[1], evidence=cited if cited.quote else None)


def _mentioned(context: Context, workload: Resource) -> dict[Resource, PodLogLine]:
    """Return the Services whose name and port a workload logs. Its settings may be in a Secret, or in its code."""
    found: dict[Resource, PodLogLine] = {}
    for entry in context.logs.get(workload, ())[-LAST_LINES:]:
        for host, port in () if entry.record.access else _HOST_AND_PORT.findall(entry.words):
            service, _ = resolved(context.cluster, host, workload.namespace)
            if service and port in (offered.text("port") for offered in service.each("spec.ports")):
                found[service] = entry
    return found


def _related(context: Context) -> Iterator[tuple[Resource, Relation, Resource | Subject, str | Citation]]:
    cluster, resolver = context.cluster, dns_server(context)
    for workload, addresses in context.addresses.items():
        for address in addresses:
            if address.service:
                callees = cluster.backends(address.service) or [address.service]
                yield from ((workload, Relation.CALLS, callee, address.quote) for callee in callees)
            elif address.setting and address.namespace is None and not (address.local or address.in_file):
                yield workload, Relation.CALLS, Subject(kind="External", name=address.host), address.quote
        for service, entry in _mentioned(context, workload).items():
            yield from ((workload, Relation.CALLS, callee, entry.citation) for callee in cluster.backends(service))
        if resolver and resolver in cluster.workloads and context.failing(workload, ErrorKind.DNS):
            yield workload, Relation.CALLS, resolver, ""
        for name, pod in {pod.text("spec.nodeName"): pod for pod in cluster.live_pods(workload)}.items():
            if node := cluster.find("Node", "", name):
                yield workload, Relation.RUNS_ON, node, pod.quote("spec.nodeName")
        for pod in cluster.live_pods(workload):
            for name in claims_of(pod):
                if claim := cluster.find("PersistentVolumeClaim", pod.namespace, name):
                    yield workload, Relation.USES, claim, claim.quote("metadata.name")
    for settings, users in shared_settings(cluster).items():
        yield from ((workload, Relation.USES, settings, settings.quote("metadata.name")) for workload in users)
    for service in cluster.all("Service"):
        if len(backends := cluster.backends(service)) > 1:
            yield from ((service, Relation.USES, backend, service.quote("spec.selector")) for backend in backends)
    for route in cluster.all(*ROUTES):
        for service in routes_of(context, route):
            callees = cluster.backends(service) or [service]
            yield from ((route, Relation.CALLS, callee, service.quote("metadata.name")) for callee in callees)

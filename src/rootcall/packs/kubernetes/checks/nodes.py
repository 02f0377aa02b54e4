"""Nodes and the control plane. What is wrong with a node accounts for the pods on it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, squashed
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS, Cluster
from rootcall.packs.kubernetes.objects import Resource, is_finished, is_ready, named
from rootcall.packs.kubernetes.pod_logs import ErrorKind, PodLogLine
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import clock, span

CONTROLLER_SECONDS = 60  # a working controller notices an edit at once
SETTLED_SECONDS = 20  # after its pods start, calls to a Service may still fail for ordinary reasons
FEWEST_FAILURES = 5
_ROLES = ("control-plane", "master")
_PRESSURES = {
    "DiskPressure": "disk_pressure",
    "MemoryPressure": "memory_pressure",
    "PIDPressure": "capacity",
    "NetworkUnavailable": "node_not_ready",
}
_UNHEALTHY = re.compile("Pressure|Unavailable|Unhealthy|Problem|Deadlock|Read[oO]nly|Corrupt|Frequent")
_DIALLED = re.compile(r"(\d+\.\d+\.\d+\.\d+):(\d+)")


def is_control_plane(node: Resource) -> bool:
    labelled = any(f"node-role.kubernetes.io/{role}" in node.labels for role in _ROLES)
    return labelled or node.labels.get("kubernetes.io/role") in _ROLES


def control_plane(cluster: Cluster, part: str) -> Resource:
    """Return the node that runs a part of the control plane or, if that is not one known node, the part itself."""
    nodes = [node for node in cluster.all("Node") if is_control_plane(node)]
    return nodes[0] if len(nodes) == 1 else named("ControlPlane", "", part)


def node_problems(node: Resource) -> list[str]:
    """Return a node's unhealthy conditions, including those from a node problem detector."""
    raised = (
        condition.text("type") for condition in node.each("status.conditions") if condition.text("status") == "True"
    )
    return ([] if is_ready(node) else ["not ready"]) + [name for name in raised if _UNHEALTHY.search(name)]


def node_fault(context: Context, node: Resource) -> Fault | None:
    ready = node.condition("Ready")
    if ready.text("status") in ("Unknown", "False"):
        runtime = Message.of(ready).search(r"container runtime (?:is down|status check)|PLEG is not healthy")
        silent = ready.text("status") == "Unknown"
        cause = "kubelet_down" if silent else "container_runtime_down" if runtime else "node_not_ready"
        condition, state = ready, "has not been ready"
    elif name := next((name for name in _PRESSURES if node.condition(name).text("status") == "True"), None):
        cause, condition, state = _PRESSURES[name], node.condition(name), f"has had {name}"
    else:
        return None
    message = Message.of(condition)
    text = f"Node {node.name} {state}" + (f" since {clock(message.time)}" if message.time else " lately")
    return Fault(
        node,
        cause,
        f"{text}: {message}." if message.text else f"{text}.",
        (message.quote or condition.quote("type"),),
        since=message.time,
    )


def check_nodes(context: Context) -> Verdicts:
    cluster = context.cluster
    hosted: dict[str, dict[Resource, None]] = defaultdict(dict)
    for pod in cluster.all("Pod"):
        if not is_finished(pod) or pod.text("status.reason") == "Evicted":
            hosted[pod.text("spec.nodeName")][cluster.workload_of(pod)] = None
    for node in cluster.all("Node"):
        if not (fault := node_fault(context, node)):
            continue
        if (
            hosted[node.name]
            or node.name in context.asked
            or ("" in cluster.namespaces and cluster.is_recent(fault.since))
        ):
            yield Fault(
                node, fault.cause, fault.text, fault.quotes, since=fault.since, explains=list(hosted[node.name])
            )
        else:
            yield Cleared(node, f"{fault.text} Nothing here runs on it.")


def check_controllers(context: Context) -> Iterator[Fault]:
    cluster = context.cluster
    ignored = [
        resource
        for resource in cluster.all("Deployment", "StatefulSet", "DaemonSet")
        if resource.count("metadata.generation") > resource.count("status.observedGeneration")
        and resource.get("status") is not None
        and (resource.last_edit or resource.count("metadata.generation") == 1)
        and not cluster.is_recent(resource.changed, CONTROLLER_SECONDS)
    ]
    if ignored:
        first = min(ignored, key=lambda resource: resource.changed)
        text = f"No controller has acted on {first} in the {span(cluster.now - first.changed)} since it was changed."
        quotes = (first.quote("metadata.name"), first.quote("metadata.generation"))
        host = control_plane(cluster, "kube-controller-manager")
        yield Fault(host, "controllers_down", text, quotes, first.changed, explains=ignored)


def working_parts(context: Context, faults: Sequence[Fault]) -> Iterator[tuple[Resource, str, tuple[str, ...]]]:
    """Return the parts of the control plane that are seen to work, each with the reason and its quotes.

    Their metrics are often not scraped at all, which looks to an alert like their being down.
    """
    cluster, causes = context.cluster, {fault.cause for fault in faults}
    fresh = [
        pod
        for pod in cluster.all("Pod")
        if pod.owner and pod.owner[0] != "Node" and cluster.is_recent(pod.created, ACTIVE_SECONDS)
    ]
    placed = [
        pod
        for pod in fresh
        if pod.condition("PodScheduled").text("status") == "True"
        and pod.text("spec.schedulerName") in ("", "default-scheduler")
    ]
    for part, cause, pods, did in (
        ("kube-scheduler", "scheduler_down", placed, "placed"),
        ("kube-controller-manager", "controllers_down", fresh, "created"),
    ):
        own = [pod for pod in cluster.all("Pod") if pod.labels.get("component") == part]
        if cause in causes or not all(map(is_ready, own)) or not (own or squashed(part) in squashed(context.question)):
            continue
        newest = max(pods, key=lambda pod: pod.created, default=None)
        signs = [f"its pod {pod.name} is ready" for pod in own[:1]]
        signs += [f"it {did} {newest.name} {span(cluster.now - newest.created)} ago"] if newest else []
        if signs:
            quotes = tuple(pod.quote("metadata.name") for pod in (*own[:1], newest) if pod)
            yield (
                own[0] if len(own) == 1 else named("ControlPlane", "", part),
                f"{part} works: {listed(signs)}.",
                quotes,
            )


def check_service_proxy(context: Context) -> Iterator[Fault]:
    """Blame a node's service proxy when calls to healthy Services fail from that node only."""
    cluster = context.cluster
    failures: dict[str, list[tuple[Resource, Resource, PodLogLine]]] = defaultdict(list)
    for workload in context.logs:
        nodes = {pod.text("spec.nodeName") for pod in cluster.live_pods(workload)}
        for entry in (
            context.error_lines(workload, ErrorKind.REFUSED, ErrorKind.TIMEOUT, ErrorKind.SLOW_REPLY)
            if len(nodes) == 1
            else ()
        ):
            for host, port in _DIALLED.findall(entry.line.message):
                if (service := cluster.by_cluster_ip.get(host)) and _serves(context, service, port, entry.line.time):
                    failures[min(nodes)].append((workload, service, entry))
    for name, calls in failures.items():
        services = sorted({service.name for _, service, _ in calls})
        node = cluster.find("Node", "", name)
        if node and len(failures) == 1 and len(calls) >= FEWEST_FAILURES and len(services) > 1:
            text = (
                f"{plural(len(calls), 'call')} from pods on {name} failed at the cluster addresses of "
                f"{listed(services)}, whose pods are ready: {calls[-1][2].words}"
            )
            callers = list(dict.fromkeys(workload for workload, _, _ in calls))
            yield Fault(node, "service_proxy_down", text, (calls[-1][2].citation,), explains=callers, inferred=True)


def _serves(context: Context, service: Resource, port: str, time: float | None) -> bool:
    pods = [pod for workload in context.cluster.backends(service) for pod in context.cluster.live_pods(workload)]
    started = max((pod.condition("Ready").time("lastTransitionTime") or pod.created for pod in pods), default=0.0)
    offered = port in [exposed.text("port") for exposed in service.each("spec.ports")]
    return offered and bool(pods) and all(map(is_ready, pods)) and (time or 0.0) > started + SETTLED_SECONDS

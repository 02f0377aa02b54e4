"""One line for an object of any kind, and whether it looks unwell."""

from collections import Counter
from collections.abc import Callable, Sequence

from rootcall.packs.kubernetes.objects import Resource, event_count, event_time, is_ready, pairs, restarts, statuses
from rootcall.sdk.text import shortened
from rootcall.sdk.times import clock, span

# A condition of one of these types is bad news when it is false; one of the others, when it is true.
_SHOULD_HOLD = ("Ready", "Available", "Progressing", "Healthy", "Synced", "Accepted", "Programmed", "ScalingActive")
_SHOULD_NOT = ("Failed", "Degraded", "Stalled", "ReplicaFailure", "DiskPressure", "MemoryPressure", "PIDPressure")
_BAD_PHASES = ("Pending", "Failed", "Lost", "Unknown", "Degraded", "Missing", "OutOfSync")


def trouble(resource: Resource) -> str:
    """Return what looks wrong with an object, or an empty string."""
    if resource.kind == "Event":
        return "" if resource.text("type") == "Normal" else resource.text("type")
    if resource.kind == "Pod":
        if is_ready(resource) or resource.text("status.phase") == "Succeeded":
            return ""
        waits = (
            status.text("state.waiting.reason") or status.text("state.terminated.reason")
            for status in statuses(resource)
        )
        reasons = [
            resource.text("status.reason"),
            *(why for why in waits if why != "Completed"),
            resource.condition("PodScheduled").text("reason"),
        ]
        return next(filter(None, reasons), "NotReady")
    for condition in resource.each("status.conditions"):
        name, holds = condition.text("type"), condition.text("status") == "True"
        if name in (_SHOULD_NOT if holds else _SHOULD_HOLD):
            why = shortened(condition.text("message") or condition.text("reason"), 120)
            return f"{name}={condition.text('status')} {why}".strip()
    if (counts := _replicas(resource)) and counts[0] < counts[1]:
        return "NotReady"
    phases = (resource.text(path) for path in ("status.phase", "status.health.status", "status.sync.status"))
    return next((phase for phase in phases if phase in _BAD_PHASES), "")


def _replicas(workload: Resource) -> tuple[int, int] | None:
    if workload.kind == "DaemonSet":
        return workload.count("status.numberReady"), workload.count("status.desiredNumberScheduled")
    scalable = workload.kind in ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")
    return (workload.count("status.readyReplicas"), workload.count("spec.replicas", 1)) if scalable else None


def _pod(pod: Resource) -> str:
    ended = next(filter(None, (status.text("lastState.terminated.reason") for status in statuses(pod))), "")
    again = f" restarts={restarts(pod)}" + (f" last={ended}" if ended else "") if restarts(pod) else ""
    return f"{pod.text('status.phase')}{again} node={pod.text('spec.nodeName') or '-'}"


def _service(service: Resource) -> str:
    ports = (
        f"{port.text('port')}>{port.text('targetPort')}/{port.text('protocol')}" for port in service.each("spec.ports")
    )
    selector = pairs(service.mapping("spec.selector"))
    return f"{service.text('spec.type')} {service.text('spec.clusterIP')} {','.join(ports)} selector={selector}"


def _endpoints(resource: Resource) -> str:
    subsets = resource.each("subsets")
    ready, unready = (sum(len(part.each(key)) for part in subsets) for key in ("addresses", "notReadyAddresses"))
    ports = ",".join(dict.fromkeys(port.text("port") for part in subsets for port in part.each("ports")))
    return f"ready={ready}/{ready + unready}" + (f" ports={ports}" if ports else "")


def _slice(resource: Resource) -> str:
    ready = [endpoint.get("conditions.ready") is not False for endpoint in resource.each("endpoints")]
    return (
        f"ready={sum(ready)}/{len(ready)} ports={','.join(port.text('port') for port in resource.each('ports')) or '-'}"
    )


def _node(node: Resource) -> str:
    taints = ",".join(f"{taint.text('key')}:{taint.text('effect')}" for taint in node.each("spec.taints"))
    room = f"cpu={node.text('status.allocatable.cpu')} memory={node.text('status.allocatable.memory')}"
    return ("cordoned " if node.get("spec.unschedulable") else "") + room + (f" taints={taints}" if taints else "")


_DETAILS: dict[str, Callable[[Resource], str]] = {
    "Pod": _pod,
    "Service": _service,
    "Endpoints": _endpoints,
    "EndpointSlice": _slice,
    "Node": _node,
    "Secret": lambda resource: resource.text("type"),
    "ConfigMap": lambda resource: f"keys={','.join(resource.mapping('data'))}",
    "ResourceQuota": lambda resource: (
        f"used {pairs(resource.mapping('status.used'))} of {pairs(resource.mapping('status.hard'))}"
    ),
    "HorizontalPodAutoscaler": lambda resource: (
        f"replicas={resource.count('status.currentReplicas')} max={resource.count('spec.maxReplicas')}"
    ),
    "PodDisruptionBudget": lambda resource: f"allowed={resource.count('status.disruptionsAllowed')}",
    "CronJob": lambda resource: (
        f"{resource.text('spec.schedule')} last={resource.text('status.lastScheduleTime') or '-'}"
    ),
}


def summary(resource: Resource, now: float) -> str:
    if resource.kind == "Event":
        about = f"{resource.text('involvedObject.kind')}/{resource.text('involvedObject.name')}"
        message = " ".join(resource.text("message").split())
        what = f"{resource.text('type')} {resource.text('reason')} x{event_count(resource)}"
        return f"{clock(event_time(resource))} {what} {about}: {message}"
    details = _DETAILS[resource.kind](resource) if resource.kind in _DETAILS else resource.text("status.phase")
    if counts := _replicas(resource):
        images = ",".join(container.text("image") for container in resource.template.each("spec.containers"))
        details = f"ready={counts[0]}/{counts[1]} {images}"
    name = f"{resource.namespace}/{resource.name}" if resource.namespace else resource.name
    parts = (
        name,
        (bad := trouble(resource)) and f"!{bad}",
        details,
        f"age={span(now - resource.created)}" if resource.created else "",
    )
    return " ".join(filter(None, parts))


def listing_lines(found: Sequence[Resource], plural: str, now: float) -> list[str]:
    """Return a line of counts, then one for each object, the unhealthy first. Events go by time, others by name."""
    bad = {resource: trouble(resource) for resource in found}
    order = sorted(
        found,
        key=lambda resource: (
            not bad[resource],
            -event_time(resource) if resource.kind == "Event" else -restarts(resource),
            resource.key,
        ),
    )
    counts = Counter(why.partition(" ")[0] for why in bad.values() if why)
    reasons = ", ".join(f"{count} {why}" for why, count in counts.most_common(6))
    return [
        f"{len(found)} {plural}; marked unhealthy: {reasons or 'none'}",
        *(summary(resource, now) for resource in order),
    ]

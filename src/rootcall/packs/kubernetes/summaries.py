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


def trouble(one: Resource) -> str:
    """Return what looks wrong with an object, or an empty string."""
    if one.kind == "Event":
        return "" if one.text("type") == "Normal" else one.text("type")
    if one.kind == "Pod":
        if is_ready(one) or one.text("status.phase") == "Succeeded":
            return ""
        waits = (
            status.text("state.waiting.reason") or status.text("state.terminated.reason") for status in statuses(one)
        )
        reasons = [
            one.text("status.reason"),
            *(why for why in waits if why != "Completed"),
            one.condition("PodScheduled").text("reason"),
        ]
        return next(filter(None, reasons), "NotReady")
    for condition in one.each("status.conditions"):
        name, holds = condition.text("type"), condition.text("status") == "True"
        if name in (_SHOULD_NOT if holds else _SHOULD_HOLD):
            why = shortened(condition.text("message") or condition.text("reason"), 120)
            return f"{name}={condition.text('status')} {why}".strip()
    if (counts := _replicas(one)) and counts[0] < counts[1]:
        return "NotReady"
    phases = (one.text(path) for path in ("status.phase", "status.health.status", "status.sync.status"))
    return next((phase for phase in phases if phase in _BAD_PHASES), "")


def _replicas(one: Resource) -> tuple[int, int] | None:
    if one.kind == "DaemonSet":
        return one.count("status.numberReady"), one.count("status.desiredNumberScheduled")
    scalable = one.kind in ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")
    return (one.count("status.readyReplicas"), one.count("spec.replicas", 1)) if scalable else None


def _pod(one: Resource) -> str:
    ended = next(filter(None, (status.text("lastState.terminated.reason") for status in statuses(one))), "")
    again = f" restarts={restarts(one)}" + (f" last={ended}" if ended else "") if restarts(one) else ""
    return f"{one.text('status.phase')}{again} node={one.text('spec.nodeName') or '-'}"


def _service(one: Resource) -> str:
    ports = (
        f"{port.text('port')}>{port.text('targetPort')}/{port.text('protocol')}" for port in one.each("spec.ports")
    )
    selector = pairs(one.mapping("spec.selector"))
    return f"{one.text('spec.type')} {one.text('spec.clusterIP')} {','.join(ports)} selector={selector}"


def _endpoints(one: Resource) -> str:
    subsets = one.each("subsets")
    ready, unready = (sum(len(part.each(key)) for part in subsets) for key in ("addresses", "notReadyAddresses"))
    ports = ",".join(dict.fromkeys(port.text("port") for part in subsets for port in part.each("ports")))
    return f"ready={ready}/{ready + unready}" + (f" ports={ports}" if ports else "")


def _slice(one: Resource) -> str:
    ready = [endpoint.get("conditions.ready") is not False for endpoint in one.each("endpoints")]
    return f"ready={sum(ready)}/{len(ready)} ports={','.join(port.text('port') for port in one.each('ports')) or '-'}"


def _node(one: Resource) -> str:
    taints = ",".join(f"{taint.text('key')}:{taint.text('effect')}" for taint in one.each("spec.taints"))
    room = f"cpu={one.text('status.allocatable.cpu')} memory={one.text('status.allocatable.memory')}"
    return ("cordoned " if one.get("spec.unschedulable") else "") + room + (f" taints={taints}" if taints else "")


_DETAILS: dict[str, Callable[[Resource], str]] = {
    "Pod": _pod,
    "Service": _service,
    "Endpoints": _endpoints,
    "EndpointSlice": _slice,
    "Node": _node,
    "Secret": lambda one: one.text("type"),
    "ConfigMap": lambda one: f"keys={','.join(one.mapping('data'))}",
    "ResourceQuota": lambda one: f"used {pairs(one.mapping('status.used'))} of {pairs(one.mapping('status.hard'))}",
    "HorizontalPodAutoscaler": lambda one: (
        f"replicas={one.count('status.currentReplicas')} max={one.count('spec.maxReplicas')}"
    ),
    "PodDisruptionBudget": lambda one: f"allowed={one.count('status.disruptionsAllowed')}",
    "CronJob": lambda one: f"{one.text('spec.schedule')} last={one.text('status.lastScheduleTime') or '-'}",
}


def summary(one: Resource, now: float) -> str:
    if one.kind == "Event":
        about = f"{one.text('involvedObject.kind')}/{one.text('involvedObject.name')}"
        said = " ".join(one.text("message").split())
        return f"{clock(event_time(one))} {one.text('type')} {one.text('reason')} x{event_count(one)} {about}: {said}"
    details = _DETAILS[one.kind](one) if one.kind in _DETAILS else one.text("status.phase")
    if counts := _replicas(one):
        images = ",".join(container.text("image") for container in one.template.each("spec.containers"))
        details = f"ready={counts[0]}/{counts[1]} {images}"
    name = f"{one.namespace}/{one.name}" if one.namespace else one.name
    parts = (
        name,
        (bad := trouble(one)) and f"!{bad}",
        details,
        f"age={span(now - one.created)}" if one.created else "",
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

"""One line for an object of any kind, and whether it looks unwell."""

from collections import Counter
from collections.abc import Callable, Sequence

from rootcall.packs.kubernetes.objects import (
    Fields,
    Resource,
    event_count,
    event_time,
    is_ready,
    pairs,
    restarts,
    statuses,
)
from rootcall.sdk.text import shortened
from rootcall.sdk.times import clock, iso, span

# A condition of one of these types is bad news when it is false; one of the others, when it is true.
_SHOULD_HOLD = ("Ready", "Available", "Progressing", "Healthy", "Synced", "Accepted", "Programmed", "ScalingActive")
_SHOULD_NOT = ("Failed", "Degraded", "Stalled", "ReplicaFailure", "DiskPressure", "MemoryPressure", "PIDPressure")
_OF_HEALTHY_POD = ("PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady")
_BAD_PHASES = ("Pending", "Failed", "Lost", "Unknown", "Degraded", "Missing", "OutOfSync")


def trouble(resource: Resource) -> str:
    """Return what looks wrong with an object, or an empty string."""
    if resource.kind == "Event":
        return "" if resource.text("type") == "Normal" else resource.text("type")
    if resource.get("metadata.deletionTimestamp"):
        return "Terminating"
    if resource.kind == "Pod":
        if is_ready(resource) or resource.text("status.phase") == "Succeeded":
            return ""
        waits = (
            status.text("state.waiting.reason") or status.text("state.terminated.reason")
            for status in statuses(resource)
        )
        reasons = [
            resource.text("status.reason"),
            *(why for why in waits if why not in ("Completed", "PodInitializing")),
            _initialising(resource),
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


def _initialising(pod: Resource) -> str:
    """Return how far a pod has got with its init containers, if one of them still holds up the rest."""
    inits = pod.each("status.initContainerStatuses")
    waiting = [status for status in inits if not (status.get("ready") or status.get("state.terminated"))]
    return f"Init:{len(inits) - len(waiting)}/{len(inits)} {waiting[0].text('name')}" if waiting else ""


def _replicas(workload: Resource) -> tuple[int, int] | None:
    if workload.kind == "DaemonSet":
        return workload.count("status.numberReady"), workload.count("status.desiredNumberScheduled")
    scalable = workload.kind in ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")
    return (workload.count("status.readyReplicas"), workload.count("spec.replicas", 1)) if scalable else None


def _pod(pod: Resource) -> str:
    ended = next(filter(None, (status.text("lastState.terminated.reason") for status in statuses(pod))), "")
    again = f" restarts={restarts(pod)}" + (f" last={ended}" if ended else "") if restarts(pod) else ""
    own = pod.each("status.containerStatuses")
    # In a Job's pod, one container that has ended beside one that runs is why the Job does not complete.
    over = [status.text("name") for status in own if status.get("state.terminated")]
    mixed = f" ended={','.join(over)}" if 0 < len(over) < len(own) else ""
    return f"{pod.text('status.phase')}{again}{mixed} node={pod.text('spec.nodeName') or '-'}"


def _job(job: Resource) -> str:
    ended = (name for name in ("Complete", "Failed") if job.condition(name).text("status") == "True")
    waits = "Suspended" if job.get("spec.suspend") else "Running" if job.count("status.active") else "Pending"
    parts = [next(ended, waits), f"succeeded={job.count('status.succeeded')}/{job.count('spec.completions', 1)}"]
    parts += [f"{name}={count}" for name in ("active", "failed") if (count := job.count(f"status.{name}"))]
    started, finished = job.time("status.startTime"), job.time("status.completionTime")
    if started:
        parts.append(f"took={span(finished - started)}" if finished else f"started={iso(started)}")
    return " ".join([*parts, _set(job, deadline="spec.activeDeadlineSeconds")]).strip()


def _cron_job(cron: Resource) -> str:
    state = "Suspended " if cron.get("spec.suspend") else ""
    runs = f"active={len(cron.each('status.active'))} last={cron.text('status.lastScheduleTime') or '-'}"
    return f"{state}{cron.text('spec.schedule')} {runs} {_set(cron, succeeded='status.lastSuccessfulTime')}".strip()


def _volume(resource: Resource) -> str:
    fields = {
        "class": "spec.storageClassName",
        "requests": "spec.resources.requests.storage",
        "capacity": "spec.capacity.storage",
        "volume": "spec.volumeName",
        "claim": "spec.claimRef.name",
    }
    return f"{resource.text('status.phase')} {','.join(resource.texts('spec.accessModes'))} {_set(resource, **fields)}"


def _class(resource: Resource) -> str:
    marks = resource.mapping("metadata.annotations").items()
    default = any(key.endswith("/is-default-class") and value == "true" for key, value in marks)
    own = _set(resource, provisioner="provisioner", binding="volumeBindingMode", controller="spec.controller")
    return f"(default) {own}" if default else own


def _ingress(ingress: Resource) -> str:
    hosts = ",".join(rule.text("host") or "*" for rule in ingress.each("spec.rules")) or "*"
    addresses = (entry.text("ip") or entry.text("hostname") for entry in ingress.each("status.loadBalancer.ingress"))
    return f"class={ingress.text('spec.ingressClassName') or '-'} hosts={hosts} address={','.join(addresses) or '-'}"


def _set(resource: Resource, **paths: str) -> str:
    """Return `name=value` for each of these fields that is set."""
    return " ".join(f"{name}={value}" for name, path in paths.items() if (value := resource.text(path)))


def _deletion(resource: Resource) -> str:
    if not (due := resource.text("metadata.deletionTimestamp")):
        return ""
    finalizers = [*resource.texts("metadata.finalizers"), *resource.texts("spec.finalizers")]
    return f"deletionTimestamp={due} finalizers={','.join(finalizers) or '-'}"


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
    "Job": _job,
    "CronJob": _cron_job,
    "PersistentVolumeClaim": _volume,
    "PersistentVolume": _volume,
    "StorageClass": _class,
    "IngressClass": _class,
    "Ingress": _ingress,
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
        _deletion(resource),
        details.removeprefix(f"{bad} ") if bad else details,
        f"age={span(now - resource.created)}" if resource.created else "",
    )
    return " ".join(filter(None, parts))


def is_as_expected(condition: Fields) -> bool:
    """Return whether a condition says that all is well, so that its reason and its times add nothing."""
    name, status = condition.text("type"), condition.text("status")
    if name in (*_SHOULD_NOT, "NetworkUnavailable"):
        return status == "False"
    return status == "True" and name in (*_SHOULD_HOLD, *_OF_HEALTHY_POD)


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

"""Rebuilds objects from `kubectl describe`, with the fields that the checks read."""

import re
from collections.abc import Callable

from rootcall.packs.bundle.kubectl.outline import Ago, Entry, age, pruned, written_time
from rootcall.packs.bundle.kubectl.pods import Raw, pod_of, spec_of

_SEEN = re.compile(r"(\S+)(?: \(x(\d{1,9}) over (\S+)\))?")
_TAINT = re.compile(r"([^=:]+)(?:=([^:]*))?:(\w+)")
_MODES = {"RWO": "ReadWriteOnce", "ROX": "ReadOnlyMany", "RWX": "ReadWriteMany", "RWOP": "ReadWriteOncePod"}
_JOB_FAILURES = ("BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy")


def event_of(row: dict[str, str], kind: str, namespace: str, name: str) -> Raw | None:
    """Return the event in a row of `describe`'s table, or of `kubectl get events`."""
    seen = _SEEN.match(row.get("age") or row.get("last seen") or "")
    if not (seen and kind and name and row.get("type") in ("Normal", "Warning")):
        return None
    last = age(seen[1]) or Ago(0.0)
    return pruned(
        kind="Event",
        metadata=pruned(namespace=namespace),
        involvedObject=pruned(kind=kind, namespace=namespace, name=name),
        type=row["type"],
        reason=row.get("reason"),
        message=row.get("message"),
        source=pruned(component=(row.get("from") or row.get("source") or "").partition(",")[0]),
        count=int(seen[2] or 1),
        firstTimestamp=age(seen[3] or row.get("first seen") or "") or last,
        lastTimestamp=last,
    )


def objects_of(described: Entry) -> list[Raw] | None:
    """Return an object and then its events, or None if it is of a kind that is not read."""
    known = (kind for kind, (marks, _) in _KINDS.items() if all(described[mark] for mark in marks))
    if not ((kind := next(known, None)) and (name := described["Name"].value)):
        return None
    namespace = "" if kind == "Node" else described["Namespace"].value
    events = [event for row in described["Events"].rows if (event := event_of(row, kind, namespace, name))]
    made = _KINDS[kind][1](described)
    owner, _, owner_name = described["Controlled By"].value.partition("/")
    notes = (line.partition(": ") for line in described["Annotations"].lines)
    metadata = pruned(
        name=name,
        namespace=namespace,
        labels=described["Labels"].pairs,
        annotations={key: value for key, _, value in notes if value and re.fullmatch(r"[\w.-]+/[\w.-]+", key)},
        creationTimestamp=described["CreationTimestamp"].time
        or (described["Start Time"].time if kind == "Job" else None),
        ownerReferences=[{"kind": owner, "name": owner_name, "controller": True}] if owner_name else None,
    )
    return [made | {"kind": kind, "metadata": metadata | made.get("metadata", {})}, *events]


def _conditions(described: Entry) -> list[Raw]:
    return [
        pruned(
            type=row.get("type"),
            status=row.get("status"),
            reason=row.get("reason"),
            message=row.get("message"),
            lastHeartbeatTime=written_time(row.get("lastheartbeattime", "")),
            lastTransitionTime=written_time(row.get("lasttransitiontime", "")),
        )
        for row in described["Conditions"].rows
    ]


def _template(described: Entry) -> Raw:
    template = described["Pod Template"]
    return {"metadata": {"labels": template["Labels"].pairs}, "spec": spec_of(template)}


def _workload(described: Entry, ready: int, **status: int) -> Raw:
    replicas = described["Replicas"].count("desired") if described["Replicas"] else None
    selector = pruned(matchLabels=described["Selector"].pairs)
    spec = pruned(replicas=replicas, selector=selector, template=_template(described))
    if any(condition.get("reason") == "DeploymentPaused" for condition in _conditions(described)):
        spec["paused"] = True
    return {"spec": spec, "status": pruned(readyReplicas=ready, conditions=_conditions(described), **status)}


def _deployment(described: Entry) -> Raw:
    replicas = described["Replicas"]
    return _workload(described, replicas.count("available"), updatedReplicas=replicas.count("updated"))


def _replicated(described: Entry) -> Raw:
    """kubectl counts these kinds' running pods, and not their ready ones."""
    return _workload(described, described["Pods Status"].count("Running"))


def _daemon_set(described: Entry) -> Raw:
    desired, available = (
        described[key].count()
        for key in ("Desired Number of Nodes Scheduled", "Number of Nodes Scheduled with Available Pods")
    )
    return _workload(described, available, desiredNumberScheduled=desired, numberReady=available)


def _job(described: Entry) -> Raw:
    pods = described["Pods Statuses"]
    active, succeeded, failed = pods.count("(?:Active|Running)"), pods.count("Succeeded"), pods.count("Failed")
    ending = next((row for row in described["Events"].rows if row.get("reason") in _JOB_FAILURES), {})
    limit = described["Backoff Limit"]
    conditions: list[Raw] = []
    if described["Completed At"] or succeeded >= max(described["Completions"].count(), 1):
        conditions = [{"type": "Complete", "status": "True"}]
    elif ending or (failed > limit.count() and not active and (limit or not described["Events"].rows)):
        when = age(ending.get("age", "").partition(" ")[0])
        said = pruned(reason=ending.get("reason"), message=ending.get("message"), lastTransitionTime=when)
        conditions = [{"type": "Failed", "status": "True"} | said]
    spec = pruned(
        activeDeadlineSeconds=described["Active Deadline Seconds"].count() or None,
        suspend=described["Suspend"].value.lower() == "true",
        template=_template(described),
    )
    status = pruned(active=active, succeeded=succeeded, failed=failed, startTime=described["Start Time"].time)
    return {"spec": spec, "status": status | {"conditions": conditions}}


def _cron_job(described: Entry) -> Raw:
    spec = pruned(
        schedule=described["Schedule"].value,
        concurrencyPolicy=described["Concurrency Policy"].value,
        suspend=described["Suspend"].value.lower() == "true",
        jobTemplate={"spec": {"template": _template(described)}},
    )
    return {"spec": spec, "status": pruned(lastScheduleTime=described["Last Schedule Time"].time)}


def _node(described: Entry) -> Raw:
    taints = filter(None, map(_TAINT.match, described["Taints"].lines))
    spec = pruned(
        unschedulable=described["Unschedulable"].value == "true" or None,
        taints=[pruned(key=taint[1], value=taint[2], effect=taint[3]) for taint in taints],
    )
    status = pruned(
        conditions=_conditions(described),
        capacity=described["Capacity"].mapping,
        allocatable=described["Allocatable"].mapping,
    )
    return {"spec": spec, "status": status}


def claim_of(status: str, storage_class: str, volume: str, modes: str, capacity: str) -> Raw:
    phase, _, lasts = status.partition(" (lasts ")
    spec = pruned(
        storageClassName=storage_class,
        volumeName=volume,
        accessModes=[_MODES[mode] for mode in modes.split(",") if mode in _MODES],
    )
    is_ending = phase == "Terminating"
    return {
        "metadata": pruned(deletionTimestamp=age(lasts.rstrip(")")) if is_ending else None),
        "spec": spec,
        "status": pruned(phase="Bound" if is_ending else phase, capacity=pruned(storage=capacity)),
    }


def _claim(described: Entry) -> Raw:
    claim = claim_of(
        *(described[key].value for key in ("Status", "StorageClass", "Volume", "Access Modes", "Capacity"))
    )
    claim["metadata"] |= pruned(finalizers=described["Finalizers"].value.strip("[]").split())
    return claim


def _service(described: Entry) -> Raw:
    ports: list[Raw] = []
    endpoints: list[str] = []
    for entry in described.entries:
        number = re.search(r"([\w-]+)/(\w+)$", entry.written[-80:])
        if entry.key == "Port" and number and number[1].isdecimal():
            name = entry.written.partition(" ")[0].replace("<unset>", "")
            ports.append(pruned(name=name if name != number[0] else "", port=int(number[1]), protocol=number[2]))
        elif entry.key == "TargetPort" and number and ports:
            ports[-1]["targetPort"] = int(number[1]) if number[1].isdecimal() else number[1]
        elif entry.key == "Endpoints" and entry.value:
            endpoints.append(entry.value)
            if ports and (served := re.search(r":(\d{1,5})(?:,| |$)", entry.value)):
                ports[-1]["targetPort"] = int(served[1])
    spec = pruned(
        type=described["Type"].value,
        clusterIP=described["IP"].value,
        selector=described["Selector"].pairs,
        # A port's name cannot be looked up, since kubectl may not have printed those of the pods' ports.
        ports=[port for port in ports if not isinstance(port.get("targetPort"), str)],
    )
    return {"spec": spec, "status": pruned(endpoints=endpoints)}


def _autoscaler(described: Entry) -> Raw:
    kind, _, name = described["Reference"].value.partition("/")
    spec = {"scaleTargetRef": {"kind": kind, "name": name}, "maxReplicas": described["Max replicas"].count()}
    return {"spec": spec, "status": {"conditions": _conditions(described)}}


# Each kind, the entries by which it is known, and its reader. The first that fits is taken.
_KINDS: dict[str, tuple[tuple[str, ...], Callable[[Entry], Raw]]] = {
    "Pod": (("Containers",), pod_of),
    "CronJob": (("Schedule", "Concurrency Policy"), _cron_job),
    "Job": (("Pods Statuses",), _job),
    "DaemonSet": (("Desired Number of Nodes Scheduled",), _daemon_set),
    "StatefulSet": (("Replicas", "Pods Status", "CreationTimestamp"), _replicated),
    "ReplicaSet": (("Replicas", "Pods Status"), _replicated),
    "Deployment": (("Replicas", "Selector"), _deployment),
    "Node": (("Roles", "Conditions"), _node),
    "PersistentVolumeClaim": (("Status", "Volume", "StorageClass"), _claim),
    "Service": (("Selector", "Type", "Port"), _service),
    "HorizontalPodAutoscaler": (("Reference", "Max replicas"), _autoscaler),
}

"""Rebuilds objects from the tables of `kubectl get`. They show little, and nothing is added to that."""

import re
from collections.abc import Iterator, Sequence

from rootcall.packs.bundle.formats.clusters import SCHEDULED, owner_of
from rootcall.packs.bundle.kubectl.described import claim_of, event_of
from rootcall.packs.bundle.kubectl.outline import NOTHING, Ago, Entry, age, pruned
from rootcall.packs.bundle.kubectl.pods import Raw
from rootcall.packs.kubernetes.kinds import BUILT_IN, find_kind
from rootcall.packs.kubernetes.objects import UNNAMED, Resource, wanted
from rootcall.sdk.signals import workload_of

FRESH_SECONDS = 360  # the kubelet repeats a warning that still holds within this time
RETRY_SECONDS = 1020  # and a controller tries again to create a pod within this

Row = dict[str, str]

# Each kind and the headings by which its table is known. The first that fits is taken.
_TABLES = {
    "Event": {"reason", "object", "message"},
    "Pod": {"ready", "status"},
    "DaemonSet": {"desired", "ready", "node selector"},
    "Deployment": {"ready", "up-to-date"},
    "ReplicaSet": {"desired", "current", "ready"},
    "Job": {"completions", "duration"},
    "Node": {"status", "roles"},
    "PersistentVolumeClaim": {"status", "volume", "capacity"},
    "StatefulSet": {"ready", "age"},
}
_RESTARTS = re.compile(r"(\d{1,9})(?: \((\S+) ago\))?")
_OUT_OF = re.compile(r"(\d{1,9})/(\d{1,9})")
_ENDED = (
    "Evicted",
    "ContainerStatusUnknown",
    "Shutdown",
    "NodeAffinity",
    "OutOfcpu",
    "OutOfmemory",
    "UnexpectedAdmissionError",
)
# What a pod's latest warning shows its status to be.
_WARNINGS = {
    "FailedScheduling": "Pending",
    "Back-off restarting": "CrashLoopBackOff",
    "ImagePullBackOff|ErrImage|Failed to pull": "ImagePullBackOff",
    "FailedMount|FailedAttachVolume|FailedCreatePodSandBox": "ContainerCreating",
    "Failed Error: (?:secret|configmap|couldn't find key)": "CreateContainerConfigError",
}


def objects_in(rows: Sequence[Row]) -> list[Raw] | None:
    """Return a table's objects, or None if they are of a kind that is not read."""
    kind = next((kind for kind, headings in _TABLES.items() if headings <= rows[0].keys()), None)
    prefix = rows[0].get("name", "").rpartition("/")[0].partition(".")[0]
    if kind is None or (prefix and prefix != kind.lower()):
        return None
    if kind == "Event":
        return list(filter(None, map(_event, rows)))
    found = []
    for row in rows:
        if (made := _pod(row) if kind == "Pod" else _other(kind, row)) is not None:
            name, created = row.get("name", "").rpartition("/")[2], age(row.get("age", ""))
            labels = Entry("labels", row.get("labels", "")).pairs
            metadata = pruned(name=name, namespace=row.get("namespace"), creationTimestamp=created, labels=labels)
            found.append(made | {"kind": kind, "metadata": metadata | made.get("metadata", {})})
    return found or None


def _event(row: Row) -> Raw | None:
    written, _, name = row["object"].partition("/")
    kind = find_kind(written, BUILT_IN.values())
    return event_of(row, kind.name if kind else written, row.get("namespace", ""), name)


def _other(kind: str, row: Row) -> Raw | None:
    out_of = _OUT_OF.match(row.get("ready") or row.get("completions") or "")
    if kind == "Node":
        states = row["status"].split(",")
        ready = {"type": "Ready", "status": "True" if "Ready" in states else "False"}
        return {"spec": pruned(unschedulable="SchedulingDisabled" in states or None), "status": {"conditions": [ready]}}
    if kind == "PersistentVolumeClaim":
        keys = ("status", "storageclass", "volume", "access modes", "capacity")
        return claim_of(*("" if row.get(key, "") in NOTHING else row[key] for key in keys))
    if kind in ("DaemonSet", "ReplicaSet"):
        if not (counts := _OUT_OF.fullmatch(f"{row['ready']}/{row['desired']}")):
            return None
        running, desired = map(int, counts.groups())
        if kind == "DaemonSet":
            return {"status": {"numberReady": running, "desiredNumberScheduled": desired}}
        owner = owner_of("Deployment", row.get("name", "").rpartition("/")[2].rpartition("-")[0])
        return {"metadata": owner, "spec": {"replicas": desired}, "status": {"readyReplicas": running}}
    if not out_of:
        return None
    have, want = map(int, out_of.groups())
    if kind != "Job":
        return {"spec": {"replicas": want}, "status": {"readyReplicas": have}}
    state = "Complete" if have >= want else row.get("status")
    conditions = [{"type": state, "status": "True"}] if state in ("Complete", "Failed") else []
    scheduled = SCHEDULED.fullmatch(row.get("name", "").rpartition("/")[2])
    metadata = owner_of("CronJob", scheduled[1]) if scheduled else {}
    return {"metadata": metadata, "status": {"succeeded": have, "conditions": conditions}}


def _pod(row: Row) -> Raw | None:
    if not (out_of := _OUT_OF.fullmatch(row["ready"])):
        return None
    restarted = _RESTARTS.match(row.get("restarts", ""))
    restarts, last = (int(restarted[1]), age(restarted[2] or "")) if restarted else (0, None)
    said, node = row["status"], "" if row.get("node", "") in NOTHING else row["node"]
    is_ready = out_of[1] == out_of[2] and said in ("Running", "Terminating")
    reason, is_init = said.removeprefix("Init:"), said.startswith("Init:")
    spec, status = (
        pruned(nodeName=node),
        {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]},
    )
    if said in ("Pending", "SchedulingGated"):
        placed = [{"type": "PodScheduled", "status": str(bool(node))}]
        return {"spec": spec, "status": {"phase": "Pending", "conditions": placed}}
    if said == "Completed" and not restarts:
        return {"spec": spec, "status": {"phase": "Succeeded"}}
    if said in _ENDED or (said == "Error" and not restarts):
        return {"spec": spec, "status": {"phase": "Failed", "reason": said}}
    if said in ("Running", "Terminating", "NotReady") or _OUT_OF.fullmatch(reason):
        state = {"running": pruned(startedAt=last) or {"reason": said}}
    else:
        state = {"terminated" if reason == "OOMKilled" else "waiting": {"reason": reason}}
    if is_init or ("waiting" in state and not restarts and reason != "CrashLoopBackOff"):
        status["phase"] = "Pending"
    own = {"name": UNNAMED, "image": "its image", "ready": is_ready, "restartCount": restarts, "state": state}
    spec |= {"initContainers": [{"name": UNNAMED}]} if is_init else {}
    metadata = {"deletionTimestamp": Ago(0.0)} if said == "Terminating" else {}
    return {
        "metadata": metadata,
        "spec": spec,
        "status": status | {"initContainerStatuses" if is_init else "containerStatuses": [own]},
    }


def pods_in_trouble(events: Sequence[Raw]) -> Iterator[Raw]:
    """Yield the pods whose latest warning is fresh, for a text that has events and no pods."""
    latest: dict[tuple[str, str], tuple[float, str]] = {}
    for event in events:
        about, ago = event["involvedObject"], event["lastTimestamp"].seconds
        text = f"{event.get('reason')} {event.get('message')}"
        said = next((said for pattern, said in _WARNINGS.items() if re.search(pattern, text)), "")
        is_over = event.get("reason") in ("Killing", "Scheduled")
        key = (about.get("namespace", ""), about.get("name", ""))
        if about.get("kind") == "Pod" and (said or is_over) and ago <= latest.get(key, (FRESH_SECONDS,))[0]:
            latest[key] = (ago, said)
    for (namespace, name), (_, said) in latest.items():
        if said and name:
            yield from objects_in([{"namespace": namespace, "name": name, "ready": "0/1", "status": said}]) or ()


def refused_replica_sets(events: Sequence[Raw], objects: Sequence[Raw]) -> Iterator[Raw]:
    """Yield the ReplicaSets that are not shown, though their latest event says that they cannot create a pod."""
    shown = {resource.key: resource for resource in map(Resource, objects)}
    oldest_first = sorted(events, key=lambda event: (-event["lastTimestamp"].seconds, event["type"]))
    latest = {
        (about.get("namespace", ""), about["name"]): event
        for event in oldest_first
        if (about := event["involvedObject"]).get("kind") == "ReplicaSet"
    }
    for (namespace, name), event in latest.items():
        is_refused = event.get("reason") == "FailedCreate" and event["lastTimestamp"].seconds <= RETRY_SECONDS
        deployment = shown.get(("Deployment", namespace, owner := name.rpartition("-")[0]))
        replicas, ready = (wanted(deployment), deployment.count("status.readyReplicas")) if deployment else (1, 0)
        if is_refused and ready < replicas and ("ReplicaSet", namespace, name) not in shown:
            metadata = pruned(name=name, namespace=namespace) | owner_of("Deployment", owner)
            yield {"kind": "ReplicaSet", "metadata": metadata, "spec": {"replicas": replicas}}


def add_claims(pods: Sequence[Raw], others: Sequence[Raw]) -> None:
    """Give each pod the claims that are named after it, as a StatefulSet names them."""
    by_name = {(pod["metadata"].get("namespace"), pod["metadata"]["name"]): pod for pod in pods}
    for claim in (own["metadata"] for own in others if own["kind"] == "PersistentVolumeClaim"):
        words = claim["name"].split("-")
        owners = (by_name.get((claim.get("namespace"), "-".join(words[at:]))) for at in range(1, len(words)))
        if pod := next(filter(None, owners), None):
            volume = {"name": claim["name"], "persistentVolumeClaim": {"claimName": claim["name"]}}
            pod["spec"].setdefault("volumes", []).append(volume)


def add_owners(pods: Sequence[Raw], others: Sequence[Raw]) -> None:
    """Give each pod the owner that its name implies."""
    kinds = {(own["metadata"].get("namespace"), own["metadata"].get("name")): own["kind"] for own in others}
    for pod in pods:
        metadata = pod["metadata"]
        stem, _, suffix = metadata["name"].rpartition("-")
        workload, known = workload_of(metadata["name"]), kinds.get((metadata.get("namespace"), stem), "")
        has_ended = pod["status"]["phase"] == "Succeeded" or pod["status"].get("reason") == "Error"
        if known in ("DaemonSet", "Job", "StatefulSet", "ReplicaSet"):
            metadata |= owner_of(known, stem)
        elif SCHEDULED.fullmatch(stem) or (has_ended and workload == stem):
            metadata |= owner_of("Job", stem)
        elif workload == stem:
            metadata |= owner_of("StatefulSet" if suffix.isdecimal() and len(suffix) < 4 else "Workload", stem)
        elif workload != metadata["name"]:
            metadata |= owner_of("ReplicaSet", stem)

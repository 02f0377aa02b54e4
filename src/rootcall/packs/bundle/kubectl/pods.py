"""Rebuilds a pod, or a workload's template of one, from `kubectl describe`."""

import re
from typing import Any

from rootcall.packs.bundle.kubectl.outline import Entry, age, pruned

Raw = dict[str, Any]

_PORT = re.compile(r"(\d{1,5})/(\w+)(?: \(([\w-]+)\))?")
_PROBE = re.compile(r"(http-get|tcp-socket|exec|grpc) (.*?) ?delay=(\d{1,9})s timeout=(\d{1,9})s period=(\d{1,9})s")
_URL = re.compile(r"(\w+)://(.*):([\w-]+)(.*)")
_FROM_KEY = re.compile(r"<set to the key '([^']*)' (in secret|of config map) '([^']*)'>\s*(Optional: true)?")
_FROM_ALL = re.compile(r"(\S+)\s+(Secret|ConfigMap)\b")
_MOUNT = re.compile(r"(\S+) from (\S+) \((r[ow])")
_TOLERATION = re.compile(r"([^=:\s]*)(?:=([^:\s]*))?(?::(\w+))?")
# For each type of volume: its field, the entry that names its source, and the field for that name.
_VOLUMES = {
    "ConfigMap": ("configMap", "Name", "name"),
    "Secret": ("secret", "SecretName", "secretName"),
    "PersistentVolumeClaim": ("persistentVolumeClaim", "ClaimName", "claimName"),
    "HostPath": ("hostPath", "Path", "path"),
    "EmptyDir": ("emptyDir", "SizeLimit", "sizeLimit"),
}


def spec_of(pod: Entry) -> Raw:
    failures = " ".join(pod["Events"].below)
    return pruned(
        nodeName=pod["Node"].value.partition("/")[0].replace("<none>", ""),
        serviceAccountName=pod["Service Account"].value,
        priority=pod["Priority"].count() or None,
        priorityClassName=pod["Priority Class Name"].value,
        initContainers=[_container(entry, failures) for entry in pod["Init Containers"].entries],
        containers=[_container(entry, failures) for entry in pod["Containers"].entries],
        volumes=[_volume(entry) for entry in pod["Volumes"].entries],
        nodeSelector=pod["Node-Selectors"].pairs,
        tolerations=[_toleration(line) for line in pod["Tolerations"].lines],
        readinessGates=[{"conditionType": row.get("type")} for row in pod["Readiness Gates"].rows],
    )


def pod_of(pod: Entry) -> Raw:
    phase, _, lasts = pod["Status"].value.partition(" (lasts ")
    is_ending, spec = phase == "Terminating", spec_of(pod)
    is_placed = "nodeName" in spec  # a pod with no node has no statuses, though the text may be read so
    status = pruned(
        phase="Running" if is_ending else phase,
        reason=pod["Reason"].value,
        message=" ".join(pod["Message"].lines),
        podIP=pod["IP"].value,
        startTime=pod["Start Time"].time,
        conditions=[pruned(type=row.get("type"), status=row.get("status")) for row in pod["Conditions"].rows],
        initContainerStatuses=[_status(entry) for entry in pod["Init Containers"].entries if entry["State"]],
        containerStatuses=[_status(entry) for entry in pod["Containers"].entries if entry["State"]],
    )
    if not is_placed and not any(condition.get("type") == "PodScheduled" for condition in status.get("conditions", ())):
        # Whether the scheduler has seen it cannot be told, and its silence would be taken for a fault of its own.
        unknown = [] if "containerStatuses" in status else [{"type": "PodScheduled", "status": "False"}]
        status["conditions"] = [*status.get("conditions", ()), *unknown]
    metadata = pruned(deletionTimestamp=(is_ending and (age(lasts.rstrip(")")) or age("0s"))) or None)
    return {"metadata": metadata, "spec": spec, "status": status}


def _container(entry: Entry, failures: str) -> Raw:
    ports = [
        pruned(containerPort=int(number), protocol=protocol, name=name)
        for number, protocol, name in _PORT.findall(entry["Port"].value or entry["Ports"].value)
    ]
    hosts = _PORT.findall(entry["Host Port"].value or entry["Host Ports"].value)
    for port, (number, *_) in zip(ports, hosts, strict=False):
        port |= pruned(hostPort=int(number) or None)
    probes = {
        f"{kind}Probe": _probe(entry[kind].value, ports, failures) for kind in ("liveness", "readiness", "startup")
    }
    sources = ((_FROM_ALL.match(line), line) for line in entry["Environment Variables from"].lines)
    mounts = filter(None, map(_MOUNT.match, entry["Mounts"].lines))
    return pruned(
        name=entry.key,
        image=entry["Image"].value,
        command=entry["Command"].lines,
        args=entry["Args"].lines,
        ports=ports,
        resources=pruned(limits=entry["Limits"].mapping, requests=entry["Requests"].mapping),
        env=[_variable(variable) for variable in entry["Environment"].entries],
        envFrom=[
            {"secretRef" if found[2] == "Secret" else "configMapRef": {"name": found[1], "optional": "true" in line}}
            for found, line in sources
            if found
        ],
        volumeMounts=[{"mountPath": found[1], "name": found[2], "readOnly": found[3] == "ro"} for found in mounts],
        **probes,
    )


def _probe(text: str, ports: list[Raw], failures: str) -> Raw | None:
    if not (found := _PROBE.match(text)):
        return None
    how, target, *seconds = found.groups()
    probe: Raw = dict(zip(("initialDelaySeconds", "timeoutSeconds", "periodSeconds"), map(int, seconds), strict=True))
    probe |= {"failureThreshold": int(count[1])} if (count := re.search(r"#failure=(\d{1,9})", text)) else {}
    if how == "exec":
        return probe | {"exec": {"command": target.strip("[]").split()}}
    url = _URL.match(target) if how == "http-get" else None
    port: str | int = url[3] if url else target.partition(" ")[0].rpartition(":")[2]
    if str(port).isdecimal():
        port = int(str(port)[:5])
    elif not any(own.get("name") == port for own in ports):
        # Before 1.34 kubectl did not print ports' names, so the one that is meant has to be found another way.
        meant = ports if len(ports) == 1 else [own for own in ports if f":{own['containerPort']}" in failures]
        if len(meant) != 1:
            return None
        meant[0].setdefault("name", port)
    if url:
        return probe | {"httpGet": pruned(scheme=url[1].upper(), host=url[2], port=port, path=url[4])}
    return probe | {"grpc" if how == "grpc" else "tcpSocket": {"port": port}}


def _variable(entry: Entry) -> Raw:
    if found := _FROM_KEY.match(entry.written):
        reference = {"name": found[3], "key": found[1], "optional": bool(found[4])}
        return {
            "name": entry.key,
            "valueFrom": {"secretKeyRef" if "secret" in found[2] else "configMapKeyRef": reference},
        }
    if field := re.search(r"\(v1:([^()]{1,200})\)$", entry.written):
        return {"name": entry.key, "valueFrom": {"fieldRef": {"fieldPath": field[1]}}}
    return {"name": entry.key, "value": "\n".join(entry.lines)}


def _volume(entry: Entry) -> Raw:
    if not (known := _VOLUMES.get(entry["Type"].value.partition(" ")[0])):
        return {"name": entry.key}
    source, key, field = known
    return {
        "name": entry.key,
        source: pruned(**{field: entry[key].value}, optional=entry["Optional"].value == "true" or None),
    }


def _toleration(line: str) -> Raw:
    found = None if line.startswith("op=") else _TOLERATION.match(line)
    key, value, effect = found.groups() if found else ("", "", "")
    return pruned(key=key, value=value, effect=effect, operator="Exists" if "op=Exists" in line else "Equal")


def _status(entry: Entry) -> Raw:
    return pruned(
        name=entry.key,
        image=entry["Image"].value,
        ready=entry["Ready"].value.lower() == "true",
        restartCount=entry["Restart Count"].count(),
        state=_state(entry["State"]),
        lastState=_state(entry["Last State"]),
    )


def _state(entry: Entry) -> Raw:
    if entry.value.lower() not in ("running", "waiting", "terminated"):
        return {}
    fields = pruned(
        reason=entry["Reason"].value,
        message="\n".join(entry["Message"].lines),
        exitCode=entry["Exit Code"].count() if entry["Exit Code"] else None,
        startedAt=entry["Started"].time,
        finishedAt=entry["Finished"].time,
    )
    return {entry.value.lower(): fields or {"reason": entry.value}}

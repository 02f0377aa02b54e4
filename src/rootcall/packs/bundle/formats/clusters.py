"""Reads Kubernetes' objects: what `kubectl get` and `cluster-info dump` write, and troubleshoot.sh's lists."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from rootcall.packs.bundle.contents import Contents, counted
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.noise import NOISE, refusals
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.objects import Resource, containers, statuses
from rootcall.packs.kubernetes.recording import Recording
from rootcall.packs.kubernetes.source import LOG_LINES
from rootcall.sdk.text import decoded, listed, parsed_json, shortened
from rootcall.sdk.times import iso

SCHEDULED = re.compile(r"(.+)-\d{8}")
"""The name of a CronJob's Job."""

_NOT_AN_OBJECT = re.compile(r"^kind: (?:SupportBundle|Preflight|Redactor|Config|Kustomization)$", re.MULTILINE)
_NAMED = re.compile(r"^ *(?:metadata|items):", re.MULTILINE)
# troubleshoot.sh's names for kinds. Its earlier releases say nowhere else what a list holds.
_FOLDERS = {
    spelling: kind.name
    for kind in BUILT_IN.values()
    for name in kind.spellings
    for spelling in (name, f"{name}s")
    if kind.name != "Secret"
}


def of_recording(recording: Recording, blind_spots: Iterable[str] = ()) -> Contents:
    counts = sorted(recording.counts().items(), key=lambda pair: -pair[1])
    held = [counted(recording.log_count, "container log")] if recording.log_count else []
    held += (counted(count, kind) for kind, count in counts if count)
    detail = listed(held) or f"no {listed([kind for kind, _ in counts]) or 'object'}"
    read_as = "Kubernetes objects" if counts or not recording.log_count else "pod log"
    return Contents(read_as, detail, cluster=recording, blind_spots=list(blind_spots))


def read_objects(file: File, documents: Iterable[Any], said: list[str]) -> Contents:
    recording = Recording()
    for document in documents:
        recording.add_document(document, file.name)
    return of_recording(recording, refusals(file.name, said))


def read_dump(file: File, text: str, said: list[str]) -> Contents:
    """Read YAML, or a dump that has logs between its lists."""
    if "==== START logs" not in text:
        if not _NAMED.search(text) or ("\nstatus:" not in text and _NOT_AN_OBJECT.search(text)):
            raise file.unknown("YAML, but not a cluster's objects")
        if "{{" in text and "\nstatus:" not in text and "\nitems:" not in text:
            raise file.unknown("a template, and not a cluster's objects")
        said, text = [*said, *(line[0] for line in NOISE.finditer(text))], NOISE.sub("", text)
    recording = Recording()
    recording.add(text, file.name)
    return of_recording(recording, refusals(file.name, said))


def read_resource(file: File, text: str) -> Contents:
    """Read a JSON file from a support bundle's `cluster-resources`."""
    document = parsed_json(text, file.name)
    if file.path.stem.endswith("errors"):
        first = next(iter(document.values() if isinstance(document, dict) else document or ()), None)
        raise file.unknown(f"what the collector could not read: {shortened(str(first), 200)}" if first else "empty")
    parts = file.path.parts
    folder = parts[parts.index("cluster-resources") + 1].removesuffix(".json").replace("-", "")
    if not isinstance(document, dict):
        document = {"items": document}
    elif "items" not in document:
        document = {"items": [document]}
    items = document["items"] or []
    if not (isinstance(items, list) and all(isinstance(item, dict) and "metadata" in item for item in items)):
        raise file.unknown("the collector's own record, and not a cluster's objects")
    kind = document.get("kind") or (f"{_FOLDERS[folder]}List" if folder in _FOLDERS else "")
    if not (kind or (items and all("kind" in item for item in items))):
        raise file.unknown("a list of a kind that no check reads" if items else "an empty list")
    return read_objects(file, [document | {"kind": kind, "items": items}], [])


def read_pod_log(file: File, recording: Recording, pods: Mapping[str, Resource]) -> Contents | None:
    """Add a support bundle's `POD/CONTAINER.log` or `POD.log` to its cluster. Return None for any other file."""
    name = file.path.stem.removesuffix("-previous")
    folders = file.path.parts[-3:-1]
    pod = recording.pod(*folders) if len(folders) == 2 else None
    pod = pod or pods.get(file.path.parent.name) or pods.get(name)
    if pod is None or file.path.suffix != ".log":
        return None
    names = [container.text("name") for container in containers(pod)]
    if not (container := name if name in names else names[0] if names and name == pod.name else ""):
        return None
    count = recording.add_log(pod, container, decoded(file.data), previous=name != file.path.stem)
    tail = f"; the last {LOG_LINES:,} are used" if count > LOG_LINES else ""
    return Contents("pod log", counted(count, "line", [f"{pod.name}/{container}"]) + tail)


def owner_of(kind: str, name: str) -> dict[str, Any]:
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]} if name else {}


def add_jobs(recording: Recording) -> None:
    """Add the Jobs that only their pods show. `cluster-info dump` lists none, so a failed one would go unseen."""
    known, runs = {job.key for job in recording.resources("Job")}, defaultdict(list)
    for pod in recording.resources("Pod"):
        if pod.owner and pod.owner[0] == "Job" and pod.owner not in known:
            runs[pod.owner].append(pod)
    for (kind, namespace, name), pods in runs.items():
        phases = [pod.text("status.phase") for pod in pods]
        state = "Complete" if "Succeeded" in phases else "Failed" if set(phases) == {"Failed"} else ""
        ends = [status.text("state.terminated.finishedAt") for pod in pods for status in statuses(pod)]
        conditions = [{"type": state, "status": "True", "lastTransitionTime": max(ends, default="")}] if state else []
        metadata = {"name": name, "namespace": namespace, "creationTimestamp": iso(min(pod.created for pod in pods))}
        metadata |= owner_of("CronJob", scheduled[1]) if (scheduled := SCHEDULED.fullmatch(name)) else {}
        status = {"failed": phases.count("Failed"), "conditions": conditions}
        recording.add_document({"kind": kind, "metadata": metadata, "status": status, "readFrom": "its pods"}, name)

"""API objects, read without trusting their shape: a dump may be partial, edited or from any version."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

Raw: TypeAlias = dict[str, Any]

QUOTE_CHARACTERS = 200
_QUANTITY = re.compile(r"([+-]?(?:\d{1,24}\.?\d{0,12}|\.\d{1,12})(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?")
_SUFFIXES = {
    **{name: 1000.0**power for power, name in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), -3)},
    **{name: 1024.0**power for power, name in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)},
}


def amount(quantity: str) -> float:
    """Parse a quantity: `250m` is 0.25 and `1Ki` is 1024. Anything else is 0."""
    match = _QUANTITY.fullmatch(quantity.strip())
    return float(match[1]) * _SUFFIXES[match[2] or ""] if match else 0.0


def moment(text: str) -> float | None:
    try:
        parsed = datetime.fromisoformat(text)
        seconds = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None


def inline(value: Any) -> str:
    """Return a value as compact JSON, the way that the ledger stores it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def pairs(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


UNNAMED = "(unnamed)"
"""A container's name where it is not known, as in kubectl's tables."""


class Fields:
    """A JSON object. Paths are dotted, and what is absent or of another type reads as empty."""

    __slots__ = ("raw",)

    def __init__(self, raw: Any) -> None:
        self.raw: Raw = raw if isinstance(raw, dict) else {}

    def __bool__(self) -> bool:
        return bool(self.raw)

    def get(self, path: str) -> Any:
        value: Any = self.raw
        for key in path.split("."):
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def at(self, path: str) -> "Fields":
        return Fields(self.get(path))

    def each(self, path: str) -> list["Fields"]:
        value = self.get(path)
        return [Fields(item) for item in value if isinstance(item, dict)] if isinstance(value, list) else []

    def text(self, path: str) -> str:
        value = self.get(path)
        return str(value) if isinstance(value, str | int | float) else ""

    def texts(self, path: str) -> list[str]:
        value = self.get(path)
        return [str(item) for item in value if isinstance(item, str | int)] if isinstance(value, list) else []

    def count(self, path: str, default: int = 0) -> int:
        value = self.get(path)
        quoted = isinstance(value, str) and value.isdecimal() and len(value) < 20
        return int(value) if quoted or isinstance(value, int) else default

    def mapping(self, path: str) -> dict[str, str]:
        return {str(key): str(value) for key, value in self.at(path).raw.items() if value is not None}

    def time(self, path: str) -> float | None:
        return moment(self.text(path))

    def quote(self, path: str, part: str = "") -> str:
        """Return the field, or `part` of its text, exactly as the evidence has it. Empty if there is no such field."""
        value = self.get(path)
        if value is None:
            return ""
        quoted = inline(part)[1:-1] if part else f"{inline(path.rpartition('.')[2])}:{inline(value)}"
        return quoted[:QUOTE_CHARACTERS]


class Resource(Fields):
    """One API object."""

    __slots__ = ("kind", "labels", "name", "namespace")

    def __init__(self, raw: Any) -> None:
        super().__init__(raw)
        self.kind, self.name = self.text("kind"), self.text("metadata.name")
        self.namespace, self.labels = self.text("metadata.namespace"), self.mapping("metadata.labels")

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    @property
    def owner(self) -> tuple[str, str, str] | None:
        owners = self.each("metadata.ownerReferences")
        first = next((owner for owner in owners if owner.get("controller")), owners[0] if owners else None)
        return (first.text("kind"), self.namespace, first.text("name")) if first else None

    @property
    def created(self) -> float:
        return self.time("metadata.creationTimestamp") or 0.0

    @property
    def last_edit(self) -> Fields:
        """Return the latest entry of `managedFields` that is not a controller's report of status."""
        edits = [edit for edit in self.each("metadata.managedFields") if edit.text("subresource") != "status"]
        return max(edits, key=lambda edit: edit.time("time") or 0.0, default=Fields({}))

    @property
    def changed(self) -> float:
        return max(self.created, self.last_edit.time("time") or 0.0)

    @property
    def shows_edits(self) -> bool:
        """Whether `changed` can be trusted. `kubectl get` leaves out `managedFields` unless it is asked for them."""
        return bool(self.last_edit) or self.count("metadata.generation") == 1

    def annotation(self, name: str) -> str:
        return self.mapping("metadata.annotations").get(name, "")

    def condition(self, name: str) -> Fields:
        return next(
            (condition for condition in self.each("status.conditions") if condition.text("type") == name), Fields({})
        )

    @property
    def template(self) -> Fields:
        """Return a workload's pod template. A pod is its own."""
        if self.kind == "Pod":
            return self
        return self.at("spec.jobTemplate.spec.template" if self.kind == "CronJob" else "spec.template")


def named(kind: str, namespace: str, name: str) -> Resource:
    """Return a stub for an object that is missing, or was not read."""
    return Resource({"kind": kind, "metadata": {"name": name, "namespace": namespace}})


def containers(template: Fields) -> list[Fields]:
    return [*template.each("spec.containers"), *template.each("spec.initContainers")]


def container_named(template: Fields, name: str) -> Fields:
    return next((container for container in containers(template) if container.text("name") == name), Fields({}))


def wanted(workload: Resource) -> int:
    """Return how many pods a workload should have now."""
    if workload.kind == "DaemonSet":
        return workload.count("status.desiredNumberScheduled")
    if workload.kind == "Job":
        over = workload.get("spec.suspend") or any(workload.condition(name) for name in ("Complete", "Failed"))
        return 0 if over or workload.count("status.succeeded") else 1
    return workload.count("spec.replicas", 1) if workload.get("spec") and workload.kind not in ("CronJob", "Pod") else 0


def statuses(pod: Resource) -> list[Fields]:
    return [*pod.each("status.initContainerStatuses"), *pod.each("status.containerStatuses")]


def is_init(pod: Resource, status: Fields) -> bool:
    return any(container.text("name") == status.text("name") for container in pod.each("spec.initContainers"))


def is_ready(resource: Resource) -> bool:
    """Return whether a pod or a node is ready."""
    if condition := resource.condition("Ready"):
        return condition.text("status") == "True"
    running = resource.text("status.phase") == "Running"
    return running and all(status.get("ready") for status in resource.each("status.containerStatuses"))


def is_finished(pod: Resource) -> bool:
    return pod.text("status.phase") in ("Succeeded", "Failed")


def restarts(pod: Resource) -> int:
    return sum(status.count("restartCount") for status in statuses(pod))


def event_time(event: Resource) -> float:
    """Return when an event was last seen. Every one of these fields is optional."""
    paths = ("series.lastObservedTime", "lastTimestamp", "eventTime", "firstTimestamp")
    return next(filter(None, map(event.time, paths)), event.created)


def event_count(event: Resource) -> int:
    return event.count("series.count") or event.count("count") or 1

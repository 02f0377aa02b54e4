"""A cluster as `kubectl get -o json`, `-o yaml` or `kubectl cluster-info dump` wrote it down."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rootcall.packs.kubernetes.documents import documents
from rootcall.packs.kubernetes.kinds import ADD_ONS, BUILT_IN, ApiKind, find_kind, plural_of, unknown_kind
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource, event_time, statuses
from rootcall.packs.kubernetes.selectors import field_selector, label_selector, selects
from rootcall.packs.kubernetes.source import AbsentError, LogRequest, log_lines
from rootcall.packs.kubernetes.trimming import trimmed
from rootcall.plugin import InputError, LogLine
from rootcall.sdk.signals import workload_of
from rootcall.sdk.text import decoded

_LOG_START = re.compile(r"^==== START logs for container (\S+) of pod (\S+)/(\S+) ====\n", re.MULTILINE)
_LOG_END = re.compile(r"^==== END logs for container .*$", re.MULTILINE)
_LIST_START = re.compile(r"^(?=apiVersion: \S+\nitems:)", re.MULTILINE)
# `kubectl get` prints nothing for a kind that has no objects, so an absent kind was asked for only if its partner was.
_PARTNERS = {"PersistentVolume": "PersistentVolumeClaim", "ReplicaSet": "Pod"}
_KINDS = {name.lower(): name for name in BUILT_IN | ADD_ONS}


class Recording:
    name: str | None = None
    home: str | None = None
    namespaces: Sequence[str] = ()
    recorded = True

    def __init__(self) -> None:
        self._objects: dict[str, dict[tuple[str, str], Resource]] = defaultdict(dict)
        self._logs: dict[tuple[str, str, str], list[LogLine]] = {}
        self._by_service: dict[str, list[LogLine]] = defaultdict(list)
        self._by_pod: dict[str, list[LogLine]] = defaultdict(list)
        self._time: float | None = None
        self.logs_given = False
        self.dated: Callable[[list[LogLine]], list[LogLine]] = list
        """Gives a dumped log's lines their times, since kubectl asks the kubelet for none."""

    def add(self, text: str, where: str) -> None:
        first, *parts = _LOG_START.split(text)
        for container, namespace, pod, rest in zip(*(parts[offset::4] for offset in range(4)), strict=True):
            log, *after = _LOG_END.split(rest, maxsplit=1)
            self._logs[namespace, pod, container] = log_lines(log, f"{pod}/{container}")
            first += "".join(after)
        if first.strip() or not parts:
            # `cluster-info dump -o yaml` puts nothing between its lists.
            for document in documents(_LIST_START.sub("---\n", first) if "List\n" in first else first, where):
                self.add_document(document, where)

    def add_document(self, document: Any, where: str) -> None:
        whole = Fields({"kind": "List", "items": document} if isinstance(document, list) else document)
        listing = "items" in whole.raw
        kind = whole.text("kind").removesuffix("List") if listing else ""
        if kind:
            self._objects.setdefault(kind, {})
        for number, item in enumerate(whole.each("items") if listing else [whole], 1):
            own = item.text("kind").strip() or kind
            resource = Resource(trimmed(item.raw | {"kind": _KINDS.get(own.lower(), own)}))
            if not (resource.kind and (resource.name or resource.kind == "Event")):
                which = f"item {number} has" if listing else "it has"
                raise InputError(f"{where} is not what `kubectl get -o json` prints: {which} no kind or no name")
            group, known = resource.text("apiVersion").rpartition("/")[0], (BUILT_IN | ADD_ONS).get(resource.kind)
            if known and "." in group and group != known.group and resource.kind != "Event":
                resource = Resource(resource.raw | {"kind": f"{resource.kind}.{group}"})  # such as Knative's Service
            held = self._objects[resource.kind]
            held[resource.namespace, resource.name or str(len(held))] = resource

    def add_log(self, pod: Resource, container: str, text: str, *, previous: bool = False) -> int:
        """Keep one run of a container's log, in place of any other copy of it. Return how many lines it has."""
        lines = [line._replace(previous=previous) for line in log_lines(text, f"{pod.name}/{container}")]
        key = (pod.namespace, pod.name, container)
        self._logs[key] = [line for line in self._logs.get(key, ()) if line.previous != previous] + lines
        return len(lines)

    def update(self, other: "Recording") -> None:
        """Add another recording's objects and logs, in place of any of the same name."""
        for kind, held in other._objects.items():
            own = self._objects[kind]
            for resource in held.values():
                own[resource.namespace, resource.name or str(len(own))] = resource
        self._logs |= other._logs

    def resources(self, *kinds: str) -> list[Resource]:
        """Return the objects of these kinds, or of all."""
        return [resource for kind in kinds or self._objects for resource in self._objects.get(kind, {}).values()]

    def pod(self, namespace: str, name: str) -> Resource | None:
        return self._objects.get("Pod", {}).get((namespace, name))

    def counts(self) -> dict[str, int]:
        """Return how many objects there are of each kind that was listed."""
        return {kind: len(held) for kind, held in self._objects.items()}

    @property
    def log_count(self) -> int:
        return len(self._logs)

    def attach(self, taken: float | None, logs: Sequence[LogLine]) -> None:
        """Add what a bundle knows: when the dump was taken, and logs by the name of their service."""
        self._time, self.logs_given = taken, bool(logs)
        for line in logs:
            self._by_service[line.service.lower()].append(line)
            if line.pod:
                self._by_pod[line.pod].append(line)

    def now(self) -> float:
        """Return when the recording was taken. A dump does not say, so the latest time in it is used."""
        self._time = self._time or self.latest_time() or time.time()
        return self._time

    def latest_time(self) -> float:
        """Return the latest time that any object has, or 0."""
        return max(self._times(), default=0.0)

    def _times(self) -> Iterator[float]:
        for kind, held in self._objects.items():
            for resource in held.values():
                yield event_time(resource) if kind == "Event" else resource.changed
                for condition in resource.each("status.conditions"):
                    yield condition.time("lastHeartbeatTime") or condition.time("lastTransitionTime") or 0.0
                for status in statuses(resource):
                    yield (
                        status.time("state.running.startedAt") or status.time("lastState.terminated.finishedAt") or 0.0
                    )

    def __len__(self) -> int:
        return sum(map(len, self._objects.values()))

    async def kind(self, text: str) -> ApiKind:
        kinds = [*BUILT_IN.values(), *ADD_ONS.values()]
        for name, held in self._objects.items():
            for resource in list(held.values())[:1]:
                kinds.append(ApiKind(name, resource.text("apiVersion"), plural_of(name), bool(resource.namespace)))
        if found := find_kind(text, kinds):
            return found
        raise unknown_kind(text, kinds, "the recording")

    async def add_ons(self) -> list[ApiKind]:
        return [kind for name, kind in ADD_ONS.items() if name in self._objects]

    async def objects(
        self, kind: ApiKind, namespace: str, labels: str = "", fields: str = "", keep: Callable[[Raw], Raw] = dict
    ) -> list[Raw]:
        if kind.name not in self._objects and kind.name not in (_PARTNERS.get(name) for name in self._objects):
            raise AbsentError(f"the recording has no {kind.plural}")
        selector, terms = label_selector(labels), field_selector(fields)
        held = self._objects.get(kind.name, {})
        named = next(
            (held.get((namespace, name)) for path, equal, name in terms if path == "metadata.name" and equal), None
        )
        return [
            keep(resource.raw)
            for resource in ([named] if named else held.values())
            if (not namespace or not kind.namespaced or resource.namespace in (namespace, ""))
            and selects(selector, resource.labels)
            and all((resource.text(path) == value) == equal for path, equal, value in terms)
        ]

    async def logs(self, request: LogRequest) -> list[LogLine]:
        """Return a container's log. A dump has one log per container, and does not keep the previous run apart."""
        pod = self.pod(request.pod.namespace, request.pod.name) or request.pod
        dumped = self._logs.get((pod.namespace, pod.name, request.container))
        runs = dumped or self._attached(pod, request.container)
        lines = [line for line in runs if line.previous == request.previous]
        if not (lines or request.previous) and _is_waiting(pod, request.container):
            lines = [line._replace(previous=False) for line in runs]  # its last run, as the kubelet would answer
        lines = self.dated(lines[-request.lines :]) if dumped else lines
        recent = [line for line in lines if line.time is None or line.time >= (request.since or 0.0)]
        return [line._replace(service=request.label) for line in recent[-request.lines :]]

    def _attached(self, pod: Resource, container: str) -> list[LogLine]:
        """Return a container's lines from the bundle's logs.

        A line that names no pod counts for every pod of its workload, and one that names no container counts for the
        first.
        """
        owner = pod.owner[2] if pod.owner else pod.name
        names = (pod.name, owner, workload_of(pod.name), owner.rpartition("-")[0])
        shared = next((self._by_service[name] for name in names if name in self._by_service), [])
        lines = self._by_pod.get(pod.name) or [line for line in shared if not line.pod]
        first = next((own.text("name") for own in pod.each("spec.containers")), container)
        return [line for line in lines if (line.container or first) == container]


def _is_waiting(pod: Resource, container: str) -> bool:
    return any(status.text("name") == container and status.get("state.waiting") for status in statuses(pod))


def recording_of(data: bytes, where: str) -> Recording:
    recording = Recording()
    recording.add(decoded(data), where)
    return recording

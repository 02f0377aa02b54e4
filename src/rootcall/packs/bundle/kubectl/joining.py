"""Puts what several printouts show into one recording, and works out when they were printed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rootcall.packs.bundle.kubectl import GET, Printout
from rootcall.packs.bundle.kubectl.outline import Ago
from rootcall.packs.bundle.kubectl.pods import Raw
from rootcall.packs.bundle.kubectl.tables import add_claims, add_owners, pods_in_trouble, refused_replica_sets
from rootcall.packs.kubernetes.checks.nodes import node_problems
from rootcall.packs.kubernetes.kinds import WORKLOADS
from rootcall.packs.kubernetes.objects import Resource, is_finished, is_ready, statuses
from rootcall.packs.kubernetes.recording import Recording
from rootcall.packs.kubernetes.selectors import has_all
from rootcall.sdk.text import listed
from rootcall.sdk.times import iso

MOST_ASKED = 4

_NAMESPACE = re.compile(r"^Successfully assigned ([a-z0-9-]+)/| in pod [a-z0-9.-]+_([a-z0-9-]+)\(")
_STARTS = ("Scheduled", "Pulled", "Created", "Started", "Killing", "BackOff")

Key = tuple[str, str, str]


def join(recording: Recording, printouts: Sequence[Printout], latest: float | None) -> float:
    """Add the objects that the recording lacks, and return when they were printed.

    `latest` is where the other files' data ends.
    """
    objects = [made for printout in printouts for made in printout.objects]
    _fill_namespaces(objects, recording)
    events = _distinct([made for made in objects if made["kind"] == "Event"])
    held = {resource.key for resource in recording.resources()}
    fullest = sorted((made for made in objects if made["kind"] != "Event"), key=lambda made: made["readFrom"] != GET)
    objects = [
        made for key, made in {Resource(made).key: made for made in fullest}.items() if key not in held and key[2]
    ]
    if not (recording.resources("Pod") or any(made["kind"] == "Pod" for made in objects)):
        objects += (pod | {"readFrom": GET} for pod in pods_in_trouble([e for e in events if e["readFrom"] == GET]))
    dumped = [resource.raw for resource in recording.resources(*WORKLOADS)]
    objects += [made | {"readFrom": GET} for made in refused_replica_sets(events, [*dumped, *objects])]
    rows = [made for made in objects if made["kind"] == "Pod" and made["readFrom"] == GET]
    add_owners(rows, [*dumped, *objects])
    add_claims(rows, objects)

    about: dict[Key, list[Raw]] = defaultdict(list)
    for event in events:
        kind, namespace, name = (event["involvedObject"].get(key, "") for key in ("kind", "namespace", "name"))
        about[kind, "" if kind == "Node" else namespace, name].append(event)
    resources = list(map(Resource, objects))
    now = _printed(resources, about, recording.latest_time(), latest or max(own.saved for own in printouts))
    for resource in resources:
        if "creationTimestamp" not in resource.raw["metadata"]:
            ages = [now - event["firstTimestamp"].seconds for event in about[resource.key]]
            if times := [*ages, *filter(None, [resource.time("status.startTime")])]:
                resource.raw["metadata"]["creationTimestamp"] = iso(max(min(times), 0))
    _vouch_for_nodes(resources, events)
    pods: dict[str, list[Resource]] = defaultdict(list)
    for pod in (*(resource for resource in resources if resource.kind == "Pod"), *recording.resources("Pod")):
        pods[pod.namespace].append(pod)
    kept = [own.raw for own in resources if own.kind != "Service" or _can_be_judged(own, pods[own.namespace])]
    for number, event in enumerate(events, 1):
        event["metadata"] = event.get("metadata", {}) | {"name": f"{event['involvedObject'].get('name')}.{number}"}
    recording.add_document(_dated([*kept, *events], now), "kubectl's text")
    return now


def question_about(recording: Recording) -> str | None:
    """Return what someone who shows a troubled node, claim or Job, and no pod, is asking.

    Among a whole cluster's objects, those would be passed over if no pod was waiting for them.
    """
    if recording.resources("Pod"):
        return None
    troubled = [node for node in recording.resources("Node") if node_problems(node)]
    troubled += (own for own in recording.resources("PersistentVolumeClaim") if own.text("status.phase") != "Bound")
    troubled += (job for job in recording.resources("Job") if job.condition("Failed"))
    names = [resource.name for resource in troubled]
    return f"What is wrong with {listed(names)}?" if 0 < len(names) <= MOST_ASKED else None


def _fill_namespaces(objects: list[Raw], recording: Recording) -> None:
    """A table has no namespace without `-A`. Its rows are in that of their namesake, or in the only one."""
    known = [resource for resource in (*recording.resources(), *map(Resource, objects)) if resource.namespace]
    by_name = {(resource.kind, resource.name): resource.namespace for resource in known}
    told = (_NAMESPACE.search(made.get("message", "")) for made in objects if made["kind"] == "Event")
    namespaces = {resource.namespace for resource in known} or {found[1] or found[2] for found in told if found}
    only = namespaces.pop() if len(namespaces) == 1 else ""
    for made in objects:
        about = made["involvedObject"] if made["kind"] == "Event" else made["metadata"] | {"kind": made["kind"]}
        namespace = about.get("namespace") or by_name.get((about.get("kind"), about.get("name")), only)
        if namespace and about.get("kind") != "Node":
            about["namespace"] = made.setdefault("metadata", {})["namespace"] = namespace


def _distinct(events: list[Raw]) -> list[Raw]:
    """Return each event once. `describe` says how often it came, and a table does not."""
    ordered = sorted(events, key=lambda event: event["count"])
    keys = ((*sorted(event["involvedObject"].items()), event.get("reason"), event.get("message")) for event in ordered)
    return list(dict(zip(keys, ordered, strict=True)).values())


def _printed(resources: Sequence[Resource], about: dict[Key, list[Raw]], dumped: float, otherwise: float) -> float:
    """Estimate when the text was printed, which it does not say.

    That was no sooner than any time in it, nor than an object's start plus the age of its oldest event. That comes
    close only for a node, or a pod that is starting or restarting, so without those the time is `otherwise`.
    """
    bounds, is_fresh = [dumped], bool(dumped)
    for resource in resources:
        times = list(filter(None, _times(resource)))
        is_fresh |= bool(times) and (resource.kind == "Node" or _is_changing(resource, about[resource.key]))
        own = [
            event["firstTimestamp"].seconds
            for event in about[resource.key]
            if resource.kind != "Pod" or event.get("source", {}).get("component") == "kubelet"
        ]
        start = resource.time("status.startTime") or resource.created
        bounds += [*times, start + max(own, default=0.0) if start else 0.0]
    return max(bounds) if is_fresh else max(*bounds, otherwise)


def _is_changing(pod: Resource, events: Sequence[Raw]) -> bool:
    """Return whether this is a pod whose times are recent. One that just runs may have done so for months."""
    has_stopped = any(not status.get("state.running") and not status.get("ready") for status in statuses(pod))
    return pod.kind == "Pod" and (has_stopped or any(event.get("reason") in _STARTS for event in events))


def _times(resource: Resource) -> Iterator[float | None]:
    yield from map(resource.time, ("status.startTime", "status.lastScheduleTime"))
    for condition in resource.each("status.conditions"):
        yield from map(condition.time, ("lastHeartbeatTime", "lastTransitionTime"))
    for status in statuses(resource):
        for state in ("state.running", "state.terminated", "lastState.terminated"):
            yield from (status.time(f"{state}.startedAt"), status.time(f"{state}.finishedAt"))


def _vouch_for_nodes(resources: Sequence[Resource], events: Sequence[Raw]) -> None:
    """Let the described nodes pass for all of them, if they are as many as the scheduler counts."""
    nodes = [resource for resource in resources if resource.kind == "Node"]
    counts = {int(found[1]) for event in events if (found := re.match(r"0/(\d{1,6}) nodes", event.get("message", "")))}
    if counts == {len(nodes)} and all(node.get("readFrom") != GET for node in nodes):
        for node in nodes:
            del node.raw["readFrom"]


def _can_be_judged(service: Resource, pods: Sequence[Resource]) -> bool:
    """A Service that has endpoints would seem to have none if its ready pods were not described too."""
    if not service.get("status.endpoints"):
        # A pod that is not ready may be the reason, and without its labels nothing would tie it to the Service.
        return all(pod.labels or is_ready(pod) or is_finished(pod) for pod in pods)
    selector = service.mapping("spec.selector")
    return any(has_all(selector, pod.labels) and is_ready(pod) for pod in pods)


def _dated(value: Any, now: float) -> Any:
    if isinstance(value, Ago):
        return iso(max(now - value.seconds, 0))
    if isinstance(value, dict):
        return {key: _dated(held, now) for key, held in value.items()}
    return [_dated(item, now) for item in value] if isinstance(value, list) else value

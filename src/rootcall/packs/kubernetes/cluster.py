"""A snapshot of a cluster, indexed by owner, by label and by event for the checks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from rootcall.packs.kubernetes.kinds import WORKLOADS
from rootcall.packs.kubernetes.objects import Resource, event_time, is_finished, is_ready
from rootcall.packs.kubernetes.selectors import has_all
from rootcall.plugin import Subject
from rootcall.sdk.signals import workload_of

Key: TypeAlias = tuple[str, str, str]

RECENT_SECONDS = 3600  # as long as events are kept
ACTIVE_SECONDS = 900  # a restart or a warning this old is over: the kubelet retries every five minutes at most
STARTING_SECONDS = 180  # beyond its probes' own delay, a pod may take this long to pull its image and start
SKEW_SECONDS = 10  # between the clocks of the components that stamp objects and events
DEEPEST_OWNER = 8  # owners can form a loop


class Cluster:
    def __init__(self, snapshot: Mapping[str, Any], name: str | None = None) -> None:
        self.name, self.now = name, float(snapshot["time"])
        self.namespaces: Sequence[str] = snapshot["namespaces"]
        self._seen = {kind: set(where) for kind, *where in snapshot["seen"]}
        self._by_key: dict[Key, Resource] = {}
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        self._children: dict[Key, list[Resource]] = defaultdict(list)
        self._events: dict[Key, list[Resource]] = defaultdict(list)
        for resource in map(Resource, snapshot["objects"]):
            self._by_key[resource.key] = resource
            self._by_kind[resource.kind].append(resource)
            if "readFrom" in resource.raw and resource.kind != "Pod":
                self._seen.pop(resource.kind, None)  # kubectl's text shows only the objects that were asked for
            if owner := resource.owner:
                self._children[owner].append(resource)
        for event in sorted(self._by_kind["Event"], key=event_time, reverse=True):
            about = event.at("involvedObject")
            namespace = "" if about.text("kind") == "Node" else about.text("namespace") or event.namespace
            self._events[about.text("kind"), namespace, about.text("name")].append(event)

    def all(self, *kinds: str) -> list[Resource]:
        """Return the objects of these kinds in the namespaces under investigation, and the cluster-scoped ones."""
        everywhere = "" in self.namespaces
        return [
            resource for resource in self.anywhere(*kinds) if everywhere or resource.namespace in ("", *self.namespaces)
        ]

    def everything(self) -> list[Resource]:
        return self.all(*(kind for kind in self._by_kind if kind != "Event"))

    def anywhere(self, *kinds: str) -> list[Resource]:
        return [resource for kind in kinds for resource in self._by_kind.get(kind, ())]

    def within(self, namespace: str, kind: str) -> list[Resource]:
        return [resource for resource in self._by_kind.get(kind, ()) if resource.namespace == namespace]

    def find(self, kind: str, namespace: str, name: str) -> Resource | None:
        return self._by_key.get((kind, namespace, name))

    def knows(self, kind: str, namespace: str = "") -> bool:
        return not self._seen.get(kind, set()).isdisjoint(("", namespace))

    def lacks(self, kind: str, namespace: str, name: str) -> bool:
        """Return whether an object is known not to exist: its kind was listed, and it was not among them."""
        return self.knows(kind, namespace) and (kind, namespace, name) not in self._by_key

    def is_recent(self, time: float | None, seconds: float = RECENT_SECONDS) -> bool:
        return bool(time and self.now - time <= seconds)

    def children(self, owner: Resource, kind: str) -> list[Resource]:
        return [resource for resource in self._children.get(owner.key, ()) if resource.kind == kind]

    def events(self, about: Resource, *reasons: str) -> list[Resource]:
        """Return an object's events, the latest first, without those of an earlier object of the same name."""
        uid = about.text("metadata.uid") if about.kind != "Node" else ""  # a kubelet puts its node's name there

        def concerns(event: Resource) -> bool:
            theirs = event.text("involvedObject.uid")
            return uid == theirs if uid and theirs else event_time(event) >= about.created - SKEW_SECONDS

        events = self._events.get(about.key, ())
        return [event for event in events if (not reasons or event.text("reason") in reasons) and concerns(event)]

    def warnings(self, about: Resource, *reasons: str) -> list[Resource]:
        return [event for event in self.events(about, *reasons) if event.text("type") != "Normal"]

    def workload_of(self, resource: Resource) -> Resource:
        """Return the topmost workload that owns an object. An owner that was not read is a stub with only a name."""
        for _ in range(DEEPEST_OWNER):
            owner = resource.owner
            if not owner or owner[0] == "Node" or (owner[0] not in WORKLOADS and resource.kind != "Pod"):
                break
            resource = self._by_key.get(owner) or self._stand_in(owner, resource)
        return resource

    def _stand_in(self, owner: Key, child: Resource) -> Resource:
        kind, namespace, name = owner
        stem, _, suffix = name.rpartition("-")
        if kind == "ReplicaSet" and (
            suffix == child.labels.get("pod-template-hash") or stem == workload_of(child.name)
        ):
            kind, name = "Deployment", stem
        made = {"kind": kind, "metadata": {"name": name, "namespace": namespace}}
        return self._by_key.setdefault((kind, namespace, name), Resource(made))

    @cached_property
    def _pods(self) -> dict[Resource, list[Resource]]:
        pods: dict[Resource, list[Resource]] = {self.workload_of(resource): [] for resource in self.all(*WORKLOADS)}
        for pod in self.all("Pod"):
            pods.setdefault(self.workload_of(pod), []).append(pod)
        return pods

    @property
    def workloads(self) -> Iterable[Resource]:
        return self._pods.keys()

    def pods(self, workload: Resource) -> list[Resource]:
        return self._pods.get(workload, [])

    def live_pods(self, workload: Resource) -> list[Resource]:
        return [pod for pod in self.pods(workload) if not (is_finished(pod) or pod.get("metadata.deletionTimestamp"))]

    def sample_pod(self, workload: Resource) -> Resource:
        """Return a pod that shows what the workload runs, sidecars included, or else the workload itself."""
        whole = (pod for pod in self.live_pods(workload) if pod.get("spec.containers"))
        return max(whole, key=lambda pod: pod.created, default=workload)

    def pod_labels(self, workload: Resource) -> dict[str, str]:
        labels = self.sample_pod(workload).template.mapping("metadata.labels")
        return labels or next((pod.labels for pod in self.live_pods(workload)), {})  # a table's row has no containers

    @cached_property
    def _by_label(self) -> dict[tuple[str, str, str], list[tuple[Resource, dict[str, str]]]]:
        index = defaultdict(list)
        for workload, pods in self._pods.items():
            variants = [workload.template.mapping("metadata.labels"), *(pod.labels for pod in pods)]
            for labels in {frozenset(labels.items()): labels for labels in variants}.values():
                for key, value in labels.items():
                    index[workload.namespace, key, value].append((workload, labels))
        return index

    def backends(self, service: Resource) -> list[Resource]:
        """Return the workloads whose pods a Service selects, or would if they had any."""
        selector = service.mapping("spec.selector")
        rarest = min(
            (self._by_label.get((service.namespace, *pair), []) for pair in selector.items()), key=len, default=[]
        )
        return list(dict.fromkeys(workload for workload, labels in rarest if has_all(selector, labels)))

    @cached_property
    def _services(self) -> dict[Resource, list[Resource]]:
        services = defaultdict(list)
        for service in self.all("Service"):
            for workload in self.backends(service):
                services[workload].append(service)
        return services

    def services(self, workload: Resource) -> list[Resource]:
        return self._services.get(workload, [])

    @cached_property
    def by_cluster_ip(self) -> dict[str, Resource]:
        services = {service.text("spec.clusterIP"): service for service in self.anywhere("Service")}
        return {address: service for address, service in services.items() if address not in ("", "None")}

    def ready_pods(self, workload: Resource) -> list[Resource]:
        return [pod for pod in self.live_pods(workload) if is_ready(pod)]

    def former_pods_events(self, workload: Resource, *reasons: str) -> list[Resource]:
        """Return the events of a workload's pods that no longer exist, the latest first."""
        events = self._of_former_pods.get((workload.namespace, workload.name), ())
        return [event for event in events if event.text("reason") in reasons and event_time(event) >= workload.created]

    @cached_property
    def _of_former_pods(self) -> dict[tuple[str, str], list[Resource]]:
        found: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for key, events in self._events.items():
            if key[0] == "Pod" and key not in self._by_key:
                found[key[1], workload_of(key[2])] += events
        return {key: sorted(events, key=event_time, reverse=True) for key, events in found.items()}

    @cached_property
    def spans_namespaces(self) -> bool:
        return len({workload.namespace for workload in self.workloads}) > 1

    @cached_property
    def last_scheduled(self) -> float:
        """Return when the newest pod that the scheduler has handled was created."""
        return max((pod.created for pod in self.all("Pod") if pod.owner and pod.condition("PodScheduled")), default=0.0)

    def subject(self, resource: Resource) -> Subject:
        return Subject(kind=resource.kind, cluster=self.name, namespace=resource.namespace or None, name=resource.name)

"""The reads that a model, a person and the feed can make. A live cluster and a recording answer alike."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any, Literal

from rootcall.packs.kubernetes import confinement
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.digests import get_digest, snapshot_digest
from rootcall.packs.kubernetes.history import differences, revisions
from rootcall.packs.kubernetes.kinds import BUILT_IN, NODE_METRICS, POD_METRICS, ApiKind
from rootcall.packs.kubernetes.objects import Raw, Resource, amount, containers, is_ready, named, restarts
from rootcall.packs.kubernetes.selectors import field_selector, label_selector
from rootcall.packs.kubernetes.settings import checked_name, checked_namespace
from rootcall.packs.kubernetes.snapshot import listing, take_snapshot
from rootcall.packs.kubernetes.source import LOG_LINES, AbsentError, LogRequest, Runner, Source
from rootcall.packs.kubernetes.summaries import listing_lines, summary, trouble
from rootcall.plugin import BackendError, InputError, LogLine, Logs, Policy, Result, Tool, Unit, redacted, tool
from rootcall.sdk.text import listed, quantity
from rootcall.sdk.times import iso, time_asked

MOST_LOGGED_PODS = 3  # of one workload
COMMAND_SECONDS = 15.0  # well inside the gateway's deadline, so that what was printed is kept
_OWNED = ("ReplicaSet", "Job", "Pod")
_OWNERS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")


class KubernetesTools:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def tools(self) -> list[Tool]:
        made = [
            tool(self.k8s_get, digest=get_digest, confined=confinement.of_get),
            tool(self.k8s_logs, confined=confinement.in_namespace),
            tool(self.k8s_snapshot, digest=snapshot_digest, for_model=False, confined=confinement.of_snapshot),
            tool(self.k8s_workload_logs, for_model=False, confined=confinement.of_logs),
        ]
        if any(isinstance(source, Runner) for source in self._sources):
            made.append(tool(self.k8s_exec, policy=Policy.ASK, confined=confinement.in_namespace))
        if len(self._sources) > 1:
            names = ", ".join(source.name or "" for source in self._sources)
            return [replace(made[0], description=f"{made[0].description} Clusters: {names}."), *made[1:]]
        return [
            replace(offered, function=_without_cluster(offered.function)) if offered.for_model else offered
            for offered in made
        ]

    def _source(self, cluster: str) -> Source:
        if found := next(
            (source for source in self._sources if source.name == cluster or len(self._sources) == 1), None
        ):
            return found
        raise InputError(f"cluster must be one of {', '.join(source.name or '' for source in self._sources)}")

    async def k8s_get(
        self,
        kind: Annotated[str, "any, such as pods, events or a CRD"],
        name: str = "",
        namespace: str = "",
        labels: Annotated[str, "like app=web"] = "",
        fields: Annotated[str, "like spec.nodeName=n1"] = "",
        view: Literal["tree", "history", "usage"] | None = None,
        cluster: str = "",
    ) -> Result:
        """Lists Kubernetes objects, unhealthy first, or describes one with its events."""
        source = self._source(cluster)
        checked_name(name), checked_namespace(namespace), label_selector(labels), field_selector(fields)
        found_kind = await source.kind(kind)
        if view == "usage":
            return Result(await _usage(source, found_kind, name, namespace, labels), echoes=())
        # An event's own name means nothing, so a name asks for the events about that object.
        by_name = name and f"{'involvedObject' if found_kind.name == 'Event' else 'metadata'}.name={name}"
        raws, where = await listing(source, found_kind, namespace, labels, ",".join(filter(None, [by_name, fields])))
        found = list(map(Resource, raws))
        narrowed = () if namespace or "" in where else (f"only {listed(list(where))} could be listed",)
        limited = narrowed or await _unrecorded(source, found_kind, namespace)
        complete = _asked_for(source, found_kind, name, namespace, labels, fields)
        if not found:
            return Result(None, warnings=limited, complete=complete)
        if view:
            if not name:
                raise InputError(f"view={view} needs the name of one object")
            _require_one(found, name, found_kind.name)
            return Result(await (_tree if view == "tree" else _history)(source, found[0]) or None, echoes=())
        if name and len(found) == 1 and found_kind.name != "Event":
            return await _describe(source, found[0])
        return Result(
            listing_lines(found, found_kind.plural, source.now()), warnings=limited, echoes=(), complete=complete
        )

    async def k8s_logs(
        self,
        name: Annotated[str, "pod or workload"],
        namespace: str = "",
        container: str = "",
        previous: bool = False,
        since: str = "",
        search: str = "",
        cluster: str = "",
    ) -> Result:
        """Container logs, as patterns."""
        source = self._source(cluster)
        pods = await _pods_named(source, checked_name(name), checked_namespace(namespace))
        most = LOG_LINES * (10 if search else 1)
        start = time_asked(since, source.now()) if since else None
        requests = [
            LogRequest(pod, container_name, previous, start, most)
            for pod in pods[:MOST_LOGGED_PODS]
            for container_name in _containers(pod, container)
        ]
        logs, failures = await _logs(source, requests)
        if failures and not any(logs):
            raise BackendError(failures[0])
        cuts = [f"{len(pods) - MOST_LOGGED_PODS} more pods"] if len(pods) > MOST_LOGGED_PODS else []
        cuts += [f"all but the last {most} lines of a container"] if any(len(log) >= most for log in logs) else []
        lines = [line for log in logs for line in log]
        if search:  # redact first, so that a search cannot probe a secret or separate it from the line that names it
            clean = await asyncio.to_thread(redacted, Logs(lines))
            lines = [line for line in clean.rows if search.lower() in line.message.lower()]
        return Result(Logs(lines), cut=" and ".join(cuts) or None, warnings=tuple(failures), echoes=())

    async def k8s_exec(
        self, name: Annotated[str, "pod"], argv: list[str], namespace: str = "", container: str = "", cluster: str = ""
    ) -> Result:
        """Runs a diagnostic command, with no shell, if a person approves."""
        source = self._source(cluster)
        if not isinstance(source, Runner) or not (argv and argv[0]):
            raise InputError('argv must list a program and its arguments, like ["cat", "/etc/resolv.conf"]')
        # Exactly the pod that was approved: a workload's name would leave the choice to us.
        pod = _require_one(await _find(source, "Pod", checked_name(name), checked_namespace(namespace)), name, "pod")
        return Result(await source.run(pod, _containers(pod, container)[0], argv, COMMAND_SECONDS))

    async def k8s_snapshot(self, namespace: str = "", cluster: str = "", alone: bool = False) -> Result:
        """Every object that the checks read."""
        return Result(await take_snapshot(self._source(cluster), checked_namespace(namespace), alone), echoes=())

    async def k8s_workload_logs(
        self,
        logs: Annotated[dict[str, str], "namespace/workload or namespace/pod/container[/previous], and whose it is"],
        lines: int = LOG_LINES,
        cluster: str = "",
        end: float | None = None,
    ) -> Result:
        """The last lines of many containers' logs, each line under the name of its workload."""
        source, most = self._source(cluster), min(max(lines, 1), LOG_LINES)
        requests = await _requests(source, logs, most)
        read, failures = await _logs(source, [request for request, _ in requests])
        rows = [
            line._replace(service=service, pod=request.pod.name, container=request.container, previous=request.previous)
            for (request, service), log in zip(requests, read, strict=True)
            for line in log
            if end is None or (line.time or end) <= end
        ]
        if end is not None and any(len(log) >= most and (log[0].time or end) > end for log in read):
            failures = [*failures, f"a container's last {most} lines are all later than the window's end"]
        return Result(Logs(rows), warnings=tuple(failures[:3]), echoes=())


def _asked_for(source: Source, kind: ApiKind, name: str, namespace: str, labels: str, fields: str) -> str:
    """Say what a listing holds all of, such as `secrets named tls in namespace shop`."""
    parts = (
        kind.plural,
        name and f"{'about' if kind.name == 'Event' else 'named'} {name}",
        namespace and kind.namespaced and f"in namespace {namespace}",
        (labels or fields) and f"with {','.join(filter(None, [labels, fields]))}",
        source.recorded and "in the recording",
    )
    return " ".join(part for part in parts if isinstance(part, str) and part)


async def _unrecorded(source: Source, kind: ApiKind, namespace: str) -> tuple[str, ...]:
    """Return a warning if a recording may lack some objects of a kind, because they were never asked for."""
    if not source.recorded:
        return ()
    held, _ = await listing(source, kind, "", keep=dict)
    if any("readFrom" in raw for raw in held):
        return ("these were read from kubectl's text, which may show only some",)
    if not (namespace and kind.namespaced) or any(Resource(raw).namespace == namespace for raw in held):
        return ()
    others = await _family(source, namespace, ("Pod", *_OWNERS))
    return () if any(others.everything()) else (f"the recording has nothing from namespace {namespace}",)


async def _requests(source: Source, logs: Mapping[str, str], lines: int) -> list[tuple[LogRequest, str]]:
    """Return each log request with its workload's name. A container that is named in full needs no lookup."""
    requests, families = [], {}
    for log, service in logs.items():
        namespace, name, container, run, *_ = *log.split("/"), "", "", ""
        checked_namespace(namespace), checked_name(name)
        if container:
            requests.append((LogRequest(named("Pod", namespace, name), container, bool(run), lines=lines), service))
            continue
        if namespace not in families:
            families[namespace] = await _family(source, namespace, _OWNED)
        for pod in _pods_of(families[namespace], name)[:1]:
            requests += ((LogRequest(pod, own, lines=lines), service) for own in _containers(pod, ""))
    return requests


def _without_cluster(function: Callable[..., Awaitable[Result]]) -> Callable[..., Awaitable[Result]]:
    """Hide a tool's `cluster` parameter. With one cluster it is useless, and it costs tokens on every turn."""

    @wraps(function)
    async def narrowed(**arguments: Any) -> Result:
        return await function(**arguments)

    signature = inspect.signature(function)
    kept = [parameter for parameter in signature.parameters.values() if parameter.name != "cluster"]
    narrowed.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    return narrowed


async def _find(source: Source, kind: str, name: str, namespace: str) -> list[Resource]:
    if not name:
        raise InputError("name must not be empty")
    return list(map(Resource, (await listing(source, BUILT_IN[kind], namespace, fields=f"metadata.name={name}"))[0]))


def _require_one(found: Sequence[Resource], name: str, what: str) -> Resource:
    if not found:
        raise InputError(f"there is no {what} {name}; k8s_get lists them")
    if len(namespaces := sorted({resource.namespace for resource in found})) > 1:
        raise InputError(f"{name} is in {listed(namespaces)}; give the namespace")
    return found[0]


async def _family(source: Source, namespace: str, kinds: Sequence[str]) -> Cluster:
    """Return the objects of these kinds that can be read, indexed by owner."""

    async def read(kind: str) -> list[Raw]:
        try:
            return (await listing(source, BUILT_IN[kind], namespace))[0]
        except AbsentError:
            return []

    objects = [resource for found in await asyncio.gather(*map(read, kinds)) for resource in found]
    return Cluster({"time": source.now(), "namespaces": [""], "seen": [], "objects": objects})


async def _pods_named(source: Source, name: str, namespace: str) -> list[Resource]:
    """Return a pod, or a workload's pods with the least healthy first."""
    if pods := await _find(source, "Pod", name, namespace):
        return [_require_one(pods, name, "pod")]
    pods = _pods_of(await _family(source, namespace, _OWNED), name)
    _require_one(pods, name, "pod, and no workload with pods, named")
    return pods


def _pods_of(family: Cluster, name: str) -> list[Resource]:
    pods = [pod for pod in family.all("Pod") if name in (family.workload_of(pod).name, pod.owner and pod.owner[2])]
    return sorted(pods, key=lambda pod: (is_ready(pod), -restarts(pod), -pod.created))


def _containers(pod: Resource, wanted: str) -> list[str]:
    names = [container.text("name") for container in containers(pod)]
    if wanted and wanted not in names:
        raise InputError(f"pod {pod.name} has no container {wanted[:60]!r}; it has {listed(names, 10)}")
    return [wanted] if wanted else names or [""]


async def _logs(source: Source, requests: Sequence[LogRequest]) -> tuple[list[list[LogLine]], list[str]]:
    failures = []

    async def read(request: LogRequest) -> list[LogLine]:
        try:
            return await source.logs(request)
        except BackendError as error:
            failures.append(f"{request.label}: {error}")
            return []

    return list(await asyncio.gather(*map(read, requests))), failures


async def _describe(source: Source, resource: Resource) -> Result:
    about = f"involvedObject.kind={resource.kind},involvedObject.name={resource.name}"
    warnings: tuple[str, ...] = ()
    try:
        raws, _ = await listing(source, BUILT_IN["Event"], resource.namespace, fields=about)
    except BackendError as error:
        raws, warnings = [], (f"its events could not be read: {error}",)
    events = Cluster({"time": source.now(), "namespaces": [""], "seen": [], "objects": raws}).events(resource)
    event_lines = listing_lines(events, "events", source.now())[1:]
    return Result(
        {"summary": summary(resource, source.now()), "events": event_lines, "object": resource.raw},
        warnings=warnings,
        echoes=(),
    )


async def _tree(source: Source, resource: Resource) -> list[str]:
    """Return the ownership tree that an object is in, from its topmost owner down."""
    family = await _family(source, resource.namespace, (*_OWNERS, *_OWNED))

    def lines(node: Resource, depth: int) -> Iterator[str]:
        yield f"{'  ' * depth}{node.kind} {summary(node, family.now)}"
        children = [child for kind in _OWNED for child in family.children(node, kind)] if depth < len(_OWNED) else []
        for child in sorted(children, key=lambda child: (not trouble(child), -child.created)):
            yield from lines(child, depth + 1)

    return list(lines(family.workload_of(resource), 0))


async def _history(source: Source, workload: Resource) -> list[str]:
    """Return a workload's revisions, the latest first, each with what it changed."""
    kind = "ReplicaSet" if workload.kind in ("Deployment", "Rollout") else "ControllerRevision"
    known = revisions((await _family(source, workload.namespace, [kind])).children(workload, kind))
    lines: list[str] = []
    for old, new in reversed(list(zip([None, *known], known, strict=False))):
        why = new.holder.annotation("kubernetes.io/change-cause")
        lines.append(
            f"revision {new.number}, {new.holder.name}, created {iso(new.holder.created)}" + (f": {why}" if why else "")
        )
        images = [f"image {container.text('image')}" for container in containers(new.template)]
        lines += (f"  {line}" for line in (differences(old, new) if old else images))
    return lines


async def _usage(source: Source, kind: ApiKind, name: str, namespace: str, labels: str) -> list[str]:
    """Return CPU and memory use against each container's limit or each node's allocatable, the fullest first."""
    if kind.name not in ("Pod", "Node"):
        raise InputError("view=usage is for pods and nodes")
    try:
        measured, _ = await listing(source, POD_METRICS if kind.name == "Pod" else NODE_METRICS, namespace, labels)
    except AbsentError:
        raise BackendError("there is no metrics API here (metrics-server), so resource use is unknown") from None
    specs = {
        resource.key[1:]: resource for resource in map(Resource, (await listing(source, kind, namespace, labels))[0])
    }
    rows = []
    for metrics in map(Resource, measured):
        spec = specs.get(metrics.key[1:])
        if spec is None or not metrics.name.startswith(name):
            continue
        limits = {own.text("name"): own.at("resources.limits") for own in containers(spec)}
        for part in metrics.each("containers") or [metrics]:
            most = limits.get(part.text("name"), spec.at("status.allocatable"))
            words, fullest = ["/".join(filter(None, [metrics.namespace, metrics.name, part.text("name")]))], 0.0
            for resource, unit in (("cpu", Unit.CORES), ("memory", Unit.BYTES)):
                used, limit = amount(part.text(f"usage.{resource}")), amount(most.text(resource))
                words.append(
                    f"{resource}={quantity(used, unit)}"
                    + (f" ({used / limit:.0%} of {most.text(resource)})" if limit else "")
                )
                fullest = max(fullest, used / limit if limit else 0.0)
            rows.append((-fullest, " ".join(words)))
    return [line for _, line in sorted(rows)]

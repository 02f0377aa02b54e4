"""Containers that should finish and do not: an init container, or a sidecar in a Job's pod."""

import re

from rootcall.packs.kubernetes.addresses import resolved
from rootcall.packs.kubernetes.checks.context import Context, Fault, sentences
from rootcall.packs.kubernetes.cluster import STARTING_SECONDS
from rootcall.packs.kubernetes.objects import Fields, Resource, container_named
from rootcall.packs.kubernetes.pod_logs import PodLogLine
from rootcall.sdk.text import listed, plural, shortened
from rootcall.sdk.times import span

WAITING_SECONDS = 60  # things that are deployed together have all been created by then
LINGERING_SECONDS = 60  # a sidecar that is told to stop has flushed its buffers by then
COMMAND_CHARACTERS = 120

_HOST = r"['\"]?([a-z][a-z0-9.-]{0,200}[a-z0-9])"
_DIALLED = re.compile(
    rf"(?:\b(?:nslookup|getent hosts|nc(?: -\w+(?: \d+)?){{0,4}}|ping(?: -\w+ ?\d*){{0,4}}) | -h |://){_HOST}"
)
_AWAITED = re.compile(
    rf"(?i)(?:\bwait\w* (?:on|for)(?: the)?(?: service)?|can't (?:resolve|find)|bad address) {_HOST}(:\d)?"
)
_ENDLESS = re.compile(r"\bsleep inf|\btail -f\b")
_SIDECAR = re.compile(r"(?i)sidecar|proxy|envoy|agent|fluent|beat\b|shipper|collector|exporter")


def init_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    """Return the fault for an init container that still runs. One with a restartPolicy is a sidecar, and is skipped."""
    for status in pod.each("status.initContainerStatuses"):
        container = container_named(pod, status.text("name"))
        started = status.time("state.running.startedAt")
        if started and not container.text("restartPolicy") and not status.count("restartCount"):
            return _still_running(context, workload, pod, container, started)
    return None


def _still_running(
    context: Context, workload: Resource, pod: Resource, container: Fields, started: float
) -> Fault | None:
    cluster, name = context.cluster, container.text("name")
    lines = context.lines(workload, pod, name)
    command = " ".join([*container.texts("command"), *container.texts("args")])
    why, awaited, absent = _awaited(context, pod, command, lines[-5:])
    down = awaited and not any(cluster.ready_pods(backend) for backend in cluster.backends(awaited))
    endless = _ENDLESS.search(command)
    if cluster.is_recent(started, WAITING_SECONDS if absent or down or endless else STARTING_SECONDS):
        return None
    last = lines[-1] if lines else None
    text = sentences(
        f"The init container {name} of {pod.name} has not finished after {span(cluster.now - started)}.",
        why,
        f"Its log ends: {last.words}" if last else "It has logged nothing.",
        f"It runs: {shortened(' '.join(command.split()), COMMAND_CHARACTERS)}" if command and not last else "",
    )
    quotes = (container.quote("name"), last.citation if last else "")
    involved = [awaited, *cluster.backends(awaited)] if awaited else []
    fault_is_own = absent or endless
    return Fault(
        workload, "stuck_init_container", text, quotes, started, involved, symptom=bool(down), inferred=not fault_is_own
    )


def _awaited(
    context: Context, pod: Resource, command: str, lines: list[PodLogLine]
) -> tuple[str, Resource | None, bool]:
    """Return what an init container waits for: in words, as a Service, and whether no Service has that name."""
    cluster = context.cluster
    # In a log, "waiting for database" is only prose, unless the word is a Service or is spelled like a host.
    logged = (match for entry in lines for match in _AWAITED.finditer(entry.line.message))
    hosts = {match[1].lower(): bool(match[2] or re.search("[-.]", match[1])) for match in logged}
    hosts |= dict.fromkeys(_DIALLED.findall(command), True)
    found = {host: resolved(cluster, host, pod.namespace) for host in hosts}
    for host, (service, namespace) in found.items():
        if hosts[host] and not service and namespace and cluster.knows("Service", namespace):
            return f"It is waiting on {host}, and there is no such Service.", None, True
    for service, _ in found.values():
        if (
            service
            and not any(map(cluster.ready_pods, cluster.backends(service)))
            and cluster.knows("Pod", service.namespace)
        ):
            return f"It is waiting on {service}, which has no ready pod.", service, False
    return "", None, False


def sidecar_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    """Return the fault for a Job's pod whose work is done while another of its containers keeps running."""
    states = {status.text("name"): status.at("state") for status in pod.each("status.containerStatuses")}
    names = [container.text("name") for container in pod.each("spec.containers")]
    running = [name for name in names if name in states and states[name].get("running") is not None]
    working = [name for name in names if not _SIDECAR.search(name)] or names
    done = states.get(working[0], Fields({})).at("terminated") if working else Fields({})
    ended = done.time("finishedAt")
    if pod.text("spec.restartPolicy") in ("", "Always") or not (running and ended) or done.count("exitCode"):
        return None
    if context.cluster.is_recent(ended, LINGERING_SECONDS):
        return None
    piled = len(context.cluster.live_pods(workload))
    text = sentences(
        f"Container {working[0]} of {pod.name} finished {span(context.cluster.now - ended)} ago, but the sidecar "
        f"{listed(running)} never exits, so the Job cannot complete.",
        f"{plural(piled, 'pod')} of {workload.name} have piled up." if piled > 1 else "",
    )
    quotes = (done.quote("reason"), container_named(pod, running[0]).quote("name"))
    return Fault(workload, "sidecar_blocks_job", text, quotes, ended, inferred=not any(map(_SIDECAR.search, running)))

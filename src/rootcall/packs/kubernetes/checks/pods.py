"""Checks each troubled pod at every stage of its life cycle, and stops at the first fault that explains it.

A workload that is short of ready pods always yields a fault, even if it only says what the pods wait for.
"""

from collections.abc import Sequence
from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, sentences
from rootcall.packs.kubernetes.checks.crashes import crash_fault, logged_fault, oom_fault
from rootcall.packs.kubernetes.checks.initialising import init_fault, sidecar_fault
from rootcall.packs.kubernetes.checks.probes import failing_probe, misdirected_probe
from rootcall.packs.kubernetes.checks.scheduling import unscheduled
from rootcall.packs.kubernetes.checks.starting import image_fault, reference_fault, start_fault
from rootcall.packs.kubernetes.cluster import STARTING_SECONDS
from rootcall.packs.kubernetes.objects import (
    UNNAMED,
    Fields,
    Resource,
    containers,
    is_init,
    is_ready,
    restarts,
    statuses,
    wanted,
)
from rootcall.packs.kubernetes.pod_logs import last_words
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import span

MOST_PODS = 5  # of one workload; its pods are alike
ESTIMATE_SECONDS = 600  # a start that is worked out from the count of restarts may be off by two back-offs
_BEFORE_START = (image_fault, reference_fault, start_fault, init_fault, sidecar_fault)
_AFTER_START = (oom_fault, misdirected_probe, logged_fault, failing_probe, crash_fault)
_BATCH = ("Job", "CronJob")


def check_pods(context: Context) -> Verdicts:
    cluster = context.cluster
    for workload in cluster.workloads:
        troubled = context.troubled_pods(workload)
        # The newest show what is happening now, and the oldest what has lasted.
        sample = dict.fromkeys([*troubled[: MOST_PODS - 1], *troubled[-1:]])
        faults = [fault for pod in sample if (fault := pod_fault(context, workload, pod))]
        verdicts: Sequence[Fault | Cleared] = faults or [_unexplained(context, workload, pod) for pod in sample]
        if not any(isinstance(verdict, Fault) for verdict in verdicts):
            yield from filter(None, [_shortage(context, workload) or _stalled(context, workload)])
        for verdict in verdicts:
            if isinstance(verdict, Fault) and verdict.about is workload:
                verdict = replace(verdict, text=_with_extent(context, workload, verdict.text))
            yield verdict
        if not troubled:
            yield from _past_warnings(context, workload)


def pod_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    if not pod.text("spec.nodeName") and not statuses(pod):
        return unscheduled(context, workload, pod)
    if fault := next(filter(None, (check(context, workload, pod) for check in _BEFORE_START)), None):
        return fault
    unwell = [status for status in statuses(pod) if _is_unwell(status)] or context.restarted(pod)
    unwell.sort(key=lambda status: -status.count("restartCount"))
    young = context.cluster.is_recent(pod.created, STARTING_SECONDS)
    for status in unwell:
        # A process that is still starting may well log a failure or two.
        starting = young and status.get("state.running") and not status.count("restartCount")
        for check in _AFTER_START:
            if not (starting and check is logged_fault) and (fault := check(context, workload, pod, status)):
                since = _began(context, pod) if fault.since == pod.created else _backed_off(context, pod, fault.since)
                return replace(fault, since=since)
    return None


def _backed_off(context: Context, pod: Resource, estimate: float | None) -> float | None:
    """Return the pod's first back-off, if that came a little before the estimated start of its trouble."""
    if estimate is None:
        return None
    firsts = (event.time("firstTimestamp") or estimate for event in context.cluster.warnings(pod, "BackOff"))
    return min([estimate, *(first for first in firsts if first >= estimate - ESTIMATE_SECONDS)])


def _began(context: Context, pod: Resource) -> float | None:
    """Return when a pod's trouble began. One that has run for long may have been well for most of that time."""
    cluster, lapsed = context.cluster, pod.condition("Ready").time("lastTransitionTime")
    if cluster.is_recent(pod.created) or pod.text("status.phase") == "Pending":
        return pod.created
    if lapsed and not restarts(pod):  # each restart moves that time
        return max(lapsed, pod.created)
    warned = [first for event in cluster.warnings(pod) if (first := event.time("firstTimestamp"))]
    return max(min(warned), pod.created) if warned else None


def _is_unwell(status: Fields) -> bool:
    ended = status.at("state.terminated")
    done = ended and not ended.count("exitCode") and not status.count("restartCount")
    return not (status.get("ready") or done or status.text("state.waiting.reason") == "PodInitializing")


def _with_extent(context: Context, workload: Resource, text: str) -> str:
    """Add how many pods are left, and the strategy that let a rollout take them all."""
    live, ready = context.cluster.live_pods(workload), len(context.cluster.ready_pods(workload))
    if len(live) < 2 or workload.kind in _BATCH:
        return text
    allowed = workload.text("spec.strategy.rollingUpdate.maxUnavailable")
    reckless = allowed in ("100%", str(wanted(workload))) and workload.count("metadata.generation") > 1
    return sentences(
        f"{text.rstrip('.')}. {ready} of {plural(len(live), 'pod')} are ready.",
        f"With maxUnavailable {allowed}, a rollout may take them all down at once." if reckless and not ready else "",
    )


def _unexplained(context: Context, workload: Resource, pod: Resource) -> Fault | Cleared:
    cluster = context.cluster
    if is_ready(pod):
        text = f"Pod {pod.name} restarted {plural(restarts(pod), 'time')}, and is ready again."
        return Cleared(workload, text, over=True)
    working = pod.text("status.phase") == "Running" and not any(map(_is_unwell, statuses(pod)))
    if workload.kind in _BATCH and (working or pod.get("spec.schedulingGates")):
        return Cleared(workload, f"Pod {pod.name} is not ready, which a Job's pod need not be.")
    delay = max((container.count("readinessProbe.initialDelaySeconds") for container in containers(pod)), default=0)
    since = max(pod.created, pod.condition("Ready").time("lastTransitionTime") or 0.0)
    starting = cluster.is_recent(pod.created, STARTING_SECONDS + delay)
    if starting and workload.kind != "Pod" and len(cluster.ready_pods(workload)) >= _serving(workload):
        return Cleared(
            workload, f"Pod {pod.name} is not ready yet, but was created only {span(cluster.now - since)} ago."
        )
    if pod.get("readFrom"):  # kubectl's text does not say when a condition changed
        since = _began(context, pod) or 0.0
    what, status = _waiting(pod)
    last = last_words(context.lines(workload, pod, status.text("name")))
    reported = next(
        (message for message in (Message.of(status.at("state.waiting")), *context.messages(pod)) if message.text),
        Message(""),
    )
    state = f"has not been ready for {span(cluster.now - since)}" if since else "is not ready"
    text = sentences(
        f"Pod {pod.name} {state}: {what}.",
        "It may only be starting." if starting else "",
        f"Kubernetes says: {reported}." if reported.text else "",
        f"Its log says: {last.words}" if last else "",
    )
    quotes = (pod.quote("metadata.name"), reported.quote, last.citation if last else "")
    return Fault(workload, "unknown", text, quotes, since or None, symptom=True, minor=starting)


def _waiting(pod: Resource) -> tuple[str, Fields]:
    """Return which container or condition keeps a pod from being ready, and that container's status."""
    if status := next(filter(_is_unwell, statuses(pod)), None):
        kind = "init container" if is_init(pod, status) else "container"
        state = status.text("state.waiting.reason") or status.text("state.terminated.reason") or "running"
        name = status.text("name")
        return f"its {kind} is {state}" if name == UNNAMED else f"{kind} {name} is {state}", status
    gates = (gate.text("conditionType") for gate in pod.each("spec.readinessGates"))
    if unmet := [name for name in gates if pod.condition(name).text("status") != "True"]:
        return f"its readiness gate {listed(unmet)} is not met", Fields({})
    unmet = [
        condition.text("type") for condition in pod.each("status.conditions") if condition.text("status") != "True"
    ]
    phase = pod.text("status.phase") or "Pending"
    return f"it is {phase}" + (f", and its condition {listed(unmet)} does not hold" if unmet else ""), Fields({})


def _serving(workload: Resource) -> int:
    return 0 if workload.kind in _BATCH else wanted(workload)


def _shortage(context: Context, workload: Resource) -> Fault | None:
    """Return the fault for a workload that is short of pods, when no troubled pod explains it."""
    cluster, desired = context.cluster, _serving(workload)
    reported = workload.count("status.numberReady" if workload.kind == "DaemonSet" else "status.readyReplicas")
    ready = max(len(cluster.ready_pods(workload)), reported)
    if ready >= desired or not (cluster.knows("Pod", workload.namespace) or workload.get("status")):
        return None
    makers = cluster.children(workload, "ReplicaSet")
    available = workload.condition("Available")
    lapsed = available.time("lastTransitionTime") if available.text("status") == "False" else None
    since = lapsed or max(workload.changed, *(maker.created for maker in makers), 0.0)
    failed = [pod for pod in cluster.pods(workload) if pod.text("status.phase") == "Failed"]
    messages = [
        *(Message(pod.text("status.message")) for pod in failed[-1:]),
        *(
            Message.of(condition)
            for condition in workload.each("status.conditions")
            if condition.text("status") == "False"
        ),
        *context.messages(workload),
    ]
    last = next((message for message in messages if message.text), Message(""))
    text = f"{workload} has {ready} of {plural(desired, 'pod')} ready" + (f": {last}." if last.text else ".")
    if paused := workload.get("spec.paused"):
        text += " Its rollout is paused."
    quotes = (workload.quote("metadata.name"), last.quote)
    cause, starting = "suspended" if paused else "unknown", cluster.is_recent(since, STARTING_SECONDS)
    if workload.get("readFrom") and not (lapsed or starting):  # kubectl's text gives only the workload's age
        since = 0.0
    return Fault(workload, cause, text, quotes, since or None, symptom=not paused, minor=starting and not paused)


def _stalled(context: Context, workload: Resource) -> Fault | None:
    """Return the fault for a rollout that has passed its deadline, in a recording that lacks the pods to say why."""
    progress = workload.condition("Progressing")
    if progress.text("reason") != "ProgressDeadlineExceeded" or context.cluster.pods(workload) or not wanted(workload):
        return None
    text = f"The rollout of {workload} has passed its deadline (ProgressDeadlineExceeded), and its pods were not seen."
    since = None if workload.get("readFrom") else progress.time("lastTransitionTime")
    return Fault(workload, "unknown", text, (progress.quote("reason"),), since, symptom=True)


def check_displaced(context: Context) -> Verdicts:
    for workload in context.cluster.workloads:
        yield from _displaced(context, workload)


def _displaced(context: Context, workload: Resource) -> Verdicts:
    """Yield faults for pods that were evicted or preempted. Their replacements show no sign of it."""
    cluster = context.cluster
    # A pod that exits cleanly when it is evicted ends as Succeeded, and only its event says why.
    evicted = [
        pod
        for pod in cluster.pods(workload)
        if pod.text("status.reason") == "Evicted" or cluster.warnings(pod, "Evicted")
    ]
    events = [event for pod in evicted for event in cluster.warnings(pod, "Evicted")]
    events += cluster.former_pods_events(workload, "Evicted")
    kept = (Message(pod.text("status.message"), pod.condition("Ready").time("lastTransitionTime")) for pod in evicted)
    reported = max(
        (*map(Message.of, events), *(message for message in kept if message.text)),
        key=lambda message: message.time or 0.0,
        default=Message(""),
    )
    if cluster.is_recent(reported.time) and reported.search("resource|usage|pressure"):
        cause = "memory_pressure" if reported.search("memory") else "disk_pressure"
        text = f"{plural(max(len(evicted), 1), 'pod')} of {workload.name} had to be evicted: {reported}."
        # A container over its own limit is to blame itself. Otherwise any pod may have made the node run short.
        yield Fault(
            workload, cause, text, (reported.quote,), reported.time, inferred=not reported.search("exceeds the|limit")
        )
    preemptions = cluster.former_pods_events(workload, "Preempted")
    if preemptions and len(cluster.ready_pods(workload)) < wanted(workload):
        reported, pod = Message.of(preemptions[0]), cluster.sample_pod(workload)
        rivals = (other for other in cluster.all("Pod") if (uid := other.text("metadata.uid")) and uid in reported.text)
        rival = next(rivals, None)
        text = sentences(
            f"A pod of {workload.name}, whose priority is {_priority(pod)}, was preempted: {reported}.",
            f"That pod is {rival.name}, whose priority is {_priority(rival)}." if rival else "",
        )
        involved = [cluster.workload_of(rival)] if rival else []
        yield Fault(workload, "preempted", text, (reported.quote,), reported.time, involved)


def _priority(pod: Resource) -> str:
    name = pod.template.text("spec.priorityClassName")
    return f"{pod.count('spec.priority')}" + (f" (PriorityClass {name})" if name else "")


def _past_warnings(context: Context, workload: Resource) -> Verdicts:
    live = context.cluster.live_pods(workload)[:MOST_PODS]
    if warning := next((message for pod in live for message in context.messages(pod)), None):
        ago = f"{span(context.cluster.now - warning.time)} ago" if warning.time else "earlier"
        text = f"{workload.name} is ready now, despite a warning {ago}: {warning.around('^')}."
        yield Cleared(workload, text, over=True)

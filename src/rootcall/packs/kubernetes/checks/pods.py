"""Takes each troubled pod through the steps of its life, and stops at the first that explains it."""

from dataclasses import replace

from rootcall.core.times import span
from rootcall.core.units import plural
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts
from rootcall.packs.kubernetes.checks.crashes import crash_fault, logged_fault, oom_fault
from rootcall.packs.kubernetes.checks.probes import failing_probe, misdirected_probe
from rootcall.packs.kubernetes.checks.scheduling import unscheduled
from rootcall.packs.kubernetes.checks.starting import image_fault, reference_fault, start_fault
from rootcall.packs.kubernetes.cluster import STARTING_SECONDS
from rootcall.packs.kubernetes.objects import Fields, Resource, containers, is_ready, restarts, statuses

MOST_PODS = 5  # of one workload; its pods are alike
_BEFORE_START = (image_fault, reference_fault, start_fault)
_AFTER_START = (oom_fault, misdirected_probe, logged_fault, failing_probe, crash_fault)


def check_pods(context: Context) -> Verdicts:
    for workload in context.cluster.workloads:
        troubled, live = context.troubled_pods(workload), context.cluster.live_pods(workload)
        for pod in troubled[:MOST_PODS]:
            verdict = pod_fault(context, workload, pod) or _unexplained(context, workload, pod)
            if isinstance(verdict, Fault) and verdict.about is workload and len(live) > 1:
                ready = sum(map(is_ready, live))
                text = f"{verdict.text.rstrip('.')}. {ready} of {plural(len(live), 'pod')} are ready."
                # With all else equal, a workload that is wholly down matters more than one that limps.
                verdict = replace(verdict, text=text, strength=verdict.strength * (1 - 0.05 * ready / len(live)))
            yield verdict
        if not troubled:
            yield from _past(context, workload, live)


def pod_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    if not pod.text("spec.nodeName") and not statuses(pod):
        return unscheduled(context, workload, pod)
    if fault := next(filter(None, (check(context, workload, pod) for check in _BEFORE_START)), None):
        return fault
    unwell = [one for one in statuses(pod) if _is_unwell(one)] or context.restarted(pod)
    unwell.sort(key=lambda status: -status.count("restartCount"))
    young = context.cluster.is_recent(pod.created, STARTING_SECONDS)
    for status in unwell:
        for check in _AFTER_START:
            # A process that is still starting may well log a failure or two.
            starting = (
                check is logged_fault and young and status.get("state.running") and not status.count("restartCount")
            )
            if not starting and (fault := check(context, workload, pod, status)):
                return fault
    return None


def _is_unwell(status: Fields) -> bool:
    done = (
        status.at("state.terminated")
        and not status.count("state.terminated.exitCode")
        and not status.count("restartCount")
    )
    return not (status.get("ready") or done or status.text("state.waiting.reason") == "PodInitializing")


def _unexplained(context: Context, workload: Resource, pod: Resource) -> Fault | Cleared:
    if is_ready(pod):
        return Cleared(
            workload, f"Pod {pod.name} restarted {plural(restarts(pod), 'time')}, and is ready again.", over=True
        )
    delay = max((one.count("readinessProbe.initialDelaySeconds") for one in containers(pod)), default=0)
    since = max(pod.created, pod.condition("Ready").time("lastTransitionTime") or 0.0)
    age, phase = span(context.cluster.now - since), pod.text("status.phase") or "Pending"
    if context.cluster.is_recent(pod.created, STARTING_SECONDS + delay):
        return Cleared(workload, f"Pod {pod.name} is not ready yet, but was created only {age} ago.")
    if pod.get("spec.schedulingGates"):
        return Cleared(workload, f"Pod {pod.name} is held back on purpose, by a scheduling gate.")
    said = next(iter(context.messages(pod)), Message(""))
    text = (
        f"Pod {pod.name} is {phase} and not ready"
        + f", as for {age}" * bool(since)
        + (f": {said}." if said.text else ".")
    )
    return Fault(
        workload, "unknown", text, (said.quote, pod.quote("metadata.name")), 0.56, since or None, secondary=True
    )


def _past(context: Context, workload: Resource, live: list[Resource]) -> Verdicts:
    """What happened to a workload whose pods are all well now."""
    evicted = [pod for pod in context.cluster.pods(workload) if pod.text("status.reason") == "Evicted"]
    said = next((one for pod in evicted for one in context.messages(pod, "Evicted")), None)
    if said and context.cluster.is_recent(said.time):
        cause = "memory_pressure" if said.search("memory") else "disk_pressure"
        text = f"{plural(len(evicted), 'pod')} of {workload.name} had to be evicted: {said}."
        yield Fault(workload, cause, text, (said.quote,), 0.6, said.time)
    elif said := next((one for pod in live[:MOST_PODS] for one in context.messages(pod)), None):
        ago = f"{span(context.cluster.now - said.time)} ago" if said.time else "earlier"
        yield Cleared(
            workload, f"{workload.name} is ready now, despite a warning {ago}: {said.around('^')}.", over=True
        )

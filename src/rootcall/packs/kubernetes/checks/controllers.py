"""What controllers were told or report: replicas, autoscalers, disruption budgets, Jobs and rollouts."""

import re

from rootcall.core.times import DAY, clock, span
from rootcall.core.units import listed, plural
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts
from rootcall.packs.kubernetes.checks.crashes import ending, logged_fault, oom_fault
from rootcall.packs.kubernetes.objects import Resource, event_time, statuses
from rootcall.packs.kubernetes.selectors import selects
from rootcall.packs.kubernetes.signs import last_words

METRICS_SECONDS = 300  # a new pod has no metrics for a minute or two


def check_replicas(context: Context) -> Verdicts:
    cluster = context.cluster
    scaled = {
        (one.namespace, one.text("spec.scaleTargetRef.name"))
        for one in cluster.all("HorizontalPodAutoscaler")
        if one.owner
    }
    for workload in cluster.all("Deployment", "StatefulSet", "Rollout"):
        if workload.count("spec.replicas", 1) or (workload.namespace, workload.name) in scaled:
            continue  # an autoscaler that an operator owns, such as KEDA's, scales to zero on purpose
        services = [one for one in cluster.services(workload) if not any(map(cluster.live_pods, cluster.backends(one)))]
        callers = list(
            dict.fromkeys(
                caller for one in services for caller, _ in context.callers.get(one, ()) if cluster.live_pods(caller)
            )
        )
        down = [
            one
            for one in cluster.events(workload, "ScalingReplicaSet")
            if re.search(r"down .*\bto 0\b", one.text("message"))
        ]
        edited = workload.changed if workload.last_edit and workload.count("metadata.generation") > 1 else None
        since = event_time(down[0]) if down else edited
        text = f"{workload} is scaled to 0" + (
            f" since {clock(since)}" if cluster.is_recent(since, DAY) and since else ""
        )
        if not (callers or workload.name in context.asked or (services and cluster.is_recent(since))):
            yield Cleared(workload, f"{text}, but nothing here is known to need it.")
            continue
        text += f", which leaves {services[0]} with no pods" if services else ""
        text += f"; {listed([one.name for one in callers], 3)} calls it." if callers else "."
        quotes = (
            workload.quote("spec.replicas"),
            Message.of(down[0]).quote if down else workload.quote("metadata.name"),
        )
        fault = Fault(workload, "scaled_to_zero", text, quotes, 0.95 if callers else 0.85, since, services[:1], callers)
        yield fault if cluster.is_recent(since) else context.unless_standing(fault)


def check_autoscalers(context: Context) -> Verdicts:
    cluster = context.cluster
    for scaler in cluster.all("HorizontalPodAutoscaler"):
        reference = scaler.at("spec.scaleTargetRef")
        key = (reference.text("kind"), scaler.namespace, reference.text("name"))
        target, active, limited = (
            cluster.find(*key),
            scaler.condition("ScalingActive"),
            scaler.condition("ScalingLimited"),
        )
        if cluster.lacks(*key):
            text = f"{scaler} scales {key[0]} {key[2]}, which does not exist."
            yield context.unless_standing(
                Fault(scaler, "broken_autoscaler", text, (reference.quote("name"),), 0.6, scaler.changed)
            )
        elif active.text("status") == "False" and active.text("reason") != "ScalingDisabled":
            said = Message.of(active)
            text, told = (
                f"{scaler} cannot scale: {said.around('missing request|unable to')}.",
                said.around("missing request|unable to"),
            )
            unrequested = target and not all(
                one.get("resources.requests") for one in target.template.each("spec.containers")
            )
            if cluster.is_recent(said.time, METRICS_SECONDS) and not (said.search("missing request") or unrequested):
                yield Cleared(scaler, f"{text} That is usual for new pods.")
            else:
                fault = Fault(
                    target or scaler,
                    "broken_autoscaler",
                    text,
                    (told.quote,),
                    0.56,
                    said.time,
                    (scaler,),
                    secondary=True,
                )
                yield context.unless_standing(fault)
        elif limited.text("status") == "True" and limited.text("reason") == "TooManyReplicas":
            text = f"{scaler} wants more than its maximum of {plural(scaler.count('spec.maxReplicas'), 'replica')}."
            quotes = (limited.quote("reason"), scaler.quote("spec.maxReplicas"))
            yield Fault(
                target or scaler, "capacity", text, quotes, 0.56, Message.of(limited).time, (scaler,), secondary=True
            )


def check_budgets(context: Context) -> Verdicts:
    cluster = context.cluster
    cordoned = {node.name: node for node in cluster.all("Node") if node.get("spec.unschedulable")}
    draining = [pod for pod in cluster.all("Pod") if pod.text("spec.nodeName") in cordoned]
    for budget in cluster.all("PodDisruptionBudget"):
        if budget.get("status.disruptionsAllowed") != 0 or not budget.count("status.expectedPods"):
            continue
        covered = (
            one
            for one in draining
            if one.namespace == budget.namespace and selects(budget.at("spec.selector"), one.labels)
        )
        if pod := next(covered, None):
            node = cordoned[pod.text("spec.nodeName")]
            text = f"{budget} allows no disruption, so {pod.name} cannot be evicted from the cordoned node {node.name}."
            quotes = (budget.quote("status.disruptionsAllowed"), node.quote("spec.unschedulable"))
            yield context.unless_standing(
                Fault(cluster.workload_of(pod), "blocked_drain", text, quotes, 0.6, None, (budget, node))
            )
        else:
            yield Cleared(budget, f"{budget} allows no disruption, but no node of its pods is being drained.")


def failed_run(context: Context, workload: Resource) -> Resource | None:
    """The Job, or the bare pod, whose latest run failed."""
    if workload.kind == "Pod":
        return workload if workload.text("status.phase") == "Failed" else None
    jobs = context.cluster.children(workload, "Job") or [workload] * (workload.kind == "Job")
    over = [job for job in jobs if "True" in (job.condition(name).text("status") for name in ("Complete", "Failed"))]
    latest = max(over, key=lambda job: job.created, default=None)
    return latest if latest and latest.condition("Failed").text("status") == "True" else None


def check_jobs(context: Context) -> Verdicts:
    cluster = context.cluster
    for workload in cluster.workloads:
        if workload.kind == "CronJob" and workload.get("spec.suspend") and workload.name in context.asked:
            yield Fault(
                workload,
                "job_failed",
                f"{workload} is suspended.",
                (workload.quote("spec.suspend"),),
                0.7,
                workload.changed,
            )
        if not (run := failed_run(context, workload)):
            continue
        pod = max(
            (one for one in cluster.pods(workload) if one.text("status.phase") == "Failed"),
            key=lambda one: one.created,
            default=None,
        )
        ended = [one for one in statuses(pod) if ending(one).count("exitCode")] if pod else []
        said = Message.of(run.condition("Failed")) if run.kind == "Job" else Message(run.text("status.message"))
        time = said.time or next((ending(one).time("finishedAt") for one in ended), None) or run.created
        text = f"{run} failed" + (f": {said}." if said.text else ".")
        if not (
            cluster.is_recent(time, DAY if workload.kind == "CronJob" else DAY / 4) or workload.name in context.asked
        ):
            yield Cleared(workload, f"{text} That was {span(cluster.now - time)} ago.")
            continue
        checks = (
            check(context, workload, pod, status) for status in ended for check in (oom_fault, logged_fault) if pod
        )
        if (fault := next(filter(None, checks), None)) and fault.cause != "crash":
            yield Fault(
                workload, fault.cause, f"{text} {fault.text}", fault.quotes, 0.7, time, secondary=fault.secondary
            )
            continue
        last = last_words(context.logs.get(workload, ()))
        quotes = (said.quote or run.quote("status.phase"), last.citation if last else "")
        text += f" Its log ends: {last.words}" if last else ""
        yield Fault(workload, "job_failed", text, quotes, 0.65, time, secondary=True)


def check_rollouts(context: Context) -> Verdicts:
    """An Argo Rollout that gave up has already gone back to pods that look healthy."""
    for rollout in context.cluster.all("Rollout"):
        said = Message(rollout.text("status.message"), rollout.time("status.abortedAt"))
        if rollout.text("status.phase") == "Degraded" and not context.troubled_pods(rollout):
            text = f"{rollout} is degraded: {said}."
            yield context.unless_standing(
                Fault(rollout, "change", text, (rollout.quote("status.phase"), said.quote), 0.6, said.time)
            )

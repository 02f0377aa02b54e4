"""What controllers were told or report: replicas, autoscalers, disruption budgets and rollouts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, undated
from rootcall.packs.kubernetes.objects import Resource, event_time, pairs
from rootcall.packs.kubernetes.pod_logs import UNREACHED, PodLogLine
from rootcall.packs.kubernetes.selectors import has_all, selects
from rootcall.plugin import Citation
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import DAY, clock

METRICS_SECONDS = 300  # a new pod has no metrics for a minute or two
_DRAINING = re.compile(r"\b(?:drain|evict|disruption|pdb)")


def check_replicas(context: Context) -> Verdicts:
    cluster = context.cluster
    scaled = {
        (scaler.namespace, scaler.text("spec.scaleTargetRef.name"))
        for scaler in cluster.all("HorizontalPodAutoscaler")
        if scaler.owner
    }
    for workload in cluster.all("Deployment", "StatefulSet", "Rollout"):
        if workload.count("spec.replicas", 1) or (workload.namespace, workload.name) in scaled:
            continue  # an autoscaler that an operator owns, such as KEDA's, scales to zero on purpose
        services = [
            service
            for service in cluster.services(workload)
            if not any(map(cluster.live_pods, cluster.backends(service)))
        ]
        callers = list(
            dict.fromkeys(
                caller
                for service in services
                for caller, _ in context.callers.get(service, ())
                if cluster.live_pods(caller)
            )
        )
        down = [
            event
            for event in cluster.events(workload, "ScalingReplicaSet", "SuccessfulDelete")
            if re.search(r"down .*\bto 0\b|^delete Pod \S+-0 in StatefulSet", event.text("message"))
        ]
        edited = workload.changed if workload.last_edit and workload.count("metadata.generation") > 1 else None
        since = event_time(down[0]) if down else edited
        text = f"{workload} is scaled to 0 replicas" + (
            f" since {clock(since)}" if cluster.is_recent(since, DAY) and since else ""
        )
        needed = callers or workload.name in context.asked or (services and cluster.is_recent(since))
        if not needed and cluster.is_recent(since or (workload.created if services else None)):
            text += ", and nothing shows whether it is needed."
            yield Fault(workload, "scaled_to_zero", text, (workload.quote("spec.replicas"),), since, minor=True)
            continue
        if not needed:
            yield Cleared(workload, f"{text}, but nothing here is known to need it.")
            continue
        text += f", which leaves {services[0]} with no pods" if services else ""
        text += f"; {listed([caller.name for caller in callers], 3)} calls it." if callers else "."
        quotes: Sequence[str | Citation] = (
            workload.quote("spec.replicas"),
            Message.of(down[0]).quote if down else workload.quote("metadata.name"),
            *(entry.citation for entry in _failed_calls(context, services)[-1:]),
        )
        fault = Fault(workload, "scaled_to_zero", text, quotes, since, services[:1], callers)
        verdict = fault if cluster.is_recent(since) else context.unless_standing(fault)
        yield verdict if isinstance(verdict, Fault) or workload.shows_edits else undated(fault)


def _failed_calls(context: Context, services: Sequence[Resource]) -> list[PodLogLine]:
    """Return the lines in which callers fail to reach these Services, by name or by address."""
    return [
        entry
        for service in services
        for caller, address in context.callers.get(service, ())
        for name in filter(None, (address.host, service.text("spec.clusterIP").removeprefix("None")))
        for entry in context.failing(caller, *UNREACHED, naming=name)
    ]


def check_autoscalers(context: Context) -> Verdicts:
    cluster = context.cluster
    for scaler in cluster.all("HorizontalPodAutoscaler"):
        reference = scaler.at("spec.scaleTargetRef")
        key = (reference.text("kind"), scaler.namespace, reference.text("name"))
        target = cluster.find(*key)
        active, limited = scaler.condition("ScalingActive"), scaler.condition("ScalingLimited")
        if cluster.lacks(*key):
            text = f"{scaler} scales {key[0]} {key[2]}, which does not exist."
            yield context.unless_standing(
                Fault(scaler, "broken_autoscaler", text, (reference.quote("name"),), scaler.changed)
            )
        elif active.text("status") == "False" and active.text("reason") != "ScalingDisabled":
            message = Message.of(active)
            excerpt = message.around("missing request|unable to")
            text = f"{scaler} cannot scale: {excerpt}."
            unrequested = target and not all(
                container.get("resources.requests") for container in target.template.each("spec.containers")
            )
            if cluster.is_recent(message.time, METRICS_SECONDS) and not (
                message.search("missing request") or unrequested
            ):
                yield Cleared(scaler, f"{text} That is usual for new pods.")
            else:
                # Pods that are down have no metrics, through no fault of the autoscaler's.
                symptom = not message.search("missing request") and bool(target and context.troubled_pods(target))
                fault = Fault(
                    target or scaler,
                    "broken_autoscaler",
                    text,
                    (excerpt.quote,),
                    message.time,
                    (scaler,),
                    symptom=symptom,
                )
                yield context.unless_standing(fault)
        elif limited.text("status") == "True" and limited.text("reason") == "TooManyReplicas":
            text = f"{scaler} wants more than its maximum of {plural(scaler.count('spec.maxReplicas'), 'replica')}."
            quotes = (limited.quote("reason"), scaler.quote("spec.maxReplicas"))
            yield Fault(target or scaler, "capacity", text, quotes, Message.of(limited).time, (scaler,), inferred=True)
        elif (able := scaler.condition("AbleToScale")).text("status") == "False":
            message = Message.of(able)
            fault = Fault(
                target or scaler,
                "broken_autoscaler",
                f"{scaler} cannot scale: {message}.",
                (message.quote,),
                message.time,
                (scaler,),
            )
            yield context.unless_standing(fault)


def check_budgets(context: Context) -> Verdicts:
    cluster = context.cluster
    cordoned = {node.name: node for node in cluster.all("Node") if node.get("spec.unschedulable")}
    draining = [pod for pod in cluster.all("Pod") if pod.text("spec.nodeName") in cordoned]
    for budget in cluster.all("PodDisruptionBudget"):
        if budget.get("status.disruptionsAllowed") != 0 or not budget.count("status.expectedPods"):
            continue
        key = "minAvailable" if budget.get("spec.minAvailable") is not None else "maxUnavailable"
        rule = f" ({key} {budget.text(f'spec.{key}')}, of {plural(budget.count('status.expectedPods'), 'pod')})"
        strict = f"{budget} allows no disruption{rule if budget.text(f'spec.{key}') else ''}"
        covered = (
            pod
            for pod in draining
            if pod.namespace == budget.namespace and selects(budget.at("spec.selector"), pod.labels)
        )
        if pod := next(covered, None):
            node = cordoned[pod.text("spec.nodeName")]
            text = f"{strict}, so {pod.name} cannot be evicted from the cordoned node {node.name}."
            quotes = (budget.quote("status.disruptionsAllowed"), node.quote("spec.unschedulable"))
            yield context.unless_standing(
                Fault(cluster.workload_of(pod), "blocked_drain", text, quotes, None, (budget, node))
            )
        elif budget.name in context.asked or _DRAINING.search(context.question):
            selected = (
                workload
                for workload in cluster.workloads
                if workload.namespace == budget.namespace
                and selects(budget.at("spec.selector"), cluster.pod_labels(workload))
            )
            text = f"{strict}, so none of its pods can be evicted."
            quotes = (budget.quote("status.disruptionsAllowed"), "")
            yield Fault(next(selected, budget), "blocked_drain", text, quotes, budget.changed, (budget,))
        else:
            yield Cleared(budget, f"{strict}, but no node of its pods is being drained.")


def check_daemon_sets(context: Context) -> Verdicts:
    """Find DaemonSets that match no node.

    Clusters often carry some for hardware that they lack, so one counts only if it is new or asked about.
    """
    cluster = context.cluster
    for daemons in cluster.all("DaemonSet"):
        selector, nodes = daemons.template.mapping("spec.nodeSelector"), cluster.all("Node")
        unmatched = selector and nodes and not any(has_all(selector, node.labels) for node in nodes)
        if unmatched and (daemons.name in context.asked or cluster.is_recent(daemons.changed)):
            text = f"{daemons} runs nowhere: it asks for label {pairs(selector)}, which no node has."
            quotes = (daemons.template.quote("spec.nodeSelector"),)
            yield Fault(
                daemons,
                "unmet_node_selector",
                text,
                quotes,
                daemons.changed,
                inferred=daemons.name not in context.asked,
            )


def check_rollouts(context: Context) -> Verdicts:
    """Find rollouts that stopped with healthy-looking pods: a paused Deployment, or an aborted Argo Rollout."""
    for paused in context.cluster.all("Deployment"):
        updated, desired = paused.count("status.updatedReplicas"), paused.count("spec.replicas", 1)
        if paused.get("spec.paused") and updated < desired:
            text = f"{paused} is paused, with {updated} of {plural(desired, 'pod')} at its latest revision."
            fault = Fault(paused, "suspended", text, (paused.quote("spec.paused"),), paused.changed)
            yield context.unless_standing(replace(fault, inferred=paused.name not in context.asked))
    for rollout in context.cluster.all("Rollout"):
        message = Message(rollout.text("status.message"), rollout.time("status.abortedAt"))
        if rollout.text("status.phase") == "Degraded" and not context.troubled_pods(rollout):
            text = f"{rollout} is degraded: {message}."
            yield context.unless_standing(
                Fault(rollout, "change", text, (rollout.quote("status.phase"), message.quote), message.time)
            )

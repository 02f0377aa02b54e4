"""Why a pod has no node. The scheduler counts reasons over all nodes, but only the eligible nodes matter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Context, Fault, Message, sentences
from rootcall.packs.kubernetes.checks.nodes import control_plane, is_control_plane, node_fault
from rootcall.packs.kubernetes.checks.volumes import claim_fault, pinned_volume_note, shared_claim_note
from rootcall.packs.kubernetes.cluster import STARTING_SECONDS
from rootcall.packs.kubernetes.objects import Fields, Resource, amount, containers, is_finished, is_ready, pairs
from rootcall.packs.kubernetes.selectors import has_all, holds, requirement_text
from rootcall.plugin import Unit
from rootcall.sdk.text import listed, quantity
from rootcall.sdk.times import span

SCHEDULER_SECONDS = 20  # a working scheduler places a pod, or says why not, within a second or two
MOST_NODES = 5
_NODE_AFFINITY = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
_OF_CONDITIONS = "node.kubernetes.io/"
_CORDON = Fields({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})

# The scheduler's reasons, by how late it comes to each: a node that fails late had passed all that is below.
_REASONS = (
    (r"anti-affinity rules", "anti_affinity_conflict", "its anti-affinity rules out every node that would do"),
    (r"pod affinity rules", "unschedulable", "no node that would do runs the pods that it must be beside"),
    (r"topology spread", "unschedulable", "placing it would break its topology spread constraints"),
    (
        r"volume node affinity|PersistentVolume's node|volume zone",
        "volume_unavailable",
        "its volume is on another node",
    ),
    (r"persistent volumes? to bind|max volume count", "volume_unavailable", "no node can give it a volume"),
    (r"Insufficient cpu", "insufficient_cpu", "no node that would do has that much CPU free"),
    (r"Insufficient memory", "insufficient_memory", "no node that would do has that much memory free"),
    (r"Insufficient \S+|Too many pods", "capacity", "no node that would do has room for it"),
    (r"free ports", "unschedulable", "its host port is taken on every node that would do"),
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_RULES = (
    ("anti-affinity rules", f"spec.affinity.podAntiAffinity.{_REQUIRED}", "required podAntiAffinity"),
    ("pod affinity rules", f"spec.affinity.podAffinity.{_REQUIRED}", "required podAffinity"),
    ("topology spread", "spec.topologySpreadConstraints", "topologySpreadConstraint"),
)
_WITHOUT_NODES = (
    (r"untolerated taint(?! \{node-role)", "untolerated_taint", "nodes have a taint that it does not tolerate"),
    (r"were unschedulable", "cordoned_node", "nodes are cordoned"),
)


def unscheduled(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    condition = pod.condition("PodScheduled")
    messages = [
        message for message in (Message.of(condition), *context.messages(pod, "FailedScheduling")) if message.text
    ]
    verdict = Message(re.split(r"\.? (?:preemption:|no new claims)", messages[0].text)[0]) if messages else Message("")
    if gates := [gate.text("name") for gate in pod.each("spec.schedulingGates")]:
        text = f"Pod {pod.name} is kept from being scheduled by the gate {listed(gates)}, which nothing has lifted."
        gated = Fault(workload, "scheduling_gate", text, (pod.quote("spec.schedulingGates"),), pod.created)
        # A queue holds back batch work on purpose, for as long as it takes.
        expected = workload.kind in ("Job", "CronJob") or context.cluster.is_recent(pod.created, STARTING_SECONDS)
        return None if expected else gated
    if fault := claim_fault(context, workload, pod):
        return fault
    if not messages and condition.text("status") != "False":
        return _ignored(context, workload, pod)

    def fault_of(cause: str, why: str, *quotes: str, nodes: Sequence[Resource] = ()) -> Fault:
        text = sentences(f"Pod {pod.name} cannot be scheduled: {why}.", *_notes(context, workload, pod, verdict))
        return Fault(workload, cause, text, (*quotes, verdict.quote), pod.created, nodes[:MOST_NODES])

    nodes = context.cluster.all("Node") if context.cluster.knows("Node") else []
    selector, terms = pod.mapping("spec.nodeSelector"), pod.each(_NODE_AFFINITY)
    labelled = [node for node in nodes if has_all(selector, _labels(node))]
    fitting = [node for node in labelled if not terms or any(_meets(node, term) for term in terms)]
    if (
        not nodes
        and (selector or terms)
        and verdict.search("node affinity/selector")
        and not _reason(verdict, _REASONS)
    ):
        # The scheduler tries taints and cordons first, so a node that it turned down for those may have the labels.
        wanted = pairs(selector) or " or ".join(
            " and ".join(map(requirement_text, _requirements(term))) for term in terms
        )
        cause, path = (
            ("unmet_node_selector", "spec.nodeSelector") if selector else ("unmet_node_affinity", _NODE_AFFINITY)
        )
        why = f"it asks for {wanted}, which no node that is open to it has ({verdict})"
        return replace(fault_of(cause, why, pod.quote(path)), inferred=True)
    if selector and nodes and not labelled:
        absent = {key: value for key, value in selector.items() if not any(n.labels.get(key) == value for n in nodes)}
        why = f"it asks for label {pairs(absent or selector)}, which no {'' if absent else 'one '}node has"
        return fault_of("unmet_node_selector", why, pod.quote("spec.nodeSelector"))
    # A control plane's nodes are closed to workloads on purpose, so they count only for a pod that asks for them.
    open_to_it = [node for node in fitting if not (is_control_plane(node) and _closed(node, pod))]
    asks = selector or any(
        requirement.text("operator") in ("In", "Exists") for term in terms for requirement in _requirements(term)
    )
    fitting = open_to_it or (fitting if asks or not terms else [])
    if terms and nodes and not fitting:
        wanted = " or ".join(" and ".join(map(requirement_text, _requirements(term))) for term in terms)
        why = f"its node affinity requires {wanted}, which no node that takes workloads meets"
        return fault_of("unmet_node_affinity", why, pod.quote(_NODE_AFFINITY))

    for resource, unit in (("cpu", Unit.CORES), ("memory", Unit.BYTES)):
        asked = _requested(pod, resource)
        largest = max((amount(node.text(f"status.allocatable.{resource}")) for node in fitting), default=0.0)
        if 0 < largest < asked:
            why = (
                f"it requests {quantity(asked, unit)}, and the largest node that would do has {quantity(largest, unit)}"
            )
            return fault_of(f"insufficient_{resource}", why, *_requests(pod))
    untainted = [node for node in fitting if not _taints(node, pod)]
    if cordoned := [node for node in untainted if _is_cordoned(node, pod) and is_ready(node)]:
        why = (
            f"{listed([node.name for node in cordoned])} would do, but {'is' if len(cordoned) == 1 else 'are'} cordoned"
        )
        return fault_of("cordoned_node", why, cordoned[0].quote("spec.unschedulable"), nodes=cordoned)
    if down := next(filter(None, (node_fault(context, node) for node in untainted)), None):
        return replace(down, explains=(*down.explains, workload))
    if fitting and not untainted:
        taint = _taints(fitting[0], pod)[0]
        taint_text = "=".join(filter(None, [taint.text("key"), taint.text("value")])) + f":{taint.text('effect')}"
        why = f"it does not tolerate the taint {taint_text} on {listed([node.name for node in fitting])}"
        return fault_of("untolerated_taint", why, taint.quote("key"), nodes=fitting)
    if reason := _reason(verdict, _REASONS if nodes else _REASONS + _WITHOUT_NODES):
        return fault_of(
            reason[0], f"{reason[1]} ({verdict})", *_requests(pod) if verdict.search("Insufficient") else ()
        )
    unexplained = fault_of("unschedulable", str(verdict) or "no reason is given", pod.quote("status.phase"))
    return replace(unexplained, symptom=not verdict.text)


def _notes(context: Context, workload: Resource, pod: Resource, verdict: Message) -> Iterator[str]:
    """Yield notes on what the pod asks for, since the scheduler says only that no node fits."""
    for pattern, path, name in _RULES:
        for rule in pod.each(path)[:1] if verdict.search(pattern) else ():
            selector = rule.at("labelSelector")
            pods = [pairs(selector.mapping("matchLabels")), *map(requirement_text, selector.each("matchExpressions"))]
            labels = listed(list(filter(None, pods))) or "any labels"
            yield f"Its {name} is on pods with {labels}, by {rule.text('topologyKey')}."
    if verdict.search("free ports"):
        yield _host_port_note(context, pod)
    if verdict.search("volume"):
        yield pinned_volume_note(context, pod)
    if verdict.search("volume|anti-affinity"):
        yield shared_claim_note(context, workload, pod)
    for resource in dict.fromkeys(re.findall(r"Insufficient ([\w./-]*\w)", verdict.text)):
        requests = (container.mapping("resources.requests") for container in pod.each("spec.containers"))
        if amounts := [asked[resource] for asked in requests if resource in asked]:
            yield f"It asks for {resource}: {listed(amounts)}."


def _host_port_note(context: Context, pod: Resource) -> str:
    wanted = _host_ports(pod)
    for other in context.cluster.all("Pod"):
        if other.text("spec.nodeName") and not is_finished(other) and (taken := wanted & _host_ports(other)):
            return f"It needs hostPort {listed(sorted(taken))}, which {other.name} holds."
    return f"It needs hostPort {listed(sorted(wanted))}." if wanted else ""


def _host_ports(pod: Resource) -> set[str]:
    return {port.text("hostPort") for container in containers(pod) for port in container.each("ports")} - {""}


def _reason(verdict: Message, table: Sequence[tuple[str, str, str]]) -> tuple[str, str] | None:
    short = {name: int(count) for count, name in re.findall(r"(\d{1,6}) Insufficient (cpu|memory)", verdict.text)}
    lesser = "insufficient_cpu" if short.get("memory", 0) > short.get("cpu", 0) else None
    return next(((cause, why) for pattern, cause, why in table if cause != lesser and verdict.search(pattern)), None)


def _requirements(term: Fields) -> list[Fields]:
    return [*term.each("matchExpressions"), *term.each("matchFields")]


def _labels(node: Resource) -> dict[str, str]:
    """Return a node's labels, with its name as the default hostname."""
    return {"kubernetes.io/hostname": node.name, "metadata.name": node.name} | node.labels


def _meets(node: Resource, term: Fields) -> bool:
    return all(holds(requirement, _labels(node)) for requirement in _requirements(term))


def _requested(pod: Resource, resource: str) -> float:
    own, first = (
        [amount(container.text(f"resources.requests.{resource}")) for container in pod.each(path)]
        for path in ("spec.containers", "spec.initContainers")
    )
    return max([sum(own), *first])


def _requests(pod: Resource) -> list[str]:
    return [container.quote("resources.requests") for container in pod.each("spec.containers")[:1]]


def _tolerates(pod: Resource, taint: Fields) -> bool:
    return any(
        toleration.text("effect") in ("", taint.text("effect"))
        and toleration.text("key") in ("", taint.text("key"))
        and (toleration.text("operator") == "Exists" or toleration.text("value") == taint.text("value"))
        for toleration in pod.each("spec.tolerations")
    )


def _taints(node: Resource, pod: Resource) -> list[Fields]:
    """Return the taints that keep the pod off, except those that only mirror a cordon or a condition."""
    hard = (taint for taint in node.each("spec.taints") if taint.text("effect") != "PreferNoSchedule")
    return [taint for taint in hard if not taint.text("key").startswith(_OF_CONDITIONS) and not _tolerates(pod, taint)]


def _is_cordoned(node: Resource, pod: Resource) -> bool:
    return bool(node.get("spec.unschedulable")) and not _tolerates(pod, _CORDON)


def _closed(node: Resource, pod: Resource) -> bool:
    return _is_cordoned(node, pod) or bool(_taints(node, pod))


def _ignored(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    """Return the fault for a pod that no scheduler has looked at."""
    cluster, scheduler = context.cluster, pod.text("spec.schedulerName") or "default-scheduler"
    waited = cluster.now - pod.created
    if not pod.created or waited < SCHEDULER_SECONDS:
        return None
    text = f"Pod {pod.name} has waited {span(waited)} with no word from {scheduler}"
    quotes = (pod.quote("metadata.name"), pod.quote("status.phase"))
    if scheduler != "default-scheduler":
        text += "; is that name right, and is it running?"
        return Fault(workload, "scheduler_down", text, (pod.quote("spec.schedulerName"),), pod.created)
    if cluster.last_scheduled > pod.created + SCHEDULER_SECONDS:
        return Fault(
            workload, "unschedulable", f"{text}, which has handled later pods.", quotes, pod.created, symptom=True
        )
    text += ", which has handled no pod since."
    host = control_plane(cluster, "kube-scheduler")
    return Fault(host, "scheduler_down", text, quotes, pod.created, explains=(workload,))

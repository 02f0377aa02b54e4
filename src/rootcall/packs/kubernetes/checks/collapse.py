"""Runs every check, and folds many symptoms into their one cause along placement and dependencies."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from rootcall.packs.kubernetes.checks.admission import check_admission, check_service_quotas
from rootcall.packs.kubernetes.checks.calls import check_addresses
from rootcall.packs.kubernetes.checks.context import Check, Cleared, Context, Fault
from rootcall.packs.kubernetes.checks.controllers import (
    check_autoscalers,
    check_budgets,
    check_jobs,
    check_replicas,
    check_rollouts,
)
from rootcall.packs.kubernetes.checks.databases import check_databases
from rootcall.packs.kubernetes.checks.network import check_network_policies
from rootcall.packs.kubernetes.checks.nodes import check_controllers, check_nodes, check_service_proxy
from rootcall.packs.kubernetes.checks.pods import check_pods
from rootcall.packs.kubernetes.checks.routes import check_routes
from rootcall.packs.kubernetes.checks.services import check_services
from rootcall.packs.kubernetes.objects import Resource

CHECKS: tuple[Check, ...] = (
    check_nodes,
    check_controllers,
    check_admission,
    check_service_quotas,
    check_databases,
    check_pods,
    check_services,
    check_addresses,
    check_routes,
    check_network_policies,
    check_replicas,
    check_autoscalers,
    check_budgets,
    check_jobs,
    check_rollouts,
    check_service_proxy,
)
# These leave a workload serving, so they account for nobody else's trouble.
_HARMLESS_TO_CALLERS = ("broken_autoscaler", "blocked_drain", "job_failed")
# What else a cause accounts for in the workloads that it explains, beyond faults that are secondary anyway.
_IMPLIED = {"service_quota_reached": ("wrong_address",), "network_policy_denial": ("dns_failure",)}


def judged(context: Context) -> tuple[list[Fault], list[Cleared]]:
    """The faults that nothing else accounts for, the strongest first, and what was ruled out."""
    verdicts = [verdict for check in CHECKS for verdict in check(context)]
    faults = _merged([one for one in verdicts if isinstance(one, Fault)])
    touching: dict[tuple[str, str], list[Fault]] = defaultdict(list)
    for fault in faults:
        for one in (fault.about, *fault.explains):
            touching[one.namespace, one.name].append(fault)
    deeper = {fault: _deeper(context, fault, faults, touching) for fault in faults}

    def root_of(fault: Fault) -> Fault:
        chain = [fault]
        while (cause := deeper[chain[-1]]) and cause not in chain:
            chain.append(cause)
        return min(chain[chain.index(cause) :], key=faults.index) if cause else chain[-1]  # of a loop, the strongest

    roots = {fault: root_of(fault) for fault in faults}
    kept = _merged([replace(root, explains=(fault.about, *fault.explains)) for fault, root in roots.items()])
    involved = {one.name for fault in kept for one in (fault.about, *fault.involves, *fault.explains)}
    return kept, [one for one in verdicts if isinstance(one, Cleared) and one.about.name not in involved]


def _deeper(
    context: Context, fault: Fault, faults: list[Fault], touching: Mapping[tuple[str, str], list[Fault]]
) -> Fault | None:
    """Another fault that accounts for this one. `touching` has those about, or that explain, each name."""
    if fault.about.kind == "Node" and fault.secondary:
        return next((other for other in faults if not other.secondary), None)
    for other in touching[fault.about.namespace, fault.about.name]:
        hosts = other.about.kind == "Node" and not other.secondary and _all_on(context, fault.about, other.about)
        if other is not fault and (hosts or fault.cause in _IMPLIED.get(other.cause, ())):
            return other
    if not fault.secondary:
        return None
    dns = context.cluster.find("Service", "kube-system", "kube-dns") if fault.cause == "dns_failure" else None
    resolvers = [dns, *context.cluster.backends(dns)] if dns else []
    for callee in (fault.about, *resolvers, *reversed(context.below(fault.about)), *fault.involves):
        for other in touching.get((callee.namespace, callee.name), ()):
            as_vague = other.secondary and callee is fault.about
            if other is not fault and other.cause not in _HARMLESS_TO_CALLERS and not as_vague:
                return other
    return None


def _merged(faults: list[Fault]) -> list[Fault]:
    """One for each thing and cause, which explains all that its duplicates did."""
    best: dict[tuple[tuple[str, str, str], str], Fault] = {}
    explained: dict[tuple[tuple[str, str, str], str], dict[Resource, None]] = defaultdict(dict)
    for fault in sorted(faults, key=lambda one: -one.strength):
        best.setdefault((fault.about.key, fault.cause), fault)
        explained[fault.about.key, fault.cause] |= dict.fromkeys(fault.explains)
    return [
        replace(fault, explains=[one for one in explained[key] if one.key != fault.about.key])
        for key, fault in best.items()
    ]


def _all_on(context: Context, workload: Resource, node: Resource) -> bool:
    pods = context.troubled_pods(workload)
    return bool(pods) and all(pod.text("spec.nodeName") == node.name for pod in pods)

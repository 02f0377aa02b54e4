"""NetworkPolicies, judged by the calls that workloads are known to make."""

from collections.abc import Sequence

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Verdicts
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.kinds import DNS_NAMESPACE
from rootcall.packs.kubernetes.objects import Fields, Resource, containers, pairs
from rootcall.packs.kubernetes.pod_logs import UNANSWERED, ErrorKind
from rootcall.packs.kubernetes.selectors import selects
from rootcall.sdk.signals import is_loopback
from rootcall.sdk.text import listed
from rootcall.sdk.times import span

TOGETHER_SECONDS = 120  # a policy this much older than a workload was not deployed with it
_DNS_PORT = "53"


def check_network_policies(context: Context) -> Verdicts:
    cluster = context.cluster
    if not cluster.all("NetworkPolicy"):
        return
    for workload in cluster.workloads:
        inbound, outbound = (_governing(cluster, workload, way) for way in ("Ingress", "Egress"))
        callers = [pair for service in cluster.services(workload) for pair in context.callers.get(service, ())]
        for caller, address in callers:
            ports = _targets(cluster, workload, address.service, address.port)
            ways = (
                (inbound, "ingress", "from", caller),
                (_governing(cluster, caller, "Egress"), "egress", "to", workload),
            )
            for policies, rules, side, peer in ways:
                if policies and not _allow(cluster, policies, rules, side, peer, ports):
                    blocked = f"lets nothing from {caller.name} reach {address}"
                    yield _verdict(
                        context, workload if side == "from" else caller, policies, blocked, caller, address.host
                    )
        if (
            inbound
            and cluster.services(workload)
            and not callers
            and not any(policy.each("spec.ingress") for policy in inbound)
        ):
            yield _verdict(context, workload, inbound, f"lets nothing reach {workload.name}", None, "")
        if outbound:
            yield from _egress_faults(context, workload, outbound)


def _egress_faults(context: Context, workload: Resource, policies: Sequence[Resource]) -> Verdicts:
    """Check that a workload may reach DNS, and the outside hosts that its calls time out on."""
    cluster, addresses = context.cluster, context.addresses[workload]
    resolves = context.calls.get(workload) or context.failing(workload, ErrorKind.DNS)
    if resolves and not any(
        _reaches_dns(cluster, policy, rule) for policy in policies for rule in policy.each("spec.egress")
    ):
        yield _verdict(context, workload, policies, f"does not let {workload.name} reach DNS on port 53", workload, "")
    rules = [rule for policy in policies for rule in policy.each("spec.egress")]
    open_rules = [rule for rule in rules if not rule.each("to") or any(peer.get("ipBlock") for peer in rule.each("to"))]
    for address in addresses:
        outside = address.namespace is None and not is_loopback(address.host)
        ports = {str(address.port)} if address.port else set()
        allowed = any(
            not ports or not rule.each("ports") or any(_covers(port, ports) for port in rule.each("ports"))
            for rule in open_rules
        )
        if outside and not allowed and context.failing(workload, ErrorKind.TIMEOUT, naming=address.host):
            yield _verdict(
                context, workload, policies, f"does not let {workload.name} out to {address}", workload, address.host
            )


def _reaches_dns(cluster: Cluster, policy: Resource, rule: Fields) -> bool:
    ports = [port for port in rule.each("ports") if port.text("protocol") == "UDP"]
    if rule.each("ports") and not any(_covers(port, {_DNS_PORT, "dns"}) for port in ports):
        return False
    # A peer with only a podSelector is in the policy's own namespace.
    elsewhere = (peer.get("ipBlock") or peer.get("namespaceSelector") is not None for peer in rule.each("to"))
    return not rule.each("to") or policy.namespace == DNS_NAMESPACE or any(elsewhere)


def _verdict(
    context: Context, about: Resource, policies: Sequence[Resource], what: str, caller: Resource | None, host: str
) -> Fault | Cleared:
    """Judge a policy that blocks a call.

    Not every network plugin enforces policies, so an old one counts only if a log shows harm.
    """
    policy = max(policies, key=lambda resource: resource.changed)
    failed = context.failing(caller, *UNANSWERED, ErrorKind.DNS, naming=host) if caller else []
    text = f"{policy} {what}{_admitted(policy)}."
    new = context.cluster.is_recent(policy.changed) and policy.changed >= about.created - TOGETHER_SECONDS
    if not (failed or new or policy.name in context.asked):
        age = span(context.cluster.now - policy.changed)
        return Cleared(about, f"{text} It has been there for {age}, and no log that was read shows a call timing out.")
    text += f" The log of {caller.name} says: {failed[-1].words}" if caller and failed else ""
    quotes = (policy.quote("spec.podSelector"), policy.quote("metadata.name"), failed[-1].citation if failed else "")
    return Fault(
        about,
        "network_policy_denial",
        text,
        quotes,
        policy.changed,
        (policy,),
        [caller] if caller else [],
        inferred=not failed,
    )


def _admitted(policy: Resource) -> str:
    """Describe what a policy allows instead."""
    rules = [*policy.each("spec.ingress"), *policy.each("spec.egress")]
    peers = (peer for rule in rules for side in ("from", "to") for peer in rule.each(side))
    labels = (
        pairs(peer.mapping(f"{key}.matchLabels")) for peer in peers for key in ("podSelector", "namespaceSelector")
    )
    ports = (f"port {port.text('port')}" for rule in rules for port in rule.each("ports") if port.text("port"))
    allowed = list(dict.fromkeys(filter(None, [*labels, *ports])))
    return f": its rules name only {listed(allowed)}" if allowed else "" if rules else ": it denies all"


def _governing(cluster: Cluster, workload: Resource, way: str) -> list[Resource]:
    return [
        policy
        for policy in cluster.within(workload.namespace, "NetworkPolicy")
        if way
        in (policy.texts("spec.policyTypes") or (["Ingress", "Egress"] if policy.each("spec.egress") else ["Ingress"]))
        and selects(policy.at("spec.podSelector"), cluster.pod_labels(workload))
    ]


def _targets(cluster: Cluster, workload: Resource, service: Resource | None, port: int | None) -> set[str]:
    """Return the pod ports behind a Service's port, by number and by name. Empty if they are not known."""
    forwarded = service.each("spec.ports") if service else []
    targets = {
        exposed.text("targetPort") or exposed.text("port")
        for exposed in forwarded
        if port in (None, exposed.count("port"))
    }
    declared = (
        port for container in containers(cluster.sample_pod(workload).template) for port in container.each("ports")
    )
    spellings = ({port.text("name"), port.text("containerPort")} - {""} for port in declared)
    return targets.union(*(names for names in spellings if names & targets))


def _allow(
    cluster: Cluster, policies: Sequence[Resource], rules: str, side: str, peer: Resource | None, ports: set[str]
) -> bool:
    return any(
        (peer is None or not rule.each(side) or any(_admits(cluster, policy, party, peer) for party in rule.each(side)))
        and (not ports or not rule.each("ports") or any(_covers(port, ports) for port in rule.each("ports")))
        for policy in policies
        for rule in policy.each(f"spec.{rules}")
    )


def _covers(allowed: Fields, ports: set[str]) -> bool:
    numbers = range(allowed.count("port"), allowed.count("endPort") + 1)
    return allowed.text("port") in ("", *ports) or any(port.isdecimal() and int(port) in numbers for port in ports)


def _admits(cluster: Cluster, policy: Resource, allowed: Fields, peer: Resource) -> bool:
    """Return whether a rule's peer matches a workload. What cannot be worked out, such as an ipBlock, matches."""
    if allowed.get("ipBlock") is not None:
        return True
    namespace = cluster.find("Namespace", "", peer.namespace)
    if allowed.get("namespaceSelector") is None:
        inside = peer.namespace == policy.namespace
    else:
        inside = namespace is None or selects(allowed.at("namespaceSelector"), namespace.labels)
    return inside and selects(allowed.at("podSelector"), cluster.pod_labels(peer))

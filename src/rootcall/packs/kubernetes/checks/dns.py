"""Why names that exist do not resolve: the pod's own resolver, or the cluster's DNS server and its Corefile."""

import re
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address
from typing import TypeAlias

from rootcall.packs.kubernetes.checks.context import Context, Fault, Verdicts, sentences
from rootcall.packs.kubernetes.kinds import DNS_NAMESPACE, DNS_SERVER
from rootcall.packs.kubernetes.objects import Resource, wanted
from rootcall.packs.kubernetes.pod_logs import UNREACHED, ErrorKind, PodLogLine
from rootcall.sdk.text import listed

Failing: TypeAlias = dict[Resource, list[PodLogLine]]
"""The workloads that log failures, each with those lines."""

_TEMPLATE = re.compile(
    r"\btemplate[ \t]+(?:IN|ANY)[ \t]+(?:A|ANY)\b([^{}\n]{0,500})\{((?:[^{}]|\{\{[^{}]*\}\}){0,2000})\}"
)
_REWRITE = re.compile(r"\brewrite(?: stop| continue)? name(?: exact)? (\S+) (\S+)")
_PINNED = re.compile(r"^[ \t]*(\d+\.\d+\.\d+\.\d+)[ \t]+(\S+)", re.MULTILINE)
_FORWARD = re.compile(r"\bforward \. [^{\n]+")


def check_resolvers(context: Context) -> Verdicts:
    """Find pods that do not ask the cluster's DNS, and so cannot resolve its names."""
    cluster = context.cluster
    for workload, addresses in context.addresses.items():
        pod = cluster.sample_pod(workload).template
        policy, servers = pod.text("spec.dnsPolicy"), pod.texts("spec.dnsConfig.nameservers")
        on_host = bool(pod.get("spec.hostNetwork")) and policy in ("", "ClusterFirst")
        if policy not in ("None", "Default") and not on_host:
            continue
        failed = context.failing(workload, ErrorKind.DNS)
        inside = [address.host for address in addresses if address.service and not address.host[0].isdigit()]
        unresolved = [entry for host in inside for entry in context.failing(workload, ErrorKind.DNS, naming=host)]
        entry = next(reversed(unresolved or (failed if policy == "None" else [])), None)
        how = "hostNetwork and dnsPolicy ClusterFirst" if on_host else f"dnsPolicy {policy}"
        text = sentences(
            f"With {how}, {workload.name} asks {listed(servers) or 'the resolver of its node'}, not the cluster's DNS.",
            f"Its log says: {entry.words}" if entry else f"It is set to call {listed(inside, 3)}.",
        )
        quotes = (pod.quote("spec.dnsPolicy"), pod.quote("spec.dnsConfig"), entry.citation if entry else "")
        fault = Fault(workload, "dns_failure", text, quotes, workload.changed, inferred=on_host or not entry)
        if entry:
            yield fault
        elif inside and policy == "None" and all(map(_is_public, servers)) and cluster.live_pods(workload):
            yield context.unless_standing(fault)


def _is_public(server: str) -> bool:
    """Return whether a name server has a public address. A private one may be the cluster's, or a cache for it."""
    try:
        return ip_address(server).is_global
    except ValueError:
        return False


def dns_server(context: Context) -> Resource | None:
    cluster = context.cluster
    service = cluster.find("Service", DNS_NAMESPACE, "kube-dns")
    backends = cluster.backends(service) if service else []
    return next(iter(backends), None) or cluster.find("Deployment", DNS_NAMESPACE, DNS_SERVER)


def check_dns_server(context: Context) -> Verdicts:
    cluster, server = context.cluster, dns_server(context)
    failing = {workload: lines for workload in context.logs if (lines := context.failing(workload, ErrorKind.DNS))}
    # One that is among the workloads has its pods checked, which say why they are not ready.
    unchecked = server and server.get("status") and (server not in cluster.workloads or not wanted(server))
    if server and unchecked and failing and not server.count("status.readyReplicas"):
        text = f"The cluster's DNS server, {server}, has 0 of {wanted(server)} pods ready."
        yield _with_log(server, "dependency_down", text, server.quote("status"), failing)
    for config in cluster.anywhere("ConfigMap"):
        if corefile := config.mapping("data").get("Corefile"):
            about = cluster.find("Deployment", config.namespace, config.name) or config
            rules = re.sub(r"#.*", "", corefile)
            yield from _wrong_answer_faults(context, about, config, rules, failing)
            yield from _forwarding_faults(context, about, config, rules, failing)


def _wrong_answer_faults(context: Context, about: Resource, config: Resource, rules: str, failing: Failing) -> Verdicts:
    for what, words, services in _wrong_answers(context, config, rules):
        callers = {caller: address for service in services for caller, address in context.callers.get(service, ())}
        calls = (
            (caller, context.failing(caller, *UNREACHED, naming=address.host)) for caller, address in callers.items()
        )
        harmed = {caller: lines for caller, lines in calls if lines} or failing
        if (
            harmed
            or context.cluster.is_recent(config.changed)
            or context.asked & {service.name for service in services}
        ):
            text = f"The Corefile in {config} {what}."
            fault = _with_log(about, "wrong_dns_config", text, config.quote("data", words), harmed)
            explained, involved = [*harmed, *callers], [config, *services[:1]]
            yield replace(fault, since=config.changed, explains=explained, involves=involved)


def _forwarding_faults(context: Context, about: Resource, config: Resource, rules: str, failing: Failing) -> Verdicts:
    """Yield a fault if outside names stopped resolving just after an edit of a Corefile with its own forwarders."""
    forward = _FORWARD.search(rules)
    edited = config.created < config.changed and context.cluster.is_recent(config.changed)
    outside = {
        workload: lines
        for workload, lines in failing.items()
        for address in context.addresses[workload]
        if address.namespace is None and context.failing(workload, ErrorKind.DNS, naming=address.host)
    }
    if edited and outside and forward and "resolv.conf" not in forward[0]:
        text = f"The Corefile in {config} was edited, and sends outside names on with `{forward[0].strip()}`."
        fault = _with_log(about, "wrong_dns_config", text, config.quote("data", forward[0]), outside)
        yield replace(fault, since=config.changed, involves=[config], inferred=True)


def _with_log(about: Resource, cause: str, text: str, quote: str, failing: Failing) -> Fault:
    first = next(iter(failing), None)
    entry = failing[first][-1] if first else None
    text = sentences(text, f"The log of {first.name} says: {entry.words}" if first and entry else "")
    return Fault(about, cause, text, (quote, entry.citation if entry else ""), explains=list(failing))


def _wrong_answers(context: Context, config: Resource, corefile: str) -> Iterator[tuple[str, str, list[Resource]]]:
    """Yield each Corefile rule that breaks Service names: a description, the rule as written, and the Services."""
    services = {
        f"{service.name}.{service.namespace}.svc.cluster.local": service for service in context.cluster.all("Service")
    }
    serves_cluster = (config.namespace, config.name) == (DNS_NAMESPACE, DNS_SERVER)  # caches and gateways run it too
    if serves_cluster and corefile.strip() and not re.search(r"\bkubernetes\b|\bimport\b", corefile):
        yield (
            "has no kubernetes plugin, so no Service has a name",
            corefile.strip().partition("\n")[0],
            list(services.values()),
        )
    for match in _TEMPLATE.finditer(corefile):
        zones, body = [f".{zone.strip('.')}".rstrip(".") for zone in match[1].split()] or [""], match[2]
        # A pattern is never run. It counts if it spells out a Service's name, or no name at all.
        pattern = re.search(r"\bmatch (\S+)", body)
        literal = re.sub(r"[^\w.-]", "", pattern[1]).strip(".") if pattern else ""
        hit = [
            service
            for name, service in services.items()
            if f".{name}".endswith(tuple(zones)) and f".{name}".endswith(f".{literal}".rstrip("."))
        ]
        answer = re.search(r"\brcode (NXDOMAIN|SERVFAIL|REFUSED)", body)
        if hit and (answer or "answer" in body):
            names = literal or listed(match[1].split()) or "every name"
            what = f"has a template that answers {answer[1] if answer else 'by itself'} for {names}"
            yield what, match[0].partition("{")[0].strip(), hit
    for match in _REWRITE.finditer(corefile):
        if (service := services.get(match[1].rstrip("."))) and match[2] != match[1]:
            yield f"rewrites {match[1]} to {match[2]}", match[0], [service]
    for match in _PINNED.finditer(corefile):
        if (service := services.get(match[2].rstrip("."))) and service.text("spec.clusterIP") != match[1]:
            yield (
                f"pins {match[2]} to {match[1]}, though {service} is at {service.text('spec.clusterIP')}",
                match[0].strip(),
                [service],
            )

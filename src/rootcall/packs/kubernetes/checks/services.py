"""Whether each Service reaches pods, at a port that they serve."""

from collections.abc import Iterator
from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Verdicts, is_typo, sentences
from rootcall.packs.kubernetes.checks.ports import (
    declared_ports,
    logged_ports,
    main_logged_ports,
    main_ports,
    mentioned_ports,
    probed_ports,
)
from rootcall.packs.kubernetes.checks.routes import routed_services
from rootcall.packs.kubernetes.objects import Fields, Resource, pairs
from rootcall.packs.kubernetes.pod_logs import UNANSWERED, ErrorKind
from rootcall.sdk.text import listed


def check_services(context: Context) -> Verdicts:
    cluster = context.cluster
    unserved = [
        workload
        for workload in cluster.workloads
        if not cluster.services(workload) and workload.kind not in ("Job", "CronJob")
    ]
    routed = routed_services(context)
    for service in cluster.all("Service"):
        yield from _without_balancer(context, service)
        selector = service.mapping("spec.selector")
        if fault := _without_endpoints(context, service):
            yield fault
            continue
        if service.text("spec.type") == "ExternalName" or not cluster.knows("Pod", service.namespace):
            continue
        if not selector:
            yield from _without_selector(context, service)
            continue
        backends = cluster.backends(service)
        callers = [caller for caller, _ in context.callers.get(service, ())]
        needed = bool(callers) or service.key in routed or service.name in context.asked
        meant = (
            _intended_workload(context, service, backends, unserved)
            if needed or backends or not _is_spare(context, service)
            else None
        )
        if meant:
            labels = cluster.pod_labels(meant)
            near = {key: value for key, value in labels.items() if key in selector or value in selector.values()}
            found = f"which are those of {backends[0].name}" if backends else "which no pod has"
            text = (
                f"{service} selects {pairs(selector)}, {found}; the pods of {meant.name} have {pairs(near or labels)}."
            )
            quotes = (service.quote("spec.selector"), cluster.sample_pod(meant).template.quote("metadata.labels"))
            fault = Fault(service, "wrong_service_selector", text, quotes, service.changed, (meant,), callers)
            yield context.unless_standing(fault)
        elif backends:
            checks = (_port_faults, _foreign_backends, _kept_on_node)
            faults = (fault for check in checks for fault in check(context, service, backends))
            yield from (context.unless_standing(fault, *backends) for fault in faults)
        elif needed:
            text = f"{service} selects {pairs(selector)}, which no pod or workload has"
            text += f", and {callers[0].name} calls it." if callers else "."
            fault = Fault(
                service,
                "wrong_service_selector",
                text,
                (service.quote("spec.selector"),),
                service.changed,
                (),
                callers,
                inferred=True,
            )
            yield context.unless_standing(fault)
        else:
            yield Cleared(service, f"{service} selects no pod, but nothing here is known to call it.")


def _without_endpoints(context: Context, service: Resource) -> Fault | None:
    """Return the fault for a described Service that has no endpoints, if no pod's labels can show why."""
    selector = service.mapping("spec.selector")
    if not (service.get("readFrom") and selector) or service.get("status.endpoints"):
        return None
    if any(pod.labels for pod in context.cluster.within(service.namespace, "Pod")) or context.cluster.backends(service):
        return None
    text = f"{service} has no endpoints: no ready pod has {pairs(selector)}."
    return Fault(service, "no_backend", text, (service.quote("spec.selector"),), symptom=True)


def _is_spare(context: Context, service: Resource) -> bool:
    """Return whether a Service selects a role that an operator gives to pods, such as replica, and none has it now."""
    cluster, selector = context.cluster, service.mapping("spec.selector")
    for workload in cluster.workloads:
        if workload.namespace == service.namespace and workload.kind != "Pod":
            labels, fixed = cluster.pod_labels(workload), workload.template.mapping("metadata.labels")
            differing = [key for key, value in selector.items() if labels.get(key) != value]
            if (
                len(differing) < len(selector)
                and differing
                and all(key in labels and key not in fixed for key in differing)
            ):
                return True
    return False


def _without_balancer(context: Context, service: Resource) -> Verdicts:
    if service.text("spec.type") == "LoadBalancer" and not service.get("status.loadBalancer.ingress"):
        for message in context.messages(service, "SyncLoadBalancerFailed", "AllocationFailed")[:1]:
            text = f"{service} has no load balancer: {message}."
            yield Fault(service, "load_balancer_pending", text, (message.quote,), service.changed)


def _foreign_backends(context: Context, service: Resource, backends: list[Resource]) -> Iterator[Fault]:
    """Find a selector so loose that it also matches another workload's pods, which serve other ports."""
    cluster = context.cluster
    targets = {port.text("targetPort") or port.text("port") for port in service.each("spec.ports")}
    templates = {backend: cluster.sample_pod(backend).template for backend in backends if cluster.ready_pods(backend)}
    serving = [backend for backend, template in templates.items() if targets & mentioned_ports(template)]
    for backend, template in templates.items() if serving and service.text("spec.clusterIP") != "None" else ():
        if backend not in serving and (
            ports := sorted(port.text("containerPort") for port in declared_ports(template))
        ):
            text = (
                f"{service} selects {pairs(service.mapping('spec.selector'))}, which also takes in the pods of "
                f"{backend.name}. They serve {listed(ports)} and not {listed(sorted(targets))}, so some calls fail."
            )
            callers = [caller for caller, _ in context.callers.get(service, ())]
            since = max(service.changed, backend.changed)
            quotes = (service.quote("spec.selector"),)
            yield Fault(
                service, "wrong_service_selector", text, quotes, since, (serving[0], backend), callers, inferred=True
            )


def _kept_on_node(context: Context, service: Resource, backends: list[Resource]) -> Iterator[Fault]:
    cluster = context.cluster
    served = {pod.text("spec.nodeName") for backend in backends for pod in cluster.ready_pods(backend)}
    if service.text("spec.internalTrafficPolicy") != "Local" or not served:
        return
    for caller, _ in context.callers.get(service, ()):
        if stranded := sorted({pod.text("spec.nodeName") for pod in cluster.live_pods(caller)} - served - {""}):
            text = f"{service} has internalTrafficPolicy Local, and no pod on {listed(stranded)}"
            text += f", where {caller.name} calls it."
            quotes = (service.quote("spec.internalTrafficPolicy"),)
            yield Fault(service, "wrong_traffic_policy", text, quotes, service.changed, backends[:1], (caller,))


def _without_selector(context: Context, service: Resource) -> Verdicts:
    """Find a Service that is called, and has neither a selector nor endpoints."""
    cluster, callers = context.cluster, [caller for caller, _ in context.callers.get(service, ())]
    slices = cluster.within(service.namespace, "EndpointSlice")
    given = any(
        endpoints.labels.get("kubernetes.io/service-name") == service.name and endpoints.each("endpoints")
        for endpoints in slices
    )
    if callers and not given and cluster.knows("EndpointSlice", service.namespace):
        text = f"{service} has no selector, and has been given no endpoints; {callers[0].name} calls it."
        quotes = (service.quote("metadata.name"),)
        yield context.unless_standing(
            Fault(service, "wrong_service_selector", text, quotes, service.changed, (), callers)
        )


def _intended_workload(
    context: Context, service: Resource, backends: list[Resource], unserved: list[Resource]
) -> Resource | None:
    """Return the workload that a Service was meant for, if the Service does not select it."""
    cluster, selector = context.cluster, service.mapping("spec.selector")
    kinds = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
    namesake = next(filter(None, (cluster.find(kind, service.namespace, service.name) for kind in kinds)), None)
    if backends:  # only if they have a Service of their own, so that a switch from blue to green is not blamed
        taken = all(
            backend.name != service.name and cluster.find("Service", backend.namespace, backend.name)
            for backend in backends
        )
        return namesake if taken and namesake in unserved else None
    if namesake:
        return namesake

    def resembles(workload: Resource) -> bool:
        values = cluster.pod_labels(workload).values()
        return service.name.startswith(f"{workload.name}-") or any(
            is_typo(wanted, value) for wanted in (*selector.values(), service.name) for value in values
        )

    near = [workload for workload in unserved if workload.namespace == service.namespace]
    targets = {port.text("targetPort") or port.text("port") for port in service.each("spec.ports")}
    serving = [workload for workload in near if targets & mentioned_ports(cluster.sample_pod(workload).template)]
    called = bool(context.callers.get(service)) and len(serving) == 1
    return next(filter(resembles, [*serving, *near]), serving[0] if called else None)


def _port_faults(context: Context, service: Resource, backends: list[Resource]) -> Iterator[Fault]:
    callers, ports = context.callers.get(service, []), service.each("spec.ports")
    faults = [(port, fault) for port in ports if (fault := _port_fault(context, service, port, backends))]
    for port, fault in faults:
        using = [caller for caller, address in callers if address.port == port.count("port")]
        # One of several ports is often a spare, or for metrics that were never switched on.
        if using or (len(faults) == len(ports) and service.text("spec.clusterIP") != "None"):
            yield replace(fault, explains=using)


def _port_fault(context: Context, service: Resource, port: Fields, backends: list[Resource]) -> Fault | None:
    templates = [context.cluster.sample_pod(backend).template for backend in backends]
    target, server = port.text("targetPort") or port.text("port"), backends[0]
    quotes = (port.quote("targetPort") or port.quote("port"), service.quote("metadata.name"))
    declared = [exposed for template in templates for exposed in declared_ports(template)]
    if same := [exposed for exposed in declared if target in (exposed.text("containerPort"), exposed.text("name"))]:
        ports = service.each("spec.ports")
        offered = {_protocol(other) for other in ports if (other.text("targetPort") or other.text("port")) == target}
        text = f"{service} forwards port {port.text('port')} as {_protocol(port)}"
        text += f", but {server.name} serves it as {_protocol(same[0])}."
        fault = Fault(
            service, "wrong_service_protocol", text, (port.quote("protocol"), quotes[1]), service.changed, (server,)
        )
        return fault if offered.isdisjoint(map(_protocol, same)) else None
    lines = [entry for backend in backends for entry in context.logs.get(backend, ())]
    probed = {number for template in templates for number in probed_ports(template)}
    if (
        target in logged_ports(lines)
        or target in probed
        or any(target in mentioned_ports(template) for template in templates)
    ):
        return None
    logged = main_logged_ports(lines)
    # A container that declares nothing may serve anything, and a sidecar's ports say nothing of its neighbour's.
    own = [main_ports(container) for template in templates for container in template.each("spec.containers")[:1]]
    stated = set().union(*own) if all(own) else set()
    failed = [
        entry
        for caller, address in context.callers.get(service, ())
        for entry in context.failing(caller, ErrorKind.REFUSED, *UNANSWERED, naming=address.host)[-1:]
    ]
    ready = any(map(context.cluster.ready_pods, backends))
    served = sorted(set(logged) or stated or (probed if failed else ()))
    if target.isdecimal() and not (served or (ready and failed and failed[0].error_kind == ErrorKind.REFUSED)):
        return None
    text = sentences(
        f"{service} forwards port {port.text('port')} to targetPort {target}, but {server.name} "
        + (f"serves {listed(served)}." if served else "serves no such port."),
        f"A caller's log says: {failed[0].words}" if failed else "",
    )
    cited = [entry.citation for entry in (*list(logged.values())[:1], *failed[:1])]
    seen = not target.isdecimal() or logged or (failed and served) or stated & probed
    return Fault(service, "wrong_service_port", text, (*quotes, *cited), service.changed, (server,), inferred=not seen)


def _protocol(port: Fields) -> str:
    return port.text("protocol") or "TCP"

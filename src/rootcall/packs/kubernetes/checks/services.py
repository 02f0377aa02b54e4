"""Whether each Service reaches pods, at a port that they serve."""

from collections.abc import Iterator

from rootcall.core.units import listed
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Verdicts, is_slip
from rootcall.packs.kubernetes.checks.probes import served_ports
from rootcall.packs.kubernetes.objects import Fields, Resource, containers, pairs


def check_services(context: Context) -> Verdicts:
    cluster = context.cluster
    unserved = [one for one in cluster.workloads if not cluster.services(one) and one.kind not in ("Job", "CronJob")]
    for service in cluster.all("Service"):
        selector = service.mapping("spec.selector")
        if service.text("spec.type") == "ExternalName" or not cluster.knows("Pod", service.namespace):
            continue
        if not selector:
            yield from _without_selector(context, service)
            continue
        backends = cluster.backends(service)
        callers = [caller for caller, _ in context.callers.get(service, ())]
        meant = _meant(context, service, backends, unserved)
        if meant:
            labels = cluster.pod_labels(meant)
            near = {key: value for key, value in labels.items() if key in selector or value in selector.values()}
            found = f"which are those of {backends[0].name}" if backends else "which no pod has"
            text = (
                f"{service} selects {pairs(selector)}, {found}; the pods of {meant.name} have {pairs(near or labels)}."
            )
            quotes = (service.quote("spec.selector"), cluster.specimen(meant).template.quote("metadata.labels"))
            strength = 1.0 if meant.name == service.name or callers else 0.85
            fault = Fault(service, "wrong_service_selector", text, quotes, strength, service.changed, (meant,), callers)
            yield context.unless_standing(fault)
        elif backends:
            yield from (context.unless_standing(fault, *backends) for fault in _port_faults(context, service, backends))
        elif callers or service.name in context.asked:
            text = f"{service} selects {pairs(selector)}, which no pod or workload has"
            text += f", and {callers[0].name} calls it." if callers else "."
            fault = Fault(
                service,
                "wrong_service_selector",
                text,
                (service.quote("spec.selector"),),
                0.6,
                service.changed,
                (),
                callers,
            )
            yield context.unless_standing(fault)
        else:
            yield Cleared(service, f"{service} selects no pod, but nothing here is known to call it.")


def _without_selector(context: Context, service: Resource) -> Verdicts:
    """Such a Service leads only to the endpoints that someone gives it."""
    cluster, callers = context.cluster, [caller for caller, _ in context.callers.get(service, ())]
    slices = cluster.within(service.namespace, "EndpointSlice")
    given = any(
        one.labels.get("kubernetes.io/service-name") == service.name and one.each("endpoints") for one in slices
    )
    if callers and not given and cluster.knows("EndpointSlice", service.namespace):
        text = f"{service} has no selector, and has been given no endpoints; {callers[0].name} calls it."
        quotes = (service.quote("metadata.name"),)
        yield context.unless_standing(
            Fault(service, "wrong_service_selector", text, quotes, 0.8, service.changed, (), callers)
        )


def _meant(context: Context, service: Resource, backends: list[Resource], unserved: list[Resource]) -> Resource | None:
    """The workload that a Service was made for, if it does not select it."""
    cluster, selector = context.cluster, service.mapping("spec.selector")
    kinds = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
    namesake = next(filter(None, (cluster.find(kind, service.namespace, service.name) for kind in kinds)), None)
    if backends:  # only if they have a Service of their own, so that a switch from blue to green is not blamed
        taken = all(one.name != service.name and cluster.find("Service", one.namespace, one.name) for one in backends)
        return namesake if taken and namesake in unserved else None
    if namesake:
        return namesake

    def resembles(workload: Resource) -> bool:
        values = cluster.pod_labels(workload).values()
        return service.name.startswith(f"{workload.name}-") or any(
            is_slip(wanted, value) for wanted in (*selector.values(), service.name) for value in values
        )

    near = [one for one in unserved if one.namespace == service.namespace]
    targets = {port.text("targetPort") or port.text("port") for port in service.each("spec.ports")}
    serving = [one for one in near if targets & served_ports(cluster.specimen(one).template)]
    called = bool(context.callers.get(service)) and len(serving) == 1
    return next(filter(resembles, [*serving, *near]), serving[0] if called else None)


def _port_faults(context: Context, service: Resource, backends: list[Resource]) -> Iterator[Fault]:
    templates = [context.cluster.specimen(one).template for one in backends]
    declared = [port for template in templates for one in containers(template) for port in one.each("ports")]
    served = {port for template in templates for port in served_ports(template)}
    probed = {port for template in templates for port in _probed(template)}
    callers = context.callers.get(service, [])
    ports, faults = service.each("spec.ports"), []
    for port in ports:
        target = port.text("targetPort") or port.text("port")
        same = [one for one in declared if target in (one.text("containerPort"), one.text("name"))]
        offered = {_protocol(one) for one in ports if (one.text("targetPort") or one.text("port")) == target}
        if same and offered.isdisjoint(map(_protocol, same)):
            text = f"{service} forwards port {port.text('port')} as {_protocol(port)}"
            text += f", but {backends[0].name} serves it as {_protocol(same[0])}."
            faults.append((port, "wrong_service_protocol", text, port.quote("protocol")))
        elif not same and target not in served | probed and (served or probed or not target.isdecimal()):
            known = sorted({one.text("containerPort") for one in declared} or probed)
            text = f"{service} forwards port {port.text('port')} to {target}"
            text += f", but {backends[0].name} serves {listed(known) or 'no such port'}."
            faults.append((port, "wrong_service_port", text, port.quote("targetPort") or port.quote("port")))
    for port, cause, text, quote in faults:
        using = [caller for caller, address in callers if address.port == port.count("port")]
        # One of several ports is often a spare, or for metrics that were never switched on.
        if using or (len(faults) == len(ports) and service.text("spec.clusterIP") != "None"):
            strength = 0.95 if backends[0].name == service.name or using else 0.85
            yield Fault(
                service,
                cause,
                text,
                (quote, service.quote("metadata.name")),
                strength,
                service.changed,
                backends[:1],
                using,
            )


def _protocol(port: Fields) -> str:
    return port.text("protocol") or "TCP"


def _probed(template: Fields) -> set[str]:
    probes = (one.at(f"{kind}Probe") for one in containers(template) for kind in ("readiness", "liveness"))
    return {probe.text(f"{handler}.port") for probe in probes for handler in ("httpGet", "tcpSocket", "grpc")} - {""}

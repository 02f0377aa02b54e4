"""Whether the addresses in a workload's env, arguments and configuration lead anywhere."""

import re
from collections.abc import Sequence

from rootcall.packs.kubernetes.addresses import ADDRESS_NAME, Address
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Verdicts, is_typo, squashed
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.pod_logs import UNREACHED, ErrorKind
from rootcall.plugin import Citation
from rootcall.sdk.text import listed

_DISCOVERED = ("lb",)  # such a name is looked up in a registry of services, not in DNS


def check_addresses(context: Context) -> Verdicts:
    for workload, addresses in context.addresses.items():
        if not (context.cluster.live_pods(workload) or workload in context.logs):
            continue
        for address in addresses:
            if address.scheme not in _DISCOVERED and (verdict := _check_address(context, workload, address)):
                yield (
                    context.unless_standing(verdict, context.cluster.sample_pod(workload))
                    if isinstance(verdict, Fault)
                    else verdict
                )


def leads_nowhere(context: Context, address: Address) -> bool:
    return not address.service and address.namespace is not None and context.cluster.knows("Service", address.namespace)


def _check_address(context: Context, workload: Resource, address: Address) -> Fault | Cleared | None:
    held = f" in {address.holder}" if address.holder is not workload else ""
    text = (
        f"{workload.name} has {address.setting}{held} set to {address}"
        if address.setting
        else f"{workload.name} calls {address}"
    )
    failed = context.failing(workload, *UNREACHED, naming=str(address) if address.local else address.host)
    logged = f" Its log says: {failed[-1].words}" if failed else ""
    quotes: tuple[str | Citation, ...] = (address.quote, failed[-1].citation if failed else "")

    def fault_of(why: str, *others: Resource, inferred: bool = False) -> Fault:
        involved = [resource for resource in (address.holder, *others) if resource is not workload]
        since = max(address.holder.changed, workload.changed)
        if not address.setting:  # no edit is known to have brought it in
            since = min((entry.record.time for entry in failed if entry.record.time), default=since)
        return Fault(
            workload,
            "wrong_address",
            f"{text}, {why}.{logged}",
            quotes,
            since,
            involved,
            inferred=inferred and not failed,
        )

    if service := address.service:
        offered = [port.count("port") for port in service.each("spec.ports")]
        direct = service.text("spec.clusterIP") == "None" or service.text("spec.type") == "ExternalName"
        if address.port and offered and address.port not in offered and not direct:
            why = f"but {service} listens on {listed([str(port) for port in offered])}"
            callers = context.callers.get(service, [])
            agreed = len({caller for caller, _ in callers}) > 1 and all(
                other.port == address.port for _, other in callers
            )
            if agreed or service.changed > max(service.created, workload.changed, address.holder.changed):
                quotes = (service.quote("spec.ports"), *quotes)
                return Fault(
                    service,
                    "wrong_service_port",
                    f"{text}, {why}.",
                    quotes,
                    service.changed,
                    (),
                    [caller for caller, _ in callers],
                )
            return fault_of(why, service)
        twice = not address.in_file and sum(other.service is service for other in context.configured[workload]) > 1
        meant = _named_by(context, workload, address, exactly=True) if twice else None
        if meant and squashed(service.name) in _settings(context, workload):
            return fault_of(f"which is {service}, though there is a {meant}", meant, inferred=True)
        return None
    if not leads_nowhere(context, address):
        meant = _named_by(context, workload, address, exactly=True) if failed and not address.in_file else None
        return fault_of(f"though there is a {meant}", meant) if meant else None
    name = address.host.partition(".")[0]
    namesakes = (other for other in context.cluster.workloads if other.key[1:] == (address.namespace, name))
    if bare := next(namesakes, None):
        return _unserved(context, bare, workload, f"{text}.{logged}", quotes)
    services = context.cluster.anywhere("Service")
    moved = (
        service
        for service in services
        if service.name == name and (service.namespace == workload.namespace or address.port)
    )
    typos = (service for service in services if service.namespace == address.namespace and is_typo(service.name, name))
    meant = next(typos, None) or (
        None if address.in_file else _named_by(context, workload, address) or next(moved, None)
    )
    if meant:
        where = f" in {meant.namespace}" if meant.namespace != address.namespace else ""
        return fault_of(f"but there is no such Service; there is {meant.name}{where}", meant)
    if failed and (address.setting or failed[-1].error_kind == ErrorKind.DNS):
        return fault_of("but there is no such Service")
    if address.in_file or not address.setting:
        return None
    return Cleared(workload, f"{text}, which is no Service, but nothing shows that it is used.")


def _unserved(
    context: Context, server: Resource, caller: Resource, call: str, quotes: Sequence[str | Citation]
) -> Fault:
    """Return the fault for a call to a workload's own name, when no Service has that name."""
    others = [service.name for service in context.cluster.services(server)]
    if others:
        text = f"{call} There is no such Service; {server} is behind {listed(others)}."
        return Fault(caller, "wrong_address", text, quotes, caller.changed, (server,))
    since = next((entry.record.time for entry in context.error_lines(caller, ErrorKind.DNS, naming=server.name)), None)
    failed = any(isinstance(quote, Citation) for quote in quotes)
    text = f"{server} has no Service, so its name does not resolve. {call}"
    return Fault(server, "missing_service", text, quotes, since, (), (caller,), inferred=not failed)


def _stem(setting: str) -> str:
    return squashed(ADDRESS_NAME.sub("", setting))


def _settings(context: Context, workload: Resource) -> set[str]:
    return {_stem(address.setting) for address in context.addresses[workload]}


def _named_by(context: Context, workload: Resource, address: Address, *, exactly: bool = False) -> Resource | None:
    """Return the Service that a setting is named after, as `PAYMENTS_URL` is after `payments`, if nothing else reaches
    it.
    """
    stem = _stem(address.setting)
    reached = {other.service for other in context.addresses[workload]} | set(context.cluster.services(workload))
    for service in context.cluster.within(workload.namespace, "Service") if len(stem) > 2 else ():
        name = squashed(service.name)
        begins = stem == squashed(service.name.partition("-")[0]) and service not in context.callers
        alike = re.sub("(service|svc)$", "", stem) == re.sub("(service|svc)$", "", name)
        if service not in reached and (alike or (begins and not exactly)):
            return service
    return None

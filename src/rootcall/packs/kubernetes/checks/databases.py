"""Databases, whose trouble often shows only in their clients' logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rootcall.packs.kubernetes.checks.context import Context, Fault
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.pod_logs import ErrorKind, PodLogLine
from rootcall.sdk.logs import ports_of, technology_in
from rootcall.sdk.signals import is_loopback
from rootcall.sdk.text import listed, plural

FEWEST_LINES = 3  # a failover refuses a write or two in passing
_BESIDE_A_SERVER = re.compile(r"exporter|client|operator|admin|commander|express|\bui\b|backup")
_REFUSALS = {
    ErrorKind.CONNECTIONS: ("database_at_max_clients", "has no connections left"),
    ErrorKind.READ_ONLY: ("read_only_database", "refuses writes"),
}


def technology_of(context: Context, workload: Resource) -> str | None:
    """Return the server that a workload runs, going by its images, or else by their ports."""
    for container in context.cluster.sample_pod(workload).template.each("spec.containers"):
        image = container.text("image").rpartition("/")[2].partition(":")[0]
        ports = {port.count("containerPort") for port in container.each("ports")}
        by_image = None if _BESIDE_A_SERVER.search(image) else technology_in(image)
        if not ports and container.get("command") and not context.cluster.services(workload):
            continue  # a server's image is often run only for its client
        # An application may be named after its database, as in orders-mysql-writer, and then has ports of its own.
        if by_image and (not ports or ports & set(ports_of(by_image)) or "-" not in image):
            return by_image
        if by_port := technology_in(" ".join(f":{port}" for port in sorted(ports))):
            return by_port
    return None


def database_of(context: Context, client: Resource, engine: str | None) -> tuple[Resource | None, bool]:
    """Return the database that a workload uses, and whether that is certain. Its address is often in a Secret."""
    cluster = context.cluster
    if engine and technology_of(context, client) == engine:
        return client, True
    servers = [
        workload
        for workload in cluster.workloads
        if (own := technology_of(context, workload)) and engine in (own, None)
    ]
    logged = " ".join(entry.line.message for entry in context.logs.get(client, ()) if entry.error_kind)
    for server in servers:
        if server in context.calls.get(client, ()) or any(
            f"{service.name}:" in logged for service in cluster.services(server)
        ):
            return server, True
    elsewhere = any(
        address.namespace is None and not is_loopback(address.host) and technology_in(f"{address.scheme} {address}")
        for address in context.addresses.get(client, ())
    )
    near = [] if elsewhere or not engine else [server for server in servers if server.namespace == client.namespace]
    # Things that belong together tend to be named alike, and to be deployed together.
    best = max(near, key=lambda resource: (_shared_start(resource.name, client.name), resource.changed), default=None)
    return best, len(near) == 1


def engine_in(lines: Sequence[PodLogLine]) -> str | None:
    """Return the server that errors name, by its wording or by its client library."""
    return next(
        (entry.meaning.technology for entry in reversed(lines) if entry.meaning and entry.meaning.technology), None
    )


def _shared_start(first: str, second: str) -> int:
    return next(
        (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), len(first)
    )


def check_databases(context: Context) -> Iterator[Fault]:
    cluster = context.cluster
    for kind, (cause, what) in _REFUSALS.items():
        by_server: dict[Resource | None, dict[Resource, Sequence[PodLogLine]]] = defaultdict(dict)
        sure: set[Resource | None] = set()
        for workload in context.logs:
            lines = [
                entry
                for entry in context.error_lines(workload, kind)
                if cluster.is_recent(entry.record.time or cluster.now, ACTIVE_SECONDS)
            ]
            if lines:
                server, known = database_of(context, workload, engine_in(lines[-1:]))
                by_server[server][workload] = lines
                sure |= {server} if known else set()
        for server, clients in by_server.items():
            lines = [entry for logged in clients.values() for entry in logged]
            if len(lines) < FEWEST_LINES and not any(map(context.troubled_pods, clients)):
                continue
            loudest = max(clients, key=lambda client: len(clients[client]))
            last = clients[loudest][-1]
            text = (
                f"{server.name if server else 'A database outside what was read'} {what}, say "
                f"{plural(len(lines), 'log line')} of {listed([caller.name for caller in clients], 3)}: {last.words}"
            )
            if server and server not in sure:
                text += f" (The address is not visible; {server.name} is the likeliest of the databases here.)"
            since = min(filter(None, (entry.line.time for entry in lines)), default=None)
            yield Fault(
                server or loudest,
                cause,
                text,
                (last.citation,),
                since,
                explains=list(clients),
                inferred=server not in sure,
            )

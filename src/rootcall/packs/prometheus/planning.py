"""Works out which queries to run on a server, from the metrics and labels that it has. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest

from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.guessing import guessed_plans, limit_measures, stem_of
from rootcall.packs.prometheus.queries import Plan, Server
from rootcall.packs.prometheus.requests import request_plans
from rootcall.plugin import Kind
from rootcall.sdk.technologies import PLACEHOLDER, Measure, Technology

MOST_GUESSED = 24  # queries of one kind that go before the technologies' own
_OF_REQUESTS = (Kind.LATENCY, Kind.ERRORS, Kind.TRAFFIC)
_FAILURES = (Kind.UP, Kind.ERRORS, Kind.ERROR_COUNT)
UNJUDGED = (Kind.OTHER, Kind.NETWORK)  # these add detail about a suspect, and never make a component one


def plans(server: Server) -> list[Plan]:
    """Return every query worth running, the most useful first. Each technology's best comes before any second best."""
    table = conventions()
    requests = [plan for family in table.requests for plan in request_plans(server, family)]
    requests += (
        plan
        for technology in server.technologies
        for family in technology.requests
        for plan in request_plans(server, family, technology)
    )
    rest = unknown_metrics(server)
    guessed = sorted(guessed_plans(server, rest), key=lambda plan: (plan.kind in UNJUDGED, plan.kind not in _FAILURES))
    first = [plan for plan in guessed if plan.kind is Kind.UP][:MOST_GUESSED]
    first += [plan for plan in guessed if plan.family and plan.kind in _OF_REQUESTS][:MOST_GUESSED]
    known = [
        [*(plan for measure in table.signals for plan in measure_plans(server, measure)), *_placement(server)],
        *(list(_technology_plans(server, technology)) for technology in server.technologies),
    ]
    in_turn = [plan for turn in zip_longest(*known) for plan in turn if plan]
    limits = [plan for measure in limit_measures(server, rest) for plan in measure_plans(server, measure)]
    limits = [replace(plan, guessed=True) for plan in limits]
    return list(dict.fromkeys([*requests, *first, *in_turn, *limits, *guessed]))


def is_detail(plan: Plan) -> bool:
    """Return whether a plan can only add detail about a suspect, and cannot make a component one."""
    return plan.guessed and plan.kind in UNJUDGED


def unknown_metrics(server: Server) -> list[str]:
    """Return the metrics that no convention and no technology covers."""
    table = conventions()
    families = [*table.requests, *(family for technology in server.technologies for family in technology.requests)]
    covered = {name for family in families for name in (*family.histogram, family.counter, family.failures)}
    # A technology's prefix is its own only where it runs: an application may well have a redis_errors_total.
    prefixes = tuple(
        prefix
        for technology in server.technologies
        if not technology.is_server or any(map(server.first, technology.recognised_by))
        for prefix in technology.prefixes
    )
    ignored = re.compile(table.labels.ignored)
    return sorted(
        name
        for name in server.metrics
        if not (name.startswith(prefixes) or ignored.search(name) or {name, stem_of(name)} & covered)
    )


def _technology_plans(server: Server, technology: Technology) -> Iterator[Plan]:
    component = technology.component or conventions().labels.component
    for edge in technology.edge:
        if (metric := server.first(edge.metric)) and server.known(edge.label):
            source = server.select(metric, edge.where)
            query = server.joined("count", source, ["cluster", "namespace", *component, *edge.label])
            yield Plan("edges", query, None, source=source, component=component, technology=technology, edge=edge)
    for measure in technology.signal:
        yield from measure_plans(server, measure, technology)


def measure_plans(server: Server, measure: Measure, technology: Technology | None = None) -> Iterator[Plan]:
    """Yield the plan for the first of a signal's queries that the server can answer, if there is one."""
    written = next((query for query in measure.query if all(map(server.first, _metrics_in(query)))), None)
    own = measure.component or (technology.component if technology else ())
    if written is None or (own and not server.known(own)):
        return
    namespace = None if measure.shared or (technology and technology.shared) else "namespace"

    def select(names: str, matchers: str = "") -> str:
        return server.select(server.first(names) or names, matchers, namespace=namespace)

    inner = PLACEHOLDER.sub(lambda match: select(match[1], match[2] or ""), " ".join(written.split()))
    component, apart = own or conventions().labels.component, measure.apart
    # A limit is each server's own. An application has too many instances to read them all apart.
    if measure.threshold is not None and technology and technology.is_server and not measure.combine:
        apart = (*apart, "instance")
    yield Plan(
        measure.name,
        server.joined(measure.aggregate, inner, ["cluster", namespace or "", *component, *apart]),
        measure.kind,
        measure.unit,
        select(_metrics_in(written)[0]),
        component,
        subject=measure.subject or (technology.subject if technology else None),
        apart=apart,
        technology=technology,
        measure=measure,
    )


@cache
def _metrics_in(query: str) -> Sequence[str]:
    return tuple(match[1] for match in PLACEHOLDER.finditer(query))


def _placement(server: Server) -> Iterator[Plan]:
    metric = server.first("kube_pod_info|container_memory_working_set_bytes")
    if metric and {"pod", "node"} <= server.labels:
        query = server.joined("count", server.select(metric), ["namespace", "workload", "node", "host_ip"])
        yield Plan("placement", query, None, source=server.select(metric), component=("workload",))

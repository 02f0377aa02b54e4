"""Aliases from exporters' metrics: the address of a monitored server, and a proxy's names for hosts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.conventions import Alias, conventions
from rootcall.packs.prometheus.edges import named_in_label
from rootcall.packs.prometheus.inventory import MOST_ADDRESSES, RECENT_SECONDS
from rootcall.packs.prometheus.queries import Plan, Server, plain
from rootcall.plugin import Entity, Evidence, Subject
from rootcall.sdk.signals import host_of, is_loopback


def aliases_plan(server: Server) -> Plan | None:
    component, queries = conventions().labels.component, []
    for alias in conventions().aliases:
        if alias.metric in server.metrics:
            recent = f"last_over_time({server.select(alias.metric)}[{RECENT_SECONDS:.0f}s])"
            kept = ["cluster", "namespace", *component, "instance", alias.label, alias.of]
            queries.append(server.joined("max", recent, kept, also=("__name__",)))
    return Plan("aliases", " or ".join(queries), None, component=component) if queries else None


def aliased(plan: Plan, evidence: Evidence, components: Components) -> Iterator[Entity]:
    """Yield the entities and their aliases from the answer to `aliases_plan`."""
    by_metric = {alias.metric: alias for alias in conventions().aliases}
    found: dict[Subject, set[str]] = defaultdict(set)
    for row, value in zip(evidence.data.labels, evidence.data.values[:, 0], strict=True):
        labels = {plain(name): text for name, text in row.items()}
        alias, job = by_metric.get(labels.get("__name__", "")), subject_in(labels, plan)
        if not (alias and job and (owner := components.known(job))):
            continue
        text = labels.get(alias.label, "") if alias.label else f"{value:.0f}"
        if alias.of:
            owner = named_in_label(labels.get(alias.of, ""), owner, components, {})
        if owner and text:
            found[owner].update(_spellings(alias, text, labels))
    return (Entity(subject=subject, aliases=tuple(sorted(names)[:MOST_ADDRESSES])) for subject, names in found.items())


def _spellings(alias: Alias, text: str, labels: Mapping[str, str]) -> tuple[str, ...]:
    if alias.of:
        return (text,)
    host, _, port = text.rpartition(":")
    if not port.isdigit() or int(port) == 0:  # a socket in the filesystem
        return ()
    # What an exporter calls localhost is the host at which it is scraped.
    host = host if host and not is_loopback(host_of(text)) else host_of(labels.get("instance", ""))
    return (f"127.0.0.1:{port}", f"localhost:{port}") if is_loopback(host) else (f"{host}:{port}",) if host else ()

"""What the scrape targets say of the map: their addresses, their machines, their software and their versions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from rootcall.core.series import label_text
from rootcall.core.signal import host_of, is_loopback
from rootcall.core.times import MINUTE
from rootcall.core.units import listed
from rootcall.logs import technology_in
from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.planning import Plan, Server
from rootcall.plugin import Change, Citation, Edge, Entity, Evidence, Fact, Relation, Subject

MOST_NAMES = 100  # in one selector
MOST_ADDRESSES = 50  # of one entity
RECENT_SECONDS = 10 * MINUTE  # a target that is down has stopped saying what it is
_MARKER = re.compile(r"(\w+?)_up|(\w+?)_?exporter_build_info")
_VERSIONED = re.compile(r"(?:_info|_version)$")
_NOT_THE_APPLICATION = re.compile(r"exporter|^(?:probe|kube\w*|node|prometheus|alertmanager|go|python|nodejs|jvm)_")
_MACHINES = "node"  # node-exporter's own prefix


def targets_plan(server: Server) -> Plan | None:
    """Every target, with the metrics that give away an exporter."""
    names = sorted(name for name in server.metrics if name == "up" or _MARKER.fullmatch(name))
    recent = f"last_over_time({_any_of(server, names)}[{RECENT_SECONDS:.0f}s])"
    return _plan("targets", server, recent, "instance") if names else None


def versions_plan(server: Server) -> Plan | None:
    names = sorted(name for name in server.metrics if _VERSIONED.search(name) and not _NOT_THE_APPLICATION.search(name))
    known = names and "version" in server.labels
    return _plan("versions", server, _any_of(server, names, 'version!=""'), "version") if known else None


def _any_of(server: Server, names: list[str], *matchers: str) -> str:
    pattern = "|".join(map(re.escape, sorted(names, key=lambda name: name != "up")[:MOST_NAMES]))
    return server.select("", f"__name__=~{promql.quoted(pattern)}", *matchers)


def _plan(name: str, server: Server, inner: str, label: str) -> Plan:
    component = conventions().labels.component
    kept = f'label_replace({inner}, "metric", "$1", "__name__", "(.+)")'
    query = server.joined("count", kept, ["cluster", "namespace", *component, label], also=("metric",))
    return Plan(name, query, None, component=component)


class Inventory:
    """Reads the answer to `targets_plan`."""

    def __init__(self, plan: Plan | None, targets: Evidence | None) -> None:
        self._addresses: dict[Subject, set[str]] = defaultdict(set)
        self.exported: dict[Subject, str] = {}
        """Each job that is an exporter, with the prefix of what it watches."""
        rows = targets.data.labels if plan and targets and targets.data else ()
        for labels in rows:
            if plan and (subject := subject_in(labels, plan)):
                self._addresses[subject] |= {labels["instance"]} if labels.get("instance") else set()
                self._recognise(subject, labels)

    def _recognise(self, subject: Subject, labels: Mapping[str, str]) -> None:
        """An application may export a `db_up` of its own, so only known software's `_up` marks an exporter."""
        if marker := _MARKER.fullmatch(labels.get("metric", "")):
            prefix = marker[1] or marker[2]
            if (software := technology_in(prefix)) or marker[2] or prefix in subject.name:
                self.exported.setdefault(subject, software or prefix)

    def entities(self, components: Components) -> Iterator[Entity]:
        """An exporter's address is its own, and not that of the thing it watches."""
        for subject, addresses in self._addresses.items():
            if software := self.exported.get(subject):
                if software != _MACHINES and (named := components.known(subject)):
                    yield Entity(subject=named, aliases=(subject.name,), technology=software)
            elif named := components.known(subject):
                yield Entity(subject=named, aliases=tuple(sorted(addresses)[:MOST_ADDRESSES]))

    def placement(self, components: Components) -> Iterator[Edge]:
        """Whatever is scraped at a machine's address runs on that machine."""
        machines = {
            host_of(address): components.machine(address)
            for subject, software in self.exported.items()
            for address in sorted(self._addresses[subject])
            if software == _MACHINES and not subject.namespace
        }
        for subject, addresses in self._addresses.items():
            hosts = sorted({host_of(address) for address in addresses} & machines.keys())
            if self.exported.get(subject) != _MACHINES and (named := components.known(subject)):
                for host in hosts:
                    # Away from loopback, an exporter may watch something on another machine.
                    guess = subject in self.exported and not is_loopback(host)
                    yield Edge(source=named, relation=Relation.RUNS_ON, target=machines[host], guess=guess)


def version_changes(plan: Plan, versions: Evidence, components: Components) -> Iterator[Change]:
    """A release, wherever a version label appears that was not there a moment before."""
    table = versions.data
    families: dict[tuple[Subject, str], list[int]] = defaultdict(list)
    for row, labels in enumerate(table.labels):
        if (subject := subject_in(labels, plan)) and (named := components.known(subject)):
            families[named, labels.get("metric", "")].append(row)
    for (subject, _), rows in families.items():
        present = np.isfinite(table.values[rows])
        seen = np.flatnonzero(present.any(axis=0))
        for place, step in zip(*np.nonzero(present[:, seen[1:]] & ~present[:, seen[:-1]]), strict=True):
            old = [table.labels[rows[other]]["version"] for other in np.flatnonzero(present[:, seen[step]])]
            labels = table.labels[rows[place]]
            text = f"{subject.name} went from version {listed(old, 2)} to {labels['version']}."
            fact = Fact(text=text, citations=(Citation(evidence=versions.id, quote=label_text(labels)),))
            yield Change(subject=subject, time=float(table.times[seen[step + 1]]), observation=fact)

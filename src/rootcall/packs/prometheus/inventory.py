"""The topology that scrape targets reveal: their addresses, their machines and their software."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.queries import Plan, Server, plain
from rootcall.plugin import Citation, Edge, Entity, Evidence, Relation, Subject
from rootcall.sdk.logs import technology_in
from rootcall.sdk.metrics import label_text
from rootcall.sdk.signals import host_of, is_loopback, name_of
from rootcall.sdk.technologies import Layer, Technology
from rootcall.sdk.times import MINUTE

MOST_NAMES = 100  # in one selector
MOST_ADDRESSES = 50  # of one entity
RECENT_SECONDS = 10 * MINUTE  # a target that is down has stopped saying what it is
_MARKER = re.compile(r"(\w+?)_up|(\w+?)_?exporter_build_info")
_EXPORTER = re.compile(r"^prometheus[-_]|[-_]?(?:exporter|metrics)$")


def targets_plan(server: Server) -> Plan | None:
    """Plan a query for every target, with the metrics that show what it runs."""
    known = [name for technology in server.technologies for name in technology.recognised_by if name in server.metrics]
    names = [*known, *sorted(name for name in server.metrics if name == "up" or _MARKER.fullmatch(name))]
    recent = f"last_over_time({any_of(server, names)}[{RECENT_SECONDS:.0f}s])"
    return _plan("targets", server, recent, "instance") if names else None


def any_of(server: Server, names: list[str]) -> str:
    return server.select_any(sorted(names, key=lambda name: name != "up")[:MOST_NAMES])


def _plan(name: str, server: Server, inner: str, label: str) -> Plan:
    component = conventions().labels.component
    kept = f'label_replace({inner}, "metric", "$1", "__name__", "(.+)")'
    query = server.joined("count", kept, ["cluster", "namespace", *component, label], also=("metric",))
    return Plan(name, query, None, component=component)


def _watches_machines(running: Mapping[str, Technology]) -> bool:
    return any(technology.subject == "Node" for technology in running.values())


class Inventory:
    """Reads the answer to `targets_plan`."""

    def __init__(self, technologies: Sequence[Technology], plan: Plan | None, targets: Evidence | None) -> None:
        self._technologies = {technology.name: technology for technology in technologies}
        self._markers = {name: technology for technology in technologies for name in technology.recognised_by}
        self.addresses: dict[Subject, set[str]] = defaultdict(set)
        self.running: dict[Subject, dict[str, Technology]] = defaultdict(dict)
        """The technologies of each job, by name."""
        self.exporters: set[Subject] = set()
        """The jobs that report on something other than themselves."""
        self._software: dict[Subject, str] = {}
        rows = targets.data.labels if plan and targets and targets.data else ()
        self._citations: dict[tuple[Subject, str], Citation] = {}
        """For each job and host, a target of that job there."""
        for row in rows:
            labels = {plain(name): text for name, text in row.items()}
            if plan and targets and (subject := subject_in(labels, plan)):
                host = host_of(labels.get("instance", ""))
                self._citations[subject, host] = Citation(evidence=targets.id, quote=label_text(row))
                self.addresses[subject] |= {labels["instance"]} if labels.get("instance") else set()
                self._recognise(subject, labels.get("metric", ""))

    def _recognise(self, subject: Subject, metric: str) -> None:
        if technology := self._markers.get(metric):
            self.running[subject][technology.name] = technology
            if technology.sidecar:
                self.exporters.add(subject)
            if technology.is_server:
                self._software[subject] = technology.name
        # An application may export a `db_up` of its own, so an unknown `_up` marks only a job that is named for it.
        elif (marker := _MARKER.fullmatch(metric)) and (marker[2] or marker[1] in subject.name):
            self.exporters.add(subject)
            self._software.setdefault(subject, marker[1] or marker[2])

    def targets_of(self, technology: Technology | None) -> int:
        """Return how many targets run a technology or, without one, how many components there are."""
        if technology is None or technology.layer is Layer.APPLICATION:
            return len(self.addresses)
        return sum(len(self.addresses[job]) for job, found in self.running.items() if technology.name in found)

    def aliases(self, groups: Iterable[str]) -> dict[str, str]:
        """Map each exporter's job to what it monitors, and each group of processes to the one server that it runs."""
        found = {job.name: watched for job in self.exporters if (watched := _EXPORTER.sub("", job.name))}
        for job, running in self.running.items():
            # A loopback address says only which port the exporter has, so such a machine goes by its job.
            addresses = self.addresses[job]
            if _watches_machines(running) and len(addresses) == 1 and is_loopback(host_of(min(addresses))):
                found[name_of(min(addresses))] = found.get(job.name, job.name)
        for group in groups:
            software = self.software_named(group)
            jobs = {job.name for job, running in self._software.items() if running == software}
            if len(jobs) == 1 and not any(job.name == group for job in self.addresses):
                found[group] = found.get(min(jobs), min(jobs))
        return found

    def software_named(self, group: str) -> str | None:
        """Return the technology whose program a group of processes is named for, as `redis-server` is."""
        program = re.sub(r"[-_.](?:server|worker|smp)$", "", group.lower())
        return program if program in self._technologies else technology_in(program) if program.isalpha() else None

    def entities(self, components: Components) -> Iterator[Entity]:
        """Yield an entity for each job. An exporter's address is not an alias of what it monitors."""
        for subject, addresses in self.addresses.items():
            if not self.observes(subject) and (named := components.known(subject)):
                aliases = (subject.name,) if subject in self.exporters else tuple(sorted(addresses)[:MOST_ADDRESSES])
                yield Entity(subject=named, aliases=aliases, technology=self._software.get(subject))

    def observers(self) -> dict[str, Plan]:
        """Return each job that reports on many things, with how its labels name them."""
        return {
            job.name: Plan(job.name, "", None, component=technology.component, subject=technology.subject)
            for job, running in self.running.items()
            for technology in running.values()
            if technology.layer is Layer.OBSERVER and technology.component
        }

    def observes(self, job: Subject) -> bool:
        return any(technology.layer is Layer.OBSERVER for technology in self.running.get(job, {}).values())

    def placement(self, components: Components) -> Iterator[Edge]:
        """Yield an edge from whatever is scraped at a machine's address to that machine."""
        machines = {
            host_of(address): components.machine(address)
            for job, running in self.running.items()
            if not job.namespace and _watches_machines(running)
            for address in sorted(self.addresses[job])
        }
        for subject, addresses in self.addresses.items():
            hosts = sorted({host_of(address) for address in addresses} & machines.keys())
            if not self.observes(subject) and (named := components.known(subject)):
                for host in hosts:
                    # Away from loopback, an exporter may watch something on another machine.
                    guess = subject in self.exporters and not is_loopback(host)
                    cited = self._citations[subject, host]
                    yield Edge(
                        source=named, relation=Relation.RUNS_ON, target=machines[host], guess=guess, evidence=cited
                    )

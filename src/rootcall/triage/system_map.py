"""The system map: every name that any source gave, resolved to entities with typed edges between them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from string import digits

from rootcall.core.entities import VAGUE_KINDS, Entity, Relation, same_place
from rootcall.core.regex import regex
from rootcall.core.signal import Signal, Subject, host_of, is_loopback, workload_of
from rootcall.core.telemetry import Telemetry
from rootcall.logs.signatures import server_named
from rootcall.technologies import in_use
from rootcall.triage.graph import Link

_CLUSTER_NAME = regex(r"([\w-]+)(?:\.([\w-]+))?(?:\.svc(?:\..*)?)?")
_QUALIFIED = regex(r"[./]")
_BETWEEN_WORDS = regex(r"[\W_]+")
_MACHINES = ("Host", "Node", "Instance")
_NOT_SOFTWARE = ("ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume", "Namespace", "ServiceAccount")


@dataclass(eq=False)
class Node:
    subject: Subject
    declared: bool
    """Whether a source said what it is. Otherwise only its name is known."""
    key: str = ""
    """Its name, with its namespace and cluster only where namesakes need them."""
    technology: str | None = None
    checked: bool = False
    aliases: set[str] = field(default_factory=set)


class SystemMap:
    """Built once for each input. A name that could mean several entities is never merged with any of them."""

    def __init__(
        self,
        telemetry: Telemetry,
        names: Iterable[str],
        signal: Signal,
        writers: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`names` are the bare names in series and spans, and `writers` those in logs, with where each listens."""
        self._home = Subject(kind="", name="", cluster=signal.labels.get("cluster"), namespace=signal.namespace)
        self._all: list[Node] = []
        self._named: dict[str, list[Node]] = defaultdict(list)
        self._aliased: dict[str, list[Node]] = defaultdict(list)
        self._known: dict[Subject, Node] = {}
        self._bare: dict[str, Node] = {}
        self.ambiguous: dict[str, list[Subject]] = {}
        """Names in measurements that could be any of these entities."""

        # The most exact descriptions go first, so that vaguer ones have something to resolve to.
        described = [*telemetry.entities, *(Entity(subject=subject) for subject in _subjects_in(telemetry))]
        for entity in sorted(described, key=lambda entity: _vagueness(entity.subject)):
            self._declare(entity)
        self._bare |= {name: self._known[subject] for name, subject in telemetry.subjects.items()}
        pairs = (*telemetry.edges, *telemetry.placement)
        for name in sorted({*names, *telemetry.checked, *(name for pair in pairs for name in pair)}):
            self._bare[name] = self._bare.get(name) or self._by_bare_name(name)
        self.instances: set[str] = set()
        """Writers of logs that are one instance of another entity, as `api-2.log` is of `api`."""
        self._place_writers(writers or {}, telemetry.folders)
        # A finding may know of a victim that no other source does, as a database knows its clients' names.
        for name in sorted({name for finding in telemetry.findings for name in finding.explains} - self._bare.keys()):
            if not _QUALIFIED.search(name) and not self._candidates(Subject(kind="", name=name)):
                self._bare[name] = self._by_bare_name(name)
        for name in telemetry.checked:
            self._bare[name].checked = True
        self._place_changes({change.subject for change in telemetry.changes} - self._known.keys())
        self._known = {node.subject: node for node in self._all} | self._known
        self.nodes = _keyed(self._all)
        self.renames = {name: node.key for name, node in self._bare.items() if name != node.key}
        self.links = sorted(set(self._links(telemetry)))

    def key(self, name: str) -> str:
        """Return the entity that a bare name in the telemetry stands for."""
        return self.renames.get(name, name)

    def key_of(self, subject: Subject) -> str:
        """Return the entity that a subject in the telemetry stands for."""
        return self._known[subject].key

    def has(self, subject: Subject) -> bool:
        """Return whether a subject is on the map. That of a change to a namesake elsewhere is not."""
        return subject in self._known

    def find(self, subject: Subject) -> list[str]:
        """Return every entity that a subject from outside the telemetry could be."""
        if subject.name in self._bare and not self._bare[subject.name].declared:
            return [self._bare[subject.name].key]
        return [node.key for node in self._candidates(subject)]

    def named(self, name: str, near: str | None = None) -> list[str]:
        """Return every entity that a name or an address could mean, when it is used by the entity `near`."""
        home = self.nodes[near].subject if near in self.nodes else self._home
        spellings = [(name, home.namespace)]
        if not is_loopback(host := host_of(name)):
            spellings += [(host, home.namespace), (workload_of(host), home.namespace)]
            if (match := _CLUSTER_NAME.fullmatch(host)) and match[2]:
                spellings += [(match[1], match[2])] if ".svc" in host or self._has_namespace(match[2]) else []
        for spelling, namespace in spellings:
            if found := self.find(Subject(kind="", name=spelling, cluster=home.cluster, namespace=namespace)):
                return found
        return self.find(Subject(kind="", name=name, cluster=home.cluster)) if near not in self.nodes else []

    def running(self, technology: str) -> list[str]:
        """Return the entities that are known to be this software or, failing that, are named for it."""
        return self._software[True].get(technology) or self._software[False].get(technology, [])

    @cached_property
    def _software(self) -> dict[bool, dict[str, list[str]]]:
        """Entities by their technology, for those that state it and for those whose name gives it away."""
        found: dict[bool, dict[str, list[str]]] = {True: defaultdict(list), False: defaultdict(list)}
        for node in self._all:
            words = (node.technology,) if node.technology else _BETWEEN_WORDS.split(node.subject.name.lower())
            if node.technology or node.subject.kind not in _NOT_SOFTWARE:
                for technology in {_technology(word) for word in words}:
                    found[bool(node.technology)][technology].append(node.key)
        return found

    @cached_property
    def proxies(self) -> frozenset[str]:
        """The entities that only pass requests on, so that their symptoms are those of what lies behind them."""
        return frozenset(key for technology in in_use().proxies for key in self.running(technology))

    def namesakes(self, name: str) -> list[Subject]:
        """Return the entities of this name in any cluster and namespace."""
        return [node.subject for node in self._named.get(name.lower(), ())]

    def _has_namespace(self, namespace: str) -> bool:
        return any(node.subject.namespace == namespace for node in self._all)

    def _declare(self, entity: Entity) -> None:
        subject = entity.subject
        if (node := self._known.get(subject)) is None:
            found = self._candidates(subject, by_alias=subject.kind in VAGUE_KINDS)
            node = found[0] if len(found) == 1 else self._add(subject, declared=True)
            self._known[subject] = node
            place = {"cluster": subject.cluster, "namespace": subject.namespace}
            if unsaid := {part: name for part, name in place.items() if name and not getattr(node.subject, part)}:
                node.subject = node.subject.model_copy(update=unsaid)
        node.technology = node.technology or entity.technology
        node.checked |= entity.checked
        for alias in {name.lower() for name in (subject.name, *entity.aliases)} - node.aliases:
            node.aliases.add(alias)
            self._aliased[alias].append(node)

    def _place_changes(self, subjects: set[Subject]) -> None:
        """Resolve the subjects of changes, so that a change in staging is not taken for one in production."""
        ordered = sorted(subjects, key=lambda subject: (_vagueness(subject), repr(subject)))
        at_home = [subject for subject in ordered if same_place(subject, self._home)]
        rivals: dict[str, list[Subject]] = defaultdict(list)
        for subject in at_home:
            rivals[subject.name.lower()].append(subject)
        seen = set(self._named)
        for subject in (*at_home, *(subject for subject in ordered if not same_place(subject, self._home))):
            found, name = self._candidates(subject), subject.name.lower()
            found = [node for node in found if self._at(self._home, node)] if len(found) > 1 else found
            # What is known by name alone is taken to be where the signal is, if that leaves no doubt.
            placed = len(found) == 1 and (same_place(subject, self._home) or found[0].subject.namespace)
            if placed and all(same_place(subject, rival) for rival in rivals[name] if self._at(rival, found[0])):
                self._known[subject] = found[0]
            elif name not in seen or not any(_place(subject)):
                self._known[subject] = self._add(subject, declared=True)

    def _add(self, subject: Subject, *, declared: bool) -> Node:
        self._all.append(node := Node(subject, declared))
        self._named[subject.name.lower()].append(node)
        return node

    def _place_writers(self, writers: Mapping[str, Collection[str]], folders: Mapping[str, str]) -> None:
        """Join each log to the entity that wrote it, and add the addresses at which it listens to its aliases."""
        # A folder that also holds the logs of other known things is a project's, and no one service's.
        mixed = {folder for name, folder in folders.items() if name != folder and name.lower() in self._named}
        homes = {name: folder for name, folder in folders.items() if folder.lower() in self._named.keys() - mixed}
        for name in sorted(writers.keys() - self._bare.keys()):
            known = self._writer(name, writers[name]) or self._instance_of(_without_number(name), name)
            self._bare[name] = known or self._instance_of(homes.get(name, name), name) or self._by_bare_name(name)
        for name, addresses in writers.items():
            for address in sorted(set(addresses) - self._bare[name].aliases):
                self._bare[name].aliases.add(address)
                self._aliased[address].append(self._bare[name])

    def _writer(self, name: str, addresses: Collection[str]) -> Node | None:
        """Return the entity that has a log's name as an alias, has its address, or is the only one to run its
        software."""
        if name.lower() in self._named:
            return None
        known = self._candidates(Subject(kind="", name=name))
        found = known or list({node: None for address in addresses for node in self._aliased.get(address, ())})
        if not found:
            software = _technology(name.lower())
            running = [node for node in self._all if node.technology == software]
            return running[0] if len(running) == 1 else None
        if len(found) > 1:
            return None
        self.instances.add(name)
        self._aliased[name.lower()] += [] if known else found
        return found[0]

    def _instance_of(self, service: str, instance: str) -> Node | None:
        """Record an otherwise unknown name as an instance of `service`, if that is known, and return the service."""
        if service == instance or self._candidates(Subject(kind="", name=instance)):
            return None
        if len(found := self._candidates(Subject(kind="", name=service))) != 1:
            return None
        self.instances.add(instance)
        self._aliased[instance.lower()].append(found[0])
        return found[0]

    def _by_bare_name(self, name: str) -> Node:
        is_alias = name.lower() in self._aliased  # as every declared entity's name is
        anywhere = [node for node in self._candidates(Subject(kind="", name=name)) if node.declared] if is_alias else []
        found = [node for node in anywhere if self._at(self._home, node)] if len(anywhere) > 1 else anywhere
        if len(found) == 1:
            return found[0]
        if anywhere:
            self.ambiguous[name] = [node.subject for node in anywhere]
        return self._add(Subject(kind="Service", name=name), declared=False)

    def _candidates(self, subject: Subject, *, by_alias: bool = True) -> list[Node]:
        name = subject.name.lower()
        found = [node for node in self._named.get(name, ()) if self._at(subject, node)]
        if not found and by_alias:
            found = [node for node in self._aliased.get(name, ()) if self._at(subject, node)]
        if not found and subject.kind in _MACHINES and "." in name:  # a machine, by its full name in DNS
            found = [
                node for node in self._named.get(name.partition(".")[0], ()) if node.subject.kind.endswith(_MACHINES)
            ]
        exact = [node for node in found if _place(node.subject) == _place(subject)]
        return exact if len(exact) == 1 and any(_place(subject)) else found

    def _at(self, subject: Subject, node: Node) -> bool:
        """Return whether the two can be in one place. What names no cluster is taken to be in the signal's."""
        home = self._home.cluster
        clusters = {subject.cluster or home, node.subject.cluster or home} - {None}
        return len(clusters) < 2 and same_place(subject, node.subject)

    def _links(self, telemetry: Telemetry) -> Iterator[Link]:
        for edge in telemetry.relations:
            yield Link(self.key_of(edge.source), edge.relation, self.key_of(edge.target), edge.guess)
        for relation, pairs in ((Relation.CALLS, telemetry.edges), (Relation.RUNS_ON, telemetry.placement)):
            yield from (Link(self.key(source), relation, self.key(target)) for source, target in pairs)
        for pooler, database in in_use().poolers.items():
            if (poolers := self.running(pooler)) and len(databases := self.running(database)) == 1:
                yield from (Link(key, Relation.CALLS, databases[0], guess=True) for key in poolers)


def _technology(word: str) -> str:
    """Return the canonical name of a piece of software, such as `mysql` for `mariadb`."""
    return (word.isalpha() and server_named(word)) or word


def _without_number(instance: str) -> str:
    """Strip an instance's number or a pod's suffix, as from `api2` to `api`."""
    return workload_of(instance) if workload_of(instance) != instance else instance.rstrip(digits).rstrip("_.")


def _subjects_in(telemetry: Telemetry) -> Iterator[Subject]:
    yield from telemetry.subjects.values()
    for finding in telemetry.findings:
        yield from (finding.subject, *finding.involves)
    yield from (change.subject for change in telemetry.changes if change.subject.kind not in VAGUE_KINDS)
    yield from (subject for edge in telemetry.relations for subject in (edge.source, edge.target))


def _place(subject: Subject) -> tuple[str | None, str | None]:
    return subject.cluster, subject.namespace


def _vagueness(subject: Subject) -> tuple[bool, int]:
    return subject.kind in VAGUE_KINDS, _place(subject).count(None)


def _keyed(nodes: list[Node]) -> dict[str, Node]:
    namesakes: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        namesakes[node.subject.name].append(node)
    keyed: dict[str, Node] = {}
    for name, group in namesakes.items():
        if len(group) == 1 and name not in keyed:
            group[0].key, keyed[name] = name, group[0]
            continue
        clusters, namespaces = (len(set(part)) > 1 for part in zip(*(_place(n.subject) for n in group), strict=True))
        for node in group:
            node.key = f"{name}.{node.subject.namespace}" if namespaces and node.subject.namespace else name
            node.key = f"{node.subject.cluster}/{node.key}" if clusters and node.subject.cluster else node.key
            node.key = f"{node.key} ({node.subject.kind})" if node.key in keyed else node.key
            keyed[node.key] = node
    return keyed

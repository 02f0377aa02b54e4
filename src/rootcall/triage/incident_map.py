"""Picks the entities around an incident, and says what was found in each."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, zip_longest

import numpy as np

from rootcall.core.diagnosis import Citation, Diagnosis, Fact, Fault, Outcome, Role, cause_words
from rootcall.core.entities import Relation
from rootcall.core.incident_map import Dependency, Health, IncidentMap, MapNode
from rootcall.core.metrics import Kind
from rootcall.core.telemetry import Metric
from rootcall.core.units import listed, plural
from rootcall.logs import Level
from rootcall.triage import accounts
from rootcall.triage.facts import alert_fact, fact_of
from rootcall.triage.graph import Graph
from rootcall.triage.inputs import TriageInput
from rootcall.triage.map_report import supports_of
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.ranking import Ranking
from rootcall.triage.roots import Roots

MOST_NODES = 30
FEWEST_NODES = 3  # with fewer, entities that no edge leads to are added, to show that they were looked at
MOST_BYSTANDERS = 5
ENOUGH_BELOW = 5  # dependencies; beyond these only the story's own are shown, and not theirs
_MEASURES = {
    Kind.ERRORS: "errors",
    Kind.ERROR_COUNT: "errors",
    Kind.SUCCESS: "errors",
    Kind.LATENCY: "latency",
    Kind.UP: "availability",
    Kind.TRAFFIC: "traffic",
    Kind.CPU: "CPU",
    Kind.MEMORY: "memory",
    Kind.DISK: "disk",
    Kind.CONNECTIONS: "connections",
    Kind.RESTARTS: "restarts",
}
_SERVICE_MEASURES = {"errors", "latency"}  # without one of these, the map says which metrics are clear
_BY_CALLERS = {Kind.CALL_ERRORS: "errors", Kind.CALL_LATENCY: "latency"}
_SYMPTOMS = {
    SymptomKind.SLOW: "slow",
    SymptomKind.SLOW_CALLS: "slow",
    SymptomKind.OWN_TIME: "slow",
    SymptomKind.GAP: "slow calls",
    SymptomKind.FAILING: "failing",
    SymptomKind.FAILING_CALLS: "failing",
    SymptomKind.FLOW: "errors",
    SymptomKind.LOGGED: "errors in its log",
    SymptomKind.RESOURCE: "more load",
    SymptomKind.BACKLOG: "a backlog",
    SymptomKind.RESTART: "restarts",
    SymptomKind.DOWN: "down",
    SymptomKind.STALL: "less traffic",
    SymptomKind.SURGE: "more traffic",
}


def incident_map(diagnosis: Diagnosis, roots: Roots, ranking: Ranking, inputs: TriageInput) -> IncidentMap:
    causes = {ranked.component: accounts.subjects_of(ranked, ranking, inputs)[0].name for ranked in roots.faults}
    faults = {key: fault for key, name in causes.items() for fault in diagnosis.faults if fault.component == name}
    blamed = list(faults or causes)[: None if faults else 1]
    unrelated = dict(zip((ranked.component for ranked in roots.unrelated), diagnosis.unrelated, strict=True))
    taken = list(dict.fromkeys(_paths(blamed, ranking, inputs)))
    keys = _chosen(blamed, taken, unrelated, ranking, inputs)
    finder = _Finder(keys, [*blamed, *unrelated], diagnosis.outcome, ranking, inputs)

    def node(key: str) -> MapNode:
        if fault := faults.get(key) or unrelated.get(key):
            health, note, fact = Health.CAUSE if key in faults else Health.TROUBLED, *_of_fault(fault)
        elif key in blamed:
            health, note, fact = Health.LEAD, cause_words(diagnosis.cause or "unknown"), _first_fact(diagnosis)
        else:
            health, note, fact = finder.health(key)
        asked, namespace = key in inputs.anchor.entities, inputs.subject(key).namespace
        return MapNode(name=key, health=health, note=note, fact=fact, namespace=namespace, asked=asked)

    pairs = [*_linked(inputs).edges, *(pair for link in ranking.observed.named_calls for pair in link.dependencies())]
    known = {(below, above) for above, below in pairs if above in keys and below in keys}
    # Everything runs on some node. That is part of the story only for the first suspect, or if trouble came that way.
    placed = {(host, guest) for guest, host in inputs.placement if guest not in keys[:1]}
    sure = known | {(below, above) for above, below in ranking.ties.dependencies.edges if (below, above) in taken}
    guessed = {(below, above) for link in inputs.links if link.guess for above, below in link.dependencies()}
    nodes = sorted(map(node, keys), key=lambda node: list(Health).index(node.health))
    # Where several ways lead from a cause to a symptom, the trouble took each one that shows it.
    suffering = {node.name for node in nodes if node.health is Health.AFFECTED and node.note}
    graph, sources = Graph(taken), {*suffering, *faults}
    taken += (
        (source, target)
        for source, target in sorted(known)
        if target in suffering and source in sources and target not in graph.below(source)
    )
    edges = (
        Dependency(source=source, target=target, taken=(source, target) in taken, guess=(source, target) not in sure)
        for source, target in dict.fromkeys([*taken, *sorted((known | guessed) - placed)])
        if source in keys and target in keys and source != target
    )
    return IncidentMap(nodes=tuple(nodes), edges=tuple(edges), left_out=len(inputs.map.nodes.keys() - keys))


def redrawn(drawn: IncidentMap, diagnosis: Diagnosis) -> IncidentMap:
    """Return triage's map with a model's faults as the causes. Paths from a cause that it rejects are dropped."""
    faults = {fault.component: fault for fault in diagnosis.faults}

    def fault_for(node: MapNode) -> Fault | None:
        return faults.get(node.name) or faults.get(node.name.rpartition("/")[2])

    def judged(node: MapNode) -> MapNode:
        if fault := fault_for(node):
            note, fact = _of_fault(fault)
            return node.model_copy(update={"health": Health.CAUSE, "note": note, "fact": fact})
        doubted = node.health in (Health.CAUSE, Health.LEAD) or (rejected and node.health is Health.AFFECTED)
        still_the_lead = node.health is Health.LEAD and diagnosis.outcome is Outcome.INCONCLUSIVE
        return node.model_copy(update={"health": Health.TROUBLED}) if doubted and not still_the_lead else node

    rejected = any(node.health is Health.CAUSE and not fault_for(node) for node in drawn.nodes)
    placed = [fault_for(node) for node in drawn.nodes]
    new = (
        MapNode(name=name, health=Health.CAUSE, fact=_first_fact(fault), namespace=_namespace(fault))
        for name, fault in faults.items()
        if fault not in placed
    )
    nodes = sorted(map(judged, (*new, *drawn.nodes)), key=lambda node: list(Health).index(node.health))
    edges = tuple(edge.model_copy(update={"taken": False}) if rejected else edge for edge in drawn.edges)
    return IncidentMap(nodes=tuple(nodes), edges=edges, left_out=drawn.left_out)


def _namespace(fault: Fault) -> str | None:
    return fault.subjects[0].namespace if fault.subjects else None


def _of_fault(fault: Fault) -> tuple[str, Fact]:
    return cause_words(fault.cause or "unknown"), _first_fact(fault)


def _first_fact(found: Fault | Diagnosis) -> Fact:
    return found.facts[0] if found.facts else Fact(text=found.summary, citations=())


def _paths(blamed: Sequence[str], ranking: Ranking, inputs: TriageInput) -> Iterator[tuple[str, str]]:
    """Yield each step that trouble took from a cause."""
    for cause in blamed:
        affected = sorted(ranking.affected.get(cause, ()), key=lambda key: key not in inputs.anchor.entities)
        ends = [(cause, key) for key in inputs.anchor.entities if key != cause and key not in affected]
        ends += ((ranking.explained_by[key], key) for key in affected[:MOST_NODES])
        yield from (step for path in routes(ends, ranking, inputs) for step in pairwise(path))


def routes(ends: Iterable[tuple[str, str]], ranking: Ranking, inputs: TriageInput) -> Iterator[Sequence[str]]:
    """Yield the way from each source of trouble to what it reached, along known edges where there are any.

    A caller's errors may name a database that it reaches only through a pool, which is then in trouble too.
    """
    linked, wider = _linked(inputs), ranking.ties.dependencies
    for source, target in ends:
        between = (
            key for key in wider.callees(target) if key in ranking.explained_by and source in linked.callees(key)
        )
        through = next(((source, key, target) for key in between), ())
        yield linked.path(source, target) or through or wider.path(source, target) or (source, target)


def _linked(inputs: TriageInput) -> Graph:
    """Return the dependencies that edges show, without those that a finding only says that it accounts for."""
    return Graph(pair for link in inputs.links if not link.guess for pair in link.dependencies())


def _chosen(
    blamed: Sequence[str],
    taken: Sequence[tuple[str, str]],
    unrelated: Collection[str],
    ranking: Ranking,
    inputs: TriageInput,
) -> list[str]:
    """Return the entities to show: those in the story, then what they depend on, the nearest first."""
    graph, nodes = ranking.ties.dependencies, inputs.map.nodes
    story = list(dict.fromkeys([*blamed, *inputs.anchor.entities, *(key for step in taken for key in step)]))
    # Every workload has a node, settings and volumes. They are shown only where they could be the cause of it all.
    called = {link.target for link in inputs.links if link.relation in (Relation.CALLS, Relation.CONSUMES)}
    first = [key for suspect in story[:1] for key in graph.callees(suspect)]
    near = [key for keys in zip_longest(*map(graph.callees, story)) for key in keys if key in called]
    quiet = {ranked.component for ranked in ranking.order if ranked.score < NOTABLE} & inputs.measured
    below = [
        *sorted(near, key=quiet.__contains__),
        *[key for key in graph.below(*story) if key in called][:ENOUGH_BELOW],
    ]
    guessed = [link.target for link in inputs.links if link.guess and link.source in story]
    callers = [key for cause in blamed for key in ranking.calls.callers(cause)]
    keys = list(dict.fromkeys([*story, *unrelated, *first, *below, *guessed, *callers]))
    if len(keys) < FEWEST_NODES:
        others = (ranked.component for ranked in ranking.order if ranked.component not in keys)
        keys += [key for key in others if key in nodes][:MOST_BYSTANDERS]
    return keys[:MOST_NODES]


class _Finder:
    """Finds what shows the health of each entity that has no fault of its own."""

    def __init__(
        self, keys: Collection[str], causes: Sequence[str], outcome: Outcome, ranking: Ranking, inputs: TriageInput
    ) -> None:
        self._keys, self._outcome, self._ranking, self._inputs = set(keys), outcome, ranking, inputs
        self._causes = causes

    def health(self, key: str) -> tuple[Health, str, Fact]:
        ranking, inputs = self._ranking, self._inputs
        own = [seen for seen in ranking.ties.observations.get(key, ()) if seen.sign is not SymptomKind.CHANGE]
        worst = max(ranking.faults.get(key) or own, key=lambda seen: (seen.firm, seen.score), default=None)
        is_answered = key in inputs.anchor.entities and self._outcome is Outcome.CAUSE_FOUND
        is_reached = key in ranking.explained_by or is_answered
        # Trouble can be traced to a suspect that the diagnosis does not name, and then no cause accounts for it.
        explained = Health.AFFECTED if is_answered or ranking.root_of(key) in self._causes else Health.TROUBLED
        if worst and worst.score >= NOTABLE:
            plain = worst.firm and worst.score >= CLEAR and not worst.routine
            in_trouble = self._outcome is not Outcome.NO_INCIDENT and (
                plain or is_reached or key in inputs.anchor.entities
            )
            return explained if in_trouble else Health.MOVED, _symptom(worst), fact_of(worst, inputs)
        for alert in inputs.alerts:
            stands = alert.holds or self._outcome is not Outcome.NO_INCIDENT
            if stands and alert.metric.component == key and (fact := alert_fact(alert, inputs)):
                return explained, "it alerted", fact
        if is_reached:
            source = ranking.explained_by.get(key, next(iter(self._causes), ""))
            named = self._mentions.get((key, source)) or self._states.get(key)
            text = f"{key} is reached by the trouble in {source}, and no fault of its own was found."
            return Health.AFFECTED, "", Fact(text=text, citations=(named,) if named else ())
        if checked := list(self._checks(key, own)):
            return Health.CLEAR, ", ".join(dict.fromkeys(what for what, _ in checked)), _joined(key, checked)
        why = "too little was read to tell how it is" if key in inputs.measured else "no connected source measures it"
        named = self._mentions.get((None, key))
        return Health.UNSEEN, "", Fact(text=f"{key}: {why}.", citations=(named,) if named else ())

    def _checks(self, key: str, own: Sequence[Observation]) -> Iterator[tuple[str, Fact]]:
        """Yield what was checked and is clear, each with a few words for it."""
        inputs, onset = self._inputs, self._ranking.onset
        if measures := self._series.get(key):
            whose = f"{key}'s" if key in inputs.metered else f"As its callers see it, {key}'s"
            cited = tuple(inputs.cite(metric) for metric in list(measures.values())[:2])
            fact = Fact(text=f"{whose} {listed(list(measures), 6)} did not get clearly worse.", citations=cited)
            yield listed(list(measures), 2) if _SERVICE_MEASURES.isdisjoint(measures) else "metrics", fact
        yield from (("checks", fact_of(seen, inputs)) for seen in own if seen.role is Role.CLEAR)
        state, node = self._states.get(key), inputs.map.nodes.get(key)
        if state or (node and node.checked and not own and not inputs.telemetry.partial):
            yield "checks", Fact(text=f"The checks found no fault in {key}.", citations=(state,) if state else ())
        if record := self._logs.get(key):
            count, errors, last = record
            what = "no new kind of error" if errors else "no error"
            yield "logs", Fact(text=f"{key} logged {plural(count, 'line')}, with {what}.", citations=(last,))
        spans = (span for span in reversed(inputs.spans.current) if span.service == key and span.start >= onset)
        if (span := next(spans, None)) and not span.error:
            text = f"{key}'s requests in traces did not get clearly worse."
            yield "traces", Fact(text=text, citations=(inputs.cite_span(span),))

    @cached_property
    def _series(self) -> Mapping[str, Mapping[str, Metric]]:
        """For each entity, one series of each measure that has samples on both sides of the onset."""
        inputs, onset = self._inputs, self._ranking.onset
        found: dict[str, dict[str, Metric]] = {}
        for kinds, about_peer in ((_MEASURES, False), (_BY_CALLERS, True)):
            for kind, word in kinds.items():
                for row in inputs.rows[kind].tolist():
                    metric = inputs.metrics[row]
                    key = metric.peer if about_peer else metric.component
                    if key in self._keys and word not in found.get(key, ()):
                        table = inputs.table(metric.evidence)
                        times = table.times[np.isfinite(table.values[metric.row])]
                        if len(times) and times[0] < onset <= times[-1]:
                            found.setdefault(key, {})[word] = metric
        return found

    @cached_property
    def _states(self) -> Mapping[str, Citation]:
        entities = self._inputs.telemetry.entities
        names = {key.rpartition("/")[2] for key in self._keys}
        return {
            self._inputs.map.key_of(entity.subject): entity.evidence
            for entity in entities
            if entity.checked and entity.evidence and entity.subject.name in names
        }

    @cached_property
    def _logs(self) -> Mapping[str, tuple[int, bool, Citation]]:
        """For each entity that logged after the onset: how much in all, whether any error, and its last record."""
        found = {}
        for key in self._keys:
            records = self._inputs.survey.by_service.get(key)
            if records and (records[-1].time or 0.0) >= self._ranking.onset:
                cited = Citation(evidence=records[-1].source, quote=records[-1].quote())
                found[key] = len(records), any(record.level >= Level.ERROR for record in records), cited
        return found

    @cached_property
    def _mentions(self) -> Mapping[tuple[str | None, str], Citation]:
        """The evidence for each edge and, under None, for any edge that leads to an entity."""
        supports = ((ends, support.citation) for ends, support in supports_of(self._inputs, ()))
        return {(key, target): cited for (source, _, target), cited in supports if cited for key in (source, None)}


def _symptom(seen: Observation) -> str:
    return _SYMPTOMS.get(seen.sign) or (cause_words(seen.cause) if seen.cause else "")


def _joined(key: str, checked: Sequence[tuple[str, Fact]]) -> Fact:
    facts = list(dict.fromkeys(fact for _, fact in checked))
    citations = dict.fromkeys(citation for fact in facts for citation in fact.citations)
    later = (
        re.sub(f"^{re.escape(key)}('s)? ", lambda own: "Its " if own[1] else "It ", fact.text) for fact in facts[1:]
    )
    return Fact(text=" ".join([facts[0].text, *later]), citations=tuple(citations))

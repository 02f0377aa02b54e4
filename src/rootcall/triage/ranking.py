"""Ranks entities by the evidence against them that no deeper cause explains."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from rootcall.core.diagnosis import Role, Tie
from rootcall.core.metrics import Kind
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage import weights
from rootcall.triage.conditions import HARMLESS_TO_OTHERS, faults_by_entity, folded
from rootcall.triage.graph import Graph
from rootcall.triage.guessed_calls import unlisted_calls, with_guesses, with_named
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.observe import Observed, observe
from rootcall.triage.suspect_changes import Candidate, Place, Weighed, weigh_changes
from rootcall.triage.symptoms import ObservationIndex, Scores, signs_of
from rootcall.triage.ties import Ties

FELLOW_SHARE = 0.25  # of the first suspect's score; weaker trouble that began with it may be noise

Parts = dict[str, dict[SymptomKind, float]]
_OF_FAULTS = (SymptomKind.FINDING, SymptomKind.LOGGED)
_SPREADING = (
    SymptomKind.SLOW,
    SymptomKind.FAILING,
    SymptomKind.FLOW,
    SymptomKind.STALL,
    SymptomKind.BACKLOG,
    SymptomKind.OWN_TIME,
)


@dataclass
class Ranked:
    component: str
    score: float
    parts: dict[SymptomKind, float]
    """What each kind of evidence gave, weighted, once others' share of it was taken away."""
    observations: list[Observation]


@dataclass
class Ranking:
    onset: float
    order: list[Ranked]
    calls: Graph
    observed: Observed
    faults: dict[str, list[Observation]]
    """For each broken entity, the observations that show it."""
    explained_by: dict[str, str]
    """For an entity in trouble, the one that accounts for it."""
    ties: Ties
    outdone: frozenset[str]
    """Faults that began with the symptom, but lose to a cause that known edges lead to."""
    weighed: Weighed | None
    """The changes that may be behind the first suspect's trouble."""

    @property
    def observations(self) -> list[Observation]:
        return self.observed.current

    @property
    def changed_nearby(self) -> str | None:
        """The entity that is blamed for what its change did to others."""
        best = self.weighed and self.weighed.best
        return best.change.component if best and best.place is not Place.OWN else None

    def root_of(self, component: str) -> str:
        passed = {component}
        while (deeper := self.explained_by.get(component)) and deeper not in passed:
            passed.add(component := deeper)
        return component

    @cached_property
    def affected(self) -> dict[str, list[str]]:
        """For each cause, the entities whose trouble comes from it."""
        found: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self.explained_by):
            if (root := self.root_of(name)) != name:
                found[root].append(name)
        return found


def rank(inputs: TriageInput, onset: float) -> Ranking:
    observed, lag = observe(inputs, onset), max(HOLD_SECONDS, inputs.step)
    named = {(link.source, link.target) for link in observed.named_calls}
    unlisted = unlisted_calls(inputs, observed, lag)
    index = ObservationIndex(
        with_named(with_guesses(inputs, observed.series), named | set(unlisted)), observed.series, lag
    )
    for seen in observed.current:
        index.by_sign[seen.sign].append(seen)
        about_peer = seen.sign in (SymptomKind.SLOW_CALLS, SymptomKind.FAILING_CALLS, SymptomKind.GAP) and seen.peer
        index.observations[about_peer or seen.component].append(seen)
        if seen.sign is SymptomKind.GAP:
            index.observations[seen.component].append(seen)
    known = with_named(inputs.dependencies, named)
    ties, faults = Ties(inputs, known, index.observations, onset, lag), faults_by_entity(observed.current)
    ties = replace(ties, through={callee: Tie.TIME for caller, callee in unlisted if caller in ties.reach})

    signs = signs_of(index, {name: own[0].score for name, own in faults.items() if _hurts_others(own)})
    _weigh_by_alert(signs, inputs, index)
    parts: Parts = defaultdict(dict)
    for sign, scores in signs.items():
        for component, score in scores.items():
            if score > 0:
                parts[component][sign] = weights.WEIGHTS[sign] * score
    _weigh_by_ties(parts, faults, ties)
    _blame_nodes(parts, inputs, index)

    guesses = [*unlisted, *(pair for link in inputs.links if link.guess for pair in link.dependencies())]
    coincident = _coincident_faults(parts, faults, ties, index)
    suffering = {
        *inputs.anchor.entities,
        *(name for name in parts if name not in faults and ties.of(name) is not Tie.NONE),
    }
    for name, explains in coincident.items():
        guesses += ((key, name) for key in suffering if explains)
        parts[name] = {sign: score * (1.0 if explains else weights.ASIDE) for sign, score in parts[name].items()}
    # Whoever else began to fail with the anchor is more likely its caller, or a fellow victim, than a second cause.
    alongside = [name for name in suffering if ties.of(name) is Tie.TIME and _has_only_symptoms(name, index, inputs)]
    guesses += ((name, fault) for name in alongside for fault in faults if fault in ties.reach)
    wider = Graph([*known.edges, *guesses])
    index.explained_by = {name: cause for name, cause in index.explained_by.items() if name not in faults}
    for component, cause in folded(inputs, faults, wider, lag).items():
        index.explained_by[component] = cause
        parts[component] = {sign: score * (1 - weights.EXPLAINED) for sign, score in parts[component].items()}
    _explain_symptoms(parts, faults, wider, index)

    for name in index.explained_by.keys() - faults.keys():  # such as another alert on its errors
        parts[name] |= {sign: parts[name][sign] * (1 - weights.EXPLAINED) for sign in _OF_FAULTS if sign in parts[name]}

    if weighed := _weigh_changes(parts, faults, with_named(known, set(unlisted)), ties, index):
        ties = _blame_change(weighed.best, parts, ties, index)

    first = {name: place for place, name in enumerate(faults)}  # a pack lists its most specific finding first
    order = [
        Ranked(name, _total(parts[name].values()), parts[name], index.observations[name])
        for name in (inputs.measured | set(parts))
        if name in inputs.map.nodes or name in observed.outside
    ]
    order.sort(key=lambda ranked: (-round(ranked.score, 9), first.get(ranked.component, len(first)), ranked.component))
    outdone = frozenset(name for name, explains in coincident.items() if not explains)
    calls = with_named(inputs.calls, named)
    return Ranking(onset, order, calls, observed, faults, index.explained_by, ties, outdone, weighed)


def _total(parts: Iterable[float]) -> float:
    ordered = sorted(parts, reverse=True)
    return ordered[0] + weights.SUPPORT * sum(ordered[1:]) if ordered else 0.0


def _hurts_others(faults: list[Observation]) -> bool:
    return any(seen.cause not in HARMLESS_TO_OTHERS for seen in faults)


def _weigh_by_alert(signs: dict[SymptomKind, Scores], inputs: TriageInput, index: ObservationIndex) -> None:
    if not inputs.alerts:
        return
    watched = inputs.alerts[0].metric
    other = {Kind.LATENCY: SymptomKind.FAILING, Kind.ERRORS: SymptomKind.SLOW, Kind.SUCCESS: SymptomKind.SLOW}.get(
        watched.kind
    )
    # A caller that has both symptoms is timing out, or retrying, so a callee with either can be behind its alert.
    if other and index.best(other).get(watched.component, 0.0) >= CLEAR:
        other = None
    traffic = index.metrics.traffic
    total = traffic.get(watched.component)
    for sign in (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.STALL):
        for component in signs[sign]:
            # A component that is seldom called cannot move the alerting one much.
            share = min(1.0, traffic.get(component, total) / total) if total else 1.0
            signs[sign][component] *= share**0.5 * (weights.ASIDE if sign is other else 1.0)


def _weigh_by_ties(parts: Parts, faults: dict[str, list[Observation]], ties: Ties) -> None:
    """Discount what is not tied to the anchor, and faults whose time does not fit the alert."""
    for component, own in parts.items():
        untied = ties.of(component) is Tie.NONE
        untimely = bool(ties.inputs.alerts) and not any(
            ties.in_time(seen) or seen.alerted or seen.standing for seen in faults.get(component, ())
        )
        # A fault that is over does not explain an alert that still holds as well as one that goes on.
        over = all(seen.until is not None for seen in faults.get(component, ()))
        untimely |= over and any(alert.holds for alert in ties.inputs.alerts)
        for sign in own:
            if untied:
                own[sign] *= weights.UNTIED if sign in _OF_FAULTS or component in faults else weights.ASIDE
            elif untimely and sign in _OF_FAULTS and component in faults:
                own[sign] *= weights.LATE


def _coincident_faults(
    parts: Parts, faults: dict[str, list[Observation]], ties: Ties, index: ObservationIndex
) -> dict[str, bool]:
    """Return the faults that only their time ties to the anchor, and whether each is taken to explain it.

    Each is, unless a known edge leads to a fault or, where the calls are known, to an unexplained symptom.
    """
    front = ties.inputs.front
    better = [
        name
        for name in ties.reach
        if any(seen.role is Role.CONDITION or name not in front for seen in faults.get(name, ()))
        or (
            ties.charted
            and name not in front
            and name not in index.explained_by
            and _total(parts.get(name, {}).values()) >= CLEAR
        )
    ]
    # The same fault may be seen from both sides: a writer finds no space, and a disk is full.
    causes = {faults[name][0].cause for name in better if name in faults} - {None}
    return {name: not better or faults[name][0].cause in causes for name in faults if ties.of(name) is Tie.TIME}


def _has_only_symptoms(name: str, index: ObservationIndex, inputs: TriageInput) -> bool:
    """Return whether it is merely slow or failing.

    A reload says little against a proxy, whose errors come from behind it.
    """
    notable = (seen for seen in index.observations[name] if seen.score >= NOTABLE)
    return all(
        seen.bare
        or seen.sign
        in (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.BACKLOG, SymptomKind.STALL, SymptomKind.FINDING)
        or name in inputs.map.proxies
        for seen in notable
    )


def _explain_symptoms(
    parts: Parts, faults: dict[str, list[Observation]], dependencies: Graph, index: ObservationIndex
) -> None:
    """Attribute symptoms to a fault anywhere below them, even past entities that are not measured."""
    roots = [name for name, own in faults.items() if name not in index.explained_by and _hurts_others(own)]
    roots.sort(key=lambda name: -_total(parts[name].values()))
    upwards = Graph((callee, caller) for caller, callee in dependencies.edges)
    reached = upwards.below(*roots)
    for name in reached:
        own = parts.get(name, {})
        if name in faults or name in index.explained_by or _total(own.get(sign, 0.0) for sign in _SPREADING) < NOTABLE:
            continue
        cause = reached[name]
        while cause in reached and cause not in index.explained_by:
            cause = reached[cause]
        index.explained_by[name] = cause
        own |= {sign: own[sign] * (1 - weights.EXPLAINED) for sign in (*_SPREADING, SymptomKind.CHANGE) if sign in own}


def _weigh_changes(
    parts: Parts, faults: dict[str, list[Observation]], calls: Graph, ties: Ties, index: ObservationIndex
) -> Weighed | None:
    if not index.by_sign[SymptomKind.CHANGE]:
        return None
    totals = {name: _total(own.values()) for name, own in parts.items() if name not in index.explained_by}
    tied = [name for name in totals if ties.of(name) is not Tie.NONE]
    if (root := max(tied, key=totals.__getitem__, default=None)) is None or totals[root] < NOTABLE:
        return None
    roots = {name: parts[name] for name, total in totals.items() if total >= max(NOTABLE, FELLOW_SHARE * totals[root])}
    return weigh_changes(root, roots, faults, index, calls, ties.inputs)


def _blame_change(best: Candidate, parts: Parts, ties: Ties, index: ObservationIndex) -> Ties:
    """Move the blame from the entities in trouble to the one whose change accounts for it."""
    changed, victims = best.change.component, [name for name in best.covers if name != best.change.component]
    if not victims:
        return ties
    reached = weights.HOSTING * max(_total(parts[name].values()) for name in victims)
    parts[changed][SymptomKind.CHANGE] = max(reached, parts[changed].get(SymptomKind.CHANGE, 0.0))
    index.explained_by.pop(changed, None)
    for name in victims:
        index.explained_by[name] = changed
        own = (seen for seen in index.observations[name] if seen.sign is not SymptomKind.CHANGE and not seen.standing)
        strongest = max(own, key=lambda seen: (seen.firm, seen.role is Role.CONDITION, seen.score), default=None)
        index.observations[changed] += [replace(strongest, sign=SymptomKind.REACHED, part=None)] if strongest else []
        parts[name] = {sign: score * (1 - weights.EXPLAINED) for sign, score in parts[name].items()}
    if best.place is Place.OWN:
        return ties
    by_edge = changed in ties.dependencies and best.place is not Place.UNKNOWN and ties.of(victims[0]) is not Tie.TIME
    return replace(ties, through={**ties.through, changed: Tie.DEPENDENCY if by_edge else Tie.TIME})


def _blame_nodes(parts: Parts, inputs: TriageInput, index: ObservationIndex) -> None:
    """Blame a node if most of what runs on it is in trouble, and little else is."""
    hosted: dict[str, set[str]] = defaultdict(set)
    for component, node in inputs.placement:
        if component in inputs.measured:
            hosted[node].add(component)
    totals = {name: _total(found.values()) for name, found in parts.items()}
    troubled = {name for name, total in totals.items() if total >= CLEAR and name not in hosted}
    for node, components in hosted.items():
        here = components & troubled
        quiet = {name for name in components - here if name not in index.explained_by and name in index.graph}
        # Where checks found the tenants' faults, they have said whether the node is behind them.
        here -= {name for name in here if max(parts[name], key=parts[name].__getitem__) in _OF_FAULTS}
        if len(here) > 1 and len(here) > len(quiet) and len(here) > 2 * len(troubled - here) and len(hosted) > 1:
            parts[node][SymptomKind.HOSTED] = weights.HOSTING * max(totals[name] for name in here)
            index.explained_by |= dict.fromkeys(here, node)
            evidence = (index.observations[name] for name in sorted(here))
            strongest = (max(own, key=lambda seen: seen.score) for own in evidence if own)
            index.observations[node] += (replace(seen, sign=SymptomKind.HOSTED) for seen in strongest)
        elif len(here) == 1 and SymptomKind.RESOURCE in parts[node] and SymptomKind.RESOURCE in parts[min(here)]:
            parts[node][SymptomKind.RESOURCE] *= 1 - weights.EXPLAINED  # one busy pod makes its node busy
            index.explained_by[node] = min(here)

"""Runs triage, and builds its answer: what broke, how sure that is, and what could not be seen."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

from rootcall.core.diagnosis import Change, Diagnosis, Fact, Fault, Finding, Outcome, Severity, Suspect, Tie
from rootcall.core.entities import same_entity
from rootcall.core.frozen import frozen
from rootcall.core.incident_map import IncidentMap
from rootcall.core.report import Impact
from rootcall.core.signal import SignalKind, Subject
from rootcall.core.telemetry import Want
from rootcall.core.units import listed, plural
from rootcall.triage import accounts, certainty, weights
from rootcall.triage.anchor import Standing
from rootcall.triage.causes import cause_of
from rootcall.triage.certainty import SURE, Basis, basis_of, confidence_of
from rootcall.triage.change_accounts import other_changes
from rootcall.triage.facts import alert_fact, fact_of
from rootcall.triage.findings import timeline
from rootcall.triage.impact import impact_of
from rootcall.triage.incident_map import incident_map, routes
from rootcall.triage.inputs import TriageInput
from rootcall.triage.next_steps import confirm_and_cure, next_steps, wants_of
from rootcall.triage.observations import CLEAR, NOTABLE, SymptomKind
from rootcall.triage.onset import find_onset
from rootcall.triage.ranking import Ranked, Ranking, rank
from rootcall.triage.roots import Roots, roots_of

UNKNOWN = ""  # stands for any entity that triage did not see
MOST_SUSPECTS = 50
EXPLAINED_SUSPECTS = 5
MOST_ALERTS = 3
MOST_RIVALS = 2


@frozen
class Triage:
    diagnosis: Diagnosis
    suspects: tuple[Suspect, ...]
    onset: float | None
    path: tuple[str, ...]
    changes: tuple[Change, ...]
    components: frozenset[str]
    edges: tuple[tuple[str, str], ...]
    calm_possible: bool
    """Whether the evidence allows anyone to conclude that nothing is wrong."""
    wants: tuple[Want, ...]
    """What it would like to read next."""
    ties: Callable[[], dict[str, Tie]]
    """What connects each entity with the anchor, for `tie_of` to judge a diagnosis that blames another."""
    impact: Callable[[], tuple[Impact, ...]]
    """Counts the requests that suffered, which only the last round needs."""
    map: Callable[[], IncidentMap]


def triage(inputs: TriageInput) -> Triage:
    ranking = rank(inputs, find_onset(inputs))
    roots, calm_possible = roots_of(ranking, inputs), _calm_possible(inputs, ranking)
    if roots.faults:
        diagnosis = _blame(roots, ranking, inputs)
    elif inputs.anchor.problem and not (inputs.telemetry.partial and inputs.anchor.standing is Standing.ABSENT):
        diagnosis = _inconclusive(inputs.anchor.problem, 0.0, roots, ranking, inputs)
    elif roots.troubled:
        diagnosis = _unexplained_alert(roots, ranking, inputs)
    else:
        diagnosis = _calm(roots, ranking, inputs) if calm_possible else _blind(roots, ranking, inputs)

    def ties() -> dict[str, Tie]:
        known = {UNKNOWN, *inputs.map.nodes, *ranking.ties.reach, *ranking.ties.through, *ranking.ties.observations}
        return {key: ranking.ties.of(key) for key in known | {alert.metric.component for alert in inputs.alerts}}

    leading = {ranked.component: ranked for ranked in (*roots.faults[:1], *ranking.order[:MOST_SUSPECTS])}
    suspects = (
        _suspect(ranked, ranking, inputs, explain=place < EXPLAINED_SUSPECTS)
        for place, ranked in enumerate(leading.values())
    )
    dated = inputs.alerts or (roots.faults and accounts.began(roots.faults[0], ranking, inputs))
    found = diagnosis.outcome is Outcome.CAUSE_FOUND
    return Triage(
        diagnosis,
        tuple(suspects),
        ranking.onset if roots.troubled and dated else None,
        _path(roots.faults[0].component, ranking, inputs) if found else (),
        timeline(inputs, ranking.onset, {key for subject in diagnosis.subjects for key in inputs.map.find(subject)}),
        inputs.measured | {ranked.component for ranked in ranking.order},
        tuple(ranking.calls.edges),
        calm_possible,
        tuple(wants_of(roots, ranking, inputs)),
        ties,
        cache(partial(impact_of, [ranked.component for ranked in roots.faults], ranking, inputs)),
        partial(incident_map, diagnosis, roots, ranking, inputs),
    )


def tie_of(subject: Subject, inputs: TriageInput, ties: Mapping[str, Tie]) -> Tie:
    # A model's tools may have seen the very thing that was asked about, though no feed did.
    if inputs.anchor.standing is Standing.ABSENT and inputs.anchor.asked and same_entity(subject, inputs.anchor.asked):
        return Tie.ITSELF if not inputs.map.namesakes(subject.name) else Tie.NONE
    return min(
        (ties.get(key, ties[UNKNOWN]) for key in inputs.map.find(subject) or [subject.name]), key=list(Tie).index
    )


def _calm_possible(inputs: TriageInput, ranking: Ranking) -> bool:
    """Return whether enough was seen to conclude that nothing is wrong."""
    unchecked = inputs.signal.kind is SignalKind.ALERT and not inputs.alerts
    unseen = inputs.anchor.problem or (inputs.anchor.entities and inputs.measured.isdisjoint(inputs.anchor.entities))
    doubts = (
        inputs.telemetry.partial,
        inputs.telemetry.scant,
        unchecked,
        unseen and not inputs.alerts,
        *(alert.holds for alert in inputs.alerts),
    )
    return ranking.observed.judged > 0 and not any(doubts)


def _alert_facts(inputs: TriageInput) -> list[Fact]:
    return [fact for alert in inputs.alerts[:MOST_ALERTS] if (fact := alert_fact(alert, inputs))]


def _diagnosis(roots: Roots, ranking: Ranking, inputs: TriageInput, **fields: Any) -> Diagnosis:
    """Build a diagnosis from the fields that every outcome shares, overridden by `fields`."""
    faulty = {ranked.component for ranked in (*roots.faults, *roots.unrelated)}
    unrelated = [_fault(ranked, 0.0, ranking, inputs) for ranked in roots.unrelated]
    shared = {
        "author": "triage",
        "facts": _alert_facts(inputs),
        "unrelated": unrelated,
        "history": accounts.history(ranking, inputs),
        "ruled_out": accounts.ruled_out(next(iter(roots.faults), None), faulty, ranking, inputs),
        "blind_spots": tuple(_blind_spots(inputs)),
    }
    return Diagnosis.model_validate(shared | fields)


def _blind_spots(inputs: TriageInput) -> Iterator[str]:
    yield from dict.fromkeys(inputs.telemetry.blind_spots)
    anchors = [inputs.map.nodes[key] for key in inputs.anchor.entities]
    unnamed = any(node.checked and node.subject.namespace and not node.subject.cluster for node in anchors)
    if unnamed and (cluster := inputs.signal.labels.get("cluster")):
        yield f"The alert is from cluster {cluster}. The one that was read has no name, and is taken to be that one."
    if names := sorted(inputs.map.ambiguous):
        yield f"Several things are called {listed(names)}, and nothing says which the measurements are of."


def _fault(ranked: Ranked, rival: float, ranking: Ranking, inputs: TriageInput) -> Fault:
    confidence = confidence_of(ranked, basis_of(ranked, ranking, inputs), rival, ranking, inputs)
    return accounts.fault_of(ranked, confidence, ranking, inputs)


def _calm(roots: Roots, ranking: Ranking, inputs: TriageInput) -> Diagnosis:
    entities = list(inputs.anchor.entities)
    if entities and not inputs.alerts:
        summary = f"Nothing is wrong with {listed(entities)}, or with anything that it is known to depend on."
    else:
        seen = plural(len(inputs.measured), "component")
        summary = f"Nothing got worse beyond its usual variation in the {seen} that could be seen."
    if roots.unrelated:
        summary = summary if entities else "The alert's own series is as usual."
        summary += f" Unrelated to that, there is trouble in {listed([r.component for r in roots.unrelated])}."
    tied = [ranked for ranked in ranking.order if ranking.ties.of(ranked.component) is not Tie.NONE][:2]
    slight = [
        fact_of(
            seen, inputs, "; that is usual for it" if seen.routine else "; too brief or too slight to be an incident"
        )
        for ranked in tied
        if ranked.score >= weights.ALARM
        for seen in accounts.best_measurements(ranked)[:1]
    ]
    strongest = max((ranked.score for ranked in tied), default=0.0)
    confidence = certainty.calm_confidence(strongest, inputs, beside_trouble=bool(roots.unrelated))
    calm = _diagnosis(roots, ranking, inputs, outcome=Outcome.NO_INCIDENT, summary=summary, confidence=confidence)
    return calm.model_copy(update={"ruled_out": (*(fact.text for fact in slight), *calm.ruled_out)})


def _inconclusive(
    summary: str, confidence: float, roots: Roots, ranking: Ranking, inputs: TriageInput, **fields: Any
) -> Diagnosis:
    if roots.unrelated:
        names = listed([ranked.component for ranked in roots.unrelated])
        summary += f" There is trouble in {names}, but nothing that could be seen ties it to this."
    steps = next_steps(None, roots, ranking, inputs)
    outcome = {"outcome": Outcome.INCONCLUSIVE, "summary": summary, "confidence": confidence, "next_steps": steps}
    return _diagnosis(roots, ranking, inputs, **outcome, **fields)


def _blind(roots: Roots, ranking: Ranking, inputs: TriageInput) -> Diagnosis:
    gaps = tuple(_blind_spots(inputs)) or ("There is no data from both before and after the start.",)
    summary = f"Too little could be seen to say whether anything is wrong. {gaps[0]}"
    checked = [key for key, node in inputs.map.nodes.items() if node.checked]
    if checked and not inputs.telemetry.partial and inputs.signal.kind is SignalKind.ALERT:
        gaps = ("The alert's own series was not read.", *_blind_spots(inputs))
        what = listed(list(inputs.anchor.entities)) or f"the {plural(len(checked), 'component')} seen"
        summary = f"Nothing in the state of {what} accounts for the alert."
        summary = " ".join([summary, *(fact.text for fact in accounts.clear_facts(ranking, inputs)[:1])])
    return _inconclusive(summary, 0.0, roots, ranking, inputs, blind_spots=gaps)


def _unexplained_alert(roots: Roots, ranking: Ranking, inputs: TriageInput) -> Diagnosis:
    facts, name = _alert_facts(inputs), inputs.alerting
    summary = f"{facts[0].text if facts else ''} Nothing else that could be seen accounts for it.".strip()
    about = {"component": inputs.subject(name).name, "subjects": [inputs.subject(name)]} if name else {}
    facts += accounts.meanwhile(inputs.anchor.entities, ranking, inputs)
    confidence = certainty.CONFIDENCE[Basis.ALERT_AGAIN]
    return _inconclusive(summary, confidence, roots, ranking, inputs, facts=facts, **about)


def _blame(roots: Roots, ranking: Ranking, inputs: TriageInput) -> Diagnosis:
    top, rival = roots.faults[0], max((ranked.score for ranked in roots.rivals), default=0.0)
    first, *others = (_fault(ranked, rival, ranking, inputs) for ranked in roots.faults)
    basis, found = basis_of(top, ranking, inputs), first.confidence >= SURE
    own_faults = ranking.faults.get(top.component, [])
    facts = [*first.facts, *_alert_facts(inputs)]
    checked = any(seen.finding for seen in own_faults)
    if basis is Basis.ALERT_AGAIN or (any(seen.alerted for seen in own_faults) and not checked):
        facts += accounts.meanwhile([top.component], ranking, inputs)
    summary = first.summary
    if basis is Basis.ALERT_AGAIN:
        summary = f"No cause was found. The trail ends at the alert's own symptom, {summary}"
    elif not found:
        summary = f"No clear cause. The best lead is {summary}"
    elif first.tie is Tie.TIME:
        summary += " It began when the symptom did, though no known edge links the two."
    first = first.model_copy(update={"summary": summary, "facts": tuple(dict.fromkeys(facts))})
    faults = [first, *(fault for fault in others if fault.confidence >= SURE)] if found else []
    doubtful = [ranked for ranked, fault in zip(roots.faults[1:], others, strict=True) if fault not in faults]
    changes = other_changes(top.component, ranking, inputs)
    close = [
        ranked
        for ranked in roots.rivals[:MOST_RIVALS]
        if ranked.score >= top.score / 2 and ranked.component not in (*ranking.explained_by, *changes)
    ]
    unseen = [f"{top.component} is known only from its callers; what went wrong inside it cannot be seen."]
    return _diagnosis(
        roots,
        ranking,
        inputs,
        **{name: getattr(first, name) for name in ("component", "cause", "summary", "confidence", "subjects", "facts")},
        outcome=Outcome.CAUSE_FOUND if found else Outcome.INCONCLUSIVE,
        faults=faults,
        hypotheses=[
            *(_hypothesis(ranked, ranking, inputs) for ranked in (*doubtful, *close)[:MOST_RIVALS]),
            *list(changes.values())[:MOST_RIVALS],
        ],
        next_steps=confirm_and_cure(top, ranking) if found else next_steps(top, roots, ranking, inputs),
        blind_spots=[
            *([] if checked or top.component in (*inputs.measured, ranking.changed_nearby) else unseen),
            *_blind_spots(inputs),
        ],
    )


def _hypothesis(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> str:
    facts = accounts.facts_of(ranked, ranking, inputs)[:2]
    facts = facts if any(seen.sign is SymptomKind.CHANGE for seen in ranked.observations) else facts[:1]
    return f"It may be {ranked.component} instead" + (f": {' '.join(fact.text for fact in facts)}" if facts else ".")


def _suspect(ranked: Ranked, ranking: Ranking, inputs: TriageInput, *, explain: bool) -> Suspect:
    if not explain or ranked.score < NOTABLE / 4:
        return Suspect(component=ranked.component, score=round(ranked.score, 3))
    subject = accounts.subjects_of(ranked, ranking, inputs)[0]
    grave, alarming = ranked.score >= 2 * CLEAR, ranked.score >= weights.ALARM
    severity = Severity.CRITICAL if grave else Severity.WARNING if alarming else Severity.INFO
    facts = accounts.facts_of(ranked, ranking, inputs)
    findings = tuple(Finding(subject=subject, severity=severity, observation=fact) for fact in facts)
    cause = cause_of(ranked, ranking, inputs)
    return Suspect(component=ranked.component, score=round(ranked.score, 3), cause=cause, findings=findings)


def _path(cause: str, ranking: Ranking, inputs: TriageInput) -> tuple[str, ...]:
    """Return the path from the cause to the anchor through the affected components, or as far as it spread."""
    chains = []
    for name in ranking.affected.get(cause, ()):
        chain = [name]
        while chain[-1] != cause:
            chain.append(ranking.explained_by[chain[-1]])
        chains.append(tuple(reversed(chain)))
    to_anchor = next((chain for chain in chains if chain[-1] == inputs.alerting), None)
    known = ranking.ties.dependencies.path(cause, inputs.alerting or cause)
    path = max(to_anchor or (), known, key=len) or max(chains, key=len, default=())
    return tuple(dict.fromkeys(name for route in routes(pairwise(path), ranking, inputs) for name in route)) or path

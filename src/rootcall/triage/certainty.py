"""Computes a diagnosis's confidence from the kind of evidence and from how much was seen.

Having no rival is never enough. docs/accuracy.md shows how often each level is right.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

from rootcall.core.diagnosis import Role, Tie
from rootcall.core.metrics import Kind
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.ranking import Ranked, Ranking
from rootcall.triage.shares import FIRM_SAMPLES


class Basis(Enum):
    """The best kind of evidence against a suspect."""

    CONDITION = auto()  # a mechanism that was seen, or that two sources name
    CHANGE = auto()  # it was changed just before its trouble began
    NEARBY_CHANGE = auto()  # it was changed just before a neighbour's trouble, and more than the time points at it
    COINCIDENT_CHANGE = auto()  # the same, with only the time to go by
    MEASURED = auto()  # a resource, a link or its own code took the time, and a symptom came of it
    MECHANISM = auto()  # errors name a mechanism or an outside address, or it was changed a little earlier
    STATE = auto()  # it is plainly broken, and nothing says why
    SYMPTOM = auto()  # what it depends on was measured, and is clear
    LONE_SYMPTOM = auto()  # it is not known to depend on anything
    UNSEEN_DEPENDENCY = auto()  # a symptom that may come from something that was not measured
    ALERT_AGAIN = auto()
    LEAD = auto()  # someone's monitor went off, a stray FATAL, a brief record, a resource that rose and did no harm


CONFIDENCE = {
    Basis.CONDITION: 0.92,
    Basis.CHANGE: 0.85,
    Basis.NEARBY_CHANGE: 0.75,
    Basis.COINCIDENT_CHANGE: 0.6,
    Basis.MEASURED: 0.88,
    Basis.MECHANISM: 0.75,
    Basis.STATE: 0.6,
    Basis.SYMPTOM: 0.75,
    Basis.LONE_SYMPTOM: 0.6,
    Basis.UNSEEN_DEPENDENCY: 0.4,
    Basis.ALERT_AGAIN: 0.2,
    Basis.LEAD: 0.35,
}
SURE = 0.5  # below this confidence the outcome is "inconclusive"
AT_MOST = {Tie.TIME: 0.65, Tie.NONE: 0.35}
PARTLY_SEEN = 0.7  # the most, when a read failed or was cut
UNTIMELY = 0.7  # the most, for a fault that began long before the alert's symptom, or well after it
CALM, LEAST_CALM = 0.9, SURE  # for "no incident", with nothing stirring and with something just under the alarm
DOUBTFUL_CALM = 0.7  # the most for "no incident" while something else is broken, or where no symptom could show
PROMPT_SECONDS = 180.0  # trouble that follows a change this closely is hardly chance
CONTESTED = 0.4  # the confidence in a change that has next to none of the odds among those near it
NOISY = 0.95  # the most for series alone, however large and far ahead
PLAIN_SCORE = 0.8  # a suspect that scores this much stands clear of noise
FULL_LEAD = 0.6  # the share by which a suspect must lead the next to leave no doubt

_SYMPTOM_KINDS = (Kind.LATENCY, Kind.ERRORS, Kind.ERROR_COUNT, Kind.SUCCESS, Kind.TRAFFIC, Kind.UP)
_LOCAL = (SymptomKind.RESOURCE, SymptomKind.GAP, SymptomKind.OWN_TIME, SymptomKind.HOSTED)
_TRAVELLING = (SymptomKind.SLOW, SymptomKind.FAILING)
_FROM_FAULTS = (Basis.CONDITION, Basis.MECHANISM, Basis.STATE)


def basis_of(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> Basis:
    name = ranked.component
    if ranking.weighed and ranking.changed_nearby == name:
        return Basis.NEARBY_CHANGE if ranking.weighed.best.supported else Basis.COINCIDENT_CHANGE
    signs = {sign for sign, part in ranked.parts.items() if part >= min(NOTABLE, ranked.score / 2)}
    signs.discard(SymptomKind.CHANGE)
    own = [seen for seen in ranked.observations if seen.sign in signs and seen.score >= NOTABLE]
    changes = [
        seen.since
        for seen in ranked.observations
        if seen.sign is SymptomKind.CHANGE and SymptomKind.CHANGE in ranked.parts
    ]
    changed = any(abs(time - seen.since) <= PROMPT_SECONDS for time in changes for seen in own if not seen.standing)
    if faults := ranking.faults.get(name):
        return _of_faults(faults, changed=changed)
    if any(seen.role is Role.CONDITION and seen.sign is SymptomKind.FINDING for seen in own):
        return Basis.MECHANISM
    few = all(seen.added < FIRM_SAMPLES for seen in own if not seen.finding)
    if inputs.telemetry.scant and few and signs == {SymptomKind.FINDING, SymptomKind.FLOW}:
        return Basis.LEAD  # the finding only points at a short log's last error, and is no second witness
    if signs == {SymptomKind.FINDING, SymptomKind.FLOW} and not any(seen.firm and seen.score >= CLEAR for seen in own):
        return Basis.LEAD  # two weak signs make no cause
    if signs <= {SymptomKind.FINDING} or (signs <= {SymptomKind.FLOW, SymptomKind.LOGGED} and all(map(_is_stray, own))):
        return Basis.LEAD
    if own and all(seen.record for seen in own):
        return Basis.LEAD
    harm = ranking.affected.get(name) or not signs <= {SymptomKind.RESOURCE, SymptomKind.RESTART} or inputs.alerts
    if changes and harm:
        return Basis.CHANGE if changed else Basis.MECHANISM
    if any(seen.sign in _LOCAL and seen.score >= CLEAR for seen in ranked.observations if seen.sign in signs):
        return Basis.MEASURED if harm else Basis.LONE_SYMPTOM if ranked.score >= PLAIN_SCORE else Basis.LEAD
    if not harm:
        return Basis.LEAD
    singled_out = any(seen.part for seen in own)
    suffers = any(seen.sign in _TRAVELLING and seen.score >= NOTABLE for seen in ranked.observations)
    if signs == {SymptomKind.STALL} and not suffers:
        # Requests that no longer arrive say nothing of what stopped them.
        return Basis.ALERT_AGAIN if name == inputs.alerting and inputs.alerts else Basis.LONE_SYMPTOM
    surged = any(seen.sign is SymptomKind.SURGE and seen.score >= CLEAR for seen in ranked.observations)
    only_statuses = all(seen.bare for seen in own if seen.sign is SymptomKind.FLOW)
    symptoms = {*_TRAVELLING, SymptomKind.FINDING, SymptomKind.BACKLOG}
    if only_statuses:
        symptoms.add(SymptomKind.FLOW)
    if signs <= symptoms and not surged:
        if unseen_dependencies(name, ranking, inputs) and not singled_out:
            return Basis.UNSEEN_DEPENDENCY
        one_instance = any(seen.part and not seen.part.startswith("endpoint") for seen in own)
        if inputs.alerts and name in inputs.front and not one_instance:
            return Basis.ALERT_AGAIN
    return Basis.SYMPTOM if ranking.calls.edges or singled_out else Basis.LONE_SYMPTOM


def _of_faults(faults: Sequence[Observation], *, changed: bool) -> Basis:
    named = [seen for seen in faults if seen.role is Role.CONDITION or seen.sign is SymptomKind.DOWN]
    if not named:
        return Basis.STATE
    # What a check inferred from an error is no surer for the log engine's having seen that error too.
    agreeing = [seen for seen in named if seen.cause == named[0].cause or not named[0].finding]
    if any(map(_is_direct, named)) or len({(seen.sign, seen.witness) for seen in agreeing}) > 1:
        return Basis.CONDITION
    return Basis.CHANGE if changed and named[0].sign is SymptomKind.LOGGED else Basis.MECHANISM


def _is_direct(seen: Observation) -> bool:
    """Return whether the mechanism itself was seen, and not only its signs in a log or a silence."""
    if seen.sign is SymptomKind.DOWN:
        return seen.metric is not None and seen.metric.kind is Kind.UP and not seen.text
    return seen.sign is not SymptomKind.LOGGED and not seen.inferred


def _is_stray(seen: Observation) -> bool:
    return seen.firm and seen.added < FIRM_SAMPLES


def unseen_dependencies(name: str, ranking: Ranking, inputs: TriageInput) -> list[str]:
    """Return an entity's callees that nothing measures, not even their callers."""
    timed = {metric.peer for metric in ranking.observed.series.calls}
    return [callee for callee in ranking.calls.callees(name) if callee not in inputs.measured and callee not in timed]


def confidence_of(ranked: Ranked, basis: Basis, rival: float, ranking: Ranking, inputs: TriageInput) -> float:
    """Return the confidence in a suspect. `rival` is the best score of a suspect that may be the cause instead."""
    name, limits = ranked.component, [CONFIDENCE[basis], AT_MOST.get(ranking.ties.of(ranked.component), 1.0)]
    if ranking.weighed and ranking.weighed.best.change.component == name and basis is not Basis.CONDITION:
        limits.append(CONTESTED + (1 - CONTESTED) * ranking.weighed.share**2)
    if faults := ranking.faults.get(name):
        timely = not inputs.alerts or any(ranking.ties.in_time(seen) or seen.alerted for seen in faults)
        if not timely and ranking.ties.of(name) is not Tie.ITSELF:
            limits.append(UNTIMELY)
    elif basis not in _FROM_FAULTS:
        # Measurements are noisy, so they must also be large and stand clear of the next suspect's.
        size = math.sqrt(min(1.0, ranked.score / PLAIN_SCORE))
        lead = min(1.0, max(0.0, 1 - rival / ranked.score) / FULL_LEAD)
        limits.append(NOISY * size * (1 + lead) / 2)
        if ranking.outdone:  # an unknown edge may lead to that fault
            limits.append(CONFIDENCE[Basis.LONE_SYMPTOM])
    if inputs.telemetry.partial:
        limits.append(PARTLY_SEEN)
    return round(min(limits), 2)


def calm_confidence(strongest: float, inputs: TriageInput, *, beside_trouble: bool) -> float:
    """Return the confidence in "no incident". `strongest` is the best score of anything tied to the anchor.

    It is capped if there is trouble elsewhere, to which an unknown edge may lead, or if only figures such as CPU were
    seen, which cannot show that users are served.
    """
    checked = any(node.checked for node in inputs.map.nodes.values())
    watched = (
        checked or inputs.logs.current or inputs.spans.current or any(len(inputs.rows[kind]) for kind in _SYMPTOM_KINDS)
    )
    return round(min(max(LEAST_CALM, CALM - strongest), CALM if watched and not beside_trouble else DOUBTFUL_CALM), 2)

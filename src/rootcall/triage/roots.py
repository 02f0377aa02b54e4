"""Sorts the ranked suspects into the faults that explain the anchor, their rivals, and what is unrelated."""

from rootcall.core.diagnosis import Tie
from rootcall.core.frozen import frozen
from rootcall.triage import weights
from rootcall.triage.certainty import PLAIN_SCORE, Basis, basis_of
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.onset import alert_moved, lasted
from rootcall.triage.ranking import Ranked, Ranking

MOST_FAULTS = 10
MOST_MEASURED_FAULTS = 3  # more roots than this in series alone are one trouble that is not understood
MOST_UNRELATED = 5
CONTEXT = (SymptomKind.SURGE, SymptomKind.CHANGE)  # these can explain trouble, but are none in themselves
_STRONG = (Basis.MEASURED, Basis.CHANGE, Basis.SYMPTOM, Basis.LONE_SYMPTOM)


@frozen
class Roots:
    troubled: bool
    """Whether anything is wrong with the anchor."""
    faults: list[Ranked]
    """Each has a cause of its own, and bears on the anchor. The first is the answer."""
    rivals: list[Ranked]
    """Each may be the cause instead of the first fault."""
    unrelated: list[Ranked]


def roots_of(ranking: Ranking, inputs: TriageInput) -> Roots:
    suspects = [ranked for ranked in ranking.order if ranked.score > 0]
    ties = {ranked.component: ranking.ties.of(ranked.component) for ranked in suspects}
    ties |= dict.fromkeys(ranking.outdone, Tie.NONE)
    tied = [ranked for ranked in suspects if ties[ranked.component] is not Tie.NONE]
    untied = [ranked for ranked in suspects if ties[ranked.component] is Tie.NONE and _stands_alone(ranked, ranking)]
    tied = tied if inputs.alerts else [ranked for ranked in tied if not _is_routine(ranked)]
    troubled = _alert_stands(inputs, ranking) or _alarming(tied, ranking, inputs)
    if not (troubled and tied and tied[0].score >= (NOTABLE if inputs.signal.expression else NOTABLE / 10)):
        return Roots(troubled, [], [], untied[:MOST_UNRELATED])
    first, *others = tied
    others = [ranked for ranked in others if ranking.root_of(ranked.component) != first.component]
    broken = [ranked for ranked in others if _is_broken(ranked, ranking)]
    measured = _measured_faults(first, [ranked for ranked in others if ranked not in broken], ranking, inputs)
    apart = {ranked.component for ranked in (*broken, *measured)}
    rivals = [ranked for ranked in tied[1:] if ranking.root_of(ranked.component) not in apart]
    # The anchor's own symptom is what is being explained, and no rival to what explains it.
    rivals = [ranked for ranked in rivals if not (ranked.component in inputs.anchor.entities and ranked not in others)]
    return Roots(True, [first, *broken, *measured][:MOST_FAULTS], rivals, untied[:MOST_UNRELATED])


def _is_routine(ranked: Ranked) -> bool:
    """Return whether all that can be said against a suspect is a level that it reaches anyway."""
    notable = [seen for seen in ranked.observations if seen.score >= NOTABLE]
    return bool(notable) and all(seen.routine for seen in notable)


def _is_broken(ranked: Ranked, ranking: Ranking) -> bool:
    return ranked.component in ranking.faults and ranked.component not in ranking.explained_by


def _stands_alone(ranked: Ranked, ranking: Ranking) -> bool:
    """Return whether something that the anchor does not depend on is in trouble of its own."""
    plain = any(_raises_alarm(seen) and seen.score >= CLEAR for seen in ranked.observations)
    loud = plain and ranked.score >= PLAIN_SCORE * weights.ASIDE and ranked.component not in ranking.explained_by
    return loud or _is_broken(ranked, ranking)


def _measured_faults(first: Ranked, others: list[Ranked], ranking: Ranking, inputs: TriageInput) -> list[Ranked]:
    """Return the further suspects whose series clearly show trouble that no other fault reaches by a known edge."""
    plain = [
        ranked
        for ranked in others[: 2 * MOST_MEASURED_FAULTS]
        if ranked.score >= PLAIN_SCORE and ranked.component not in ranking.explained_by
    ]
    if len(plain) >= MOST_MEASURED_FAULTS:
        return []
    taken, graph = [first], ranking.ties.dependencies
    for ranked in plain:
        name, basis = ranked.component, basis_of(ranked, ranking, inputs)
        # A resource is its owner's, whoever calls whom. A symptom is its own only where the calls are known.
        own = basis is Basis.MEASURED and ranked.parts.get(SymptomKind.RESOURCE, 0.0) >= PLAIN_SCORE
        own = own or (basis is Basis.LONE_SYMPTOM and SymptomKind.RESOURCE in ranked.parts)
        related = any(name in graph.below(other.component) or other.component in graph.below(name) for other in taken)
        if basis in _STRONG and not related and (own or (name in inputs.calls and first.component in inputs.calls)):
            taken.append(ranked)
    return taken[1:]


def _raises_alarm(seen: Observation) -> bool:
    return seen.firm and not seen.routine and seen.score >= NOTABLE and (seen.sign not in CONTEXT or seen.record)


def _alarming(tied: list[Ranked], ranking: Ranking, inputs: TriageInput) -> bool:
    """Return whether any suspect raises an alarm. Weak signs in logs and traces, and chance blips, do not."""
    alarm = weights.ALERTED_ALARM if inputs.alerts else weights.ALARM
    suspects = [ranked for ranked in tied if ranked.score >= alarm]
    searched = suspects and inputs.signal.start is None and not inputs.alerts
    owners = {seen.component for ranked in suspects for seen in ranked.observations}
    steady = lasted(inputs, ranking.onset, owners) if searched else None

    def counts(seen: Observation) -> bool:
        blip = steady is not None and seen.metric and seen.component not in steady
        return _raises_alarm(seen) and not blip

    return any(counts(seen) for ranked in suspects for seen in ranked.observations)


def _alert_stands(inputs: TriageInput, ranking: Ranking) -> bool:
    return any(alert.holds for alert in inputs.alerts) or (bool(inputs.alerts) and alert_moved(inputs, ranking.onset))

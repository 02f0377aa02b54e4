"""Describes a suspect for the report: its facts, its subjects, and what was ruled out around it."""

from collections.abc import Iterator, Sequence

from rootcall.core.diagnosis import Fact, Fault, Role, Tie, cause_words
from rootcall.core.metrics import Kind
from rootcall.core.signal import Subject
from rootcall.core.times import DAY, HOUR, clock, iso
from rootcall.core.units import listed
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage import weights
from rootcall.triage.causes import cause_of
from rootcall.triage.change_accounts import change_facts, change_words, harmless_changes
from rootcall.triage.facts import fact_of, other_movements
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.ranking import Ranked, Ranking

MOST_FINDINGS = 3  # for one suspect
MOST_FACTS = 3  # from its series and spans, beside those
MOST_EFFECTS = 2  # faults elsewhere that came of it
MOST_RULED_OUT = 6
MOST_HISTORY = 3
MOST_PARTS = 2
OTHER_WEIGHT = 0.7  # for ordering facts of a kind that the ranking does not weigh
_NAMED = (SymptomKind.FINDING, SymptomKind.LOGGED)
_OF_OTHERS = (SymptomKind.HOSTED, SymptomKind.REACHED)
_RESOURCES = {"CPU": (Kind.CPU, Kind.THROTTLING), "memory": (Kind.MEMORY,), "traffic": (Kind.TRAFFIC,)}
# A check or a log can name a resource whose own series look steady.
_OF_CAUSES = {
    "cpu_saturation": "CPU",
    "memory_pressure": "memory",
    "traffic_surge": "traffic",
    "traffic_drop": "traffic",
}


def fault_of(ranked: Ranked, confidence: float, ranking: Ranking, inputs: TriageInput) -> Fault:
    name, cause, since = ranked.component, cause_of(ranked, ranking, inputs), began(ranked, ranking, inputs)
    evidence = [
        seen
        for seen in _named_observations(ranked, ranking) + best_measurements(ranked)
        if seen.sign is not SymptomKind.CHANGE
    ]
    subjects = subjects_of(ranked, ranking, inputs)
    parts = _parts(evidence)
    words = (cause == "change" and change_words(ranked, ranking)) or cause_words(cause)
    summary = f"{name if name.startswith(subjects[0].name) or '/' in name else subjects[0].name}: {words}"
    summary += f" on {listed(parts, MOST_PARTS)}" if parts else ""
    day = f"{iso(since)[:10]} " if since and inputs.signal.time - since > DAY - HOUR else ""
    summary += f", from {day}{clock(since)} UTC." if since else ". Nothing shows when it began."
    if affected := ranking.affected.get(name):
        summary += f" It reaches {listed(affected)}."
    return Fault(
        component=subjects[0].name,
        cause=cause,
        summary=summary,
        confidence=confidence,
        subjects=(*subjects, *(_part_subject(part, subjects[0]) for part in parts[:MOST_PARTS])),
        facts=tuple(dict.fromkeys([*facts_of(ranked, ranking, inputs), *_effects(name, ranking, inputs)])),
        since=since,
        ongoing=_is_ongoing(evidence),
        tie=ranking.ties.of(name),
    )


def _is_ongoing(evidence: Sequence[Observation]) -> bool | None:
    """Return whether a fault lasted to the end of the window, or None if its strongest evidence cannot tell."""
    unended = [seen for seen in evidence if seen.score >= evidence[0].score / 2 and seen.until is None]
    return None if not evidence or (unended and all(seen.fading for seen in unended)) else bool(unended)


def _parts(evidence: Sequence[Observation]) -> list[str]:
    """Return the instances or endpoints that stand out. Each kind comes from logs or series, whose names differ."""
    singled_out = [(seen.part, seen.metric is None) for seen in evidence if seen.part and seen.score >= CLEAR]
    sources: dict[str, bool] = {}
    ordered = sorted(dict.fromkeys(singled_out), key=lambda pair: len(pair[0]))
    return [part for part, source in ordered if sources.setdefault(part.partition(" ")[0], source) == source]


def _part_subject(part: str, whole: Subject) -> Subject:
    kind, _, name = part.partition(" ")
    return whole.model_copy(update={"kind": kind.capitalize(), "name": name})


def began(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> float | None:
    """Return when a suspect's trouble began, or None if its evidence gives no time."""
    faults = ranking.faults.get(ranked.component, [])
    if dated := [seen.since for seen in faults if _is_dated(seen)]:
        # A log shows a fault to the second, and a series only at its next sample.
        first = min(since for since in dated if since >= dated[0] - HOLD_SECONDS)
        return first if faults[0].sign is not SymptomKind.DOWN else min(first, ranking.onset)
    if faults and faults[0].alerted:
        return None
    notable = [seen for seen in ranked.observations if seen.score >= NOTABLE]
    turned = list(filter(_is_dated, notable))
    if inputs.signal.start is None and not inputs.alerts and notable and all(seen.finding for seen in notable):
        return min((seen.since for seen in turned), default=None)  # the onset that was searched for is only noise
    if inputs.signal.start is not None or inputs.alerts or any(seen.sign is not SymptomKind.CHANGE for seen in turned):
        return ranking.onset
    return ranking.onset if all(map(_is_dated, ranked.observations)) else None


def _is_dated(seen: Observation) -> bool:
    return seen.timed and not seen.standing


def subjects_of(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> tuple[Subject, ...]:
    """Return the suspect's subject, then any others involved. An outside dependency is followed by its caller."""
    if ranked.component in ranking.observed.outside:
        subject, caller = ranking.observed.outside[ranked.component]
        return subject, inputs.subject(caller)
    finding = next((seen.finding for seen in _named_observations(ranked, ranking) if seen.finding), None)
    own = inputs.subject(ranked.component)
    if own.kind == "External" and not finding:
        return own, *map(inputs.subject, ranking.calls.callers(ranked.component)[:1])
    if finding and (finding.involves or finding.subject.kind not in ("Service", "Workload") or own.kind == "Service"):
        return finding.subject, *finding.involves
    return (own,)


def facts_of(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> list[Fact]:
    facts, kinds = [], _RESOURCES.get(_OF_CAUSES.get(cause_of(ranked, ranking, inputs), ""), ())
    measured = best_measurements(ranked)
    # The resource that is named as the cause comes first, though its symptoms may have moved further.
    blamed = [seen for seen in measured if seen.metric and seen.metric.kind in kinds][:1]
    shown = [*blamed, *(seen for seen in measured[:MOST_FACTS] if seen not in blamed)]
    for seen in _named_observations(ranked, ranking)[:MOST_FINDINGS] + shown:
        facts += [fact_of(seen, inputs, _remark(seen, ranking, inputs)), *seen.context]
    return facts + change_facts(ranked, ranking, inputs)


def _named_observations(ranked: Ranked, ranking: Ranking) -> list[Observation]:
    """Return a suspect's observations from checks, rules and logs, the one that names its cause first."""
    faults = [seen for seen in ranking.faults.get(ranked.component, ()) if seen.sign in _NAMED]
    lesser = [
        seen
        for seen in ranked.observations
        if seen.sign in _NAMED and seen not in faults and seen.role is not Role.CLEAR
        if seen.sign is SymptomKind.FINDING or seen.score >= NOTABLE
    ]
    return faults + sorted(lesser, key=lambda seen: -seen.score)


def best_measurements(ranked: Ranked) -> list[Observation]:
    """Return the best measurement of each kind, those that made the component a suspect first."""
    best: dict[object, Observation] = {}
    measured = (seen for seen in ranked.observations if seen.sign not in _NAMED)
    for seen in sorted(measured, key=_strongest_first):
        kind = seen.metric.kind if seen.metric and seen.sign is SymptomKind.RESOURCE else None
        apart = seen.component if seen.sign in _OF_OTHERS else seen.change.kind if seen.change else None
        dimension = seen.part.partition(" ")[0] if seen.part and seen.metric and seen.score >= CLEAR else None
        best.setdefault((seen.sign, kind, apart, dimension == "instance"), seen)
    least = min(NOTABLE, max((seen.score for seen in ranked.observations), default=0.0) / 2)
    return sorted(
        (seen for seen in best.values() if seen.score >= least),
        key=lambda seen: (
            -seen.score * weights.WEIGHTS.get(seen.sign, OTHER_WEIGHT) * (2 if seen.sign is SymptomKind.CHANGE else 1)
        ),
    )


def _strongest_first(seen: Observation) -> tuple[bool, float, float, str, str]:
    return (
        not (seen.part and seen.score >= CLEAR),
        -round(seen.score, 9),
        -seen.since if seen.sign is SymptomKind.CHANGE else 0.0,
        seen.text,
        seen.metric.name if seen.metric else "",
    )


def _effects(name: str, ranking: Ranking, inputs: TriageInput) -> list[Fact]:
    """Return facts about the faults that this one caused elsewhere."""
    broken = [ranking.faults[key][0] for key in ranking.affected.get(name, ()) if key in ranking.faults]
    broken.sort(key=lambda seen: seen.component not in inputs.anchor.entities)
    return [fact_of(seen, inputs) for seen in broken[:MOST_EFFECTS]]


def _remark(seen: Observation, ranking: Ranking, inputs: TriageInput) -> str:
    """Return a remark that the component's callees were healthy, which shows that the symptom is its own."""
    if seen.sign is SymptomKind.LOGGED and seen.peer in inputs.measured and seen.peer not in ranking.faults:
        return f"; no fault was found in {seen.peer} itself"
    callees = set(ranking.calls.callees(seen.component))
    series = ranking.observed.series
    measured = series.latencies.keys() if seen.sign is SymptomKind.SLOW else series.count_errors
    if seen.sign not in (SymptomKind.SLOW, SymptomKind.FAILING) or seen.part or not callees or not callees <= measured:
        return ""
    # A callee that is down has failed too.
    alike = (seen.sign, SymptomKind.DOWN, SymptomKind.STALL, SymptomKind.RESTART, *_NAMED)
    if any(
        other.component in callees and other.sign in alike and other.score >= NOTABLE for other in ranking.observations
    ):
        return ""
    return "; its callees did not " + ("slow" if seen.sign is SymptomKind.SLOW else "fail")


def meanwhile(reported: Sequence[str], ranking: Ranking, inputs: TriageInput) -> list[Fact]:
    """Return facts about what else changed, for an alert that names its own fault or that nothing explains."""
    others = [ranked for ranked in ranking.order[:4] if ranked.component not in reported]
    moved = [best_measurements(ranked)[:1] for ranked in others if ranked.score >= weights.ALARM * weights.ASIDE]
    facts = [fact_of(seen, inputs) for best in moved for seen in best if seen.score >= NOTABLE]
    facts += other_movements(inputs, ranking.onset)
    return [fact.model_copy(update={"text": f"Meanwhile, {fact.text}"}) for fact in facts]


def clear_facts(ranking: Ranking, inputs: TriageInput) -> list[Fact]:
    """Return the facts that show the anchor itself to be healthy."""
    own = (seen for seen in ranking.observations if seen.component in inputs.anchor.entities)
    return [fact_of(seen, inputs) for seen in own if seen.role is Role.CLEAR and seen.component not in ranking.faults]


def history(ranking: Ranking, inputs: TriageInput) -> tuple[Fact, ...]:
    """Return the latest trouble of each entity that had ended before this began."""
    latest: dict[str, Observation] = {}
    for seen in sorted(ranking.observed.history, key=lambda seen: (-(seen.until or 0.0), -seen.score)):
        if seen.firm and seen.score >= NOTABLE and not seen.routine:
            latest.setdefault(seen.component, seen)
    return tuple(
        fact_of(seen, inputs, f"; that had ended by {clock(seen.until or 0.0)}")
        for seen in list(latest.values())[:MOST_HISTORY]
    )


def ruled_out(top: Ranked | None, faulty: set[str], ranking: Ranking, inputs: TriageInput) -> list[str]:
    """Return what was measured and ruled out. Entities in `faulty` have faults of their own, and are skipped."""
    reasons = list(_around(top, ranking, inputs)) if top else []
    troubled = faulty | set(ranking.faults) | {ranked.component for ranked in ranking.order if ranked.score >= NOTABLE}
    clear = [seen for seen in ranking.observations if seen.role is Role.CLEAR and seen.component not in troubled]
    order = {Tie.ITSELF: 0, Tie.DEPENDENCY: 1, Tie.SCOPE: 2}
    clear = [seen for seen in clear if ranking.ties.of(seen.component) in order]
    reasons += [fact_of(seen, inputs).text for seen in sorted(clear, key=lambda s: order[ranking.ties.of(s.component)])]
    releases = harmless_changes(top.component if top else None, faulty, ranking, inputs)
    return [*reasons[:MOST_RULED_OUT], *releases, *inputs.telemetry.ruled_out]


def _around(top: Ranked, ranking: Ranking, inputs: TriageInput) -> Iterator[str]:
    name = top.component
    moved = {seen.metric.kind for seen in top.observations if seen.metric and max(seen.score, seen.size) >= NOTABLE / 4}
    kinds = {metric.kind for metric in inputs.metrics if metric.component == name and not metric.part}
    blamed = _OF_CAUSES.get(cause_of(top, ranking, inputs))
    steady = [
        word for word, alike in _RESOURCES.items() if alike[0] in kinds and moved.isdisjoint(alike) and word != blamed
    ]
    if steady and name not in ranking.faults:
        yield f"{name}'s {listed(steady)}: no clear change."
    for other in sorted(ranking.affected.get(name, ()), key=lambda other: other != inputs.alerting)[:3]:
        if other not in ranking.faults:
            yield f"{other}: its symptoms come from {ranking.explained_by[other]}."

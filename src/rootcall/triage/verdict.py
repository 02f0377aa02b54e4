"""Triage's whole answer: what broke, how sure that is, and what could not be seen."""

import math
from dataclasses import dataclass, replace

from rootcall.core.diagnosis import Change, Diagnosis, Fact, Finding, Outcome, Severity, Suspect, cause_words
from rootcall.core.signal import SignalKind
from rootcall.core.times import clock
from rootcall.core.units import listed, plural
from rootcall.triage.causes import cause_of
from rootcall.triage.facts import alert_fact, fact_of, other_movements
from rootcall.triage.findings import (
    decided,
    findings_of,
    findings_outrank_alert,
    only_symptoms,
    set_aside,
    subjects_of,
    timeline,
    untied,
)
from rootcall.triage.from_records import FIRM_SAMPLES
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, Sign
from rootcall.triage.onset import alert_moved, find_onset, lasted
from rootcall.triage.ranking import WEIGHTS, Ranked, Ranking, rank
from rootcall.triage.scene import Scene
from rootcall.triage.symptoms import ASIDE

ALARM = 0.25  # a score below this is what healthy systems show
ALERTED_ALARM = 0.18  # less will do on the path of an alert, since its rule has already seen something
SURE = 0.5  # below this confidence the outcome is "inconclusive"
MOST_SUSPECTS = 50
EXPLAINED_SUSPECTS = 5
MOST_FACTS = 3  # for one suspect
MOST_ALERTS = 3
CONTEXT = (Sign.SURGE, Sign.CHANGE)  # these can explain trouble, but are none in themselves


@dataclass(frozen=True)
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


def triage(scene: Scene) -> Triage:
    ranking = rank(scene, find_onset(scene))
    watched = None if findings_outrank_alert(scene) else _watched_fault(scene, ranking)
    if watched:
        ranking.order = [watched, *(one for one in ranking.order if one.component != watched.component)]
    calm_possible = _calm_possible(scene, ranking)
    troubled = bool(watched) or _alarming(scene, ranking) or _alert_stands(scene, ranking)
    if not troubled:
        diagnosis = _calm(scene, ranking) if calm_possible else _blind(scene)
    elif ranking.order and ranking.order[0].score >= (NOTABLE if scene.signal.expression else NOTABLE / 10):
        diagnosis = _blame(scene, ranking, watched is not None)
    else:
        diagnosis = _unexplained_alert(scene, ranking)
    suspects = tuple(
        _suspect(ranked, ranking, scene, explain=place < EXPLAINED_SUSPECTS)
        for place, ranked in enumerate(ranking.order[:MOST_SUSPECTS])
    )
    if watched:
        suspects = (suspects[0].model_copy(update={"cause": diagnosis.cause}), *suspects[1:])
    found = diagnosis.outcome is Outcome.CAUSE_FOUND
    return Triage(
        diagnosis,
        suspects,
        ranking.onset if troubled and _dated(scene, ranking) else None,
        _path(ranking, scene) if found else (),
        timeline(scene, ranking.onset),
        scene.measured | {ranked.component for ranked in ranking.order},
        tuple(ranking.graph.edges),
        calm_possible,
    )


def _watched_fault(scene: Scene, ranking: Ranking) -> Ranked | None:
    """An alert on a filling disk or a failed job has already named what is wrong."""
    alert = next((one for one in scene.telemetry.alerts if one.holds and one.cause), None)
    if alert is None:
        return None
    name = alert.metric.component
    own = next((one for one in ranking.order if one.component == name), Ranked(name, 0.0, {}, []))
    node = ranking.explained_by.get(name)
    if node and any(one.component == node and Sign.HOSTED in one.parts for one in ranking.order):
        return None
    return replace(own, score=max([WEIGHTS[Sign.FINDING], *(one.score for one in ranking.order[:1])]))


def _alarming(scene: Scene, ranking: Ranking) -> bool:
    """Weak signs in logs and traces, and blips that a search for the onset turned up, rank but raise no alarm."""
    alarm = ALERTED_ALARM if scene.telemetry.alerts else ALARM
    suspects = [ranked for ranked in ranking.order if ranked.score >= alarm]
    searched = suspects and scene.signal.start is None and not scene.telemetry.alerts
    steady = lasted(scene, ranking.onset) if searched else None

    def counts(seen: Observation) -> bool:
        blip = steady is not None and seen.metric and seen.component not in steady
        return seen.firm and seen.score >= NOTABLE and seen.sign not in CONTEXT and not blip

    return any(counts(seen) for ranked in suspects for seen in ranked.observations)


def _dated(scene: Scene, ranking: Ranking) -> bool:
    """Whether anything shows when the trouble began. A check that gives no `since` knows only how things stand."""
    if scene.signal.start is not None or scene.telemetry.alerts or not ranking.order:
        return True
    findings = findings_of(scene, ranking.order[0].component)
    turned = (
        seen for seen in ranking.observations if seen.sign not in (Sign.FINDING, Sign.CHANGE) and seen.score >= NOTABLE
    )
    return not findings or any(one.since for one in findings) or any(turned)


def _alert_stands(scene: Scene, ranking: Ranking) -> bool:
    alerts = scene.telemetry.alerts
    return any(alert.holds for alert in alerts) or (bool(alerts) and alert_moved(scene, ranking.onset))


def _calm_possible(scene: Scene, ranking: Ranking) -> bool:
    alerts = scene.telemetry.alerts
    unchecked = scene.signal.kind is SignalKind.ALERT and not alerts
    return ranking.judged > 0 and not (scene.telemetry.partial or unchecked or any(alert.holds for alert in alerts))


def _alert_facts(scene: Scene) -> list[Fact]:
    return [fact for alert in scene.telemetry.alerts[:MOST_ALERTS] if (fact := alert_fact(alert, scene))]


def _diagnosis(scene: Scene, outcome: Outcome, summary: str, confidence: float, **fields: object) -> Diagnosis:
    base = {"outcome": outcome, "summary": summary, "confidence": round(confidence, 2), "author": "triage"}
    given = {"blind_spots": scene.telemetry.blind_spots, "ruled_out": scene.telemetry.ruled_out}
    diagnosis = Diagnosis.model_validate(base | given | fields)
    return diagnosis.model_copy(update={"ruled_out": (*set_aside(scene), *diagnosis.ruled_out)})


def _calm(scene: Scene, ranking: Ranking) -> Diagnosis:
    seen = plural(len(scene.measured), "component")
    summary = f"Nothing got worse beyond its usual variation in the {seen} that could be seen."
    strongest = ranking.order[0].score if ranking.order else 0.0
    weak = [
        seen
        for ranked in ranking.order[:2]
        if ranked.score >= ALARM
        for seen in _telling(ranked)[:1]
        if seen.metric or seen.text
    ]
    ruled_out = [fact_of(seen, scene, "; too brief or too slight to be an incident").text for seen in weak]
    confidence, facts = max(SURE, 0.9 - strongest), _alert_facts(scene)
    return _diagnosis(
        scene, Outcome.NO_INCIDENT, summary, confidence, facts=facts, ruled_out=[*ruled_out, *scene.telemetry.ruled_out]
    )


def _blind(scene: Scene) -> Diagnosis:
    gaps = scene.telemetry.blind_spots or ("There is no data from both before and after the start.",)
    summary = f"Too little could be seen to say whether anything is wrong. {gaps[0]}"
    if (checked := scene.telemetry.checked) and not scene.telemetry.partial:
        gaps = ("The alert's own series was not read.", *scene.telemetry.blind_spots)
        summary = f"Nothing in the state of the {plural(len(checked), 'component')} seen accounts for the alert."
    return _diagnosis(scene, Outcome.INCONCLUSIVE, summary, 0.0, facts=_alert_facts(scene), blind_spots=gaps)


def _unexplained_alert(scene: Scene, ranking: Ranking) -> Diagnosis:
    facts = _alert_facts(scene)
    name = scene.alerting or ""
    summary = f"{facts[0].text if facts else ''} Nothing else that could be seen accounts for it.".strip()
    facts += _meanwhile(ranking, scene)
    return _diagnosis(
        scene, Outcome.INCONCLUSIVE, summary, 0.2, component=name, subjects=[scene.subject(name)], facts=facts
    )


def _blame(scene: Scene, ranking: Ranking, watched: bool) -> Diagnosis:
    top = ranking.order[0]
    name = top.component
    own, alerts = _facts(top, ranking, scene), _alert_facts(scene)
    if watched:
        cause = next(alert.cause for alert in scene.telemetry.alerts if alert.holds and alert.cause)
        confidence, facts = 0.85, [*alerts, *own, *_meanwhile(ranking, scene)]
        since = next((alert.since for alert in scene.telemetry.alerts if alert.holds), None)
        summary = f"{name}: {cause_words(cause)}" + (
            f", from {clock(since)} UTC." if since else ", since before the window began."
        )
    else:
        cause, confidence, facts = cause_of(top, ranking, scene), _confidence(ranking), [*own, *alerts]
        if scene.telemetry.partial:
            confidence = min(confidence, 0.7)
        loose = _rests_on_checks(top) and untied(scene, name)
        if loose or _only_a_lead(top, scene):
            confidence = min(confidence, SURE - 0.1)
        when = f", from {clock(ranking.onset)} UTC." if _dated(scene, ranking) else ". Nothing shows when it began."
        summary = f"{name}: {cause_words(cause)}{when}"
        if affected := _affected(name, ranking):
            summary += f" It reaches {listed(affected)}."
        if loose:
            summary += f" Nothing that could be seen ties it to {scene.alerting}; `topology` can say who calls whom."
    if confidence < SURE:
        summary = f"No clear cause. The best lead is {summary}"
    rivals = [
        one for one in ranking.order[1:3] if one.score >= top.score / 2 and one.component not in ranking.explained_by
    ]
    unseen = [f"{name} is known only from its callers; what went wrong inside it cannot be seen."]
    return _diagnosis(
        scene,
        Outcome.CAUSE_FOUND if confidence >= SURE else Outcome.INCONCLUSIVE,
        summary,
        confidence,
        component=scene.subject(name).name,
        subjects=subjects_of(scene, name),
        cause=cause,
        facts=list(dict.fromkeys(facts)),
        hypotheses=[] if watched else [_rival(one, ranking, scene) for one in rivals],
        ruled_out=[*([] if watched else _ruled_out(top, ranking, scene)), *scene.telemetry.ruled_out],
        blind_spots=[
            *unseen * (name not in scene.measured and not watched and bool(own)),
            *scene.telemetry.blind_spots,
        ],
    )


def _rests_on_checks(top: Ranked) -> bool:
    return all(sign in (Sign.FINDING, Sign.CHANGE) for sign, part in top.parts.items() if part >= NOTABLE)


def _only_a_lead(top: Ranked, scene: Scene) -> bool:
    """Someone's monitor going off, or a stray FATAL, forbids "no incident" but is no cause by itself."""
    signs = {sign for sign, part in top.parts.items() if part >= NOTABLE}
    if signs == {Sign.FINDING}:
        return only_symptoms(scene, top.component)
    notable = (seen for seen in top.observations if seen.score >= NOTABLE)
    return signs == {Sign.FLOW} and all(seen.firm and seen.added < FIRM_SAMPLES for seen in notable)


def _confidence(ranking: Ranking) -> float:
    """Grows with the top score and with its lead. docs/accuracy.md shows how often each level is right."""
    top = ranking.order[0].score
    second = ranking.order[1].score if len(ranking.order) > 1 else 0.0
    strength = math.sqrt(min(1.0, top / 0.8))
    lead = min(1.0, (1 - second / top) / 0.6)
    return 0.95 * strength * (0.5 + 0.5 * lead)


def _telling(ranked: Ranked) -> list[Observation]:
    """The best seen of each kind, those that made the component a suspect first."""
    best: dict[object, Observation] = {}
    for seen in sorted(
        ranked.observations, key=lambda seen: (-round(seen.score, 9), seen.text, seen.metric and seen.metric.name)
    ):
        kind = seen.metric.kind if seen.metric and seen.sign is Sign.RESOURCE else None
        best.setdefault((seen.sign, kind, seen.component if seen.sign is Sign.HOSTED else None), seen)
    least = min(NOTABLE, max((seen.score for seen in best.values()), default=0.0) / 2)
    observations = [seen for seen in best.values() if seen.score >= least and seen.sign is not Sign.FINDING]
    return sorted(
        observations, key=lambda seen: -seen.score * WEIGHTS.get(seen.sign, 0.7) * (1 + (seen.sign is Sign.CHANGE))
    )


def _facts(ranked: Ranked, ranking: Ranking, scene: Scene) -> list[Fact]:
    facts = [finding.observation for finding in findings_of(scene, ranked.component)]
    return facts + [fact_of(seen, scene, _remark(seen, ranking, scene)) for seen in _telling(ranked)[:MOST_FACTS]]


def _remark(seen: Observation, ranking: Ranking, scene: Scene) -> str:
    """What the component's callees did meanwhile, which is what makes a symptom a cause."""
    callees = set(ranking.graph.callees(seen.component)) & scene.measured
    if seen.sign not in (Sign.SLOW, Sign.FAILING) or not callees:
        return ""
    alike = (seen.sign, Sign.DOWN, Sign.STALL, Sign.RESTART, Sign.FINDING)  # a callee that is down has failed too
    if any(
        other.component in callees and other.sign in alike and other.score >= NOTABLE for other in ranking.observations
    ):
        return ""
    return "; its callees did not " + ("slow" if seen.sign is Sign.SLOW else "fail")


def _suspect(ranked: Ranked, ranking: Ranking, scene: Scene, *, explain: bool) -> Suspect:
    if not explain or ranked.score < NOTABLE / 4:
        return Suspect(component=ranked.component, score=round(ranked.score, 3))
    subject = scene.subject(ranked.component)
    severity = (
        Severity.CRITICAL if ranked.score >= 2 * CLEAR else Severity.WARNING if ranked.score >= ALARM else Severity.INFO
    )
    findings = (
        Finding(subject=subject, severity=severity, observation=fact) for fact in _facts(ranked, ranking, scene)
    )
    cause = cause_of(ranked, ranking, scene)
    return Suspect(component=ranked.component, score=round(ranked.score, 3), cause=cause, findings=tuple(findings))


def _rival(ranked: Ranked, ranking: Ranking, scene: Scene) -> str:
    facts = _facts(ranked, ranking, scene)
    if ranked.component in decided(scene):
        return f"{ranked.component} is broken too, for a reason of its own: {facts[0].text}"
    return f"It may be {ranked.component} instead" + (f": {facts[0].text}" if facts else ".")


def _root(component: str, ranking: Ranking) -> str:
    seen = {component}
    while (deeper := ranking.explained_by.get(component)) and deeper not in seen:
        seen.add(component := deeper)
    return component


def _affected(cause: str, ranking: Ranking) -> list[str]:
    return sorted(name for name in ranking.explained_by if name != cause and _root(name, ranking) == cause)


def _meanwhile(ranking: Ranking, scene: Scene) -> list[Fact]:
    """What else changed, beside an alert that names its own fault."""
    others = [
        _telling(one) for one in ranking.order[:4] if one.score >= ALARM * ASIDE and one.component != scene.alerting
    ]
    facts = [
        fact_of(observations[0], scene) for observations in others if observations and observations[0].score >= NOTABLE
    ]
    facts += other_movements(scene, ranking.onset)
    return [fact.model_copy(update={"text": f"Meanwhile, {fact.text}"}) for fact in facts]


def _ruled_out(top: Ranked, ranking: Ranking, scene: Scene) -> list[str]:
    reasons = [
        f"{name}: its symptoms come from {ranking.explained_by[name]}."
        for name in sorted(_affected(top.component, ranking), key=lambda name: name != scene.alerting)[:3]
    ]
    noisy = {
        seen.component: seen
        for seen in sorted(ranking.observations, key=lambda seen: seen.score)
        if seen.score >= CLEAR
    }
    for name, seen in sorted(noisy.items())[:MOST_SUSPECTS]:
        if name in ranking.aside and name != top.component and name not in ranking.explained_by:
            reasons.append(fact_of(seen, scene, f", but {scene.alerting} is not known to depend on it").text)
        elif seen.sign is Sign.CHANGE and name != top.component:
            reasons.append(fact_of(seen, scene, f", but {name} shows no trouble of its own").text)
    moved = {seen.metric.kind for seen in top.observations if seen.metric and seen.score >= NOTABLE / 4}
    kinds = {metric.kind for metric in scene.metrics if metric.component == top.component}
    steady = [name for name in ("CPU", "memory", "traffic") if name.lower() in kinds - moved]
    if steady and Sign.DOWN not in top.parts:
        reasons.insert(0, f"{top.component}'s {listed(steady)}: no clear change.")
    return reasons[:6]


def _path(ranking: Ranking, scene: Scene) -> tuple[str, ...]:
    """From the cause to the alert, through the components that it affected, or as far as it spread."""
    cause = ranking.order[0].component
    chains = []
    for name in _affected(cause, ranking):
        chain = [name]
        while chain[-1] != cause:
            chain.append(ranking.explained_by[chain[-1]])
        chains.append(tuple(reversed(chain)))
    to_alert = next((chain for chain in chains if chain[-1] == scene.alerting), None)
    return to_alert or ranking.graph.path(cause, scene.alerting or cause) or max(chains, key=len, default=())

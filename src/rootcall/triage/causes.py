"""Names the kind of fault from the observations that made a component a suspect."""

from rootcall.core.metrics import Kind
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.blame import NO_ANSWER
from rootcall.triage.conditions import OWN_MAKING
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, Observation, SymptomKind
from rootcall.triage.ranking import Ranked, Ranking

TELLING = 0.3  # a resource that rose this clearly is the cause of whatever else the component shows

_OF_RESOURCE = {
    Kind.CPU: "cpu_saturation",
    Kind.THROTTLING: "cpu_saturation",
    Kind.MEMORY: "memory_pressure",
    Kind.DISK: "disk_pressure",
    Kind.RETRANSMITS: "network_delay",
}
_OF_SIGN = {
    SymptomKind.GAP: "network_delay",
    SymptomKind.STALL: "network_delay",
    SymptomKind.HOSTED: "network_delay",
    SymptomKind.SLOW: "delay",
    SymptomKind.OWN_TIME: "delay",
    SymptomKind.FAILING: "errors",
    SymptomKind.FLOW: "errors",
    SymptomKind.RESTART: "crash",
    SymptomKind.BACKLOG: "connection_exhaustion",
    SymptomKind.DOWN: "dependency_down",
}


def cause_of(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> str:
    def best(sign: SymptomKind) -> Observation | None:
        own = (seen for seen in ranked.observations if seen.sign is sign and seen.component == ranked.component)
        return max(own, key=lambda seen: seen.score, default=None)

    def shows(sign: SymptomKind, least: float = CLEAR) -> bool:
        return bool((seen := best(sign)) and seen.score >= least)

    if ranking.changed_nearby == ranked.component:
        return "change"
    if cause := _named_cause(ranked, ranking):
        return cause
    if shows(SymptomKind.DOWN) and not _just_changed(ranked, best(SymptomKind.DOWN), inputs):
        return "dependency_down"
    if shows(SymptomKind.CHANGE):
        return "change"
    if shows(SymptomKind.SURGE) and _surge_led(ranking, ranked.component):
        return "traffic_surge"
    if (resource := _risen_resource(ranked)) is not None:
        return _OF_RESOURCE[resource]
    signs = [sign for sign in ranked.parts if sign in _OF_SIGN]
    if not signs:
        return "unknown"
    strongest = max(signs, key=lambda sign: ranked.parts[sign])
    if ranked.component not in inputs.measured:
        return "dependency_down" if strongest is SymptomKind.FAILING else "external"
    on_the_wire = max(ranked.parts.get(sign, 0.0) for sign in (SymptomKind.GAP, SymptomKind.STALL))
    if strongest in (SymptomKind.SLOW, SymptomKind.FAILING) and on_the_wire >= CLEAR * ranked.parts[strongest]:
        return "network_delay"
    return _OF_SIGN[strongest]


def _just_changed(ranked: Ranked, trouble: Observation | None, inputs: TriageInput) -> bool:
    """Return whether the trouble came right after a change. A process that ran well first likely died otherwise."""
    soon = 2 * max(HOLD_SECONDS, inputs.step)
    changes = (seen.since for seen in ranked.observations if seen.sign is SymptomKind.CHANGE)
    return trouble is not None and any(trouble.since - time <= soon for time in changes)


def _named_cause(ranked: Ranked, ranking: Ranking) -> str | None:
    """Return the cause that a fault names or else, if they are the strongest evidence, that findings and logs name."""
    if faults := [seen for seen in ranking.faults.get(ranked.component, ()) if seen.cause]:
        # A writer that gets no answer from another is failing, and is not down itself.
        unanswered = faults[0].blames is not None and faults[0].witness is None and faults[0].cause in NO_ANSWER
        cause = "errors" if unanswered else faults[0].cause
        # What its own log says just after it was changed is how that change shows.
        own_words = faults[0].sign is SymptomKind.LOGGED and faults[0].witness is None and cause not in OWN_MAKING
        changed = own_words and SymptomKind.CHANGE in ranked.parts
        return "change" if changed else cause
    strongest = max(ranked.parts, key=lambda sign: ranked.parts[sign], default=None)
    named = [seen for seen in ranked.observations if seen.cause and seen.sign is strongest]
    return max(named, key=lambda seen: seen.score).cause if named else None


def _surge_led(ranking: Ranking, component: str) -> bool:
    """Return whether a traffic surge came first. One that came after the trouble may be retries."""
    own = [seen for seen in ranking.observations if seen.component == component and seen.score >= TELLING]
    surge = min(seen.since for seen in own if seen.sign is SymptomKind.SURGE)
    return all(surge <= seen.since + HOLD_SECONDS for seen in own)


def _risen_resource(ranked: Ranked) -> Kind | None:
    """Return the resource whose steep rise names a suspect's fault, even if it has risen like that before."""
    scores: dict[Kind, float] = {}
    for seen in ranked.observations:
        if seen.sign is SymptomKind.RESOURCE and seen.metric:
            score = max(seen.score, seen.size if seen.size >= CLEAR else 0.0)
            scores[seen.metric.kind] = max(scores.get(seen.metric.kind, 0.0), score)
    others = max((part for sign, part in ranked.parts.items() if sign is not SymptomKind.RESOURCE), default=0.0)
    if scores.get(Kind.MEMORY, 0.0) >= CLEAR:
        return Kind.MEMORY  # filling memory costs CPU, while burning CPU costs no memory
    risen = [kind for kind, score in scores.items() if score >= min(TELLING, others)]
    return max(risen, key=lambda kind: scores[kind], default=None)

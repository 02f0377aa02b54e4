"""Names the kind of fault from the observations that made a component a suspect."""

from rootcall.core.metrics import Kind
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.blame import NO_ANSWER
from rootcall.triage.conditions import OWN_MAKING
from rootcall.triage.observations import CLEAR, Observation, Sign
from rootcall.triage.ranking import Ranked, Ranking
from rootcall.triage.scene import Scene

TELLING = 0.3  # a resource that rose this clearly is the cause of whatever else the component shows

_OF_RESOURCE = {
    Kind.CPU: "cpu_saturation",
    Kind.THROTTLING: "cpu_saturation",
    Kind.MEMORY: "memory_pressure",
    Kind.DISK: "disk_pressure",
    Kind.RETRANSMITS: "network_delay",
}
_OF_SIGN = {
    Sign.GAP: "network_delay",
    Sign.STALL: "network_delay",
    Sign.HOSTED: "network_delay",
    Sign.SLOW: "delay",
    Sign.OWN_TIME: "delay",
    Sign.FAILING: "errors",
    Sign.FLOW: "errors",
    Sign.RESTART: "crash",
    Sign.BACKLOG: "connection_exhaustion",
    Sign.DOWN: "dependency_down",
}


def cause_of(ranked: Ranked, ranking: Ranking, scene: Scene) -> str:
    def best(sign: Sign) -> Observation | None:
        own = (seen for seen in ranked.observations if seen.sign is sign and seen.component == ranked.component)
        return max(own, key=lambda seen: seen.score, default=None)

    def shows(sign: Sign, least: float = CLEAR) -> bool:
        return bool((seen := best(sign)) and seen.score >= least)

    if ranking.changed_nearby == ranked.component:
        return "change"
    if cause := _named_cause(ranked, ranking):
        return cause
    if shows(Sign.DOWN) and not _just_changed(ranked, best(Sign.DOWN), scene):
        return "dependency_down"
    if shows(Sign.CHANGE):
        return "change"
    if shows(Sign.SURGE) and _surge_led(ranking, ranked.component):
        return "traffic_surge"
    if (resource := _telling_resource(ranked)) is not None:
        return _OF_RESOURCE[resource]
    signs = [sign for sign in ranked.parts if sign in _OF_SIGN]
    if not signs:
        return "unknown"
    strongest = max(signs, key=lambda sign: ranked.parts[sign])
    if ranked.component not in scene.measured:
        return "dependency_down" if strongest is Sign.FAILING else "external"
    on_the_wire = max(ranked.parts.get(sign, 0.0) for sign in (Sign.GAP, Sign.STALL))
    if strongest in (Sign.SLOW, Sign.FAILING) and on_the_wire >= CLEAR * ranked.parts[strongest]:
        return "network_delay"
    return _OF_SIGN[strongest]


def _just_changed(ranked: Ranked, trouble: Observation | None, scene: Scene) -> bool:
    """A process that ran well for a while after its change, and then was gone, more likely died of something else."""
    soon = 2 * max(HOLD_SECONDS, scene.step)
    changes = (seen.since for seen in ranked.observations if seen.sign is Sign.CHANGE)
    return trouble is not None and any(trouble.since - time <= soon for time in changes)


def _named_cause(ranked: Ranked, ranking: Ranking) -> str | None:
    """The cause that a fault names or, if they are the strongest evidence, that lesser findings and logs do."""
    if faults := [seen for seen in ranking.faults.get(ranked.component, ()) if seen.cause]:
        # A writer that gets no answer from another is failing, and is not down itself.
        unanswered = faults[0].blames is not None and faults[0].witness is None and faults[0].cause in NO_ANSWER
        cause = "errors" if unanswered else faults[0].cause
        # What its own log says just after it was changed is how that change shows.
        own_words = faults[0].sign is Sign.LOGGED and faults[0].witness is None and cause not in OWN_MAKING
        changed = own_words and Sign.CHANGE in ranked.parts
        return "change" if changed else cause
    strongest = max(ranked.parts, key=lambda sign: ranked.parts[sign], default=None)
    named = [seen for seen in ranked.observations if seen.cause and seen.sign is strongest]
    return max(named, key=lambda seen: seen.score).cause if named else None


def _surge_led(ranking: Ranking, component: str) -> bool:
    """A surge is the cause unless it came after the trouble, as retries do."""
    own = [seen for seen in ranking.observations if seen.component == component and seen.score >= TELLING]
    surge = min(seen.since for seen in own if seen.sign is Sign.SURGE)
    return all(surge <= seen.since + HOLD_SECONDS for seen in own)


def _telling_resource(ranked: Ranked) -> Kind | None:
    """Once a component is the suspect, a steep rise in a resource names its fault even if it has risen before."""
    scores: dict[Kind, float] = {}
    for seen in ranked.observations:
        if seen.sign is Sign.RESOURCE and seen.metric:
            score = max(seen.score, seen.size * (seen.size >= CLEAR))
            scores[seen.metric.kind] = max(scores.get(seen.metric.kind, 0.0), score)
    others = max((part for sign, part in ranked.parts.items() if sign is not Sign.RESOURCE), default=0.0)
    if scores.get(Kind.MEMORY, 0.0) >= CLEAR:
        return Kind.MEMORY  # filling memory costs CPU, while burning CPU costs no memory
    telling = [kind for kind, score in scores.items() if score >= min(TELLING, others)]
    return max(telling, key=lambda kind: scores[kind], default=None)

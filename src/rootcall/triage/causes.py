"""Names the kind of fault from the clues that made a component a suspect."""

from rootcall.core.metrics import Kind
from rootcall.triage.clues import Clue, Sign
from rootcall.triage.findings import cause_by_findings
from rootcall.triage.ranking import CLEAR, Ranked, Ranking
from rootcall.triage.scene import Scene

TELLING = 0.3  # a resource that rose this clearly is the cause of whatever else the component shows

_OF_RESOURCE = {
    Kind.CPU: "cpu_saturation",
    Kind.THROTTLING: "cpu_saturation",
    Kind.MEMORY: "memory_pressure",
    Kind.DISK: "disk_pressure",
    Kind.CONNECTIONS: "connection_exhaustion",
    Kind.RETRANSMITS: "network_delay",
}
_OF_SIGN = {
    Sign.GAP: "network_delay",
    Sign.STALL: "network_delay",
    Sign.HOSTED: "network_delay",
    Sign.SLOW: "slow_responses",
    Sign.OWN_TIME: "slow_responses",
    Sign.FAILING: "errors",
    Sign.FLOW: "errors",
    Sign.RESTART: "crash",
    Sign.DOWN: "dependency_down",
}


def cause_of(ranked: Ranked, ranking: Ranking, scene: Scene) -> str:
    def best(sign: Sign) -> Clue | None:
        own = (clue for clue in ranked.clues if clue.sign is sign and clue.component == ranked.component)
        return max(own, key=lambda clue: clue.score, default=None)

    def shows(sign: Sign, least: float = CLEAR) -> bool:
        return bool((clue := best(sign)) and clue.score >= least)

    if cause := cause_by_findings(scene, ranked.component, ranked.parts):
        return cause
    if shows(Sign.CHANGE):
        return "change"
    if shows(Sign.DOWN):
        return "dependency_down"
    if shows(Sign.SURGE) and Sign.HOSTED not in ranked.parts:
        return "traffic_surge"
    if (resource := _telling_resource(ranked)) is not None:
        return _OF_RESOURCE[resource]
    signs = [sign for sign in ranked.parts if sign in _OF_SIGN]
    if not signs:
        return "unknown"
    strongest = max(signs, key=lambda sign: ranked.parts[sign])
    if ranked.component not in scene.measured:
        return "dependency_down" if strongest is Sign.FAILING else "external"
    if strongest is Sign.SLOW and ranked.parts.get(Sign.GAP, 0.0) >= CLEAR * ranked.parts[Sign.SLOW]:
        return "network_delay"
    return _OF_SIGN[strongest]


def _telling_resource(ranked: Ranked) -> Kind | None:
    clues = [clue for clue in ranked.clues if clue.sign is Sign.RESOURCE and clue.metric]
    scores = {clue.metric.kind: clue.score for clue in sorted(clues, key=lambda clue: clue.score) if clue.metric}
    others = max((part for sign, part in ranked.parts.items() if sign is not Sign.RESOURCE), default=0.0)
    telling = [kind for kind, score in scores.items() if score >= min(TELLING, others)]
    if others >= CLEAR:
        # Requests that wait hold their connections, so those pile up in any slow service.
        telling = [kind for kind in telling if kind is not Kind.CONNECTIONS]
    if Kind.MEMORY in telling and scores[Kind.MEMORY] >= CLEAR:
        return Kind.MEMORY  # filling memory costs CPU, while burning CPU costs no memory
    return max(telling, key=lambda kind: scores[kind], default=None)

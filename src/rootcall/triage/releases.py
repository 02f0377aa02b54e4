"""Sets apart what any release costs, so that a release is judged only by what it did beyond that."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from rootcall.core.diagnosis import ChangeKind
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.levels import warm_up
from rootcall.triage.observations import FAINT, NOTABLE, Observation, Sign
from rootcall.triage.scene import Scene

PLANNED_RESTARTS = 2  # a release and its rollback
FEWEST_OTHERS = 2  # releases, to show what releasing costs in this system
_CONTEXT = (Sign.CHANGE, Sign.SURGE, Sign.STALL)
_LIVE = (ChangeKind.FLAG, ChangeKind.MIGRATION)  # these restart nothing


def without_cost_of_releasing(observations: list[Observation], scene: Scene) -> list[Observation]:
    """Weigh down planned restarts, blips while a new process warms up, and what all releases show alike."""
    restarted: dict[str, list[float]] = defaultdict(list)
    for seen in observations:
        if seen.sign is Sign.CHANGE and not (seen.change and seen.change.kind in _LIVE):
            restarted[seen.component].append(seen.since)
    if not restarted:
        return observations
    troubles = (seen for seen in observations if seen.firm and seen.score >= NOTABLE and seen.sign not in _CONTEXT)
    last_end = max((seen.until or float("inf") for seen in troubles if not seen.standing), default=0.0)
    lag = max(HOLD_SECONDS, scene.step)

    def is_planned(seen: Observation) -> bool:
        if seen.sign is Sign.RESTART:
            return seen.component in restarted and seen.level - seen.usual <= PLANNED_RESTARTS
        # A blip that nothing outlasts may be the very trouble that is asked about.
        if seen.until is None or seen.sign is Sign.CHANGE or last_end <= seen.until + lag / 2:
            return False
        near = (seen.component, *scene.dependencies.below(seen.component))
        times = (time for key in (restarted if seen.blames else near) for time in restarted.get(key, ()))
        return any(time - lag <= seen.since and seen.until <= time + warm_up(scene) for time in times)

    kept = [
        replace(seen, firm=False, score=min(seen.score, FAINT)) if is_planned(seen) else seen for seen in observations
    ]
    return _beyond_the_others(kept, [key for key in restarted if key in scene.metered])


def _beyond_the_others(observations: list[Observation], released: Sequence[str]) -> list[Observation]:
    """A resource that rose in most of what was released, as memory does beside a canary, singles out none of them."""
    if len(released) <= FEWEST_OTHERS:
        return observations

    def resource(seen: Observation) -> str | None:
        own = seen.sign is Sign.RESOURCE and seen.component in released and not seen.part
        return seen.metric.name if own and seen.metric else None

    scores = {(seen.component, name): seen.score for seen in observations if (name := resource(seen))}

    def beyond(seen: Observation, name: str) -> Observation:
        others = sorted(scores.get((key, name), 0.0) for key in released if key != seen.component)
        shared = min(median(others), others[-FEWEST_OTHERS])
        return replace(seen, score=max(0.0, seen.score - shared), size=max(0.0, seen.size - shared))

    return [beyond(seen, name) if (name := resource(seen)) else seen for seen in observations]

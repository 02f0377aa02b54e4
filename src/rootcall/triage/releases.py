"""Discounts the side effects that any release has, so that a release is judged only by what else it did."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import warm_up
from rootcall.triage.observations import FAINT, NOTABLE, Observation, SymptomKind

FEWEST_OTHERS = 2  # releases, to show what releasing costs in this system
GAP_SECONDS = 10.0  # around a restart, in which a call to the process may fail
_CONTEXT = (SymptomKind.CHANGE, SymptomKind.SURGE, SymptomKind.STALL, SymptomKind.RESTART)


def without_cost_of_releasing(observations: list[Observation], inputs: TriageInput) -> list[Observation]:
    """Weigh down planned restarts, blips while a new process starts, and what all releases show alike."""
    changed = {seen.component: seen.since for seen in observations if seen.sign is SymptomKind.CHANGE}
    if not (changed or inputs.restarts):
        return observations
    troubles = (seen for seen in observations if seen.firm and seen.score >= NOTABLE and seen.sign not in _CONTEXT)
    last_end = max((_end(seen) for seen in troubles if not seen.standing), default=0.0)
    lag = max(HOLD_SECONDS, inputs.step)

    def is_planned(seen: Observation) -> bool:
        if seen.sign is SymptomKind.RESTART:
            return seen.component in changed and _only_planned_restarts(seen, inputs)
        if seen.sign is SymptomKind.CHANGE or seen.standing:
            return False
        if not seen.firm and _fell_in_gaps(seen, inputs):
            return True
        # A blip that nothing outlasts may be the very trouble that is asked about.
        if seen.until is None or last_end <= seen.until + lag / 2:
            return False
        near = (seen.component, *inputs.dependencies.below(seen.component))
        times = (time for key in near for time in inputs.restarts.get(key, ()))
        return any(time - lag <= seen.since and seen.until <= time + warm_up(inputs) for time in times)

    kept = [
        replace(seen, firm=False, score=min(seen.score, FAINT)) if is_planned(seen) else seen for seen in observations
    ]
    return _beyond_the_others(kept, [key for key in changed if key in inputs.metered and key in inputs.restarts])


def _end(seen: Observation) -> float:
    return seen.until or float("inf")


def _only_planned_restarts(seen: Observation, inputs: TriageInput) -> bool:
    """Return whether a count of restarts rose by no more than releases account for, with one to spare for a
    rollback."""
    if seen.metric is None or seen.metric.kind is not Kind.RESTARTS:
        return True  # memory that fell
    table, since = inputs.table(seen.metric.evidence), seen.since - HOLD_SECONDS
    counts = np.nan_to_num(table.values[seen.metric.row, max(0, int(np.searchsorted(table.times, since)) - 1) :])
    planned = sum(time >= since for time in inputs.restarts.get(seen.component, ()))
    return bool(counts.max() - counts[0] <= max(1, planned) + 1)


def _fell_in_gaps(seen: Observation, inputs: TriageInput) -> bool:
    """Return whether all of these errors are of calls that were made just as their callee was restarted."""
    callee = seen.component if seen.witness else seen.peer
    restarts = inputs.restarts.get(callee or "", ())
    return bool(seen.times) and all(any(abs(time - at) <= GAP_SECONDS for at in restarts) for time in seen.times)


def _beyond_the_others(observations: list[Observation], released: Sequence[str]) -> list[Observation]:
    """Discount a resource that rose in most of the released components, as memory does beside a canary."""
    if len(released) <= FEWEST_OTHERS:
        return observations

    def resource(seen: Observation) -> str | None:
        own = seen.sign is SymptomKind.RESOURCE and seen.component in released and not seen.part
        return seen.metric.name if own and seen.metric else None

    scores = {(seen.component, name): seen.score for seen in observations if (name := resource(seen))}

    def beyond(seen: Observation, name: str) -> Observation:
        others = sorted(scores.get((key, name), 0.0) for key in released if key != seen.component)
        shared = min(median(others), others[-FEWEST_OTHERS])
        return replace(seen, score=max(0.0, seen.score - shared), size=max(0.0, seen.size - shared))

    return [beyond(seen, name) if (name := resource(seen)) else seen for seen in observations]

"""Finds when the trouble began, for a signal that does not say."""

from dataclasses import replace

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, best_splits, blocks, row_quantiles
from rootcall.triage.findings import onset_by_findings
from rootcall.triage.from_records import observe_records
from rootcall.triage.from_series import RULES, observe_series
from rootcall.triage.levels import HOLD_SECONDS, samples
from rootcall.triage.observations import CLEAR, Sign
from rootcall.triage.record_onset import error_turns, onset_of_records
from rootcall.triage.scene import Scene

CANDIDATES = 10
PLAIN_SUPPORT = 1.0  # more than any one component can give
LEAST_BASELINE = 0.1  # of the samples; a shorter baseline makes ordinary noise look like a change
SLIDING = 0.3  # a steady slope gives a half
LASTING_SCORE = 0.35
_NOT_TROUBLE = (Sign.SURGE, Sign.STALL, Sign.CHANGE)


def find_onset(scene: Scene) -> float:
    """The moment at which the most series turn for the worse. An alert's own series has the first say."""
    if scene.signal.start is not None:
        return scene.signal.start
    if (onset := _of_alert(scene)) is not None:
        return onset
    if (onset := onset_by_findings(scene)) is not None:
        return onset
    supported = [(_support(scene, onset), onset) for onset in _candidates(scene)]
    support, onset = max(supported, key=lambda pair: pair[0], default=(0.0, None))
    # Where metrics hardly move, their best onset is noise, and would hide trouble that only logs or traces show.
    if support < PLAIN_SUPPORT and (recorded := _firm_in_records(scene, onset, support)) is not None:
        return recorded
    return onset_of_records(scene) if onset is None else _earliest_near(scene, onset)


def _of_alert(scene: Scene) -> float | None:
    if not scene.telemetry.alerts:
        return None
    alert = scene.telemetry.alerts[0]
    falling = alert.comparison in ("<", "<=") or (alert.comparison is None and alert.metric.kind is Kind.SUCCESS)
    table = scene.table(alert.metric.evidence)
    values = table.values[alert.metric.row] * (-1 if falling else 1)
    fired = int(np.searchsorted(table.times, alert.since or scene.signal.time, side="right"))
    if alert.comparison is None or np.isfinite(values[:fired]).sum() < 4:
        return alert.since
    # Walk back from where the rule was true to where the series left its usual level.
    usual, upper = (float(level[0]) for level in row_quantiles(values[None, :fired], 0.25, 0.5))
    peak = int(np.flatnonzero(np.isfinite(values[:fired]))[-1])
    if not values[peak] > upper:
        upper = usual
    calm = np.flatnonzero(values[: peak + 1] <= upper + 0.1 * (values[peak] - upper))
    # A series that has been sliding all along left no usual level.
    if not upper - usual < SLIDING * (values[peak] - upper) or not len(calm) or calm[-1] < 2:
        return alert.since and _earliest_near(scene, alert.since)
    return _earliest_near(scene, float(table.times[calm[-1] + 1]))


def _earliest_near(scene: Scene, onset: float) -> float:
    """A symptom trails its cause, so look a little earlier for the first clear turn."""
    if len(scene.times) < 4:
        return onset
    earlier = onset - min(max(4 * HOLD_SECONDS, scene.step), (onset - scene.times[0]) / 3)
    observations = [seen for seen in observe_series(scene, earlier).observations if seen.sign not in _NOT_TROUBLE]
    strongest = max((seen.score for seen in observations), default=0.0)
    return min([onset, *(seen.since for seen in observations if seen.score >= max(0.5, 0.6 * strongest))])


def _candidates(scene: Scene) -> list[float]:
    """The times at which many series, or a few large ones, step up."""
    count = len(scene.times)
    if count < 4:
        return []
    votes = np.zeros(count)
    for rule in RULES:
        rows = scene.rows[rule.kind]
        for part in blocks(len(rows) * (rule.sign not in _NOT_TROUBLE)):
            np.add.at(votes, *_steps(samples(scene, rows[part], rule.kind) * rule.direction))
    votes[: max(2, int(LEAST_BASELINE * count))] = votes[-1] = 0
    found = []
    for _ in range(CANDIDATES):
        best = int(np.argmax(votes))
        if votes[best] > 0:
            found.append(float(scene.times[best]))
            votes[max(best - 1, 0) : best + 2] = 0
    return found or [float(scene.times[count // 2])]


def _steps(values: Floats) -> tuple[np.ndarray[tuple[int], np.dtype[np.intp]], Floats]:
    """Where each series steps up, and a vote from 0 to 1 for how clearly it does."""
    split = best_splits(values, rising=True)
    later = np.arange(values.shape[1]) >= split[:, None]
    usual, upper = row_quantiles(np.where(later, np.nan, values), 0.5, 0.95)
    (level,) = row_quantiles(np.where(later, values, np.nan), 0.75)
    size = np.nan_to_num((level - upper) / np.maximum(np.abs(level) + np.abs(usual), 1e-300))
    return split, np.maximum(size, 0) ** 2


def _support(scene: Scene, onset: float) -> float:
    """How much trouble begins at about this time, counting each component once."""
    soon = onset + 2 * max(HOLD_SECONDS, scene.step)
    best: dict[str, float] = {}
    for seen in observe_series(scene, onset, lasting=True).observations:
        if seen.sign not in _NOT_TROUBLE and seen.since <= soon:
            best[seen.component] = max(best.get(seen.component, 0.0), seen.score)
    return sum(score**2 for score in best.values())


def _firm_in_records(scene: Scene, rival: float | None, support: float) -> float | None:
    """The moment after which logs and traces show more trouble than metrics do after theirs, which is `rival`."""
    if scene.spans.baseline or scene.logs.baseline or not (scene.logs.current or scene.spans.current):
        return None

    def shown(onset: float) -> float:
        return sum(seen.score**2 for seen in observe_records(scene, onset).observations if seen.firm)

    score, best = max((shown(onset), onset) for onset in {onset_of_records(scene), *error_turns(scene)})
    if score < max(support, LASTING_SCORE**2):
        return None
    # A sample of records dates things roughly, so where both tell of the same trouble, metrics date it.
    agreed = rival is not None and support >= CLEAR and shown(rival) >= score / 2
    return None if agreed else best


def lasted(scene: Scene, onset: float) -> set[str]:
    """The components whose metrics stayed worse from a found onset, as chance blips do not."""
    observations = observe_series(scene, onset, lasting=True).observations
    return {
        name
        for seen in observations
        if seen.score >= LASTING_SCORE and seen.sign not in _NOT_TROUBLE
        for name in (seen.component, seen.peer)
        if name
    }


def alert_moved(scene: Scene, onset: float) -> bool:
    """One named series needs a much smaller effect to count than a search through hundreds does."""
    watched = tuple(alert.metric for alert in scene.telemetry.alerts)
    alone = Scene(scene.signal, replace(scene.telemetry, metrics=watched), scene.ledger)
    observations = observe_series(alone, onset, sensitivity=5.0).observations
    return any(seen.score >= 0.4 and seen.sign not in _NOT_TROUBLE for seen in observations)

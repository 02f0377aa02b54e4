"""Finds when the trouble began, for a signal that does not say."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, Ints, blocks
from rootcall.core.telemetry import AlertSeries
from rootcall.core.times import DAY
from rootcall.timeseries.baseline import FEWEST_SAMPLES
from rootcall.timeseries.episodes import FEWEST_HELD, HOLD_SECONDS, began, episodes, hold_samples
from rootcall.timeseries.levels import GUARD_SECONDS
from rootcall.timeseries.movements import steps_up
from rootcall.timeseries.routine import Rise
from rootcall.triage.findings import onset_by_findings
from rootcall.triage.from_records import observe_records
from rootcall.triage.from_series import RECORD, RECORD_STEP, observe_series
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import samples
from rootcall.triage.observations import CLEAR, Observation, SymptomKind
from rootcall.triage.record_onset import error_turns, onset_of_records
from rootcall.triage.series_rules import RULES, Rule

CANDIDATES = 10
MOST_SEARCHED = 2000  # series of one kind; every candidate costs a pass over them
CHOSEN = 250  # of more than that, for each reason to choose one
PLAIN_SUPPORT = 1.0  # more than any one component can give
FEWEST_TIMES = 4  # two on each side of an onset
LEAST_BASELINE = 0.1  # of the samples; a shorter baseline makes ordinary noise look like a change
RECENT_SHARE = 0.15  # of the samples; a record among these last ones may be what the question is about
NEWEST_SAMPLES = 3
LEAD_SECONDS = 120.0  # a cause may show this long before its symptom
LEAD_SHARE = 1 / 3  # of the baseline, at most, so that enough of it is left
LEADING_SHARE = 0.6  # of the strongest score; weaker trouble does not move the onset
RECOVERED = 0.5  # multiplies the support that trouble gives to an onset, once it has ended
RECOVERED_SECONDS = 60.0  # for this long
HARMLESS = 0.05  # multiplies the support from what is routine, or ended long ago
LASTING_SCORE = RECORD  # what trouble must score to count, where the onset was searched for
ALERT_SENSITIVITY = 5.0  # one named series needs a much smaller effect than a search through hundreds does
ALERT_SCORE = 0.4
_CONTEXT = (SymptomKind.SURGE, SymptomKind.STALL, SymptomKind.CHANGE)


def find_onset(inputs: TriageInput) -> float:
    """Return when the trouble began: by the signal, its alert, the findings, or else when most series got worse."""
    if inputs.signal.start is not None:
        return inputs.signal.start
    if (onset := _of_alert(inputs)) is not None:
        return onset
    if (onset := onset_by_findings(inputs)) is not None:
        return onset
    if inputs.telemetry.scant and (leads := [found.since for found in inputs.telemetry.findings if found.since]):
        return min(leads)  # there is too little else to go by
    steps = _steps(inputs)
    searched = _searched(inputs, steps)
    supported = [(_support(searched, onset), onset) for onset in _candidates(searched, steps)]
    support, onset = max(supported, key=lambda pair: pair[0], default=(0.0, None))
    # Where metrics hardly move, their best onset is noise, and would hide trouble that only logs or traces show.
    if support < PLAIN_SUPPORT and (recorded := _firm_in_records(inputs, onset, support)) is not None:
        return recorded
    return onset_of_records(inputs) if onset is None else _earliest_near(searched, onset)


def _is_trouble(seen: Observation) -> bool:
    """Return whether an observation is trouble. Traffic moves for many reasons, so it counts only as a cause."""
    return seen.sign not in _CONTEXT or seen.cause is not None


def _of_alert(inputs: TriageInput) -> float | None:
    """Return the start of the episode that made the alert fire."""
    if not inputs.alerts:
        return None
    alert = inputs.alerts[0]
    if alert.comparison is None:
        return alert.since
    table = inputs.table(alert.metric.evidence)
    fired = int(np.searchsorted(table.times, alert.since or inputs.signal.time, side="right"))
    values, threshold = _breach(alert, table.values[alert.metric.row])
    if np.isfinite(values[:fired]).sum() < FEWEST_TIMES:
        return alert.since
    # The rule may have lapsed and held again since the alert was sent.
    sent = int(np.searchsorted(table.times, inputs.signal.time, side="right"))
    fired = sent if 0 < sent < fired and values[sent - 1] > threshold else fired
    first = began(values[:fired], threshold, hold_samples(table.step, fired))
    if first is None:
        return alert.since and _earliest_near(inputs, alert.since)
    return _earliest_near(inputs, float(table.times[first]))


def _breach(alert: AlertSeries, values: Floats) -> tuple[Floats, float]:
    """Return the alert's series, turned so that higher is worse, and the value above which its rule holds."""
    threshold = alert.threshold
    if threshold is not None and alert.comparison in ("==", "!="):
        holds = (values == threshold) == (alert.comparison == "==")
        return np.where(np.isnan(values), np.nan, holds), 0.0
    direction = -1 if alert.comparison in ("<", "<=") else 1
    if threshold is None:
        return values * direction, np.inf
    bar = threshold * direction
    if alert.comparison in ("<=", ">="):
        bar = float(np.nextafter(bar, -np.inf))
    return values * direction, bar


def _earliest_near(inputs: TriageInput, onset: float) -> float:
    """Move the onset back to the first clear rise just before it, since a symptom trails its cause.

    It never moves into an earlier fault.
    """
    times = inputs.times
    if len(times) < FEWEST_TIMES:
        return onset
    earlier = onset - min(max(LEAD_SECONDS, inputs.step), (onset - times[0]) * LEAD_SHARE)
    # A count of restarts stays raised for minutes after the fault that it counted has ended.
    observations = [
        seen
        for seen in observe_series(inputs, earlier).observations
        if _is_trouble(seen) and seen.sign is not SymptomKind.RESTART
    ]
    least = max(CLEAR, LEADING_SHARE * max((seen.score for seen in observations), default=0.0))
    # A rate's window takes a while to empty, so the fault before an alert's may seem to end just after this began.
    settled = onset + HOLD_SECONDS if any(alert.holds for alert in inputs.alerts) else onset
    hold, starts, calm_from = hold_samples(inputs.step, len(times)), [], -np.inf
    for seen in observations:
        if seen.score < least or seen.since >= onset:
            continue
        stretches = _episodes_of(inputs, seen)
        if not stretches:
            starts.append(seen.since)
        for stretch in stretches:
            start = max(float(times[stretch.start]), seen.since)
            end = float(times[stretch.stop]) if stretch.stop < len(times) else np.inf
            if end > settled or start >= onset - GUARD_SECONDS:
                starts += [start] if stretch.stop - stretch.start >= hold else []
            elif end > seen.since and stretch.stop - stretch.start >= hold:
                calm_from = max(calm_from, min(end, onset - GUARD_SECONDS))
    return min([onset, *(start for start in starts if start >= calm_from)])


def _episodes_of(inputs: TriageInput, seen: Observation) -> list[slice]:
    """Return the episodes of an observation's series, or none if it has no level."""
    if seen.metric is None or seen.level == seen.usual:
        return []
    direction = 1 if seen.level > seen.usual else -1
    table = inputs.table(seen.metric.evidence)
    values = np.interp(inputs.times, table.times, table.values[seen.metric.row], left=np.nan, right=np.nan)
    return episodes(values * direction, Rise(inputs.times, values, 0, seen.usual, seen.level).bar * direction)


class _Steps(NamedTuple):
    """For each series of one rule, where it steps up, and a vote for how clearly."""

    rule: Rule
    columns: Ints
    votes: Floats


def _steps(inputs: TriageInput) -> list[_Steps]:
    found = []
    for rule in RULES if len(inputs.times) >= FEWEST_TIMES else ():
        if rule.sign is not SymptomKind.SURGE and len(rows := inputs.rows[rule.kind]):
            parts = [steps_up(samples(inputs, rows[part], rule.kind) * rule.direction) for part in blocks(len(rows))]
            found.append(_Steps(rule, *map(np.concatenate, zip(*parts, strict=True))))
    return found


def _searched(inputs: TriageInput, steps: Sequence[_Steps]) -> TriageInput:
    """Return the series on which each candidate onset is tried. Of very many, those that step most clearly will do.

    The answer is ranked on every series in any case.
    """
    if not _is_large(inputs):
        return inputs
    chosen = [inputs.rows[step.rule.kind][np.argsort(-step.votes, kind="stable")[:CHOSEN]] for step in steps]
    for rows in filter(len, inputs.rows.values()):
        stopped = np.concatenate([np.isnan(inputs.values(rows[part])[:, -1]) for part in blocks(len(rows))])
        chosen.append(rows[stopped][:CHOSEN])
    return _with_a_sample(inputs, np.concatenate(chosen))


def _is_large(inputs: TriageInput) -> bool:
    return any(len(rows) > MOST_SEARCHED for rows in inputs.rows.values())


def _with_a_sample(inputs: TriageInput, chosen: Ints) -> TriageInput:
    """Keep the chosen series, a sample of each kind to show what is usual, and the traffic that they are judged by."""
    kept = np.zeros(len(inputs.metrics), bool)
    kept[chosen] = True
    for rows in inputs.rows.values():
        kept[rows if len(rows) <= MOST_SEARCHED else rows[:: len(rows) // CHOSEN]] = True
    counted, traffic = (inputs.rows[kind] for kind in (Kind.ERROR_COUNT, Kind.TRAFFIC))
    owners = {inputs.metrics[row].component for rows in (counted, traffic) for row in rows[kept[rows]].tolist()}
    kept[traffic] = [inputs.metrics[row].component in owners for row in traffic.tolist()]
    return inputs.among({kind: rows[kept[rows]] for kind, rows in inputs.rows.items()})


def _candidates(inputs: TriageInput, steps: Sequence[_Steps]) -> list[float]:
    """Return the times at which many series, or a few large ones, step up, and that of the latest record or
    collapse."""
    count = len(inputs.times)
    if count < FEWEST_TIMES:
        return []
    votes, traffic_votes = np.zeros(count), np.zeros(count)
    for step in steps:
        np.add.at(traffic_votes if step.rule.sign is SymptomKind.STALL else votes, step.columns, step.votes)
    found = [*_most_voted(inputs, votes, CANDIDATES), *_most_voted(inputs, traffic_votes, 1)]
    # One step describes a series badly if an earlier episode was the larger, so the end is looked at by itself.
    recent, after_a_day = int((1 - RECENT_SHARE) * count), int(np.searchsorted(inputs.times, inputs.times[0] + DAY))
    # A record stands out more in a shorter stretch, and a resource's counts only after a whole day.
    shorter = (after_a_day, count - NEWEST_SAMPLES) if inputs.step >= RECORD_STEP and not inputs.alerts else ()
    firsts = {min(recent, count - FEWEST_HELD), *(first for first in shorter if recent < first < count)}
    found += (start for first in sorted(firsts) if (start := _latest_start(inputs, first)) is not None)
    return list(dict.fromkeys(found)) or [float(inputs.times[count // 2])]


def _latest_start(inputs: TriageInput, first: int) -> float | None:
    """Return when the strongest trouble that is seen from this sample on began."""
    observations = observe_series(inputs, float(inputs.times[first])).observations
    troubles = (seen for seen in observations if _is_trouble(seen) and seen.score >= RECORD and not seen.routine)
    if (strongest := max(troubles, key=lambda seen: seen.score, default=None)) is None:
        return None
    if strongest.record:
        return strongest.since
    stretch = _first_episode(inputs, strongest)
    return (
        float(inputs.times[stretch.start]) if stretch and stretch.start >= LEAST_BASELINE * len(inputs.times) else None
    )


def _first_episode(inputs: TriageInput, seen: Observation) -> slice | None:
    """Return the episode that was under way when an observation began."""
    return next(
        (stretch for stretch in _episodes_of(inputs, seen) if inputs.times[stretch.stop - 1] >= seen.since), None
    )


def _most_voted(inputs: TriageInput, votes: Floats, most: int) -> Iterator[float]:
    votes[: max(FEWEST_SAMPLES, int(LEAST_BASELINE * len(votes)))] = votes[-1] = 0
    for _ in range(most):
        best = int(np.argmax(votes))
        if votes[best] > 0:
            yield float(inputs.times[best])
            votes[max(best - 1, 0) : best + 2] = 0


def _support(inputs: TriageInput, onset: float) -> float:
    """Return how much trouble begins at about this time, counting each component once, and most if it still goes on."""
    soon = onset + 2 * max(HOLD_SECONDS, inputs.step)
    best: dict[str, float] = {}
    found = observe_series(inputs, onset, lasting=True)
    weighed = [(seen, _weight(inputs, seen)) for seen in found.observations]
    for seen, weight in (*weighed, *((seen, HARMLESS) for seen in found.history)):
        if _is_trouble(seen) and seen.since <= soon:
            best[seen.component] = max(best.get(seen.component, 0.0), weight * seen.score**2)
    return sum(best.values())


def _weight(inputs: TriageInput, seen: Observation) -> float:
    end = inputs.times[-1]
    if seen.routine and not inputs.alerts:
        return HARMLESS
    return RECOVERED if seen.until is not None and end - seen.until >= RECOVERED_SECONDS else 1.0


def _firm_in_records(inputs: TriageInput, rival: float | None, support: float) -> float | None:
    """Return the onset in logs and traces, if they show more trouble than metrics do at their own onset, `rival`."""
    if inputs.spans.baseline or inputs.logs.baseline or not (inputs.logs.current or inputs.spans.current):
        return None

    def shown(onset: float) -> float:
        return sum(seen.score**2 for seen in observe_records(inputs, onset).observations if seen.firm)

    score, best = max((shown(onset), onset) for onset in {onset_of_records(inputs), *error_turns(inputs)})
    if score < max(support, LASTING_SCORE**2):
        return None
    # A sample of records dates things roughly, so where both tell of the same trouble, metrics date it.
    agreed = rival is not None and support >= CLEAR and shown(rival) >= score / 2
    return None if agreed else best


def lasted(inputs: TriageInput, onset: float, suspects: Set[str]) -> set[str]:
    """Return the suspects whose metrics stayed worse after the onset, or broke a record, unlike chance blips."""
    if _is_large(inputs):
        about = [metric.component in suspects or metric.peer in suspects for metric in inputs.metrics]
        inputs = _with_a_sample(inputs, np.flatnonzero(about))
    observations = observe_series(inputs, onset, lasting=True).observations
    return {
        name
        for seen in observations
        if seen.score >= LASTING_SCORE and _is_trouble(seen) and not seen.routine
        for name in (seen.component, seen.peer)
        if name and name in suspects
    }


def alert_moved(inputs: TriageInput, onset: float) -> bool:
    """Return whether the alert's own series got worse, even a little."""
    watched = tuple(alert.metric for alert in inputs.alerts)
    telemetry = replace(inputs.telemetry, metrics=watched, logs=(), baseline_logs=(), spans=(), baseline_spans=())
    alone = TriageInput(inputs.signal, telemetry, inputs.ledger)
    observations = observe_series(alone, onset, sensitivity=ALERT_SENSITIVITY).observations
    return any(seen.score >= ALERT_SCORE and _is_trouble(seen) for seen in observations)

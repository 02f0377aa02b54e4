"""Gathers every source's observations, and sets apart what had ended before the trouble began."""

from collections.abc import Sequence
from dataclasses import replace

from rootcall.core.entities import Relation
from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.signal import Subject
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.blame import attributed
from rootcall.triage.conditions import with_only_lead
from rootcall.triage.findings import observe_alert, observe_changes, observe_findings
from rootcall.triage.from_records import observe_records
from rootcall.triage.from_series import SeriesObservations, observe_series
from rootcall.triage.graph import Link
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, Observation, SymptomKind
from rootcall.triage.releases import without_cost_of_releasing
from rootcall.triage.siblings import observe_parts


@frozen
class Observed:
    current: list[Observation]
    history: list[Observation]
    series: SeriesObservations
    named_calls: set[Link]
    """The calls that only logs and errors revealed."""
    outside: dict[str, tuple[Subject, str]]
    """Dependencies that only errors name, each with its caller."""
    judged: int
    """How many series, operations and objects could be judged at all."""


def observe(inputs: TriageInput, onset: float) -> Observed:
    series, records = observe_series(inputs, onset, in_full=True), observe_records(inputs, onset)
    everything = [
        *observe_findings(inputs, onset),
        *observe_alert(inputs, onset),
        *series.observations,
        *observe_parts(inputs, onset),
        *(seen for seen in records.observations if seen.sign is not SymptomKind.CHANGE),
        *observe_changes(inputs, onset, (seen for seen in records.observations if seen.sign is SymptomKind.CHANGE)),
    ]
    ended = [*series.history, *(seen for seen in everything if seen.until is not None and seen.until < onset)]
    everything = [_with_end(seen, ended, inputs, onset) for seen in everything]
    past = [_is_history(seen, inputs, onset) for seen in everything]
    blame = attributed(inputs, [seen for seen, is_past in zip(everything, past, strict=True) if not is_past])
    history = [*series.history, *(seen for seen, is_past in zip(everything, past, strict=True) if is_past)]
    named = blame.links | {Link(caller, Relation.CALLS, callee) for caller, callee in records.named}
    named |= {link for link in inputs.links if link.logged and not link.guess}
    checked = sum(node.checked for node in inputs.map.nodes.values())
    current = with_only_lead(without_cost_of_releasing(blame.observations, inputs), inputs, onset)
    return Observed(current, history, series, named, blame.outside, series.judged + records.judged + checked)


def _with_end(seen: Observation, ended: Sequence[Observation], inputs: TriageInput, onset: float) -> Observation:
    """Set the end of errors from well before the onset, which are too few to show by themselves that they stopped.

    They have ended if they were failed calls, if their process has been replaced since, or if they came with one of the
    troubles that `ended`.
    """
    if seen.until is not None:
        return seen
    if seen.sign is SymptomKind.RESTART:
        return _as_recovery(seen, ended, onset)
    if not seen.times or (last := seen.times[-1]) >= onset - HOLD_SECONDS:
        return seen
    replaced = any(last < time < onset for time in inputs.restarts.get(seen.component, ()))
    near = (seen.component, *inputs.dependencies.callers(seen.component), *inputs.anchor.entities)
    recovered = not seen.lasting and any(
        other.since - HOLD_SECONDS / 2 <= seen.since and last <= (other.until or 0.0) + HOLD_SECONDS / 2
        for other in ended
        if other.component in near and other.firm and other.score >= CLEAR
    )
    return replace(seen, until=last) if replaced or recovered or (seen.blames and not seen.firm) else seen


def _as_recovery(seen: Observation, ended: Sequence[Observation], onset: float) -> Observation:
    """Treat a single restart just after an outage as its recovery, though the count stays raised for minutes."""
    once = seen.metric is not None and seen.metric.kind is Kind.RESTARTS and seen.level - seen.usual <= 1
    ends = [
        other.until or 0.0 for other in ended if other.component == seen.component and other.sign is SymptomKind.DOWN
    ]
    if once and seen.since <= onset and ends and onset - max(ends) <= 2 * HOLD_SECONDS:
        return replace(seen, since=max(ends), until=max(ends))
    return seen


def _is_history(seen: Observation, inputs: TriageInput, onset: float) -> bool:
    """Return whether it had ended by the onset, or was the tail of an earlier trouble that the symptom has
    outlasted."""
    if seen.until is None or seen.sign is SymptomKind.CHANGE:
        return False
    outlasted = any(alert.holds for alert in inputs.alerts) and seen.until < inputs.signal.time
    return seen.until < onset or (outlasted and seen.since < onset - HOLD_SECONDS)

"""Observations from what packs' checks found, from what was changed, and from the alert's own rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rootcall.core.diagnosis import STATE_CAUSES, SYMPTOM_CAUSES, Change, ChangeKind, Finding, Role, Severity
from rootcall.core.times import clock
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage import weights
from rootcall.triage.facts import alert_fact
from rootcall.triage.from_series import change_window
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, Observation, SymptomKind

MOST_CHANGES = 6
_BY_SEVERITY = {
    Severity.INFO: 0.0,
    Severity.WARNING: weights.WARNED_CONDITION,
    Severity.CRITICAL: weights.SEEN_CONDITION,
}


def role_of(finding: Finding) -> Role:
    """Return a finding's role. One that states none is a condition if it names a mechanism."""
    return finding.role or (Role.SYMPTOM if finding.cause in SYMPTOM_CAUSES else Role.CONDITION)


def score_of(finding: Finding) -> float:
    if finding.role is None:
        return _BY_SEVERITY[finding.severity] * finding.strength
    if finding.severity is Severity.INFO or finding.role in (Role.CLEAR, Role.CHANGE):
        return 0.0
    if finding.severity is Severity.WARNING:
        return weights.WARNED_CONDITION if finding.role is Role.CONDITION else weights.WARNED_SYMPTOM
    if finding.role is Role.SYMPTOM:
        return weights.GRAVE_SYMPTOM
    return weights.INFERRED_CONDITION if finding.inferred else weights.SEEN_CONDITION


def is_decisive(finding: Finding) -> bool:
    """Return whether a finding shows a fault that is still there, whatever the metrics show."""
    return score_of(finding) >= CLEAR and finding.until is None


def observe_findings(inputs: TriageInput, onset: float) -> Iterator[Observation]:
    for finding in inputs.telemetry.findings:
        yield Observation(
            inputs.map.key_of(finding.subject),
            SymptomKind.FINDING,
            score_of(finding),
            finding.since or onset,
            role=role_of(finding),
            cause=finding.cause,
            inferred=finding.inferred or (finding.role is None and finding.strength < weights.SEEN_CONDITION),
            until=finding.until,
            standing=finding.since is None,
            part=finding.part,
            fact=finding.observation,
            finding=finding,
        )


def observe_changes(inputs: TriageInput, onset: float, logged: Iterable[Observation]) -> Iterator[Observation]:
    """Return the changes near the onset. Of reloads and restarts that only a log shows, those in `logged` count."""
    earliest, latest = change_window(inputs, onset)
    by_citation = {citation: change for change in inputs.changes for citation in change.observation.citations}
    # A release that had been replaced by the onset was no longer running.
    running = {
        inputs.map.key_of(change.subject): change.time
        for change in inputs.changes
        if change.kind is ChangeKind.DEPLOY and change.time <= onset - max(inputs.step, HOLD_SECONDS)
    }
    for change in inputs.changes:
        key = inputs.map.key_of(change.subject)
        # A restart that nobody is known to have ordered may be a crash's.
        doubtful = change.inferred and (change.kind is ChangeKind.RESTART or is_logged(change, inputs))
        counts = change.time >= running.get(key, earliest) if change.kind is ChangeKind.DEPLOY else not doubtful
        if counts and earliest <= change.time <= latest:
            fact = change.observation
            fact = fact.model_copy(update={"text": f"{fact.text.rstrip('.')} at {clock(change.time)}."})
            yield Observation(key, SymptomKind.CHANGE, 1.0, change.time, role=Role.CHANGE, fact=fact, change=change)
    for seen in logged:
        whole = by_citation.get(seen.citation) if seen.citation else None
        if whole is None or whole.kind is not ChangeKind.DEPLOY or whole.time < earliest:
            yield replace(seen, change=whole)


def is_logged(change: Change, inputs: TriageInput) -> bool:
    """Return whether a change appears in a log, which dates it to the second."""
    return any(citation.evidence in inputs.telemetry.logs for citation in change.observation.citations)


def observe_alert(inputs: TriageInput, onset: float) -> Iterator[Observation]:
    """Yield an observation for each firing rule that watches a fault directly, such as a disk filling."""
    reported: set[str] = set()
    for alert in inputs.alerts:
        if alert.holds and alert.cause and alert.metric.component not in reported:
            reported.add(alert.metric.component)
            state = alert.cause in STATE_CAUSES
            yield Observation(
                alert.metric.component,
                SymptomKind.FINDING,
                weights.GRAVE_SYMPTOM if state else weights.INFERRED_CONDITION,
                alert.since or onset,
                role=Role.SYMPTOM if state else Role.CONDITION,
                cause=alert.cause,
                standing=alert.since is None,
                fact=alert_fact(alert, inputs),
                alerted=True,
            )


def onset_by_findings(inputs: TriageInput) -> float | None:
    """Return when the gravest fault that could bear on the anchor began.

    One that is older than the metrics leaves them no baseline, so they must then find their own onset.
    """
    faults = sorted(filter(is_decisive, inputs.telemetry.findings), key=score_of, reverse=True)
    if entities := inputs.anchor.entities:
        reach = {*entities, *inputs.dependencies.below(*entities)}
        faults = [finding for finding in faults if inputs.map.key_of(finding.subject) in reach]
    since = next((finding.since for finding in faults), None)
    return None if since and len(inputs.times) and since < inputs.times[0] else since


def timeline(inputs: TriageInput, onset: float, broken: set[str]) -> tuple[Change, ...]:
    """Return the changes for the report, in order of time, preferring those to what is broken or near the onset."""
    ordered = sorted(
        inputs.changes,
        key=lambda change: (
            inputs.map.key_of(change.subject) not in broken,
            change.inferred and change.kind in (ChangeKind.RESTART, ChangeKind.OTHER),
            abs(change.time - onset),
        ),
    )
    distinct: dict[tuple[float, str], Change] = {}
    for change in ordered:
        distinct.setdefault((change.time, change.observation.text), change)
    return tuple(sorted(list(distinct.values())[:MOST_CHANGES], key=lambda change: change.time))

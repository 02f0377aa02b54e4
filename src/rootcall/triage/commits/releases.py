"""Picks the releases that could have brought a diagnosis's faults, each with the clues that followed it."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from rootcall.core.changes import ROLLOUT_SECONDS
from rootcall.core.diagnosis import Change, ChangeKind, Diagnosis, Outcome
from rootcall.core.frozen import frozen
from rootcall.logs.survey import time_of
from rootcall.triage.changes import TOGETHER_SECONDS
from rootcall.triage.commits.clues import TELLING, Clue, Nature, clue_of_fact
from rootcall.triage.commits.onsets import EARLY_SECONDS, MINOR, SETTLED_SECONDS, clues_in, weighed
from rootcall.triage.commits.text import words_in
from rootcall.triage.findings import is_decisive
from rootcall.triage.inputs import TriageInput

MOST_RELEASES = 5
RECENT_SECONDS = 900.0  # a series that moved later than this after a release says less about it

# A release's clues are multiplied by these if…
ELSEWHERE = 0.9  # the fault is thought to be another component's
EXPLAINED = 0.7  # the cause is one that a commit seldom has, or another change came just before the trouble
_NOT_FROM_CODE = ("traffic_surge", "disk_pressure", "certificate_expiry", "clock_skew", "network_delay")


@frozen
class SuspectRelease:
    component: str
    change: Change
    clues: list[Clue]
    blamed: bool
    """Whether its component is one that the diagnosis names."""


def suspect_releases(inputs: TriageInput, diagnosis: Diagnosis, onset: float | None) -> list[SuspectRelease]:
    """Return the releases after which something new went wrong: the blamed components' first, then the latest."""
    if diagnosis.outcome is Outcome.NO_INCIDENT:
        return []
    subjects = [*diagnosis.subjects, *(subject for fault in diagnosis.faults for subject in fault.subjects)]
    blamed = {key for subject in subjects for key in inputs.map.find(subject) or [subject.name]}
    trail = blamed | inputs.front
    near = {other for key in trail for other in (*inputs.dependencies.callers(key), *inputs.dependencies.below(key))}
    apart = {key for fault in diagnosis.unrelated for subject in fault.subjects for key in inputs.map.find(subject)}
    here = (change for change in inputs.telemetry.changes if inputs.map.has(change.subject))
    releases = [(inputs.map.key_of(change.subject), change) for change in here if _is_release(change)]
    releases.sort(key=lambda pair: (pair[0] not in blamed, pair[0] not in trail | near, -pair[1].time))

    found: list[SuspectRelease] = []
    seen: set[Change] = set()
    for component, latest in releases:
        if latest in seen:
            continue
        ours = [other for key, other in releases if key == component]
        reports = [
            other for other in ours if _same_release(latest, other) and abs(latest.time - other.time) <= ROLLOUT_SECONDS
        ]
        seen.update(reports)
        # Sources date one release differently, and its effects may start with the earliest.
        start = min(other.time for other in reports)
        change = max(
            reports,
            key=lambda change: (bool(change.previous_commit), bool(change.previous_version), bool(change.commit)),
        )
        whole = [other for other in ours if other in reports or _together(change, other)]
        end = min((other.time for other in ours if other.time > start and other not in whole), default=inf)
        # A component with a fault of its own counts only if the troubled services' errors name its code.
        services = trail | ((near | {component}) - apart)
        clues = _clues(inputs, component, services, start, end)
        if component in trail and (onset is None or start - EARLY_SECONDS <= onset + 2 * inputs.step < end):
            version = next((other.version for other in whole if other.version), "")
            late = bool(onset and onset - start > RECENT_SECONDS)
            clues += _from_facts(inputs, diagnosis, component, version, late=late)
        if clues:
            weight = _weight(inputs, diagnosis, start, onset) * (
                1.0 if component in blamed or not blamed else ELSEWHERE
            )
            clues = [
                replace(clue, weight=clue.weight * weight) for clue in weighed(_discount_failed_calls(clues, blamed))
            ]
            found.append(SuspectRelease(component, change, clues, component in blamed))
        if len(found) == MOST_RELEASES:
            break
    return found


def _discount_failed_calls(clues: list[Clue], blamed: set[str]) -> list[Clue]:
    """Discount the caller's failed calls if the blamed callee logs trouble of its own."""
    theirs = (clue for clue in clues if not clue.own and clue.nature is not Nature.OUTSIDE and clue.weight > MINOR)
    if not any(clue.record and clue.record.service in blamed for clue in theirs):
        return clues
    return [
        replace(clue, weight=clue.weight * EXPLAINED) if clue.own and clue.nature is Nature.OUTSIDE else clue
        for clue in clues
    ]


def _is_release(change: Change) -> bool:
    return bool(change.commit or (change.version and change.kind is ChangeKind.DEPLOY))


def _same_release(first: Change, other: Change) -> bool:
    """Return whether two sources tell of one release. One may know only its version, and the other only its commit."""
    if first.repository and other.repository and first.repository != other.repository:
        return False
    if first.commit and other.commit:
        return first.commit.startswith(other.commit) or other.commit.startswith(first.commit)
    if first.version and other.version:
        return first.version.removeprefix("v") == other.version.removeprefix("v")
    return abs(first.time - other.time) <= SETTLED_SECONDS


def _together(first: Change, other: Change) -> bool:
    """Return whether two are parts of one release, as a sync of its manifests and the rollout of its image are."""
    apart = first.repository != other.repository or not (first.commit and other.commit)
    return apart and abs(first.time - other.time) <= TOGETHER_SECONDS


def _clues(inputs: TriageInput, component: str, services: set[str], start: float, end: float) -> list[Clue]:
    records = [row for row in inputs.survey.records if row.service in services and time_of(row) < end - EARLY_SECONDS]
    baseline = [row for row in inputs.records.baseline if row.service in services]
    return clues_in(records, baseline, component, start, inputs.measured)


def _from_facts(
    inputs: TriageInput, diagnosis: Diagnosis, component: str, version: str, *, late: bool
) -> Iterator[Clue]:
    """Return what series and checks show. Logs are read apart, since only what is new in them counts."""
    findings = {finding.observation: finding for finding in inputs.telemetry.findings if is_decisive(finding)}
    not_series = {
        *inputs.telemetry.logs,
        *(cited.evidence for change in inputs.telemetry.changes for cited in change.observation.citations),
    }
    for fact in dict.fromkeys([*diagnosis.facts, *(fact for fault in diagnosis.faults for fact in fault.facts)]):
        finding = findings.get(fact)
        cited = {citation.evidence for citation in fact.citations}
        if cited and (finding or not cited & not_series) and inputs.subject(component).name in fact.text:
            clue = clue_of_fact(fact, finding.cause if finding else None, inputs.measured, is_finding=bool(finding))
            if finding and finding.cause == "image_not_found" and (keys := words_in(version)):
                clue.words[max(sorted(keys), key=len)] = (version, TELLING)  # whoever wrote the tag is to blame
            if clue.words or clue.mechanisms or clue.endpoint:
                yield replace(clue, weight=ELSEWHERE if late else 1.0)


def _weight(inputs: TriageInput, diagnosis: Diagnosis, released: float, onset: float | None) -> float:
    """Return the multiplier for a release's clues, which is lower if something else is the likelier cause.

    That is so of a flag or a setting that was changed between the release and the trouble, and of any other change once
    the release has run well for a while.
    """

    def is_rival(change: Change, began: float) -> bool:
        is_setting = change.kind in (ChangeKind.FLAG, ChangeKind.CONFIG) and not change.commit
        since = released + (EARLY_SECONDS if is_setting else SETTLED_SECONDS)
        return change.kind is not ChangeKind.RESTART and since < change.time <= began + EARLY_SECONDS

    has_rival = onset and any(is_rival(change, onset) for change in inputs.telemetry.changes)
    return EXPLAINED if has_rival or diagnosis.cause in _NOT_FROM_CODE else 1.0

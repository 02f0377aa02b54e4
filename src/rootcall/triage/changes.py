"""Merges several sources' reports of the same change into one timeline."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from rootcall.core.changes import ROLLOUT_SECONDS
from rootcall.core.diagnosis import Change, ChangeKind, Fact
from rootcall.core.signal import Subject
from rootcall.core.times import MINUTE

TOGETHER_SECONDS = 5 * MINUTE  # with no version in common, reports of one change are no further apart
SEEN_LATE_SECONDS = MINUTE  # a scrape shows a new version this long after its process started
SHORTEST_COMMIT = 7  # characters
_ORDER = list(ChangeKind)
# What a change of each kind can be a part of, besides another of its kind.
_PART_OF = {
    ChangeKind.RESTART: (ChangeKind.DEPLOY, ChangeKind.CONFIG),
    ChangeKind.OTHER: (ChangeKind.DEPLOY, ChangeKind.CONFIG, ChangeKind.RESTART),
}
_DOTTED = re.compile(r"\d+(?:\.\d+)+")

Reports = list[Change]
"""The reports of one change. The first has the kind of the whole."""


def merged(
    changes: Iterable[Change], key_of: Callable[[Subject], str], recorded: Collection[str] = ()
) -> tuple[Change, ...]:
    """Return each change once, in order of time, with all that is known of it and all its citations.

    `recorded` are the ids of evidence in which a pipeline or a person says what they did. That may be well before or
    after it took effect, so the time of any other source is preferred."""
    entities: dict[str, list[Reports]] = defaultdict(list)
    for change in sorted(dict.fromkeys(changes), key=lambda change: (_ORDER.index(change.kind), change.time)):
        known = entities[key_of(change.subject)]
        near = [reports for reports in known if _distance(change, reports) <= ROLLOUT_SECONDS]
        if same := [reports for reports in near if _belongs(change, reports, near)]:
            closest = min(same, key=lambda reports: (not _names_release(change, reports), _distance(change, reports)))
            closest.append(change)
        else:
            known.append([change])
    whole = (_combine(reports, recorded) for known in entities.values() for reports in known)
    return tuple(sorted(whole, key=lambda change: (change.time, change.subject.name, change.observation.text)))


def _distance(change: Change, reports: Reports) -> float:
    return min(abs(change.time - report.time) for report in reports if report.kind is reports[0].kind)


def _belongs(change: Change, reports: Reports, near: Sequence[Reports]) -> bool:
    kind, close = reports[0].kind, _distance(change, reports) <= TOGETHER_SECONDS
    if change.kind is not kind:
        # A restart that someone ordered is an act of its own, and so is whatever else they did.
        return close and change.inferred and kind in _PART_OF.get(change.kind, ())
    if any(_contradicts(change, report) for report in reports):
        return False
    if _names_release(change, reports):
        # Unless the same source saw another release in between, as when one is rolled back and tried again.
        between = (report for others in near if others is not reports for report in others)
        return not any(
            reports[0].time < report.time < change.time and _same_source(change, report) for report in between
        )
    return close and kind is not ChangeKind.OTHER and not any(_same_source(change, report) for report in reports)


def _same_source(first: Change, second: Change) -> bool:
    """Return whether two reports have one source. Rollouts and GitOps syncs share evidence, but not a repository."""
    shared = not _evidence(first).isdisjoint(_evidence(second))
    return shared and (first.repository, bool(first.commit)) == (second.repository, bool(second.commit))


def _evidence(change: Change) -> set[str]:
    return {citation.evidence for citation in change.observation.citations}


def _names_release(change: Change, reports: Reports) -> bool:
    return any(
        _same_version(change.version, report.version) or _same_commit(change.commit, report.commit)
        for report in reports
    )


def _contradicts(first: Change, second: Change) -> bool:
    """Return whether two reports must be of different releases.

    Different names are not enough: an image's tag and a version label often spell one release in two ways.
    """
    numbers = [_DOTTED.search(change.version or "") for change in (first, second)]
    if numbers[0] and numbers[1] and numbers[0][0] != numbers[1][0] and not _same_commit(first.commit, second.commit):
        return True
    if first.commit and second.commit and _same_source(first, second):
        return not _same_commit(first.commit, second.commit)
    return any(_follows(later, earlier) for later, earlier in ((first, second), (second, first)))


def _follows(later: Change, earlier: Change) -> bool:
    version, commit = later.previous_version, later.previous_commit
    return (_same_version(version, earlier.version) and not _same_version(version, later.version)) or (
        _same_commit(commit, earlier.commit) and not _same_commit(commit, later.commit)
    )


def _same_version(first: str | None, second: str | None) -> bool:
    """Return whether both name one version, as `v1.5.0` and `1.5.0` do, or a commit's id and the start of it."""
    if not (first and second):
        return False
    return first.lower().removeprefix("v") == second.lower().removeprefix("v") or _same_commit(first, second)


def _same_commit(first: str | None, second: str | None) -> bool:
    short, long = sorted(((first or "").lower(), (second or "").lower()), key=len)
    return bool(short) and (
        short == long or (len(short) >= SHORTEST_COMMIT and long.startswith(short) and long.isalnum())
    )


def _combine(reports: Reports, recorded: Collection[str]) -> Change:
    if len(reports) == 1:
        return reports[0]
    alike = [report for report in reports if report.kind is reports[0].kind]
    # What was recorded on purpose is believed first, and what is only inferred last.
    alike.sort(key=lambda report: (_evidence(report).isdisjoint(recorded), report.inferred))
    named = ("author", "url")
    known = {name: next(filter(None, (getattr(report, name) for report in alike)), None) for name in named}
    whole = {"time": _time(reports, recorded), "observation": _fact(alike, reports)}
    return alike[0].model_copy(
        update=known | _versions(alike) | _commits(alike) | whole | {"inferred": all(r.inferred for r in alike)}
    )


def _versions(reports: Reports) -> dict[str, str | None]:
    """Return the version and the previous one, from one report, since sources may spell versions differently."""
    best = max(reports, key=lambda report: (bool(report.version), bool(report.previous_version)))
    return {"version": best.version, "previous_version": best.previous_version}


def _commits(reports: Reports) -> dict[str, str | None]:
    """Return the repository and commits, preferring a report with a version: a sync has only its manifests' commit."""
    best = max(reports, key=lambda report: (bool(report.commit), bool(report.version)))
    agreeing = [best, *(report for report in reports if _same_commit(report.commit, best.commit))]
    fields = ("repository", "commit", "previous_commit")
    return {name: next(filter(None, (getattr(report, name) for report in agreeing)), None) for name in fields}


def _time(reports: Reports, recorded: Collection[str]) -> float:
    """Return when it first took effect. An earlier restart may be the crash that the change was made to cure."""
    alike = [report for report in reports if report.kind is reports[0].kind]
    seen = [report for report in alike if _evidence(report).isdisjoint(recorded)]
    first = min(report.time for report in seen or alike)
    parts = (report.time for report in reports if report not in alike and first - report.time <= SEEN_LATE_SECONDS)
    return min([first, *parts])


def _fact(alike: Reports, reports: Reports) -> Fact:
    """Describe a change in the fullest report's words, plus those of other sources that name an author or a commit."""
    fullest = max(alike, key=lambda report: (not report.inferred, len(report.observation.text)))
    quoted = [fullest]
    for report in alike:
        if (report.author or report.commit) and not any(_same_source(report, other) for other in quoted):
            quoted.append(report)
    texts = dict.fromkeys(report.observation.text.rstrip(".") for report in quoted)
    citations = dict.fromkeys(citation for report in (*quoted, *reports) for citation in report.observation.citations)
    return Fact(text=f"{'; '.join(texts)}.", citations=tuple(citations))

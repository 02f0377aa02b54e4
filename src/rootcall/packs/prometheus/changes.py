"""Releases, from the labels of build-info metrics, and restarts, from the times at which processes started."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.inventory import any_of
from rootcall.packs.prometheus.queries import Plan, Server, plain
from rootcall.plugin import Change, ChangeKind, Citation, Evidence, Fact, SeriesTable, Subject
from rootcall.sdk.changes import ROLLOUT_SECONDS, commit_in
from rootcall.sdk.metrics import Floats, label_text
from rootcall.sdk.times import MINUTE

VERSION_LABELS = ("version", "service_version", "app_version")
COMMIT_LABELS = ("revision", "commit", "git_sha", "git_commit", "commit_sha", "sha", "vcs_ref_head_revision")
STARTED = "process_start_time_seconds"
GONE_SECONDS = 5 * MINUTE  # a version that is missing for less may only have missed some scrapes
JITTER_SECONDS = 10.0  # a start time is worked out from the boot time, which drifts
MOST_RESTARTS = 2  # more in one window are a crash loop, not a deliberate restart
_VERSIONED = re.compile(r"(?:_info|_version)$")
_NOT_THE_APPLICATION = re.compile(r"exporter|^(?:probe|kube\w*|node|prometheus|alertmanager|go|python|nodejs|jvm)_")


class Build(NamedTuple):
    version: str | None
    commit: str | None

    def __str__(self) -> str:
        return self.version or (self.commit or "")[:12]


def changes_plan(server: Server) -> Plan | None:
    """Plan one query for the builds that each component runs, and for when its oldest process started."""
    component = conventions().labels.component
    by, queries = ["cluster", "namespace", *component], []
    names = sorted(name for name in server.metrics if _VERSIONED.search(name) and not _NOT_THE_APPLICATION.search(name))
    if names and (labels := server.known((*VERSION_LABELS, *COMMIT_LABELS))):
        named = f'label_replace({any_of(server, names)}, "metric", "$1", "__name__", "(.+)")'
        queries.append(server.joined("count", named, [*by, *labels], also=("metric",)))
    if STARTED in server.metrics:
        queries.append(server.joined("min", server.select(STARTED), by))
    return Plan("changes", " or ".join(queries), None, component=component) if queries else None


def changes_in(
    plan: Plan, evidence: Evidence, components: Components, exporters: Collection[Subject]
) -> Iterator[Change]:
    table: SeriesTable = evidence.data
    families: dict[tuple[Subject, str], dict[Build, int]] = defaultdict(dict)
    for row, raw_labels in enumerate(table.labels):
        labels = {plain(name): text for name, text in raw_labels.items()}
        if not (job := subject_in(labels, plan)) or not (subject := components.known(job)):
            continue
        if "metric" in labels:
            if any(build := _build_of(labels)):
                families[subject, labels["metric"]][build] = row
        elif job not in exporters:  # an exporter's process is not that of the thing it watches
            fact = _fact(evidence, row, f"Every process of {subject.name} started anew.")
            for time in _restarts(table.times, table.values[row]):
                yield Change(subject=subject, time=time, observation=fact, kind=ChangeKind.RESTART, inferred=True)
    for (subject, _), builds in families.items():
        yield from _releases(subject, builds, evidence)


def _build_of(labels: Mapping[str, str]) -> Build:
    version = next(filter(None, map(labels.get, VERSION_LABELS)), None)
    commits = (commit_in(text) for text in (*map(labels.get, COMMIT_LABELS), version) if text)
    return Build(version, next(filter(None, commits), None))


def _fact(evidence: Evidence, row: int, text: str) -> Fact:
    return Fact(text=text, citations=(Citation(evidence=evidence.id, quote=label_text(evidence.data.labels[row])),))


def _releases(subject: Subject, rows: Mapping[Build, int], evidence: Evidence) -> Iterator[Change]:
    """Return a change wherever a build begins to run, however long its rollout then takes."""
    builds, table = list(rows), evidence.data
    present = np.isfinite(table.values[list(rows.values())])
    answered = present.any(axis=0)
    times, present = table.times[answered], present[:, answered]
    began = np.zeros(len(builds), int)  # the sample at which each build's latest run began
    for before, new in zip(*np.nonzero((present[:, 1:] & ~present[:, :-1]).T), strict=True):
        old = max(np.flatnonzero(present[:, before]), key=lambda build: began[build])
        if len(earlier := np.flatnonzero(present[new, :before])):
            replaces = began[old] > began[new] and not present[old, before:].all()
            if not replaces and times[before + 1] - times[earlier[-1]] < GONE_SECONDS:
                continue
        began[new] = before + 1
        was, now = _distinct_names(builds[old], builds[new])
        text = (
            f"began to run version {now} beside {was}"
            if present[old, before:].all()
            else f"went from version {was} to {now}"
        )
        yield Change(
            subject=subject,
            time=float(times[before + 1]),
            observation=_fact(evidence, rows[builds[new]], f"{subject.name} {text}."),
            kind=ChangeKind.DEPLOY,
            version=builds[new].version,
            previous_version=builds[old].version,
            commit=builds[new].commit,
            previous_commit=builds[old].commit,
        )


def _distinct_names(*builds: Build) -> Sequence[str]:
    """Name the builds, with their commits if they share a version such as `main`."""
    alike = len(set(map(str, builds))) < len(builds)
    return [f"{build} ({build.commit[:12]})" if alike and build.commit else str(build) for build in builds]


def _restarts(times: Floats, oldest: Floats) -> list[float]:
    """Return when each restart of all of a component's processes began. `oldest` is the earliest of their starts."""
    times, oldest = times[np.isfinite(oldest)], oldest[np.isfinite(oldest)]
    highest = np.maximum.accumulate(oldest)
    steps = np.flatnonzero(np.diff(highest) > JITTER_SECONDS) + 1
    # When only the oldest instance goes, the next oldest takes its place, and that one started long ago.
    found = [
        float(oldest[step])
        for step in steps
        if times[0] < oldest[step] <= times[step] + JITTER_SECONDS and times[step] - oldest[step] <= ROLLOUT_SECONDS
    ]
    return found if len(found) <= MOST_RESTARTS else []

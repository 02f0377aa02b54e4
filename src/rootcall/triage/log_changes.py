"""The changes that logs show: releases, reloads, migrations and planned restarts.

Their wordings are the rows of `logs/signatures.toml` whose role is `change`.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rootcall.core.diagnosis import Change, ChangeKind, Fact
from rootcall.core.regex import regex
from rootcall.core.signal import Subject
from rootcall.core.units import shortened
from rootcall.logs import Level, Record
from rootcall.logs.survey import Event, Survey, time_of
from rootcall.triage.log_errors import QUOTED, STARTUP_SECONDS, cite

OPENING_RECORDS = 30  # in which a log states its version and its settings
LAST_WORDS = 3  # records
ROTATION_SECONDS = 15.0  # a reload this near to a rotation of logs only reopens files
APART_SECONDS = 60.0  # the lines of one change, over all instances, are no further apart
REPEAT_SECONDS = 15.0  # one instance's lines about one change are no further apart
MOST_CHANGES = 20  # of one service, the latest
_NOTHING_TO_DO = "No migrations to apply"  # Django, under its heading
_DID = {ChangeKind.RESTART: "was restarted, and logged", ChangeKind.CONFIG: "had its configuration changed, and logged"}
_VERSION = regex(r"(?i)(?:\bversion[ =:\"']{1,3}|\bv(?=\d)|\b(?:gunicorn|postgresql) )(v?\d+\.\d[\w.+-]{0,60})")
_STARTING = regex(r"(?i)\bstart")
_FLAG = regex(r"(?i)\bflag\b")


class LoggedChange(NamedTuple):
    event: Event
    kind: ChangeKind
    version: str | None = None
    previous_version: str | None = None

    @property
    def record(self) -> Record:
        return self.event.record

    @property
    def time(self) -> float:
        return time_of(self.record)

    @property
    def text(self) -> str:
        return f"{self.record.service} {_DID.get(self.kind, 'logged')} “{shortened(self.record.text, QUOTED)}”"


def logged_changes(survey: Survey) -> dict[str, list[LoggedChange]]:
    """Return each service's lines that tell of a change, in order."""
    everything = (event for events in survey.events.values() for event in events)
    rotations = sorted(time_of(event.record) for event in everything if event.meaning.signature.name == "rotation")
    return {service: list(_changes_of(survey, service, rotations)) for service in survey.events}


def _changes_of(survey: Survey, service: str, rotations: Sequence[float]) -> Iterator[LoggedChange]:
    records = survey.by_service[service]
    opening = set(records[:OPENING_RECORDS])
    stopped: set[str] = set()
    versions: dict[tuple[str, str], str] = {}
    after_shutdown = False
    for event in survey.events[service]:
        record, name = event.record, event.meaning.signature.name
        running = time_of(record) - time_of(records[0]) > STARTUP_SECONDS
        if name in ("start", "release"):
            # A new pod has a new name, so its start follows another's shutdown.
            planned = after_shutdown or record.line.pod in stopped
            stopped.discard(record.line.pod)
            if change := _start(event, versions, planned=planned, running=running and not _crashed(records, record)):
                yield change
        elif name == "shutdown":
            stopped.add(record.line.pod)
        elif name == "reload":
            stopped.discard(record.line.pod)  # it is running, and only the workers of an earlier reload had stopped
            if not _is_near(rotations, time_of(record)):
                yield LoggedChange(event, ChangeKind.FLAG if _FLAG.search(event.meaning.words) else ChangeKind.CONFIG)
        elif name == "migration" and (running or record not in opening) and _NOTHING_TO_DO not in record.stack:
            yield LoggedChange(event, ChangeKind.MIGRATION)
        after_shutdown = name == "shutdown"


def _start(event: Event, versions: dict[tuple[str, str], str], *, planned: bool, running: bool) -> LoggedChange | None:
    """Return the change that a start shows, if its version is new or a shutdown came first. Otherwise it crashed.

    `versions` holds what each of the service's banners last said, and is updated.
    """
    record, release = event.record, event.meaning.signature.name == "release"
    version = previous = None
    if found := _VERSION.search(record.text, 0, QUOTED):
        version = found[1].rstrip(".-+")
        banner = (record.line.container, " ".join(re.findall("[A-Za-z]+", record.text[: found.start(1)])))
        previous, versions[banner] = versions.get(banner), version
    if previous and previous != version:
        return LoggedChange(event, ChangeKind.DEPLOY, version, previous)
    if release and not _STARTING.search(record.text):
        kind = ChangeKind.DEPLOY if version else ChangeKind.OTHER  # a connection is "upgraded to" something too
        return LoggedChange(event, kind, version) if running or planned else None
    return LoggedChange(event, ChangeKind.RESTART) if planned or (release and running and not previous) else None


def _crashed(records: Sequence[Record], start: Record) -> bool:
    """Return whether one of the last records before a start was fatal."""
    at = bisect_left(records, time_of(start), key=time_of)
    return any(record.level is Level.FATAL for record in records[max(at - LAST_WORDS, 0) : at])


def _is_near(times: Sequence[float], time: float) -> bool:
    following = bisect_left(times, time - ROTATION_SECONDS)
    return following < len(times) and times[following] <= time + ROTATION_SECONDS


def on_timeline(logged: Mapping[str, Sequence[LoggedChange]], subject_of: Callable[[str], Subject]) -> Iterator[Change]:
    """Return one change for the lines that tell of it, though they come from several instances."""
    for service, lines in logged.items():
        for first in _firsts(lines)[-MOST_CHANGES:]:
            yield Change(
                subject=subject_of(service),
                time=first.time,
                observation=Fact(text=f"{first.text}.", citations=(cite(first.record),)),
                kind=first.kind,
                version=first.version,
                previous_version=first.previous_version,
                inferred=True,
            )


def _firsts(lines: Sequence[LoggedChange]) -> list[LoggedChange]:
    """Return the first line of each change. One ends with a pause, or when an instance is changed again."""
    firsts = []
    latest: dict[tuple[ChangeKind, str | None], float] = {}
    instances: dict[tuple[ChangeKind, str | None], dict[str, float]] = {}
    for line in lines:
        key, pod = (line.kind, line.version), line.record.line.pod
        paused = key not in latest or line.time - latest[key] > APART_SECONDS
        # Migrations are applied one after another, and each may take a while.
        again = (
            line.kind is not ChangeKind.MIGRATION
            and not paused
            and line.time - instances[key].get(pod, line.time) > REPEAT_SECONDS
        )
        if paused or again:
            firsts.append(line)
            instances[key] = {}
        latest[key] = instances[key][pod] = line.time
    return firsts

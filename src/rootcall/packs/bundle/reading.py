"""Reads all that was given into one bundle, so that a mistake in it is reported before a case is opened."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rootcall.packs.bundle import merging
from rootcall.packs.bundle.contents import times_of
from rootcall.packs.bundle.folder import ARCHIVE_BYTES, STANDARD_INPUT, Upload, files_of
from rootcall.packs.bundle.incident import Column, Incident
from rootcall.packs.bundle.sorting import read_files
from rootcall.plugin import Evidence, Logs, SeriesTable, Signal, SignalKind, Spans, Window, redacted
from rootcall.sdk.changes import ChangeRecord, with_previous
from rootcall.sdk.reports import InputFile
from rootcall.sdk.text import listed
from rootcall.sdk.times import HOUR

if TYPE_CHECKING:
    from rootcall.packs.kubernetes.recording import Recording

UNTITLED = "Recorded incident"
MOST_IN_TITLE = 3  # files' names


@dataclass(frozen=True)
class Bundle:
    incident: Incident
    metrics: SeriesTable | None
    columns: dict[str, Column]
    edges: list[tuple[str, str]]
    records: dict[str, Logs | Spans]
    """Logs and spans, by file name."""
    recorded: list[Evidence]
    kubernetes: "Recording | None" = None
    changes: Sequence[ChangeRecord] = ()
    alert: Signal | None = None
    """An alert that was among the files, as Alertmanager or Grafana sent it."""
    files: Sequence[InputFile] = ()
    outside: Sequence[str] = ()
    """The hosts outside the system that its spans call."""
    unexplained: Collection[str] = ()
    """The series that do not say what they measure, or of what."""
    blind_spots: Sequence[str] = ()
    partial: bool = False
    scant: bool = False
    title: str = UNTITLED
    saved: float | None = None
    """When the newest file was written."""
    loose: bool = False
    """Whether these are files that someone saved, which may hold nothing from before the trouble."""

    @property
    def sets_window(self) -> bool:
        """Whether its own data says which time the incident covers. A cluster's objects show only one moment."""
        return bool(self.metrics or self.incident.export or (self.records and self.kubernetes is None))

    @property
    def has_alert(self) -> bool:
        """Whether an alert, a ticket or a watcher says what the bundle is about, and not just a question."""
        export = self.incident.export
        return export.signal.kind is not SignalKind.QUESTION if export else self.incident.alert is not None

    @cached_property
    def window(self) -> Window:
        times = [moment for moment in (self.incident.start, self.incident.time) if moment is not None]
        if self.kubernetes is not None and not times and not self.metrics:
            times.append(self.kubernetes.now())
        if self.metrics:
            times += [self.metrics.times[0], self.metrics.times[-1]]
        for name, table in self.records.items():
            if not name.startswith("baseline/"):
                times += times_of(table)
        end = max(times, default=self.changes[-1].time if self.changes else self.saved or time.time())
        return Window(start=min(times) if len(set(times)) > 1 else max(end - HOUR, 0), end=end)

    @property
    def signal(self) -> Signal:
        """The bundle's signal. It leaves out the bundle's path, since a folder's name can give the answer away."""
        incident = self.incident
        if incident.export:
            return incident.export.signal.model_copy(update={"start": incident.start, "end": None})
        alert = incident.alert
        labels = {"namespace": incident.namespace, "component": alert and alert.component}
        question = "" if alert else incident.title or ""
        return Signal(
            kind=SignalKind.QUESTION if question else SignalKind.ANOMALY,
            text=question,
            title=incident.title or (f"{alert.component} {alert.metric}".strip() if alert else self.title),
            time=incident.time or self.window.end,
            start=incident.start,
            labels={name: value for name, value in labels.items() if value},
        )


def read_bundle(*given: Path | Upload, most_bytes: int = ARCHIVE_BYTES) -> Bundle:
    """Read files, folders and archives as one incident. If none of it can be read, `InputError` says why."""
    reading = read_files(files_of(given, most_bytes), given)
    read, cluster = reading.contents, reading.cluster
    every = [contents for _, contents in read]
    incident = next((contents.incident for contents in every if contents.incident), Incident())
    metrics, columns, unexplained = merging.metrics_of(every)
    records = merging.records_of(read)
    if cluster is not None:
        taken, printouts = incident.time, [contents.printout for contents in every if contents.printout]
        if printouts:
            from rootcall.packs.bundle.kubectl.joining import join, question_about

            ends = [window.end for contents in every if (window := contents.window)]
            printed = join(cluster, printouts, taken or max(ends, default=None))
            taken = taken or printed
            if len(printouts) == len(every):
                incident = Incident(title=question_about(cluster))
        if not any(file.own_name == "k8s.json" for file, _ in read):
            from rootcall.packs.bundle.formats.clusters import add_jobs

            add_jobs(cluster)
        logs = records.get("logs.jsonl")
        # A dump's own logs reach triage only through the cluster, so others must not take their place.
        cluster.attach(taken, logs.rows if isinstance(logs, Logs) and not cluster.log_count else ())
        if cluster.log_count:
            from rootcall.packs.bundle.formats.logs import with_own_times

            cluster.dated = partial(with_own_times, written=cluster.now())
    changes = [contents.changes for contents in every if contents.changes]
    too_little = merging.too_little(read, metrics, unexplained, records)
    blind_spots = [*reading.losses, *too_little, *(spot for contents in every for spot in contents.blind_spots)]
    loose = not merging.is_bundle(read) and not any(contents.incident for contents in every)
    return Bundle(
        incident=incident,
        metrics=metrics,
        columns=columns,
        edges=[edge for contents in every for edge in contents.edges],
        outside=[host for contents in every for host in contents.outside],
        records=records,
        recorded=[evidence for contents in every for evidence in contents.recorded],
        kubernetes=cluster,
        changes=changes[0] if len(changes) == 1 else with_previous(record for own in changes for record in own),
        alert=next((contents.alert for contents in every if contents.alert), None),
        files=reading.files,
        unexplained=unexplained,
        blind_spots=[*blind_spots, *merging.apart_in_time(read)],
        partial=bool(reading.losses) or any(contents.partial for contents in every),
        scant=bool(too_little),
        title=_title(read) if loose else UNTITLED,
        saved=min(max(file.modified for file, _ in read), time.time()) if loose else None,
        loose=loose,
    )


def _title(read: merging.Read) -> str:
    """Return the names of the files, if each was given itself. A folder's or an archive's name is never shown."""
    if not all(file.named and file.name != STANDARD_INPUT for file, _ in read):
        return UNTITLED
    names = dict.fromkeys(PurePosixPath(file.name.partition(", command ")[0]).name for file, _ in read)
    return redacted(listed(sorted(names), MOST_IN_TITLE))

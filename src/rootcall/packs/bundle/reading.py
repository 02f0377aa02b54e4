"""Reads a whole bundle, so that a mistake in it is reported before a case is opened."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rootcall.packs.bundle.folder import LIMITS, Files, files_of
from rootcall.packs.bundle.incident import FORMAT, Column, Incident
from rootcall.packs.bundle.metrics_csv import read_metrics
from rootcall.packs.bundle.records import json_lines, read_change_records, read_logs, read_spans
from rootcall.plugin import Evidence, InputError, LogLine, Logs, SeriesTable, Signal, SignalKind, Span, Spans, Window
from rootcall.sdk.changes import ChangeRecord
from rootcall.sdk.evidence import Data
from rootcall.sdk.settings import validated
from rootcall.sdk.text import decoded, parsed_json
from rootcall.sdk.times import HOUR

if TYPE_CHECKING:
    from rootcall.packs.kubernetes.recording import Recording

_DUMP_ENDINGS = (".json", ".yaml", ".yml", ".txt", ".log", ".dump")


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
                times += _times(table)
        end = max(times, default=self.changes[-1].time if self.changes else time.time())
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
            title=incident.title or (f"{alert.component} {alert.metric}".strip() if alert else "Recorded incident"),
            time=incident.time or self.window.end,
            start=incident.start,
            labels={name: value for name, value in labels.items() if value},
        )


def read_bundle(path: Path) -> Bundle:
    if _is_dump(path := path.expanduser()):
        from rootcall.packs.kubernetes.recording import read_dump

        return Bundle(Incident(), None, {}, [], {}, [], read_dump(path))
    files = files_of(path)
    described = _json(files, "incident.json", {})
    if isinstance(described, dict) and isinstance(described.get("format"), int) and described["format"] > FORMAT:
        raise InputError(f"{path} is in bundle format {described['format']}; upgrade rootcall to read it")
    readers: dict[str, Callable[[bytes, str], Logs | Spans]] = {"logs.jsonl": read_logs, "traces.csv": read_spans}
    bundle = Bundle(
        incident=validated(Incident, described, "incident.json"),
        metrics=read_metrics(files["metrics.csv"]()) if "metrics.csv" in files else None,
        columns=_columns(_json(files, "series.json", {})),
        edges=_edges(_json(files, "topology.json", [])),
        records={
            name: readers[kind](read(), name)
            for name, read in files.items()
            if (kind := name.removeprefix("baseline/")) in readers
        },
        recorded=_recorded(files["evidence.jsonl"]()) if "evidence.jsonl" in files else [],
        changes=read_change_records(files["changes.jsonl"](), "changes.jsonl") if "changes.jsonl" in files else (),
    )
    return _with_cluster(bundle, files["k8s.json"]()) if "k8s.json" in files else bundle


def _is_dump(path: Path) -> bool:
    """Whether this is what kubectl wrote, with no bundle around it."""
    if path.is_dir():
        return any((path / f"nodes.{ending}").is_file() for ending in ("json", "yaml"))
    name = path.name.lower().removesuffix(".gz")
    return str(path) == "-" or (
        path.is_file() and name.endswith(_DUMP_ENDINGS) and name not in LIMITS.keys() - {"k8s.json"}
    )


def _with_cluster(bundle: Bundle, data: bytes) -> Bundle:
    from rootcall.packs.kubernetes.recording import recording_of

    recording, logs = recording_of(data, "k8s.json"), bundle.records.get("logs.jsonl")
    recording.attach(bundle.incident.time, logs.rows if isinstance(logs, Logs) else ())
    return replace(bundle, kubernetes=recording)


def _json(files: Files, name: str, default: Any) -> Any:
    return parsed_json(decoded(files[name]()), name) if name in files else default


def _times(table: Logs | Spans) -> Iterable[float]:
    if isinstance(table, Spans):
        return [span.start for span in table.rows]
    return [line.time for line in table.rows if line.time is not None]


def _columns(described: Any) -> dict[str, Column]:
    if not isinstance(described, dict):
        raise InputError("series.json must be an object with a key for each column")
    return {name.strip(): validated(Column, column, f"series.json, {name[:60]}") for name, column in described.items()}


def _edges(pairs: Any) -> list[tuple[str, str]]:
    if not isinstance(pairs, list):
        raise InputError('topology.json must be a list of pairs, like [["frontend", "checkout"]]')
    for number, pair in enumerate(pairs, 1):
        if not (isinstance(pair, list) and len(pair) == 2 and all(isinstance(name, str) for name in pair)):
            raise InputError(f'topology.json: item {number} is not a pair of names, like ["frontend", "checkout"]')
    return [(caller.strip(), callee.strip()) for caller, callee in pairs]


def _recorded(data: bytes) -> list[Evidence]:
    found = []
    for where, record in json_lines(data, "evidence.jsonl"):
        try:
            found.append(Evidence.restored(record, from_plain(record["shape"], record["data"])))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{where} is not evidence as `rootcall export` writes it") from None
    return found


def from_plain(shape: str, value: Any) -> Data:
    match shape:
        case "series":
            times, series = np.array(value["times"], float), value["series"]
            values = np.array([item["values"] for item in series], float).reshape(len(series), len(times))
            return SeriesTable(times, [item["labels"] for item in series], values)
        case "logs":
            return Logs([LogLine(**row) for row in value])
        case "spans":
            return Spans([Span(**row) for row in value])
        case _:
            return value

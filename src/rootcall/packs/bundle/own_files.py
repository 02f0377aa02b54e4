"""Reads the files that a bundle has by name. docs/bundles.md has their formats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rootcall.packs.bundle.contents import Contents, counted, of_metrics, of_records
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.incident import FORMAT, Column, Incident
from rootcall.packs.bundle.metrics_csv import read_metrics
from rootcall.packs.bundle.records import json_lines, read_change_records, read_logs, read_spans
from rootcall.plugin import Evidence, InputError, LogLine, Logs, SeriesTable, Span, Spans
from rootcall.sdk.evidence import Data
from rootcall.sdk.settings import validated
from rootcall.sdk.text import decoded, parsed_json

_DATA_KEYS = {"data", "items", "resourceSpans", "batches", "alerts", "apiVersion"}


def _json(file: File) -> Any:
    return parsed_json(decoded(file.data), file.name)


def _incident(file: File) -> Contents:
    described = _json(file)
    if isinstance(described, dict) and isinstance(described.get("format"), int) and described["format"] > FORMAT:
        raise InputError(f"{file.name} is in bundle format {described['format']}; upgrade rootcall to read it")
    incident = validated(Incident, described, file.name)
    if not incident.model_fields_set and _DATA_KEYS.intersection(described):
        raise InputError(f"{file.name} has none of the keys start, time, title and alert")
    return Contents("incident", incident=incident)


def _columns(file: File) -> Contents:
    if not isinstance(described := _json(file), dict):
        raise InputError(f"{file.name} must be an object with a key for each column")
    columns = {name.strip(): validated(Column, said, f"{file.name}, {name[:60]}") for name, said in described.items()}
    return Contents("what series measure", counted(len(columns), "series"), columns=columns)


def topology(file: File) -> Contents:
    if not isinstance(pairs := _json(file), list):
        raise InputError(f'{file.name} must be a list of pairs, like [["frontend", "checkout"]]')
    for number, pair in enumerate(pairs, 1):
        if not is_edge(pair):
            raise InputError(f'{file.name}: item {number} is not a pair of names, like ["frontend", "checkout"]')
    edges = [(caller.strip(), callee.strip()) for caller, callee in pairs]
    return Contents("topology", counted(len(edges), "call"), edges=edges)


def is_edge(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and all(isinstance(name, str) for name in pair)


def changes(file: File) -> Contents:
    records = read_change_records(file.data, file.name)
    return Contents("changes", counted(len(records), "change", (own.component for own in records)), changes=records)


def _cluster(file: File) -> Contents:
    from rootcall.packs.bundle.formats.clusters import of_recording
    from rootcall.packs.kubernetes.recording import recording_of

    return of_recording(recording_of(file.data, file.name))


def _recorded(file: File) -> Contents:
    found = []
    for where, record in json_lines(file.data, file.name):
        try:
            found.append(Evidence.restored(record, from_plain(record["shape"], record["data"])))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{where} is not evidence as `rootcall export` writes it") from None
    return Contents("evidence", counted(len(found), "recorded call"), recorded=found)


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


READERS: dict[str, Callable[[File], Contents]] = {
    "incident.json": _incident,
    "series.json": _columns,
    "topology.json": topology,
    "changes.jsonl": changes,
    "metrics.csv": lambda file: of_metrics(read_metrics(file.data, file.name)),
    "logs.jsonl": lambda file: of_records("log", read_logs(file.data, file.name)),
    "traces.csv": lambda file: of_records("traces", read_spans(file.data, file.name)),
    "k8s.json": _cluster,
    "evidence.jsonl": _recorded,
}

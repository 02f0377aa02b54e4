"""Writes a bundle. What it is given has been through the gateway, so it is already redacted."""

import csv
import gzip
import io
import json
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rootcall.packs.bundle.incident import FORMAT, Export, RuleSeries
from rootcall.packs.bundle.records import SPAN_COLUMNS
from rootcall.plugin import AlertSeries, Evidence, InputError, Metric, Signal, Telemetry
from rootcall.sdk.changes import TOOLS
from rootcall.sdk.errors import RootcallError
from rootcall.sdk.evidence import plain, shape_of
from rootcall.sdk.metrics import Floats, gaps_as_none
from rootcall.sdk.times import exact_iso

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def bundle_files(
    signal: Signal, telemetry: Telemetry, ledger: Mapping[str, Evidence], times: Floats, values: Floats
) -> dict[str, bytes]:
    """Return a bundle's files by name. `values` has a row for each of the telemetry's metrics, at `times`."""
    telemetry, recorded = _without_recorded_changes(telemetry, ledger)
    records = {
        "logs.jsonl": telemetry.logs,
        "traces.csv": telemetry.spans,
        "baseline/logs.jsonl": telemetry.baseline_logs,
        "baseline/traces.csv": telemetry.baseline_spans,
    }
    export = Export(
        signal=signal,
        files={key: name for name, keys in records.items() for key in keys},
        alerts=tuple(_rule_series(alert, ledger) for alert in telemetry.alerts),
        **{name: getattr(telemetry, name) for name in Export.model_fields if name not in ("signal", "alerts", "files")},
    )
    incident = {"format": FORMAT, "title": signal.title, "time": exact_iso(signal.time)}
    if signal.start is not None:
        incident["start"] = exact_iso(signal.start)
    texts = {
        "incident.json": json.dumps(incident | {"export": export.model_dump(mode="json")}),
        "topology.json": json.dumps(sorted(set(telemetry.edges))),
    }
    if recorded:
        texts["changes.jsonl"] = "".join(f"{row}\n" for row in recorded)
    if telemetry.metrics:
        headings = _headings(telemetry.metrics)
        rows = ([time, *gaps_as_none(row)] for time, row in zip(times.tolist(), values.T, strict=True))
        texts["metrics.csv.gz"] = csv_text(["time", *headings], rows)
        texts["series.json"] = json.dumps(dict(zip(headings, map(_column, telemetry.metrics), strict=True)), indent=0)
    for folder, logs, spans in (
        ("", telemetry.logs, telemetry.spans),
        ("baseline/", telemetry.baseline_logs, telemetry.baseline_spans),
    ):
        if logs:
            texts[f"{folder}logs.jsonl.gz"] = _json_lines(line for key in logs for line in plain(ledger[key].data))
        if spans:
            cells = (
                [*span[:5], round(span.start * 1e6), round(span.duration * 1e6), int(span.error)]
                for key in spans
                for span in ledger[key].data.rows
            )
            texts[f"{folder}traces.csv.gz"] = csv_text([*SPAN_COLUMNS, "error"], cells)
    # Logs and spans are large and are already above; so is whatever came from another bundle's files.
    kept = [
        evidence
        for evidence in ledger.values()
        if evidence.id not in export.files and not evidence.tool.startswith("bundle_")
    ]
    if kept := [evidence for evidence in kept if evidence.tool != "triage"]:
        calls = (
            evidence.header() | {"shape": shape_of(evidence.data), "data": plain(evidence.data)} for evidence in kept
        )
        texts["evidence.jsonl.gz"] = _json_lines(calls)
    return {
        name: gzip.compress(text.encode(), 6, mtime=0) if name.endswith(".gz") else text.encode()
        for name, text in texts.items()
    }


def save(files: Mapping[str, bytes], path: Path) -> None:
    """Write a `.zip`, a `.tar.gz` or a folder, by the path's ending. Nothing is overwritten."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists; choose another path")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as zipped:
                for name, data in files.items():
                    zipped.writestr(name, data)
        elif path.name.lower().endswith((".tar.gz", ".tgz")):
            with tarfile.open(path, "x:gz") as tarred:
                for name, data in files.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    tarred.addfile(member, io.BytesIO(data))
        else:
            for name, data in files.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                (path / name).write_bytes(data)
    except OSError as error:
        raise RootcallError(f"cannot write {path}: {error.strerror}") from None


def _without_recorded_changes(telemetry: Telemetry, ledger: Mapping[str, Evidence]) -> tuple[Telemetry, list[str]]:
    """Take out the changes that belong in `changes.jsonl`, and return its lines. Each quotes its whole record."""
    seen, lines = [], []
    for change in telemetry.changes:
        cited = (citation for citation in change.observation.citations if citation.evidence in ledger)
        if quotes := [citation.quote for citation in cited if ledger[citation.evidence].tool in TOOLS]:
            lines += quotes
        else:
            seen.append(change)
    return replace(telemetry, changes=tuple(seen)), lines


def _rule_series(alert: AlertSeries, ledger: Mapping[str, Evidence]) -> RuleSeries:
    metric = alert.metric
    table = ledger[metric.evidence].data
    return RuleSeries(
        **{name: getattr(metric, name) for name in ("component", "name", "kind", "unit", "peer", "part")},
        **{name: value for name, value in vars(alert).items() if name != "metric"},
        labels=dict(table.labels[metric.row]),
        times=tuple(table.times.tolist()),
        values=tuple(gaps_as_none(table.values[metric.row])),
    )


def _headings(metrics: Sequence[Metric]) -> list[str]:
    seen: Counter[str] = Counter()
    headings = []
    for metric in metrics:
        heading = f"{metric.component}::{metric.name}" + (f" to {metric.peer}" if metric.peer else "")
        heading = " ".join(f"{heading} {metric.part or ''}".split())
        seen[heading] += 1
        headings.append(heading if seen[heading] == 1 else f"{heading} #{seen[heading]}")
    return headings


def _column(metric: Metric) -> dict[str, Any]:
    return {"name": metric.name, "kind": metric.kind, "unit": metric.unit, "peer": metric.peer, "part": metric.part}


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Format CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row)
    return text.getvalue()


def _json_lines(records: Iterable[Any]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)

"""Reads `logs.jsonl`, `changes.jsonl` and `traces.csv`."""

import json
import math
from collections.abc import Iterator
from typing import Any, TypeVar

from rootcall.packs.bundle.sheet import sheet_of
from rootcall.plugin import InputError, LogLine, Logs, Span, Spans
from rootcall.sdk.changes import ChangeRecord, with_previous
from rootcall.sdk.settings import validated
from rootcall.sdk.text import decoded, lower_keys, one_spelling, parsed_json
from rootcall.sdk.times import LATEST, from_epoch, parse_time

MAX_RECORDS = 2_000_000
SPAN_COLUMNS = ("trace_id", "span_id", "parent_id", "service", "operation", "start_us", "duration_us")
_OPTIONAL = ("trace_id", "span_id", "level", "pod", "container", "previous")
_FINE = frozenset(("", "0", "0.0", "false", "no", "n", "ok", "unset", "null", "none", "n/a", "-"))


Row = TypeVar("Row", LogLine, Span)


def json_lines(data: bytes, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the position, in words, and each object of a JSON Lines file or a JSON array."""
    text = decoded(data)
    if text.count("\n") > MAX_RECORDS:
        raise InputError(f"{name} holds more than the limit of {MAX_RECORDS:,} lines")
    if text.lstrip().startswith("["):
        for number, item in enumerate(parsed_json(text, name), 1):
            yield (where := f"{name}, item {number}"), lower_keys(item, where)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield (where := f"{name}, line {number}"), lower_keys(parsed_json(line, where), where)


def read_logs(data: bytes, name: str) -> Logs:
    rows = []
    for where, record in json_lines(data, name):
        if missing := [key for key in ("service", "message") if record.get(key) is None]:
            raise InputError(f"{where}: '{missing[0]}' is required")
        message = record["message"] if isinstance(record["message"], str) else json.dumps(record["message"])
        service, time = str(record["service"]).strip(), _time(record.get("time"), where)
        trace, span, level, pod, container, previous = (str(record.get(key) or "").strip() for key in _OPTIONAL)
        rows.append(
            LogLine(time, service, message, trace.lower(), span.lower(), level, pod, container, _is_set(previous))
        )
    return logs_in_order(rows)


def read_change_records(data: bytes, name: str) -> list[ChangeRecord]:
    return with_previous(validated(ChangeRecord, record, where) for where, record in json_lines(data, name))


def _is_set(flag: str) -> bool:
    return flag.lower() not in _FINE


def _unify_services(rows: list[Row]) -> list[Row]:
    spellings = one_spelling(row.service for row in rows)
    return [
        row if spellings[row.service] == row.service else row._replace(service=spellings[row.service]) for row in rows
    ]


def _time(value: Any, where: str) -> float | None:
    if value is None or value == "":
        return None
    if type(value) in (int, float) and 0 <= value < 1e19:
        return from_epoch(value)
    try:
        return parse_time(value)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def logs_in_order(rows: list[LogLine]) -> Logs:
    """Sort lines by time. A line with no time stays behind the one before it."""
    rows, keys, latest = _unify_services(rows), [], 0.0
    for row in rows:
        keys.append(latest := latest if row.time is None else row.time)
    return Logs([rows[at] for at in sorted(range(len(rows)), key=keys.__getitem__)])


def read_spans(data: bytes, name: str) -> Spans:
    sheet = sheet_of(data, name, is_span_header, ", ".join(SPAN_COLUMNS))
    headings = [_key(heading) for heading in sheet.header]
    columns = [headings.index(heading) for heading in SPAN_COLUMNS]
    failed = headings.index("error") if "error" in headings else None
    spans: list[Span] = []
    for line, cells in sheet.rows:
        trace, span, parent, service, operation, *timing = (
            cells[column].strip().removeprefix("'") for column in columns
        )
        start, duration = (
            (float(cell) if cell.isascii() and cell.isdigit() else sheet.number(cell, line, heading)) / 1e6
            for cell, heading in zip(timing, SPAN_COLUMNS[5:], strict=True)
        )
        if not (trace and span and service and 0 <= start <= LATEST and 0 <= duration < math.inf):
            raise InputError(
                f"{name}, line {line}: a span needs its ids, a service, and start_us and duration_us in µs"
            )
        if len(spans) >= MAX_RECORDS:
            raise InputError(f"{name} holds more than the limit of {MAX_RECORDS:,} spans")
        error = failed is not None and _is_set(cells[failed].strip())
        trace, span, parent = trace.lower(), span.lower(), parent.lower()
        spans.append(Span(trace, span, parent, service, operation, start, duration, error))
    return spans_in_order(spans)


def spans_in_order(spans: list[Span]) -> Spans:
    """Sort spans by their start, each once."""
    distinct = _unify_services(list({(span.trace_id, span.span_id): span for span in spans}.values()))
    return Spans(sorted(distinct, key=lambda span: (span.start, span.trace_id, span.span_id)))


def is_span_header(cells: list[str]) -> bool:
    return set(SPAN_COLUMNS) <= set(map(_key, cells))


def _key(heading: str) -> str:
    return "_".join(heading.lower().split())

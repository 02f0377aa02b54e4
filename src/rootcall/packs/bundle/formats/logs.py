"""Reads a log as it was saved: a program's own file, `kubectl logs`, or an export from a store of logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rootcall.packs.bundle.contents import Contents, of_records
from rootcall.packs.bundle.folder import STANDARD_INPUT, File
from rootcall.packs.bundle.formats.documents import documents
from rootcall.packs.bundle.formats.panels import MESSAGE_HEADINGS, clock_of, sheet_in
from rootcall.packs.bundle.records import MAX_RECORDS, logs_in_order
from rootcall.packs.files.dialects import with_usual_names
from rootcall.packs.files.journal import with_units
from rootcall.packs.files.lines import TIME, LineReader
from rootcall.packs.files.log_files import SYSTEM_LOGS, slow_queries, writers_of
from rootcall.packs.files.sampling import thinned
from rootcall.plugin import InputError, LogLine, Logs
from rootcall.sdk.errors import understood
from rootcall.sdk.feeds.fields import LEVEL, MESSAGE, first, flattened
from rootcall.sdk.logs import Level, record_of, signature_of
from rootcall.sdk.signals import workload_of
from rootcall.sdk.text import decoded
from rootcall.sdk.times import from_epoch

if TYPE_CHECKING:
    from rootcall.packs.kubernetes.objects import Resource

MOST_KEPT = 100_000  # lines of one file; with more, its commonest patterns are thinned
SAMPLE = 400  # lines from each end, by which a text is judged to be a log
LEAST_SHARE = 0.2  # of those that are not indented, which must have a time or a level

_PREFIX = re.compile(r"[\s\ufeff]{0,4}(?:\x1b\[[0-9;]*m)?\[pod/([\w.-]+)/([\w.-]+)\][ \xa0]?")
_CHATTER = re.compile(r'Defaulted container "|Found \d+ pods, using |-- (?:Logs|Journal) begins? at ')
_LOG_NAME = re.compile(r"(?i)(?:^|[^a-z])(?:logs?|out|err|std(?:out|err))(?:[^a-z]|$)")
_NOT_LOGS = (".md", ".rst", ".html", ".py", ".sh", ".go", ".js", ".java", ".sql", ".toml", ".conf", ".yaml", ".yml")
_CLOCK = re.compile(r"\[?\d\d:\d\d:\d\d")
_ENDING = re.compile(r"\.[A-Z]{2,6}\b")
_PREVIOUS = re.compile(r"[-_.](?:previous|prev)(?=[-_.]|$)|^(?:previous|prev)(?=\.|$)")
_AROUND_NAME = re.compile(
    r"(?i)^(?:(?:kubectl|pod|explore)[-_])?logs?[-_](?:from-.*-in-)?|[-_ ]\d{4}-\d\d-\d\d.*(?=\.)|\.[ct]sv$"
)
_NAMELESS = re.compile(
    rf"(?i)|\.+|{STANDARD_INPUT}|pod|kubectl|errors?|logs?|output|app|tmp|downloads|desktop|documents|fd|dev"
)
_WORD = re.compile(r"(?<![^\W\d_])(?![KMGT]iB|req/|ops/|NaN)[^\W\d_]{3}")
_STATUS = ("status", "status_code", "response_code")


@dataclass(frozen=True)
class Writer:
    service: str
    pod: str = ""
    previous: bool = False
    container: str = ""


def writers(files: Sequence[File], pods: Sequence["Resource"]) -> list[Writer]:
    """Return whose log each file is.

    One whose name says nothing is that of the only workload or, if it is of a previous run, of the only one that has
    restarted. One that is named after a container of only one workload is that container's.
    """
    workloads = sorted({workload_of(pod.name) for pod in pods})
    runs = ((pod, status) for pod in pods for status in pod.each("status.containerStatuses"))
    restarted = sorted({workload_of(pod.name) for pod, status in runs if status.count("restartCount")})
    holders: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        for spec in (*pod.each("spec.initContainers"), *pod.each("spec.containers")):
            holders[spec.text("name")].add(workload_of(pod.name))
    names = (_ENDING.sub(lambda found: found[0].lower(), _PREVIOUS.sub("", file.path.name)) for file in files)
    paths = [
        Path(file.path.parent, _AROUND_NAME.sub("", name) or "log") for file, name in zip(files, names, strict=True)
    ]
    known, found = writers_of(paths), []
    for file, path in zip(files, paths, strict=True):
        service, instance = known[path]
        for name in (*re.split(r"[_.]", service), path.parent.name):
            if (workload := workload_of(name)) != name and (
                workload in workloads or not name.rpartition("-")[2].isdigit()
            ):
                service, instance = workload, name
                break
        is_folders = service not in path.name
        previous, container = bool(_PREVIOUS.search(file.path.name)), ""
        likely = restarted if previous and len(workloads) > 1 else workloads
        if len(likely) == 1 and (_NAMELESS.fullmatch(service) or (is_folders and not instance and file.named)):
            service = likely[0]
        elif service not in workloads and len(holders[service]) == 1:
            service, container = min(holders[service]), service
        elif _NAMELESS.fullmatch(service):
            service = path.name.partition(".")[0] or "log"
        found.append(Writer(service, instance, previous, container))
    return found


def read_log(file: File, writer: Writer) -> Contents:
    text = decoded(file.data)
    if text.count("\n") > MAX_RECORDS:
        raise InputError(f"{file.name} holds more than the limit of {MAX_RECORDS:,} lines")
    reader = LineReader(writer.service, file.modified, UTC, tagged=writer.service in SYSTEM_LOGS, instance=writer.pod)
    lines = slow_queries(text, reader) or _exported(file, text, reader) or _table(file, text, reader)
    lines = lines or _written(file, text.split("\n"), reader)
    if writer.previous or writer.container:
        lines = [
            line._replace(previous=writer.previous, container=line.container or writer.container) for line in lines
        ]
    logs = logs_in_order(lines)
    undated = "none has a date" if any(_CLOCK.match(line.message) for line in lines[:SAMPLE]) else "none has a time"
    notes = [undated] if all(line.time is None for line in lines) else []
    if len(logs) <= MOST_KEPT or not (sample := thinned(logs.rows, MOST_KEPT)):
        return of_records("log", logs, *notes)
    contents = of_records("log", logs, f"its commonest lines are thinned to leave {MOST_KEPT:,}")
    lost = [] if sample[1] else [f"{file.name} has too many errors for all of them to be read."]
    return replace(contents, records=Logs(sample[0]), blind_spots=lost, partial=bool(lost))


def _written(file: File, texts: list[str], reader: LineReader) -> list[LogLine]:
    """Read a log a line at a time. With `kubectl logs --prefix`, each container's lines are read apart."""
    streams: dict[tuple[str, str], list[str]] = defaultdict(list)
    stream = ("", "")
    for number, text in enumerate(texts):
        if prefix := _PREFIX.match(text):
            stream, text = (prefix[1], prefix[2]), text[prefix.end() :]
        if text.strip() and not (text.startswith("```") or (number < 3 and _CHATTER.match(text))):
            streams[stream].append(text)
    if not any(pod for pod, _ in streams):
        _require_log(file, streams[stream], reader)
    lines: list[LogLine] = []
    for (pod, container), own in streams.items():
        if pod:
            found = _entries(own, replace(reader, service=workload_of(pod), instance=pod))
            lines += (line._replace(container=container) for line in found)
        else:
            lines += _entries(own, reader)
    return lines


def _entries(texts: list[str], reader: LineReader) -> list[LogLine]:
    """Return every line's entry. Those before the first time are given that time."""
    start, dated = next(((at, line) for at, line in enumerate(map(reader.line, texts)) if line), (len(texts), None))
    opening = (reader.undated(text)._replace(time=dated and dated.time) for text in texts[:start])
    return with_units([*opening, *reader.entries(texts[start:])])


def with_own_times(lines: list[LogLine], written: float) -> list[LogLine]:
    """Date a log that has no times by those in its lines' text, if enough have one. The rest take the one before."""
    if any(line.time is not None for line in lines):
        return lines
    reader = LineReader("", written, UTC)
    times = [(own := reader.line(line.message)) and own.time for line in lines]
    starts = sum(not line.message[:1].isspace() for line in lines)
    if not (found := [time for time in times if time]) or len(found) < LEAST_SHARE * starts:
        return lines
    filled = islice(accumulate(times, lambda before, time: time or before, initial=found[0]), 1, None)
    return [line._replace(time=time) for line, time in zip(lines, filled, strict=True)]


def _require_log(file: File, texts: list[str], reader: LineReader) -> None:
    """Refuse notes, settings and bare numbers, which would pass for a log in which nothing went wrong."""
    ends = texts if len(texts) <= 2 * SAMPLE else [*texts[:SAMPLE], *texts[-SAMPLE:]]
    sample = [text for text in ends if not text[0].isspace()] or ends
    if not sample:
        raise file.unknown("empty")
    dated = [line for line in map(reader.line, sample) if line]
    if len(dated) > len(sample) / 2 and not any(_WORD.search(line.message) for line in dated):
        raise InputError(f"{file.name} has times and numbers, but no header row that names its columns")
    if file.path.suffix.lower() not in _NOT_LOGS or file.named:
        if len(dated) >= LEAST_SHARE * len(sample) or _LOG_NAME.search(file.path.name):
            return
        records = [record_of(reader.undated(text)) for text in sample]
        if sum(record.stated for record in records) >= LEAST_SHARE * len(sample):
            return
        complaints = (record for record in records if record.level >= Level.ERROR or signature_of(record.text))
        if file.named and file.path.suffix.lower() not in _NOT_LOGS and any(complaints):
            return
    raise file.unknown("text in no known format: its lines have neither the times nor the levels of a log")


def _table(file: File, text: str, reader: LineReader) -> list[LogLine] | None:
    """Read a CSV of log lines, as Grafana, CloudWatch and Datadog export them."""
    if not (sheet := sheet_in(file, text)):
        return None
    headings, clock, rows = [heading.lower() for heading in sheet.header], clock_of(sheet), list(sheet.rows)
    if not rows:
        raise InputError(f"{file.name} has a header and no rows")
    message = next((heading for heading in MESSAGE_HEADINGS if heading in headings), "")
    times = sheet.times([(line, row[clock]) for line, row in rows])
    records = (dict(zip(headings, row, strict=True)) for _, row in rows)
    return [
        _line(reader, record | {"message": record.get(message, "")}, time)
        for record, time in zip(records, times, strict=True)
    ]


def _line(reader: LineReader, record: dict[str, Any], time: float | None = None) -> LogLine:
    line = None
    with suppress(InputError):  # one time that cannot be read must not cost the whole log
        line = reader.record(record, reader.service, time)
    line = line or reader.record(record, reader.service, 0.0)
    assert line is not None
    if line.service == reader.service and line.message.startswith("{"):  # the program's own record, as it was stored
        line = line._replace(service=reader.undated(line.message).service)
    pod = line.pod or reader.instance
    service = workload_of(line.pod) if line.pod and line.service == reader.service else line.service
    return line._replace(time=line.time or None, service=service, pod=pod)


def _exported(file: File, text: str, reader: LineReader) -> list[LogLine] | None:
    """Read JSON that is not simply a record on each line: an array, indented records, or a store's reply."""
    text = text.strip()
    if not re.match(r'\{\s*["}]|\[\s*(?:[\[{"]|\]$)|null$', text):
        return None
    rest = documents(text, file.name)
    try:
        opening = next(rest)
    except InputError:
        return None
    with understood(f"{file.name}, an export of logs,", InputError):
        if not any(map(_is_record, islice(_records(opening), SAMPLE))):
            raise file.unknown("JSON in no known format" if opening else "empty")
        if (
            isinstance(opening, dict)
            and next(_records(opening)) is opening
            and text.partition("\n")[0].rstrip(" ,").endswith("}")
        ):
            return None
        records = (record for document in chain([opening], rest) for record in _records(document))
        lines = [_line(reader, record) for record in islice(records, MAX_RECORDS + 1)]
    if len(lines) > MAX_RECORDS:
        raise InputError(f"{file.name} holds more than the limit of {MAX_RECORDS:,} lines")
    return lines


def _is_record(record: dict[str, Any]) -> bool:
    flat = with_usual_names(flattened(record))
    is_request = first(flat, _STATUS).isdecimal() and len(flat) > 3
    parts = sum(bool(first(flat, names)) for names in (MESSAGE, LEVEL, TIME))
    return parts >= 2 or bool(first(flat, ("msg", "log"))) or is_request or "downstreamstatus" in flat


def _records(document: Any) -> Iterator[dict[str, Any]]:
    """Yield the records in a document, which may itself be one."""
    if isinstance(document, list):
        yield from (_unwrapped(item) for item in document if isinstance(item, dict))
    elif not isinstance(document, dict):
        return
    elif isinstance(data := document.get("data"), dict) and data.get("resultType") == "streams":
        for stream in data["result"]:
            yield from (stream["stream"] | {"time": time, "message": line} for time, line, *_ in stream["values"])
    elif "resourceLogs" in document:
        yield from (record for batch in document["resourceLogs"] for record in _otlp(batch))
    elif isinstance(hits := document.get("hits"), dict):
        yield from (hit["_source"] for hit in hits["hits"])
    elif isinstance(document.get("events"), list) and not _is_record(document):
        yield from _records(document["events"])
    else:
        yield document


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """Open a line as Grafana's Explore downloads it."""
    is_wrapped = "line" in item and isinstance(item.get("fields"), dict)
    return item["fields"] | {"time": item.get("timestamp"), "message": item["line"]} if is_wrapped else item


def _otlp(batch: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    def attributes(holder: Mapping[str, Any]) -> dict[str, Any]:
        return {one["key"]: next(iter(one.get("value", {}).values()), None) for one in holder.get("attributes", ())}

    shared = attributes(batch.get("resource", {}))
    for record in (record for scope in batch.get("scopeLogs", ()) for record in scope.get("logRecords", ())):
        time = int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0)
        own = {"time": from_epoch(time), "level": record.get("severityText"), "trace_id": record.get("traceId")}
        yield shared | attributes(record) | own | {"message": next(iter(record.get("body", {}).values()), "")}

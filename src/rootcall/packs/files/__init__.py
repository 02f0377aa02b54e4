"""Local files that may still be growing: logs as programs write them, and spans in a bundle's format."""

import asyncio
import glob
import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from rootcall.packs.bundle.folder import LARGE_FILE_BYTES
from rootcall.packs.bundle.records import read_spans
from rootcall.packs.files.lines import LineReader
from rootcall.packs.files.log_files import (
    SYSTEM_LOGS,
    BannerError,
    is_archive,
    lines_in,
    service_of,
    undated,
    writers_of,
)
from rootcall.packs.files.sampling import thinned
from rootcall.plugin import (
    BackendError,
    InputError,
    LogLine,
    Pack,
    Reader,
    Result,
    Scope,
    Span,
    Spans,
    Status,
    Telemetry,
    Window,
    tool,
)
from rootcall.sdk.feeds.fields import FieldNames
from rootcall.sdk.feeds.logs import TOO_MANY_ERRORS, Floor, log_result, sample_note
from rootcall.sdk.feeds.paging import Batch
from rootcall.sdk.feeds.reads import blind_spots_of
from rootcall.sdk.files import read_file
from rootcall.sdk.settings import Names, Strict, validated
from rootcall.sdk.text import listed, one_spelling, plural
from rootcall.sdk.times import DAY, MINUTE, iso

HALF_A_YEAR = 182 * DAY  # a line that gives no year is taken to be no further than this from the window
ZONE_ERROR = 20 * MINUTE  # more than clocks drift, and less than zones differ


class Settings(Strict):
    logs: Names = ()
    """The log files to read, as paths, folders or glob patterns. They may be gzipped."""
    traces: Names = ()
    """Files of spans in a bundle's format, as paths, folders or glob patterns."""
    timezone: ZoneInfo | None = None
    """The time zone of log times that name none. By default, text is in this machine's time and JSON in UTC."""
    field_names: FieldNames = Field(FieldNames(), alias="fields")
    """The names of the fields in your JSON logs, which are tried before the usual ones."""
    max_lines: int = Field(100_000, ge=100)
    """The most log lines to keep for a case. With more, the commonest patterns are thinned and rare ones kept whole."""


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.files")

    def file_logs(window: Window) -> Result:
        """The configured log files' lines in the case's window."""
        found, banners = _lines(settings, window)
        limit = settings.max_lines
        kept, whole = (len(found.items) > limit and thinned(found.items, limit)) or (found.items, True)
        result = asyncio.run(log_result(partial(_fetch, kept), window, limit, None))
        cut = result.cut if kept is found.items else sample_note(limit, all_errors=whole)
        notes = [cut, f"the few undated lines of {listed(banners)} were passed over" if banners else None]
        cut = "; ".join(filter(None, notes)) or None
        return replace(result, cut=cut, warnings=found.gaps + result.warnings + (() if whole else (TOO_MANY_ERRORS,)))

    def file_spans(window: Window) -> Result:
        """The configured trace files' spans, of traces that lie wholly in the case's window."""
        rows = [row for pattern in settings.traces for path in _paths(pattern) for row in _spans(path)]
        # A span is written when it ends, so a trace with no root yet is still under way.
        whole = {row.trace_id for row in rows if not row.parent_id and window.start <= row.start <= window.end}
        return Result(Spans(sorted((row for row in rows if row.trace_id in whole), key=lambda row: row.start)), window)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        telemetry = Telemetry()
        for field, patterns in (("logs", settings.logs), ("spans", settings.traces)):
            if patterns:
                found = await read(f"file_{field}")
                ids: dict[str, Any] = {field: (found.id,) if found.status is Status.OK else ()}
                # A quiet file is common enough that it is only noted.
                partly = found.failed or bool(found.warnings)
                telemetry += replace(blind_spots_of(f"{field} in files", [found]), partial=partly, **ids)
        return replace(telemetry, folders=await asyncio.to_thread(_folders, settings.logs))

    async def probe() -> str:
        logs, traces = await asyncio.to_thread(
            lambda: [
                [path for pattern in patterns for path in _paths(pattern)]
                for patterns in (settings.logs, settings.traces)
            ]
        )
        services = sorted(set(map(service_of, logs)))
        return plural(len(logs + traces), "file") + (f", with logs of {listed(services)}" if services else "")

    tools = [tool(file_logs, for_model=False), tool(file_spans, for_model=False)]
    return Pack(name="files", tools=tools, feed=feed, queryable=False, probe=probe)


def logged_window(raw: Mapping[str, Any]) -> Window | None:
    """Return the time from the log files' first line to their last, or None if no line can be read."""
    try:
        lines = _lines(validated(Settings, raw, "packs.files"), Window(start=0, end=time.time() + DAY))[0].items
    except BackendError:
        return None
    return Window(start=_time(lines[0]), end=_time(lines[-1])) if lines else None


def _paths(pattern: str) -> list[Path]:
    """Return the files that a pattern matches. A folder stands for the files in it."""
    given = Path(pattern).expanduser()
    named = given.iterdir() if given.is_dir() else [given] if given.is_file() else ()
    found = named or map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207 - the pattern may be absolute
    if not (paths := sorted(path for path in found if path.is_file())):
        raise BackendError(f"no file matches {pattern}")
    return paths


def _folders(patterns: Sequence[str]) -> dict[str, str]:
    paths: list[Path] = []
    for pattern in patterns:
        with suppress(BackendError, OSError):  # reading the logs has reported it
            paths += _paths(pattern)
    return {service: path.parent.name for path, (service, _) in writers_of(paths).items()}


def _lines(settings: Settings, window: Window) -> tuple[Batch[LogLine], list[str]]:
    """Return the window's lines, and the files that hold only a banner. An unreadable file is reported as a gap."""
    banners: list[str] = []
    lines: list[LogLine] = []
    gaps: list[str] = []
    paths: list[Path] = []
    for pattern in settings.logs:
        try:
            paths += _paths(pattern)
        except (BackendError, OSError) as error:
            gaps.append(str(error))
    for path, (service, instance) in writers_of(list(dict.fromkeys(paths))).items():
        try:
            page = _file_lines(path, service, instance, settings, window)
            lines += (line for line in page.items if window.start <= _time(line) <= window.end)
            gaps += page.gaps
        except BannerError:
            banners += [path.name] if path.stat().st_mtime >= window.start else []
        except OSError as error:
            gaps.append(f"cannot read {path}: {(error.strerror or str(error)).lower()}")
    if (gaps or banners) and not lines:
        raise BackendError(gaps[0] if gaps else undated(banners[0]))
    spellings = one_spelling(line.service for line in lines)
    lines = [
        line if spellings[line.service] == line.service else line._replace(service=spellings[line.service])
        for line in lines
    ]
    return Batch(sorted(lines, key=_time), gaps=tuple(gaps)), banners


def _file_lines(path: Path, service: str, instance: str, settings: Settings, window: Window) -> Batch[LogLine]:
    """Read one file's lines. Its modification time is used only where it fits them, since it may be a copy's."""
    written = path.stat().st_mtime
    fits = window.start <= written <= window.end + HALF_A_YEAR
    latest = written if fits else window.end + HALF_A_YEAR
    reader = LineReader(service, latest, settings.timezone, settings.field_names, service in SYSTEM_LOGS, instance)
    try:
        if written < window.start and is_archive(path, reader, written):
            return Batch(())
        page = lines_in(path, reader, window)
    except InputError as error:
        return Batch((), gaps=(str(error),) if written >= window.start else ())
    return Batch(page.items, gaps=(*page.gaps, *_zone_warnings(path, page.items, written, window)))


def _zone_warnings(path: Path, lines: Sequence[LogLine], written: float, window: Window) -> list[str]:
    """Warn of a wrong time zone, if a growing file's newest line is far from its modification time."""
    newest = max(map(_time, lines), default=written)
    growing = window.start <= written <= window.end + ZONE_ERROR
    by_quarter_hours = (written - newest + MINUTE) % (15 * MINUTE) < 2 * MINUTE
    missed = newest < window.start or newest > written
    if not (growing and by_quarter_hours and missed and ZONE_ERROR < abs(written - newest) < DAY):
        return []
    return [f"{path.name} was written at {iso(written)}, but its last line reads as {iso(newest)}; set 'timezone'"]


async def _fetch(lines: Sequence[LogLine], window: Window, limit: int, floor: Floor) -> Batch[LogLine]:
    found = lines[bisect_left(lines, window.start, key=_time) : bisect_right(lines, window.end, key=_time)]
    if floor is Floor.ANY:
        return Batch(found[-limit:], len(found) > limit)
    bad = re.compile(floor.pattern)
    found = [line for line in found if bad.search(line.message)]
    return Batch(found[:limit], len(found) > limit)


def _time(line: LogLine) -> float:
    return line.time or 0.0


def _spans(path: Path) -> Sequence[Span]:
    try:
        data = read_file(path, LARGE_FILE_BYTES)
        return read_spans(data[: data.rfind(b"\n") + 1], path.name).rows  # the last line may be half written
    except InputError as error:
        raise BackendError(str(error)) from None

"""Logs and spans in local files that are still being written, in a bundle's formats."""

import asyncio
import glob
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rootcall.core.units import plural
from rootcall.core.values import Strict, validated
from rootcall.packs.bundle.folder import LARGE_FILE_BYTES
from rootcall.packs.bundle.records import read_logs, read_spans
from rootcall.plugin import (
    BackendError,
    InputError,
    Logs,
    Pack,
    Reader,
    Result,
    Scope,
    Spans,
    Status,
    Telemetry,
    Window,
    tool,
)
from rootcall.plugin.files import read_file


class Settings(Strict):
    logs: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.files")

    def file_logs(window: Window) -> Result:
        """The configured log files' lines in the case's window."""
        rows = [row for row in _rows(settings.logs, read_logs) if row.time and window.start <= row.time <= window.end]
        return Result(Logs(sorted(rows, key=lambda row: row.time)), window)

    def file_spans(window: Window) -> Result:
        """The configured trace files' spans, of traces that lie wholly in the case's window."""
        rows = list(_rows(settings.traces, read_spans))
        # A span is written when it ends, so a trace with no root yet is still under way.
        whole = {row.trace_id for row in rows if not row.parent_id and window.start <= row.start <= window.end}
        return Result(Spans(sorted((row for row in rows if row.trace_id in whole), key=lambda row: row.start)), window)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        wanted = {"logs": settings.logs and "file_logs", "spans": settings.traces and "file_spans"}
        found = {field: await read(name) for field, name in wanted.items() if isinstance(name, str)}
        ids: dict[str, Any] = {field: (one.id,) for field, one in found.items() if one.status is Status.OK}
        gaps = [f"No {field} were read from files: {one.digest}" for field, one in found.items() if field not in ids]
        return Telemetry(**ids, blind_spots=tuple(gaps), partial=any(one.failed for one in found.values()))

    async def probe() -> str:
        return plural(len(await asyncio.to_thread(_paths, settings.logs + settings.traces)), "file")

    tools = [tool(file_logs, for_model=False), tool(file_spans, for_model=False)]
    return Pack(name="files", tools=tools, feed=feed, queryable=False, probe=probe)


def _paths(patterns: tuple[str, ...]) -> list[Path]:
    paths = []
    for pattern in patterns:
        if not (found := glob.glob(str(Path(pattern).expanduser()))):  # noqa: PTH207 - the pattern may be absolute
            raise BackendError(f"no file matches {pattern}")
        paths += sorted(map(Path, found))
    return paths


def _rows(patterns: tuple[str, ...], parse: Callable[[bytes, str], Logs | Spans]) -> Iterator[Any]:
    for path in _paths(patterns):
        try:
            data = read_file(path, LARGE_FILE_BYTES)
            yield from parse(data[: data.rfind(b"\n") + 1], path.name).rows  # the last line may be half written
        except InputError as error:
            raise BackendError(str(error)) from None

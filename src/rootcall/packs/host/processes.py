"""The machine's processes, by name. A command line or an environment may hold a secret, so neither is read out."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import psutil

from rootcall.plugin import InputError
from rootcall.sdk.times import iso

Row: TypeAlias = dict[str, Any]
Measure: TypeAlias = Literal["cpu", "memory", "io", "open_files", "threads"]

INTERVAL = 0.5  # seconds between the two readings that give a rate
_UNREADABLE = (psutil.Error, OSError, AttributeError)  # it has gone, is another user's, or this system cannot say


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _io(process: psutil.Process) -> float:
    counters = process.io_counters()
    return counters.read_bytes + counters.write_bytes


def _file_limit(process: psutil.Process) -> int | None:
    """Return a process's limit of open files from /proc, since `rlimit` works only for its own user."""
    with suppress(OSError, ValueError, StopIteration), open(f"/proc/{process.pid}/limits") as limits:  # noqa: PTH123
        return int(next(line for line in limits if line.startswith("Max open files")).split()[3]) or None
    return None


_MEASURES: dict[Measure, tuple[str, Callable[[psutil.Process], float]]] = {
    "cpu": ("cores", _cpu),
    "memory": ("memory_bytes", lambda process: process.memory_info().rss),
    "io": ("disk_bytes_per_second", _io),
    "open_files": ("open_files", lambda process: process.num_fds()),
    "threads": ("threads", lambda process: process.num_threads()),
}
_FEW_FILES = 16  # no limit is so low that this many would be near it, which spares reading most processes' limits


def top(by: Measure, limit: int) -> list[Row]:
    """Return the top processes, except rootcall's own. Open files are ranked by how near their limit they are."""
    key, measure = _MEASURES[by]
    began = time.monotonic()
    sizes = _of_each(measure)
    if by in ("cpu", "io"):
        time.sleep(INTERVAL)
        seconds = time.monotonic() - began
        later = _of_each(measure).items()
        sizes = {process: round((size - sizes.get(process, 0)) / seconds, 2) for process, size in later}
    limits = {
        process: _file_limit(process) for process, size in sizes.items() if by == "open_files" and size > _FEW_FILES
    }
    ranked = sorted(
        filter(sizes.__getitem__, sizes), key=lambda process: -sizes[process] / (limits.get(process) or 2**31)
    )
    rows = []
    for process in ranked[:limit]:
        with suppress(*_UNREADABLE):
            bound = {"open_files_limit": limits[process]} if limits.get(process) else {}
            rows.append(_named(process) | {key: sizes[process]} | bound)
    return rows


def describe(pid: int) -> Row:
    try:
        process = psutil.Process(pid)
        row = _named(process) | {"status": process.status(), "started": iso(process.create_time())}
    except psutil.Error:
        raise InputError(f"there is no process {pid}") from None
    details: dict[str, Callable[[psutil.Process], Any]] = {
        "parents": lambda process: [f"{parent.name()} ({parent.pid})" for parent in process.parents()],
        "children": lambda process: dict(Counter(child.name() for child in process.children()).most_common(5)),
        "cpu_seconds": lambda process: round(_cpu(process), 1),
        **dict(_MEASURES[by] for by in _MEASURES if by not in ("cpu", "io")),
        "open_files_limit": _file_limit,
        "sockets": lambda process: dict(Counter(socket.status for socket in process.net_connections("tcp"))),
    }
    for key, read in details.items():
        with suppress(*_UNREADABLE):
            row[key] = read(process)
    return row


def _of_each(measure: Callable[[psutil.Process], float]) -> dict[psutil.Process, float]:
    sizes = {}
    for process in psutil.process_iter():
        with suppress(*_UNREADABLE):
            if process.pid != os.getpid():
                sizes[process] = measure(process)
    return sizes


def _named(process: psutil.Process) -> Row:
    return {"name": process.name(), "pid": process.pid, "user": process.username()}

"""The machine's own numbers. Those that only Linux has are left out elsewhere."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from rootcall.packs.host import disks, processes
from rootcall.plugin import Reading

PROC, CGROUP = Path("/proc"), Path("/sys/fs/cgroup")
NOTABLE_INODES = 0.01  # most file systems never come near this
NOTABLE_FILES = 0.5  # of its limit; a process under this is not given a series of its own

# Where cgroup v2, and then v1, keep the limit, the use, and the part of the use that the kernel can take back.
_CGROUP_MEMORY = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_inactive_file"),
)


def readings(mounts: Sequence[str]) -> list[Reading]:
    return [*_cpu(), *_memory(), *_disks(mounts), *_pressure(), *_files()]


def _cpu() -> Iterator[Reading]:
    before, ours = psutil.cpu_times()._asdict(), time.process_time()
    time.sleep(processes.INTERVAL)
    after, ours = psutil.cpu_times()._asdict(), time.process_time() - ours
    # A guest's time is counted in the user's already.
    spent = {kind: max(after[kind] - before[kind], 0.0) for kind in after if not kind.startswith("guest")}
    total, cores = sum(spent.values()) or 1.0, psutil.cpu_count() or 1
    others = sum(seconds for kind, seconds in spent.items() if kind not in ("idle", "iowait", "steal")) - ours
    yield Reading("cpu", round(max(others, 0.0) / total * cores, 2), cores)
    yield Reading("load", round(psutil.getloadavg()[0], 2), cores)
    if "steal" in spent:
        yield Reading("cpu_stolen", round(spent["steal"] / total, 3))


def _memory() -> Iterator[Reading]:
    memory = psutil.virtual_memory()
    yield Reading("memory", memory.total - memory.available, memory.total)
    if (swap := psutil.swap_memory()).total:
        yield Reading("swap", swap.used, swap.total)
    for limit_file, use_file, stat_file, cache in _CGROUP_MEMORY:
        limit, use = _number(CGROUP / limit_file), _number(CGROUP / use_file)
        if limit and use and limit < memory.total:
            yield Reading("container_memory", use - (_number(CGROUP / stat_file, rf"{cache} ") or 0), limit)
    if (kills := _number(PROC / "vmstat", "oom_kill ")) is not None:
        yield Reading("oom_kills", kills)


def _disks(mounts: Sequence[str]) -> Iterator[Reading]:
    for disk in disks.usage(mounts):
        yield Reading("disk", disk.used, disk.used + disk.free, disk.mount)
        if (used := disk.inodes - disk.free_inodes) > NOTABLE_INODES * disk.inodes > 0:
            yield Reading("inodes", used, disk.inodes, disk.mount)


def _pressure() -> Iterator[Reading]:
    """Yield the share of the last ten seconds in which some task waited for a CPU, or all for memory or I/O."""
    for resource, who in (("cpu", "some"), ("memory", "full"), ("io", "full")):
        if (percent := _number(PROC / "pressure" / resource, f"{who} avg10=")) is not None:
            yield Reading(f"{resource}_pressure", percent)


def _files() -> Iterator[Reading]:
    fullest: dict[str, Reading] = {}
    for row in reversed(processes.top("open_files", 3)):
        if row["open_files"] > NOTABLE_FILES * row.get("open_files_limit", math.inf):
            note = f"its pid is {row['pid']}"
            fullest[row["name"]] = Reading("open_files", row["open_files"], row["open_files_limit"], row["name"], note)
    yield from fullest.values()
    yield Reading("processes", len(psutil.pids()))


def _number(path: Path, after: str = "") -> float | None:
    try:
        found = re.search(rf"(?m)^{after}(\d+)(\.\d+)?", path.read_text())
    except OSError:
        return None
    return found and (float(found[1] + found[2]) if found[2] else int(found[1]))

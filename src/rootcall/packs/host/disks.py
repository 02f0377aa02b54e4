"""How full each file system is, and with what. Only names and sizes are read."""

import heapq
import os
import re
import stat
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from rootcall.plugin import BackendError

WALK_SECONDS = 2.0  # a search of a whole disk can take an hour, and would add to its load
MOST_SHOWN = 5
BLOCK = 512  # bytes, as `stat` counts them
# Reading a dead network mount hangs, and the rest are always full or hold nothing.
_SKIPPED = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "lustre", "autofs", "squashfs", "iso9660", "dev", "efivarfs")
_OF_CONTAINERS = re.compile(
    r"^/(?:sys|proc)/|/(?:docker|containerd|containers|kubelet|k3s|crio|netns|credentials)(?:/|$)"
)


class Disk(NamedTuple):
    mount: str
    used: int
    free: int
    """The space available to users other than root, as `df` shows it."""
    inodes: int
    free_inodes: int


def usage(named: Sequence[str]) -> list[Disk]:
    """Return the usage of the folders named or, with none, of each local file system that can be written to."""
    found: dict[int, Disk] = {}
    for mount in named or sorted(_local(), key=len):
        try:
            device, space = Path(mount).stat().st_dev, psutil.disk_usage(mount)
            counts = os.statvfs(mount) if hasattr(os, "statvfs") else None
        except OSError as error:
            if named:
                raise BackendError(f"cannot read {mount}, from packs.host.mounts: {error.strerror}") from None
            continue
        if space.used + space.free:
            inodes = (counts.f_files, counts.f_ffree) if counts else (0, 0)
            found.setdefault(device, Disk(mount, space.used, space.free, *inodes))
    return list(found.values())


def _local() -> Iterator[str]:
    for partition in psutil.disk_partitions(all=True):
        kind, mount = partition.fstype, partition.mountpoint
        # A host has several of these for each container that it runs.
        a_containers = (kind == "overlay" and mount != "/") or (kind == "tmpfs" and _OF_CONTAINERS.search(mount))
        if not (kind.startswith(_SKIPPED) or a_containers or "ro" in partition.opts.split(",")):
            yield mount


def contents(mount: str) -> tuple[dict[str, list[dict[str, Any]]], bool]:
    """Return the largest files and the fullest folders, and whether the search finished in time."""
    device = Path(mount).stat().st_dev
    held = _open_files(device)
    files = {inode: (row["bytes"], row["path"]) for inode, row in held.items()}
    crowds: Counter[str] = Counter()
    give_up, whole = time.monotonic() + WALK_SECONDS, True
    for folder, path, about in _walk(mount, device):
        crowds[folder] += 1
        if stat.S_ISREG(about.st_mode):
            files.setdefault(about.st_ino, (about.st_blocks * BLOCK, path))
        if time.monotonic() > give_up:
            whole = False
            break
    largest = heapq.nlargest(MOST_SHOWN, files, key=files.__getitem__)
    return {
        "files": [held.get(inode) or {"path": files[inode][1], "bytes": files[inode][0]} for inode in largest],
        "folders": [{"path": path, "entries": count} for path, count in crowds.most_common(MOST_SHOWN)],
    }, whole


def _walk(top: str, device: int) -> Iterator[tuple[str, str, os.stat_result]]:
    """Walk breadth first, within one file system, following no link."""
    folders = deque([top])
    others = {partition.mountpoint for partition in psutil.disk_partitions(all=True)}
    while folders:
        with suppress(OSError), os.scandir(folder := folders.popleft()) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.path not in others and (about := entry.stat(follow_symlinks=False)).st_dev == device:
                        folders += [entry.path] if stat.S_ISDIR(about.st_mode) else []
                        yield folder, entry.path, about


def _open_files(device: int) -> dict[int, dict[str, Any]]:
    """Return the open files by inode. Only this finds a deleted file, which keeps its space while it is open."""
    held = {}
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    if (about := descriptor.stat()).st_dev == device and stat.S_ISREG(about.st_mode):
                        held[about.st_ino] = {
                            "path": str(descriptor.readlink()),
                            "bytes": about.st_blocks * BLOCK,
                            "open_in": f"{process.name()} (pid {process.pid})",
                        }
    return held

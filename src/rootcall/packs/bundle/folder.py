"""Finds a bundle's files. An archive is read in memory and never unpacked, so it can write nowhere."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from rootcall.plugin import InputError
from rootcall.sdk.files import SMALL_FILE_BYTES, check_size, read_file, read_stream

LARGE_FILE_BYTES = 512 * 2**20
ARCHIVE_BYTES = 2**30
ARCHIVE_MEMBERS = 1000

LIMITS = {
    "incident.json": SMALL_FILE_BYTES,
    "topology.json": SMALL_FILE_BYTES,
    "series.json": 4 * SMALL_FILE_BYTES,
    "changes.jsonl": SMALL_FILE_BYTES,
    "metrics.csv": LARGE_FILE_BYTES,
    "logs.jsonl": LARGE_FILE_BYTES,
    "traces.csv": LARGE_FILE_BYTES,
    "k8s.json": LARGE_FILE_BYTES,
    "evidence.jsonl": LARGE_FILE_BYTES,
    "baseline/logs.jsonl": LARGE_FILE_BYTES,
    "baseline/traces.csv": LARGE_FILE_BYTES,
}

Files = dict[str, Callable[[], bytes]]
"""Each file that the bundle has, by its name in `LIMITS`, with a way to read it."""


def files_of(path: Path) -> Files:
    path = path.expanduser()
    if not path.exists():
        raise InputError(f"there is no bundle at {path}")
    files: Files = {}
    try:
        for name, read in _in_folder(path) if path.is_dir() else _in_archive(path):
            if name in files:
                raise InputError(f"{path} holds more than one {name}; keep one")
            files[name] = read
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(f"{path} is neither a folder nor a readable .zip or .tar.gz archive") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    if not files:
        raise InputError(f"{path} is not a bundle: it has none of incident.json, metrics.csv, logs.jsonl, traces.csv")
    return files


def _known_name(path: PurePosixPath) -> str | None:
    name = path.name.lower().removesuffix(".gz")
    if path.parent.name.lower() == "baseline":
        name = f"baseline/{name}"
    return name if name in LIMITS else None


def _in_folder(folder: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    for entry in sorted(folder.iterdir()):
        inside = sorted(entry.iterdir()) if entry.name.lower() == "baseline" and entry.is_dir() else [entry]
        for file in inside:
            if name := _known_name(PurePosixPath(file.relative_to(folder).as_posix())):
                yield name, partial(read_file, file, LIMITS[name])


def _in_archive(archive: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    declared = unpacked = 0
    for count, (member, size, opened) in enumerate(_members(archive), 1):
        path = PurePosixPath(member.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{archive} holds {member!r}, which points outside the archive")
        if count > ARCHIVE_MEMBERS:
            raise InputError(f"{archive} holds more than {ARCHIVE_MEMBERS} files")
        declared += size
        check_size(declared, f"{archive}, unpacked,", ARCHIVE_BYTES)
        if name := _known_name(path):
            check_size(size, member, LIMITS[name])
            if (stream := opened()) is None:
                raise InputError(f"{archive} holds {member!r}, which is a link and not a file")
            data = read_stream(stream, member, LIMITS[name])
            unpacked += len(data)
            check_size(unpacked, f"{archive}, unpacked,", ARCHIVE_BYTES)
            yield name, partial(bytes, data)


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                yield (
                    member.name,
                    member.size,
                    partial(tarred.extractfile, member) if member.isfile() else lambda: None,
                )

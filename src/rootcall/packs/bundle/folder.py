"""Finds the files in what was given. An archive is read in memory and never unpacked, so it can write nowhere."""

import io
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

from rootcall.plugin import InputError
from rootcall.sdk.files import SMALL_FILE_BYTES, check_size

LARGE_FILE_BYTES = 512 * 2**20
ARCHIVE_BYTES = 2**30
MOST_FILES = 20_000  # a support bundle has a few dozen for each namespace
DEEPEST = 3  # archives within archives
HEAD_BYTES = 4096
CHUNK_BYTES = 2**22
EARLIEST_FILE = 1e9  # an archive that dates a file before 2001 has not kept its time
STANDARD_INPUT = "standard input"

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
}
"""A bundle's own files."""

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ": "lzma"}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_NOT_TEXT = {
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF"): "an image or a recording; save the text or the data behind it",
    (b"%PDF",): "a PDF document",
    (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a"): "packed with zstd, 7-Zip or RAR; unpack it first",
    (b"\xd0\xcf\x11\xe0",): "an Office document; save a sheet as CSV",
}
_CONTROLS = bytes([*range(1, 7), *range(14, 26), *range(28, 32)])


class UnknownFileError(InputError):
    """A file holds nothing that rootcall reads, so passing over it hides no evidence."""


class _RefusedError(InputError):
    """The input as a whole is unsafe or too large, whatever else can be read."""


@dataclass(frozen=True)
class File:
    name: str
    """As a report shows it. It leaves out the folder that was given, whose name can give the answer away."""
    path: PurePosixPath
    """Where it lay, which may say whose log it is."""
    modified: float
    named: bool = False
    """Whether it was given itself, and not found in a folder or an archive."""
    data: bytes = b""
    problem: InputError | None = None

    @property
    def own_name(self) -> str | None:
        """Which of a bundle's own files it is by name."""
        name = self.path.name.lower().removesuffix(".gz")
        return name if name in LIMITS else None

    @property
    def in_baseline(self) -> bool:
        return self.path.parent.name.lower() == "baseline"

    def unknown(self, what: str) -> UnknownFileError:
        return UnknownFileError(f"{self.name} is {what}")

    def passed(self, what: str) -> "File":
        return replace(self, problem=self.unknown(what))


Upload = tuple[str, IO[bytes]]
"""A file's name, and its bytes as a stream that can seek."""


def files_of(given: Sequence[Path | Upload], most_bytes: int = ARCHIVE_BYTES) -> list[File]:
    """Return every file in these files, folders and archives. The path `-` is standard input."""
    walk, files = _Walk(most_bytes), list[File]()
    paths = [Path(place[0]) if isinstance(place, tuple) else place for place in given]
    short = Counter(path.name for path in paths)
    for place, path in zip(given, paths, strict=True):
        name = STANDARD_INPUT if str(path) == "-" else path.name if path.name and short[path.name] == 1 else str(path)
        file = File(name, PurePosixPath(path.as_posix()), time.time(), named=True)
        inside = f"{name}/" if len(given) > 1 else ""
        if isinstance(place, tuple):
            files += walk.stream(place[1], file, inside)
        elif str(path) == "-":
            files += walk.stream(sys.stdin.buffer, replace(file, path=PurePosixPath(name)), inside)
        elif path.expanduser().exists():
            files += walk.path(path.expanduser(), file, inside)
        else:
            raise InputError(f"there is no bundle at {path}: no such file or folder")
    return files


class _Walk:
    """Goes through folders and archives, within limits that all of them share."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes, self._files = most_bytes, 0, 0
        self._seen: dict[Path, str] = {}

    def path(self, path: Path, file: File, inside: str) -> Iterator[File]:
        """Yield what is at a path. `inside` begins the name of each file that is found within it."""
        try:
            if (real := path.resolve()) in self._seen and not file.own_name:
                yield file.passed(f"the same as {self._seen[real]}")
                return
            self._seen[real] = file.name
            if path.is_dir():
                yield from self._folder(path, file, inside)
                return
            with path.open("rb") as stream:
                yield from self.stream(stream, replace(file, modified=path.stat().st_mtime), inside)
        except OSError as error:
            yield replace(file, problem=InputError(f"{file.name} cannot be read: {str(error.strerror).lower()}"))

    def _folder(self, root: Path, given: File, inside: str) -> Iterator[File]:
        pending, links = [root], []
        for folder in pending:
            for entry in sorted(folder.iterdir()):
                file = self._found(given, inside, entry.relative_to(root).as_posix(), given.modified)
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    yield file.passed("hidden")
                elif entry.is_symlink() and not (file.own_name or entry.name.lower() == "baseline"):
                    links.append((entry, file))
                elif entry.is_dir() and folder is not root and entry.is_symlink():
                    yield file.passed("a link to a folder")
                elif entry.is_dir():
                    pending.append(entry)
                elif entry.is_file() or file.own_name:
                    yield from self.path(entry, file, f"{file.name}/")
                else:
                    yield file.passed("a pipe or a device")
        for entry, file in links:
            same = self._seen.get(entry.resolve()) if entry.exists() else None
            yield file.passed(f"a link to {same}" if same else "a link, which is followed only if it is given itself")

    def _found(self, outer: File, inside: str, name: str, modified: float) -> File:
        self._files += 1
        if self._files > MOST_FILES:
            raise _RefusedError(f"{outer.name} holds more than the limit of {MOST_FILES:,} files")
        return File(inside + name, outer.path / name, modified if modified > EARLIEST_FILE else outer.modified)

    def stream(self, stream: IO[bytes], file: File, inside: str, depth: int = 0) -> Iterator[File]:
        try:
            yield from self._contents(stream, file, inside, depth)
        except _RefusedError:
            raise
        except InputError as error:
            yield replace(file, problem=error)

    def _contents(self, stream: IO[bytes], file: File, inside: str, depth: int) -> Iterator[File]:
        limit = LIMITS.get(file.own_name or "", LARGE_FILE_BYTES)
        if not stream.seekable():
            stream = io.BytesIO(self._read(stream, file, limit, counted=False))
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        packing = next((module for magic, module in _COMPRESSED.items() if _head(stream).startswith(magic)), None)
        damaged: tuple[type[Exception], ...] = ()
        if packing:
            module = import_module(packing)
            stream, damaged = (
                module.open(stream),
                (OSError, EOFError, zlib.error, getattr(module, "LZMAError", EOFError)),
            )
        try:
            head = _head(stream)
            is_zip, is_tar = head.startswith(_ZIP), head[257:262] == b"ustar"
            if (is_zip or is_tar) and depth >= DEEPEST:
                raise InputError(f"{file.name} lies within more than the limit of {DEEPEST} archives")
            if is_zip:
                whole = io.BytesIO(self._read(stream, file, limit)) if packing else stream
                yield from self._members(self._zipped(whole, file, inside), depth)
            elif is_tar:
                yield from self._members(self._tarred(stream, file, inside), depth)
            elif what := _not_text(head):
                raise file.unknown(what)
            else:
                check_size(size, file.name, limit)
                is_counted = bool(packing) if depth else not file.own_name  # an archive has counted its members
                yield replace(
                    file, data=self._read(stream, file, limit, counted=is_counted, size=0 if packing else size)
                )
        except damaged:
            raise InputError(f"{file.name} is a damaged or incomplete {packing} file") from None

    def _read(self, stream: IO[bytes], file: File, limit: int, *, counted: bool = True, size: int = 0) -> bytes:
        chunks, total = [], 0
        while chunk := stream.read(max(size - total, CHUNK_BYTES)):
            chunks.append(chunk)
            check_size(total := total + len(chunk), file.name, limit)
            self._count(len(chunk) if counted else 0, file)
        return b"".join(chunks)

    def _count(self, size: int, file: File) -> None:
        self._bytes += size
        try:
            check_size(self._bytes, f"what was given, unpacked as far as {file.name},", self._most_bytes)
        except InputError as error:
            raise _RefusedError(str(error)) from None

    def _members(self, members: Iterable[File], depth: int) -> Iterator[File]:
        for file in members:
            if file.problem:
                yield file
            else:
                yield from self.stream(io.BytesIO(file.data), replace(file, data=b""), f"{file.name}/", depth + 1)

    def _member(self, archive: File, inside: str, name: str, size: int, modified: float) -> File:
        """Check an archive's entry before any of it is unpacked."""
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise _RefusedError(f"{archive.name} holds {name[:200]!r}, which points outside the archive")
        file = self._found(archive, inside, str(path), modified)
        self._count(size, file)
        if any(part.startswith(".") or part == "__MACOSX" for part in path.parts) and not file.own_name:
            return file.passed("hidden")
        try:
            check_size(size, file.name, LIMITS.get(file.own_name or "", LARGE_FILE_BYTES))
        except InputError as error:
            return replace(file, problem=error)
        return file

    def _zipped(self, stream: IO[bytes], archive: File, inside: str) -> Iterator[File]:
        import stat
        import zipfile

        try:
            with zipfile.ZipFile(stream) as zipped:
                if "[Content_Types].xml" in zipped.namelist():
                    raise archive.unknown("an Office document; save a sheet as CSV")
                for info in zipped.infolist():
                    modified = time.mktime((*info.date_time, 0, 0, -1))
                    file = self._member(archive, inside, info.filename, info.file_size, modified)
                    if info.flag_bits & 1:
                        raise InputError(f"{archive.name} needs a password; unpack it first")
                    if stat.S_ISLNK(info.external_attr >> 16):
                        yield _link(file)
                    elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        # zipfile unpacks these with no bound, whatever size they declare.
                        yield replace(file, problem=InputError(f"{file.name} is not deflated; unpack it first"))
                    elif not info.filename.endswith(("/", "\\")):
                        yield file if file.problem else replace(file, data=zipped.open(info).read(info.file_size + 1))
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
            raise InputError(f"{archive.name} is a damaged or incomplete zip archive") from None

    def _tarred(self, stream: IO[bytes], archive: File, inside: str) -> Iterator[File]:
        import tarfile

        walk = self

        class Header(tarfile.TarInfo):
            @classmethod
            def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "Header":
                """Count an extended header, which tarfile reads whole before it yields its member."""
                header = super().frombuf(buf, encoding, errors)
                walk._count(0 if header.isfile() else abs(header.size), archive)
                return header

        try:
            with tarfile.open(fileobj=stream, mode="r:", tarinfo=Header, errors="replace") as tarred:
                for member in tarred:
                    file = self._member(archive, inside, member.name, max(member.size, 0), member.mtime)
                    if member.isfile():
                        opened = None if file.problem else tarred.extractfile(member)
                        yield replace(file, data=opened.read()) if opened else file
                    elif not member.isdir():
                        yield _link(file)
        except InputError:
            raise
        except (tarfile.TarError, RecursionError, ValueError):
            raise InputError(f"{archive.name} is a damaged or incomplete tar archive") from None


def _link(file: File) -> File:
    return file.passed("a link and not a file")


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return head


def _not_text(head: bytes) -> str | None:
    """Return what a file is, if it is not text. NULs say nothing: UTF-16 has them, and so has a log after a crash."""
    if what := next((what for magics, what in _NOT_TEXT.items() if head.startswith(magics)), None):
        return what
    controls = len(head) - len(head.translate(None, _CONTROLS))
    is_utf_16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return "binary data, not text" if controls > len(head.replace(b"\0", b"")) / 50 and not is_utf_16 else None

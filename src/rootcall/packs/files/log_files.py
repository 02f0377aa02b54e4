"""Finds a window's lines in a log file, without reading all of a large one."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from rootcall.packs.bundle.folder import LARGE_FILE_BYTES
from rootcall.packs.files.journal import with_units
from rootcall.packs.files.lines import LineReader
from rootcall.plugin import InputError, LogLine, Unit, Window
from rootcall.sdk.feeds.fields import plain_line
from rootcall.sdk.feeds.paging import Batch
from rootcall.sdk.files import read_file
from rootcall.sdk.logs import Level, record_of
from rootcall.sdk.signals import workload_of
from rootcall.sdk.text import decoded, encoding_of, parsed_json, quantity, single_line
from rootcall.sdk.times import MINUTE

WHOLE_BYTES = 32 * 2**20  # a larger file is taken to be in order of time, and only its window is read
ARCHIVE_BYTES = 2**20
PROBE_BYTES = 2**16
DISORDER = MINUTE  # how far out of order lines may be written
SYSTEM_LOGS = ("syslog", "messages", "daemon", "auth", "kern", "user", "cron", "secure", "journal")
_SLOW_LOG = re.compile(r"^# Query_time: |^Time\s{1,40}Id Command\s{1,9}Argument", re.MULTILINE)
_BEGAN = re.compile(r"\nSET [^\n]{0,80}?timestamp=(\d{10})[^;\n]{0,10};")
_SECONDS = re.compile(r"\d{1,9}\.\d{1,9}")
_EXAMINED = re.compile(r"Rows_examined: (\d{1,18})")
_GZIP = b"\x1f\x8b"
_HOLE = b"\0\0"  # after `copytruncate`, a program that does not append writes on at its old offset, behind NULs
_NUMBERED = re.compile(r"[-_.]?\d{1,4}$")
_GENERIC = re.compile(
    r"(?:app|application|access|error|slow|err|out|output|stdout|stderr|server|current|logs?|\d+"
    r"|production|staging|development)"  # Rails names its log after its environment
)
_ROTATION = re.compile(
    r"(?:[._-](?:logs?|txt|jsonl?|ndjson|out|err|gz|access|error|slow|\d{4}-?\d\d-?\d\d[\d_-]*)|\.\d+)+$"
)
_POD_FILE = re.compile(r"/containers/([^/_]+)_[^/_]+_[^/]+$|/pods/[^/_]+_([^/_]+)_[^/]+/[^/]+/[^/]+$")

FEW_CHARACTERS = 1000  # about what a program prints as it starts and stops


class BannerError(Exception):
    """A file has only a few undated lines, and none of them complains. Passing over it hides no trouble."""


def service_of(path: Path) -> str:
    """Return a file's service: `cart` for `cart.log.2.gz`, `nginx` for `nginx/error.log`, or a pod's workload."""
    if pod := _POD_FILE.search(path.as_posix()):
        return workload_of(pod[1] or pod[2])
    names = (_ROTATION.sub("", path.name), *(folder.name for folder in path.parents[:2]))
    return next((name for name in names if name not in ("", "var") and not _GENERIC.fullmatch(name)), names[0])


def writers_of(paths: Sequence[Path]) -> dict[Path, tuple[str, str]]:
    """Return each file's service and instance. Files of one name in several folders are the instances of a service:
    `web1/shop.log` and `web2/shop.log` are shop's, and `web1/app.log` and `web2/app.log` are web's."""
    writers = {path: (service_of(path), "") for path in paths}
    alike: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    for path, (service, _) in writers.items():
        if pod := _POD_FILE.search(path.as_posix()):
            writers[path] = (service, pod[1] or pod[2])
        elif _GENERIC.fullmatch(_ROTATION.sub("", path.name)):
            alike[_NUMBERED.sub("", service) or service].append((path, service))
        else:
            folders = (folder.name for folder in path.parents[:2] if not _GENERIC.fullmatch(folder.name))
            alike[service].append((path, next(folders, path.parent.name)))
    for service, files in alike.items():
        if len({instance for _, instance in files}) > 1:
            writers |= {path: (service, instance) for path, instance in files}
    return writers


def is_archive(path: Path, reader: LineReader, written: float) -> bool:
    """Whether a file is large and its first line predates its modification time, so that this time can be trusted."""
    if path.stat().st_size < ARCHIVE_BYTES:
        return False
    with path.open("rb") as stream:
        head = stream.read(PROBE_BYTES)
    if head.startswith(_GZIP):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, PROBE_BYTES)
        except zlib.error:
            return False
    first = next(filter(None, map(reader.line, decoded(head).split("\n"))), None)
    return first is not None and (first.time or 0.0) <= written


def lines_in(path: Path, reader: LineReader, window: Window) -> Batch[LogLine]:
    """Return the lines in the window, and perhaps some outside it."""
    gaps: tuple[str, ...] = ()
    with path.open("rb") as stream:
        head, size = stream.read(PROBE_BYTES), path.stat().st_size
        if size <= WHOLE_BYTES or head.startswith(_GZIP) or encoding_of(head) == "utf_16":
            data = read_file(path, LARGE_FILE_BYTES)
        else:
            first = max(_offset(stream, size, reader, window.start - DISORDER) - PROBE_BYTES, 0)
            last = _offset(stream, size, reader, window.end + DISORDER) + PROBE_BYTES
            if last - first > WHOLE_BYTES:
                gaps = (f"only the newest {quantity(WHOLE_BYTES, Unit.BYTES)} of {path.name}'s window were read",)
            stream.seek(start := max(first, last - WHOLE_BYTES))
            data = stream.read(last - start)
            # Whole lines only, since half of a character would make the rest invalid as UTF-8.
            data = data[data.find(b"\n") + 1 :] if start and not data.startswith(_HOLE) else data
            data = data[: data.rfind(b"\n") + 1] if last < size else data
    text = decoded(data)
    if (slow := slow_queries(text, reader)) is not None:
        return Batch(slow, gaps=gaps)
    lines = list(_records(text, path, reader) if re.match(r"\s*\[\s*\{", text) else reader.entries(text.split("\n")))
    if text.strip() and not lines:
        if len(text) <= FEW_CHARACTERS and all(
            record_of(plain_line(0.0, reader.service, line)).level is Level.INFO for line in text.splitlines()
        ):
            raise BannerError(path.name)
        raise InputError(undated(path.name))
    return Batch(with_units(lines), gaps=gaps)


def undated(name: str) -> str:
    return f"no line of {name} has a time that can be read; for JSON, fields.time can name it"


def _records(text: str, path: Path, reader: LineReader) -> Iterator[LogLine]:
    """Yield the lines of a JSON array, which is how consoles export logs."""
    for record in parsed_json(text, path.name):
        if isinstance(record, dict) and (line := reader.record(record, reader.service)):
            yield line


def slow_queries(text: str, reader: LineReader) -> list[LogLine] | None:
    """Return the entries of MySQL's slow query log, or None if the text is not one."""
    return list(_slow_queries(text, reader)) if _SLOW_LOG.search(text, 0, PROBE_BYTES) else None


def _slow_queries(text: str, reader: LineReader) -> Iterator[LogLine]:
    """Yield the entries of MySQL's slow query log, each a few comments and then the statement."""
    for entry in text.split("\n# Query_time: ")[1:]:
        if (began := _BEGAN.search(entry)) and (took := _SECONDS.match(entry)):
            statement = single_line(entry[began.end() :].partition("\n#")[0])
            examined = "".join(f" after examining {rows} rows" for rows in _EXAMINED.findall(entry)[:1])
            message = f"WARN slow query took {took[0]}s{examined}: {statement}"
            yield LogLine(float(began[1]), reader.service, message, pod=reader.instance)


def _offset(stream: IO[bytes], size: int, reader: LineReader, moment: float) -> int:
    """Find roughly where the lines from `moment` on begin, by binary search."""
    stream.seek(0)
    low, high, truncated = 0, size, stream.read(len(_HOLE)) == _HOLE
    while high - low > PROBE_BYTES:
        stream.seek(middle := (low + high) // 2)
        probe = stream.read(PROBE_BYTES)
        lines = decoded(probe).split("\n")[1:-1]
        found = next((line.time for line in map(reader.line, lines) if line), None)
        earlier = (truncated and probe.startswith(_HOLE)) or (found is not None and found < moment)
        low, high = (middle, high) if earlier else (low, middle)
    return high

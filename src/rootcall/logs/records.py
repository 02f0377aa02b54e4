"""Turns log lines into records, each a whole event, and groups records by the statement that wrote them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from rootcall.core.records import LogLine, Logs
from rootcall.core.regex import regex
from rootcall.core.units import Unit
from rootcall.logs.access import Access, access_in, is_turned_away
from rootcall.logs.formats import HEAD, LEVELS, Level, opened, own_time
from rootcall.logs.numbers import Measure, readings_in
from rootcall.logs.stacks import exceptions_in, folded, starts_exception

QUOTE_CHARACTERS = 240
"""The most characters of a log record that are quoted."""
SHORTEST_QUOTE = 12  # characters; less than this shows nothing
BURST_RATIO = 3.0  # lines whose own times cover this much more than their shipping times were printed in a burst
BURST_SECONDS = 30.0  # a smaller difference dates nothing better
BURST_SAMPLES = 16
SERVER_ERROR = 500
UNREAD = object()

REQUEST_ID_KEYS = (
    *("request_id", "requestid", "req_id", "reqid", "request.id", "req.id", "http.req.id", "x_request_id"),
    *("correlation_id", "correlationid", "trace_id", "traceid", "trace.id"),
)
_REQUEST_ID = regex(r"(?i)\b(?:req(?:uest)?|correlation|trace)[ _-]?id[\"']?[=:] ?[\"']?([\w-]{4,64})")
# .NET and Rails put the message on the next line.
_LOGGER_ONLY = regex(r"\w{4}: [\w.]+\[\d+\]$|[EF], .{0,60} -- :(?: \[[^\]]{0,80}\]){0,5} *$")
_ESCAPED = regex(r"[\"\\<>&\t]|[^\x00-\x7f]|: ")
_PARSED: "WeakKeyDictionary[Logs, list[Record]]" = WeakKeyDictionary()


@dataclass(slots=True, eq=False)
class Record:
    """One whole event in a log, with its time, its level and its pattern."""

    line: LogLine
    """As it was read, with the whole of a stack trace in its message."""
    time: float | None
    level: Level
    key: str
    """The same for every record that one statement writes with one exception."""
    text: str
    """As a person would quote it: one line, without its envelope, and with its innermost exception."""
    stated: bool
    """Whether the level was given, and not guessed from the words."""
    fields: Mapping[str, Any]
    exceptions: tuple[tuple[str, str], ...] = ()
    """The class and the line of each, the innermost first."""
    stack: str = ""
    access: Access | None = None
    writer: str | None = None
    """The server whose format it has, such as `postgres`."""
    source: str = ""
    """The evidence that holds it."""
    meaning: Any = field(default=UNREAD, init=False, repr=False)
    """Where `meaning_of` keeps its answer."""

    @property
    def service(self) -> str:
        return self.line.service

    @property
    def request_id(self) -> str:
        if named := self.line.trace_id or next(filter(None, map(self.fields.get, REQUEST_ID_KEYS)), None):
            return str(named)
        found = _REQUEST_ID.search(self.text, 0, 2 * HEAD)
        return found[1] if found else ""

    @property
    def seconds(self) -> float | None:
        """How long it says that something took, if it gives a unit."""
        timed = (value for gauge, value in readings_in(self) if gauge[1:] == (Measure.DURATION, Unit.SECONDS))
        return next(timed, None)

    def copied(self, line: LogLine, source: str, time: float | None) -> "Record":
        """Return a copy that has this line, source and time. `dataclasses.replace` is five times as slow."""
        said = self.level, self.key, self.text, self.stated, self.fields
        return Record(line, time, *said, self.exceptions, self.stack, self.access, self.writer, source)

    def quote(self, words: str = "") -> str:
        """Return text that occurs in one line of the evidence: `words`, or as much of them as does.

        By default the words are the innermost exception, or else the message."""
        words = (words or (self.exceptions[0][1] if self.exceptions else self.text))[:QUOTE_CHARACTERS].strip()
        raw = self.line.message
        pieces = sorted(_ESCAPED.split(words), key=len, reverse=True)
        for quote in (words, json.dumps(words)[1:-1], *(piece for piece in pieces if len(piece) >= SHORTEST_QUOTE)):
            if quote and quote in raw:
                return quote.strip()
        return raw.strip().partition("\n")[0][:QUOTE_CHARACTERS].strip()


@dataclass(eq=False)
class Pattern:
    service: str
    level: Level
    key: str
    records: list[Record] = field(default_factory=list)

    @property
    def example(self) -> str:
        return self.records[0].text


def record_of(line: LogLine, source: str = "") -> Record:
    """Read one whole entry."""
    first, _, rest = line.message.strip().partition("\n")
    text, key, level, troubled, fields, stack, writer = opened(first.rstrip())
    if rest and _LOGGER_ONLY.match(first):
        text = f"{text} {rest.strip().partition(chr(10))[0]}"
    if level is None and line.level:
        level = LEVELS.get(line.level.lower())
    stated = level is not None
    if level is None:
        level = Level.ERROR if troubled else Level.INFO

    stack = stack or rest
    bare = (not stated or level >= Level.ERROR) and starts_exception(text)
    exceptions = exceptions_in(f"{text}\n{stack}" if bare else stack) if stack or bare else ()
    if exceptions:
        name, said = exceptions[0]
        level, key = max(level, Level.ERROR), f"{key} {name}"
        text = text if said in text else said if bare else f"{text[:HEAD]} … {said}"
    elif writer == "postgres" and rest:
        text = " ".join([text, *(part.partition(":  ")[2] for part in rest.split("\n")[:2])]).strip()

    access = None if exceptions else access_in(text, fields)
    if access:
        failed = access.status >= SERVER_ERROR
        level = max(level, Level.ERROR) if failed else level if stated else Level.INFO
        stated, key = True, f"{access.endpoint} {access.status if access.status >= 400 else ''}"
    elif level is Level.ERROR and is_turned_away(text):
        level = Level.WARNING
    key = f"{level.name} {key}"
    return Record(line, line.time, level, key, text, stated, fields, exceptions, stack, access, writer, source)


def records_of(lines: Iterable[LogLine], source: str = "") -> list[Record]:
    """Return whole records, in the order in which they began. `source` names the evidence that holds the lines."""
    records: list[Record] = []
    known: dict[tuple[str, str], Record] = {}  # without its time, a line is often the same as an earlier one
    for line in folded(lines):
        if same := known.get(said := (line.message, line.level)):
            records.append(same.copied(line, source, line.time))
        else:
            records.append(known.setdefault(said, record_of(line, source)))
    streams: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for record in records:
        streams[record.line.service, record.line.pod, record.line.container].append(record)
    for stream in streams.values():
        _retime(stream)
    return records


def records_in(logs: Logs) -> Sequence[Record]:
    """Return the records of a whole result. Its digest and each round of triage share them, so none may change them."""
    if (records := _PARSED.get(logs)) is None:
        records = _PARSED[logs] = records_of(logs.rows)
    return records


def _retime(stream: list[Record]) -> None:
    """Give records their own times if they were printed in a burst, or shipped with none."""
    sample = [*stream[:: len(stream) // BURST_SAMPLES + 1], stream[-1]]
    stamps = [stamp for record in sample if (stamp := own_time(record.line.message, record.fields))]
    shipped = [record.time for record in sample if record.time is not None]
    if not stamps:
        return
    own = [time for time, _ in stamps]
    if shipped and max(own) - min(own) < BURST_SECONDS + BURST_RATIO * (max(shipped) - min(shipped)):
        return
    # Stamps with no zone are moved by whole hours, to end at about when they were shipped.
    zoned = all(has_zone for _, has_zone in stamps)
    shift = 0.0 if zoned or not shipped else round((max(shipped) - max(own)) / 3600) * 3600.0
    latest = None
    for record in stream:
        if stamp := own_time(record.line.message, record.fields):
            latest = stamp[0] + shift
        if latest is None:
            continue
        if record.time is None:
            record.time, record.line = latest, record.line._replace(time=latest)
        else:
            record.time = min(latest, record.time)


def patterns_of(records: Iterable[Record]) -> list[Pattern]:
    found: dict[tuple[str, str], Pattern] = {}
    for record in records:
        if (pattern := found.get(place := (record.line.service, record.key))) is None:
            found[place] = Pattern(record.line.service, record.level, record.key, [record])
        else:
            pattern.records.append(record)
    return list(found.values())

"""Reads one line's level, words, fields and own time, from JSON, logfmt or a common plain format."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

from rootcall.core.regex import regex
from rootcall.core.text import LENIENT_JSON
from rootcall.core.times import from_epoch
from rootcall.technologies import Catalogue, built_in, in_use
from rootcall.technologies.wording import starts_like

HEAD = 200  # characters; what identifies a statement comes early, and the rest is its data
LEVEL_REACH = 80  # characters; a level that comes later is a word of the message
LONGEST_FIELDS = 2000  # characters of a line that are searched for key=value pairs
KEY_WORDS = 6
DEEPEST = 3  # levels of JSON objects
ZEROS = str.maketrans("123456789", "0" * 9)
"""Lines that differ only in digits have one shape, so what is worked out for one serves for all."""


class Level(IntEnum):
    """How severe a log record is."""

    INFO = 0
    WARNING = 1
    ERROR = 2
    FATAL = 3


_LEVEL_NAMES = {
    Level.INFO: "trace debug dbg info inf information notice note log system verbose i d 10 20 30",
    Level.WARNING: "warn warning wrn w 40",
    Level.ERROR: "err error eror severe fail alert e 50",
    Level.FATAL: "fatal ftl crit critical emerg emergency panic dpanic f 60",
}
LEVELS = {name: level for level, names in _LEVEL_NAMES.items() for name in names.split()}

_LEVEL = regex(
    r"\b(TRACE|DEBUG|DBG|INFO?|NOTICE|WARN(?:ING)?|WRN|ERR(?:OR)?|SEVERE|FATAL|FTL|CRIT(?:ICAL)?|PANIC)\b"
    r"|\] (?:\S+ )?(LOG)[: ]|^(LOG):|^([IWEF])\d{4} |\bPHP (Fatal|Warning|Notice)\b"
    r"|(?i:\[(?:\w+:)?(debug|info|notice|note|system|warn|warning|error|alert|crit|critical|fatal|emerg) *\]"
    r"|^(?:\S+: )?(debug|info|warn|warning|error|fail|fatal|panic)(?::|\t| error:)|^(panic|fatal|error|warn|info)\b)"
)
_TROUBLE_WORD = regex(r"(?i)error|exception|traceback|failed|refused|timed out")
_TROUBLE = regex(
    r"(?i)(?<!no )(?<!without )(?<![\w/-])error\b(?![-_/.]\w|[=:] ?(?:0|nil|<nil>|null|none|false|\"\")(?!\w))"
    r"|exception\b|\btraceback\b|(?<!\b0 )\bfailed\b(?![=:] ?0\b)|\brefused\b|\btimed out\b"
)
_LOCATION = regex(r"(?<![\w.])[A-Za-z][\w.]*(?:#|\.(?:java|go|py|js|ts|rb|rs|cs|cc|cpp|c|php|kt|scala|exs?|erl):)\d+")
_VARIABLE = regex(r"\"[^\"]*\"|'[^' ]*'|(?<==)\S+")
_WORD = regex(r"(?<!\S)[^\sA-Za-z\d]*[^\W\d_][^\s\d]*(?!\S)")  # has a letter, and no digit
_PAIR = regex(r'(?<![\w.])([A-Za-z_][\w.]*)=("(?:[^"\\]|\\.)*"|[^\s,;]*)')
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ISO = rf"(?P<day>\d{{4}}[-/]\d\d[-/]\d\d)[T ](?P<clock>{_CLOCK})(?P<zone>Z| ?[+-]\d\d:?\d\d| UTC)?"
_OWN_TIME = regex(rf"\[?{_ISO}")
_STAMP = regex(rf"\[?(?:{_ISO}|{_CLOCK}|\w{{3}} \w{{3}} +\d\d? {_CLOCK}(?: \w{{3,4}})? \d{{4}})\S*\s+(?:- )?")

# Redis gives a line's level as a mark.
_REDIS = regex(rf"\d+:(?:[MSCX] (?:\d\d \w{{3}} \d{{4}} {_CLOCK} )?(?P<mark>[-.*#]) |signal-handler )")
# PostgreSQL says FATAL when it ends one connection.
_ONE_CONNECTION = regex(
    r"FATAL: +(?:\w+ authentication failed|(?:role|database) \"|no pg_hba|sorry, too many|remaining connection"
    r"|too many connections|terminating |the database system is|connection to client lost|canceling authentication"
    r"|unsupported frontend|no PostgreSQL user name|could not (?:receive|send) data|invalid frontend)"
)

MESSAGE_KEYS = ("message", "msg", "body", "event", "log", "@m", "@mt", "text")
_LEVEL_KEYS = ("level", "severity", "lvl", "levelname", "log.level", "severity_text", "level_name", "@l", "s")
_ERROR_KEYS = (
    *("error", "err", "error.message", "err.message", "exception.message", "attr.error", "attr.error.errmsg"),
    *("exception", "exc", "reason", "cause"),
)
_STACK_KEYS = (
    *("stack_trace", "stacktrace", "stack", "traceback", "exc_info", "error.stack_trace", "error.stack"),
    *("err.stack", "exception.stacktrace", "exception", "@x"),
)
EARLIEST_EPOCH, LATEST_EPOCH = 1e9, 1e19  # a smaller number under one of these keys is how long something took
_TIME_KEYS = ("time", "@timestamp", "timestamp", "ts", "@t", "asctime", "t.$date")


class Line(NamedTuple):
    """One parsed line."""

    text: str
    """What it says, without its time or its envelope."""
    key: str
    """The same for every line that one statement writes."""
    level: Level | None
    """None if it states none."""
    troubled: bool
    """Whether its words read like an error."""
    fields: Mapping[str, Any]
    stack: str = ""
    writer: str | None = None
    """The server whose format it has, such as `postgres`."""


class _Layout(NamedTuple):
    """Which fields of a kind of line may hold each part."""

    message: tuple[str, ...]
    level: tuple[str, ...]
    error: tuple[str, ...]
    stack: tuple[str, ...]
    writer: str | None


def opened(raw: str) -> Line:
    fields = _structured(raw)
    layout = _layout(tuple(fields), in_use())
    if not (layout.message or layout.level or layout.error):
        return _plain(raw, fields)
    message, more = _first(fields, layout.message).strip().partition("\n")[::2]
    error, rest = _first(fields, layout.error).strip().partition("\n")[::2]
    line = _plain(message or error or raw, fields)
    text = f"{line.text}: {error}" if message and error not in message else line.text
    level = LEVELS.get(_first(fields, layout.level).lower(), line.level)
    stack = _first(fields, layout.stack) or more or (rest and f"{error}\n{rest}")
    return Line(text, line.key, level, line.troubled or bool(error), fields, stack, layout.writer)


def _plain(raw: str, fields: Mapping[str, Any]) -> Line:
    start, location, key, level, troubled, writer = _shape(raw[:HEAD].translate(ZEROS), in_use())
    text = raw[start:]
    troubled = troubled and bool(_TROUBLE.search(text, 0, HEAD))  # "0 failed" has the shape of "7 failed"
    if not fields and "=" in text:
        fields = _pairs(text)
    return Line(text, text[location] if location else key, level, troubled, fields, "", writer)


@lru_cache(maxsize=2**14)
def _shape(head: str, catalogue: Catalogue) -> tuple[int, slice | None, str, Level | None, bool, str | None]:
    """Return where a line's words start, where it names its place in the code, its key, its level, whether it may read
    like an error, and its writer."""
    start = stamp.end() if (stamp := _STAMP.match(head)) else 0
    text = head[start:]
    writer = _writer_of((text, head) if start else (head,), catalogue)
    if redis := _REDIS.match(text):
        start, text = start + redis.end(), text[redis.end() :]
        level: Level | None = Level.WARNING if redis["mark"] == "#" else Level.INFO
    else:
        named = _LEVEL.search(text[:LEVEL_REACH]) or (_LEVEL.search(stamp[0]) if stamp else None)
        level = LEVELS.get(named[named.lastindex or 0].lower()) if named else None
    if level is Level.FATAL and (_ONE_CONNECTION.search(text) or (writer == "nginx" and " *0" in text)):
        level = Level.ERROR
    location = _LOCATION.search(text)
    key = " ".join(_WORD.findall(_VARIABLE.sub("", text))[:KEY_WORDS])
    troubled = level is None and bool(_TROUBLE_WORD.search(text))
    return start, slice(*location.span()) if location else None, key, level, troubled, writer


def _writer_of(beginnings: tuple[str, ...], catalogue: Catalogue) -> str | None:
    """Return the server whose format a line has. An error in that format is its own, and not one that it relays."""
    if not (candidates := catalogue.technologies if any(map(_any_built_in_format(), beginnings)) else catalogue.added):
        return None
    formats = (technology for technology in candidates if technology.log_format)
    return next((server.name for server in formats if any(map(starts_like(server.log_format), beginnings))), None)


@cache
def _any_built_in_format() -> Callable[[str], bool]:
    """Return one test for all built-in formats, since most lines match none of them."""
    return starts_like("|".join(technology.log_format for technology in built_in() if technology.log_format))


def ends_one_connection(text: str) -> bool:
    """Return whether this is PostgreSQL's FATAL for one session, which the server outlives."""
    return bool(_ONE_CONNECTION.search(text[:HEAD]))


def _structured(raw: str) -> dict[str, Any]:
    """Return the fields of a JSON or logfmt line; none for plain text."""
    if raw.startswith("{"):
        try:
            return _flat(LENIENT_JSON.decode(raw), "", 1)
        except (ValueError, RecursionError):
            return {}
    return _pairs(raw) if _PAIR.match(raw, 0, HEAD) else {}


def _flat(record: dict[str, Any], prefix: str, depth: int) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if type(value) is not dict:
            flat[prefix + key.lower()] = value
        elif depth < DEEPEST:
            flat |= _flat(value, f"{prefix}{key.lower()}.", depth + 1)
    return flat


def _pairs(text: str) -> dict[str, Any]:
    return {
        key.lower(): value[1:-1].replace('\\"', '"').replace("\\n", "\n") if value.startswith('"') else value
        for key, value in _PAIR.findall(text, 0, LONGEST_FIELDS)
    }


@lru_cache(maxsize=2**10)
def _layout(keys: tuple[str, ...], catalogue: Catalogue) -> _Layout:
    wanted = (MESSAGE_KEYS, _LEVEL_KEYS, _ERROR_KEYS, _STACK_KEYS)
    message, level, error, stack = (tuple(name for name in names if name in keys) for names in wanted)
    marked = (technology for technology in catalogue.technologies if technology.log_fields)
    writer = next((server.name for server in marked if all(key.lower() in keys for key in server.log_fields)), None)
    return _Layout(message, level, error, stack, writer)


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> str:
    for name in names:
        if (value := fields[name]) and value not in ("<nil>", "null", "nil", True):
            return str(value)
    return ""


def own_time(raw: str, fields: Mapping[str, Any]) -> tuple[float, bool] | None:
    """Return the time that a line itself gives, and whether that has a zone. One without is read as UTC."""
    stamp = next((fields[key] for key in _TIME_KEYS if key in fields), raw)
    if isinstance(stamp, int | float) and EARLIEST_EPOCH <= stamp < LATEST_EPOCH:  # as zap and pino write it
        return from_epoch(stamp), True
    if not (isinstance(stamp, str) and (found := _OWN_TIME.match(stamp))):
        return None
    zone = (found["zone"] or "").strip().replace("UTC", "Z")
    try:
        time = datetime.fromisoformat(f"{found['day'].replace('/', '-')}T{found['clock']}{zone}")
        return (time if zone else time.replace(tzinfo=UTC)).timestamp(), bool(zone)
    except (ValueError, OverflowError):
        return None

"""Log lines grouped by the statement that wrote them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from rootcall.core.records import LogLine

HEAD = 200  # characters; what identifies a statement comes early, and the rest is its data
KEY_WORDS = 6


class Level(IntEnum):
    INFO = 0
    WARNING = 1
    ERROR = 2
    FATAL = 3


_LEVELS = {
    **dict.fromkeys(("trace", "debug", "info", "notice", "i", "10", "20", "30"), Level.INFO),
    **dict.fromkeys(("warn", "warning", "w", "40"), Level.WARNING),
    **dict.fromkeys(("err", "error", "severe", "fail", "e", "50"), Level.ERROR),
    **dict.fromkeys(("fatal", "crit", "critical", "emerg", "panic", "f", "60"), Level.FATAL),
}
_LEVEL = re.compile(
    r"\b(TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|FATAL|CRIT(?:ICAL)?|PANIC)\b"
    r"|\[(info|notice|warn|warning|error|crit|emerg)\]|^([IWEF])\d{4} |^(panic|fatal|error|fail|warn|info)\b"
)
_TROUBLE = re.compile(r"(?i)\berror\b|exception\b|\btraceback\b|\bfailed\b|\brefused\b|\btimed out\b")
_LOCATION = re.compile(r"\b[A-Za-z][\w.]*(?:#|\.(?:java|go|py|js|ts|rb|rs|cs|cc|cpp|c|php|kt|scala|exs?|erl):)\d+")
_VARIABLE = re.compile(r"\"[^\"]*\"|'[^' ]*'|(?<==)\S+")
_PAIR = re.compile(r'([\w.]+)=("(?:[^"\\]|\\.)*"|\S*)')
_CONTINUATION = re.compile(r"[ \t]+\S|Caused by:|goroutine \d+ \[|\.\.\. \d+ more|[\w./*()]+\(.*\)$")
_EXCEPTION = re.compile(r"(?:Caused by: )?((?:\w+\.)*\w*(?:Error|Exception))(?::|$)")
_MESSAGE_KEYS = ("message", "msg", "body", "event", "log")
_LEVEL_KEYS = ("level", "severity", "lvl", "levelname", "log.level", "severity_text")
_ERROR_KEYS = ("error", "err", "exception")


class Template(NamedTuple):
    key: str
    level: Level
    text: str
    """The line as a person would quote it: one line, without its envelope."""


@dataclass
class Pattern:
    service: str
    level: Level
    key: str
    example: str
    lines: list[LogLine] = field(default_factory=list)


def patterns_of(lines: Iterable[LogLine]) -> list[Pattern]:
    found: dict[tuple[str, str], Pattern] = {}
    for line in folded(lines):
        key, level, text = template_of(line.message)
        if (line.service, key) not in found:
            found[line.service, key] = Pattern(line.service, level, key, text)
        found[line.service, key].lines.append(line)
    return list(found.values())


def folded(lines: Iterable[LogLine]) -> Iterator[LogLine]:
    """Joins the lines of a stack trace to the line that began it, even if services are interleaved."""
    entries: list[tuple[LogLine, list[str]]] = []
    latest: dict[str, list[str]] = {}
    for line in lines:
        parts = latest.get(line.service)
        if parts and (_CONTINUATION.match(line.message[:HEAD]) or _ends_trace(parts, line.message)):
            parts.append(line.message)
        else:
            latest[line.service] = [line.message]
            entries.append((line, latest[line.service]))
    return (line if len(parts) == 1 else line._replace(message="\n".join(parts)) for line, parts in entries)


def _ends_trace(parts: list[str], message: str) -> bool:
    """An exception's name follows Python's frames, and precedes Java's."""
    if not (_EXCEPTION.match(message[:HEAD]) or message.startswith("Traceback (")):
        return False
    if len(parts) == 1:
        return not _EXCEPTION.match(parts[0][:HEAD]) and template_of(parts[0]).level >= Level.WARNING
    return parts[-1][:1].isspace() and not parts[-1].lstrip().startswith(("at ", "..."))


@lru_cache(maxsize=2**14)
def template_of(message: str) -> Template:
    first, _, rest = message.strip().partition("\n")
    fields = _fields(first)
    text = next((fields[key] for key in _MESSAGE_KEYS if fields.get(key)), first)
    named = next((fields[key] for key in _LEVEL_KEYS if key in fields), None)
    if named is None and (match := _LEVEL.search(text[:80])):
        named = match[match.lastindex or 0]
    level = _LEVELS.get(str(named).lower(), Level.ERROR if _TROUBLE.search(text[:HEAD]) else Level.INFO)
    location = _LOCATION.search(text[:HEAD])
    words = [word for word in _VARIABLE.sub("", text[:HEAD]).split() if not any(map(str.isdigit, word))]
    key = location[0] if location else " ".join(words[:KEY_WORDS])
    # The last exception that a trace names is its root cause.
    root = next((match for line in reversed(rest.splitlines()) if (match := _EXCEPTION.match(line[:HEAD]))), None)
    if root:
        return Template(f"{level.name} {key} {root[1]}", max(level, Level.ERROR), f"{text[:HEAD]} … {root.string}")
    detail = next((f": {fields[key]}" for key in _ERROR_KEYS if fields.get(key) and text != first), "")
    return Template(f"{level.name} {key}", level, text + detail)


def _fields(line: str) -> dict[str, str]:
    """The fields of a JSON or logfmt line; none for plain text."""
    if line.startswith("{"):
        try:
            return {key.lower(): str(value).partition("\n")[0] for key, value in json.loads(line).items()}
        except (ValueError, RecursionError):
            return {}
    if _PAIR.match(line[:HEAD]):
        return {key.lower(): value.strip('"') for key, value in _PAIR.findall(line[: 10 * HEAD])}
    return {}

"""Joins the lines of a stack trace into one entry, and finds the exceptions in it."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache

from rootcall.core.records import LogLine
from rootcall.core.regex import regex
from rootcall.logs.formats import HEAD, LEVELS, Level, opened

LONGEST_ENTRY = 400  # lines that are searched for exceptions, from each end of a trace

_PYTHON_START = "Traceback (most recent call last)"
_PYTHON_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_CLASS = r"(?:[\w$]+(?:\.|::|\\))*[\w$]*(?:Error|Exception|Throwable|Timeout|Refused|NotFound|Errno::E[A-Z]+)[\w$]*"
_LEAD = (
    r"Caused by: |Unhandled [Ee]xception[.:] |Exception in thread \"[^\"]*\" |\[cause\]: |---> |Next "
    r"|(?:PHP )?Fatal error: +Uncaught |Uncaught "
)
_EXCEPTION = regex(rf"\s*(?:{_LEAD})?(?P<said>(?P<name>{_CLASS})(?: \[\w+\]| \(\w+\))?(?::| \(|$).*)")
_RUBY = regex(r"\S+:\d+:in [`'][^']*': (?P<said>.* \((?P<name>[A-Z][\w:]*)\))$")
_PANIC = regex(r"\s*(?P<said>(?P<name>panic|fatal error): .*)")
_PYTHON_END = regex(r"(?P<said>(?P<name>[A-Za-z_][\w.]*)(?::.*|$))")
_CONTINUATION = regex(
    r"\s+(?!\s|(?:INFO|WARN|ERROR|DEBUG)\b|\d{4}-\d\d-\d\d)|\s*$|Caused by:|goroutine \d+ \[|\.\.\. \d+ (?:more|common)"
    r"|\[signal SIG|Stack trace:$|#\d+ [/{\[]|Next [\w\\]+: |--- End of |[}\]>)]$|Node\.js v\d"
    r"|\S+\.e?rb:\d+:in [`'][^']*'$"
)
_POSTGRES_DETAIL = regex(r"(?:\S+ ){0,6}(?:DETAIL|STATEMENT|HINT|CONTEXT|QUERY):  ")
_GO_FRAME = regex(r"[\w./*()\[\]-]+\(.*\)$|created by |exit status \d")
_FRAME = regex(r"\s+(?:at |File \"|from \S+:\d+|\.\.\. |/\S+\.go:\d+)|#\d+ |\S+\.rb:\d+:in ")


class _State(Enum):
    MESSAGE = auto()  # no trace has begun
    PYTHON_FRAMES = auto()  # the exception's own line is still to come
    PYTHON_CHAIN = auto()  # another traceback is to come
    GO = auto()
    ENDED = auto()  # the exception has been named


class Entry:
    """The lines of one event, as they are gathered."""

    __slots__ = ("_complaint", "first", "parts", "state")

    def __init__(self, first: LogLine) -> None:
        self.first, self.parts = first, [first.message]
        self.state: _State | None = None  # worked out only if a line might continue this one
        self._complaint: bool | None = None

    def takes(self, text: str, *, anything: bool = False) -> bool:
        """Add a line if it continues this entry, or in any case with `anything`, and return whether it did."""
        head = text[:HEAD]
        if head.startswith('{"'):
            return False
        self.state = self.state or _initial_state(self.first.message[:HEAD])
        state = self._next(self.state, head)
        if state or anything:
            self.state = state or self.state
            self.parts.append(text)
        return bool(state or anything)

    def _next(self, state: _State, head: str) -> _State | None:
        if head.startswith(_PYTHON_START):
            joins = state is _State.PYTHON_CHAIN or (state is _State.MESSAGE and self.is_complaint())
            return _State.PYTHON_FRAMES if joins else None
        if head.startswith(_PYTHON_CHAIN):
            return _State.PYTHON_CHAIN
        if head.startswith("goroutine ") and _CONTINUATION.match(head):
            return _State.GO
        if _CONTINUATION.match(head) or (state is _State.GO and _GO_FRAME.match(head)):
            return state
        if ":  " in head and _POSTGRES_DETAIL.match(head):
            return state
        if state is _State.PYTHON_FRAMES:
            return _State.ENDED if _PYTHON_END.match(head) else None
        if ":in " in head and _has_frames(self.parts) and _RUBY.match(head) and _RUBY.match(self.first.message[:HEAD]):
            return state  # Ruby prints an exception's cause after its frames, with no word to say so
        # Java's, Node's and Ruby's exceptions come before their frames, and after the message that logs them.
        if state is _State.MESSAGE and _EXCEPTION.match(head) and not _has_frames(self.parts) and self.is_complaint():
            return None if head.startswith("Error: ") and self.first.message.startswith("Error: ") else _State.ENDED
        return None

    def is_complaint(self) -> bool:
        if self._complaint is None:
            line = opened(self.first.message.partition("\n")[0])
            level = LEVELS.get(self.first.level.lower()) if line.level is None else line.level
            self._complaint = line.troubled if level is None else level >= Level.WARNING
        return self._complaint

    def line(self) -> LogLine:
        return self.first if len(self.parts) == 1 else self.first._replace(message="\n".join(self.parts))


def _initial_state(head: str) -> _State:
    if _PYTHON_START in head:
        return _State.ENDED if "\n" in head else _State.PYTHON_FRAMES
    return _State.ENDED if _EXCEPTION.match(head) else _State.MESSAGE


def _has_frames(parts: list[str]) -> bool:
    return len(parts) > 1 and bool(_FRAME.match(parts[-1]))


def folded(lines: Iterable[LogLine]) -> Iterator[LogLine]:
    """Join the lines of each stack trace to the line that began it, even if several writers are interleaved."""
    entries: list[Entry] = []
    latest: dict[tuple[str, str, str, bool], Entry] = {}
    for line in lines:
        stream = (line.service, line.pod, line.container, line.previous)
        if not ((entry := latest.get(stream)) and entry.takes(line.message)):
            latest[stream] = Entry(line)
            entries.append(latest[stream])
    return (entry.line() for entry in entries)


@lru_cache(maxsize=2**12)
def exceptions_in(text: str) -> tuple[tuple[str, str], ...]:
    """Return the class and the line of each exception in a trace, the innermost first."""
    lines = text.split("\n")
    if len(lines) > 2 * LONGEST_ENTRY:
        lines[LONGEST_ENTRY:-LONGEST_ENTRY] = []
    found, in_python, inner_first = [], False, False
    for line in lines:
        if _PYTHON_START in line:
            in_python = inner_first = True
        elif in_python:
            if not line[:1].isspace() and (match := _PYTHON_END.match(line)):
                found.append((match["name"], match["said"]))
                in_python = False
        elif not inner_first or line.startswith("Next "):
            # .NET puts a whole chain on one line.
            for part in line.split(" ---> "):
                if match := _exception(part):
                    found.append((match["name"], match["said"]))
            inner_first |= line.startswith("Next ")
    return tuple(found if inner_first else reversed(found))


def _exception(line: str) -> re.Match[str] | None:
    head = line[: 5 * HEAD]
    return _EXCEPTION.match(head) or _PANIC.match(head) or (_RUBY.match(head) if ":in " in head else None)


def starts_exception(text: str) -> bool:
    """Return whether a line is an exception's own, with no logger's words before it."""
    return text.startswith(_PYTHON_START) or bool(_exception(text))


def frames_in(text: str) -> list[str]:
    """Return the frames of a trace, those nearest to where it was raised first."""
    frames = [line for line in text.split("\n", 2 * LONGEST_ENTRY)[: 2 * LONGEST_ENTRY] if _FRAME.match(line)]
    return frames[::-1] if _PYTHON_START in text else frames

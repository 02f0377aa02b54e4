"""What a log line, or a failing probe's output, says about why a process cannot work."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from rootcall.plugin import Citation, LogLine

BEFORE, AFTER = 70, 110  # characters quoted on each side of a match


class Sign(StrEnum):
    """In the order that they are believed: a refused login also logs a failed connection."""

    CREDENTIALS = (
        r"access denied for user|password authentication failed|authentication failed|login failed for user"
        r"|\bWRONGPASS\b|\bNOAUTH\b|ACCESS_(?:REFUSED|DENIED_ERROR)|invalid (?:username|password|credentials)|ORA-01017"
    )
    CONNECTIONS = r"too many connections|too many clients|remaining connection slots|max number of clients reached"
    READ_ONLY = (
        r"running with the --(?:super-)?read-only option|in a read-only transaction"
        r"|write against a read only|NotWritablePrimary"
    )
    PORT_TAKEN = r"address already in use|EADDRINUSE|port \d+ (?:was|is) already (?:in use|allocated)"
    MEMORY = r"OutOfMemoryError|heap out of memory|\bMemoryError\b|cannot allocate memory"
    DISK = r"no space left on device|disk quota exceeded"
    PERMISSION = r"permission denied|\bEACCES\b|operation not permitted|read-only file system|AccessDeniedException"
    DNS = (
        r"UnknownHostException|no such host|name or service not known|failure in name resolution|\bENOTFOUND\b"
        r"|\bEAI_AGAIN\b|could not (?:resolve|translate) host|DNS resolution failed|bad address '|host not found in"
        r"|lookup \S+ on \S+:53|produced zero addresses"
    )
    CERTIFICATE = r"certificate (?:has |is )?expired"
    REFUSED = r"connection refused|ECONNREFUSED"
    TIMEOUT = r"i/o timeout|connect(?:ion)? ?timed? ?out|ETIMEDOUT|no route to host|communications link failure"


ANY_SIGN = re.compile("|".join(Sign), re.IGNORECASE)
_PATTERNS = {sign: re.compile(sign, re.IGNORECASE) for sign in Sign}
_FATAL = re.compile(r"(?i)fatal|panic|error|exception|cannot|can't|unable|failed|missing|required|not (?:set|found)")
_HEADLINE = re.compile(r"\bFATAL\b|^(?:panic|fatal|Caused by): |^[\w.]*(?:Error|Exception): ")
_FRAME = re.compile(r"\s+(?:at |File |\.\.\. )")

# Each engine as images and clients' errors name it, and its usual port.
ENGINES = {
    "MySQL": (r"mysql|maria|percona|--(?:super-)?read-only option|too many connections", 3306),
    "PostgreSQL": (r"postgres|psycopg|\bpq:|pgx|spilo|read-only transaction|too many clients|connection slots", 5432),
    "Redis": (r"redis|valkey|write against a read only|max number of clients", 6379),
    "MongoDB": (r"mongo|NotWritablePrimary", 27017),
}


def engine_in(text: str) -> str | None:
    found = (name for name, (words, port) in ENGINES.items() if re.search(rf"(?i){words}|:{port}\b", text))
    return next(found, None)


def excerpt(text: str, pattern: re.Pattern[str], after: int = AFTER) -> str:
    """The words around a match, exactly as they are."""
    match = pattern.search(text)
    start, end = match.span() if match else (0, BEFORE)
    first, last = max(0, start - BEFORE), end + after
    if first and " " in text[first:start]:
        first = text.index(" ", first)
    if last < len(text) and " " in text[end:last]:
        last = text.rindex(" ", end, last)
    return text[first:last].strip()


@dataclass(frozen=True)
class Said:
    """A log line, and the evidence that holds it."""

    evidence: str
    line: LogLine
    sign: Sign | None

    @property
    def words(self) -> str:
        text = self.line.message
        lines = text.splitlines() or [text]
        pattern = _PATTERNS[self.sign] if self.sign else _FATAL
        return excerpt(next((line for line in lines if pattern.search(line)), lines[0]), pattern)

    @property
    def citation(self) -> Citation:
        return Citation(evidence=self.evidence, quote=self.words)

    @property
    def is_frame(self) -> bool:
        """Whether it is one step of a stack trace."""
        return bool(_FRAME.match(self.line.message))

    @property
    def container(self) -> str:
        return self.line.service.rpartition("/")[2]


def sign_in(text: str) -> Sign | None:
    return next((sign for sign, pattern in _PATTERNS.items() if pattern.search(text)), None)


def said_in(evidence: str, lines: Iterable[LogLine]) -> list[Said]:
    return [Said(evidence, line, sign_in(line.message) if ANY_SIGN.search(line.message) else None) for line in lines]


def last_words(lines: Iterable[Said]) -> Said | None:
    """The last line that reads like a complaint, or else the last of all."""
    spoken = [one for one in lines if not one.is_frame]
    complaints = (
        one for pattern in (_HEADLINE, _FATAL) for one in reversed(spoken) if pattern.search(one.line.message)
    )
    return next(complaints, spoken[-1] if spoken else None)

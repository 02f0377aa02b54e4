"""A container's log as the checks read it: the log engine's records, each with its meaning and its citation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from rootcall.plugin import Citation, LogLine, Role
from rootcall.sdk import logs

_COMPLAINT = re.compile(
    r"(?i)cannot|can't|could not|unable|missing|required|invalid|denied|undefined|not (?:set|found|permitted|allowed)"
)


class ErrorKind(StrEnum):
    """The kinds of error that a check can hold against the cluster's objects, by their names in the signature table."""

    CREDENTIALS = "credentials"
    CONNECTIONS = "connections"
    READ_ONLY = "read_only"
    MEMORY = "memory"
    DISK = "disk"
    PERMISSION = "permission"
    DNS = "dns"
    CERTIFICATE = "certificate"
    REFUSED = "refused"
    TIMEOUT = "timeout"
    SLOW_REPLY = "slow_reply"
    DROPPED = "dropped"


UNANSWERED = (ErrorKind.TIMEOUT, ErrorKind.SLOW_REPLY, ErrorKind.DROPPED)
UNREACHED = (ErrorKind.DNS, ErrorKind.REFUSED, *UNANSWERED)


@dataclass(frozen=True, eq=False)
class PodLogLine:
    record: logs.Record

    @property
    def line(self) -> LogLine:
        return self.record.line

    @cached_property
    def meaning(self) -> logs.Meaning | None:
        """Return what the line means, or None unless it reports trouble."""
        meaning = logs.meaning_of(self.record)
        ordinary = meaning is None or meaning.role is Role.CHANGE or meaning.signature.name == "shutdown"
        return None if ordinary else meaning

    @property
    def error_kind(self) -> str | None:
        return self.meaning.signature.name if self.meaning else None

    @property
    def words(self) -> str:
        return self.meaning.words if self.meaning else self.record.text[: logs.QUOTE_CHARACTERS].strip()

    @property
    def citation(self) -> Citation:
        return Citation(
            evidence=self.record.source, quote=self.record.quote(self.meaning.words if self.meaning else "")
        )

    @property
    def complains(self) -> bool:
        grave = self.record.level >= logs.Level.ERROR or self.meaning is not None
        return grave or (not self.record.stated and bool(_COMPLAINT.search(self.words)))

    @property
    def address(self) -> tuple[str, int | None] | None:
        """Return the host and the port that an error names."""
        if not (self.meaning and self.meaning.address):
            return None
        host, _, port = self.meaning.address.lower().partition(":")
        return host, int(port) if port.isdecimal() else None


def pod_log_lines(evidence: str, lines: Iterable[LogLine]) -> list[PodLogLine]:
    return [PodLogLine(record) for record in logs.records_of(lines, evidence)]


def last_words(lines: Sequence[PodLogLine]) -> PodLogLine | None:
    """Return the most severe of a log's final records."""
    record = logs.last_words([entry.record for entry in lines])
    return next((entry for entry in reversed(lines) if entry.record is record), None)

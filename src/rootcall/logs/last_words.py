"""Picks the record that says why a process died."""

from collections.abc import Sequence

from rootcall.core.diagnosis import Role
from rootcall.core.regex import regex
from rootcall.logs.formats import Level, ends_one_connection
from rootcall.logs.meanings import meaning_of
from rootcall.logs.records import Record

TAIL = 60  # records; a framework may print this many while it shuts down
NEAR = 3  # records before a bare "fatal: giving up" that may hold its reason

_COMPLAINT = regex(
    r"(?i)cannot|can't|could not|unable|missing|required|invalid|denied|undefined|not (?:set|found|permitted|allowed)"
)


def last_words(records: Sequence[Record]) -> Record | None:
    """Return the most severe of a log's final records, the latest if several tie, or else the very last record.

    Quote it with `record.quote()`, or with `record.quote(meaning.words)` if it has a meaning.
    """
    tail = [record for record in records[-TAIL:] if record.text.strip() and not ends_one_connection(record.text)]
    if not tail:
        return None
    at = max(range(len(tail)), key=lambda index: (_severity(tail[index]), index))
    near = (record for record in tail[max(0, at - NEAR) : at + 1][::-1] if record.level >= Level.ERROR)
    return next((record for record in near if _names_a_fault(record)), tail[at])


def _severity(record: Record) -> int:
    if record.level is Level.FATAL:
        return 4
    if record.level is Level.ERROR or (not record.stated and _names_a_fault(record)):
        return 3
    if not record.stated and _COMPLAINT.search(record.text[:400]):
        return 2
    return int(record.level is Level.WARNING and _names_a_fault(record))


def _names_a_fault(record: Record) -> bool:
    meaning = meaning_of(record)
    return meaning is not None and meaning.role is Role.CONDITION and meaning.signature.name != "shutdown"

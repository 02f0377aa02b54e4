"""Finds what forbids "no incident" in a saved log, by comparing its first records with its last."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from rootcall.packs.bundle.leads import ENDS, FEWEST, NO_EARLIER, SLOW_SECONDS, is_flood, is_steady, lead, of_record
from rootcall.packs.files.dialects import failures_in
from rootcall.plugin import Evidence, Finding, LogLine, Role, Unit
from rootcall.sdk.logs import QUOTE_CHARACTERS, Level, Record, meaning_of, records_of
from rootcall.sdk.text import plural, quantity, shortened
from rootcall.sdk.times import clock

FEW = 3  # warnings of a known fault that are more than an accident
DWINDLING_RATIO = 10
SHORTEST_DWINDLING = 300.0  # seconds; over less, a log may only have come in a burst
MOST_LINES = 1000  # at each end of a service's log

_FAILURES = r"(?:fail(?:ed|ures?)|errors|errored|rejected|dropped)"
_COUNT_IN_TEXT = re.compile(rf"(?i)\b{_FAILURES}(?:=|: )[1-9]\d*(?![\w.:])|(?:[,;:(] ?|with )[1-9]\d* {_FAILURES}\b")


class _Doubt(NamedTuple):
    records: list[Record]
    what: str
    remark: str
    cause: str


def _reports_failure(record: Record) -> bool:
    """Return whether a record that is no error counts failures, as in `failed=12`, or has `result=failed`."""
    if record.level >= Level.ERROR or record.access:
        return False
    return bool(failures_in(record.fields) or _COUNT_IN_TEXT.search(record.text, 0, 2 * QUOTE_CHARACTERS))


def _is_start(record: Record) -> bool:
    meaning = meaning_of(record)
    return meaning is not None and meaning.signature.name == "start"


_FLOODS: dict[str, Callable[[Record], bool]] = {
    "requests that were refused or given up": lambda record: bool(record.access and 400 <= record.access.status < 500),
    "reports of work that failed": _reports_failure,
    "about starting up": _is_start,
    "warnings": lambda record: record.level is Level.WARNING,
}


def bad_logs(evidence: Evidence) -> Iterator[Finding]:
    by_service: dict[str, list[LogLine]] = defaultdict(list)
    for line in evidence.data.rows:
        by_service[line.service].append(line)
    for service, lines in by_service.items():
        if (count := min(len(lines) // ENDS, MOST_LINES)) < FEWEST:
            continue
        first, last = records_of(_opening(lines, count)), records_of(lines[-count:])
        yield from _dwindling(evidence, service, lines)
        for bad, what, remark, cause in islice(_doubts(first, last), 1):
            text = f"{len(bad):,} of {service}'s last {len(last):,} log records are {what}, such as "
            text += f"“{shortened(bad[-1].text, QUOTE_CHARACTERS)}”{remark}."
            yield lead(service, of_record(evidence, bad[-1], text), None, cause)


def _opening(lines: list[LogLine], count: int) -> list[LogLine]:
    """Return a log's first lines, less those from late in its time: a flood of errors can outnumber a calm hour."""
    start, end = lines[0].time or 0.0, lines[-1].time or 0.0
    early = [line for line in lines[:count] if (line.time or 0.0) <= (start + end) / 2]
    return early if len(early) >= FEWEST else lines[:count]


def _dwindling(evidence: Evidence, service: str, lines: list[LogLine]) -> Iterator[Finding]:
    """Yield a lead if a log was steadily busy for the first half of its time, and is nearly silent at its end."""
    times = [line.time for line in lines if line.time is not None]
    if not times or times[-1] - times[0] < SHORTEST_DWINDLING:
        return
    counts, edges = np.histogram(times, ENDS)
    if (usual := counts[: ENDS // 2 + 1].min()) >= DWINDLING_RATIO * max(counts[-1], FEWEST):
        text = f"{service} logged {plural(int(counts[-1]), 'line')} from {clock(edges[-2])} to {clock(edges[-1])}, "
        text += f"against {usual:,} or more in each such stretch of its log's first half."
        (last,) = records_of(lines[-1:])
        yield lead(service, of_record(evidence, last, text), None, "unknown")


def _doubts(first: list[Record], last: list[Record]) -> Iterator[_Doubt]:
    """Yield each doubtful sort among a log's last records, the most telling first."""
    alike = f"; its first are alike, and {NO_EARLIER}"
    errors = [record for record in last if record.level >= Level.ERROR]
    if len(errors) >= FEWEST and is_steady(*([r.level >= Level.ERROR for r in end] for end in (first, last))):
        yield _Doubt(errors, "errors", alike, "errors")
    for cause, count in Counter(filter(None, map(_warned_of, last))).most_common(1):
        if is_steady(*([_warned_of(record) == cause for record in end] for end in (first, last))) and count >= FEW:
            yield _Doubt([r for r in last if _warned_of(r) == cause], "warnings of a known fault", alike, cause)
    if _slow(first) and (slow := _slow(last)):
        yield _Doubt(slow, f"about something that took {quantity(SLOW_SECONDS, Unit.SECONDS)} or more", alike, "delay")
    for what, is_one in _FLOODS.items():
        before, after = list(filter(is_one, first)), list(filter(is_one, last))
        if len(after) >= FEWEST and is_flood(len(before) / len(first), len(after) / len(last)):
            yield _Doubt(after, what, f", against {len(before):,} of its first {len(first):,}", "unknown")


def _warned_of(record: Record) -> str | None:
    """Return the cause that a warning names, if its wording is known."""
    meaning = meaning_of(record) if record.level is Level.WARNING else None
    return meaning.signature.cause if meaning and meaning.role is Role.CONDITION else None


def _slow(records: list[Record]) -> list[Record]:
    """Return the records that say that something was slow, if most of those that time anything do."""
    timed = [(record, seconds) for record in records if (seconds := record.seconds) is not None]
    slow = [record for record, seconds in timed if seconds >= SLOW_SECONDS]
    return slow if len(slow) >= max(FEWEST, len(timed) / 2) else []

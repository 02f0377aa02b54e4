"""A window's log lines, or a sample of them that keeps the errors, and above all the one FATAL."""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum
from typing import TypeAlias

from rootcall.core.records import LogLine, Logs
from rootcall.core.redaction import redacted
from rootcall.core.text import whole_words
from rootcall.core.times import Window
from rootcall.plugin.tool import Result
from rootcall.sdk.feeds.paging import Batch, Fetch, merged, or_gap, sampled, spread

__all__ = ["TOO_MANY_ERRORS", "Floor", "log_result", "sample_note"]

SLICES = 8
LONGEST_LINE = 16_000  # characters; room for a long stack trace
TOO_MANY_ERRORS = "there were too many errors to read them all"
"""The warning for a sample that may lack some of the errors."""
_FATAL = ("fatal", "panic", "crit", "critical", "emerg", "emergency")


class Floor(Enum):
    """How bad a line must be. A line is that bad if its level, or a word in it, is one of these."""

    ANY = ()
    ERROR = (*_FATAL, "error", "err", "severe", "exception", "traceback", "failed", "refused")
    FATAL = _FATAL

    @property
    def pattern(self) -> str:
        """For Python and for RE2. It also knows `SomeException`, klog's letters and pino's numbers."""
        others = r'exception\b|^[EF]\d{4} |"level": ?[56]0' if self is Floor.ERROR else r'^F\d{4} |"level": ?60'
        return rf"(?i)\b({'|'.join(self.value)})\b|{others}"


FetchLines: TypeAlias = Callable[[Window, int, Floor], Awaitable[Batch[LogLine]]]
"""Lines in order of time. Of too many, it keeps the newest for `Floor.ANY`, which show how things stand, and
otherwise the oldest, which show when they began."""


async def log_result(fetch: FetchLines, window: Window, limit: int, link: str | None, slices: int = SLICES) -> Result:
    """Read a window's log lines, or a sample that keeps the errors, as a tool's result.

    `cut` says that the lines are a sample, and `warnings` that errors may be missing from it.
    """
    found, cut = await fetch(window, limit, Floor.ANY), None
    if found.more:
        usual, errors = await asyncio.gather(
            or_gap(spread(_from(fetch, Floor.ANY), window, limit // 2, slices)), _errors(fetch, window, limit, slices)
        )
        found = merged([usual if usual.items else Batch(found.items, gaps=usual.gaps), errors])
        # Triage would take a line that the sample lacks for a step that its request skipped.
        found = Batch([line._replace(span_id="") for line in found.items], gaps=found.gaps)
        cut = sample_note(limit, all_errors=not (errors.more or errors.gaps))
    lines = sorted(map(_clipped, found.items), key=lambda line: line.time or 0.0)
    return Result(Logs(lines), window, cut, found.gaps, link, echoes=())


def sample_note(limit: int, *, all_errors: bool) -> str:
    """Return the note that says that a result's lines are a sample."""
    which = "all" if all_errors else "some"
    return f"over {limit} lines matched; these are a sample from across the window, with {which} of the errors"


async def _errors(fetch: FetchLines, window: Window, limit: int, slices: int) -> Batch[LogLine]:
    errors = await or_gap(sampled(_from(fetch, Floor.ERROR), window, limit * 2 // 5, slices))
    if not errors.more:
        return errors
    fatal = await or_gap(sampled(_from(fetch, Floor.FATAL), window, limit // 10, slices))
    return merged([errors, fatal, Batch((), gaps=(TOO_MANY_ERRORS,))])


def _from(fetch: FetchLines, floor: Floor) -> Fetch[LogLine]:
    return lambda window, limit: fetch(window, limit, floor)


def _clipped(line: LogLine) -> LogLine:
    if len(line.message) <= LONGEST_LINE:
        return line
    text, half = redacted(line.message), LONGEST_LINE // 2
    # The cause of a chain of exceptions may be at either end.
    if len(text) > LONGEST_LINE and (end := text[-half:].partition("\n")[2]):
        return line._replace(message=f"{whole_words(text, half)}\n{end}")
    return line._replace(message=whole_words(text, LONGEST_LINE))

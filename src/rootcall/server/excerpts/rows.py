"""What every kind of excerpt shares: the fact that is being checked, and lines with a part marked."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from rootcall.core.diagnosis import Fact
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Impact, Report
from rootcall.core.telemetry import Telemetry
from rootcall.core.times import DAY, HOUR
from rootcall.render.charts import Drawing
from rootcall.render.wording import time_of, times_in

CHARACTERS = 500  # of a line, on each side of what is marked


@frozen
class Quoted:
    fact: Fact
    report: Report
    telemetry: Callable[[], Telemetry]
    """What triage's feeds made of the evidence. It can be slow to load."""
    opened: Callable[[str], Evidence | None] = lambda _: None
    """Returns other evidence of the case by its id, if the reader may see it."""
    at: str = ""
    """Which of several changes that are worded alike is meant, by its time in whole seconds."""

    @cached_property
    def time(self) -> float | None:
        """The first time that the fact gives."""
        dated = {
            str(int(change.time)): change.time for change in self.report.changes if change.observation == self.fact
        }
        return dated.get(self.at) or time_of(self.fact, self.report) or next(iter(dated.values()), None)

    def stretch(self, start: float, end: float) -> tuple[float | None, float | None]:
        """Return when the fact says that something began and ended, in evidence from `start` to `end`.

        The evidence settles which day is meant, where the case's window is too long to.
        """
        said = [moment for _, moment in times_in(self.fact.text, end)] if end - start <= DAY - HOUR else []
        since = said[0] if said and not self.fact.figures else self.time
        return since, said[-1] if said and said[-1] > said[0] else None

    @cached_property
    def impact(self) -> Impact | None:
        """The count of requests that the fact states, if it is one."""
        return next((impact for impact in self.report.impact if impact.fact == self.fact), None)

    @cached_property
    def words(self) -> set[str]:
        """The fact's words, any of which may be a name."""
        return set(re.findall(r"\w(?:[\w.-]*\w)?", self.fact.text))

    @cached_property
    def names(self) -> set[str]:
        """The names of what the fact's fault is about, which its words may leave out."""
        diagnosis = self.report.diagnosis
        owners = (owner for owner in (*diagnosis.faults, *diagnosis.unrelated) if self.fact in owner.facts)
        return {subject.name for subject in next(owners, diagnosis).subjects}


class Row(NamedTuple):
    before: str
    marked: str = ""
    after: str = ""
    style: str = ""
    """`gap` for lines that are left out, and otherwise how to colour it."""
    time: float | None = None


GAP = Row("⋯", style="gap")


class Tally(NamedTuple):
    """Counts or medians from the whole of the evidence, to hold against the fact's."""

    title: str
    columns: Sequence[tuple[str, float | None]]
    """Each one's heading, and the time that follows it."""
    rows: Sequence[Sequence[str]]
    note: str = ""


@frozen
class Lines:
    title: str
    rows: Sequence[Row]
    timed: bool = False
    drawing: Drawing | None = None
    note: str = ""
    tally: Tally | None = None
    kind = "lines"


def row(text: str, quote: str | None = None, style: str = "", time: float | None = None) -> Row:
    """Return a line with `quote` marked, or all of it if it holds the quote only in another spelling."""
    if quote is None:
        return Row(_start_of(text), style=style, time=time)
    before, marked, after = text.partition(quote) if quote and quote in text else ("", text, "")
    return Row(_lead_up(before), _start_of(marked, 2), _start_of(after, 4), f"{style} quoted".strip(), time)


def _lead_up(text: str) -> str:
    """Return what comes just before a quote. A stack trace keeps its first line, which says what failed."""
    first, _, rest = text.partition("\n")
    if len(rest) > CHARACTERS:
        return f"{_start_of(first)}\n…{rest[-CHARACTERS:]}"
    return text if len(first) <= CHARACTERS else f"…{text[-CHARACTERS:]}"


def _start_of(text: str, times: int = 1) -> str:
    return text if len(text) <= times * CHARACTERS else f"{text[: times * CHARACTERS]}…"

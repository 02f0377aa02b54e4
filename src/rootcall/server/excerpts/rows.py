"""What every kind of excerpt shares: the fact that is being checked, and lines with a part marked."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from rootcall.core.diagnosis import Fact
from rootcall.core.frozen import frozen
from rootcall.core.report import Report
from rootcall.core.telemetry import Telemetry
from rootcall.render.charts import Drawing
from rootcall.render.wording import time_of

CHARACTERS = 500  # of a line, on each side of what is marked


@frozen
class Quoted:
    fact: Fact
    report: Report
    telemetry: Callable[[], Telemetry]
    """What triage's feeds made of the evidence. Only series need it, and it can be slow to load."""

    @cached_property
    def time(self) -> float | None:
        """The first time that the fact gives."""
        dated = (change.time for change in self.report.changes if change.observation == self.fact)
        return time_of(self.fact, self.report) or next(dated, None)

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


@frozen
class Lines:
    title: str
    rows: Sequence[Row]
    timed: bool = False
    drawing: Drawing | None = None
    note: str = ""
    kind = "lines"


def row(text: str, quote: str | None = None, style: str = "", time: float | None = None) -> Row:
    """Return a line with `quote` marked, or all of it if it holds the quote only in another spelling."""
    if quote is None:
        return Row(_start_of(text), style=style, time=time)
    before, marked, after = text.partition(quote) if quote and quote in text else ("", text, "")
    before = before if len(before) <= CHARACTERS else f"…{before[-CHARACTERS:]}"
    return Row(before, _start_of(marked, 2), _start_of(after, 4), f"{style} quoted".strip(), time)


def _start_of(text: str, times: int = 1) -> str:
    return text if len(text) <= times * CHARACTERS else f"{text[: times * CHARACTERS]}…"

"""A skill is what a watcher looks after: one cheap snapshot, and how to judge it."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from rootcall.core.diagnosis import Fact, Finding, Severity
from rootcall.core.evidence import Evidence
from rootcall.core.facts import fact_about
from rootcall.core.frozen import frozen
from rootcall.core.signal import Subject
from rootcall.core.telemetry import Telemetry
from rootcall.core.units import Unit, number, quantity
from rootcall.plugin.feed import Reader, Scope
from rootcall.plugin.tool import Tool, tool

MOST_CULPRITS = 3  # readings whose culprit is looked for at one time; each costs a read of something in trouble


@frozen
class Reading:
    """One number in a snapshot."""

    gauge: str
    value: float
    limit: float | None = None
    of: str | None = None
    """Which one, if the gauge has several: a mount, a database. Keep it steady, since each has its own history."""
    note: str | None = None
    """A fact that came at no cost, such as which process has the longest mailbox."""
    subject: Subject | None = None
    """What it is about, if that is not the skill's subject."""

    def plain(self) -> dict[str, Any]:
        subject = self.subject and self.subject.model_dump(exclude_none=True)
        return {key: value for key, value in (vars(self) | {"subject": subject}).items() if value is not None}

    @classmethod
    def restored(cls, row: Mapping[str, Any]) -> "Reading":
        return cls(**{**row, "subject": Subject(**row["subject"]) if "subject" in row else None})


Culprit: TypeAlias = Callable[[Reading, Reader], Awaitable[Fact | None]]


@frozen
class Gauge:
    """Something that a snapshot measures, and when it means trouble. Configuration can override the numbers."""

    name: str
    unit: Unit = Unit.NONE
    warning: float | None = None
    critical: float | None = None
    """A threshold is crossed by going past it. For a reading with a limit, it is a multiple of that: 0.7, or 2."""
    below: bool = False
    """True if it is a low value that is bad."""
    fills: bool = False
    """True if it runs out on reaching its limit, so that a watcher forecasts when."""
    counter: bool = False
    """True if it only ever counts up. A watcher then judges the rise since its last snapshot, and nothing else does."""
    floor: float | None = None
    """If set, a watcher also learns what is usual, and reports a lasting departure that is at least this large."""
    cause: str | None = None
    """The cause label that trouble here points to."""
    culprit: Culprit | None = None
    """Is called only in trouble. It reads through the pack's tools, and says in a sentence who is behind it."""

    def crossed(self, reading: Reading) -> tuple[Severity, float] | None:
        """Return the most severe threshold that the reading is past."""
        level = reading.value / reading.limit if reading.limit else reading.value
        for severity, threshold in ((Severity.CRITICAL, self.critical), (Severity.WARNING, self.warning)):
            if threshold is not None and (level < threshold if self.below else level > threshold):
                return severity, threshold
        return None

    def describe(self, reading: Reading, *, rise: bool = False) -> str:
        """Return a reading in words: `processes is 204800 (78.1% of 262144), over the warning threshold of 70%`.

        With `rise`, the value is how much a counter grew.
        """
        verb = "rose by" if rise else "is"
        text = f"{self.name}{f' of {reading.of}' if reading.of else ''} {verb} {quantity(reading.value, self.unit)}"
        if reading.limit:
            text += f" ({_multiple(reading.value / reading.limit)} {quantity(reading.limit, self.unit)})"
        if not self.counter and (crossed := self.crossed(reading)):
            severity, threshold = crossed
            share = reading.limit and threshold <= 1
            mark = quantity(threshold, Unit.RATIO) if share else quantity(threshold * (reading.limit or 1), self.unit)
            text += f", {'under' if self.below else 'over'} the {severity} threshold of {mark}"
        return text + (f": {reading.note}" if reading.note else "")


def _multiple(share: float) -> str:
    return f"{number(share)} times" if share > 1 else f"{number(share * 100)}% of"


@frozen(kw_only=True)
class Skill:
    name: str
    """A pack's main skill has the pack's name."""
    subject: Subject
    snapshot: Callable[[], Awaitable[Sequence[Reading]]]
    """Runs every few seconds for ever. If it raises `BackendError` or reads nothing, the target is not healthy."""
    gauges: Sequence[Gauge]
    """A reading with no gauge is shown, and not judged."""
    related: Sequence[Subject] = ()
    """What the subject runs on or depends on. Trouble that watchers see in related things is one problem."""
    callbacks: Sequence[str] = ()
    """The names of the pack's tools with which a model may dig."""
    guidance: str = ""
    """What an expert would tell a model about these numbers. The thresholds are told to it already."""

    @cached_property
    def tool(self) -> Tool:
        """The snapshot as the tool `NAME_snapshot`. A pack that uses `feed` lists it among its tools."""

        async def snapshot() -> list[dict[str, Any]]:
            return [reading.plain() for reading in await self.snapshot() if math.isfinite(reading.value)]

        def digest(rows: list[dict[str, Any]]) -> str:
            readings = [Reading.restored(row) for row in rows]
            readings.sort(key=lambda reading: not self.gauge(reading.gauge).crossed(reading))
            more = [f"({len(readings) - 60} more readings)"] if len(readings) > 60 else []
            return "\n".join([self.gauge(reading.gauge).describe(reading) for reading in readings[:60]] + more)

        snapshot.__doc__ = f"The vital signs of {self.subject.name} now, against their limits and thresholds."
        return tool(snapshot, name=re.sub(r"[^A-Za-z0-9]", "_", f"{self.name[:55]}_snapshot"), digest=digest)

    def gauge(self, name: str) -> Gauge:
        return next((gauge for gauge in self.gauges if gauge.name == name), None) or Gauge(name)

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        """Return a finding for each threshold that is crossed now. This is a `Feed`, for ordinary investigations."""
        evidence, name = await read(self.tool.name), self.subject.name
        known = Telemetry(subjects={name: self.subject})
        if not evidence.data:
            return replace(known, blind_spots=(f"{name} could not be read: {evidence.digest}",), partial=True)
        judged = [(self.gauge(row["gauge"]), Reading.restored(row)) for row in evidence.data]
        crossed = [(found[0], *pair) for pair in judged if not pair[0].counter and (found := pair[0].crossed(pair[1]))]
        crossed.sort(key=lambda crossing: crossing[0] is not Severity.CRITICAL)
        findings = []
        for place, (severity, gauge, reading) in enumerate(crossed):
            culprit = await gauge.culprit(reading, read) if gauge.culprit and place < MOST_CULPRITS else None
            fact = _fact(gauge, reading, evidence, culprit)
            subject = reading.subject or self.subject
            findings.append(Finding(subject=subject, severity=severity, observation=fact, cause=gauge.cause))
        fine = [
            gauge.describe(replace(reading, note=None))
            for gauge, reading in judged
            if reading.limit and (gauge.warning or gauge.critical) and not gauge.crossed(reading)
        ]
        ruled_out = (f"Within its thresholds on {name}: {'; '.join(fine[:6])}.",) if fine else ()
        return replace(known, findings=tuple(findings), checked=(name,), ruled_out=ruled_out)


def _fact(gauge: Gauge, reading: Reading, snapshot: Evidence, culprit: Fact | None) -> Fact:
    fact = fact_about(snapshot, gauge.describe(reading) + ".", reading.plain())
    return Fact(text=f"{fact.text} {culprit.text}", citations=fact.citations + culprit.citations) if culprit else fact

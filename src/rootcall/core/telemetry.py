"""What feeds hand to triage: references to the data in the ledger, with what each part of it means."""

from dataclasses import field, fields
from enum import StrEnum
from typing import Any

from rootcall.core.diagnosis import Change, Finding
from rootcall.core.entities import Edge, Entity
from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.report import InputFile
from rootcall.core.signal import Subject
from rootcall.core.units import Unit


@frozen(slots=True)
class Metric:
    """One row of a `SeriesTable` in the ledger."""

    evidence: str
    row: int
    component: str
    name: str
    kind: Kind
    unit: Unit = Unit.NONE
    peer: str | None = None
    part: str | None = None
    """The one instance, endpoint or version that the series is about, such as `instance 10.0.0.7:8080`."""
    family: str | None = None
    """The same for the rate, the errors and the latencies of one set of requests, such as their histogram's name."""
    coarse: bool = False
    """Whether it was read at a longer step than the rest, to spare its source."""


@frozen
class AlertSeries:
    """One series that the alert's rule watches."""

    metric: Metric
    holds: bool | None = None
    """Whether the rule's expression is still true of it; None if that could not be run."""
    since: float | None = None
    """When the expression last became true, if that is inside the window."""
    comparison: str | None = None
    threshold: float | None = None
    cause: str | None = None
    """Set if the rule watches a fault itself, such as a disk filling, and not a symptom."""
    limit: float | None = None
    """The value at which it runs out, such as 0 for free space."""


@frozen(slots=True)
class Threshold:
    """One row of a `SeriesTable` that was judged against a threshold, so that a fix can be checked against the same."""

    evidence: str
    row: int
    subject: Subject
    name: str
    """The signal and the labels that tell its series apart, the same in every read."""
    level: float
    """The threshold, raised to a multiple of the series' usual level if its signal asks for a rise."""
    below: bool = False
    unit: Unit = Unit.NONE
    cause: str | None = None
    """Set if the series is past the threshold now, and that is a fault."""


class Need(StrEnum):
    LOGS = "logs"
    DETAIL = "detail"  # its own metrics, and its instances, endpoints and versions apart
    EARLIER_DAYS = "earlier_days"  # the same series at this hour on other days


@frozen
class Want:
    """Something that triage would like to see, after a first look."""

    subject: Subject
    need: Need
    metrics: tuple[Metric, ...] = ()
    """The series that it is about, for `EARLIER_DAYS`."""


@frozen
class Telemetry:
    metrics: tuple[Metric, ...] = ()
    alerts: tuple[AlertSeries, ...] = ()
    logs: tuple[str, ...] = ()
    """Ids of evidence that holds `Logs`; those below are alike."""
    spans: tuple[str, ...] = ()
    baseline_logs: tuple[str, ...] = ()
    baseline_spans: tuple[str, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()
    """Caller and callee."""
    placement: tuple[tuple[str, str], ...] = ()
    """A component and a node that it runs on."""
    subjects: dict[str, Subject] = field(default_factory=dict)
    """The real identity behind each component's name."""
    findings: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()
    ruled_out: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    """The components whose state checks looked at, whatever they found."""
    blind_spots: tuple[str, ...] = ()
    partial: bool = False
    """Whether a read failed or was cut, so that finding nothing proves nothing."""
    entities: tuple[Entity, ...] = ()
    """With `relations`, what `subjects`, `checked`, `edges` and `placement` say, for a source that knows more than
    bare names."""
    relations: tuple[Edge, ...] = ()
    earlier_days: tuple[Metric, ...] = ()
    """Series of `metrics` as they were at this hour on other days, one for each day, with their samples moved onto
    the window's times. Each has the component, name, peer and part of the series that it belongs to."""
    thresholds: tuple[Threshold, ...] = ()
    folders: dict[str, str] = field(default_factory=dict)
    """For the writer of a log file, the folder that holds the file, which may be named for its service."""
    scant: bool = False
    """Whether there was too little to read for finding nothing to prove anything. Unlike `partial`, it casts no doubt
    on what was found."""
    files: tuple[InputFile, ...] = ()
    """The files that were given, and what became of each."""

    def __add__(self, other: "Telemetry") -> "Telemetry":
        merged: dict[str, Any] = {}
        for attribute in fields(self):
            ours, theirs = getattr(self, attribute.name), getattr(other, attribute.name)
            merged[attribute.name] = ours + theirs if isinstance(ours, tuple) else theirs | ours
        return Telemetry(**merged)

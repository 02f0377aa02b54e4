"""What one file holds, whatever its format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from rootcall.packs.bundle.incident import Column, Incident
from rootcall.plugin import Evidence, Logs, SeriesTable, Signal, Spans, Window
from rootcall.sdk.changes import ChangeRecord
from rootcall.sdk.text import listed

if TYPE_CHECKING:
    from rootcall.packs.bundle.kubectl import Printout
    from rootcall.packs.kubernetes.recording import Recording

MOST_NAMED = 3  # components in a file's description


@dataclass(frozen=True)
class Contents:
    read_as: str
    detail: str = ""
    metrics: SeriesTable | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    unexplained: Sequence[str] = ()
    """The series that do not say what they measure, or of what, so that a move in one is only a lead."""
    records: Logs | Spans | None = None
    cluster: "Recording | None" = None
    printout: "Printout | None" = None
    edges: Sequence[tuple[str, str]] = ()
    outside: Sequence[str] = ()
    """The hosts outside the system that its spans call."""
    changes: Sequence[ChangeRecord] = ()
    recorded: Sequence[Evidence] = ()
    incident: Incident | None = None
    alert: Signal | None = None
    blind_spots: Sequence[str] = ()
    partial: bool = False
    """Whether some of the file was lost, as `blind_spots` says."""
    foreign: bool = False
    """Whether the file has one of a bundle's own names, and another format."""

    @property
    def is_manifest(self) -> bool:
        """Whether it has only objects that no cluster has held."""
        objects = self.cluster.resources() if self.cluster is not None else []
        marks = ("status", "metadata.uid", "metadata.creationTimestamp", "involvedObject")
        return bool(objects) and not any(resource.get(mark) for resource in objects for mark in marks)

    @cached_property
    def window(self) -> Window | None:
        times = [self.metrics.times[0], self.metrics.times[-1]] if self.metrics else list(times_of(self.records))
        return Window(start=min(times), end=max(times)) if times else None


def times_of(table: Logs | Spans | None) -> Iterable[float]:
    if isinstance(table, Spans):
        return [span.start for span in table.rows]
    return [line.time for line in table.rows if line.time is not None] if table else ()


def counted(count: int, noun: str, owners: Iterable[str] = ()) -> str:
    """Return words such as `1,204 lines of cart and ledger`."""
    names = sorted(set(owners))
    whose = listed(names, MOST_NAMED) if len(names) <= 2 * MOST_NAMED else f"{len(names):,} components"
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}" + (f" of {whose}" if names else "")


def of_records(read_as: str, records: Logs | Spans, *notes: str) -> Contents:
    detail = counted(
        len(records), "span" if isinstance(records, Spans) else "log line", (r.service for r in records.rows)
    )
    return Contents(read_as, "; ".join([detail, *notes]), records=records)


def of_metrics(table: SeriesTable) -> Contents:
    owners = {labels["__name__"].partition("::")[0] for labels in table.labels}
    return Contents("metrics", counted(len(table), "series", owners), metrics=table)

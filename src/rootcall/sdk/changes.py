"""Recorded changes as evidence: one tool and one feed, whether a bundle holds them or the store does."""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any

from rootcall.core.changes import BUNDLE_TOOL, ROLLOUT_SECONDS, TOOLS, ChangeRecord, commit_in, with_previous
from rootcall.core.diagnosis import Change, ChangeKind
from rootcall.core.evidence import Evidence
from rootcall.core.facts import fact_about
from rootcall.core.telemetry import Telemetry
from rootcall.core.times import HOUR, Window
from rootcall.core.units import shortened
from rootcall.plugin.feed import Reader, Scope
from rootcall.plugin.tool import Result, Tool, tool

__all__ = [
    "BUNDLE_TOOL",
    "LEAD_SECONDS",
    "ROLLOUT_SECONDS",
    "TOOLS",
    "ChangeRecord",
    "change_of",
    "changes_tool",
    "commit_in",
    "read_changes",
    "with_previous",
]

LEAD_SECONDS = HOUR
"""A change this many seconds before a case's window is still read, since harm can take a while to show."""
MOST_CHANGES = 1000
LONGEST_SUMMARY = 200  # characters, in a report
_DID = {
    ChangeKind.DEPLOY: "was deployed",
    ChangeKind.CONFIG: "had its configuration changed",
    ChangeKind.FLAG: "had a flag changed",
    ChangeKind.MIGRATION: "was migrated",
    ChangeKind.RESTART: "was restarted",
    ChangeKind.OTHER: "was changed",
}

ChangeLog = Callable[[Window, int, Collection[str] | None, str], Sequence[ChangeRecord]]
"""Given a window, a count, namespaces or None, and part of a name, returns the newest records in order of time."""


def changes_tool(name: str, log: ChangeLog) -> Tool:
    """Return a tool that lists the changes in a log."""

    def recorded_changes(
        window: Window,
        component: Annotated[str, "part of a name"] = "",
        namespace: str | None = None,
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Deploys, flags and other changes that people and pipelines recorded, newest first."""
        asked = window.narrowed(start, end)
        if not start:
            asked = Window(start=max(asked.start - LEAD_SECONDS, 0), end=asked.end)
        found = log(asked, MOST_CHANGES + 1, [namespace] if namespace else None, component)
        cut = f"only the newest {MOST_CHANGES} were read" if len(found) > MOST_CHANGES else None
        return Result([record.row() for record in reversed(found[-MOST_CHANGES:])], asked, cut, echoes=())

    return tool(
        recorded_changes, name=name, confined=lambda arguments, namespaces: arguments["namespace"] in namespaces
    )


async def read_changes(
    name: str, scope: Scope, read: Reader, *, namespace: str | None = None, **times: str
) -> Telemetry:
    """Call the tool, and return its changes, less those of another `namespace`, or why they are missing."""
    evidence = await read(name, namespace=scope.namespace if scope.confined else None, **times)
    if evidence.failed:
        return Telemetry(blind_spots=(f"Recorded changes could not be read: {evidence.digest}",), partial=True)
    rows = (row for row in reversed(evidence.data) if not namespace or row.get("namespace", namespace) == namespace)
    return Telemetry(
        changes=tuple(change_of(evidence, row) for row in rows),
        blind_spots=(f"Of the recorded changes, {evidence.cut}.",) if evidence.cut else (),
    )


def change_of(evidence: Evidence, row: dict[str, Any]) -> Change:
    """Return one row of a changes tool's evidence as a `Change` that cites it."""
    record = ChangeRecord.model_construct(**row)  # redaction may have made a value longer than is accepted
    text = f"{record.component} {_DID[record.kind]}"
    if record.kind == ChangeKind.DEPLOY and (release := record.version or (record.commit or "")[:12]):
        text += f" as {release}"
    if record.summary:
        text += f" (“{shortened(' '.join(record.summary.split()), LONGEST_SUMMARY)}”)"
    return Change(subject=record.subject, observation=fact_about(evidence, f"{text}.", row), **row)

"""One timeline of an incident: changes, the onset, alerts, fixes and recovery."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from rootcall.core.diagnosis import Change, Fact, Figures
from rootcall.core.remedy import NEVER_APPROVED, UNCHANGED, Proposal, ProposalStatus, Recovery
from rootcall.core.report import Report
from rootcall.core.signal import SignalKind
from rootcall.core.times import iso
from rootcall.render import wording

SAME_SECONDS = 1.0


class Happening(StrEnum):
    CHANGE = "change"
    ONSET = "onset"
    ALERT = "alert"
    FIX = "fix"
    RECOVERY = "recovery"
    SETBACK = "setback"


class Entry(NamedTuple):
    time: float
    kind: Happening
    text: str
    fact: Fact | None = None
    url: str | None = None


def entries(report: Report, proposals: Iterable[Proposal] = (), more: Iterable[Entry] = ()) -> list[Entry]:
    """Return the timeline in order, or nothing if it would hold only one entry.

    A report has only its latest fix, any undo of it, and its first alert; the rest can be given.
    """
    fixes = {proposal.id: proposal for proposal in (*proposals, report.undone, report.proposal) if proposal}
    found = [
        *map(_change, report.changes),
        *_onsets(report),
        *_alert(report),
        *(entry for proposal in fixes.values() for entry in _fix(proposal)),
        *_verdict(report),
        *more,
    ]
    return sorted(found, key=lambda entry: entry.time) if len(found) > 1 else []


def opening_sections(report: Report) -> list[wording.Section]:
    """Return the sections that come between the map and the evidence, leaving out the empty ones."""
    day = iso(report.window.end)[:10]
    timeline = [
        wording.linked(f"{iso(entry.time)[:-1].removeprefix(f'{day}T').replace('T', ' ')} {entry.text}", entry.url)
        for entry in entries(report)
    ]
    every = (("Timeline", timeline), ("Impact", [wording.fact_line(impact.fact) for impact in report.impact]))
    return [(heading, items) for heading, items in every if items]


def _change(change: Change) -> Entry:
    # Two reloads may be worded alike, so the fact is given the time that tells them apart.
    dated = change.observation.model_copy(update={"figures": Figures(since=change.time)})
    return Entry(change.time, Happening.CHANGE, wording.change_line(change), dated, change.url)


def _onsets(report: Report) -> Iterator[Entry]:
    faults = [(fault.since, fault) for fault in report.diagnosis.faults if fault.since]
    for since, fault in faults:
        what = "The trouble" if len(report.diagnosis.faults) == 1 else "A fault"
        dated = (fact for fact in fault.facts if abs((wording.time_of(fact, report) or 0.0) - since) < SAME_SECONDS)
        first = next(dated, next(iter(fault.facts), None))
        cited = f" [{', '.join(wording.cited_ids(first))}]" if first and first.citations else ""
        yield Entry(since, Happening.ONSET, f"{what} began in {fault.component}.{cited}", first)
    if report.onset and all(abs(since - report.onset) > SAME_SECONDS for since, _ in faults):
        yield Entry(report.onset, Happening.ONSET, "The symptoms began." if faults else "The trouble began.")


def _alert(report: Report) -> Iterator[Entry]:
    if (signal := report.signal).kind is SignalKind.ALERT:
        yield Entry(signal.time, Happening.ALERT, f"{wording.alert_name(signal)} fired.")


def _fix(proposal: Proposal) -> Iterator[Entry]:
    noun, status = "undo" if proposal.undoes else "fix", proposal.status
    yield Entry(proposal.created, Happening.FIX, f"{'An' if proposal.undoes else 'A'} {noun} was proposed.")
    if proposal.decided and proposal.decided_by and (status is ProposalStatus.REJECTED or status not in NEVER_APPROVED):
        how = "rejected" if status is ProposalStatus.REJECTED else "approved"
        yield Entry(proposal.decided, Happening.FIX, f"{proposal.decided_by} {how} the {noun}.")
    if proposal.started and status not in UNCHANGED:
        failed = status in (ProposalStatus.FAILED, ProposalStatus.UNKNOWN)
        how = {
            ProposalStatus.EXECUTING: "began to run",
            ProposalStatus.WAITING: "was handed over",
            ProposalStatus.FAILED: "failed",
            ProposalStatus.UNKNOWN: "was interrupted",
        }.get(status, "was applied")
        yield Entry(proposal.started, Happening.SETBACK if failed else Happening.FIX, f"The {noun} {how}.")


def _verdict(report: Report) -> Iterator[Entry]:
    if verdict := report.verdict:
        recovered = verdict.outcome is Recovery.RECOVERED
        text = {Recovery.RECOVERED: "Recovery was verified.", Recovery.NOT_RECOVERED: "It had not recovered."}
        kind = Happening.RECOVERY if recovered else Happening.SETBACK
        yield Entry(verdict.time, kind, text.get(verdict.outcome, "Recovery could not be verified."))

"""Watchers on a terminal: a board that is redrawn or, when output is not a terminal, a line for each change."""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType
from rich.text import Text

from rootcall.cli.terminal import COLOURS, grid, text
from rootcall.core.errors import RootcallError
from rootcall.core.remedy import ProposalStatus
from rootcall.core.report import CaseStatus, Report
from rootcall.core.times import clock, iso, span
from rootcall.core.units import shortened
from rootcall.core.watching import Look, Notification, Run, State
from rootcall.render.wording import one_line

if TYPE_CHECKING:
    from rootcall.watch.supervisor import Supervisor, WatchStatus

REFRESH = 1.0  # seconds
SHOWN = 6  # notifications on the board
STYLES = {State.HEALTHY: "green", State.OBSERVING: "cyan", State.WARNING: "yellow", State.CRITICAL: "bold red"}


def look_parts(look: Look) -> Iterator[RenderableType]:
    yield text(f"{look.watcher} is {look.state}", f"bold {STYLES[look.state]}")
    if not any(notification.author == "checks" for notification in look.notifications):
        yield text(look.reason)
    if look.notifications:
        yield grid(
            [_severity(notification), notification.type, _notification_text(notification)]
            for notification in look.notifications
        )
    if look.incomplete:
        yield text(look.incomplete, "yellow")
    yield text(f"Check it: rootcall show {look.look} e1", "dim")


def run_row(run: Run) -> list[Text | str]:
    colour = "red" if run.error else COLOURS[run.outcome] if run.outcome else "dim"
    return [run.schedule, text(_result(run), colour), run.case or "", run.error or run.summary]


def _result(run: Run) -> str:
    return "failed" if run.error else (run.outcome or "skipped").replace("_", " ")


def _severity(notification: Notification) -> Text:
    return text(notification.severity, STYLES[State.of(notification.severity)])


def _notification_text(notification: Notification) -> str:
    doubt = f" (Not found in any evidence: {', '.join(notification.unverified)}.)" if notification.unverified else ""
    return (
        notification.observation
        + doubt
        + (f" Hypothesis: {notification.hypothesis}" if notification.hypothesis else "")
    )


def _parts(board: "WatchStatus", reports: dict[str, Report], now: float) -> Iterator[RenderableType]:
    if board.watchers:
        rows: list[list[Text | str]] = [
            [
                watcher_status.name,
                text(watcher_status.state, STYLES[watcher_status.state]),
                span(max(now - (watcher_status.since or now), 1)),
                watcher_status.reason,
            ]
            for watcher_status in board.watchers
        ]
        yield grid(rows, ("Watcher", "State", "For", "Reason"))
    if shown := board.notifications[:SHOWN]:
        rows = [
            [
                clock(notification.time),
                notification.watcher,
                text("over", "dim") if notification.cleared else _severity(notification),
                notification.case or "",
            ]
            for notification in shown
        ]
        rows = [
            [*row, shortened(_notification_text(notification), 300)]
            for row, notification in zip(rows, shown, strict=True)
        ]
        yield from ("", grid(rows, ("UTC", "Watcher", "Severity", "Case", "Notification")))
    if found := [
        reports[case] for case in dict.fromkeys(notification.case for notification in shown) if case in reports
    ]:
        rows = [[report.case, text(report.diagnosis.summary, COLOURS[report.diagnosis.outcome])] for report in found]
        yield from ("", grid(rows, ("Case", "Diagnosis")))
        yield from (text(_fix_line(report), "yellow") for report in found if report.proposal)
    if board.schedules:
        rows = []
        for schedule_status in board.schedules:
            due = (
                f"in {span(max(schedule_status.next - now, 1))}"
                if schedule_status.next
                else shortened(schedule_status.trigger, 40)
            )
            last = run_row(schedule_status.runs[0])[1:] if schedule_status.runs else ["", "", ""]
            rows.append(
                [
                    schedule_status.name,
                    due,
                    *([text("failed", "red"), "", schedule_status.error] if schedule_status.error else last),
                ]
            )
        yield from ("", grid(rows, ("Schedule", "Next", "Last", "Case", "Summary")))
    yield from ("", text("Ctrl-C stops. `rootcall show CASE` prints a report.", "dim"))


def _fix_line(report: Report) -> str:
    assert report.proposal is not None
    proposal, verdict = report.proposal, report.verdict
    state = proposal.status.replace("_", " ")
    if proposal.status is ProposalStatus.PENDING:
        state = "needs approval; see `rootcall proposals`"
    judged = f" Verdict: {verdict.outcome.replace('_', ' ')}." if verdict else ""
    return f"case {report.case}: {proposal.what}: {state}.{judged}"


def _events(
    board: "WatchStatus", reports: dict[str, Report], began: float, now: float
) -> Iterator[tuple[float, str, dict[str, Any]]]:
    """Yield each event that the board knows of: its time, its text and its JSON."""
    for watcher in board.watchers:
        for change in watcher.history:
            body = {"event": "state", "watcher": watcher.name} | change.model_dump(mode="json")
            yield change.time, f"{watcher.name} is {change.state}: {change.reason}", body
    for notification in board.notifications:
        body = {"event": "notification"} | notification.model_dump(mode="json", exclude={"cleared", "case"})
        yield (
            notification.time,
            f"{notification.watcher} sent a {notification.severity}: {_notification_text(notification)}",
            body,
        )
    for case, report in reports.items():
        body = {"event": "case", "case": case, "diagnosis": report.diagnosis.model_dump(mode="json")}
        yield report.signal.time, f"case {case}: {report.diagnosis.summary}", body
        if (proposal := report.proposal) and (proposal.created >= began or proposal.status is ProposalStatus.PENDING):
            fix = proposal.model_dump(mode="json", include={"id", "action", "target", "status"})
            verdict = report.verdict and report.verdict.outcome
            yield now, _fix_line(report), {"event": "fix", "case": case, **fix, "verdict": verdict}
    for schedule in board.schedules:
        for run in schedule.runs:
            words = (
                f"{run.schedule}, {_result(run)}{f', case {run.case}' if run.case else ''}: {run.error or run.summary}"
            )
            yield run.time, words, {"event": "run"} | run.model_dump(mode="json")
        if error := schedule.error:
            yield now, f"{schedule.name} failed: {error}", {"event": "error", "schedule": schedule.name, "error": error}


async def _boards(supervisor: "Supervisor") -> "AsyncIterator[tuple[WatchStatus, dict[str, Report]]]":
    store, reports = supervisor.watch_context.runtime.store, dict[str, Report]()

    def read() -> "WatchStatus":
        board = supervisor.board()
        cases = {notification.case for notification in board.notifications if notification.case}
        for case in reports.keys() - cases:
            del reports[case]
        final = {case for case, report in reports.items() if not report.proposal}
        for record in filter(None, map(store.find, cases - final)):
            if record.report and record.status is not CaseStatus.OPEN:
                reports[record.id] = record.report
        return board

    while True:
        with contextlib.suppress(RootcallError):  # the supervisor itself says when the store is out of reach
            yield await asyncio.to_thread(read), reports
        await asyncio.sleep(REFRESH)


async def follow(supervisor: "Supervisor", *, as_json: bool) -> None:
    """Show the board, or print each change, until cancelled."""
    if sys.stdout.isatty() and not as_json:
        from rich.live import Live

        with Live(console=Console(highlight=False, emoji=False, markup=False), auto_refresh=False) as live:
            async for board, reports in _boards(supervisor):
                live.update(Group(*_parts(board, reports, time.time())), refresh=True)
    began, printed = time.time() - REFRESH, set[str]()
    async for board, reports in _boards(supervisor):
        events = sorted(_events(board, reports, began, time.time()), key=lambda event: event[0])
        current = {json.dumps(body): (when, words) for when, words, body in events if when >= began}
        for line, (when, words) in current.items():
            if line not in printed:
                print(line if as_json else f"{iso(when)} {one_line(words)}", flush=True)
        printed = set(current)

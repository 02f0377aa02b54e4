"""The part of `rootcall investigate` that reads and writes tickets, and `rootcall ticket`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import BackendError, InputError

if TYPE_CHECKING:
    from rootcall.plugin import Pack, Report, Signal

Query = Annotated[str | None, typer.Option(metavar="TEXT", help="Investigate the tickets that this search finds.")]
TrackerName = Annotated[str | None, typer.Option(metavar="NAME", help="jira, github, linear or pagerduty.")]
Limit = Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="With --query, the most tickets.")]
Update = Annotated[bool, typer.Option("--update", help="Write the report to its ticket, as a comment.")]
OpenTicket = Annotated[str | None, typer.Option(metavar="TRACKER", help="Open a ticket there with the report.")]


@dataclass
class TicketOptions:
    """What the flags ask to be done with tickets."""

    update: bool
    open_in: str | None
    query: str | None = None
    tracker: str | None = None
    limit: int = 1
    failures: list[str] = field(default_factory=list)

    async def signals(self, packs: Sequence["Pack"], text: str | None, *, may_read: bool) -> "list[Signal] | None":
        """Return the tickets to investigate, or None if none is named.

        A write that is bound to fail is refused before any work.
        """
        from rootcall.app.tickets import ticket_signal

        if not may_read and (self.query is not None or self.tracker or self.update):
            raise InputError("--query, --tracker and --update go with none of --alert, --alertmanager and --bundle")
        if self.open_in or self.query is not None:
            from rootcall.sdk.tickets import posting
            from rootcall.sdk.tickets.intake import signals_of, tracker_named

            if self.open_in:
                posting.require_place(tracker_named(packs, self.open_in))
            if self.query is not None:
                found = await signals_of(tracker_named(packs, self.tracker), self.query, self.limit + 1)
                if len(found) > self.limit:
                    _print_note(f"The query finds more than {self.limit}; --limit takes more of them.")
                return found[: self.limit]
        signal = await ticket_signal(packs, text, self.tracker) if may_read else None
        if self.update and not signal:
            raise InputError("--update needs --query, or the key or address of a ticket in a configured tracker")
        return [signal] if signal else None

    async def write(self, packs: Sequence["Pack"], report: "Report") -> None:
        """Write a report to the tracker. A failure is kept for `finish`, so that the rest of a batch goes on."""
        from rootcall.app import tickets

        try:
            if self.update:
                _print_note(await tickets.update(packs, report))
            if self.open_in:
                _print_note(await tickets.open_ticket(packs, report, self.open_in))
        except BackendError as error:
            again = (" --update" if self.update else "") + (f" --open-ticket {self.open_in}" if self.open_in else "")
            self.failures.append(f"{error}. The report is kept: `rootcall ticket {report.case}{again}` tries again")

    def finish(self) -> None:
        if self.failures:
            for failure in self.failures[:-1]:
                _print_note(f"rootcall: {failure}")
            raise BackendError(self.failures[-1])


def ticket(
    case: flags.CaseId, update: Update = False, open_ticket: OpenTicket = None, config: flags.Config = None
) -> None:
    """Write a stored case's report to its ticket, or open a ticket with it."""
    if not (update or open_ticket):
        raise InputError("give --update, or --open-ticket TRACKER")

    from rootcall.app.wiring import Options, open_runtime
    from rootcall.cli.running import run

    ticket_options = TicketOptions(update, open_ticket)

    async def work() -> None:
        async with open_runtime(Options(config=config, use_model=False)) as runtime:
            record = runtime.store.case(case)
            if record.report is None:
                raise InputError(f"case {record.id} has no report")
            await ticket_options.write(runtime.packs, record.report)

    run(work())
    ticket_options.finish()


def _print_note(line: str) -> None:
    """Print a line on standard error, so that standard output is the report alone."""
    from rootcall.render.wording import one_line

    print(one_line(line), file=sys.stderr)

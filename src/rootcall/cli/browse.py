"""`rootcall cases`, `show` and `export`: what the store holds."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import briefs, flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.core.evidence import Evidence
    from rootcall.store import CaseRecord, Store

SHOWN_LINES = 20


def cases(
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many.")] = 20,
    every: Annotated[bool, typer.Option("--all", help="Include single tool calls.")] = False,
    json: flags.Json = False,
) -> None:
    """List cases, the newest first."""
    from rootcall.app.wiring import open_store
    from rootcall.cases.takeover import close_killed
    from rootcall.cli import terminal
    from rootcall.core.times import iso
    from rootcall.core.units import shortened
    from rootcall.render.wording import headline

    with closing(open_store()) as store:
        close_killed(store)
        records = store.cases(limit, calls=every)
    if json:
        terminal.print_json({"items": [_summary(record) for record in records]})
    elif not records:
        terminal.say("There are no cases yet. `rootcall demo` makes one.")
    else:
        rows = (
            [
                record.id,
                iso(record.created)[:16].replace("T", " "),
                record.status,
                shortened(record.signal.title, 30),
                headline(record.report) if record.report else "",
            ]
            for record in records
        )
        terminal.show(terminal.grid(rows, ["Case", "Opened (UTC)", "Status", "Signal", "Result"]))


def show(
    case: flags.CaseId,
    evidence: Annotated[str | None, typer.Argument(metavar="[EVIDENCE]", help="An id such as e7.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Print the evidence's lines that hold this.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Print every line of the evidence.")] = False,
    ledger: Annotated[
        bool, typer.Option("--ledger", help="List every call, with who made it and how long it took.")
    ] = False,
    offset: Annotated[int, typer.Option(metavar="N", min=0, help="With --brief, skip this many lines.")] = 0,
    raw: Annotated[bool, typer.Option("--raw", help="With --brief, give series as all their samples.")] = False,
    json: flags.Json = False,
    brief: briefs.Flag = False,
    markdown: flags.Markdown = False,
    html: flags.Html = False,
) -> None:
    """Print a case's report, or one piece of its evidence."""
    from rootcall.app.wiring import open_store
    from rootcall.cli import terminal
    from rootcall.gateway import StoredLedger

    form = flags.form_of(json=json and not brief, brief=brief, markdown=markdown, html=html)
    if (offset or raw) and not (brief and evidence):
        raise InputError("--offset and --raw page through a piece of evidence; give its id, and --brief")
    with closing(open_store()) as store:
        record = store.case(case)
        if evidence:
            found = StoredLedger(store, record.id).load().find(evidence)
            if brief:
                from rootcall.cases.briefs.evidence import evidence_brief

                wanted = search or ("*" if every else "")
                briefs.print_brief(evidence_brief(record.id, found, record.report, wanted, offset, raw=raw))
            elif json:
                terminal.print_json(terminal.evidence_json(found) | {"lines": list(found.lines())}, indent=None)
            else:
                _print_evidence(found, record, search, every)
        elif record.report and not ledger:
            briefs.print_report(record.report, form)
        else:
            _print_ledger(store, record, json or brief)


def export(
    case: flags.CaseId,
    path: Annotated[Path | None, typer.Argument(metavar="[PATH]", help="A folder, .zip or .tar.gz to create.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="PATH", help="The same as PATH.")] = None,
) -> None:
    """Write a case as a redacted bundle that replays with no connection."""
    from rootcall.app.exporting import export_case
    from rootcall.app.wiring import open_store

    with closing(open_store()) as store:
        record = store.case(case)
        path = path or output or Path(f"rootcall-{record.id}")
        export_case(store, record, path)
    print(path)


def _summary(record: "CaseRecord") -> dict[str, object]:
    from rootcall.core.times import iso

    found = (
        record.report.diagnosis.model_dump(include={"outcome", "component", "cause", "summary"})
        if record.report
        else {}
    )
    about: dict[str, object] = {
        "case": record.id,
        "created": iso(record.created),
        "status": record.status,
        "kind": record.signal.kind,
    }
    about["feedback"] = record.feedback and record.feedback.model_dump(mode="json")
    run = {"model": record.model, "prompt_version": record.prompt_version, "usage": record.usage.model_dump()}
    return about | {"title": record.signal.title} | found | run


def _print_ledger(store: "Store", record: "CaseRecord", json: bool) -> None:
    from rootcall.cases.questions import last_answer
    from rootcall.cli import terminal
    from rootcall.core.units import shortened

    ledger, answer = store.evidence(record.id), last_answer(store, record.id)
    if json:
        events = [event.model_dump(mode="json") for event in store.events(record.id)]
        details = {
            "answer": answer and answer.text,
            "evidence": [evidence.header() for evidence in ledger],
            "events": events,
        }
        terminal.print_json(_summary(record) | details)
        return
    terminal.say(f"Case {record.id}, {record.status}: {record.signal.title}", *([answer.text] if answer else []))
    rows = [
        [
            evidence.id,
            evidence.actor,
            evidence.status,
            f"{evidence.duration * 1e3:.0f} ms",
            shortened(evidence.call, 150),
        ]
        for evidence in ledger
    ]
    terminal.show(
        terminal.grid(rows, ["Id", "By", "Status", "Took", "Call"], right=[3]) if rows else "It has no evidence."
    )


def _print_evidence(evidence: "Evidence", record: "CaseRecord", search: str | None, every: bool) -> None:
    """Print the digest, and then the lines that the report cites or that were asked for."""
    from rootcall.cases.briefs.evidence import cited_lines, series_lines
    from rootcall.cli import terminal
    from rootcall.core.series import SeriesTable

    terminal.say(evidence.call, *filter(None, [evidence.link]), "", evidence.brief())
    lines = list(evidence.lines())
    if search:
        heading, chosen = (f"Lines that hold {search!r}", [line for line in lines if search.lower() in line.lower()])
    elif every or "\n".join(lines) == evidence.digest:
        heading, chosen = "Every line", (lines if every else [])
    else:
        rows = list(cited_lines(evidence, record.report, lines, SHOWN_LINES))
        heading, chosen = "Cited lines", [lines[row] for row in rows]
        if rows and record.report and isinstance(evidence.data, SeriesTable) and len(evidence.data.times) > 1:
            measured = series_lines(evidence.data.take(rows), record.report.onset)
            terminal.say("", "The cited series, before and after the trouble began:", *measured)
    if chosen or search:
        terminal.say("", f"{heading}:", *chosen)
    if not (every or search) and len(chosen) < len(lines) and "\n".join(lines) != evidence.digest:
        terminal.say("", f"--all prints all {len(lines)} lines, --search TEXT some, and --json the data.")

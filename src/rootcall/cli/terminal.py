"""Reports, answers and evidence on a terminal. Everything goes through `Text`, so nothing is read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from rootcall.cli.printing import print_json as print_json
from rootcall.cli.printing import say as say
from rootcall.core.diagnosis import Commit, Fact, Outcome, cited_facts
from rootcall.core.evidence import Evidence, plain
from rootcall.core.remedy import Proposal
from rootcall.core.report import Answer, Report
from rootcall.core.units import listed
from rootcall.render import wording
from rootcall.render.timeline import opening_sections

WIDEST = 110
COLOURS = {Outcome.CAUSE_FOUND: "red", Outcome.INCONCLUSIVE: "yellow", Outcome.NO_INCIDENT: "green"}
DIFF_COLOURS = {"+": "green", "-": "red"}


def console() -> Console:
    screen = Console(highlight=False, emoji=False, markup=False)
    screen.width = min(screen.width, WIDEST) if screen.is_terminal else WIDEST
    return screen


def text(content: str, style: str = "") -> Text:
    return Text(wording.one_line(content), style)


def show(*parts: RenderableType, wrap: bool = True) -> None:
    """Print without the spaces that pad a table's lines."""
    screen = console()
    with screen.capture() as captured:
        for part in parts:
            screen.print(part, soft_wrap=not wrap)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def grid(rows: Iterable[Sequence[Text | str]], header: Sequence[str] = (), *, right: Sequence[int] = ()) -> Table:
    """Return a table without borders, in which only the last column wraps."""
    cells = [[text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    table = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    count = len(header or cells[0])
    for column in range(count):
        heading, last = header[column] if header else "", column == count - 1
        table.add_column(heading, justify="right" if column in right else "left", no_wrap=not last, overflow="fold")
    for row in cells:
        table.add_row(*row)
    return table


def print_report(report: Report, form: str) -> None:
    if form == "json":
        print_json(report.model_dump(mode="json"))
    elif form == "markdown":
        from rootcall.render.markdown import markdown

        sys.stdout.write(markdown(report))
    elif form == "html":
        from rootcall.render.html import html

        print(html(report))
    else:
        show(*_report(report))


def _report(report: Report) -> Iterable[RenderableType]:
    correction = wording.correction(report)
    colour = "yellow" if correction else COLOURS[report.diagnosis.outcome]
    yield text(wording.signal_line(report), "dim")
    yield ""
    yield text(wording.headline(report), f"bold {colour}")
    if correction:
        yield text(correction, colour)
    yield text(wording.summary(report))
    if report.path:
        cause, *rest = report.path
        yield Text.assemble(text(cause, colour), *(Text.assemble((" → ", "dim"), text(name)) for name in rest))
    yield from (text(line, "dim") for line in wording.map_lines(report))
    if caveat := wording.caveat(report):
        yield text(caveat, "yellow")
    yield from section_parts(opening_sections(report))
    if report.diagnosis.facts:
        yield Text("\nEvidence", "bold")
        yield _facts(report.diagnosis.facts, report)
    for fault in wording.further_faults(report):
        yield Text.assemble((f"\n{fault.heading} · ", "bold"), text(fault.title, f"bold {colour}"))
        yield text(fault.text)
        if fault.facts:
            yield _facts(fault.facts, report)
    yield from _commits(report.diagnosis.commits)
    yield from section_parts(wording.remedy_sections(report))
    if report.escalation and report.escalation.patch:
        yield Text(wording.printable(indent(report.escalation.patch, " " * 7)), "cyan")
    yield from _approval(report.proposal)
    yield from section_parts(wording.sections(report))
    yield from _result(report.result, report.result_error)
    yield ""
    yield text(wording.byline(report), "dim")
    first = next((key for fact in cited_facts(report.diagnosis) for key in wording.cited_ids(fact)), None)
    yield text(f"Check it: rootcall show {report.case} {first}" if first else f"Case {report.case}", "dim")


def _facts(facts: Sequence[Fact], report: Report) -> Table:
    rows = []
    for fact in facts:
        chart = wording.chart_of(fact, report)
        picture = Text("  " + (wording.sparkline(chart.values) if chart else "·"), "cyan")
        rows.append([picture, Text.assemble(text(fact.text), (f" [{', '.join(wording.cited_ids(fact))}]", "dim"))])
    return grid(rows)


def _commits(commits: Sequence[Commit]) -> Iterable[RenderableType]:
    if commits:
        yield Text(f"\n{wording.commits_heading(commits)}", "bold")
    for commit in commits:
        lines = [text(wording.commit_title(commit), "bold"), text(wording.fact_line(commit.fact))]
        lines += [text(commit.url, "dim")] if commit.url else []
        diff = wording.commit_diff(commit).expandtabs(4).splitlines()
        lines += [Text(f"  {line}", DIFF_COLOURS.get(line[:1], "dim")) for line in diff]
        yield grid([[Text("  ·", "dim"), Text("\n").join(lines)]])


def print_sections(sections: Sequence[wording.Section], proposal: Proposal | None = None) -> None:
    if sections:
        show(*section_parts(sections), *_approval(proposal))


def section_parts(sections: Iterable[wording.Section]) -> Iterable[RenderableType]:
    for heading, items in sections:
        yield Text(f"\n{heading}", "bold")
        yield grid([Text("  ·", "dim"), item] for item in items)


def diff_parts(diff: str | None) -> Iterable[RenderableType]:
    for line in wording.printable(diff or "").splitlines():
        style = "dim" if line.startswith(("--- ", "+++ ", "@@")) else {"+": "green", "-": "red"}.get(line[:1], "")
        yield Text(f"     {line}", style)


def _approval(proposal: Proposal | None) -> Iterable[RenderableType]:
    yield from diff_parts(wording.pending_diff(proposal))
    if proposal and (command := wording.approval_line(proposal)):
        yield Text(f"  {wording.approval_hint(proposal)}", "dim")
        yield Text(f"  {command}", "bold cyan")


def _result(result: Any, error: str | None) -> Iterable[RenderableType]:
    if result is not None or error:
        yield Text("\nResult", "bold")
        yield Text(json.dumps(result, indent=2))
    if error:
        yield text(f"This is a fallback, because {error}", "yellow")


def print_answer(answer: Answer, *, streamed: bool = False) -> None:
    if answer.text and not streamed:
        say(answer.text)
    notes: list[RenderableType] = [*_result(answer.result, answer.result_error), ""]
    if answer.unverified:
        notes.append(text(f"Not found in any evidence: {listed(list(answer.unverified), 8)}", "yellow"))
    elif answer.text and not answer.evidence:
        notes.append(text("This answer cites no evidence.", "yellow"))
    notes += [text(f"[{read.id}] {read.call}", "dim") for read in answer.evidence]
    show(*notes, text(f"Case {answer.case} · {wording.spending(answer.usage)}".removesuffix(" · "), "dim"))


def evidence_json(evidence: Evidence) -> dict[str, Any]:
    return evidence.header() | {"data": plain(evidence.data)}

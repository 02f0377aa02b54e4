"""`rootcall knowledge`, `feedback` and `postmortem`: what the team knows, and what it learns from a case."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import RootcallError

if TYPE_CHECKING:
    from rootcall.core.advice import Passage
    from rootcall.core.feedback import Review
    from rootcall.core.report import Report
    from rootcall.knowledge.indexing import Tally

SHOWN_LINES = 8

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Index and search runbooks and earlier cases.")


@app.command()
def sync(config: flags.Config = None, json: flags.Json = False) -> None:
    """Index what is new or changed in the configured folders, Confluence and Notion."""
    from dataclasses import asdict

    from rootcall.app import knowledge
    from rootcall.app.wiring import Options, open_runtime
    from rootcall.cli import running, terminal

    async def work() -> list["Tally"]:
        async with open_runtime(Options(config=config, use_model=False)) as runtime:
            return await knowledge.sync(runtime)

    tallies = running.run(work())
    if json:
        terminal.print_json([asdict(tally) for tally in tallies])
    for tally in () if json else tallies:
        counts = {name: getattr(tally, name) for name in ("added", "updated", "removed", "unchanged")}
        if any(counts.values()) or not tally.error:
            terminal.say(f"{tally.library}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
        terminal.say(*(f"  Skipped {line}" for line in tally.skipped))
    if errors := [tally.error for tally in tallies if tally.error]:
        raise RootcallError("; ".join(errors))


@app.command()
def search(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="An alert's name, symptoms or an error.")],
    limit: Annotated[int, typer.Option(min=1, max=20, metavar="N", help="How many runbooks, and earlier cases.")] = 5,
    config: flags.Config = None,
    json: flags.Json = False,
) -> None:
    """Print the runbooks that best match, and then earlier cases."""
    import warnings

    from rootcall.app.wiring import Options, open_runtime
    from rootcall.cases import retrieval
    from rootcall.cli import running, terminal
    from rootcall.render.wording import one_line

    async def work() -> tuple[list["Passage"], list[str], bool]:
        async with open_runtime(Options(config=config, use_model=False)) as runtime:
            return *await retrieval.search(runtime, " ".join(text), limit), retrieval.has_libraries(runtime)

    passages, problems, configured = running.run(work())
    if problems and not passages:
        raise RootcallError("; ".join(problems))
    for problem in problems:
        warnings.warn(f"results may be missing or old: {one_line(problem)}", stacklevel=1)
    if json:
        terminal.print_json([passage.model_dump(exclude_none=True) for passage in passages])
    elif not passages:
        terminal.say(
            "Nothing matches." + (" No runbooks are configured; set knowledge.folders." if not configured else "")
        )
    for place, passage in enumerate(() if json else passages):
        lines = passage.text.splitlines()
        if place:  # the best is shown whole
            lines = [line for line in lines if line.strip()]
            lines = lines[:SHOWN_LINES] + (["…"] if len(lines) > SHOWN_LINES else [])
        terminal.show(terminal.text(" ".join(filter(None, [passage.source, passage.link])), "bold"), wrap=False)
        terminal.say(*(f"  {line}".rstrip() for line in lines), "")


def feedback(
    case: flags.CaseId,
    right: Annotated[bool | None, typer.Option("--right/--wrong", help="Whether the diagnosis was right.")] = None,
    component: Annotated[str, typer.Option(metavar="NAME", help="What was really at fault.")] = "",
    cause: Annotated[str, typer.Option(metavar="TEXT", help="What was really wrong with it.")] = "",
    note: Annotated[str, typer.Option(metavar="TEXT", help="What the next person should know, such as the fix.")] = "",
    config: flags.Config = None,
    no_incident: Annotated[bool, typer.Option("--no-incident", help="Nothing was broken.")] = False,
    edit: Annotated[bool, typer.Option("--edit", help="Keep the rest of the case's present feedback.")] = False,
) -> None:
    """Confirm or correct a case's diagnosis. Later cases are told your version first.

    What this replaces is printed, and kept. With no option, print the case's reviews."""
    import asyncio

    from rootcall.app.deciding import os_user
    from rootcall.app.wiring import Options, open_runtime
    from rootcall.cases import outbox
    from rootcall.cases.feedback import judge
    from rootcall.cli import running, terminal
    from rootcall.knowledge.memory import cause_text

    names_a_verdict = right is not None or bool(component or cause or no_incident)

    async def work() -> list[str]:
        async with open_runtime(Options(config=config, use_model=False)) as runtime:
            record = runtime.store.case(case)
            report, before = record.report, record.feedback
            if report and before and not (names_a_verdict or note):
                return [_review_line(report, review) for review in (*before.earlier, before)]
            said = (os_user().name, right, component, cause, note)
            given = await asyncio.to_thread(
                judge, runtime, record, *said, no_incident=no_incident, edit=edit or not names_a_verdict
            )
            assert report is not None
            lines = [f"Case {record.id} is now recorded as: {cause_text(report, given)}"]
            if given.earlier and given != before:
                lines += ["That replaces this review, which is kept:", f"  {_review_line(report, given.earlier[-1])}"]
            unsent = await outbox.flush(runtime, record.id)
            return [*lines, *(f"Not sent to {message.destination}: {message.error}" for message in unsent)]

    terminal.say(*running.run(work()))


def _review_line(report: "Report", review: "Review") -> str:
    from rootcall.core.times import iso

    note = f': "{" ".join(review.note.split())}"' if review.note else ""
    return f"{iso(review.time)}  {review.sentence(report.diagnosis.component)}{note}"


def postmortem(case: flags.CaseId, json: flags.Json = False, markdown: flags.Markdown = False) -> None:
    """Draft a postmortem in Markdown: a summary and a timeline, from the case's ledger."""
    from rootcall.app.wiring import open_store
    from rootcall.cases import postmortem
    from rootcall.cli import terminal

    flags.form_of(json=json, markdown=markdown)
    with closing(open_store()) as store:
        draft = postmortem.draft_postmortem(store, store.case(case))
    if json:
        terminal.print_json(draft.model_dump(mode="json"))
    else:
        terminal.say(postmortem.markdown(draft))

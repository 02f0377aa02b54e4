"""`rootcall bench`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.app.benchmark import Band, Scored, Tally

GRADES = ("Set", "Named and right", "Misleading", "Right with no fault", "Partial", "Unsure", "Wrong", "All-clear")
RANKS = ("Set", "Top-1", "Top-3", "False alarms", "Median", "Tokens")
BANDS = ("Confidence", "Right", "Right when it names a cause")
MISLEADING = ("Confidently misleading", "Grade", "Confidence", "What it said")


def bench(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR...", help="Bundles and their labels.csv, or folders of such.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this model; without it, triage alone.")
    ] = None,
    base_url: flags.BaseUrl = None,
    find_onset: Annotated[bool, typer.Option("--find-onset", help="Hide each bundle's start.")] = False,
    json: flags.Json = False,
    config: flags.Config = None,
    watcher: Annotated[bool, typer.Option("--watcher", help="Test a model as a watcher, on a simulated node.")] = False,
) -> None:
    """Score rootcall on labelled bundles, or a model as a watcher."""
    if watcher == bool(folders) or (watcher and find_onset):
        raise InputError("give either a folder of labelled bundles, or --watcher")
    if not folders:
        _examine(model, base_url, config, as_json=json)
        return

    from rich.console import Console
    from rich.progress import Progress

    from rootcall.app.benchmark import scored, tallies
    from rootcall.app.labels import labelled_cases
    from rootcall.app.wiring import Options
    from rootcall.cli import terminal
    from rootcall.cli.running import run

    cases = [case for folder in folders for case in labelled_cases(folder)]
    options = Options(config=config, model=model, base_url=base_url, use_model=bool(model or base_url))

    async def work() -> list["Scored"]:
        results, screen = [], Console(stderr=True)
        with Progress(console=screen, transient=True, disable=not screen.is_terminal) as progress:
            task = progress.add_task("Investigating", total=len(cases))
            async for result in scored(cases, options, find_onset=find_onset):
                results.append(result)
                progress.advance(task)
        return results

    results = run(work())
    totals = tallies(results)
    if json:
        sets = [tally.model_dump(mode="json") for tally in totals]
        terminal.print_json(
            {
                "total": sets[-1],
                "sets": sets[:-1] or sets,
                "cases": [result.model_dump(mode="json") for result in results],
            }
        )
        return
    _print_scores(totals, results)


def _examine(model: str | None, base_url: str | None, config: Path | None, *, as_json: bool) -> None:
    from rootcall.app.watching import examined
    from rootcall.app.wiring import Options
    from rootcall.cli import terminal
    from rootcall.cli.running import run

    marks = run(examined(Options(config=config, model=model, base_url=base_url, keep=False)))
    passed = sum(mark.passed for mark in marks)
    if as_json:
        terminal.print_json({"passed": passed, "total": len(marks), "scenarios": [mark.model_dump() for mark in marks]})
        return
    verdicts = {True: terminal.text("pass", "green"), False: terminal.text("fail", "red")}
    rows = [(mark.scenario, verdicts[mark.passed], str(mark.usage.turns), mark.why or "") for mark in marks]
    terminal.show(terminal.grid(rows, ("Scenario", "Result", "Turns", "Why"), right=[2]))
    tokens = sum(mark.usage.input_tokens + mark.usage.output_tokens for mark in marks)
    terminal.say(f"{passed} of {len(marks)} passed, in {tokens:,} tokens")


def _print_scores(totals: Sequence["Tally"], results: Sequence["Scored"]) -> None:
    from rootcall.app.grading import CONFIDENT
    from rootcall.cli import terminal

    total = totals[-1]
    if total.incidents:
        terminal.say(f"Named and right: {_count(total.named_and_right, total.incidents)}")
    terminal.say(f"Confidently misleading: {_count(total.confidently_misleading, total.cases)}")
    bands = [_band_row(band) for band in total.calibration if band.answers]
    for header, rows in (
        (GRADES, list(map(_grades_row, totals))),
        (RANKS, list(map(_ranks_row, totals))),
        (BANDS, bands),
    ):
        if rows:
            terminal.show("", terminal.grid(rows, header, right=range(1, len(header))))
    if total.right_and_confident is not None:
        terminal.say(f"{total.right_and_confident:.0%} of the right answers have a confidence of {CONFIDENT} or more.")
    misleading = [
        [f"{result.set}/{result.case}", result.grade.value, f"{result.confidence:.2f}", result.summary]
        for result in results
        if result.misleading
    ]
    if misleading:
        terminal.show("", terminal.grid(misleading, MISLEADING))
    terminal.say(*(f"{result.set}/{result.case}: {result.error}" for result in results if result.error))


def _count(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else ""


def _grades_row(tally: "Tally") -> list[str]:
    from rootcall.app.grading import Grade

    return [
        tally.set,
        _count(tally.named_and_right, tally.incidents),
        str(tally.confidently_misleading),
        _count(tally.quiet_right, tally.quiet),
        *(str(tally.grades[mark]) for mark in (Grade.PARTIAL, Grade.UNSURE, Grade.WRONG, Grade.ALL_CLEAR)),
    ]


def _ranks_row(tally: "Tally") -> list[str]:
    return [
        tally.set,
        *("" if share is None else f"{share:.2f}" for share in (tally.top1, tally.top3)),
        f"{tally.false_alarms} of {tally.quiet}" if tally.quiet else "",
        f"{tally.median_seconds:.2f} s",
        f"{tally.tokens:,}",
    ]


def _band_row(band: "Band") -> list[str]:
    return [
        f"{band.low:.2f} to {band.high:.2f}",
        _count(band.right, band.answers),
        _count(band.causes_right, band.causes),
    ]

"""`rootcall bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.app.benchmark import Scored, Tally

HEADER = ("Set", "Incidents", "Top-1", "Top-3", "Missed", "False alarms", "Right if sure", "Median", "Tokens")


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

    from rootcall.app.benchmark import labelled_cases, scored, tallies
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
        sets = [one.model_dump() for one in totals]
        terminal.print_json(
            {"total": sets[-1], "sets": sets[:-1] or sets, "cases": [one.model_dump() for one in results]}
        )
        return
    terminal.show(terminal.grid(map(_row, totals), HEADER, right=range(1, len(HEADER))))
    terminal.say(*(f"{one.set}/{one.case}: {one.error}" for one in results if one.error))


def _examine(model: str | None, base_url: str | None, config: Path | None, *, as_json: bool) -> None:
    from rootcall.app.watching import examined
    from rootcall.app.wiring import Options
    from rootcall.cli import terminal
    from rootcall.cli.running import run

    marks = run(examined(Options(config=config, model=model, base_url=base_url, keep=False)))
    passed = sum(one.passed for one in marks)
    if as_json:
        terminal.print_json({"passed": passed, "total": len(marks), "scenarios": [one.model_dump() for one in marks]})
        return
    verdicts = {True: terminal.text("pass", "green"), False: terminal.text("fail", "red")}
    rows = [(one.scenario, verdicts[one.passed], str(one.usage.turns), one.why or "") for one in marks]
    terminal.show(terminal.grid(rows, ("Scenario", "Result", "Turns", "Why"), right=[2]))
    tokens = sum(one.usage.input_tokens + one.usage.output_tokens for one in marks)
    terminal.say(f"{passed} of {len(marks)} passed, in {tokens:,} tokens")


def _row(tally: "Tally") -> list[str]:
    def share(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}"

    return [
        tally.set,
        str(tally.incidents or ""),
        share(tally.top1),
        share(tally.top3),
        str(tally.missed) if tally.incidents else "",
        f"{tally.false_alarms} of {tally.quiet}" if tally.quiet else "",
        f"{tally.confident_right} of {tally.confident}" if tally.confident else "",
        f"{tally.median_seconds:.2f} s",
        f"{tally.tokens:,}",
    ]

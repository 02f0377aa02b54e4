"""`rootcall bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags

if TYPE_CHECKING:
    from rootcall.app.benchmark import Scored, Tally

HEADER = ("Set", "Incidents", "Top-1", "Top-3", "Missed", "False alarms", "Right if sure", "Median", "Tokens")


def bench(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Bundles and their labels.csv, or folders of such.")
    ],
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this model; without it, triage alone.")
    ] = None,
    base_url: flags.BaseUrl = None,
    find_onset: Annotated[bool, typer.Option("--find-onset", help="Hide each bundle's start.")] = False,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Score rootcall on labelled bundles."""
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

"""`rootcall accuracy`: how often the team has found rootcall right, and the cases that say so."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags

if TYPE_CHECKING:
    from rootcall.app.accuracy import Accuracy, Score
    from rootcall.app.labelling import Exported
    from rootcall.store.listing import Filter


def accuracy(
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only cases opened since, like now-90d.")] = None,
    namespace: flags.Namespace = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the reviewed cases as a folder for `rootcall bench`.")
    ] = None,
    config: flags.Config = None,
    json: flags.Json = False,
) -> None:
    """Print how often your team has found rootcall right, or export those cases."""
    import time
    from contextlib import closing

    from rootcall.app import accuracy as counting
    from rootcall.app.wiring import open_store
    from rootcall.cli import running, terminal
    from rootcall.core.times import parse_time
    from rootcall.core.units import plural
    from rootcall.store.listing import Filter

    wanted = Filter(since=parse_time(since, time.time()) if since else None, namespace=namespace)
    if export is None:
        with closing(open_store()) as store:
            figures = counting.accuracy(store.database, wanted)
        terminal.print_json(figures.model_dump(mode="json")) if json else _print(figures)
        return
    exported = running.run(_export(wanted, export, config))
    if json:
        terminal.print_json(vars(exported))
        return
    terminal.say(
        *(f"Left out {case}: {why}" for case, why in exported.left_out.items()),
        f"Wrote {plural(len(exported.cases), 'case')}. To score them: rootcall bench {export}",
    )


async def _export(wanted: "Filter", folder: Path, config: Path | None) -> "Exported":
    from rootcall.app.accuracy import reviewed_cases
    from rootcall.app.labelling import export_labelled
    from rootcall.app.wiring import Options, open_runtime

    async with open_runtime(Options(config=config, use_model=False)) as runtime:
        store = runtime.store
        records = (store.case(case.id) for case in reviewed_cases(store.database, wanted))
        return export_labelled(store, records, folder, runtime.causes)


def _print(figures: "Accuracy") -> None:
    from rootcall.app.accuracy import FEWEST_FOR_SHARE
    from rootcall.cli import terminal
    from rootcall.core.units import plural

    score = figures.score
    if not score.reviewed:
        terminal.say("No answer has been reviewed. `rootcall feedback CASE` reviews one.")
    else:
        terminal.say(f"Right in {score.right} of {plural(score.reviewed, 'reviewed answer')}.")
        if unreviewed := figures.answers - score.reviewed:
            terminal.say(f"Not reviewed, and so not counted: {unreviewed} of {figures.answers}.")
        scores = [
            ("All", score),
            ("Named a cause", figures.causes),
            ("Said no incident", figures.all_clears),
            *((f"Confidence {band.low:.0%} to {band.high:.0%}", band.score) for band in figures.bands),
        ]
        rows = [[name, f"{part.right} of {part.reviewed}", _share(part)] for name, part in scores if part.reviewed]
        terminal.show("", terminal.grid(rows, ["Answers", "Right", "Share (95% interval)"], right=[1]), "")
        if any(part.reviewed and part.share is None for _, part in scores):
            terminal.say(f"A share takes {FEWEST_FOR_SHARE} reviews.")
        terminal.say(f"Confidently wrong: {figures.misleading}.")
    if figures.inconclusive:
        solved = figures.inconclusive_solved or "none"
        terminal.say(f"Inconclusive, and so not counted: {figures.inconclusive}. People named the cause of {solved}.")


def _share(score: "Score") -> str:
    return "too few" if score.share is None else f"{score.share:.0%} ({score.low:.0%} to {score.high:.0%})"

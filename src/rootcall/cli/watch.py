"""`rootcall watch`, `rootcall watch once` and `rootcall check`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.core.watching import Run

FAILED, TROUBLE, UNSURE = 1, 3, 4  # exit codes of `check`; 2 is for bad input, as everywhere

NoModel = Annotated[bool, typer.Option("--no-model", help="Use checks and triage alone.")]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def watch(
    called: typer.Context,
    skill: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Watch only this, and run no schedule. Repeatable.")
    ] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    json: Annotated[bool, typer.Option("--json", help="Print each change as a line of JSON.")] = False,
    config: flags.Config = None,
) -> None:
    """Keep watchers and schedules running, on a live board."""
    if called.invoked_subcommand:
        if any(called.params.values()):
            raise InputError(f"put the options after `watch {called.invoked_subcommand}`")
        return
    import asyncio

    from rootcall.app.watching import supervising
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import board
    from rootcall.cli.running import run

    packs = named_packs(prometheus, kubeconfig, context)
    options = Options(config=config, packs=packs, model=model, base_url=base_url, use_model=not no_model)

    async def work() -> None:
        with contextlib.suppress(asyncio.CancelledError):  # being stopped is how this command ends
            async with supervising(options, skill or ()) as supervisor:
                await board.follow(supervisor, as_json=json)

    run(work())


@app.command()
def once(
    skill: Annotated[str, typer.Argument(help="A skill of a configured pack, such as beam; or host.")],
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why you ask; a model is told.")] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Take one snapshot, and judge it at once by its thresholds."""
    from rootcall.app.watching import look_once
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import board, terminal
    from rootcall.cli.running import Progress, run

    packs, progress = named_packs(prometheus, kubeconfig, context), Progress()
    options = Options(
        config=config, packs=packs, model=model, base_url=base_url, use_model=not no_model, **progress.hooks
    )
    with progress:
        look = run(look_once(options, skill, reason))
    terminal.print_json(look.model_dump(mode="json")) if json else terminal.show(*board.look_parts(look))


def check(
    schedules: Annotated[list[str] | None, typer.Argument(metavar="[SCHEDULE]...", help="By default, all.")] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Run schedules once. Exits 3 if one finds a cause, 1 if one fails, and 4 if one is inconclusive."""
    from rootcall.app.watching import run_schedules
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import board, terminal
    from rootcall.cli.running import run

    packs = named_packs(prometheus, kubeconfig, context)
    options = Options(config=config, packs=packs, model=model, base_url=base_url, use_model=not no_model)
    runs = run(run_schedules(options, schedules or ()))
    if json:
        terminal.print_json({"items": [run.model_dump(mode="json") for run in runs]})
    else:
        terminal.show(terminal.grid(map(board.run_row, runs), ("Schedule", "Result", "Case", "Summary")))
    raise typer.Exit(exit_code(runs))


def exit_code(runs: "list[Run]") -> int:
    outcomes = {run.outcome for run in runs}
    if "cause_found" in outcomes:
        return TROUBLE
    return FAILED if any(run.error for run in runs) else UNSURE if "inconclusive" in outcomes else 0

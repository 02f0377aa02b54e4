"""`rootcall proposals`, `approve`, `reject`, `verify` and `halt`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags

if TYPE_CHECKING:
    from rootcall.app.wiring import Options

Token = Annotated[str, typer.Argument(metavar="TOKEN", help="A proposal's token, from its report.")]
Wait = Annotated[str, typer.Option(metavar="TIME", help="How long to wait for signs of recovery; 0 not to.")]


def proposals(
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many.")] = 20,
    pending: Annotated[bool, typer.Option("--pending", help="Only those that await a decision.")] = False,
    json: flags.Json = False,
) -> None:
    """List proposed fixes, the newest first."""
    from rootcall.cli import approving
    from rootcall.cli.running import run

    run(approving.listing(limit, pending=pending, json=json))


def approve(
    token: Token,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it against the live system; change nothing.")
    ] = False,
    wait: Wait = "30s",
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Apply a proposed fix, once, and check that it worked.

    It connects as the investigation did, unless told otherwise. Exits 1 if refused or failed, 3 if it did not help.
    """
    from rootcall.cli import approving
    from rootcall.cli.running import run
    from rootcall.core.times import parse_duration

    options, max_wait = _options(config, prometheus, kubeconfig, context), parse_duration(wait)
    if dry_run:
        run(approving.preview(token, options, json=json))
    else:
        raise typer.Exit(run(approving.approve(token, options, max_wait, json=json)))


def reject(token: Token, json: flags.Json = False, config: flags.Config = None) -> None:
    """Turn a proposed fix down."""
    from rootcall.cli import approving
    from rootcall.cli.running import run

    run(approving.reject(token, _options(config, None, None, None), json=json))


def propose(
    token: Token,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Propose again a fix that was rejected, was withdrawn or has expired.

    It is planned afresh and gets a new token. It is refused if the trouble is over.
    """
    from rootcall.cli import approving
    from rootcall.cli.running import run

    run(approving.propose(token, _options(config, prometheus, kubeconfig, context), json=json))


def verify(
    token: Token,
    wait: Annotated[str | None, typer.Option(metavar="TIME", help="Give up after this long.")] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Wait for the verdict on a fix that was approved."""
    from rootcall.cli import approving
    from rootcall.cli.running import run
    from rootcall.core.times import parse_duration

    options = _options(config, prometheus, kubeconfig, context)
    raise typer.Exit(run(approving.verify(token, options, parse_duration(wait) if wait else None, json=json)))


def halt(lift: Annotated[bool, typer.Option("--lift", help="Allow actions again.")] = False) -> None:
    """Stop all actions, in every process that shares the store."""
    from rootcall.app.deciding import os_user
    from rootcall.app.wiring import open_store
    from rootcall.remedy import decisions

    with closing(open_store()) as store:
        decisions.halt(store, os_user(), halted=not lift)
    print("Actions are allowed again." if lift else "All actions are halted. `rootcall halt --lift` allows them again.")


def _options(
    config: flags.Config, prometheus: str | None, kubeconfig: flags.Kubeconfig, context: str | None
) -> "Options":
    from rootcall.app.wiring import Options, named_packs

    return Options(config=config, packs=named_packs(prometheus, kubeconfig, context))

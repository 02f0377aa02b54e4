"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from rootcall.cli.commands import Commands
from rootcall.core.errors import InputError, RootcallError

app = typer.Typer(cls=Commands, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


@app.callback(invoke_without_command=True)
def _root(
    config: Annotated[str | None, typer.Option(metavar="FILE", help="The configuration file.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """An on-call investigator: it names what broke and shows evidence that you can check."""
    if config:
        os.environ["ROOTCALL_CONFIG"] = config
    if version:
        from importlib.metadata import version as version_of

        print(f"rootcall {version_of('rootcall')}")
        raise typer.Exit


def main() -> None:
    # Triage never multiplies matrices, so numpy's pool of threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # to find them it opens every package's metadata
    # Imports and parsed replies make many objects and few cycles; the collector's usual pace is wasted on them.
    gc.set_threshold(100_000, 10, 10)
    warnings.showwarning = lambda message, *_, **__: print(f"rootcall: warning: {message}", file=sys.stderr)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # a service manager may have closed it
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        app(prog_name="rootcall")
    except RootcallError as error:
        from rootcall.core.redaction import redacted
        from rootcall.render.wording import one_line

        print(f"rootcall: {one_line(redacted(str(error)))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or the exit would search every module for cycles

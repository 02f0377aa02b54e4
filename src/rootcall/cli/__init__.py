"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from rootcall.cli.commands import Commands
from rootcall.core.errors import InputError, RootcallError


class _CommandsOrFiles(Commands):
    """`rootcall FILE...` is short for `rootcall investigate --bundle FILE ...`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """With files and no command, the flags that come before the first file are `investigate`'s too."""
        ctx.ignore_unknown_options = any(map(_is_path, args)) and self.commands.keys().isdisjoint(args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        if args[0] in self.commands or not (_is_path(args[0]) or args[0].startswith("-")):
            return super().resolve_command(ctx, args)
        name, command, _ = super().resolve_command(ctx, ["investigate"])
        valued = {flag for option in command.params if not getattr(option, "is_flag", True) for flag in option.opts}
        is_file = (before not in valued and _is_path(word) for before, word in zip(["", *args], args, strict=False))
        return name, command, [f"--bundle={word}" if file else word for word, file in zip(args, is_file, strict=True)]


def _is_path(word: str) -> bool:
    """Return whether a word is a file, or is plainly meant to be one, and not a flag or a question."""
    if word.startswith("-"):
        return word == "-"
    is_like_one = " " not in word and "://" not in word and ("/" in word or bool(Path(word).suffix))
    return is_like_one or os.path.lexists(word)


_LARGE = ("rootcall.", "sqlalchemy.", "numpy.", "pydantic.", "rich.")

app = typer.Typer(cls=_CommandsOrFiles, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


@app.callback(invoke_without_command=True)
def _root(
    config: Annotated[str | None, typer.Option(metavar="FILE", help="The configuration file.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """An on-call investigator: it names what broke and shows evidence that you can check.

    `rootcall FILE...` investigates saved logs, kubectl's output, CSV, traces, or a folder or an archive of them.
    """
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
        _hurry_the_exit()


def _hurry_the_exit() -> None:
    """Spare the exit from freeing the largest libraries object by object, and from searching them for cycles."""
    kept: list[object] = [vars(module).copy() for name, module in sys.modules.copy().items() if name.startswith(_LARGE)]
    kept.append(kept)
    gc.freeze()

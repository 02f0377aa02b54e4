"""`--brief`, which prints an answer as one short line of JSON, and `rootcall skill`, which tells an agent of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.cases.briefs.brief import Brief
    from rootcall.core.report import Report

Flag = Annotated[bool, typer.Option("--brief", help="Print short JSON, with what to ask next, for an agent.")]
Case = Annotated[
    str | None, typer.Option("--case", metavar="CASE", help="Use what this case read, or 'last', and read nothing.")
]
SKILL = "SKILL.md"


def print_brief(brief: "Brief") -> None:
    from rootcall.cases.briefs.brief import compact
    from rootcall.render.wording import printable

    print(printable(compact(brief.with_commands())))


def print_report(report: "Report", form: str) -> None:
    if form == "brief":
        from rootcall.cases.briefs.report import report_brief

        print_brief(report_brief(report))
    elif form == "json":
        from rootcall.cli.printing import print_json

        print_json(report.model_dump(mode="json"))
    else:
        from rootcall.cli import terminal

        terminal.print_report(report, form)


def skill(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="An agent's folder of skills, such as .claude/skills.")
    ] = None,
) -> None:
    """Print the skill that tells a coding agent when and how to use rootcall, or install it in a folder."""
    from importlib.resources import files

    text = files("rootcall").joinpath(f"skills/rootcall/{SKILL}").read_text(encoding="utf-8")
    if folder is None:
        print(text, end="")
        return
    path = folder.expanduser() / "rootcall" / SKILL
    try:
        if path.exists() and path.read_bytes() != text.encode():
            raise InputError(f"{path} exists and differs; delete it to have it replaced")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    print(path)

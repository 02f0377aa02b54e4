"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rootcall.core.errors import InputError

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The configuration file.")]
Prometheus = Annotated[str | None, typer.Option(metavar="URL", help="Prometheus, with any path prefix.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A Kubernetes cluster; KUBECONFIG names one too.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context, if not its current one.")]
Bundle = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Saved evidence: a file, a folder, an archive, or - for stdin. Repeatable."),
]
Logs = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="A log file, a folder of them or a glob. Repeatable.")
]
Host = Annotated[bool, typer.Option("--host", help="Look at this machine: CPU, memory, disks, processes.")]
Namespace = Annotated[str | None, typer.Option(metavar="NS", help="Look only in this namespace.")]
End = Annotated[str | None, typer.Option(metavar="TIME", help="Where the window closes; nothing later is read.")]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="provider:name, a well-known name, or a configured one.")
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="An OpenAI-compatible Chat Completions server.")]
Toolsets = Annotated[
    list[Path] | None, typer.Option("--toolset", metavar="FILE", help="Tools in YAML, as for HolmesGPT. Repeatable.")
]
Schema = Annotated[Path | None, typer.Option(metavar="FILE", help="A JSON Schema for a result in your own form.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown.")]
Html = Annotated[bool, typer.Option("--html", help="Print a self-contained page with charts.")]
CaseId = Annotated[str, typer.Argument(metavar="CASE", help="A case's id, the start of it, or 'last'.")]


def form_of(**forms: bool) -> str:
    """Return the output format that was asked for, or `text` if none was."""
    chosen = [name for name, wanted in forms.items() if wanted]
    if len(chosen) > 1:
        raise InputError(f"choose one of --{' and --'.join(chosen)}")
    return chosen[0] if chosen else "text"


def require_bundle_alone(bundle: list[Path] | None, **connections: object) -> None:
    if bundle and (other := next((name for name, given in connections.items() if given), None)):
        raise InputError(f"a bundle replays with no connection; give --bundle or --{other}, not both")

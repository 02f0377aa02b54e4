"""`rootcall prom`: the Prometheus tools for people, behind the same gateway and guardrails."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rootcall.core.evidence import Evidence

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

Expression = Annotated[str, typer.Argument(metavar="EXPR", help="A PromQL expression.")]
Selector = Annotated[str | None, typer.Option(metavar="SELECTOR", help='Only series that match, like up{job="api"}.')]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many.")]
End = Annotated[str | None, typer.Option(metavar="TIME", help="By default, now.")]


def _shared(
    prometheus: Annotated[
        str | None, typer.Option("--prometheus", "--url", metavar="URL", help="With any path prefix.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="text|json", help="How to print.")] = None,
    auth_header: Annotated[str | None, typer.Option(metavar="VALUE", help="The Authorization header.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Another header. Repeatable.")
    ] = None,
    cookie: Annotated[str | None, typer.Option(metavar="VALUE", help="The Cookie header.")] = None,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A file that holds a bearer token.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="The X-Scope-OrgID header.")] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The authority to trust.")] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A client certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")] = None,
    insecure_skip_verify: Annotated[
        bool, typer.Option("--insecure-skip-verify", help="Trust any certificate.")
    ] = False,
    config: flags.Config = None,
) -> None:
    """Declare, in this signature, the options that every subcommand takes."""


@dataclass
class Server:
    """The shared options, which may come before the subcommand or after it."""

    given: dict[str, Any] = field(default_factory=dict)

    @property
    def json(self) -> bool:
        if (output := self.given.get("output", "text").lower()) not in ("text", "json"):
            raise InputError(f"--output must be text or json, not {output!r}")
        return bool(output == "json")

    def call(self, tool: str, *, settings: dict[str, Any] | None = None, **arguments: Any) -> "Evidence":
        from rootcall.app.config import load_config
        from rootcall.app.wiring import Options, pack_settings
        from rootcall.cli.tools import called

        own = {
            key: value for key, value in self.given.items() if key not in ("prometheus", "output", "header", "config")
        }
        own |= {"url": self.given.get("prometheus"), "headers": dict(map(_header, self.given.get("header", ())))}
        config = load_config(self.given.get("config"))
        merged = pack_settings(config, Options(packs={"prometheus": own | (settings or {})})).get("prometheus", {})
        if "url" not in merged:
            raise InputError("no Prometheus is configured; give --prometheus URL, or run `rootcall init`")
        alone = config.model_dump(include={"tools", "redaction"})
        return called(Options(config=alone, packs={"prometheus": merged}, use_model=False, keep=False), tool, arguments)

    def print(self, evidence: "Evidence", as_text: Callable[[Any], list[Any]] | None = None) -> None:
        from rich.text import Text

        from rootcall.cli import terminal
        from rootcall.core.evidence import plain
        from rootcall.render.wording import one_line, printable

        if self.json:
            about = {
                key: value for key, value in evidence.header().items() if key in ("status", "window", "cut", "warnings")
            }
            terminal.print_json(about | {"data": plain(evidence.data)}, indent=None)
            return
        if evidence.status != "empty":
            lines = as_text(evidence.data) if as_text else evidence.lines()
            terminal.show(*(line if isinstance(line, Text) else Text(printable(line)) for line in lines), wrap=False)
        notes = [
            evidence.status == "empty" and "nothing matched",
            evidence.cut and f"cut: {evidence.cut}",
            *evidence.warnings,
        ]
        for note in filter(None, notes):
            print(one_line(f"note: {note}"), file=sys.stderr)


def _header(text: str) -> tuple[str, str]:
    cut = min((at for at in (text.find(":"), text.find("=")) if at > 0), default=0)
    if not cut:
        raise InputError("--header must be written as 'Name: value'")
    return text[:cut].strip(), text[cut + 1 :].strip()


def _with_shared(function: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a command, and pass them to it as its first argument."""
    shared = inspect.signature(_shared).parameters

    @functools.wraps(function)
    def command(context: typer.Context, **values: Any) -> None:
        server = context.ensure_object(Server)
        for name in shared:
            if value := values.pop(name):
                server.given[name] = [*server.given.get(name, ()), *value] if name == "header" else value
        function(server, **values)

    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [context, *list(inspect.signature(function).parameters.values())[1:], *shared.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@app.callback()
@_with_shared
def _group(server: Server) -> None:
    """Query Prometheus."""


@app.command()
@_with_shared
def ping(server: Server) -> None:
    """Check that it answers a query."""
    evidence = server.call("prom_query", query="vector(1)")
    server.print(evidence, lambda _: [f"ok, in {evidence.duration * 1e3:.0f} ms"])


@app.command()
@_with_shared
def buildinfo(server: Server) -> None:
    """Print its version."""
    server.print(server.call("prom_buildinfo"))


@app.command()
@_with_shared
def metrics(
    server: Server,
    match: Annotated[str | None, typer.Option(metavar="TEXT", help="Words in the name, a|b, or a selector.")] = None,
    limit: Limit = None,
) -> None:
    """List the names of the last hour's metrics."""
    server.print(server.call("prom_metrics", match=match, limit=limit))


@app.command()
@_with_shared
def labels(server: Server, match: Selector = None, limit: Limit = None) -> None:
    """List the names of the last hour's labels."""
    server.print(server.call("prom_labels", match=match, limit=limit))


@app.command("label-values")
@_with_shared
def label_values(
    server: Server,
    label: Annotated[str, typer.Argument(metavar="LABEL", help="The label's name, such as job.")],
    match: Selector = None,
    limit: Limit = None,
) -> None:
    """List one label's values in the last hour."""
    server.print(server.call("prom_label_values", label=label, match=match, limit=limit))


@app.command()
@_with_shared
def query(server: Server, expression: Expression, time: End = None) -> None:
    """Evaluate an expression at one time."""
    from rootcall.cli.plot import value_lines

    server.print(server.call("prom_query", query=expression, time=time), value_lines)


@app.command("range")
@_with_shared
def range_(
    server: Server,
    expression: Expression,
    start: Annotated[str, typer.Option(metavar="TIME", help="Like now-1h, 1h, or 2026-03-01T03:00:00Z.")],
    end: End = None,
    step: Annotated[str | None, typer.Option(metavar="DURATION", help="By default, one that gives 240 points.")] = None,
) -> None:
    """Evaluate an expression over time, and draw it."""
    from rootcall.cli.plot import plot

    evidence = server.call("prom_range", query=expression, start=start, end=end, step=step)
    server.print(evidence, lambda table: [str(evidence.window), *plot(table), evidence.digest])


@app.command()
@_with_shared
def series(
    server: Server,
    match: Annotated[str, typer.Option(metavar="SELECTOR", help='Like up{job="api"}.')],
    start: Annotated[str | None, typer.Option(metavar="TIME", help="By default, an hour ago.")] = None,
    end: End = None,
    max_series: Limit = None,
) -> None:
    """List the series that match a selector."""
    from rootcall.core.series import label_text

    evidence = server.call("prom_series", settings={"max_series": max_series}, match=match, start=start, end=end)
    server.print(evidence, lambda found: [label_text(labels) for labels in found])

"""`rootcall map`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags

if TYPE_CHECKING:
    from rich.console import RenderableType

    from rootcall.core.system import System


def map(  # noqa: A001 - a command is the function of its name
    bundle: flags.Bundle = None,
    logs: flags.Logs = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    host: flags.Host = False,
    namespace: flags.Namespace = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Where the window opens, like now-6h.")] = None,
    end: flags.End = None,
    json: flags.Json = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    config: flags.Config = None,
) -> None:
    """Print what the system is made of, what depends on what, and how each of those is known."""
    form = flags.form_of(json=json, mermaid=mermaid)
    flags.require_bundle_alone(bundle, prometheus=prometheus, kubeconfig=kubeconfig, host=host)

    from rootcall.app import intake
    from rootcall.app.mapping import map_system
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import terminal
    from rootcall.cli.running import run
    from rootcall.render import system as render

    options = Options(
        config=config,
        bundle=intake.read_bundle(bundle),
        logs=intake.log_patterns(logs or ()),
        packs=named_packs(prometheus, kubeconfig, context),
        host=host,
        use_model=False,
    )
    system = run(map_system(options, namespace=namespace, start=start, end=end))
    if form == "json":
        terminal.print_json(system.model_dump(mode="json"))
    elif form == "mermaid":
        print(render.mermaid(system))
    else:
        terminal.show(*_parts(system))


def _parts(system: "System") -> "Iterator[RenderableType]":
    from rich.text import Text

    from rootcall.cli.terminal import grid, section_parts, text
    from rootcall.core.units import plural
    from rootcall.render.system import edge_rows, entity_row, gap_lines

    count = len(system.entities)
    entities = f"{count} {'entity' if count == 1 else 'entities'}"
    yield text(f"{entities} and {plural(len(system.edges), 'edge')} ({system.window})", "dim")
    if system.entities:
        yield Text("\nEntities", "bold")
        yield grid([entity_row(entity) for entity in system.entities], ["Name", "Kind", "Technology", "Seen in"])
    if system.edges:
        yield Text("\nEdges", "bold")
        yield grid(edge_rows(system), ["From", "", "To", "Evidence"])
    yield from section_parts([("Could not see", gaps)] if (gaps := gap_lines(system)) else [])
    cited = next((support.citation for edge in system.edges for support in edge.evidence if support.citation), None)
    if cited:
        yield ""
        yield text(f"Check it: rootcall show {system.case} {cited.evidence}", "dim")

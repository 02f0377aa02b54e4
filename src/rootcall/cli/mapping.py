"""`rootcall map` and `rootcall timeline`."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from rootcall.cli import briefs, flags
from rootcall.core.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from rootcall.cases.briefs.system import Gathered
    from rootcall.core.system import System

Start = Annotated[str | None, typer.Option(metavar="TIME", help="Where the window opens, like now-6h.")]


class _Sources(NamedTuple):
    bundle: list[Path] | None
    logs: list[str] | None
    prometheus: str | None
    kubeconfig: Path | None
    context: str | None
    host: bool
    namespace: str | None
    start: str | None
    end: str | None


def map(  # noqa: A001 - a command is the function of its name
    bundle: flags.Bundle = None,
    logs: flags.Logs = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    host: flags.Host = False,
    namespace: flags.Namespace = None,
    start: Start = None,
    end: flags.End = None,
    case: briefs.Case = None,
    component: Annotated[
        str, typer.Option(metavar="NAME", help="Only what it depends on, and what depends on it.")
    ] = "",
    depth: Annotated[int, typer.Option(metavar="N", min=1, help="How many edges to follow from --component.")] = 1,
    json: flags.Json = False,
    brief: briefs.Flag = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    config: flags.Config = None,
) -> None:
    """Print what the system is made of, what depends on what, and how each of those is known."""
    form = flags.form_of(json=json and not brief, brief=brief, mermaid=mermaid)
    sources = _Sources(bundle, logs, prometheus, kubeconfig, context, host, namespace, start, end)
    gathered = _gathered(sources, case, config)

    from rootcall.cases.briefs.system import around, map_brief
    from rootcall.cli import terminal
    from rootcall.render import system as render

    if brief:
        briefs.print_brief(map_brief(gathered, component, depth))
        return
    system = around(gathered.system(), component, depth) if component else gathered.system()
    if form == "json":
        terminal.print_json(system.model_dump(mode="json"))
    elif form == "mermaid":
        print(render.mermaid(system))
    else:
        terminal.show(*_parts(system))


def timeline(
    bundle: flags.Bundle = None,
    logs: flags.Logs = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    host: flags.Host = False,
    namespace: flags.Namespace = None,
    start: Start = None,
    end: flags.End = None,
    case: briefs.Case = None,
    component: Annotated[str, typer.Option(metavar="NAME", help="Only its changes; any part of its name.")] = "",
    json: flags.Json = False,
    brief: briefs.Flag = False,
    config: flags.Config = None,
) -> None:
    """Print the deploys, restarts and edits that any source shows, in order."""
    sources = _Sources(bundle, logs, prometheus, kubeconfig, context, host, namespace, start, end)
    gathered = _gathered(sources, case, config)

    from rootcall.cases.briefs.system import timeline_brief
    from rootcall.cli import terminal

    found = timeline_brief(gathered, component, whole=not brief)
    if json or brief:
        briefs.print_brief(found)
    else:
        terminal.say(*found.lines)


def _gathered(sources: _Sources, case: str | None, config: Path | None) -> "Gathered":
    flags.require_bundle_alone(
        sources.bundle, prometheus=sources.prometheus, kubeconfig=sources.kubeconfig, host=sources.host
    )
    if case and (given := next((name for name, value in sources._asdict().items() if value), None)):
        raise InputError(f"--case uses what that case read, so it does not go with --{given}")

    from rootcall.app import intake, mapping
    from rootcall.app.config import load_config, stated_calls
    from rootcall.app.wiring import Options, named_packs, open_store
    from rootcall.cli.running import run

    if case:
        calls = stated_calls(load_config(config))
        with closing(open_store()) as store:
            return mapping.stored(store, store.case(case), calls)
    options = Options(
        config=config,
        bundle=intake.read_bundle(sources.bundle),
        logs=intake.log_patterns(sources.logs or ()),
        packs=named_packs(sources.prometheus, sources.kubeconfig, sources.context),
        host=sources.host,
        use_model=False,
    )
    return run(mapping.look(options, namespace=sources.namespace, start=sources.start, end=sources.end))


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

"""`rootcall tools`: the model's tools, by hand."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rootcall.cli import flags
from rootcall.core.errors import BackendError

if TYPE_CHECKING:
    from rootcall.app.wiring import Options
    from rootcall.cases.runtime import Runtime
    from rootcall.core.evidence import Evidence

app = typer.Typer(help="List the tools, or call one.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_tools(
    bundle: flags.Bundle = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    toolsets: flags.Toolsets = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """List the tools that a model can call."""
    from rootcall.app import intake
    from rootcall.app.wiring import Options, named_packs, open_runtime
    from rootcall.cases.calls import offered_tools
    from rootcall.cli import terminal
    from rootcall.cli.running import run
    from rootcall.plugin import Tool

    recorded = intake.read_bundle(bundle)
    options = Options(
        config=config,
        bundle=recorded,
        packs=named_packs(prometheus, kubeconfig, context),
        toolsets=toolsets or (),
        use_model=False,
        keep=False,
    )

    async def work() -> list[Tool]:
        async with open_runtime(options) as runtime:
            await _warn_of_failures(runtime)
            return await offered_tools(runtime, options.window)

    tools = run(work())
    if json:
        terminal.print_json(
            [
                {"name": tool.name, "description": tool.description, "policy": tool.policy, "parameters": tool.schema}
                for tool in tools
            ]
        )
    else:
        rows = ([tool.name, tool.policy, f"({', '.join(tool.parameters)}) {tool.description}"] for tool in tools)
        terminal.show(terminal.grid(rows, ["Tool", "Policy", "Arguments and purpose"]))


@app.command()
def call(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The tool, as `rootcall tools list` names it.")],
    args: Annotated[str, typer.Option(metavar="JSON", help="The arguments, as an object.")] = "{}",
    case: Annotated[str | None, typer.Option("--case", metavar="CASE", help="Call it inside this case.")] = None,
    bundle: flags.Bundle = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    toolsets: flags.Toolsets = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Call a tool and print what a model would see. Your call is its own approval."""
    from rootcall.app import intake
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli import terminal
    from rootcall.core.errors import InputError
    from rootcall.core.text import parsed_json

    if not isinstance(arguments := parsed_json(args, "--args"), dict):
        raise InputError('--args must be a JSON object, like {"query": "up"}')
    options = Options(
        config=config,
        bundle=intake.read_bundle(bundle),
        packs=named_packs(prometheus, kubeconfig, context),
        toolsets=toolsets or (),
        use_model=False,
    )
    evidence = called(options, name, arguments, case)
    if json:
        terminal.print_json(terminal.evidence_json(evidence), indent=None)
    else:
        terminal.say(evidence.brief())


def called(options: "Options", name: str, arguments: dict[str, Any], case: str | None = None) -> "Evidence":
    """Call a tool for a person, through the gateway. A failure is raised."""
    from rootcall.app.wiring import open_runtime
    from rootcall.cases.calls import call_by_hand
    from rootcall.cli.running import run

    async def work() -> "Evidence":
        async with open_runtime(options) as runtime:
            if name not in runtime.toolbox.tools:
                await _warn_of_failures(runtime)
            return await call_by_hand(runtime, name, arguments, case, options.window)

    evidence = run(work())
    if evidence.failed:
        raise BackendError(evidence.digest)
    return evidence


async def _warn_of_failures(runtime: "Runtime") -> None:
    from rootcall.cases.gathering import discover
    from rootcall.render.wording import one_line

    for trouble in await discover(runtime):
        print(f"rootcall: warning: {one_line(trouble)}", file=sys.stderr)

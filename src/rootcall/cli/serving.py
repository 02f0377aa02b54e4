"""`rootcall serve`, `worker` and `mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rootcall.cli import flags

if TYPE_CHECKING:
    from rootcall.app.wiring import Options

Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 for everywhere.")]
NoModel = Annotated[bool, typer.Option("--no-model", help="Answer with triage alone, whatever is asked for.")]


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on.")] = 8080,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    toolsets: flags.Toolsets = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave the work to `rootcall worker`.")] = False,
    config: flags.Config = None,
) -> None:
    """Run as a service: webhooks, the API, the web page and MCP."""
    import asyncio

    from rootcall.server import running

    options = _options(config, prometheus, kubeconfig, context, model, base_url, no_model, toolsets)
    asyncio.run(running.serve(options, (host, port), all_routes=True, work=not no_worker))


def worker(
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Answer /healthz, /readyz and /metrics here.")
    ] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    toolsets: flags.Toolsets = None,
    config: flags.Config = None,
) -> None:
    """Share the work of the servers that use the same store."""
    import asyncio

    from rootcall.server import running

    options = _options(config, prometheus, kubeconfig, context, model, base_url, no_model, toolsets)
    asyncio.run(running.serve(options, None if port is None else (host, port), all_routes=False, work=True))


def mcp(
    bundle: flags.Bundle = None,
    logs: flags.Logs = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: NoModel = False,
    toolsets: flags.Toolsets = None,
    config: flags.Config = None,
) -> None:
    """Be an MCP server on standard input and output."""
    from dataclasses import replace

    from rootcall.app.intake import log_patterns, read_bundle
    from rootcall.cli.running import run
    from rootcall.server.mcp import serve_stdio

    options = _options(config, prometheus, kubeconfig, context, model, base_url, no_model, toolsets)
    run(serve_stdio(replace(options, bundle=read_bundle(bundle), logs=log_patterns(logs or ()))))


def _options(
    config: Path | None,
    prometheus: str | None,
    kubeconfig: Path | None,
    context: str | None,
    model: str | None,
    base_url: str | None,
    no_model: bool,
    toolsets: list[Path] | None,
) -> "Options":
    from rootcall.app.wiring import Options, named_packs

    packs = named_packs(prometheus, kubeconfig, context)
    return Options(
        config=config, packs=packs, model=model, base_url=base_url, use_model=not no_model, toolsets=toolsets or ()
    )

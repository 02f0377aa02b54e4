"""`rootcall ask` and `rootcall chat`."""

from typing import Annotated

import typer

from rootcall.cli import flags
from rootcall.core.errors import RootcallError


def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="What to ask, in plain words.")],
    case: Annotated[str | None, typer.Option("--case", metavar="CASE", help="Follow up on this case.")] = None,
    bundle: flags.Bundle = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    toolsets: flags.Toolsets = None,
    schema: flags.Schema = None,
    json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Have a model answer one question from your systems."""
    from rootcall.app import intake
    from rootcall.app.wiring import Options, named_packs, open_runtime
    from rootcall.cases.questions import answer, case_for
    from rootcall.cli import terminal
    from rootcall.cli.running import Progress, run
    from rootcall.core.report import Answer

    shape, recorded, progress = intake.read_schema(schema), intake.read_bundle(bundle), Progress()
    packs = named_packs(prometheus, kubeconfig, context)
    options = Options(
        config=config,
        bundle=recorded,
        packs=packs,
        model=model,
        base_url=base_url,
        toolsets=toolsets or (),
        **progress.hooks,
    )

    async def work() -> Answer:
        async with open_runtime(options) as runtime:
            with progress:
                return await answer(case_for(runtime, question, case, options.window), question, schema=shape)

    reply = run(work())
    if json:
        terminal.print_json(reply.model_dump(mode="json"))
    elif reply.text:
        terminal.print_answer(reply)
    if reply.incomplete:
        raise RootcallError(f"{reply.incomplete} (case {reply.case})")


def chat(
    case: Annotated[
        str | None, typer.Argument(metavar="[CASE]", help="Resume this case; 'last' is the newest.")
    ] = None,
    bundle: flags.Bundle = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    context: flags.Context = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    toolsets: flags.Toolsets = None,
    config: flags.Config = None,
) -> None:
    """Talk with a model about your systems, or about a case."""
    from rootcall.app import intake
    from rootcall.app.wiring import Options, named_packs
    from rootcall.cli.conversation import Chat

    packs = named_packs(prometheus, kubeconfig, context)
    recorded = intake.read_bundle(bundle)
    options = Options(
        config=config, bundle=recorded, packs=packs, model=model, base_url=base_url, toolsets=toolsets or ()
    )
    Chat(options, case).run()

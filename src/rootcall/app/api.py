"""The Python API. Async inside, with one blocking wrapper outside."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from rootcall.app import intake
from rootcall.app.intake import Document, Location
from rootcall.app.tickets import ticket_signal
from rootcall.app.wiring import Options, named_packs, open_runtime
from rootcall.cases import questions, steps
from rootcall.core.report import Answer, Report
from rootcall.plugin import Tool

P = ParamSpec("P")
R = TypeVar("R")


async def investigate_async(
    text: str | None = None,
    *,
    alert: Document | None = None,
    bundle: Location | Sequence[Location] | None = None,
    prometheus: str | None = None,
    kubeconfig: Location | None = None,
    context: str | None = None,
    host: bool = False,
    namespace: str | None = None,
    start: str | float | datetime | None = None,
    model: str | None = None,
    base_url: str | None = None,
    no_model: bool = False,
    escalate: bool = False,
    tools: Sequence[Callable[..., Any] | Tool] = (),
    schema: Document | None = None,
    config: Document | None = None,
    end: str | float | datetime | None = None,
    logs: Location | Sequence[Location] = (),
) -> Report:
    """Investigate an alert, a ticket, a bundle or a description, store the case, and return its report.

    The arguments are those of `rootcall investigate`. `tools` are functions of your own, blocking or async, that the
    model may call. Bad input raises `InputError`.
    """
    signal, shape = None if alert is None else intake.read_alert(alert), intake.read_schema(schema)
    options = await _options(
        config,
        bundle,
        packs=named_packs(prometheus, kubeconfig, context),
        model=model,
        base_url=base_url,
        host=host,
        logs=intake.log_patterns(logs),
        use_model=not no_model,
        tools=tools,
    )
    async with open_runtime(options) as runtime:
        if not (signal or bundle) and (signal := await ticket_signal(runtime.packs, text)):
            text = None
        case = await asyncio.to_thread(
            intake.open_case,
            runtime,
            text=text,
            alert=signal,
            bundle=options.bundle,
            logged=await intake.logged_window(runtime, options),
            start=start,
            end=end,
            namespace=namespace,
            escalate=escalate,
            schema=shape,
        )
        return await steps.investigate(case)


async def ask_async(
    question: str,
    *,
    case: str | None = None,
    bundle: Location | Sequence[Location] | None = None,
    prometheus: str | None = None,
    kubeconfig: Location | None = None,
    context: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    tools: Sequence[Callable[..., Any] | Tool] = (),
    schema: Document | None = None,
    config: Document | None = None,
) -> Answer:
    """Have a model answer a question from evidence. With `case`, it follows up on that case."""
    shape = intake.read_schema(schema)
    options = await _options(
        config, bundle, packs=named_packs(prometheus, kubeconfig, context), model=model, base_url=base_url, tools=tools
    )
    async with open_runtime(options) as runtime:
        opened = await asyncio.to_thread(questions.case_for, runtime, question, case, options.window)
        return await questions.answer(opened, question, schema=shape)


async def _options(config: Document | None, bundle: Location | Sequence[Location] | None, **rest: Any) -> Options:
    return Options(
        config=config if config is None or isinstance(config, Mapping) else Path(config),
        bundle=await asyncio.to_thread(intake.read_bundle, bundle),
        **rest,
    )


def blocking(function: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, R]:
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as pool:  # as in a notebook, whose own loop is already running
                return pool.submit(asyncio.run, function(*args, **kwargs)).result()
        return asyncio.run(function(*args, **kwargs))

    run.__name__ = run.__qualname__ = function.__name__.removesuffix("_async")
    run.__doc__ = function.__doc__
    run.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return run


investigate = blocking(investigate_async)
ask = blocking(ask_async)

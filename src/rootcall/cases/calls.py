"""A person's own use of the tools. It is stored and audited like any other."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from rootcall.cases.builtin_tools import with_builtin_tools
from rootcall.cases.gathering import inputs_for_tools
from rootcall.cases.runtime import Case, Runtime
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Window
from rootcall.core.units import shortened
from rootcall.gateway import Gateway
from rootcall.plugin import Tool


async def offered_tools(runtime: Runtime, window: Window | None) -> list[Tool]:
    case = await opened_case(runtime, "tools", window)
    async with case.worked():
        gateway = await _gateway(case)
    return [tool for tool in gateway.toolbox.tools.values() if tool.for_model]


async def call_by_hand(
    runtime: Runtime, name: str, arguments: Mapping[str, Any], case: str | None, window: Window | None
) -> Evidence:
    if case:
        return await (await _gateway(await asyncio.to_thread(runtime.resume, case))).call(name, arguments, Actor.PERSON)
    opened = await opened_case(runtime, name, window)
    async with opened.worked():
        gateway = opened.gateway if name in runtime.toolbox.tools else await _gateway(opened)
        return await gateway.call(name, arguments, Actor.PERSON)


async def opened_case(runtime: Runtime, title: str, window: Window | None) -> Case:
    signal = Signal(kind=SignalKind.CALL, title=shortened(title, 120), time=time.time())
    return await asyncio.to_thread(runtime.open, signal, window or runtime.triage.window(signal, signal.time))


async def _gateway(case: Case) -> Gateway:
    return await with_builtin_tools(case, await inputs_for_tools(case), case.opened.report)

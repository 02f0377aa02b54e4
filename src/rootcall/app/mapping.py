"""Reads every source once, to draw the system's map."""

import asyncio
import time

from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.gathering import gather_with_logs
from rootcall.cases.runtime import Runtime
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import BackendError, InputError
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.system import System
from rootcall.core.times import Window, iso
from rootcall.triage.map_report import system_of

MOST_LOGS = 40  # entities whose logs are asked for, from sources that give them only on request


async def map_system(
    options: Options, *, namespace: str | None = None, start: str | None = None, end: str | None = None
) -> System:
    async with open_runtime(options) as runtime:
        if not any(pack.feed or pack.checks for pack in runtime.packs) and not runtime.topology:
            raise InputError(f"there is nothing to map; {intake.GIVE_A_SOURCE}")
        intake.check_namespace(runtime, namespace)
        system = await read_system(runtime, await window_of(runtime, options, start, end), namespace)
    if system.partial and system.blind_spots and not system.entities:
        raise BackendError(system.blind_spots[0])
    return system


async def read_system(
    runtime: Runtime, window: Window, namespace: str | None = None, *, pod_logs: bool = True
) -> System:
    """Read the sources, and return the system's map. Without `pod_logs`, only triage's first round is read."""
    signal = Signal(kind=SignalKind.CALL, title="map", time=window.end, end=window.end)
    case = await asyncio.to_thread(runtime.open, signal, window, CaseOptions(namespace=namespace))
    async with case.worked():
        inputs = await gather_with_logs(case, namespace, MOST_LOGS if pod_logs else 0)
        return await asyncio.to_thread(system_of, inputs, case.id, window, runtime.topology)


async def window_of(runtime: Runtime, options: Options, start: str | None, end: str | None) -> Window:
    """Return the window that was asked for. By default it is all that was recorded, or else triage's lookback."""
    recorded = await intake.logged_window(runtime, options) or (options.bundle.window if options.bundle else None)
    replay = bool(options.bundle)
    now, bundled = time.time(), recorded if replay else None
    last = recorded.end if recorded else now
    last = last if end is None else min(intake.moment_of("end", end, now, bundled), last if replay else now)
    if start is None:
        first = recorded.start if recorded else max(last - runtime.triage.lookback, 0)
    else:
        first = intake.moment_of("start", start, now, bundled)
    if first > last:
        raise InputError(f"the end, {iso(last)}, must be after the start, {iso(first)}")
    return Window(start=first, end=last)

"""Reads every source once, for the system's map and its timeline of changes, or loads what a case read."""

import asyncio
import time
from collections.abc import Collection

from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.briefs.system import Gathered
from rootcall.cases.gathering import STATE, gather_with_logs, inputs_of
from rootcall.cases.runtime import Runtime
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import BackendError, InputError
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.system import System
from rootcall.core.times import Window, iso
from rootcall.gateway import StoredLedger
from rootcall.store import CaseRecord, Store

MOST_LOGS = 40  # entities whose logs are asked for, from sources that give them only on request


async def look(
    options: Options, *, namespace: str | None = None, start: str | None = None, end: str | None = None
) -> Gathered:
    """Read every source once, for the map or for the timeline of changes."""
    async with open_runtime(options) as runtime:
        return await look_with(runtime, await window_of(runtime, options, start, end), CaseOptions(namespace=namespace))


async def look_with(runtime: Runtime, window: Window, terms: CaseOptions) -> Gathered:
    if runtime.reads_nothing and not runtime.topology:
        raise InputError(f"there is nothing to read; {intake.GIVE_A_SOURCE}")
    intake.check_namespace(runtime, terms.namespace)
    gathered = await _gather(runtime, window, terms, MOST_LOGS)
    telemetry = gathered.inputs.telemetry
    if telemetry.partial and telemetry.blind_spots and not gathered.inputs.map.nodes:
        raise BackendError(telemetry.blind_spots[0])
    return gathered


async def read_system(
    runtime: Runtime, window: Window, namespace: str | None = None, *, pod_logs: bool = True
) -> System:
    """Read the sources, and return the system's map. Without `pod_logs`, only triage's first round is read."""
    gathered = await _gather(runtime, window, CaseOptions(namespace=namespace), MOST_LOGS if pod_logs else 0)
    return await asyncio.to_thread(gathered.system)


async def _gather(runtime: Runtime, window: Window, terms: CaseOptions, most_logs: int) -> Gathered:
    signal = Signal(kind=SignalKind.CALL, title="map", time=window.end, end=window.end)
    case = await asyncio.to_thread(runtime.open, signal, window, terms)
    async with case.worked():
        inputs = await gather_with_logs(case, terms.namespace, most_logs)
    return Gathered(case.id, window, inputs, None, runtime.topology)


def stored(store: Store, record: CaseRecord, configured: Collection[tuple[str, str]] = ()) -> Gathered:
    """Return what a case read. This blocks."""
    if record.expired:
        raise InputError(f"the evidence of case {record.id} expired on {iso(record.expired)[:10]}")
    inputs = inputs_of(store.state(record.id, STATE), record.signal, StoredLedger(store, record.id).load())
    if inputs is None:
        raise InputError(f"case {record.id} has kept no map or timeline; leave the case out, to read the sources now")
    return Gathered(record.id, record.window, inputs, record.report, configured)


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

"""Turns what a caller hands over (an alert, a bundle, some words) into a signal and a window."""

import asyncio
import glob
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rootcall.agent.results import checked_schema
from rootcall.app.config import load_config
from rootcall.app.wiring import Options, pack_settings
from rootcall.cases.runtime import Case, Runtime
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.text import decoded, parsed_json, single_line
from rootcall.core.times import MINUTE, Window, iso, parse_time
from rootcall.core.units import shortened
from rootcall.sdk.files import read_file

if TYPE_CHECKING:
    from rootcall.packs.bundle import Bundle

Location: TypeAlias = str | PathLike[str]
Document: TypeAlias = Location | Mapping[str, Any]
"""A JSON object, or the path of a file that holds one."""
Time: TypeAlias = str | float | datetime

CLOCK_SKEW = 5 * MINUTE
GIVE_A_SOURCE = "give --prometheus URL, --kubeconfig FILE, --logs PATH, --bundle PATH or --host, or run `rootcall init`"
LONGEST_TEXT = 100_000  # characters


def _json(document: Document | Sequence[Any], what: str) -> tuple[Any, str]:
    if not isinstance(document, str | PathLike):
        return document, what
    name = "standard input" if str(document) == "-" else str(document)
    return parsed_json(decoded(read_file(Path(document))), name), name


def read_alert(document: Document) -> Signal:
    from rootcall.packs.alertmanager.payload import signal_of

    return signal_of(*_json(document, "the alert"))


def read_alerts(document: Document) -> list[Signal]:
    """Return a signal for each rule, cluster, namespace and time that is firing."""
    from rootcall.packs.alertmanager.payload import signals_of

    return signals_of(*_json(document, "the alert"))


def not_investigated(signal: Signal) -> str | None:
    """Return the firing alerts that `read_alert` read, and that its signal is not about."""
    from rootcall.packs.alertmanager.payload import NOT_INVESTIGATED

    return signal.annotations.get(NOT_INVESTIGATED)


def read_schema(document: Document | None) -> dict[str, Any] | None:
    return None if document is None else checked_schema(*_json(document, "the schema"))


def read_bundle(locations: Location | Sequence[Location] | None) -> "Bundle | None":
    """Read files, folders and archives as one incident."""
    if not (given := [locations] if isinstance(locations, str | PathLike) else locations):
        return None
    from rootcall.packs import bundle

    return bundle.read_bundle(*map(Path, given))


async def firing_alerts(options: Options, filters: Sequence[str]) -> list[Signal]:
    from rootcall.packs.alertmanager import firing

    return await firing(pack_settings(load_config(options.config), options)["alertmanager"], filters)


def log_patterns(locations: Location | Sequence[Location]) -> list[str]:
    """Return what the files pack takes for these files, folders and globs. A folder is read to any depth."""
    patterns = []
    for location in [locations] if isinstance(locations, str | PathLike) else locations:
        if not str(location).strip():
            raise InputError("--logs needs a file, a folder or a glob, and was given an empty one")
        path = Path(location).expanduser().absolute()
        pattern = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
        matches = map(Path, glob.iglob(pattern, recursive=True))  # noqa: PTH207 - the pattern is absolute
        if path.exists() and not (path.is_dir() or path.is_file()):
            raise InputError(f"--logs cannot read {location}, which is a pipe or a device; save it to a file first")
        if not (path.is_file() or any(map(Path.is_file, matches))):
            raise InputError(f"there is no log file {'in' if path.is_dir() else 'at'} {location}")
        patterns.append(pattern)
    return patterns


async def logged_window(runtime: Runtime, options: Options) -> Window | None:
    """Return the time that the run's log files cover, if no other source says which time to look at."""
    bundle, live = options.bundle, any(pack.feed or pack.checks for pack in runtime.packs if pack.name != "files")
    if not options.logs or (bundle.sets_window if bundle else live):
        return None
    from rootcall.packs import files

    logged = await asyncio.to_thread(files.logged_window, pack_settings(load_config(options.config), options)["files"])
    if logged and bundle and bundle.kubernetes is not None:
        return Window(start=min(logged.start, bundle.window.start), end=max(logged.end, bundle.window.end))
    return logged


def check_namespace(runtime: Runtime, namespace: str | None) -> None:
    if namespace and any(pack.name == "kubernetes" for pack in runtime.packs):
        from rootcall.packs.kubernetes.settings import checked_namespace

        checked_namespace(namespace)


def open_case(
    runtime: Runtime,
    *,
    text: str | None = None,
    alert: Signal | None = None,
    bundle: "Bundle | None" = None,
    logged: Window | None = None,
    start: Time | None = None,
    end: Time | None = None,
    namespace: str | None = None,
    escalate: bool = False,
    schema: Mapping[str, Any] | None = None,
) -> Case:
    """Open a case. `logged` is what `logged_window` gave, and is the window unless a time is given."""
    check_namespace(runtime, namespace)
    if not runtime.toolbox.tools and not (alert or text):
        raise InputError(f"there is nothing to investigate; {GIVE_A_SOURCE}")
    recorded = bundle.window if bundle else None
    if logged and (bundle or (alert is None and start is None)):
        recorded = logged
    signal = signal_of(runtime, text=text, alert=alert, bundle=bundle, recorded=recorded, start=start, end=end)
    if recorded is None:
        window = runtime.triage.window(signal, time.time())
    else:
        window = Window(start=recorded.start, end=recorded.end if signal.end is None else min(recorded.end, signal.end))
    return runtime.open(
        signal, window, CaseOptions(namespace=namespace, escalate=escalate, result_schema=schema and dict(schema))
    )


def signal_of(
    runtime: Runtime,
    *,
    text: str | None,
    alert: Signal | None,
    bundle: "Bundle | None" = None,
    recorded: Window | None = None,
    start: Time | None,
    end: Time | None = None,
) -> Signal:
    """Return what the case is about. `recorded` is the time that the data covers, if it is not live."""
    now, alert = time.time(), alert or (bundle.alert if bundle else None)
    if len(text or "") > LONGEST_TEXT:
        raise InputError(f"the text is longer than the limit of {LONGEST_TEXT:,} characters")
    title = shortened(single_line(text or ""), 120) or "What is wrong?"
    asked = Signal(kind=SignalKind.QUESTION, title=title, time=recorded.end if recorded else now)
    signal = alert or (bundle and bundle.signal) or asked
    changes: dict[str, Any] = {}
    if text and bundle and not alert and not bundle.has_alert:
        changes = {"kind": SignalKind.QUESTION, "title": title, "text": text.strip()}  # in place of the bundle's own
    elif text:
        changes = {"text": f"{signal.text}\n{text}".strip()}
    if bundle and recorded and not (alert or bundle.incident.time):
        changes["time"] = recorded.end
    if start is not None:
        changes["start"] = moment_of("start", start, now, recorded if bundle else None)
        if not (alert or bundle):
            changes["time"] = changes["start"]
    elif alert and bundle:
        changes["start"] = bundle.signal.start
    signal = signal.model_copy(update=changes)
    return (
        signal if end is None else _with_end(signal, moment_of("end", end, now, recorded if bundle else None), recorded)
    )


def moment_of(which: str, given: Time, now: float, recorded: Window | None) -> float:
    """Read the start or the end. In a bundle, "now" is where its data ends."""
    moment = parse_time(given, recorded.end if recorded else now)
    if not recorded and moment > now + CLOCK_SKEW:
        raise InputError(f"the {which}, {iso(moment)}, is in the future; a time with no zone is read as UTC")
    return moment


def _with_end(signal: Signal, end: float, recorded: Window | None) -> Signal:
    """Return the signal with its window closed at `end`. A question or a ticket may well be later than that."""
    if signal.start is not None and end <= signal.start:
        raise InputError(f"the end, {iso(end)}, must be after the start, {iso(signal.start)}")
    if signal.kind is SignalKind.ALERT and end < int(signal.time):  # a time is shown, and so typed, to the second
        raise InputError(f"the end, {iso(end)}, is before the alert, which fired at {iso(signal.time)}")
    if recorded and end < recorded.start:
        raise InputError(f"the end, {iso(end)}, is before the data, which runs from {recorded}")
    return signal.model_copy(update={"end": end, "time": min(signal.time, end)})

"""Turns what a caller hands over (an alert, a bundle, some words) into a signal and a window."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rootcall.agent.results import checked_schema
from rootcall.app.config import load_config
from rootcall.app.wiring import Options, pack_settings
from rootcall.cases.desk import Case, Desk
from rootcall.core.errors import InputError
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.terms import Terms
from rootcall.core.text import decoded, parsed_json
from rootcall.core.times import MINUTE, iso, parse_time
from rootcall.core.units import shortened
from rootcall.plugin.files import read_file

if TYPE_CHECKING:
    from rootcall.packs.bundle import Bundle

Location: TypeAlias = str | PathLike[str]
Document: TypeAlias = Location | Mapping[str, Any]
"""A JSON object, or the path of a file that holds one."""

CLOCK_SKEW = 5 * MINUTE
LONGEST_TEXT = 100_000  # characters


def _json(document: Document | Sequence[Any], what: str) -> tuple[Any, str]:
    if not isinstance(document, str | PathLike):
        return document, what
    name = "standard input" if str(document) == "-" else str(document)
    return parsed_json(decoded(read_file(Path(document))), name), name


def read_alert(document: Document) -> Signal:
    from rootcall.packs.alertmanager.payload import signal_of

    return signal_of(*_json(document, "the alert"))


def read_schema(document: Document | None) -> dict[str, Any] | None:
    return None if document is None else checked_schema(*_json(document, "the schema"))


def read_bundle(location: Location | None) -> "Bundle | None":
    if location is None:
        return None
    from rootcall.packs import bundle

    return bundle.read_bundle(Path(location))


async def firing_alerts(options: Options, filters: Sequence[str]) -> list[Signal]:
    from rootcall.packs.alertmanager import firing

    return await firing(pack_settings(load_config(options.config), options)["alertmanager"], filters)


def open_case(
    desk: Desk,
    *,
    text: str | None = None,
    alert: Signal | None = None,
    bundle: "Bundle | None" = None,
    start: str | float | datetime | None = None,
    namespace: str | None = None,
    escalate: bool = False,
) -> Case:
    if namespace and any(pack.name == "kubernetes" for pack in desk.packs):
        from rootcall.packs.kubernetes.settings import checked_namespace

        checked_namespace(namespace)
    if not desk.toolbox.tools and not (alert or text):
        raise InputError(
            "there is nothing to investigate; give --prometheus URL, --kubeconfig FILE, --bundle DIR or --host, "
            "or run `rootcall init`"
        )
    signal = signal_of(desk, text=text, alert=alert, bundle=bundle, start=start)
    window = bundle.window if bundle else desk.triage.window(signal, time.time())
    return desk.open(signal, window, Terms(namespace=namespace, escalate=escalate))


def signal_of(
    desk: Desk,
    *,
    text: str | None,
    alert: Signal | None,
    bundle: "Bundle | None" = None,
    start: str | float | datetime | None,
) -> Signal:
    now = time.time()
    if len(text or "") > LONGEST_TEXT:
        raise InputError(f"the text is longer than the limit of {LONGEST_TEXT:,} characters")
    # Redacted before it is shortened, since half of a secret no longer looks like one.
    title = shortened(desk.redactor.text(" ".join((text or "").split())), 120) or "What is wrong?"
    signal = alert or (bundle and bundle.signal) or Signal(kind=SignalKind.QUESTION, title=title, time=now)
    changes: dict[str, Any] = {"text": f"{signal.text}\n{text}".strip()} if text else {}
    if start is not None:
        changes["start"] = began = parse_time(start, bundle.window.end if bundle else now)
        if not bundle and began > now + CLOCK_SKEW:
            raise InputError(f"the start, {iso(began)}, is in the future; a time with no zone is read as UTC")
        if not (alert or bundle):
            changes["time"] = began
    elif alert and bundle:
        changes["start"] = bundle.signal.start
    return signal.model_copy(update=changes)

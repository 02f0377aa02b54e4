"""Tickets for a caller who waits: finds the one that is named, and writes a report back."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rootcall.core.errors import InputError
from rootcall.core.report import Report
from rootcall.core.signal import Signal
from rootcall.core.units import listed
from rootcall.plugin import Caller, Pack, RefusedError

if TYPE_CHECKING:
    from rootcall.sdk.tickets import Tracker

_ADDRESS = re.compile(r"https?://\S+/(?:browse|issues?|incidents)/\S+")


async def ticket_signal(packs: Sequence[Pack], text: str | None, tracker: str | None = None) -> Signal | None:
    """Return the signal of the ticket whose key or address is the whole text. None if the text is a description.

    It has no reply address, so nothing is written to the ticket unless that is asked for.
    """
    if not (found := _named(packs, text := (text or "").strip().strip("<>"), tracker)):
        if _ADDRESS.fullmatch(text):
            warnings.warn("no configured tracker is at that address, so it is taken as a description", stacklevel=1)
        return None
    from rootcall.sdk.tickets.intake import fetched

    return await fetched(*found)


async def ticket_for(caller: Caller, packs: Sequence[Pack], name: str) -> Signal:
    """Return the signal of a ticket that a server's caller names. It is read with the server's own credentials."""
    if caller.namespaces is not None:
        raise RefusedError(f"{caller.name} is confined to some namespaces, and a tracker's tickets are not")
    if not (_named(packs, name, None) and (signal := await ticket_signal(packs, name))):
        raise InputError("'ticket' is not the key or the address of a ticket in a configured tracker")
    return signal


def _named(packs: Sequence[Pack], text: str, name: str | None) -> "tuple[Tracker[Any], str] | None":
    trackers: dict[str, Tracker[Any]] = {pack.name.lower(): pack.tracker for pack in packs if pack.tracker}
    if (prefix := text.partition(":")[0].lower()) in trackers and " " not in text:
        name, text = prefix, text[len(prefix) + 1 :]
    if name:
        from rootcall.sdk.tickets.intake import tracker_named

        chosen = tracker_named(packs, name)
        if not (key := chosen.key_of(text) or chosen.key_of(text.upper())):
            raise InputError(f"{text[:200]!r} is not the key or the address of a ticket in {chosen.brand}")
        return chosen, key
    # A word in capitals, such as POSTGRES, is a description unless a tracker is named.
    found = [(tracker, key) for tracker in trackers.values() if not text.isalpha() and (key := tracker.key_of(text))]
    if len(found) > 1:
        names = [tracker.pack for tracker, _ in found]
        raise InputError(f"{text} could be in {listed(names)}; write it as {names[0]}:{text}")
    return found[0] if found else None


async def update(packs: Sequence[Pack], report: Report) -> str:
    """Comment on the case's ticket, unless the same conclusion is there already. Return what was done."""
    from rootcall.sdk.outline import mark_of, report_outline
    from rootcall.sdk.tickets.posting import comment_once, origin_of

    diagnosis = report.diagnosis
    conclusion = (report.window.start, diagnosis.outcome.value, diagnosis.component, diagnosis.cause, diagnosis.author)
    further = [(fault.component, fault.cause) for fault in diagnosis.faults[1:]]
    for tracker in (pack.tracker for pack in packs if pack.tracker):
        if key := origin_of(tracker, report.signal):
            written = await comment_once(tracker, key, report_outline(report), mark_of(key, *conclusion, *further))
            return f"Commented on {key}." if written else f"{key} has this conclusion already."
    raise InputError(f"case {report.case} did not come from a ticket of a configured tracker")


async def open_ticket(packs: Sequence[Pack], report: Report, tracker: str) -> str:
    """Open a ticket, unless the case's alert or ticket has one already. Return what was done."""
    from rootcall.sdk.tickets.intake import tracker_named
    from rootcall.sdk.tickets.posting import open_once

    ticket, new = await open_once(tracker_named(packs, tracker), report)
    return f"Opened {ticket.key}: {ticket.url}" if new else f"{ticket.key} was opened for this already: {ticket.url}"

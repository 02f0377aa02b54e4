"""Writes to a tracker, once. All that is written carries a mark, which is looked for first."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import BackendError, InputError
from rootcall.core.report import Report
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import MINUTE, span
from rootcall.plugin.destination import Delivery, DeliveryError, News
from rootcall.sdk.errors import understood
from rootcall.sdk.http import StatusError
from rootcall.sdk.outline import Outline, link, mark_of, outline_of, report_outline, without_mentions
from rootcall.sdk.tickets.tracker import LONGEST_TITLE, Ticket, Tracker

SEARCH_LAG = MINUTE  # how long a new ticket may take to show in a search
DEADLINE = 25.0  # seconds; less than the outbox allows, which would try again at once

log = logging.getLogger(__name__)


def key_in(tracker: Tracker[Any], reply_to: str | None) -> str | None:
    """Return the ticket that an address names, if it is one of this tracker's."""
    name, _, key = (reply_to or "").partition(":")
    return tracker.key_of(key) if name == tracker.name else None


def origin_of(tracker: Tracker[Any], signal: Signal) -> str | None:
    """Return the ticket that a signal was made from, if it is one of this tracker's."""
    own = signal.kind is SignalKind.TICKET and signal.labels.get("tracker") == tracker.pack
    return tracker.key_of(signal.labels.get("ticket", "")) if own else None


def require_place(tracker: Tracker[Any]) -> None:
    if not getattr(tracker.settings, tracker.opens_in):
        raise InputError(f"to open a ticket in {tracker.brand}, set packs.{tracker.pack}.{tracker.opens_in}")


async def comment_once(tracker: Tracker[Any], key: str, outline: Outline, mark: str) -> bool:
    """Comment on a ticket, unless it has a comment with this mark. Return whether one was written."""
    with understood(f"{tracker.brand}'s reply"):
        if await tracker.has_comment(key, mark):
            return False
        await tracker.comment(key, replace(outline, notes=[*outline.notes, mark]), mark)
    return True


async def open_once(tracker: Tracker[Any], report: Report, url: str | None = None) -> tuple[Ticket, bool]:
    """Open a ticket for the report's signal, unless it has one. Return the ticket, and whether it is new."""
    require_place(tracker)
    signal, outline = report.signal, report_outline(report, url)
    mark = mark_of(signal.fingerprint, signal.time)
    with understood(f"{tracker.brand}'s reply"):
        known = await tracker.find(mark, report.window.start)
    with _past_search_lag(), understood(f"{tracker.brand}'s reply"):
        ticket = known or await _create(tracker, signal, outline, mark)
        if origin := origin_of(tracker, signal):
            await _link(tracker, origin, ticket)
    return ticket, known is None


@contextmanager
def _past_search_lag() -> Iterator[None]:
    """Delay the retry of a failure that may have created a ticket, until a search would show that ticket."""
    try:
        yield
    except BackendError as error:
        if isinstance(error, StatusError) and error.status < 500:
            raise
        raise DeliveryError(f"{error}; the ticket may have been opened all the same", wait=SEARCH_LAG) from None


async def _create(tracker: Tracker[Any], signal: Signal, outline: Outline, mark: str) -> Ticket:
    origin = link("The ticket that this follows from", signal.url if signal.kind is SignalKind.TICKET else None)
    title = Outline(title=f"{outline.title} ({signal.title})").fitted(
        lambda cut: without_mentions(cut.title), lambda title: len(title) <= LONGEST_TITLE
    )
    body = replace(outline, title="", links=[*outline.links, *origin], notes=[*outline.notes, mark])
    return await tracker.create(title, body, mark)


async def _link(tracker: Tracker[Any], origin: str, ticket: Ticket) -> None:
    try:
        await tracker.link(origin, ticket)
    except StatusError as error:
        if error.status == 429 or error.status >= 500:
            raise BackendError(str(error)) from None
        log.warning("%s is linked to %s only in its text: %s", ticket.key, origin, error)


async def deliver(tracker: Tracker[Any], delivery: Delivery) -> Mapping[str, Any] | None:
    try:
        key = await asyncio.wait_for(_post(tracker, delivery), DEADLINE)
    except TimeoutError:
        raise DeliveryError(f"{tracker.brand} did not finish within {span(DEADLINE)}", wait=SEARCH_LAG) from None
    except StatusError as error:
        raise DeliveryError(str(error), wait=error.wait, final=error.status in (410, 413, 422)) from None
    except InputError as error:
        raise DeliveryError(str(error), final=True) from None
    return {"address": key} if key else delivery.memo


async def _post(tracker: Tracker[Any], delivery: Delivery) -> str | None:
    """Post a delivery, and return the ticket's key.

    A case from this tracker is answered on its ticket; any other gets a new one.
    """
    origin, reply, report = origin_of(tracker, delivery.signal), tracker.settings.reply, delivery.report
    key: str | None = delivery.memo.get("address")
    if delivery.news is News.ANSWERED:
        key = key_in(tracker, delivery.reply_to)
    elif origin and (reply == "none" or (delivery.news is News.RESOLVED and key in (None, origin))):
        return None
    elif origin and reply == "comment":
        key = origin
    elif key is None and delivery.news is News.CONCLUDED and report:
        if report.diagnosis.outcome is not Outcome.NO_INCIDENT:
            return (await open_once(tracker, report, delivery.url))[0].key
        key = origin
    if key and (outline := outline_of(delivery)):
        await comment_once(tracker, key, outline, mark_of(delivery.id))
    return delivery.memo.get("address") or key

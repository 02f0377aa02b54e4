"""Opens cases from tickets: one ticket, the results of a query, or a webhook's event."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rootcall.core.access import Caller, RefusedError
from rootcall.core.errors import InputError
from rootcall.core.mentions import described, place_of
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.text import single_line, whole_words
from rootcall.core.units import listed
from rootcall.plugin.pack import Pack
from rootcall.plugin.source import Inbox, Response, Webhook
from rootcall.sdk.errors import understood
from rootcall.sdk.outline import MARK
from rootcall.sdk.tickets.tracker import Happening, Notice, Ticket, Tracker
from rootcall.sdk.webhooks import payload_of

LONGEST_TEXT = 20_000  # characters of a ticket's text that a case keeps
_COMMAND = re.compile(r"\s*/rootcall(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)


def tracker_named(packs: Sequence[Pack], name: str | None) -> Tracker[Any]:
    """Return the tracker with this name or, with no name, the only one that is configured."""
    trackers: dict[str, Tracker[Any]] = {pack.name.lower(): pack.tracker for pack in packs if pack.tracker}
    if name is None and len(trackers) > 1:
        raise InputError(f"{listed(list(trackers))} are configured; say which with --tracker")
    if found := trackers.get(next(iter(trackers), "") if name is None else name.lower()):
        return found
    wanted = "no tracker" if name is None else f"no tracker {name!r}"
    raise InputError(f"{wanted} is configured; add jira, github, linear or pagerduty under 'packs'")


def signal_of(tracker: Tracker[Any], ticket: Ticket) -> Signal:
    """Return a ticket's signal. If no service is named outright, triage looks for one in the text later."""
    settings = tracker.settings
    text = whole_words(ticket.text, LONGEST_TEXT)
    signal = described(SignalKind.TICKET, ticket.title, text, ticket.created, settings.timezone)
    services = {name.casefold(): service for name, service in settings.services.items()}

    def mapped(names: Sequence[str]) -> list[dict[str, str]]:
        return [{"service": services[name.casefold()]} for name in names if name.casefold() in services]

    surest_first = [ticket.details, *map(place_of, ticket.labels), *mapped(ticket.labels), signal.labels]
    surest_first += mapped(ticket.assignees)
    labels = {name: value for given in reversed(surest_first) for name, value in given.items()}
    filing = {"Labels": ticket.labels, "Assigned to": ticket.assignees}
    lines = [f"{heading}: {', '.join(names)}" for heading, names in filing.items() if names]
    return signal.model_copy(
        update={
            "title": f"{ticket.key}: {single_line(ticket.title)}",
            "text": "\n".join([*lines, ticket.title, text]).strip(),
            "labels": labels | {"tracker": tracker.pack, "ticket": ticket.key},
            "expression": ticket.expression,
            "url": ticket.url,
        }
    )


def _with_reply_address(tracker: Tracker[Any], signal: Signal) -> Signal:
    """Return the signal with its ticket as the reply address, which is also its deduplication key."""
    return signal.model_copy(update={"reply_to": f"{tracker.name}:{signal.labels['ticket']}"})


def _retimed(signal: Signal, words: str, zone: str) -> Signal:
    """Return the signal moved from when the ticket was written to now, or to the time that the words give."""
    mentioned = described(SignalKind.TICKET, "", words, time.time(), zone)
    fresh = {"time": mentioned.time, "start": mentioned.start, "annotations": mentioned.annotations}
    return signal.model_copy(
        update=fresh | {"text": f"{words}\n{signal.text}".strip(), "labels": signal.labels | mentioned.labels}
    )


async def fetched(tracker: Tracker[Any], key: str) -> Signal:
    with understood(f"{tracker.brand}'s reply"):
        return signal_of(tracker, await tracker.fetch(key))


async def signals_of(tracker: Tracker[Any], query: str, limit: int) -> list[Signal]:
    """Return the first tickets that a query finds, less those that we opened."""
    if not query.strip():
        raise InputError("the query is empty")
    found: dict[str, Signal] = {}
    with understood(f"{tracker.brand}'s reply"):
        async for ticket in tracker.search(query.strip()):
            if not ticket.ours:
                found[ticket.key] = signal_of(tracker, ticket)
            if len(found) >= limit:
                break
    return list(found.values())


async def sweep(
    tracker: Tracker[Any],
    query: str,
    inbox: Inbox,
    caller: Caller,
    *,
    limit: int,
    model: str | None = None,
    schema: Mapping[str, Any] | None = None,
    destinations: Sequence[str] | None = None,
) -> list[str]:
    """Submit the tickets that a query finds, and return their cases. A ticket that already has a case keeps it."""
    submit = partial(tracker.own_inbox(inbox).submit, model=model, schema=schema, destinations=destinations)
    signals = [_with_reply_address(tracker, signal) for signal in await signals_of(tracker, query, limit)]
    cases = [await submit(signal, caller, key=signal.reply_to) for signal in signals]
    return [case for case in cases if case]


async def receive(tracker: Tracker[Any], webhook: Webhook, inbox: Inbox) -> Response:
    """Handle a tracker's webhook.

    An ignored event also gets a success, since trackers turn off a webhook that fails.
    """
    secret, what = tracker.settings.webhook_secret, f"{tracker.brand}'s webhook"
    if secret and not tracker.is_signed(webhook, secret):
        raise RefusedError(f"the signature is missing, wrong or stale; check packs.{tracker.pack}.webhook_secret")
    with understood(what, InputError):
        notice = await tracker.notice(webhook, payload_of(webhook, what))
    if notice and notice.what is Happening.IGNORED:
        return Response({"case": None, "ignored": notice.reason})
    return Response({"case": notice and await _handle_notice(tracker, notice, webhook.caller, inbox)})


async def _handle_notice(tracker: Tracker[Any], notice: Notice, caller: Caller, inbox: Inbox) -> str | None:
    key, ticket = f"{tracker.name}:{notice.key}", notice.ticket
    if notice.what is Happening.CLOSED:
        return await inbox.resolve(key, caller)
    if notice.what is Happening.COMMENTED:
        command = None if MARK.search(notice.comment) else _COMMAND.fullmatch(notice.comment)
        return command and await _handle_command(tracker, notice, (command[1] or "").strip(), caller, inbox)
    wanted = {label.casefold() for label in tracker.settings.only_labels}
    if ticket is None or ticket.ours:
        return None
    if not (wanted.intersection(map(str.casefold, ticket.labels)) if wanted else notice.what is not Happening.LABELLED):
        return None
    signal = _with_reply_address(tracker, signal_of(tracker, ticket))
    again = notice.what is Happening.REOPENED
    return await inbox.submit(_retimed(signal, "", tracker.settings.timezone) if again else signal, caller, key=key)


async def _handle_command(
    tracker: Tracker[Any], notice: Notice, words: str, caller: Caller, inbox: Inbox
) -> str | None:
    """Handle a `/rootcall` comment. Alone it investigates the present; with words after it, it asks about the case."""
    address = f"{tracker.name}:{notice.key}"
    key, words = f"{address}/{notice.comment_id}", whole_words(words, LONGEST_TEXT)
    if words and (case := await inbox.case_at(tracker.name, notice.key)):
        with contextlib.suppress(InputError):  # there is no model to ask, so triage looks again
            await inbox.ask(words, caller, case=case, key=key, reply_to=address)
            return case
    signal = _with_reply_address(tracker, await fetched(tracker, notice.key))
    return await inbox.submit(_retimed(signal, words, tracker.settings.timezone), caller, key=key)

"""A source hands signals, decisions and questions in, through the inbox."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import field
from typing import Any, Protocol

from rootcall.core.access import Caller
from rootcall.core.alerts import AlertGroup
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Answer, Report
from rootcall.core.signal import Signal


class Inbox(Protocol):
    """Where a source sends what it receives.

    Each method has stored its input by the time that it returns. Bad input raises `InputError`, and a caller who lacks
    permission gets `RefusedError`.
    """

    async def submit(
        self,
        signal: Signal,
        caller: Caller,
        *,
        key: str | None = None,
        model: str | None = None,
        schema: Mapping[str, Any] | None = None,
        destinations: Sequence[str] | None = None,
        dated: bool = True,
    ) -> str | None:
        """Have a signal investigated, and return its case; None if a route ignores it.

        Signals with one `key` join one case until that key is resolved. With no key, the case is a new one. An alert
        whose time is over five minutes later than before has fired anew, and gets a new case, unless `dated` is false,
        which says that its time is only when it arrived.
        """

    async def submit_group(self, group: AlertGroup, caller: Caller) -> Sequence[str]:
        """Take a notification that lists alerts, firing and resolved, and return their cases, new ones first.

        Each alert is followed by its labels, whatever group it comes in. If this raises because only some alerts could
        be taken, those are stored, and sending the notification again is harmless.
        """

    async def resolve(self, key: str, caller: Caller, *, began: float | None = None) -> str | None:
        """Say that the trouble submitted under `key` is over, and return its case, if it has one.

        With `began`, a late resolution of an earlier problem does not end a later one.
        """

    async def report(self, case: str) -> Report:
        """Wait for the case to end."""

    async def ask(
        self,
        question: str,
        caller: Caller,
        *,
        case: str | None = None,
        key: str | None = None,
        model: str | None = None,
        schema: Mapping[str, Any] | None = None,
        reply_to: str | None = None,
    ) -> str:
        """Have a question answered, alone or as a follow-up, once for each `key`. Return a ticket for `answer`.

        The answer also goes to the case's destinations.
        """

    async def answer(self, ticket: str) -> Answer:
        """Wait for the answer to what `ask` was given."""

    async def evidence(self, case: str, caller: Caller, *, skip: int = 0) -> Sequence[Evidence]:
        """Return what the case has read so far, in order, less the first `skip` pieces."""

    async def decide(self, token: str, caller: Caller, *, approve: bool) -> None:
        """Approve or reject a proposal. The outcome is sent to the case's destinations."""

    async def case_at(self, destination: str, address: str) -> str | None:
        """Return the case for which a destination's memo has this `address`."""


@frozen(kw_only=True)
class Webhook:
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    """Their names are in lower case."""
    query: Mapping[str, str] = field(default_factory=dict)
    caller: Caller
    """Whose token came with the request. For a `signed` source it is an operator named after the source."""


@frozen
class Response:
    body: Any = None
    """Sent as JSON."""
    status: int = 200
    events: AsyncIterator[tuple[str, Any]] | None = None
    """Names and JSON data, sent as server-sent events in place of the body."""


@frozen
class Source:
    name: str
    receive: Callable[[Webhook, Inbox], Awaitable[Response]] | None = None
    """Answers a POST or PUT to `path`. `InputError` becomes 400, and `RefusedError` 403."""
    path: str | None = None
    """By default `/api/v1/webhooks/NAME`."""
    signed: bool = False
    """True if `receive` checks a signature itself. Otherwise the request needs an operator's token."""
    listen: Callable[[Inbox], Awaitable[None]] | None = None
    """Runs for as long as the server does, as for a socket. If it raises, it is started again."""

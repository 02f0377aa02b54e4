"""A ticket, and what a pack must be able to do with one."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from enum import StrEnum
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from rootcall.core.frozen import frozen
from rootcall.core.times import Moment
from rootcall.core.values import Frozen, Names
from rootcall.core.zones import ZoneName
from rootcall.plugin.source import Inbox, Webhook
from rootcall.sdk.http import Connection, HttpClient
from rootcall.sdk.outline import MARK, Outline

LONGEST_TITLE = 200  # characters; every tracker takes this many
MOST_PAGES = 50
"""No list is followed for more pages than this, so that a cursor that goes round in a circle ends."""


class Ticket(Frozen):
    """An issue or an incident in a tracker."""

    key: str
    """As people write it, such as `OPS-12`."""
    id: str = ""
    """The tracker's own, where its API wants that."""
    url: str
    title: str
    text: str = ""
    created: Moment
    labels: tuple[str, ...] = ()
    """Its labels, and whatever else files it, such as its components."""
    assignees: tuple[str, ...] = ()
    details: dict[str, str] = Field(default_factory=dict)
    """The labels of the alert that it was made from."""
    expression: str | None = None
    """That alert's rule."""

    @property
    def ours(self) -> bool:
        return bool(MARK.search(self.text))


class Happening(StrEnum):
    """What a webhook says has happened to a ticket."""

    OPENED = "opened"
    REOPENED = "reopened"
    LABELLED = "labelled"
    COMMENTED = "commented"
    CLOSED = "closed"
    IGNORED = "ignored"


@frozen
class Notice:
    """What a webhook says. With no `ticket`, that is fetched if it is needed."""

    what: Happening
    key: str
    ticket: Ticket | None = None
    comment: str = ""
    comment_id: str = ""
    reason: str = ""
    """Why it is ignored, for whoever reads the tracker's log of deliveries."""


class TrackerSettings(Connection):
    """The settings that every tracker shares."""

    credentials_cure: ClassVar[str] = "check the token, and that it may read and write tickets"
    path_cure: ClassVar[str] = "check the ticket's key, and that the token may see it"

    webhook_secret: str | None = Field(None, min_length=1)
    """The secret with which the tracker signs its webhook. Without it, the webhook needs an operator's token."""
    only_labels: Names = ()
    """The webhook opens a case only for a ticket that has one of these labels, components or services. By default, it
    does for any ticket."""
    reply: Literal["comment", "ticket", "none"] = "comment"
    """How the server answers a ticket that it has investigated: with a `comment`, with a new linked `ticket`, or not at
    all."""
    services: dict[str, str] = Field(default_factory=dict)
    """The service that a label, a Jira component, a PagerDuty service or an assignee stands for, such as `{Team Money:
    payment}`."""
    timezone: ZoneName = "UTC"
    """The time zone of times in a ticket that name none."""

    @property
    def secrets(self) -> list[str]:
        return [*super().secrets, *filter(None, [self.webhook_secret])]


S = TypeVar("S", bound=TrackerSettings)


class Tracker(ABC, Generic[S]):
    """What a pack implements to read and write one tracker's tickets.

    Any method that makes a request raises `BackendError` if that fails.
    """

    name: ClassVar[str]
    brand: ClassVar[str]
    opens_in: ClassVar[str]
    """The setting that says where tickets are opened."""
    max_wait: ClassVar[float] = 5.0
    """The seconds for which a rate limit is waited out before the request fails."""

    def __init__(self, settings: S, headers: Mapping[str, str] | None = None) -> None:
        self.settings = settings
        connection = settings.model_copy(update={"headers": {**(headers or {}), **settings.headers}})
        self.client = HttpClient(self.brand, connection, max_wait=self.max_wait)
        self.pack = self.name
        self.own_inbox: Callable[[Inbox], Inbox] = lambda inbox: inbox
        """An instance, such as `jira/eu`, has its own name and a view of the inbox that keeps its tickets apart."""

    @abstractmethod
    def key_of(self, text: str) -> str | None:
        """Return the key, if the whole text is the key or the address of one of this tracker's tickets."""

    @abstractmethod
    async def whoami(self) -> str: ...

    @abstractmethod
    async def fetch(self, key: str) -> Ticket: ...

    @abstractmethod
    def search(self, query: str) -> AsyncIterator[Ticket]: ...

    @abstractmethod
    async def has_comment(self, key: str, mark: str) -> bool: ...

    @abstractmethod
    async def comment(self, key: str, outline: Outline, mark: str) -> None:
        """Add a comment to a ticket. The outline's last note is already the mark."""

    @abstractmethod
    async def find(self, mark: str, since: float) -> Ticket | None:
        """Return the ticket that `create` made with this mark, if it did."""

    @abstractmethod
    async def create(self, title: str, outline: Outline, mark: str) -> Ticket: ...

    async def link(self, origin: str, opened: Ticket) -> None:
        """Tie two of this tracker's tickets together, beyond the link in the new one's text. It may be repeated."""

    @abstractmethod
    def is_signed(self, webhook: Webhook, secret: str) -> bool: ...

    @abstractmethod
    async def notice(self, webhook: Webhook, payload: Mapping[str, Any]) -> Notice | None:
        """Return what a webhook reports, or None for an event that is of no interest."""


def path_at(site: str, text: str) -> str | None:
    """Return what follows the host and any prefix of the `site`, if the text is an address there."""
    match = re.fullmatch(rf"https?://(?:www\.)?{re.escape(site)}(/[^\s#]*)(?:#\S*)?", text, re.IGNORECASE)
    return match[1] if match else None

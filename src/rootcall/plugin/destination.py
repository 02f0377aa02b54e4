"""A destination is somewhere that notifications about a case are sent."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any

from rootcall.core.errors import BackendError
from rootcall.core.frozen import frozen
from rootcall.core.report import Answer, Report
from rootcall.core.signal import Signal


class News(StrEnum):
    TRIAGED = "triaged"  # triage's answer, sent only when a model's is still to come
    CONCLUDED = "concluded"
    ANSWERED = "answered"  # the reply to a question
    DECIDED = "decided"  # a proposal was approved or rejected, or has expired
    VERIFIED = "verified"  # an action has its verdict
    RESOLVED = "resolved"  # the alert stopped firing
    CORRECTED = "corrected"  # a person corrected the diagnosis, or replaced a correction


@frozen(kw_only=True)
class Delivery:
    id: str
    """The same in every attempt, so that a receiver can tell a repeat."""
    news: News
    case: str
    signal: Signal
    report: Report | None = None
    """As it stands when the attempt is made. A case that is only a question has none."""
    answer: Answer | None = None
    reply_to: str | None = None
    """Where the question that `answer` answers was asked, as `Inbox.ask` was told."""
    caveat: str | None = None
    """With `RESOLVED`, why the case is over, if no resolution of its alert was received."""
    url: str | None = None
    """The case's page, if the server knows its own address."""
    attempt: int = 1
    """Past the first, an earlier attempt may have arrived although it seemed to fail."""
    memo: Mapping[str, Any] = field(default_factory=dict)
    """What this destination returned from its last delivery for this case."""


class DeliveryError(BackendError):
    def __init__(self, message: str, *, wait: float | None = None, final: bool = False) -> None:
        """`wait` is the pause in seconds that the other side asked for; `final` means that no retry can work."""
        super().__init__(message)
        self.wait, self.final = wait, final


@frozen
class Destination:
    """Receives each case's notifications in order, each at least once.

    It gets those of the cases that are routed to it, and of those whose signal's `reply_to` starts with
    its name and a colon.
    """

    name: str
    deliver: Callable[[Delivery], Awaitable[Mapping[str, Any] | None]]
    """Raises `BackendError` to be tried again. What it returns, as JSON, is the next delivery's `memo`; by the
    memo's `address`, such as a thread's id, `Inbox.case_at` finds the case."""
    news: Collection[News] = tuple(news for news in News if news is not News.CORRECTED)
    """`CORRECTED` is sent only to a destination that lists it."""
    default: bool = True
    """Whether it gets the cases whose route names no destinations."""

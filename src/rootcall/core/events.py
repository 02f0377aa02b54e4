"""The log of what happened in a case. Progress displays and the audit trail both read it."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from rootcall.core.times import Moment
from rootcall.core.values import Frozen


class EventKind(StrEnum):
    OPENED = "opened"
    TOOL_CALLED = "tool_called"
    TRIAGED = "triaged"
    TURN = "turn"
    NOTICE = "notice"
    CLOSED = "closed"
    JOINED = "joined"  # more alerts, or another case, turned out to belong here
    ALERT_ENDED = "alert_ended"  # some of its alerts are over, and others still fire
    RESOLVED = "resolved"
    APPROVAL = "approval"  # a call waits for a person, or a person decided
    ASKED = "asked"
    ANSWERED = "answered"
    DELIVERED = "delivered"
    REVIEWED = "reviewed"  # a person confirmed or corrected the diagnosis


class Event(Frozen):
    number: int
    time: Moment
    kind: EventKind
    text: str
    details: dict[str, Any] = Field(default_factory=dict)

"""What watchers report: a state with its reason, and notifications that keep facts apart from guesses."""

from enum import StrEnum
from typing import Literal

from rootcall.core.diagnosis import Outcome, Severity
from rootcall.core.report import Usage
from rootcall.core.signal import Subject
from rootcall.core.times import Moment
from rootcall.core.values import Frozen

MOST_LINES = 20  # notifications written out in a case's signal
ANNOTATION = "notifications"  # holds their ids


class State(StrEnum):
    HEALTHY = "healthy"
    OBSERVING = "observing"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def gravity(self) -> int:
        return list(State).index(self)

    @property
    def troubled(self) -> bool:
        return self in (State.WARNING, State.CRITICAL)

    @classmethod
    def of(cls, severity: Severity) -> "State":
        return cls.OBSERVING if severity is Severity.INFO else cls(severity.value)


class Notification(Frozen):
    id: str
    watcher: str
    time: Moment
    type: str
    severity: Severity
    context: str
    observation: str
    hypothesis: str | None = None
    snapshot_ids: tuple[str, ...]
    look: str
    """The case whose ledger holds the snapshots."""
    subject: Subject
    related: tuple[Subject, ...] = ()
    series: str | None = None
    """The series whose check raised it; None if a model did."""
    cause: str | None = None
    """The cause label that its gauge points to."""
    author: Literal["checks", "model"] = "checks"
    unverified: tuple[str, ...] = ()
    """Names and numbers among its facts that no evidence holds."""
    cleared: Moment | None = None
    case: str | None = None
    """The case of the problem that it is part of."""


class Transition(Frozen):
    time: Moment
    state: State
    reason: str


class Look(Frozen):
    """What a watcher found when it was asked to look once."""

    watcher: str
    state: State
    reason: str
    notifications: tuple[Notification, ...] = ()
    look: str
    usage: Usage = Usage()
    incomplete: str | None = None
    """Why the model did not finish, if one was asked."""


class WatcherStatus(Frozen):
    name: str
    subject: Subject
    state: State
    reason: str
    at_fault: tuple[Subject, ...] = ()
    """What its checks find in trouble, the worst first. `subject` is what it watches, which may be a whole cluster."""
    since: Moment | None = None
    seen: Moment | None = None
    """When its last snapshot was taken."""
    history: tuple[Transition, ...] = ()
    """The newest first."""


class Run(Frozen):
    """One case of a schedule, or why it could not have one."""

    schedule: str
    time: Moment
    case: str | None = None
    outcome: Outcome | None = None
    component: str | None = None
    cause: str | None = None
    summary: str = ""
    reported: bool = False
    error: str | None = None


class ScheduleStatus(Frozen):
    name: str
    trigger: str
    timezone: str | None = None
    """The zone of its cron line, if it has one."""
    next: Moment | None = None
    runs: tuple[Run, ...] = ()
    """The newest first."""
    error: str | None = None
    """Why its condition could not be read, the last time that it was tried."""

"""What a watcher's checks, and then its model, have found in one run."""

from dataclasses import dataclass

from rootcall.cases.runtime import Case
from rootcall.core.watching import Notification, State
from rootcall.store.watching import add_notification

SNAPSHOT = "take_snapshot"


@dataclass
class CheckRun:
    """The result so far of one check run. `look` is the case that holds its evidence."""

    look: Case
    state: State
    reason: str
    notifications: list[Notification]
    job_key: str | None
    """The key under which its notifications are stored, if they are."""
    incomplete: str | None = None

    def add(self, notification: Notification) -> None:
        self.notifications.append(notification)
        if key := self.job_key:
            self.look.ledger.write(lambda db: add_notification(db, key, notification))

    def raise_to(self, state: State, reason: str) -> None:
        if state.gravity > self.state.gravity:
            self.state, self.reason = state, reason

"""What a watcher's checks, and then its model, have found in one look."""

from dataclasses import dataclass

from rootcall.cases.runtime import Case
from rootcall.core.watching import Notification, State
from rootcall.store.watching import add_notification

SNAPSHOT = "take_snapshot"


@dataclass
class CheckRun:
    """What one look has come to so far."""

    look: Case
    state: State
    reason: str
    notifications: list[Notification]
    post: str | None
    """The key under which its notifications are stored, if they are."""
    incomplete: str | None = None

    def add(self, notification: Notification) -> None:
        self.notifications.append(notification)
        if post := self.post:
            self.look.ledger.write(lambda db: add_notification(db, post, notification))

    def raise_to(self, state: State, reason: str) -> None:
        if state.gravity > self.state.gravity:
            self.state, self.reason = state, reason

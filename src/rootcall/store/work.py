"""The kinds of work that outlive a request, and how a transaction hands one to whatever runs it.

Each kind is a list of steps (see `cases/steps.py`). A step stores its result and may be run again, by any process.
"""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import Protocol, TypeAlias

from sqlalchemy import Connection

from rootcall.core.frozen import frozen


class Work(StrEnum):
    CASE = "case"
    FIX = "fix"
    DELIVERY = "delivery"
    SCHEDULE = "schedule"


@frozen
class Wait:
    """What a step returns if it is not finished, and should be called again after `seconds`."""

    seconds: float
    for_others: bool = False
    """It waits for a person or another system, so a command does not stay. They may end the wait by starting it."""
    for_model: bool = False
    """It goes on at once among the work that calls models, so that a slow model delays no first answer."""
    nearly_done: bool = False
    """A command stays for this even when its time is up."""


Step: TypeAlias = Callable[[], Awaitable[Wait | None]]


class Steps(Protocol):
    """One piece of work. It may keep in memory what its steps have read."""

    @property
    def steps(self) -> Sequence[Step]: ...

    async def failed(self, why: str) -> Wait | None:
        """Deal with a step that raised, and say when to call it again, if ever."""


class Runner:
    """Runs work in the background. This one does not: a command calls the steps itself."""

    is_durable = False
    """Whether the work goes on if this process ends. If not, the process is recorded as its owner."""

    def start(self, db: Connection, work: Work, key: str) -> None:
        """Have the work run, or run again, once this transaction has committed."""

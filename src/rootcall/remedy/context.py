"""What a fix needs from the layers above it, and how it tells a case what has happened."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import Protocol, TypeVar

from sqlalchemy import Connection

from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import Change, Fact
from rootcall.core.errors import BackendError, InputError
from rootcall.core.events import EventKind
from rootcall.core.remedy import Proposal
from rootcall.core.times import Window, span
from rootcall.gateway import Listener, Redactor, Toolbox
from rootcall.plugin import News, Sample
from rootcall.remedy.settings import Remedies
from rootcall.store import Store
from rootcall.store.database import after_commit
from rootcall.store.proposals import ProposalRepository, StoredProposal, reading
from rootcall.store.store import append_event
from rootcall.store.work import Runner

T = TypeVar("T")
FAILURES = (RefusedError, BackendError, InputError)
"""The errors that an action's methods are expected to raise. Any other is a bug."""


class Context(Protocol):
    """The part of the runtime that fixes use."""

    @property
    def store(self) -> Store: ...
    @property
    def remedies(self) -> Remedies: ...
    @property
    def toolbox(self) -> Toolbox: ...
    @property
    def redactor(self) -> Redactor: ...
    @property
    def runner(self) -> Runner: ...
    @property
    def owner(self) -> str | None: ...
    @property
    def listener(self) -> Listener | None: ...
    @property
    def url(self) -> str | None: ...

    def announce(
        self, db: Connection, case: str, news: News, key: str = "", *, to: Iterable[str] | None = None
    ) -> None: ...


class Observer(Protocol):
    """Reads the system as a fix's case did."""

    async def symptoms(self) -> Sample | None:
        """Say whether what opened the case has gone, or return None if it cannot be read again."""

    async def changes(self, window: Window) -> Sequence[Change]: ...

    async def record(self, action: str, reading: str) -> Fact:
        """Enter a reading in the case's ledger, and return the fact that cites it."""


async def load(context: Context, proposal: str) -> StoredProposal:
    def read() -> StoredProposal | None:
        with reading(context.store.database) as repository:
            return repository.by_id(proposal)

    if entry := await asyncio.to_thread(read):
        return entry
    raise InputError(f"there is no proposal {proposal!r}")


def tell(
    context: Context, repository: ProposalRepository, proposal: Proposal, text: str, news: News | None = None
) -> None:
    """Add a notice to the proposal's case, and queue its news, in the transaction that changed the proposal."""
    text = context.redactor.text(text)
    event = append_event(
        repository.db, proposal.case, EventKind.NOTICE, text, proposal=proposal.id, status=proposal.status
    )
    if listener := context.listener:
        after_commit(repository.db, lambda: listener(event))
    if news:
        context.announce(repository.db, proposal.case, news, proposal.id)


async def in_time(context: Context, read: Awaitable[T]) -> T:
    """Give an action's read the deadline that any other read has."""
    deadline = context.toolbox.settings.deadline
    try:
        async with asyncio.timeout(deadline):
            return await read
    except TimeoutError:
        raise BackendError(f"the target did not answer within {span(deadline)}") from None

"""Keeps a watcher's fix pending only while its trouble lasts. The case stays open for a cooldown after that."""

import asyncio

from rootcall.cases.fixes import propose_again
from rootcall.cases.runtime import Runtime
from rootcall.core.events import EventKind
from rootcall.core.remedy import ProposalStatus
from rootcall.remedy import decisions
from rootcall.remedy.context import FAILURES
from rootcall.store.dedup_keys import followers_resolved
from rootcall.store.proposals import StoredProposal, reading, writing
from rootcall.store.store import read_case
from rootcall.watch.context import CALLER


async def follow_trouble(runtime: Runtime, case: str, *, is_clear: bool) -> None:
    """Withdraw a case's pending fix if its trouble is clear, and propose it again if the trouble has come back."""
    if not (entry := await asyncio.to_thread(_due, runtime, case, is_clear=is_clear)):
        return
    if is_clear:
        await asyncio.to_thread(_withdraw, runtime, entry.proposal.id)
        return
    try:
        await propose_again(runtime, entry.proposal.token, CALLER)
    except FAILURES as error:
        text = runtime.redactor.text(f"The trouble is back, but its fix was not proposed again: {error}")
        await asyncio.to_thread(_give_up, runtime, entry, text)


def _due(runtime: Runtime, case: str, *, is_clear: bool) -> StoredProposal | None:
    with reading(runtime.store.database) as repository:
        if not (latest := next(iter(repository.of_case(case)), None)):
            return None
        if is_clear:
            return latest if decisions.is_pending_fix(latest) and followers_resolved(repository.db, case) else None
        if not latest.awaits_relapse:
            return None
        feedback = read_case(repository.db, case).feedback
        return latest if feedback is None or feedback.right else None


def _withdraw(runtime: Runtime, proposal: str) -> None:
    with writing(runtime.store.database) as repository:
        if (entry := repository.by_id(proposal)) and entry.proposal.status is ProposalStatus.PENDING:
            decisions.withdraw(runtime, repository, entry.having(awaits_relapse=True), "the trouble has ended")


def _give_up(runtime: Runtime, entry: StoredProposal, why: str) -> None:
    with writing(runtime.store.database) as repository:
        repository.put(entry.having(awaits_relapse=False))
    runtime.store.add_event(entry.proposal.case, EventKind.NOTICE, why, {})

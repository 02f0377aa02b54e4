"""Keeps a watcher's fix pending only while its trouble lasts. The case stays open for a cooldown after that."""

import asyncio

from rootcall.cases.fixes import propose_again
from rootcall.cases.runtime import Runtime
from rootcall.core.events import EventKind
from rootcall.remedy import decisions
from rootcall.remedy.context import FAILURES
from rootcall.store.dedup_keys import followers_resolved
from rootcall.store.proposals import StoredProposal, reading, writing
from rootcall.store.store import read_case
from rootcall.watch.context import CALLER


class WatchedFixes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._refused: set[str] = set()
        """The cases whose fix could not be proposed in this spell of trouble. A try may cost a model's review."""

    async def cleared(self, case: str) -> None:
        self._refused.discard(case)
        await asyncio.to_thread(self._withdraw, case)

    async def in_trouble(self, case: str) -> None:
        """Propose again a fix that was withdrawn when the trouble cleared."""
        if case in self._refused or not (entry := await asyncio.to_thread(self._awaiting_relapse, case)):
            return
        try:
            await propose_again(self._runtime, entry.proposal.token, CALLER)
        except FAILURES as error:
            self._refused.add(case)
            text = self._runtime.redactor.text(f"The trouble is back, but its fix was not proposed again: {error}")
            await asyncio.to_thread(self._runtime.store.add_event, case, EventKind.NOTICE, text, {})

    def _withdraw(self, case: str) -> None:
        with reading(self._runtime.store.database) as repository:
            is_pending = any(map(decisions.is_pending_fix, repository.of_case(case)))
            if not (is_pending and followers_resolved(repository.db, case)):
                return
        with writing(self._runtime.store.database) as repository:
            decisions.withdraw_fix(self._runtime, repository, case, "the trouble has ended", awaits_relapse=True)

    def _awaiting_relapse(self, case: str) -> StoredProposal | None:
        with reading(self._runtime.store.database) as repository:
            latest = next(iter(repository.of_case(case)), None)
            if not (latest and latest.awaits_relapse):
                return None
            feedback = read_case(repository.db, case).feedback
        return latest if feedback is None or feedback.right else None

"""One case's evidence and events."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self, TypeAlias

from rootcall.core.errors import InputError
from rootcall.core.events import Event, EventKind
from rootcall.core.evidence import Evidence
from rootcall.core.report import Read
from rootcall.core.units import shortened
from rootcall.store import LedgerFullError, Store, codec
from rootcall.store.batches import Batches, Write
from rootcall.store.store import append_event, insert_evidence, next_evidence_id, put_state

Listener: TypeAlias = Callable[[Event], None]


class Ledger(Mapping[str, Evidence]):
    """Evidence by id, in the order that it was asked for. This base class stores nothing, for frequent reads."""

    case = ""

    def __init__(self) -> None:
        self._evidence: dict[str, Evidence] = {}
        self._count = 0

    def __getitem__(self, key: str) -> Evidence:
        return self._evidence[key]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._evidence, key=lambda key: int(key[1:])))

    def __len__(self) -> int:
        return len(self._evidence)

    def find(self, key: str) -> Evidence:
        """Return the evidence for an id that a person or a model typed."""
        if found := self._evidence.get("e" + key.strip(" []").lower().removeprefix("e")):
            return found
        known = f"the ids run from e1 to {list(self)[-1]}" if self else "the case has none"
        raise InputError(f"there is no evidence {shortened(key, 40)!r}; {known}")

    def index(self) -> tuple[Read, ...]:
        return tuple(
            Read(
                id=evidence.id,
                call=shortened(evidence.call, 600),
                status=evidence.status,
                duration=evidence.duration,
                link=evidence.link,
            )
            for evidence in self.values()
        )

    async def next_id(self) -> str:
        self._count += 1
        return f"e{self._count}"

    async def add(self, evidence: Evidence) -> None:
        self._evidence[evidence.id] = evidence

    def note(self, kind: EventKind, text: str, **details: Any) -> None:
        """Add an event to the case's log."""
        self.write(lambda db: append_event(db, self.case, kind, text, **details))

    def write(self, write: Write) -> None:
        """Queue any write about the case. If it returns an event, the listener is told."""

    async def flush(self) -> None:
        """Wait until all that was added is stored."""

    async def messages(self, role: str) -> list[dict[str, Any]]:
        return []

    async def events(self) -> list[Event]:
        return []

    async def state(self, name: str) -> bytes | None:
        """Return what a step left for later ones under this name."""
        return None

    def set_state(self, name: str, data: bytes) -> None:
        self.write(partial(put_state, case=self.case, name=name, data=data))


class StoredLedger(Ledger):
    """A case's ledger. What is added is written in order and in the background, so the event loop never waits.

    Once a write has failed, so does every later one: the step is then run again from what was stored."""

    def __init__(self, store: Store, case: str, listener: Listener | None = None, cap: int | None = None) -> None:
        """`cap` limits the bytes of evidence that is read from backends."""
        super().__init__()
        self.store, self.case, self._listener, self._cap = store, case, listener, cap
        self._batches = Batches(store.database, no_gaps=True)
        self._last_write: asyncio.Future[Any] | None = None

    def load(self) -> Self:
        """Read the stored evidence that is not in memory yet. This blocks."""
        known = [int(key[1:]) for key in self._evidence]
        self._evidence |= {evidence.id: evidence for evidence in self.store.evidence(self.case, except_for=known)}
        return self

    async def next_id(self) -> str:
        key: str = await asyncio.shield(self._queue(partial(next_evidence_id, case=self.case)))
        return key

    async def add(self, evidence: Evidence) -> None:
        cap = None if evidence.failed or evidence.tool == "triage" else self._cap
        data = await asyncio.to_thread(codec.encode, evidence.data)
        await super().add(evidence)
        if not await asyncio.shield(self._queue(lambda db: insert_evidence(db, self.case, evidence, data, cap))):
            raise LedgerFullError(f"the case has reached its limit of {cap:,} bytes of evidence; ask for less")

    def write(self, write: Write) -> None:
        self._queue(write)

    async def flush(self) -> None:
        if self._last_write:
            await asyncio.shield(self._last_write)

    async def messages(self, role: str) -> list[dict[str, Any]]:
        await self.flush()
        return await asyncio.to_thread(self.store.messages, self.case, role)

    async def events(self) -> list[Event]:
        await self.flush()
        return await asyncio.to_thread(self.store.events, self.case)

    async def state(self, name: str) -> bytes | None:
        await self.flush()
        return await asyncio.to_thread(self.store.state, self.case, name)

    def _queue(self, write: Write) -> asyncio.Future[Any]:
        self._last_write = self._batches.write(write)
        self._last_write.add_done_callback(self._written)
        return self._last_write

    def _written(self, write: asyncio.Future[Any]) -> None:
        if not (write.cancelled() or write.exception()) and self._listener and isinstance(write.result(), Event):
            self._listener(write.result())

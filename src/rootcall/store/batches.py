"""Commits concurrent writes in one transaction, in a thread, which keeps up with an alert storm."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from sqlalchemy import Connection

from rootcall.store.database import Database, StoreError

T = TypeVar("T")
Write: TypeAlias = Callable[[Connection], Any]
LARGEST = 100
TURNS = 3  # of the event loop, in which a request is read, handled and has its write queued


class Batches:
    def __init__(self, database: Database, lock: str | None = None, *, no_gaps: bool = False) -> None:
        """With `no_gaps`, every write after one that failed fails too."""
        self._database, self._lock, self._no_gaps = database, lock, no_gaps
        self._waiting: list[tuple[Write, asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    def write(self, write: Callable[[Connection], T]) -> asyncio.Future[T]:
        """Queue a write. Writes run in order, and one may run twice if its first transaction is rolled back."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((write, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch, self._waiting = self._waiting[:LARGEST], self._waiting[LARGEST:]
            batch = [(write, future) for write, future in batch if not future.cancelled()]
            results = await asyncio.to_thread(self._commit, [write for write, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

    async def _gather(self) -> None:
        """Let the requests that have already arrived join the batch.

        A writer that works alongside the event loop only takes turns with it at the GIL, once for each statement."""
        seen = 0
        while seen < len(self._waiting) < LARGEST:
            seen = len(self._waiting)
            for _ in range(TURNS):
                await asyncio.sleep(0)

    def _commit(self, writes: list[Write]) -> list[Any]:
        """Return what each write returned or raised."""
        if self._failure or not writes:
            return [self._failure] * len(writes)
        try:
            with self._database.writing(self._lock) as db:
                return [write(db) for write in writes]
        except Exception as error:  # noqa: BLE001 - raised again in the caller
            self._failure = error if self._no_gaps else None
            if len(writes) == 1 or isinstance(error, StoreError):
                return [error] * len(writes)
        return [result for write in writes for result in self._commit([write])]

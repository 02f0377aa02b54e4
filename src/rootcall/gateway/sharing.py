"""How cases share a backend: they take turns, and the cases of one alert storm make each read once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from rootcall.plugin import Result

KEPT_SECONDS = 10.0


class Turns:
    """Counts the time that one case spends waiting for other cases' reads, which its deadlines leave out."""

    def __init__(self) -> None:
        self._waiting = self._running = 0
        self._held_up, self._changed = 0.0, time.monotonic()

    @property
    def held_up(self) -> float:
        """The seconds in which the case had a read waiting for a slot, and none running."""
        return self._held_up + (time.monotonic() - self._changed if self._waiting and not self._running else 0.0)

    @asynccontextmanager
    async def take(self, slots: asyncio.Semaphore) -> AsyncIterator[None]:
        self._count(waiting=1)
        try:
            await slots.acquire()
        finally:
            self._count(waiting=-1)
        self._count(running=1)
        try:
            yield
        finally:
            slots.release()
            self._count(running=-1)

    def _count(self, waiting: int = 0, running: int = 0) -> None:
        self._held_up, self._changed = self.held_up, time.monotonic()
        self._waiting, self._running = self._waiting + waiting, self._running + running


class SharedReads:
    def __init__(self) -> None:
        self._reads: dict[str, tuple[float, asyncio.Future[Result]]] = {}

    async def read(self, call: str, since: float, run: Callable[[], Awaitable[Result]]) -> Result:
        """Run a read, or join the same one if it began after `since`. An earlier one may not show the trouble yet."""
        began, future = self._reads.get(call, (0.0, None))
        if future is None or began < since:
            future = asyncio.ensure_future(run())
            entry = self._reads[call] = (time.time(), future)

            def forget() -> None:
                if self._reads.get(call) is entry:
                    del self._reads[call]

            def settled(done: asyncio.Future[Result]) -> None:
                if done.cancelled() or done.exception():
                    forget()
                else:
                    done.get_loop().call_later(KEPT_SECONDS, forget)

            future.add_done_callback(settled)
        return await asyncio.shield(future)  # one case's end does not end the others' read

"""How cases share a backend: they take turns, and the cases of one alert storm make and digest each read once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from rootcall.core.evidence import Evidence

KEPT_SECONDS = 10.0


class CaseClock:
    """The clock of a case's deadlines. It stops while the case does nothing but wait for other cases' reads."""

    def __init__(self) -> None:
        self._waiting = self._running = 0
        self._elapsed, self._changed = 0.0, time.monotonic()

    def now(self) -> float:
        stopped = self._waiting and not self._running
        return self._elapsed + (0.0 if stopped else time.monotonic() - self._changed)

    @asynccontextmanager
    async def timeout_at(self, deadline: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout_at`, by this clock."""
        async with asyncio.timeout(None) as limit:

            async def expire() -> None:
                while (left := deadline - self.now()) > 0:  # noqa: ASYNC110 - the clock may have stopped meanwhile
                    await asyncio.sleep(max(left, 0.01))
                limit.reschedule(asyncio.get_running_loop().time())

            timer = asyncio.create_task(expire())
            try:
                yield
            finally:
                timer.cancel()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._count(waiting=1)
        try:
            yield
        finally:
            self._count(waiting=-1)

    @asynccontextmanager
    async def slot(self, slots: asyncio.Semaphore) -> AsyncIterator[None]:
        with self.waiting():
            await slots.acquire()
        self._count(running=1)
        try:
            yield
        finally:
            slots.release()
            self._count(running=-1)

    def _count(self, waiting: int = 0, running: int = 0) -> None:
        self._elapsed, self._changed = self.now(), time.monotonic()
        self._waiting, self._running = self._waiting + waiting, self._running + running


class SharedReads:
    def __init__(self) -> None:
        self._reads: dict[str, tuple[float, asyncio.Future[Evidence]]] = {}

    async def read(self, call: str, since: float, run: Callable[[], Awaitable[Evidence]]) -> Evidence:
        """Run a read, or join the same one if it began after `since`. An earlier one may not show the trouble yet."""
        began, future = self._reads.get(call, (0.0, None))
        if future is None or began < since:
            future = asyncio.ensure_future(run())
            entry = self._reads[call] = (time.time(), future)

            def forget() -> None:
                if self._reads.get(call) is entry:
                    del self._reads[call]

            def settled(done: asyncio.Future[Evidence]) -> None:
                if done.cancelled() or done.exception():
                    forget()
                else:
                    done.get_loop().call_later(KEPT_SECONDS, forget)

            future.add_done_callback(settled)
        return await asyncio.shield(future)  # one case's end does not end the others' read

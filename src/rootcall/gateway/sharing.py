"""Lets the cases of one storm make each read once."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from rootcall.plugin import Result

KEPT_SECONDS = 10.0


class SharedReads:
    def __init__(self) -> None:
        self._reads: dict[str, tuple[float, asyncio.Future[Result]]] = {}

    async def read(self, call: str, since: float, run: Callable[[], Awaitable[Result]]) -> Result:
        """Joins the same call if it began after `since`: an earlier one may not show the trouble yet."""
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

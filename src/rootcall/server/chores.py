"""What a process keeps doing for as long as it runs."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeAlias

from rootcall.cases import remedies
from rootcall.cases.desk import Desk
from rootcall.core.errors import RootcallError
from rootcall.store import StoreError

Chore: TypeAlias = Callable[[], Awaitable[None]]

LONGEST_PAUSE = 60.0  # seconds before a chore that keeps failing is started again
PROPOSAL_SECONDS = 1.0

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def kept_up(chores: Mapping[str, Chore]) -> AsyncIterator[None]:
    """Starts each chore again whenever it fails, and more slowly if it keeps failing."""

    async def keep_up(name: str, chore: Chore) -> None:
        pause = 0.5
        while True:
            began = time.monotonic()
            try:
                return await chore()
            except Exception as error:
                log.warning("%s failed: %s", name, error, exc_info=not isinstance(error, RootcallError))
                fresh = isinstance(error, StoreError) or time.monotonic() - began > LONGEST_PAUSE
            pause = 1.0 if fresh else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(pause)

    tasks = [asyncio.create_task(keep_up(name, chore)) for name, chore in chores.items()]
    try:
        yield
    finally:
        await cancelled(tasks)


async def cancelled(tasks: Iterable[asyncio.Task[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def attend_to_proposals(desk: Desk) -> None:
    """Applies and verifies what was approved here, or by a process that has died. Each step holds its own lease."""

    async def see_through(proposal: str) -> None:
        try:
            await remedies.execute(desk, proposal)
            await remedies.verify(desk, proposal)
        except Exception as error:
            log.warning("a fix is held up: %s", error, exc_info=not isinstance(error, RootcallError))
            await asyncio.sleep(10 * PROPOSAL_SECONDS)

    running: dict[str, asyncio.Task[None]] = {}
    try:
        while True:
            running = {key: task for key, task in running.items() if not task.done()}
            with contextlib.suppress(StoreError):  # an action under way must not be cut short by our own outage
                for proposal in await asyncio.to_thread(remedies.unfinished, desk):
                    if proposal.id not in running:
                        running[proposal.id] = asyncio.create_task(see_through(proposal.id))
                await remedies.expire(desk)
            await asyncio.sleep(PROPOSAL_SECONDS)
    finally:
        await cancelled(running.values())

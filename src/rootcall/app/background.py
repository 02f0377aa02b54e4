"""Keeps a process's background tasks running for as long as it runs."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeAlias

from sqlalchemy.exc import DBAPIError

from rootcall.cases.running import cancel_all
from rootcall.core.errors import RootcallError
from rootcall.store import StoreError

Job: TypeAlias = Callable[[], Awaitable[None]]

LONGEST_PAUSE = 60.0  # seconds before a task that keeps failing is started again

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def supervised(jobs: Mapping[str, Job]) -> AsyncIterator[None]:
    """Run each job, and start it again whenever it fails, more slowly if it keeps failing."""

    async def supervise(name: str, job: Job) -> None:
        pause = 0.5
        while True:
            began = time.monotonic()
            try:
                return await job()
            except Exception as error:
                is_outage = isinstance(error, StoreError | DBAPIError)  # DBOS raises the driver's own errors
                why = str(error).partition("\n")[0]
                log.warning("%s failed: %s", name, why, exc_info=not (is_outage or isinstance(error, RootcallError)))
            pause = 1.0 if is_outage or time.monotonic() - began > LONGEST_PAUSE else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(pause)

    tasks = [asyncio.create_task(supervise(name, job)) for name, job in jobs.items()]
    try:
        yield
    finally:
        await cancel_all(tasks)


def every(seconds: float, job: Job) -> Job:
    async def repeat() -> None:
        while True:
            await job()
            await asyncio.sleep(seconds)

    return repeat

"""Runs steps in this process, as commands do. Servers run the same steps as workflows; see `worker`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any

from sqlalchemy import Connection

from rootcall.cases.limits import guarded
from rootcall.core.errors import RootcallError
from rootcall.store import StoreError
from rootcall.store.database import after_commit
from rootcall.store.work import Runner, Step, Steps, Wait, Work

STORE_RETRY_SECONDS = 10.0
STOP_SECONDS = 0.5  # between checks that the work which is running is still wanted

log = logging.getLogger("rootcall.work")


async def run_steps(steps: Iterable[Step], max_wait: float | None = None) -> Wait | None:
    """Call each step until it is finished. Return the wait, if it is for others or would pass `max_wait`."""
    deadline = None if max_wait is None else time.monotonic() + max_wait
    for step in steps:
        while wait := await step():
            too_late = deadline is not None and time.monotonic() + wait.seconds > deadline and not wait.nearly_done
            if wait.for_others or too_late:
                return wait
            await asyncio.sleep(wait.seconds)
    return None


async def attempt(work: Steps, step: Step) -> Wait | None:
    """Call a step in the background, where its failure must not stop other work. Only `StoreError` is raised."""
    try:
        return await step()
    except StoreError:
        raise
    except Exception as error:
        is_known = isinstance(error, RootcallError)
        log.error("the step %s failed: %s", getattr(step, "__name__", step), error, exc_info=not is_known)
        return await work.failed(str(error) if is_known else f"rootcall met a bug of its own ({type(error).__name__})")


async def while_wanted(work: Coroutine[Any, Any, object], is_wanted: Callable[[], bool]) -> None:
    """Do some work until it is finished, or until `is_wanted`, which may block, says no.

    So any process stops work with one transaction, wherever that work runs."""
    task = guarded(work, is_wanted)
    try:
        while not task.done():
            await asyncio.wait([task], timeout=STOP_SECONDS)
            with contextlib.suppress(StoreError):
                if (not task.done() or task.cancelled()) and not await asyncio.to_thread(is_wanted):
                    return
        task.result()
    finally:
        await cancel_all([task])


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class TaskRunner(Runner):
    """Runs work as tasks, for a command that stays up, such as `rootcall watch`. A server takes over what it leaves."""

    def __init__(self, steps_of: Callable[[Work, str], Steps], cases_at_once: int) -> None:
        self._steps_of, self._loop = steps_of, asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(cases_at_once)
        self._tasks: dict[tuple[Work, str], tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._asleep: set[tuple[Work, str]] = set()

    def start(self, db: Connection, work: Work, key: str) -> None:
        after_commit(db, lambda: self._loop.call_soon_threadsafe(self._wake, work, key))

    async def drain(self, max_wait: float) -> None:
        """Wait until all work has finished or waits for others, or until `max_wait` seconds have passed."""
        deadline = time.monotonic() + max_wait
        await asyncio.sleep(0)
        while self._tasks.keys() - self._asleep and time.monotonic() < deadline:  # noqa: ASYNC110 - tasks start others
            await asyncio.sleep(0.01)

    async def close(self) -> None:
        await cancel_all(task for task, _ in self._tasks.values())

    def _wake(self, work: Work, key: str) -> None:
        if (work, key) not in self._tasks:
            woken = asyncio.Event()
            self._tasks[work, key] = asyncio.create_task(self._run(work, key, woken)), woken
        self._asleep.discard((work, key))
        self._tasks[work, key][1].set()

    async def _run(self, work: Work, key: str, woken: asyncio.Event) -> None:
        try:
            while woken.is_set():
                woken.clear()
                async with self._slots if work is Work.CASE else contextlib.nullcontext():
                    wait = await self._advance(self._steps_of(work, key))
                if wait and not woken.is_set():
                    self._asleep.add((work, key))
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(woken.wait(), wait.seconds)
                    self._wake(work, key)
        finally:
            self._asleep.discard((work, key))
            del self._tasks[work, key]

    async def _advance(self, work: Steps) -> Wait | None:
        try:
            return await run_steps(partial(attempt, work, step) for step in work.steps)
        except StoreError as error:
            log.warning("work waits for the store: %s", error)
            return Wait(STORE_RETRY_SECONDS, for_others=True)

"""Keeps watchers, schedules and the coordinator running, each in one process at a time."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence

from rootcall.cases.authorisation import AbsentError
from rootcall.cases.running import cancel_all
from rootcall.core.errors import RootcallError
from rootcall.core.units import listed, shortened
from rootcall.core.values import Frozen
from rootcall.core.watching import Notification, ScheduleStatus, WatcherStatus
from rootcall.plugin import Inbox
from rootcall.store.work import Wait, Work
from rootcall.watch.context import OwnershipLostError, PeriodicJob, WatchContext
from rootcall.watch.coordinator import Coordinator
from rootcall.watch.scheduler import Scheduler
from rootcall.watch.watcher import Watcher

LOOK_SECONDS = 4.0  # between checks for jobs with no owner, and for requested runs
AFTER_FAILURE = 10.0  # seconds before a job that failed is started again

log = logging.getLogger("rootcall.watch")


class WatchStatus(Frozen):
    watchers: tuple[WatcherStatus, ...]
    notifications: tuple[Notification, ...]
    """The newest first."""
    schedules: tuple[ScheduleStatus, ...]


class Supervisor:
    def __init__(
        self, watch_context: WatchContext, watchers: Sequence[Watcher], schedulers: Sequence[Scheduler], inbox: Inbox
    ) -> None:
        self.watch_context, self.watchers, self.schedulers = watch_context, watchers, schedulers
        jobs: list[PeriodicJob] = [
            *watchers,
            *schedulers,
            *([Coordinator(watch_context, watchers, inbox)] if watchers else []),
        ]
        # A server's schedules are workflows. A watcher is not, since it keeps its baselines in memory.
        workflows = schedulers if watch_context.runtime.runner.is_durable else ()
        self._supervised = [job.key for job in jobs if job not in workflows]
        self.jobs = {job.key: job for job in jobs}
        self._running: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._resumed: set[str] = set()

    def board(self, notifications: int = 50) -> WatchStatus:
        """Return the status of watchers and schedules. It is read from the store, so every process gives the same."""
        store = self.watch_context.store
        stored = store.statuses(self.jobs)
        return WatchStatus(
            watchers=tuple(watcher.status(stored.get(watcher.key)) for watcher in self.watchers),
            notifications=tuple(store.recent([watcher.key for watcher in self.watchers], notifications)),
            schedules=tuple(scheduler.status(stored.get(scheduler.key)) for scheduler in self.schedulers),
        )

    def ask(self, among: Sequence[PeriodicJob], name: str, why: str) -> None:
        """Have a watcher or a schedule run within a few seconds."""
        job = next((job for job in among if job.name == name), None)
        if job is None:
            raise AbsentError(
                f"there is no {shortened(name, 60)!r} among {listed([job.name for job in among]) or 'none'}"
            )
        self.watch_context.store.ask(
            job.key, self.watch_context.clock.now(), self.watch_context.runtime.redactor.text(why)
        )
        if job.key not in self._supervised:
            with self.watch_context.runtime.store.database.writing() as db:
                self.watch_context.runtime.runner.start(db, Work.SCHEDULE, job.key)

    def schedule_steps(self, key: str) -> "ScheduleSteps":
        return ScheduleSteps(self.watch_context, self.jobs.get(key))

    async def run(self) -> None:
        """Run the jobs that this process owns, until it is cancelled."""
        clock, store = self.watch_context.clock, self.watch_context.store
        try:
            while self._supervised:
                try:
                    await self._run_only(await asyncio.to_thread(store.hold, self._supervised), clock.now())
                except RootcallError as error:  # if another process takes a job meanwhile, our next save fails
                    log.warning("watching cannot reach the store: %s", error)
                await clock.sleep(LOOK_SECONDS)
        finally:
            held = [self.jobs[key] for key in self._resumed]
            await self._run_only({}, 0.0)
            await asyncio.to_thread(self._save_and_release, held)

    def _save_and_release(self, held: Sequence[PeriodicJob]) -> None:
        with contextlib.suppress(RootcallError):
            for job in held:
                with contextlib.suppress(OwnershipLostError):
                    job.save()
            self.watch_context.store.release(self._supervised)

    async def _run_only(self, held: dict[str, float | None], now: float) -> None:
        gone = [key for key, (task, _) in self._running.items() if key not in held or task.done()]
        tasks = [self._running.pop(key)[0] for key in gone]
        self._resumed.difference_update(gone)
        await cancel_all(tasks)
        for key, asked_at in held.items():
            if key not in self._running:
                asked = asyncio.Event()
                self._running[key] = asyncio.create_task(self._keep_ticking(self.jobs[key], asked)), asked
            if asked_at is not None and asked_at <= now:
                self._running[key][1].set()

    async def _keep_ticking(self, job: PeriodicJob, asked: asyncio.Event) -> None:
        """Tick a job until it fails or another process takes it. After a failure, `run` resumes it from the store."""
        store, clock = self.watch_context.store, self.watch_context.clock
        try:
            await asyncio.to_thread(job.resume)
            self._resumed.add(job.key)
            while True:
                why = await asyncio.to_thread(store.take_request, job.key, clock.now()) if asked.is_set() else None
                asked.clear()
                pause = await job.tick(why)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(pause, 0.01)):
                        await asked.wait()
        except OwnershipLostError:
            return
        except Exception as error:  # one job's failure must not end the others
            log.error("%s failed: %s", job.name, error, exc_info=not isinstance(error, RootcallError))
            await clock.sleep(AFTER_FAILURE)


class ScheduleSteps:
    """A schedule as a workflow's one step. It owns the job while it ticks, since `rootcall watch` may run it too."""

    def __init__(self, watch_context: WatchContext, job: PeriodicJob | None) -> None:
        """`job` is None for a schedule that is no longer configured."""
        self._context, self._job = watch_context, job
        self.steps = (self.tick,)

    async def tick(self) -> Wait | None:
        store, job = self._context.store, self._job
        if job is None:
            return None
        if not await asyncio.to_thread(store.hold, [job.key]):
            return Wait(LOOK_SECONDS, for_others=True)
        try:
            await asyncio.to_thread(job.resume)
            asked = await asyncio.to_thread(store.take_request, job.key, self._context.clock.now())
            return Wait(max(await job.tick(asked), 0.0), for_others=True)
        except OwnershipLostError:
            return Wait(LOOK_SECONDS, for_others=True)
        finally:
            await asyncio.to_thread(store.release, [job.key])

    async def failed(self, why: str) -> Wait:
        return Wait(AFTER_FAILURE, for_others=True)

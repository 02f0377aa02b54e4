"""Does the jobs that are owed, sends the news that is due, and keeps house."""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator
from functools import partial

from rootcall.app.config import home
from rootcall.app.knowledge import keep_synced
from rootcall.app.service import Service
from rootcall.cases import outbox
from rootcall.cases.work import Work
from rootcall.server.chores import Chore, cancelled, kept_up
from rootcall.server.heartbeat import Heartbeat
from rootcall.server.metrics import Metrics
from rootcall.server.queues import Queues
from rootcall.store import StoreError, retention
from rootcall.store.deliveries import Parcel
from rootcall.store.jobs import Job, JobKind

POLL_SECONDS = 0.5  # for what another process has stored
HOUSEKEEPING_SECONDS = 10.0
LOST_AFTER = 10.0  # seconds in a queue before we ask whether the queue still has the job
MOST_FAILURES = 3
BATCH = 50
SENDING_AT_ONCE = 16

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, service: Service, metrics: Metrics) -> None:
        self.name = f"{socket.gethostname()[:40]}-{secrets.token_hex(4)}"
        self._service, self._settings, self._metrics = service, service.settings, metrics
        self._work = Work(service.desk, service.settings, self.name)
        self._jobs, self._arrived = self._work.jobs, service.inbox.arrived
        self._running: dict[tuple[int, int], asyncio.Task[None]] = {}
        self._sending: set[asyncio.Task[None]] = set()
        self._stopping = False

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        database, settings, loop = self._service.store.database, self._settings, asyncio.get_running_loop()

        def perform(number: int, round_: int) -> None:
            asyncio.run_coroutine_threadsafe(self._perform(number, round_), loop).result()

        heartbeat = Heartbeat(database, self.name, settings.takeover, home() / "workers", self._take_over)
        self._queues = await asyncio.to_thread(Queues, database, self.name, settings.concurrency, perform)
        try:
            await asyncio.to_thread(self._queues.launch)
            heartbeat.start()
            async with kept_up(self._chores()):
                yield
        finally:
            self._stopping = True
            await self._wind_down()
            await asyncio.to_thread(self._queues.close)
            await asyncio.to_thread(heartbeat.leave)

    def _chores(self) -> dict[str, Chore]:
        inbox = self._service.inbox
        chores: dict[str, Chore] = {"dispatching": self._dispatch, "housekeeping": self._keep_house}
        chores["syncing knowledge"] = partial(keep_synced, inbox.desk)
        for source in self._service.sources:
            if source.listen:
                chores[f"the source {source.name}"] = partial(source.listen, inbox)
        return chores

    async def _dispatch(self) -> None:
        while True:
            self._arrived.clear()
            mine = set(self._running)
            more, held, parcels = await asyncio.to_thread(self._round, bool(mine))
            for key in (mine - held) & self._running.keys():  # cancelled, or taken over
                self._running[key].cancel()
            for parcel in parcels:
                self._sending.add(task := asyncio.create_task(self._send(parcel)))
                task.add_done_callback(self._sending.discard)
            await asyncio.sleep(POLL_SECONDS / 25)  # in a storm, every webhook wakes us
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), 0 if more else POLL_SECONDS)

    def _round(self, busy: bool) -> tuple[bool, set[tuple[int, int]], list[Parcel]]:
        """Queues what is ready. Says whether there is more, which jobs are still ours, and what is to be sent."""
        ready, desk = self._jobs.ready(BATCH), self._service.desk
        for job in ready:
            self._queues.put(job)
            self._jobs.mark_queued(job)
        held = self._jobs.held_by(self.name) if busy else set()
        room = SENDING_AT_ONCE - len(self._sending)
        return len(ready) == BATCH, held, outbox.due(desk, room) if desk.destinations and room > 0 else []

    async def _perform(self, number: int, round_: int) -> None:
        """Outlasts an outage of the database. If the process is stopping, the job goes back for another worker."""
        while True:
            try:
                job = await asyncio.to_thread(self._jobs.take, number, round_, self.name)
                if job and not self._stopping:
                    await self._attempt(job)
                if job and self._stopping:
                    self._jobs.again(job)
                return
            except StoreError as error:
                log.warning("a job waits for the store: %s", error)
                if self._stopping:
                    return
                await asyncio.sleep(1)

    async def _attempt(self, job: Job) -> None:
        key, began = (job.id, job.round), time.monotonic()
        task = self._running[key] = asyncio.create_task(self._work.perform(job))
        await asyncio.wait([task])
        self._running.pop(key, None)
        self._metrics.steps.labels(job.kind).observe(time.monotonic() - began)
        self._arrived.set()
        asyncio.get_running_loop().call_later(0.02, self._make_room, job.kind)
        if not task.cancelled():
            task.result()

    def _make_room(self, kind: JobKind) -> None:
        if not self._stopping:
            self._queues.wake(kind)

    async def _send(self, parcel: Parcel) -> None:
        with contextlib.suppress(StoreError):  # its lease runs out, and it is sent again
            unsent = await outbox.send(self._service.desk, parcel)
            self._metrics.sent.labels(parcel.destination, "failed" if unsent else "sent").inc()
            if unsent:
                log.warning("a delivery failed: %s", unsent.error, extra={"case": parcel.case_id})
        self._arrived.set()

    def _take_over(self, worker: str) -> None:
        if taken := self._queues.take_over(worker):
            self._metrics.takeovers.inc(taken)
            log.warning("took over from a worker that is gone", extra={"worker": worker, "jobs": taken})

    async def _keep_house(self) -> None:
        while True:
            await asyncio.to_thread(self._tidy)
            await asyncio.sleep(HOUSEKEEPING_SECONDS)

    def _tidy(self) -> None:
        for job in self._queues.lost(self._jobs.queued_before(time.time() - LOST_AFTER, self._settings.backlog)):
            if job.failures < MOST_FAILURES:
                self._jobs.again(job, failed=True)
            else:
                self._work.fail(job, "no worker could finish it")
        self._queues.prune()
        while not self._stopping and retention.expire(
            self._service.store.database, self._settings.keep_evidence, time.time()
        ):
            pass

    async def _wind_down(self) -> None:
        if unfinished := [*self._running.values(), *self._sending]:
            await asyncio.wait(unfinished, timeout=self._settings.grace)
        await cancelled([*self._running.values(), *self._sending])
        await asyncio.sleep(0.05)  # for those jobs to be handed back

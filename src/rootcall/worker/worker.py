"""A server's background work: it runs the workflows, takes over from processes that have gone, and tidies up."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial

from dbos import DBOS
from dbos import error as dbos_error

from rootcall.app.background import Job, every, supervised
from rootcall.app.knowledge import keep_synced
from rootcall.app.metrics import Metrics
from rootcall.app.service import Service
from rootcall.cases import takeover
from rootcall.core.times import HOUR, iso
from rootcall.store import retention
from rootcall.store.work import Work
from rootcall.worker.queues import POLL_SECONDS, WORKFLOW_NAMES, Queues, work_of, workflows
from rootcall.worker.workflows import Workflows

TAKEOVER_SECONDS = 1.0  # between checks for dead processes
TIDY_SECONDS = 10.0
STALLED_SECONDS = 10.0  # a workflow that was dequeued this long ago must have a thread by now
KEPT_SECONDS = HOUR  # ended workflows stay this long, since a frozen worker reads its result when it wakes
PRUNED_AT_ONCE = 500

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, service: Service, queues: Queues, metrics: Metrics, *, takes_cases: bool) -> None:
        """Without `takes_cases`, it runs only the fixes that are approved in its own server."""
        self._service, self._queues, self._metrics, self._takes_cases = service, queues, metrics, takes_cases
        self._store, self._workflows = service.store, Workflows(service, queues, metrics)
        self._schedules = [scheduler.key for scheduler in service.supervisor.schedulers] if takes_cases else []

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        await asyncio.to_thread(self._launch)
        try:
            async with supervised(self._background()):
                yield
        finally:
            await self._workflows.wind_down(self._service.settings.grace)
            await asyncio.to_thread(self._queues.close)

    def _launch(self) -> None:
        service, database = self._service, self._store.database
        at_once = service.settings.concurrency if self._takes_cases else None
        with database.as_store_errors():
            self._queues.launch(database, self._store.process.id, service.runtime.remedies.origin, at_once)
        self._start_schedules(self._schedules)

    def _start_schedules(self, keys: Sequence[str]) -> None:
        for key in keys:
            with self._store.database.writing() as db:
                self._queues.start(db, Work.SCHEDULE, key)

    def _restart_dropped_schedules(self) -> None:
        """Start the schedules that have no workflow. A worker that lacks a schedule ends its workflow."""
        self._start_schedules([key for key in self._schedules if not self._queues.is_queued(Work.SCHEDULE, key)])

    def _background(self) -> dict[str, Job]:
        service = self._service
        jobs: dict[str, Job] = {
            "stopping lost work": every(POLL_SECONDS, self._workflows.interrupt_lost),
            "taking over": every(TAKEOVER_SECONDS, partial(asyncio.to_thread, self._take_over)),
            "tidying": every(TIDY_SECONDS, self._tidy),
        }
        if self._takes_cases:
            jobs |= {"watching": service.supervisor.run, "syncing knowledge": partial(keep_synced, service.runtime)}
            listening = ((source.name, source.listen) for source in service.sources if source.listen)
            jobs |= {f"the source {name}": partial(listen, service.inbox) for name, listen in listening}
        return jobs

    def _take_over(self) -> None:
        """Recover the workflows of every worker that is not alive, even of one whose heartbeat is long forgotten."""
        running = workflows(status="PENDING", name=list(WORKFLOW_NAMES.values())).values()
        with self._store.database.reading() as db:
            workers = {workflow.executor_id for workflow in running}
            gone = [worker for worker in workers if not self._store.process.is_alive(db, worker)]
        for worker in gone:
            if taken := len(DBOS.recover_workflows([worker])):
                self._metrics.takeovers.inc(taken)
                log.warning("took over from a worker that is gone", extra={"worker": worker, "jobs": taken})
        takeover.close_killed(self._store)
        takeover.take_over(self._service.runtime)

    async def _tidy(self) -> None:
        self._workflows.drop_unclaimed()
        for workflow in await asyncio.to_thread(workflows, status="MAX_RECOVERY_ATTEMPTS_EXCEEDED"):
            await self._workflows.steps_of(*work_of(workflow)).failed("no worker could finish it")
            await asyncio.to_thread(DBOS.resume_workflow, workflow)
        await asyncio.to_thread(self._resume_broken)
        await asyncio.to_thread(self._restart_dropped_schedules)
        while await asyncio.to_thread(self._prune):
            pass

    def _resume_broken(self) -> None:
        """Resume the workflows that stopped because DBOS could not write its own records, as on a full disk."""
        for workflow in workflows(status="ERROR", name=list(WORKFLOW_NAMES.values())):
            with contextlib.suppress(dbos_error.DBOSException):  # another worker has just done it
                DBOS.rewind_workflow(workflow)
        started = iso(time.time() - STALLED_SECONDS)
        ours = workflows(status="PENDING", executor_id=self._store.process.id, dequeued_before=started)
        if stalled := [workflow for workflow in ours if workflow not in self._workflows.running]:
            DBOS.resume_workflows(stalled)

    def _prune(self) -> bool:
        """Delete a batch of old workflows and evidence, and return whether there may be more."""
        before = iso(time.time() - KEPT_SECONDS)
        ended = workflows(status=["SUCCESS", "CANCELLED"], completed_before=before, limit=PRUNED_AT_ONCE)
        DBOS.delete_workflows(list(ended))
        return bool(retention.expire(self._store.database, self._service.settings.keep_evidence, time.time()) or ended)

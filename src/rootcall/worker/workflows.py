"""The workflows. Each calls the steps of one piece of work, and carries only that work's id.

DBOS runs a workflow in a thread, and each of its steps is a task on the server's event loop. A short wait is a durable
sleep. For a long one the workflow queues its successor and ends, so that it holds neither a thread nor a slot.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import asdict
from typing import Any

from dbos import DBOS, StepOptions

from rootcall.app.metrics import Metrics
from rootcall.app.service import Service
from rootcall.cases.limits import guarded
from rootcall.cases.running import attempt, cancel_all
from rootcall.cases.steps import CaseSteps, steps_of
from rootcall.store import StoreError
from rootcall.store.work import Steps, Wait, Work
from rootcall.worker.queues import MODEL, WORKFLOW_NAMES, Queues, workflows

LONGEST_SLEEP = 5.0  # seconds; a process that is told to stop waits for a sleeping workflow
MOST_RECOVERIES = 25  # after this many, the work itself is assumed to be crashing its workers
MOST_KEPT = 16  # pieces of work whose evidence stays in memory from one workflow to the next
KEPT_SECONDS = 60.0  # past the wait; by then another worker has probably taken the next workflow

log = logging.getLogger("rootcall.work")


class _Interrupted(BaseException):
    """Ends a workflow with no result, so that another worker can recover it. DBOS records only an `Exception`."""


_RETRY_STORE_ERRORS: StepOptions = {
    "retries_allowed": True,
    "should_retry": lambda error: isinstance(error, StoreError),
    "max_attempts": 10**6,
    "interval_seconds": 1.0,
    "backoff_rate": 2.0,
    "max_interval_seconds": 2 * LONGEST_SLEEP,
}


class Workflows:
    def __init__(self, service: Service, queues: Queues, metrics: Metrics) -> None:
        self.service, self.queues, self._metrics = service, queues, metrics
        self.loop, self._context = asyncio.get_running_loop(), contextvars.copy_context()
        self._tasks: dict[str, asyncio.Task[Wait | None]] = {}
        self.kept: dict[tuple[str, str], tuple[float, Steps]] = {}
        """By queue and key, the steps that wait for their next workflow, and until when they are kept."""
        self.stopping = False
        self.running: dict[str, _Run] = {}
        """The workflows that have a thread here, each with its latest execution."""
        for work, name in WORKFLOW_NAMES.items():
            DBOS.workflow(name=name, max_recovery_attempts=MOST_RECOVERIES)(self._workflow_of(work))

    def steps_of(self, work: Work, key: str) -> Steps:
        if work is Work.SCHEDULE:
            return self.service.supervisor.schedule_steps(key)
        return steps_of(self.service.runtime, work, key, self._metrics)

    def keep(self, queue: str, key: str, steps: Steps, seconds: float) -> None:
        """Hold steps for their next workflow, so that it need not load the case's evidence again."""
        self.kept[queue, key] = time.monotonic() + seconds + KEPT_SECONDS, steps
        for oldest in list(self.kept)[:-MOST_KEPT]:
            self.kept.pop(oldest, None)

    def drop_unclaimed(self) -> None:
        for place, (until, _) in list(self.kept.items()):
            if until < time.monotonic():
                self.kept.pop(place, None)

    async def interrupt_lost(self) -> None:
        """Cancel the steps whose workflows were given to another worker."""
        if tasks := dict(self._tasks):
            ours = await asyncio.to_thread(self._ours, *tasks)
            for workflow in tasks.keys() - ours:
                tasks[workflow].cancel()

    async def wind_down(self, grace: float) -> None:
        """Begin no more steps, and give those that are running some time to finish."""
        self.stopping = True
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=grace)
        await cancel_all(self._tasks.values())

    def _workflow_of(self, work: Work) -> Callable[[str, str], None]:
        def workflow(key: str, queue: str) -> None:
            name = str(DBOS.workflow_id)
            run = self.running[name] = _Run(self, name, work, key, queue)
            try:
                run.run()
            finally:
                if self.running.get(name) is run:
                    del self.running[name]
                self.loop.call_soon_threadsafe(self.loop.call_later, 0.02, self.queues.wake, queue)

        workflow.__qualname__ = workflow.__name__ = f"{work}_workflow"
        return workflow

    def _ours(self, *names: str) -> set[str]:
        return set(workflows(workflow_ids=list(names), status="PENDING", executor_id=self.service.store.process.id))

    async def perform(self, workflow: str, work: Steps, number: int) -> Wait | None:
        if stale := self._tasks.get(workflow):  # this worker was presumed dead, then got its own work back
            await cancel_all([stale])
        if self.stopping:
            raise asyncio.CancelledError
        step = attempt(work, work.steps[number])
        task = self._tasks[workflow] = self._context.copy().run(guarded, step, lambda: bool(self._ours(workflow)))
        try:
            return await task
        finally:
            if self._tasks.get(workflow) is task:
                del self._tasks[workflow]


class _Run:
    """One execution of a workflow, in its thread."""

    def __init__(self, owner: Workflows, workflow: str, work: Work, key: str, queue: str) -> None:
        self._owner, self._workflow, self._work, self._key, self._queue = owner, workflow, work, key, queue
        self._steps: Steps | None = owner.kept.pop((queue, key), (0.0, None))[1]

    def run(self) -> None:
        for number, step in enumerate(self._current().steps):
            while result := self._step(step.__name__, self._call, number):
                wait = Wait(**result)
                if wait.for_model or wait.for_others or wait.seconds > LONGEST_SLEEP:
                    self._step("wait", self._queue_successor, wait)
                    return
                DBOS.sleep(wait.seconds)

    def _step(self, name: str, function: Callable[[Any], Any], argument: Any) -> Any:
        self._require_latest()
        return DBOS.run_step(_RETRY_STORE_ERRORS | {"name": name}, function, argument)

    def _require_latest(self) -> None:
        """End this execution if the process is stopping, or if it was presumed dead and has begun the workflow anew."""
        if self._owner.stopping or self._owner.running.get(self._workflow) is not self:
            raise _Interrupted

    def _current(self) -> Steps:
        self._steps = self._steps or self._owner.steps_of(self._work, self._key)
        if isinstance(self._steps, CaseSteps):
            self._steps.may_call_model = self._queue == MODEL
        return self._steps

    def _call(self, number: int) -> dict[str, Any] | None:
        owner = self._owner
        self._require_latest()
        try:
            if self._steps is None:  # the store failed: repeat no costly work until its result can be stored
                owner.service.store.check_writable()
            step = owner.perform(self._workflow, self._current(), number)
            wait = asyncio.run_coroutine_threadsafe(step, owner.loop).result()
        except CancelledError:
            raise _Interrupted from None
        except StoreError as error:
            log.warning("work waits for the store: %s", error)
            self._steps = None  # what they hold in memory may not have been stored
            raise
        return asdict(wait) if wait else None

    def _queue_successor(self, wait: Wait) -> None:
        queue = MODEL if wait.for_model else self._queue
        if self._steps and not wait.for_others:
            self._owner.keep(queue, self._key, self._steps, wait.seconds)
        self._owner.queues.resume_later(self._work, self._key, queue, wait)

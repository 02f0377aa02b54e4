"""DBOS's queues, through which each round of a job reaches one worker, and another if that one dies.

A workflow carries only the job's number and round. All else is in the store, so it can be run again.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Sequence

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID

from rootcall.core.times import iso
from rootcall.store import Database
from rootcall.store.jobs import Job, JobKind

# Pinned, since DBOS would otherwise hash the code, and an upgrade would strand the work in hand.
VERSION = "1"
POLL_SECONDS = 0.5
MOST_RECOVERIES = 25  # past which a job is taken to be what kills its workers
PRUNED_AT_ONCE = 500
KEPT_SECONDS = 3600  # a worker that was frozen looks for its workflow's result when it wakes
_QUEUES = {JobKind.TRIAGE: "triage", JobKind.CONSULT: "model", JobKind.ANSWER: "model"}
_LIVE = ("PENDING", "ENQUEUED", "DELAYED")


class Queues:
    """Its methods block."""

    def __init__(self, database: Database, worker: str, concurrency: int, perform: Callable[[int, int], None]) -> None:
        self._concurrency = concurrency
        config: DBOSConfig = {
            "name": "rootcall",
            "system_database_url": _url(database),
            "application_version": VERSION,
            "executor_id": worker,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "ERROR",
            "use_listen_notify": False,
            "sys_db_pool_size": 8,
            "max_executor_threads": 2 * concurrency + 8,
        }
        DBOS(config=config)
        step = DBOS.step(name="perform")(perform)

        @DBOS.workflow(name="job.v1", max_recovery_attempts=MOST_RECOVERIES)
        def job(number: int, round_: int) -> None:
            step(number, round_)

        self._workflow = job

    def launch(self) -> None:
        DBOS.launch()
        for name in set(_QUEUES.values()):
            DBOS.register_queue(
                name,
                worker_concurrency=self._concurrency,
                polling_interval_sec=POLL_SECONDS,
                on_conflict="always_update",
            )

    def put(self, job: Job) -> None:
        """Putting the same round twice queues it once."""
        with SetWorkflowID(_name(job)):
            DBOS.enqueue_workflow(_QUEUES[job.kind], self._workflow, job.id, job.round)
        self.wake(job.kind)

    def wake(self, kind: JobKind) -> None:
        DBOS.wake_queue(_QUEUES[kind])

    def take_over(self, worker: str) -> int:
        return len(DBOS.recover_workflows([worker]))

    def lost(self, jobs: Sequence[Job]) -> list[Job]:
        """Those whose workflow has ended, or is gone, although they are not done."""
        if not jobs:
            return []
        found = DBOS.list_workflows(workflow_ids=list(map(_name, jobs)), load_input=False, load_output=False)
        live = {one.workflow_id for one in found if one.status in _LIVE}
        return [job for job in jobs if _name(job) not in live]

    def prune(self) -> None:
        before = iso(time.time() - KEPT_SECONDS)
        ended = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
        while found := DBOS.list_workflows(
            status=ended, end_time=before, limit=PRUNED_AT_ONCE, load_input=False, load_output=False
        ):
            DBOS.delete_workflows([one.workflow_id for one in found])

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True)


def _name(job: Job) -> str:
    return f"job-{job.id}-{job.round}-{job.lane}"


def _url(database: Database) -> str:
    if not database.is_sqlite:
        return database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    # A file of its own, so that its polling never holds up a webhook. If it is lost, jobs are queued again.
    path = f"{database.url.database}.queues"
    with (
        contextlib.closing(sqlite3.connect(path, timeout=30)) as connection,
        contextlib.suppress(sqlite3.OperationalError),
    ):
        connection.execute("PRAGMA journal_mode=WAL")
    return f"sqlite:///{path}"

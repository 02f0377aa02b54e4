"""The DBOS queues, and how work is put on them.

DBOS keeps its tables in the store, so work is queued in the transaction that accepts it. Every queue runs one
workflow at a time for each piece of work, so starting the same work twice is harmless.
"""

import hashlib
import json
import logging
import secrets
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Connection

from rootcall.store import Database
from rootcall.store.database import after_commit
from rootcall.store.work import Runner, Wait, Work

APPLICATION = "rootcall"
VERSION = "2"  # pinned, since DBOS would otherwise hash the code, and an upgrade would strand unfinished work
WORKFLOW_NAMES = {Work.CASE: "case.v1", Work.FIX: "fix.v1", Work.DELIVERY: "delivery.v1", Work.SCHEDULE: "schedule.v1"}
"""A changed sequence of steps needs a new name, since a recovered workflow replays the steps that it recorded."""
TRIAGE, MODEL, DELIVERIES = "triage", "model", "deliveries"
POLL_SECONDS = 1.0  # for what another process has queued, or what was delayed
TRIAGE_POLL_SECONDS = 0.5  # a first answer is waited for, and a server that runs no worker cannot wake one
SENDING_AT_ONCE = 16
UNFINISHED = ["PENDING", "ENQUEUED", "DELAYED"]


class Queues(Runner):
    """Runs work as DBOS workflows. Its methods block."""

    is_durable = True

    def launch(self, database: Database, process: str, origin: Mapping[str, Any], cases_at_once: int | None) -> None:
        """Start taking work. With no `cases_at_once`, that is only the fixes which are approved here."""
        self._database = database
        # A fix or a schedule is run only by processes that reach the same systems in the same way.
        origin_hash = hashlib.sha256(json.dumps(origin, sort_keys=True).encode()).hexdigest()[:12]
        self._queue_of = {Work.CASE: TRIAGE, Work.DELIVERY: DELIVERIES}
        self._queue_of |= {Work.FIX: f"fixes-{origin_hash}", Work.SCHEDULE: f"schedules-{origin_hash}"}
        limits = {TRIAGE: cases_at_once, MODEL: cases_at_once, DELIVERIES: SENDING_AT_ONCE}
        limits = limits | {self._queue_of[Work.SCHEDULE]: None} if cases_at_once else {}
        limits[self._queue_of[Work.FIX]] = None

        url, serializer = _url(database), DBOSPortableJSONSerializer()
        config: DBOSConfig = {
            "name": APPLICATION,
            "system_database_url": url,
            "application_version": VERSION,
            "executor_id": process,
            "serializer": serializer,
            "log_level": "ERROR",
            "use_listen_notify": False,
            "sys_db_pool_size": 8,
        }
        self._client = DBOSClient(
            system_database_url=url, serializer=serializer, application_name=APPLICATION, lazy=True
        )
        DBOS(config=config)
        DBOS.logger.addFilter(_is_not_raised_by_launch)
        self._listening = list(limits)
        DBOS.listen_queues(self._listening)
        DBOS.launch()
        for name, at_once in limits.items():
            poll = TRIAGE_POLL_SECONDS if name == TRIAGE else POLL_SECONDS
            options: dict[str, Any] = {"worker_concurrency": at_once, "polling_interval_sec": poll}
            DBOS.register_queue(name, partition_concurrency=1, on_conflict="always_update", **options)
        _discard_first_releases_queues(database)

    def close(self) -> None:
        self._listening = []
        DBOS.destroy(destroy_registry=True)
        self._client.destroy()

    def start(self, db: Connection, work: Work, key: str) -> None:
        queue = self._queue_of[work]
        self._client.enqueue_in_transaction(db, self._options(work, key, queue), key, queue)
        after_commit(db, partial(self.wake, queue))

    def resume_later(self, work: Work, key: str, queue: str, wait: Wait) -> None:
        """Queue the workflow that goes on after a wait. It replaces any other that is waiting for the same work."""
        if not wait.for_model:
            DBOS.delete_workflows(self._ids(work, key, status="DELAYED", queue_name=queue))
        options = self._options(work, key, queue)
        if wait.seconds:
            options["delay_seconds"] = wait.seconds
        with self._database.writing() as db:
            self._client.enqueue_in_transaction(db, options, key, queue)
        self.wake(queue)

    def wake(self, queue: str) -> None:
        """Have this process look at a queue now, if it takes work from that one."""
        if queue in self._listening:
            DBOS.wake_queue(queue)

    def is_queued(self, work: Work, key: str) -> bool:
        """Return whether a workflow for this work is waiting or running."""
        return bool(self._ids(work, key, status=UNFINISHED, limit=1))

    def _options(self, work: Work, key: str, queue: str) -> EnqueueOptions:
        return {
            "workflow_name": WORKFLOW_NAMES[work],
            "workflow_id": f"{work}:{key}:{secrets.token_hex(6)}",
            "queue_name": queue,
            "queue_partition_key": key,
            "app_version": VERSION,
        }

    def _ids(self, work: Work, key: str, **filters: Any) -> list[str]:
        return list(workflows(workflow_id_prefix=f"{work}:{key}:", **filters))


def workflows(**filters: Any) -> dict[str, Any]:
    """Return DBOS's record of the workflows that match, by their ids."""
    found = DBOS.list_workflows(load_input=False, load_output=False, **filters)
    return {status.workflow_id: status for status in found}


def work_of(workflow: str) -> tuple[Work, str]:
    work, _, key = workflow.rpartition(":")[0].partition(":")
    return Work(work), key


def _is_not_raised_by_launch(record: logging.LogRecord) -> bool:
    """DBOS logs a failure to launch with a traceback, and then raises it. The caller reports it once."""
    return not (record.exc_info and record.funcName == "_launch" and record.levelno == logging.ERROR)


def _url(database: Database) -> str:
    if database.is_sqlite:
        return f"sqlite:///{database.url.database}"
    return database.url.set(drivername="postgresql").render_as_string(hide_password=False)


def _discard_first_releases_queues(database: Database) -> None:
    """Delete the first release's queues. They held only job numbers, and the migration carried those jobs over."""
    DBOS.delete_workflows(list(workflows(name="job.v1")))
    for suffix in ("", "-wal", "-shm") if database.is_sqlite else ():
        Path(f"{database.url.database}.queues{suffix}").unlink(missing_ok=True)

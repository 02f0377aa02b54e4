"""A worker in this process, on real DBOS, with steps that only count."""

import asyncio
import time
from collections import Counter

import pytest
from sqlalchemy import text

from lab.servers import wait_for
from rootcall.app.metrics import Metrics
from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.store.work import Wait, Work
from rootcall.worker import worker, workflows
from rootcall.worker.queues import Queues
from rootcall.worker.queues import workflows as recorded

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


class Counted:
    """Work that pauses once if its key says so."""

    def __init__(self, key, log):
        self.key, self.log, self.steps = key, log, (self.step,)
        log["loaded", key] += 1

    async def step(self):
        self.log["ran", self.key] += 1
        return Wait(0.01) if self.key == "pausing" and self.log["ran", self.key] == 1 else None

    async def failed(self, why):
        self.log["failed", self.key] += 1


@pytest.fixture
async def working(monkeypatch):
    log, queues = Counter(), Queues()
    monkeypatch.setattr(workflows.Workflows, "steps_of", lambda _, work, key: Counted(key, log))
    monkeypatch.setattr(workflows, "LONGEST_SLEEP", 0)
    monkeypatch.setattr(worker, "TIDY_SECONDS", 0.1)
    monkeypatch.setattr(worker, "TAKEOVER_SECONDS", 0.1)
    async with (
        open_service(Options(config={}, runner=queues, takes_cases=True)) as service,
        worker.Worker(service, queues, Metrics(service.store), takes_cases=True).working(),
    ):
        yield service.store, queues, log


def all_ended():
    return {workflow.status for workflow in recorded().values()} == {"SUCCESS"}


async def test_every_workflow_that_nobody_runs_goes_on_under_its_own_id(working):
    store, queues, log = working
    left = {
        "forgotten": ("PENDING", "a worker that was presumed dead, took more work, and died"),
        "stalled": ("PENDING", store.process.id),
        "unrecorded": ("ERROR", store.process.id),
        "deadly": ("MAX_RECOVERY_ATTEMPTS_EXCEEDED", None),
    }
    change = "status = :status, executor_id = :executor, started_at_epoch_ms = :began"

    def leave_and_wait():
        with store.database.writing() as db:
            for key, (status, executor) in left.items():
                queues.start(db, Work.CASE, key)
                values = {"status": status, "executor": executor, "began": int(time.time() - 60) * 1000, "key": key}
                db.execute(text(f"UPDATE workflow_status SET {change} WHERE queue_partition_key = :key"), values)
        before = set(recorded())
        wait_for(all_ended, "every workflow to end", 30)
        assert set(recorded()) == before

    await asyncio.to_thread(leave_and_wait)
    assert {key: log["ran", key] for key in left} == dict.fromkeys(left, 1)
    assert [key for key in left if log["failed", key]] == ["deadly"]


async def test_work_that_pauses_for_long_keeps_what_it_has_loaded(working):
    store, queues, log = working

    def start_and_wait():
        with store.database.writing() as db:
            queues.start(db, Work.FIX, "pausing")
        wait_for(lambda: len(recorded()) == 2 and all_ended(), "both workflows to end", 30)

    await asyncio.to_thread(start_and_wait)
    assert log == {("loaded", "pausing"): 1, ("ran", "pausing"): 2}

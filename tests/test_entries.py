"""Every way in takes a real fault to its verdict, through the same steps."""

import asyncio
import json
from contextlib import closing
from pathlib import Path

import pytest

import rootcall
from lab.servers import wait_for
from rootcall.app.wiring import open_store
from tests.support.spool import AUTO, Spool

pytestmark = pytest.mark.slow
TEXT = "mail is not going out"
SCHEDULES = {"round": {"cron": "0 0 1 1 *"}}


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path)


def judged(count=1):
    """The cases that have a verdict and are closed, the oldest first, once there are so many."""
    with closing(open_store()) as store:
        found = [case for case in store.cases(10) if case.report and case.report.verdict and case.status == "done"]
    return len(found) >= count and found[::-1]


def by_command(request, config):
    Path("rootcall.yaml").write_text(json.dumps(config))
    request.getfixturevalue("cli")("investigate", TEXT, "--config", "rootcall.yaml")


def by_python(request, config):
    assert rootcall.investigate(TEXT, config=config).verdict.outcome == "recovered"


def by_watching(request, config):
    async def watch():
        async with rootcall.watching("pauses", config=config):
            await asyncio.to_thread(wait_for, judged, "a verdict")

    asyncio.run(watch())


def by_checking(request, config):
    rootcall.check(config=config | {"schedules": SCHEDULES})


def by_webhook(request, config):
    request.getfixturevalue("served")(config).alert("MailStuck", service="spool")


def by_a_servers_watcher(request, config):
    request.getfixturevalue("served")(config | {"watchers": ["pauses"]})


def by_a_servers_schedule(request, config):
    request.getfixturevalue("served")(config | {"schedules": SCHEDULES}).post("schedules/round/run")


@pytest.mark.parametrize(
    "enter",
    [by_command, by_python, by_watching, by_checking, by_webhook, by_a_servers_watcher, by_a_servers_schedule],
    ids=lambda enter: enter.__name__,
)
def test_a_fault_is_found_mended_and_verified(request, spool, enter):
    enter(request, spool.config({"policy": AUTO}))
    (case,) = wait_for(judged, "a verdict")
    report = case.report
    assert (report.diagnosis.component, report.diagnosis.cause) == ("spool", "queue_paused")
    assert (report.verdict.outcome, spool.is_paused) == ("recovered", False)
    with closing(open_store()) as store:
        audited = [entry.action for entry in store.audit.entries(20, action="proposal")][::-1]
        kinds = [event.kind for event in store.events(case.id) if event.kind in ("opened", "triaged", "closed")]
    assert audited == [f"proposal.{verb}" for verb in ("made", "approved", "started", "applied", "verified")]
    assert kinds == ["opened", "triaged", "closed"]


def test_trouble_that_returns_after_a_verdict_gets_a_case_of_its_own(spool):
    async def watch():
        async with rootcall.watching("pauses", config=spool.config({"policy": AUTO})) as _:
            await asyncio.to_thread(wait_for, judged, "a verdict")
            await asyncio.sleep(1)  # for the watcher to see it well
            spool.pause()
            return await asyncio.to_thread(wait_for, lambda: judged(2), "a second verdict")

    assert [case.report.verdict.outcome for case in asyncio.run(watch())] == ["recovered", "recovered"]


def test_a_command_keeps_to_the_days_budget(bundle, scripted):
    model = scripted("Never asked.")
    report = rootcall.investigate(bundle=bundle, config={"server": {"daily_tokens": 0}}, **model.options)
    assert "budget is spent" in report.incomplete
    assert (model.seen, report.diagnosis.component) == ([], "payment")

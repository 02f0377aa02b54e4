"""Cases that were opened when one claim held a whole group."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rootcall.app.config import home
from rootcall.core.case_options import CaseOptions
from rootcall.core.report import CaseStatus
from rootcall.core.times import HOUR, MINUTE
from rootcall.plugin import Signal, Window
from rootcall.store import dedup_keys
from rootcall.store.dedup_keys import DedupKey
from rootcall.store.store import insert_case, update_case
from tests.support.alerting import NOW, SENDER, Intake, firing, resolved
from tests.support.served import webhook

pytestmark = pytest.mark.anyio

GROUP = "(('shop', []), None, None, None)"
OLD, NEW = firing("Slow", NOW - HOUR, service="cart"), firing("DiskFull", NOW - MINUTE, service="ledger")


def claimed(intake, *alerts, time, key=GROUP, predecessor=None, over=None):
    """Store a finished case and its claim, as they were stored then."""
    members = [intake.service.runtime.redactor.labels(alert["labels"]) for alert in alerts]
    signal = Signal(kind="alert", title="Then", time=time, members=members, count=len(members) or 1)
    with intake.store.database.writing() as db:
        case = insert_case(
            db, signal, Window(start=time - HOUR, end=time), CaseOptions(destinations=["team"]), predecessor
        )
        dedup_keys.put(db, DedupKey(dedup_keys.key_of(key, None), case, NOW, 0, time, resolved=over))
        update_case(db, case, status=CaseStatus.DONE, resolved=over)
    return case


@pytest.mark.parametrize("repeats", [0, 2])
async def test_the_open_case_of_a_released_store_is_joined_and_resolved(monkeypatch, repeats):
    home().mkdir()
    with closing(sqlite3.connect(home() / "rootcall.db")) as db:
        db.executescript((Path(__file__).parents[2] / "release/kept/with-server/store.sql").read_text())
    intake = await Intake(monkeypatch).restart()
    before = intake.cases()
    (case,) = [case for case in before if case.signal.title == "QueueLong"]
    for status in ["firing"] * repeats + ["resolved"]:
        assert case.id in intake.unresolved()
        reply = await intake.post(webhook("QueueLong", service="mailer", began=case.signal.time, status=status))
        assert reply["case"] == case.id
    assert (case.id in intake.unresolved(), len(intake.cases())) == (False, len(before))
    await intake.close()


async def test_a_case_keeps_its_members_and_an_alert_that_it_had_swallowed_gets_its_own(database_url, intake):
    secretive = firing("Slow", NOW - HOUR, service="search", db_password="hunter2-hunter2")
    case = claimed(intake, OLD, secretive, time=NOW - HOUR)
    own = await intake.send(OLD, secretive, NEW)
    await intake.send(resolved(OLD, NOW), secretive, NEW)
    assert intake.unresolved() == {case, own} != {case}
    await intake.send(resolved(secretive, NOW), NEW)
    assert (intake.told_resolved(), intake.unresolved()) == ([case], {own})


async def test_a_case_that_lost_its_claim_to_a_second_one_ends_with_the_group(intake):
    first = claimed(intake, OLD, NEW, time=NOW - HOUR)
    second = claimed(intake, NEW, time=NOW - MINUTE, predecessor=first)
    assert (await intake.send(NEW), intake.unresolved()) == (second, {first, second})
    await intake.send(resolved(NEW, NOW))
    assert sorted(intake.told_resolved()) == sorted([first, second])


@pytest.mark.parametrize("over", [None, NOW], ids=["unresolved", "resolved"])
async def test_a_later_firing_is_the_cases_successor(intake, over):
    case = claimed(intake, OLD, time=NOW - HOUR, over=over)
    intake.wait(HOUR)
    again = intake.store.case(await intake.send(firing("Slow", intake.now, service="cart")))
    assert (again.predecessor, intake.unresolved()) == (case, {again.id})


@pytest.mark.parametrize("repeats", [0, 1])
async def test_a_case_that_a_source_submitted_under_a_key_carries_over_too(intake, repeats):
    first = claimed(intake, time=NOW - HOUR, key="k")
    case, inbox = claimed(intake, time=NOW, key="k", predecessor=first), intake.service.inbox
    for _ in range(repeats):
        assert await inbox.submit(Signal(kind="alert", title="Down", time=NOW), SENDER, key="k") == case
    assert (await inbox.resolve("k", SENDER), intake.unresolved()) == (case, set())

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from sqlalchemy import select, update

from rootcall.app.wiring import open_store
from rootcall.cases import fixes, leftovers, outbox
from rootcall.core.terms import Terms
from rootcall.plugin import AccessRole, BackendError, Caller, Destination, RefusedError
from rootcall.remedy import decisions
from rootcall.remedy.verdicts import write_off_abandoned
from rootcall.store import proposals
from rootcall.store.processes import Process
from rootcall.store.work import Runner
from tests.support.valve import ADA, QUICK, investigated, unfinished

pytestmark = pytest.mark.anyio
ROOT = Caller(name="root", role=AccessRole.ADMIN)


async def approved(desk):
    proposal = (await investigated(desk)).proposal
    return await decisions.decide(desk, proposal.token, ADA, approve=True)


async def applied(desk):
    return await fixes.execute(desk, (await approved(desk)).id)


async def refusal(desk, token, caller=ADA):
    """The reason, which the audit log must have too."""
    with pytest.raises(RefusedError) as raised:
        await decisions.decide(desk, token, caller, approve=True)
    (logged,) = desk.store.audit.entries(1, action="proposal.decision_refused")
    assert (logged.who, logged.details["reason"]) == (caller.name, str(raised.value))
    return str(raised.value)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_the_whole_loop_keeps_the_report_the_audit_log_and_destinations_current(plant, database_url, store):
    news = []

    async def deliver(delivery):
        news.append(delivery.news)

    desk = plant.desk(store, [Destination("chat", deliver)])
    proposal = (await investigated(desk, Terms(destinations=("chat",)))).proposal
    assert "no dry run of its own" in await decisions.dry_run(desk, proposal.token, ADA)
    assert (await fixes.execute(desk, proposal.id)).status == "pending"
    assert (await fixes.verify(desk, proposal.id), plant.writes) == (None, [])

    await decisions.decide(desk, f" `{proposal.token.upper()}`\n", ADA, approve=True)
    for _ in range(2):
        await fixes.execute(desk, proposal.id)
        await fixes.verify(desk, proposal.id)
    await outbox.flush(desk, proposal.case)

    report = store.case(proposal.case).report
    assert (report.disposition, report.proposal.status, report.verdict.outcome) == ("proposal", "applied", "recovered")
    assert (len(plant.writes), unfinished(desk)) == (1, [])
    assert news == ["concluded", "decided", "verified"]
    ledger = desk.resume(proposal.case).ledger
    seen = [ledger[fact.citations[0].evidence].data for fact in (*report.verdict.before, *report.verdict.after)]
    assert seen == ["Nothing flows.", "It flows. Checks find no fault in inlet."]
    log = [(one.action.partition(".")[2], one.who) for one in reversed(store.audit.entries(20, action="proposal"))]
    acts = [(verb, "ada") for verb in ("previewed", "approved", "started", "applied")]
    assert log == [("made", "(rootcall)"), *acts, ("verified", "(rootcall)")]


@pytest.mark.parametrize("first", [True, False])
async def test_a_token_is_good_for_one_decision(plant, store, first):
    desk = plant.desk(store)
    token = (await investigated(desk)).proposal.token
    await decisions.decide(desk, token, ADA, approve=first)
    assert f"already used: ada {'approved' if first else 'rejected'}" in await refusal(desk, token)


async def test_a_proposal_expires(plant, store, monkeypatch):
    desk = plant.desk(store)
    proposal = (await investigated(desk)).proposal
    assert not decisions.expire(desk)
    monkeypatch.setattr(time, "time", lambda: proposal.expires + 1)
    assert "expired" in await refusal(desk, proposal.token)
    assert store.case(proposal.case).report.proposal.status == "expired"


async def test_an_approval_that_was_left_lying_is_not_acted_on(plant, store, monkeypatch):
    desk = plant.desk(store)
    proposal = await approved(desk)
    monkeypatch.setattr(time, "time", lambda: proposal.decided + 3600)
    assert ((await fixes.execute(desk, proposal.id)).status, plant.writes) == ("refused", [])


@pytest.mark.parametrize("token", ["", "fix-0", "%", "fix-\0", "é" * 10_000])
@pytest.mark.slow
async def test_an_unknown_token_is_refused(plant, store, token):
    desk = plant.desk(store)
    await investigated(desk)
    assert "unknown" in await refusal(desk, token)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"name": "inlet", "open": true', '"name": "outlet", "open": true'),
        ("Turn inlet.", "Do nothing."),
        ('"expires": "2', '"expires": "3'),
        ('["ada"]', '["ada", "eve"]'),
    ],
)
@pytest.mark.slow
async def test_an_altered_proposal_is_refused(plant, store, old, new):
    desk = plant.desk(store, approvers="ada")
    token = (await investigated(desk)).proposal.token
    with store.database.writing() as db:
        stored = json.dumps(db.scalar(select(proposals.proposals.c.entry)))
        db.execute(update(proposals.proposals).values(entry=json.loads(stored.replace(old, new))))
    assert "altered" in await refusal(desk, token)


@pytest.mark.parametrize(
    ("caller", "reason"),
    [
        (Caller(name="ada", role=AccessRole.OPERATOR), "takes approver"),
        (Caller(name="ada", role=AccessRole.ADMIN, namespaces=("office",)), "confined to office"),
        (Caller(name="eve", role=AccessRole.ADMIN), "not among remedy.approvers"),
        (Caller(name="", role=AccessRole.ADMIN), "needs the name"),
    ],
)
@pytest.mark.slow
async def test_the_token_alone_grants_nothing(plant, store, caller, reason):
    token = (await investigated(plant.desk(store, approvers=["ada", "sre"]))).proposal.token
    lax = plant.desk(store)  # as with another configuration file
    assert reason in await refusal(lax, token, caller)
    assert bool(decisions.listing(store, caller, 5)) == (caller.namespaces is None)
    member = Caller(name="bo", role=AccessRole.APPROVER, groups=("sre",))
    assert (await decisions.decide(lax, token, member, approve=True)).decided_by == "bo"


DRIFTS = [
    ({"open": True}, "already so"),
    ({"serial": 2}, "has changed since it was proposed (serial)"),
    ({"address": "another plant"}, "this connection is to another plant"),
    ({"radius": 26}, "grown from 1 to 26"),
]


@pytest.mark.parametrize(("drift", "reason"), DRIFTS)
@pytest.mark.slow
async def test_what_was_proposed_must_still_hold_at_approval_and_at_execution(plant, store, drift, reason):
    desk, original = plant.desk(store), dict(vars(plant))
    proposal = (await investigated(desk)).proposal
    vars(plant).update(drift)
    assert reason in await refusal(desk, proposal.token)
    vars(plant).update(original)
    await decisions.decide(desk, proposal.token, ADA, approve=True)
    vars(plant).update(drift)
    done = await fixes.execute(desk, proposal.id)
    assert (done.status, plant.writes, store.case(done.case).report.disposition) == ("refused", [], "escalated")
    assert reason in done.result


@pytest.mark.slow
async def test_twenty_concurrent_approvals_execute_once(plant, database_url, store):
    proposal = (await investigated(plant.desk(store))).proposal

    async def attempt():
        with closing(open_store()) as own:
            desk, won = plant.desk(own), None
            with suppress(RefusedError):
                won = await decisions.decide(desk, proposal.token, ADA, approve=True)
            await fixes.execute(desk, proposal.id)
            return won

    with ThreadPoolExecutor(20) as pool:
        winners = [one for one in pool.map(lambda _: asyncio.run(attempt()), range(20)) if one]
    assert (len(winners), len(plant.writes)) == (1, 1)
    assert store.case(proposal.case).report.proposal.status == "applied"


async def test_one_action_at_a_time_holds_a_subject(plant, store):
    desk, plant.gate = plant.desk(store), asyncio.Event()
    first, second, third = await approved(desk), await approved(desk), (await investigated(desk)).proposal
    running = asyncio.create_task(fixes.execute(desk, first.id))
    await until(lambda: plant.writes)
    assert "one at a time" in (await fixes.execute(desk, second.id)).result
    assert "one at a time" in await refusal(desk, third.token)
    plant.gate.set()
    assert ((await running).status, len(plant.writes)) == ("applied", 1)


@pytest.mark.slow
async def test_the_switch_stops_approvals_approved_actions_and_one_that_is_running(plant, store):
    desk, plant.gate = plant.desk(store), asyncio.Event()
    first, second, third = await approved(desk), await approved(desk), (await investigated(desk)).proposal
    running = asyncio.create_task(fixes.execute(desk, first.id))
    await until(lambda: plant.writes)
    decisions.halt(store, ADA)
    assert "ada halted all actions" in (await running).result
    assert "halted" in (await fixes.execute(desk, second.id)).result
    assert "halted" in await refusal(desk, third.token)
    assert not plant.open
    with pytest.raises(RefusedError, match="takes admin"):
        decisions.halt(store, ADA, halted=False)
    decisions.halt(store, ROOT, halted=False)
    await decisions.decide(desk, third.token, ADA, approve=True)


@pytest.mark.parametrize("failure", [BackendError("the connection was closed"), ZeroDivisionError()])
@pytest.mark.parametrize(
    ("state", "status"), [({}, "applied"), ({"lands": False}, "failed"), ({"readable": False}, "unknown")]
)
@pytest.mark.slow
async def test_an_interrupted_action_is_found_out_and_never_repeated(plant, store, failure, state, status):
    desk = plant.desk(store)
    proposal = await approved(desk)
    vars(plant).update(state, failure=failure)
    with suppress(ZeroDivisionError):
        await fixes.execute(desk, proposal.id)
    assert ((await fixes.execute(desk, proposal.id)).status, len(plant.writes)) == (status, 1)
    assert store.case(proposal.case).report.disposition == ("proposal" if status == "applied" else "escalated")


class Recorder(Runner):
    is_durable = True

    def __init__(self):
        self.started = []

    def start(self, db, work, key):
        self.started.append((work, key))


async def test_a_server_takes_over_a_fix_whose_command_has_gone_if_it_reaches_the_same_systems(plant, store):
    desk, other = plant.desk(store), Process(store.database)
    proposal = await approved(desk)

    def taken(**fields):
        with proposals.writing(store.database) as book:
            book.put(book.by_id(proposal.id).having(owner=other.id, **fields))
        leftovers.take_over(replace(desk, runner=(runner := Recorder())))
        return [key for work, key in runner.started if work == "fix"]

    assert taken() == []
    other.stop()
    assert taken(origin={"config": "elsewhere.yaml"}) == []
    assert taken(origin=dict(desk.remedies.origin)) == [proposal.id]


async def test_an_abandoned_action_is_closed_so_that_it_does_not_hold_its_target_for_ever(plant, store, monkeypatch):
    desk, plant.failure = plant.desk(store), ZeroDivisionError()
    proposal = await approved(desk)
    with suppress(ZeroDivisionError):
        await fixes.execute(desk, proposal.id)
    fixes.fix_steps(desk, proposal.id).release()
    for later, status in ((60, "executing"), (4000, "unknown")):
        monkeypatch.setattr(time, "time", lambda later=later: proposal.decided + later)
        write_off_abandoned(desk)
        assert decisions.find(store, proposal.token).proposal.status == status
    assert not unfinished(desk)


@pytest.mark.slow
async def test_recovery_takes_several_good_samples_in_a_row(plant, store):
    desk = plant.desk(store)
    proposal = await applied(desk)
    plant.flows = [True, True, False, True, True, True, False]
    assert (await fixes.verify(desk, proposal.id)).outcome == "recovered"
    assert plant.flows == [False]


async def test_a_change_that_was_reverted_is_no_recovery_and_needs_no_undo(plant, store):
    desk = plant.desk(store)
    proposal = await applied(desk)
    plant.open = False
    verdict = await fixes.verify(desk, proposal.id)
    assert (verdict.outcome, verdict.reason) == ("not_recovered", "The change no longer stands.")
    assert store.case(proposal.case).report.proposal.id == proposal.id


async def test_no_recovery_escalates_and_offers_the_undo_which_is_never_automatic(plant, store):
    plant.flows = [False] * 1000
    policy = {"valve.set": {"mode": "auto", "names": "*"}}
    desk = plant.desk(store, verify=QUICK | {"timeout": 0.05}, policy=policy)
    report = await investigated(desk)
    undo = report.proposal
    assert (report.disposition, report.verdict.outcome) == ("escalated", "not_recovered")
    assert (undo.undoes, undo.status, plant.open) == (report.verdict.proposal, "pending", True)
    await decisions.decide(desk, undo.token, ADA, approve=True)
    await fixes.execute(desk, undo.id)
    assert (plant.open, unfinished(desk)) == (False, [])
    assert store.case(report.case).report.disposition == "escalated"


async def test_running_out_of_patience_leaves_the_verdict_for_later(plant, store):
    desk = plant.desk(store)
    proposal = await applied(desk)
    plant.flows = [False] * 1000
    assert await fixes.verify(desk, proposal.id, patience=0.05) is None
    plant.flows = []
    assert (await fixes.verify(desk, proposal.id)).outcome == "recovered"

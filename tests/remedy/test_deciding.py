import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from sqlalchemy import select, update

from rootcall.app.wiring import open_store
from rootcall.cases import fixes, outbox, takeover
from rootcall.core.case_options import CaseOptions
from rootcall.plugin import AccessRole, BackendError, Caller, Destination, RefusedError
from rootcall.remedy import decisions
from rootcall.remedy.verdicts import write_off_abandoned
from rootcall.store import proposals
from rootcall.store.processes import Process
from rootcall.store.work import Runner
from tests.support.valve import ADA, QUICK, investigated, unfinished

pytestmark = pytest.mark.anyio
ROOT = Caller(name="root", role=AccessRole.ADMIN)


async def approved(runtime):
    proposal = (await investigated(runtime)).proposal
    return await decisions.decide(runtime, proposal.token, ADA, approve=True)


async def applied(runtime):
    return await fixes.execute(runtime, (await approved(runtime)).id)


async def refusal(runtime, token, caller=ADA):
    """The reason, which the audit log must have too."""
    with pytest.raises(RefusedError) as raised:
        await decisions.decide(runtime, token, caller, approve=True)
    (logged,) = runtime.store.audit.entries(1, action="proposal.decision_refused")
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

    runtime = plant.runtime(store, [Destination("chat", deliver)])
    proposal = (await investigated(runtime, CaseOptions(destinations=("chat",)))).proposal
    assert "no dry run of its own" in await decisions.dry_run(runtime, proposal.token, ADA)
    assert (await fixes.execute(runtime, proposal.id)).status == "pending"
    assert (await fixes.verify(runtime, proposal.id), plant.writes) == (None, [])

    await decisions.decide(runtime, f" `{proposal.token.upper()}`\n", ADA, approve=True)
    for _ in range(2):
        await fixes.execute(runtime, proposal.id)
        await fixes.verify(runtime, proposal.id)
    await outbox.flush(runtime, proposal.case)

    report = store.case(proposal.case).report
    assert (report.disposition, report.proposal.status, report.verdict.outcome) == ("proposal", "applied", "recovered")
    assert (len(plant.writes), unfinished(runtime)) == (1, [])
    assert news == ["concluded", "decided", "verified"]
    ledger = runtime.resume(proposal.case).ledger
    seen = [ledger[fact.citations[0].evidence].data for fact in (*report.verdict.before, *report.verdict.after)]
    assert seen == ["Nothing flows.", "It flows. Checks find no fault in inlet."]
    log = [(one.action.partition(".")[2], one.who) for one in reversed(store.audit.entries(20, action="proposal"))]
    acts = [(verb, "ada") for verb in ("previewed", "approved", "started", "applied")]
    assert log == [("made", "(rootcall)"), *acts, ("verified", "(rootcall)")]


@pytest.mark.parametrize("first", [True, False])
async def test_a_token_is_good_for_one_decision(plant, store, first):
    runtime = plant.runtime(store)
    token = (await investigated(runtime)).proposal.token
    await decisions.decide(runtime, token, ADA, approve=first)
    assert f"already used: ada {'approved' if first else 'rejected'}" in await refusal(runtime, token)


async def test_a_proposal_expires(plant, store, monkeypatch):
    runtime = plant.runtime(store)
    proposal = (await investigated(runtime)).proposal
    assert not decisions.expire(runtime)
    monkeypatch.setattr(time, "time", lambda: proposal.expires + 1)
    assert "expired" in await refusal(runtime, proposal.token)
    assert store.case(proposal.case).report.proposal.status == "expired"


async def test_an_approval_that_was_left_lying_is_not_acted_on(plant, store, monkeypatch):
    runtime = plant.runtime(store)
    proposal = await approved(runtime)
    monkeypatch.setattr(time, "time", lambda: proposal.decided + 3600)
    assert ((await fixes.execute(runtime, proposal.id)).status, plant.writes) == ("refused", [])


@pytest.mark.parametrize("token", ["", "fix-0", "%", "fix-\0", "é" * 10_000])
@pytest.mark.slow
async def test_an_unknown_token_is_refused(plant, store, token):
    runtime = plant.runtime(store)
    await investigated(runtime)
    assert "unknown" in await refusal(runtime, token)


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
    runtime = plant.runtime(store, approvers="ada")
    token = (await investigated(runtime)).proposal.token
    with store.database.writing() as db:
        stored = json.dumps(db.scalar(select(proposals.proposals.c.entry)))
        db.execute(update(proposals.proposals).values(entry=json.loads(stored.replace(old, new))))
    assert "altered" in await refusal(runtime, token)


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
    token = (await investigated(plant.runtime(store, approvers=["ada", "sre"]))).proposal.token
    lax = plant.runtime(store)  # as with another configuration file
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
    runtime, original = plant.runtime(store), dict(vars(plant))
    proposal = (await investigated(runtime)).proposal
    vars(plant).update(drift)
    assert reason in await refusal(runtime, proposal.token)
    vars(plant).update(original)
    await decisions.decide(runtime, proposal.token, ADA, approve=True)
    vars(plant).update(drift)
    done = await fixes.execute(runtime, proposal.id)
    assert (done.status, plant.writes, store.case(done.case).report.disposition) == ("refused", [], "escalated")
    assert reason in done.result


@pytest.mark.slow
async def test_twenty_concurrent_approvals_execute_once(plant, database_url, store):
    proposal = (await investigated(plant.runtime(store))).proposal

    async def attempt():
        with closing(open_store()) as own:
            runtime, won = plant.runtime(own), None
            with suppress(RefusedError):
                won = await decisions.decide(runtime, proposal.token, ADA, approve=True)
            await fixes.execute(runtime, proposal.id)
            return won

    with ThreadPoolExecutor(20) as pool:
        winners = [one for one in pool.map(lambda _: asyncio.run(attempt()), range(20)) if one]
    assert (len(winners), len(plant.writes)) == (1, 1)
    assert store.case(proposal.case).report.proposal.status == "applied"


async def test_one_action_at_a_time_holds_a_subject(plant, store):
    runtime, plant.gate = plant.runtime(store), asyncio.Event()
    first, second, third = await approved(runtime), await approved(runtime), (await investigated(runtime)).proposal
    running = asyncio.create_task(fixes.execute(runtime, first.id))
    await until(lambda: plant.writes)
    assert "one at a time" in (await fixes.execute(runtime, second.id)).result
    assert "one at a time" in await refusal(runtime, third.token)
    plant.gate.set()
    assert ((await running).status, len(plant.writes)) == ("applied", 1)


@pytest.mark.slow
async def test_the_switch_stops_approvals_approved_actions_and_one_that_is_running(plant, store):
    runtime, plant.gate = plant.runtime(store), asyncio.Event()
    first, second, third = await approved(runtime), await approved(runtime), (await investigated(runtime)).proposal
    running = asyncio.create_task(fixes.execute(runtime, first.id))
    await until(lambda: plant.writes)
    decisions.halt(store, ADA)
    assert "ada halted all actions" in (await running).result
    assert "halted" in (await fixes.execute(runtime, second.id)).result
    assert "halted" in await refusal(runtime, third.token)
    assert not plant.open
    with pytest.raises(RefusedError, match="takes admin"):
        decisions.halt(store, ADA, halted=False)
    decisions.halt(store, ROOT, halted=False)
    await decisions.decide(runtime, third.token, ADA, approve=True)


@pytest.mark.parametrize("failure", [BackendError("the connection was closed"), ZeroDivisionError()])
@pytest.mark.parametrize(
    ("state", "status"), [({}, "applied"), ({"lands": False}, "failed"), ({"readable": False}, "unknown")]
)
@pytest.mark.slow
async def test_an_interrupted_action_is_found_out_and_never_repeated(plant, store, failure, state, status):
    runtime = plant.runtime(store)
    proposal = await approved(runtime)
    vars(plant).update(state, failure=failure)
    with suppress(ZeroDivisionError):
        await fixes.execute(runtime, proposal.id)
    assert ((await fixes.execute(runtime, proposal.id)).status, len(plant.writes)) == (status, 1)
    assert store.case(proposal.case).report.disposition == ("proposal" if status == "applied" else "escalated")


class Recorder(Runner):
    is_durable = True

    def __init__(self):
        self.started = []

    def start(self, db, work, key):
        self.started.append((work, key))


async def test_a_server_takes_over_a_fix_whose_command_has_gone_if_it_reaches_the_same_systems(plant, store):
    runtime, other = plant.runtime(store), Process(store.database)
    proposal = await approved(runtime)

    def taken(**fields):
        with proposals.writing(store.database) as repository:
            repository.put(repository.by_id(proposal.id).having(owner=other.id, **fields))
        takeover.take_over(replace(runtime, runner=(runner := Recorder())))
        return [key for work, key in runner.started if work == "fix"]

    assert taken() == []
    other.stop()
    assert taken(origin={"config": "elsewhere.yaml"}) == []
    assert taken(origin=dict(runtime.remedies.origin)) == [proposal.id]


async def test_an_abandoned_action_is_closed_so_that_it_does_not_hold_its_target_for_ever(plant, store, monkeypatch):
    runtime, plant.failure = plant.runtime(store), ZeroDivisionError()
    proposal = await approved(runtime)
    with suppress(ZeroDivisionError):
        await fixes.execute(runtime, proposal.id)
    fixes.fix_steps(runtime, proposal.id).release()
    for later, status in ((60, "executing"), (4000, "unknown")):
        monkeypatch.setattr(time, "time", lambda later=later: proposal.decided + later)
        write_off_abandoned(runtime)
        assert decisions.find(store, proposal.token).proposal.status == status
    assert not unfinished(runtime)


@pytest.mark.slow
async def test_recovery_takes_several_good_samples_in_a_row(plant, store):
    runtime = plant.runtime(store)
    proposal = await applied(runtime)
    plant.flows = [True, True, False, True, True, True, False]
    assert (await fixes.verify(runtime, proposal.id)).outcome == "recovered"
    assert plant.flows == [False]


async def test_a_change_that_was_reverted_is_no_recovery_and_needs_no_undo(plant, store):
    runtime = plant.runtime(store)
    proposal = await applied(runtime)
    plant.open = False
    verdict = await fixes.verify(runtime, proposal.id)
    assert (verdict.outcome, verdict.reason) == ("not_recovered", "The change no longer stands.")
    assert store.case(proposal.case).report.proposal.id == proposal.id


async def test_no_recovery_escalates_and_offers_the_undo_which_is_never_automatic(plant, store):
    plant.flows = [False] * 1000
    policy = {"valve.set": {"mode": "auto", "names": "*"}}
    runtime = plant.runtime(store, verify=QUICK | {"timeout": 0.05}, policy=policy)
    report = await investigated(runtime)
    undo = report.proposal
    assert (report.disposition, report.verdict.outcome) == ("escalated", "not_recovered")
    assert (undo.undoes, undo.status, plant.open) == (report.verdict.proposal, "pending", True)
    assert (report.undone.id, report.undone.status) == (undo.undoes, "applied")
    await decisions.decide(runtime, undo.token, ADA, approve=True)
    await fixes.execute(runtime, undo.id)
    assert (plant.open, unfinished(runtime)) == (False, [])
    assert store.case(report.case).report.disposition == "escalated"


async def test_running_out_of_patience_leaves_the_verdict_for_later(plant, store):
    runtime = plant.runtime(store)
    proposal = await applied(runtime)
    plant.flows = [False] * 1000
    assert await fixes.verify(runtime, proposal.id, max_wait=0.05) is None
    plant.flows = []
    assert (await fixes.verify(runtime, proposal.id)).outcome == "recovered"


async def test_a_fix_that_worked_withdraws_one_that_was_proposed_meanwhile(plant, store):
    runtime = plant.runtime(store, verify=QUICK)
    first = (await investigated(runtime)).proposal
    await decisions.decide(runtime, first.token, ADA, approve=True)
    second = await investigated(runtime)
    assert second.proposal.status == "pending"
    await fixes.execute(runtime, first.id)
    assert (await fixes.verify(runtime, first.id)).outcome == "recovered"
    assert store.case(second.case).report.proposal.result == f"the fix of case {first.case} has worked"

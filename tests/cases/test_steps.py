"""What holds of a case's steps wherever they run."""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import update

import rootcall
from lab.servers import wait_for
from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime, open_store
from rootcall.cases import gathering, running, takeover
from rootcall.cases.authorisation import AccessControl
from rootcall.cases.calls import offered_tools, opened_case
from rootcall.cases.inbox import StoredInbox
from rootcall.cases.outbox import DeliverySteps
from rootcall.cases.running import run_steps
from rootcall.cases.steps import CaseSteps
from rootcall.core.access import AccessRole, Caller
from rootcall.core.report import CaseStatus, Usage
from rootcall.gateway import GatewaySettings, Toolbox
from rootcall.plugin import Pack, Policy, Telemetry, tool
from rootcall.store import Database, Store
from rootcall.store.approvals import Approvals
from rootcall.store.deliveries import Deliveries
from rootcall.store.processes import processes
from rootcall.store.store import close_case
from rootcall.store.unfinished import ownerless_deliveries
from rootcall.store.work import Runner
from tests.support.models import agree, call
from tests.support.valve import Plant, investigated

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
ADA = Caller(name="ada", role=AccessRole.OPERATOR)


class Durable(Runner):
    is_durable = True


def options(bundle, model, **config):
    return Options(bundle=intake.read_bundle(bundle), config=config, **model.options)


async def test_another_process_consults_the_model_without_running_triage_again(bundle, scripted, monkeypatch):
    given = options(bundle, scripted(agree))
    async with open_runtime(given) as runtime:
        case = intake.open_case(runtime, bundle=given.bundle)
        await CaseSteps(runtime, case.id).triage()
        monkeypatch.delattr(gathering, "triage")
        await run_steps(CaseSteps(runtime, case.id).steps)
        record = runtime.store.case(case.id)
    assert (record.status, record.report.diagnosis.author) == ("done", "model")
    assert record.report.diagnosis.faults[0].tie == "scope"


async def test_the_store_is_never_called_on_the_event_loop(bundle, scripted, monkeypatch):
    loop_thread, on_the_loop = threading.current_thread(), []
    monkeypatch.setattr(
        Database, "_check_thread", lambda _: on_the_loop.append(threading.current_thread() is loop_thread)
    )
    model = scripted(call("python_repl", code="1"), agree, "It is slow.")
    report = await rootcall.investigate_async(bundle=bundle, **model.options)
    await rootcall.ask_async("Why?", case=report.case, **model.options)
    assert len(on_the_loop) > 20 and not any(on_the_loop)


async def test_a_run_that_is_resumed_has_already_spent_what_its_earlier_turns_cost(bundle, scripted):
    def pause(target: str) -> str:
        """Needs a person."""
        return target

    model = scripted(call("pause", target="a"), call("python_repl", code="1"), agree)
    given = options(bundle, model, agent={"max_cost": 1.0})
    async with open_runtime(replace(given, tools=[tool(pause, policy=Policy.ASK)], runner=Durable())) as runtime:
        reply = runtime.models[0].reply

        async def dear(request):
            return replace(await reply(request), usage=Usage(turns=1, cost=0.4))

        runtime.models[0].reply = dear
        case = intake.open_case(runtime, bundle=given.bundle)
        assert (await run_steps(CaseSteps(runtime, case.id).steps)).for_others
        approvals = Approvals(runtime.store.database)
        approvals.decide(approvals.pending()[0], "ada", runtime.runner, approve=True)
        await run_steps(CaseSteps(runtime, case.id).steps)
        assert "cost cap" in runtime.store.case(case.id).report.incomplete
    assert len(model.seen) == 2


async def test_cancelling_a_follow_up_leaves_its_case_done(bundle, scripted):
    asked = threading.Event()
    model = scripted(agree, lambda _: asked.set() or threading.Event().wait(2) or "Late.")
    report = await rootcall.investigate_async(bundle=bundle, **model.options)
    asking = asyncio.create_task(rootcall.ask_async("Why?", case=report.case, **model.options))
    await asyncio.to_thread(asked.wait, 30)
    asking.cancel()
    await asyncio.wait([asking])
    with closing(open_store()) as store:
        assert store.status(report.case) == "done"


def test_the_case_of_a_command_stays_open_while_that_is_suspended_but_not_once_it_is_killed(bundle, scripted, cli):
    over = threading.Event()
    model = scripted(lambda _: over.wait(60) and "Late.")
    with subprocess.Popen([sys.executable, "-m", "rootcall", "investigate", "--bundle", bundle, *model.flags]) as child:
        wait_for(lambda: model.seen, "the model to be asked")
        with closing(open_store()) as store, store.database.writing() as db:  # so that it is not stopped in a write
            child.send_signal(signal.SIGSTOP)
            db.execute(update(processes).values(until=1))
        suspended = cli.json("cases")["items"][0]["status"]
        child.kill()
    over.set()
    assert (suspended, cli.json("cases")["items"][0]["status"]) == ("open", "cancelled")


@pytest.mark.parametrize(("cancelled", "ending"), [(False, "done"), (True, "cancelled")])
async def test_a_command_that_slept_on_another_machine_goes_on_unless_a_person_cancelled(
    cancelled, ending, monkeypatch
):
    async def feed(scope, read):
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(type(store.process), "_open_here", set())
            takeover.close_killed(store)
        assert store.case("last").status == "cancelled"
        if cancelled:
            await inbox.cancel(store.case("last").id, ADA)
        return Telemetry()

    with closing(Store(None)) as store:
        runtime = replace(Plant().runtime(store), packs=[Pack(name="sleeping", feed=feed)])
        inbox = StoredInbox(AccessControl(runtime), ())
        await asyncio.wait([asyncio.create_task(investigated(runtime))])
        record = store.case("last")
        assert (record.status, record.owner, record.report is None) == (ending, None, cancelled)
        assert [event.text for event in store.events(record.id) if event.kind == "closed"] == ["cancelled", ending]


@pytest.mark.parametrize("hangs", [False, True], ids=["before its next call", "in the middle of a tool"])
async def test_one_transaction_stops_a_run_in_another_process(bundle, scripted, monkeypatch, hangs):
    async def cancel() -> str:
        """Cancels its own case."""
        await StoredInbox(AccessControl(runtime), ()).cancel(case.id, ADA)
        await asyncio.sleep(3600 if hangs else 0)
        return "cancelled"

    monkeypatch.setattr(running, "STOP_SECONDS", 0.01 if hangs else 3600)
    given = options(bundle, model := scripted(call("cancel"), agree))
    async with open_runtime(replace(given, tools=[tool(cancel)], runner=Durable())) as runtime:
        case = intake.open_case(runtime, bundle=given.bundle)
        await asyncio.wait_for(run_steps(CaseSteps(runtime, case.id).steps), 25)
        record = runtime.store.case(case.id)
    assert (record.status, record.report.diagnosis.author, len(model.seen)) == ("cancelled", "triage", 1)


async def test_waiting_for_other_cases_costs_a_case_none_of_its_reads(monkeypatch):
    """The last case waits for twice the deadline of a read, and of its whole feed."""
    monkeypatch.setattr(gathering, "FEED_DEADLINES", 1)

    async def read_slowly(number: int) -> str:
        """Takes a moment."""
        await asyncio.sleep(0.05)
        return f"read {number}"

    async def feed(scope, read):
        await asyncio.gather(*(read("read_slowly", number=number) for number in range(4)))
        return Telemetry()

    toolbox = Toolbox(GatewaySettings(deadline=1, concurrency=1))
    toolbox.add([tool(read_slowly)])
    with closing(Store(None)) as store:
        runtime = replace(Plant().runtime(store), packs=[Pack(name="slow", feed=feed)], toolbox=toolbox)
        reports = await asyncio.gather(*(investigated(runtime) for _ in range(10)))
    assert [[read.status for read in report.evidence[:4]] for report in reports] == [["ok"] * 4] * 10
    assert not any("finish" in spot for report in reports for spot in report.diagnosis.blind_spots)


async def test_a_command_whose_case_is_cancelled_by_another_process_does_not_mark_it_done():
    async def feed(scope, read):
        case = store.case("last").id
        with store.database.writing() as db:
            close_case(db, case, CaseStatus.CANCELLED)
        return Telemetry()

    with closing(Store(None)) as store:
        with pytest.raises(asyncio.CancelledError):
            await investigated(replace(Plant().runtime(store), packs=[Pack(name="stopping", feed=feed)]))
        assert (store.case("last").status, store.case("last").report) == ("cancelled", None)


async def test_listing_the_tools_leaves_no_case_open():
    with closing(Store(None)) as store:
        await offered_tools(Plant().runtime(store), None)
        assert [record.status for record in store.cases(10, calls=True)] == ["done"]


async def test_a_call_whose_approval_expired_can_be_asked_for_again_in_a_later_run():
    with closing(Store(None)) as store:
        runtime, approvals = Plant().runtime(store), Approvals(store.database)
        case = (await opened_case(runtime, "a case", None)).id
        approvals.use(case, "restart()")
        approvals.expire(case, lifetime=0)
        assert approvals.use(case, "restart()") is False
        await CaseSteps(runtime, case).failed("its run has ended")
        assert approvals.use(case, "restart()") is None
        assert len(approvals.pending(case)) == 1


async def test_news_that_a_worker_has_no_destination_for_is_left_for_another_to_take_over():
    with closing(Store(None)) as store:
        runtime = replace(Plant().runtime(store), runner=Durable())
        case = (await opened_case(runtime, "a case", None)).id
        with store.database.writing() as db:
            Deliveries(store.database).add(db, case, "pager", "concluded", "", owner=None)
        await DeliverySteps(runtime, f"{case}/pager").deliver()
        with store.database.reading() as db:
            assert list(ownerless_deliveries(db, store.process).values()) == [(case, "pager")]

import json
import re

import pytest

from rootcall.app.watching import examined
from rootcall.app.wiring import Options
from rootcall.core.errors import RootcallError
from rootcall.plugin import Pack, tool
from tests.support.models import Failure, call
from tests.support.watching import Process, System

pytestmark = pytest.mark.anyio

SNAPSHOT, DONE = call("take_snapshot"), call("done")


def state(name):
    return call("set_state", state=name, reason="That is what the snapshot shows.")


def notify(observation="queue is 60", ids=("e1",), **fields):
    usual = {"type": "backlog", "severity": "warning", "context": "A routine look."}
    return call("send_notification", **usual | fields, observation=observation, snapshot_ids=list(ids))


@pytest.fixture
def look(runtime_with, scripted, time):
    async def run(*steps, queue=60):
        async def consumers():
            """Who reads the queue."""
            return [{"name": "mailer", "lag": 57}]

        async def elsewhere():
            return "private"

        model, shop = scripted(*steps), System(callbacks=["consumers"])
        shop.queue = queue
        pack = Pack(name="queues", tools=[tool(consumers), tool(elsewhere)])
        process = Process(await runtime_with(**model.options), time, [shop], packs=[pack])
        return await process.watchers[0].once("orders are late"), model

    return run


@pytest.mark.servers
async def test_a_model_digs_with_its_tools_and_raises_the_state(look, time):
    began = time.now
    found, model = await look(
        SNAPSHOT,
        [call("wait", seconds=5), SNAPSHOT, call("think", thought="It is steady.")],
        [call("get_snapshots", limit=1, offset=1), call("get_snapshot", id="e1"), call("get_notifications")],
        call("python_repl", code="consumers()[0]"),
        [state("warning"), notify("queue is 60, and the lag is 57", hypothesis="The mailer may be stuck."), DONE],
    )
    assert " ".join(sorted(model.seen[0].tools)) == (
        "done get_notifications get_snapshot get_snapshots python_repl send_notification set_state take_snapshot "
        "think wait"
    )
    assert "orders are late" in model.seen[0].first
    assert "consumers(): Who reads the queue." in model.seen[0].first
    assert (model.seen[2].all.count("queue is 60"), time.now - began) == (2, 5)
    assert re.findall(r"Snapshot (e\d)", model.seen[3].all) == ["e2", "e1"]
    (sent,) = found.notifications
    assert (found.state, found.incomplete) == ("warning", None)
    assert (sent.author, sent.hypothesis, sent.unverified) == ("model", "The mailer may be stuck.", ())


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (notify(ids=()), "must cite a snapshot"),
        (notify(ids=["e9"]), "there is no snapshot 'e9'; the snapshots are e1"),
        (notify("queue is 60, probably from a leak"), "'probably' makes the observation a guess"),
        (notify(context="It might be the mailer."), "'might' makes the context a guess"),
        (notify(severity="dire"), "'severity' must be"),
    ],
)
@pytest.mark.slow
async def test_a_bad_notification_is_sent_back_even_beside_done(look, bad, why):
    found, model = await look([bad, DONE], [notify(), DONE])
    assert why in model.seen[1].all
    assert [one.observation for one in found.notifications] == ["queue is 60"]


async def test_a_number_that_no_result_holds_is_marked(look):
    found, _ = await look([notify("queue is 7500"), DONE])
    assert found.notifications[0].unverified == ("7500",)


@pytest.mark.servers
async def test_a_warning_needs_a_notification_and_the_scratchpad_has_only_the_callbacks(look):
    _, model = await look(call("python_repl", code="elsewhere()"), [state("warning"), DONE], [state("healthy"), DONE])
    assert "NameError" in model.seen[1].last
    assert "needs a notification" in model.seen[2].all


@pytest.mark.parametrize("step", [[state("healthy"), DONE], Failure(400), "All is well."])
@pytest.mark.servers
async def test_a_model_that_is_wrong_or_broken_leaves_what_the_checks_found(look, step):
    found, _ = await look(step, queue=5000)
    assert (found.state, [one.author for one in found.notifications]) == ("critical", ["checks"])
    assert (found.incomplete is None) == isinstance(step, list)


@pytest.mark.servers
async def test_a_woken_model_reads_the_lead_up_and_what_it_raises_lapses(runtime_with, scripted, time):
    model = scripted(call("get_snapshots", limit=10), [notify("queue is 500", severity="critical"), DONE])
    shop = System()
    process = Process(await runtime_with(**model.options), time, [shop])
    for shop.queue in (10, 20, 500, 500, 500, 500):
        await process.run(1)
    assert re.findall(r"queue is (\d+)", model.seen[1].last) == ["500", "500", "500", "20", "10"]
    assert (process.state, len(process.cases)) == ("critical", 1)
    shop.queue = 3
    await process.run(10, step=100)
    assert process.state == "healthy"
    assert all(one.cleared for one in process.board.notifications)


def careful(seen):
    """Does what the prompt asks."""
    crossed = re.search(r"\[(e\d+)\] take_snapshot.*\n(.*), over the (\w+) threshold", seen.all)
    if "take_snapshot_0" not in seen.all:
        return SNAPSHOT
    if not crossed:
        return [state("healthy"), DONE]
    if "python_repl_0" not in seen.all:
        return [call("wait", seconds=10), SNAPSHOT, call("python_repl", code="beam_origins()")]
    key, fact, severity = crossed.groups()
    return [state(severity), notify(fact, [key], severity=severity, hypothesis="It may be a leak."), DONE]


async def marks_of(model):
    return [one.passed for one in await examined(Options(**model.options, keep=False))]


@pytest.mark.servers
async def test_a_good_model_passes_every_scenario_of_the_bench(scripted):
    assert await marks_of(scripted(careful)) == [True] * 7


@pytest.mark.servers
@pytest.mark.parametrize(
    ("steps", "failed"),
    [
        ([call("get_notifications"), SNAPSHOT, state("healthy"), DONE], [0, 2, 3, 4, 6]),
        (
            [SNAPSHOT, [state("warning"), notify("It might be leaking."), DONE], [notify("It is up."), DONE]],
            range(1, 7),
        ),
        ([SNAPSHOT, state("healthy"), call("wait", seconds=1)], range(2, 7)),
    ],
    ids=["blind", "alarmist", "endless"],
)
async def test_bad_models_fail_each_scenario_of_the_bench(scripted, steps, failed):
    def step(seen):
        turn = json.dumps(seen.body).count('"role": "assistant"')
        return steps[min(turn, len(steps) - 1)]

    assert [at for at, passed in enumerate(await marks_of(scripted(step))) if not passed] == list(failed)


async def test_a_model_that_cannot_be_reached_is_an_error_and_not_a_score(scripted):
    with pytest.raises(RootcallError, match="did not finish"):
        await marks_of(scripted(Failure(401)))

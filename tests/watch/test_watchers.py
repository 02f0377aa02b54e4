import asyncio
import random

import pytest
from sqlalchemy import func, select, update

from rootcall.core.errors import InputError
from rootcall.core.times import DAY, HOUR
from rootcall.plugin import Fact, Gauge
from rootcall.store import schema
from rootcall.store.watching import posts
from rootcall.watch import supervisor
from rootcall.watch.context import Clock, OwnershipLostError
from tests.support.models import call
from tests.support.watching import Process, System, Time

pytestmark = pytest.mark.anyio


def rows(process):
    with process.runtime.store.database.reading() as db:
        return sum(db.scalar(select(func.count()).select_from(table)) for table in schema.whole().tables.values())


async def test_a_fault_is_a_state_a_notification_and_a_case_that_resolves(database_url, runtime, time):
    shop = System()
    process = Process(runtime, time, [shop])
    await process.run(2)
    shop.queue = 500
    await process.run(5)
    (notification,), (case,) = process.board.notifications, process.cases
    assert (process.state, notification.type, notification.case) == ("warning", "queue", case.id)
    (snapshot,) = runtime.store.evidence(notification.look)
    assert (snapshot.id,) == notification.snapshot_ids
    assert {"gauge": "queue", "value": 500} in snapshot.data
    assert (case.report.diagnosis.component, case.signal.labels["watcher"]) == ("shop", "shop")
    shop.queue = 3
    await process.run(20, step=60)
    assert [one.state for one in process.board.watchers[0].history] == ["healthy", "warning", "observing", "healthy"]
    assert [one.news for one in process.delivered] == ["concluded", "resolved"]


@pytest.mark.servers
async def test_a_healthy_day_makes_no_model_call_and_stores_nothing(runtime_with, scripted, time):
    model, shop, noise = scripted(call("done")), System(), random.Random(1)
    process = Process(await runtime_with(**model.options), time, [shop], {"watch": {"interval": "5m"}})
    await process.run(1, step=300)
    stored = rows(process)
    for step in range(288):
        shop.queue, shop.errors = 400 if step % 50 == 7 else noise.randrange(60), noise.randrange(4)
        await process.run(1, step=300)
    assert (model.seen, process.cases, process.state, rows(process)) == ([], [], "healthy", stored)
    assert "observing" in [one.state for one in process.board.watchers[0].history]


@pytest.mark.servers
async def test_a_change_wakes_the_model_under_an_hourly_cap_that_survives_a_restart(runtime_with, scripted, time):
    model, shop = scripted(call("done")), System()
    runtime, config = await runtime_with(**model.options), {"watch": {"streak": 1, "cooldown": 0, "wakes_per_hour": 2}}

    async def flap():
        process = Process(runtime, time, [shop], config)
        for shop.queue in (500, 3):
            await process.run(1)
        process.watchers[0].save()
        return len(process.board.notifications), len(model.seen)

    assert [await flap() for _ in range(4)] == [(1, 1), (2, 2), (3, 2), (4, 2)]
    time.now += HOUR
    assert await flap() == (5, 3)


async def test_a_restart_in_an_incident_neither_forgets_it_nor_tells_it_again(runtime, time):
    shop = System()
    await Process(runtime, time, [shop]).run(25)
    shop.errors = 50
    await Process(runtime, time, [shop]).run(5)
    process = Process(runtime, time, [shop])
    await process.run(5)
    assert (process.state, len(process.board.notifications), len(process.cases)) == ("warning", 1, 1)


async def test_damaged_baselines_are_learnt_again(runtime, time):
    shop = System()
    await Process(runtime, time, [shop]).run(25)
    with runtime.store.database.writing() as db:
        assert db.execute(update(posts).values(memory=b"x\x9c")).rowcount
    process = Process(runtime, time, [shop])
    await process.run(25)
    shop.errors = 50
    await process.run(5)
    assert (process.state, len(process.cases)) == ("warning", 1)


@pytest.mark.servers
async def test_old_looks_are_dropped_unless_their_trouble_stands(database_url, runtime, time):
    shop = System()
    shop.disk = 95
    process, sizes = Process(runtime, time, [shop], {"watch": {"streak": 1, "keep": "1d"}}), []
    for _ in range(6):
        for shop.queue in (3, 500):
            await process.run(1, step=DAY / 2)
        sizes.append(len(runtime.store.cases(100, calls=True)) - len(process.cases))
    assert sizes[-1] == sizes[-3] == 3
    assert [one.type for one in process.board.notifications] == ["queue", "queue", "disk"]


async def test_a_watcher_runs_in_one_process_and_passes_to_another_when_that_dies(database_url, runtime, time):
    shop = System()
    first, second = Process(runtime, time, [shop]), Process(runtime, time, [shop], beside=True)
    for _ in range(3):
        await first.tick()
        await second.tick()
        time.now += 10
    assert shop.snapshots == 3
    first.die()
    await second.tick()
    assert shop.snapshots == 4
    with pytest.raises(OwnershipLostError):
        first.watchers[0].save()


async def test_a_running_duty_answers_a_request_and_frees_its_posts_when_it_stops(runtime, monkeypatch):
    monkeypatch.setattr(supervisor, "LOOK_SECONDS", 0.02)
    time, shop = Time(), System()
    time.clock = Clock(lambda: time.now)
    first, second = (Process(runtime, time, [shop], {"watch": {"interval": "1h"}}, beside=True) for _ in "12")

    async def until(holds):
        async with asyncio.timeout(30):
            while not holds():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    running = asyncio.create_task(first.supervisor.run())
    await until(lambda: first.state == "healthy")
    shop.queue = 500
    second.supervisor.ask(second.watchers, "shop", "it feels slow")
    await until(lambda: second.board.notifications)
    assert second.board.notifications[0].context.endswith("Asked: it feels slow")
    running.cancel()
    await asyncio.wait([running])
    await second.tick()
    assert shop.snapshots == 3


async def test_a_watcher_that_has_stopped_vouches_for_nothing(runtime, time):
    process = Process(runtime, time, [System()])
    assert process.state == "observing"
    await process.run(1)
    assert process.state == "healthy"
    time.now += HOUR
    assert (process.state, process.board.watchers[0].reason[:18]) == ("observing", "No snapshot for 1h")


async def test_once_judges_at_once_names_the_culprit_and_opens_no_case(runtime, time):
    async def culprit(reading, read):
        return Fact(text="It waits for the mailer, token=hunter2hunter2.", citations=())

    shop = System(gauges=[Gauge("queue", warning=100, culprit=culprit)])
    process = Process(runtime, time, [shop])
    assert (await process.watchers[0].once()).notifications == ()
    shop.queue = 101
    look = await process.watchers[0].once()
    assert look.state == "warning"
    assert "threshold of 100. It waits for the mailer" in look.notifications[0].observation
    assert "hunter2" not in look.model_dump_json()
    assert (process.cases, process.board.notifications) == ([], ())


@pytest.mark.parametrize(
    ("spoil", "said"), [({"down": "connection refused"}, "connection refused"), ({"queue": "many"}, "TypeError")]
)
async def test_a_target_that_is_down_or_a_skill_that_breaks_is_critical(runtime, time, spoil, said):
    shop = System()
    vars(shop).update(spoil)
    look = await Process(runtime, time, [shop]).watchers[0].once()
    assert (look.state, look.notifications[0].type) == ("critical", "unreachable")
    assert look.notifications[0].observation.startswith(f"shop could not be read: {said}")


async def test_a_snapshot_that_policy_denies_is_not_taken(runtime_with, time):
    shop, runtime = System(), await runtime_with(config={"tools": {"policy": {"shop_snapshot": "deny"}}})
    look = await Process(runtime, time, [shop]).watchers[0].once()
    assert (look.state, shop.snapshots) == ("critical", 0)


async def test_configuration_replaces_thresholds(runtime, time):
    shop = System()
    shop.queue = 500
    thresholds = {"queue": {"warning": False}, "disk": {"critical": "30%"}}
    process = Process(runtime, time, [shop], {"watchers": {"shop": {"thresholds": thresholds}}})
    (notification,) = (await process.watchers[0].once()).notifications
    assert notification.observation == "disk is 40 (40% of 100), over the critical threshold of 30%."
    with pytest.raises(InputError, match="there is no gauge 'queu'; did you mean 'queue'"):
        Process(runtime, time, [shop], {"watchers": {"shop": {"thresholds": {"queu": {}}}}})


async def test_a_culprit_that_breaks_does_not_hold_back_the_news(runtime, time):
    async def culprit(reading, read):
        raise KeyError("owner")

    shop = System(gauges=[Gauge("queue", warning=1, culprit=culprit)])
    process = Process(runtime, time, [shop], {"watch": {"streak": 1}})
    await process.tick()
    (news,) = process.board.notifications
    assert news.observation == "queue is 3, over the warning threshold of 1."
    assert any("could not be found: KeyError: 'owner'" in one.text for one in runtime.store.events(news.look))


async def test_a_stop_while_the_culprit_is_sought_does_not_lose_the_news(runtime, time):
    async def culprit(reading, read):
        if stopping:
            raise asyncio.CancelledError

    shop, config, stopping = System(gauges=[Gauge("queue", warning=1, culprit=culprit)]), {"watch": {"streak": 1}}, True
    stopped = Process(runtime, time, [shop], config)
    with pytest.raises(asyncio.CancelledError):
        await stopped.tick()
    stopped.watchers[0].save()
    stopping, time.now = False, time.now + 60
    process = Process(runtime, time, [shop], config)
    await process.run(1)
    assert len(process.board.notifications) == 1

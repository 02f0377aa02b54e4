from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.app.config import load_config
from rootcall.core.errors import InputError
from rootcall.core.times import DAY, HOUR, iso, parse_time
from rootcall.core.values import validated
from rootcall.plugin import BackendError, Pack, tool
from rootcall.watch.settings import Schedule
from tests.support import trackers
from tests.support.models import agree, call
from tests.support.watching import Process, System, Time

pytestmark = pytest.mark.anyio


def scheduled(**schedule):
    return {"schedules": {"round": schedule}}


def fired(process):
    return [case.signal.annotations["why"].removeprefix("the tick of ")[5:16] for case in process.cases]


@pytest.mark.parametrize(
    ("cron", "start", "ticks"),
    [
        ("0 8 * * *", "2026-03-28T00:00Z", ["03-28T07:00", "03-29T06:00"]),
        ("30 2 * * *", "2026-03-28T00:00Z", ["03-28T01:30", "03-29T01:00"]),  # 02:30 does not come, so 03:00
        ("30 2 * * *", "2026-10-24T00:00Z", ["10-24T00:30", "10-25T00:30"]),  # 02:30 comes twice
    ],
)
@pytest.mark.slow
async def test_a_daily_tick_fires_once_a_day_across_daylight_saving(runtime, cron, start, ticks):
    process = Process(runtime, Time(start), config=scheduled(cron=cron, timezone="Europe/Berlin"))
    await process.run(96, step=1800)
    assert fired(process) == ticks


def test_an_hourly_tick_keeps_its_pace_through_the_repeated_hour():
    schedule, tick = Schedule(cron="@hourly", timezone="Europe/Berlin"), parse_time("2026-10-24T22:30Z")
    assert [iso(tick := schedule.tick_after(tick))[11:13] for _ in range(5)] == ["23", "00", "01", "02", "03"]


@given(
    st.lists(st.sampled_from(["*", "*", "1", "*/7"]) | st.text("0139*/,-L#@\n", max_size=4), min_size=4).map(" ".join)
)
def test_any_cron_line_has_a_next_tick_or_a_one_line_error(cron):
    try:
        assert validated(Schedule, {"cron": cron}, "it").tick_after(1.8e9) > 1.8e9
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(("down", "late"), [(2 * DAY + 8.5 * HOUR, ["03-04T08:00"]), (2 * DAY + 10 * HOUR, [])])
async def test_missed_ticks_are_one_firing_if_the_last_is_recent(runtime, time, down, late):
    await Process(runtime, time, config=scheduled(cron="0 8 * * *")).run(1, step=down)
    process = Process(runtime, time, config=scheduled(cron="0 8 * * *"))
    await process.run(3)
    assert fired(process) == late
    assert iso(process.board.schedules[0].next) == "2026-03-05T08:00:00Z"


async def test_a_tick_fires_once_among_workers_even_if_one_dies_while_firing(database_url, runtime, time, monkeypatch):
    first, second = (Process(runtime, time, config=scheduled(cron="* * * * *"), beside=True) for _ in "12")
    for _ in range(9):
        await first.tick()
        await second.run(1, step=15)
    monkeypatch.setattr(first.inbox, "report", lambda _: 1 / 0)
    time.now += 45
    with pytest.raises(ZeroDivisionError):
        await first.tick()
    await first.runner.close()
    first.die()
    time.now += 30
    await second.run(1)
    assert fired(second) == ["03-02T00:01", "03-02T00:02", "03-02T00:03"]
    assert [run.case for run in second.board.schedules[0].runs] == [case.id for case in second.cases][::-1]


@pytest.mark.parametrize(("report", "told"), [("always", [0, 1, 2, 3, 4]), ("change", [0, 2, 4])])
@pytest.mark.slow
async def test_a_schedule_reports_always_or_only_on_change(runtime, time, report, told):
    shop = System()
    config = scheduled(cron="@hourly", report=report) | {"routes": [{"match": {"watcher": "shop"}, "action": "ignore"}]}
    process = Process(runtime, time, [shop], config)
    for shop.queue in (3, 3, 4, 5000, 6000, 3):
        await process.run(1, step=HOUR)
    cases = [case.id for case in process.cases]
    assert [cases.index(one.case) for one in process.delivered] == told


@pytest.mark.servers
async def test_a_schedule_has_its_own_template_model_schema_and_destinations(runtime_with, scripted, time):
    model, shop = scripted(agree, call("submit_result", ok=False)), System()
    shop.queue = 5000
    runtime = await runtime_with(config={"models": {"small": {"model": "scripted", "base_url": model.base_url}}})
    own = {"template": "$name at $time: is $5 enough?", "model": "small", "destinations": []}
    schema = {"properties": {"ok": {"type": "boolean"}}}
    process = Process(runtime, time, [shop], scheduled(cron="@daily", schema=schema, **own))
    (run,) = await process.supervisor.schedulers[0].once()
    await process.runner.drain(60)
    assert "round at 2026-03-02T00:00:00Z: is $5 enough?" in model.seen[0].first
    assert (run.outcome, runtime.store.case(run.case).report.result, process.delivered) == (
        "cause_found",
        {"ok": False},
        [],
    )


async def test_a_rollout_fires_when_it_has_finished_and_a_failed_read_loses_nothing(runtime, time):
    cluster = {"web": ("1", True), "job": ("1", True)}

    async def k8s_rollouts(namespace: str = ""):
        if not cluster:
            raise BackendError("the cluster is away")
        subjects = {name: {"kind": "Deployment", "namespace": namespace, "name": name} for name in cluster}
        return [{"subject": subjects[name], "revision": at, "finished": done} for name, (at, done) in cluster.items()]

    pack = Pack(name="cluster", tools=[tool(k8s_rollouts)])
    process, counts = Process(runtime, time, config=scheduled(rollout="shop/w*"), packs=[pack]), []
    for change in (
        {},
        {"web": ("2", False), "job": ("2", True)},
        None,
        {"web": ("2", True)},
        {"web": ("2", False)},
        {"web": ("2", True)},
    ):
        cluster.clear() if change is None else cluster.update(change)
        await process.run(1)
        counts.append(process.board.schedules[0].error or len(process.cases))
    assert counts == [0, 0, "the cluster is away", 1, 1, 1]
    assert process.cases[0].signal.labels == {"namespace": "shop", "deployment": "web", "schedule": "round"}


async def test_a_condition_fires_once_it_has_held_and_again_only_after_it_has_lapsed(history, runtime_with):
    depth = history.level(5, 500, noise=0)
    depth[100:106], depth[140:170] = 500, 500  # for 90 seconds, and for 7 minutes
    history.gauge("queue_depth", depth, service="mailer")
    history.load()
    time, runtime = Time(history.times[90]), await runtime_with(packs={"prometheus": {"url": history.url}})
    process = Process(runtime, time, config=scheduled(promql="queue_depth > 100", **{"for": "5m"}))
    await process.run(37, step=60)
    waited = [case.signal.time - start for case, start in zip(process.cases, history.times[[140, 192]], strict=True)]
    assert all(300 <= seconds <= 360 for seconds in waited)
    assert process.cases[1].signal.labels == {"service": "mailer", "schedule": "round"}


@pytest.mark.parametrize(
    ("schedule", "error"),
    [
        ({}, "exactly one of"),
        ({"cron": "@daily", "promql": "up"}, "exactly one of"),
        ({"cron": "61 * * * *"}, r"is not a cron line \(bad minute\)"),
        ({"cron": "0 0 31 2 *"}, "is not a cron line"),
        ({"cron": "* * * * * *"}, "is not a cron line"),
        ({"cron": "@daily", "timezone": "Berlin"}, "timezone' must be a time zone"),
        ({"cron": "@daily", "for": "5m"}, "'for' goes with 'promql'"),
        ({"cron": "@daily", "destinations": "slack"}, "there is no destination 'slack'"),
        ({"cron": "@daily", "model": "mine"}, "cannot tell who serves"),
        ({"cron": "@daily", "schema": {"type": 5}}, "not a valid JSON Schema"),
        ({"cron": "@daily", "tickets": {"tracker": "jira", "query": "x"}}, "jira"),
        ({"promql": "up == 0"}, "needs packs.prometheus"),
        ({"rollout": "shop/web"}, "needs packs.kubernetes"),
    ],
)
@pytest.mark.slow
async def test_a_schedule_that_cannot_work_is_refused_at_the_start(runtime, time, schedule, error):
    with pytest.raises(InputError, match=error):
        Process(runtime, time, config=scheduled(**schedule))


@pytest.mark.parametrize("text", ["watchers:\n  beam:\n", "watchers: [beam]", "watchers: beam", "watchers: {beam: {}}"])
def test_a_watcher_can_be_named_in_any_of_the_usual_ways(tmp_path, text):
    (tmp_path / "rootcall.yaml").write_text(text)
    assert list(load_config(None).watchers) == ["beam"]


@pytest.mark.servers
async def test_a_schedule_investigates_each_ticket_of_a_query_once(stack, runtime_with, time):
    jira = stack.enter_context(closing(trackers.JiraDataCenter()))
    jira.add("Checkout is slow")
    runtime = await runtime_with(config={"packs": {"jira": jira.settings}})
    process = Process(runtime, time, config=scheduled(cron="@hourly", tickets={"tracker": "jira", "query": jira.query}))
    await process.run(2, step=HOUR)
    jira.add("Search is down")
    await process.run(2, step=HOUR)
    assert [bool(run.case) for run in process.board.schedules[0].runs] == [False, True, True]
    assert [len(issue.comments) for issue in jira.issues] == [1, 1]

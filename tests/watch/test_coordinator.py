import re
import socket

import pytest

from rootcall.core.watching import Notification
from rootcall.plugin import Subject
from rootcall.watch.grouping import linked, signal_for, support_for
from tests.support.models import call
from tests.support.watching import Process, System

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


def note(watcher, name="shop", *, kind="Service", namespace=None, **fields):
    usual = {"type": "queue", "severity": "warning", "time": 1e9, "context": "", "observation": "It is 5."}
    subject = Subject(kind=kind, name=name, namespace=namespace)
    return Notification(id=watcher, watcher=watcher, subject=subject, snapshot_ids=["e1"], look="", **usual | fields)


@pytest.mark.parametrize(
    ("host", "topology", "cases"), [("node-1", {}, 1), ("node-2", {"shop": "db"}, 1), ("node-2", {}, 2)]
)
async def test_two_watchers_that_see_one_fault_open_one_case(runtime_with, time, host, topology, cases):
    shop, db = System(), System("db", host=host)
    process = Process(await runtime_with(config={"topology": topology}), time, [shop, db])
    shop.queue = 500
    await process.run(1)
    db.disk = 99
    await process.run(6)
    assert len(process.cases) == len(process.delivered) == cases
    text = "\n".join(case.signal.text for case in process.cases)
    assert "shop, warning: queue is 500" in text
    assert "db, warning: disk is 99" in text


@pytest.mark.parametrize(("gauge", "then", "now"), [("disk", 95, 96), ("queue", 500, 600), ("disk", 95, 40)])
async def test_a_case_tells_of_a_reading_once_whether_or_not_it_still_stands(runtime, time, gauge, then, now):
    shop = System()
    process = Process(runtime, time, [shop])
    setattr(shop, gauge, then)
    await process.run(3)
    setattr(shop, gauge, now)
    await process.run(2)
    (case,) = process.cases
    (fact,) = case.report.diagnosis.facts
    assert f"{gauge} is " in fact.text


async def test_what_comes_soon_after_joins_the_case_and_what_comes_much_later_does_not(runtime, time):
    shop, db = System(), System("db")
    process = Process(runtime, time, [shop, db])
    shop.queue = 500
    await process.run(6)
    db.disk = 99
    await process.run(6)
    (case,) = process.cases
    assert [one.text[:23] for one in runtime.store.events(case.id) if one.kind == "joined"] == [
        "db, warning: disk is 99"
    ]
    time.now += 3600
    db.queue = 500
    await process.run(6)
    assert len(process.cases) == 2


async def test_trouble_that_flaps_is_one_case(runtime, time):
    shop = System()
    process = Process(runtime, time, [shop], {"watch": {"streak": 1}})
    for shop.queue in (500, 3) * 12:
        await process.run(1, step=180)
    assert len(process.board.notifications) > 3
    assert len(process.cases) == 1


async def test_a_slow_watcher_of_something_related_is_run_at_once(runtime, time):
    shop, db = System(), System("db")
    process = Process(
        runtime, time, [shop, db], {"watch": {"streak": 1}, "watchers": {"db": {"interval": "1h", "streak": 9}}}
    )
    shop.queue = db.queue = 500
    await process.run(3)
    assert process.cases[0].signal.title == "shop: queue (and 1 more)"


async def test_a_crash_before_the_case_is_recorded_does_not_open_a_second(runtime, time, monkeypatch):
    shop = System()
    shop.queue = 500
    crashing = Process(runtime, time, [shop])
    monkeypatch.setattr(crashing.watch_context.store, "set_case", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await crashing.run(5)
    await crashing.runner.close()
    time.now += 60
    process = Process(runtime, time, [shop])
    await process.run(1)
    assert [case.id for case in process.cases] == [process.board.notifications[0].case]


async def test_a_route_can_ignore_a_watcher(runtime, time):
    shop = System()
    shop.queue = 500
    process = Process(runtime, time, [shop], {"routes": [{"match": {"watcher": "shop"}, "action": "ignore"}]})
    await process.run(6)
    assert (process.state, process.cases) == ("warning", [])


@pytest.mark.servers
async def test_a_model_groups_on_facts_alone_runs_watchers_and_asks_for_a_second_look(runtime_with, scripted, time):
    conferred = []

    def step(seen):
        if "done" in seen.tools:
            if "Why you are asked" in seen.first:
                return call("done")
            facts = {"context": "A look.", "observation": "queue is 500", "snapshot_ids": ["e1"]}
            guess = {"type": "backlog", "severity": "warning", "hypothesis": "Gremlins."}
            return [call("send_notification", **facts, **guess), call("done")]
        conferred.append(seen)
        return [
            [call("run_watcher", name="mail"), call("look_again", name="mail", seconds=120, reason="Is it spreading?")],
            call("submit_groups", groups=[["nope"]]),
            call("submit_groups", groups=[re.findall(r"^n\w{10}", seen.first, re.MULTILINE)]),
        ][len(conferred) - 1]

    model, shop, db, mail = scripted(step), System(), System("db", host="node-2"), System("mail", host="node-3")
    process = Process(await runtime_with(**model.options), time, [shop, db, mail])
    shop.queue = db.queue = 500
    await process.run(5)
    assert "mail is healthy" in conferred[1].all
    assert "there is no notification nope" in conferred[2].last
    assert "Gremlins" not in conferred[2].all
    (case,) = process.cases
    assert "Hypothesis of db, with no independent support: Gremlins." in case.signal.text
    assert "Is it spreading?" not in model.seen[-1].first
    await process.run(3)
    assert "Is it spreading?" in model.seen[-1].first


@pytest.mark.parametrize(
    ("hypothesis", "other", "supported"),
    [
        ("The disk may be full.", note("host", type="disk_used"), True),
        ("Too many processes are started.", note("beam", type="process_leak"), True),
        ("The disk may be full.", note("host", type="cpu"), False),
        ("The disk may be full.", note("shop", type="disk"), False),
        ("The disk may be full.", note("host", type="disk", unverified=["99"]), False),
        ("The disk may be full.", note("host", type="cpu", hypothesis="The disk may be full."), False),
        ("It is not the disk, but a lock.", note("host", type="disk"), False),
    ],
)
def test_a_hypothesis_is_supported_only_by_what_another_watcher_measured(hypothesis, other, supported):
    guess = note("shop", hypothesis=hypothesis)
    assert bool(support_for(guess, [guess, other])) == supported
    assert ("shop, supported by" in signal_for([guess, other], 1e9).text) == supported


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        (note("a", kind="Deployment", namespace="eu"), note("b"), True),
        (note("a", namespace="eu"), note("b", namespace="us"), False),
        (note("a", "127.0.0.1", kind="Host"), note("b", socket.gethostname(), kind="Host"), True),
        (note("a", "cart"), note("b", observation='up{job="cart"} is 0'), True),
        (note("a", "cart"), note("b", observation="cartography is 0"), False),
        (note("a", "cart"), note("b", hypothesis="It is cart."), False),
        (note("a", "cart", namespace="eu"), note("a", namespace="us"), False),
    ],
)
def test_notifications_are_linked_by_their_facts(first, second, together):
    first, second = (one.model_copy(update={"series": str(one.subject)}) for one in (first, second))
    assert linked(first, second, ()) == linked(second, first, ()) == together


async def test_trouble_that_returns_days_later_is_a_new_case_although_its_old_one_is_open(runtime, time):
    shop = System()
    shop.disk = 95
    process = Process(runtime, time, [shop], {"watch": {"streak": 1}})
    for shop.queue in (500, 500, 3, 500, 500):
        await process.run(1, step=86400)
    assert [case.signal.text.count("warning:") for case in process.cases] == [2, 1]


@pytest.mark.parametrize(("gauge", "outcome"), [("errors", "inconclusive"), ("disk", "cause_found")])
async def test_a_case_knows_what_only_a_baseline_or_a_forecast_shows(runtime, time, gauge, outcome):
    shop = System()
    process = Process(runtime, time, [shop])
    await process.run(12, step=60)
    for minute in range(16):
        setattr(shop, gauge, 42 + 2 * minute)
        await process.run(1, step=60)
    diagnosis = process.cases[0].report.diagnosis
    assert (diagnosis.outcome, diagnosis.component) == (outcome, "shop")
    assert f"{gauge} is " in diagnosis.facts[0].text

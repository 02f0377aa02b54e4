"""What becomes one case, told as timelines of what a sender posts."""

import asyncio

import pytest
from sqlalchemy import event, select

from rootcall.cases.deduplication import leader_of
from rootcall.cases.limits import FullError
from rootcall.core.diagnosis import Diagnosis
from rootcall.core.report import CaseStatus
from rootcall.core.times import DAY, HOUR, MINUTE
from rootcall.plugin import RefusedError, Signal
from rootcall.store import firings, prepared, retention
from tests.support.alerting import NOW, SENDER, Intake, firing, notification, resolved, stamp

pytestmark = pytest.mark.anyio

SLOW = firing("Slow", NOW - 30, service="cart")
DISK = firing("DiskFull", NOW - 20, service="ledger")


def seen(intake):
    return sorted((case.signal.title, case.signal.time, case.signal.count) for case in intake.cases())


@pytest.mark.parametrize("name", ["Slow", "DiskFull"])
async def test_an_old_alert_and_a_fresh_one_are_each_investigated_at_their_own_time(intake, name):
    case = await intake.send(firing(name, NOW - 6 * HOUR, service="ledger"), SLOW)
    assert seen(intake) == [(name, NOW - 6 * HOUR, 1), ("Slow", NOW - 30, 1)]
    assert intake.store.case(case).window.end == NOW


@pytest.mark.parametrize(
    ("pause", "sender"), [(3 * DAY, "http://alertmanager-1"), (3 * MINUTE, ""), (30, "http://alertmanager-0")]
)
async def test_an_alert_that_fires_again_with_its_old_start_is_investigated_now(intake, pause, sender):
    first = await intake.send(SLOW)
    intake.wait(HOUR)
    await intake.send(over := resolved(SLOW, intake.now))
    intake.wait(pause)
    again = intake.store.case(await intake.send(SLOW, sender=sender))
    assert (again.predecessor, again.signal.time, intake.unresolved()) == (first, intake.now, {again.id})

    await intake.send(over, sender="http://alertmanager-2")  # a late copy of the first resolution
    assert intake.unresolved() == {again.id}
    intake.wait(MINUTE)
    await intake.send(resolved(SLOW, intake.now))
    assert intake.told_resolved() == [first, again.id]


@pytest.mark.parametrize("ends", [True, False], ids=["resolved", "still firing"])
async def test_a_real_alert_after_one_dated_in_the_future_gets_a_case_that_resolves(intake, ends):
    first = await intake.send(ahead := firing("Slow", NOW + 365 * DAY, service="cart"))
    if ends:
        await intake.send(resolved(ahead, NOW + 365 * DAY))
    intake.wait(HOUR)
    second = await intake.send(real := firing("Slow", intake.now - 30, service="cart"))
    assert (seen(intake), intake.unresolved()) == ([("Slow", NOW, 1), ("Slow", intake.now - 30, 1)], {second})
    await intake.send(resolved(real, intake.now))
    assert intake.told_resolved() == [first, second]


@pytest.mark.parametrize(
    ("pause", "name", "service"),
    [(MINUTE, "DiskFull", "cart"), (MINUTE, "Slow", "search"), (3 * HOUR, "Slow", "search")],
)
async def test_another_rule_or_another_service_in_the_group_gets_its_own_case(intake, pause, name, service):
    first = await intake.send(SLOW)
    intake.wait(pause)
    second = intake.store.case(await intake.send(SLOW, other := firing(name, intake.now, service=service)))
    assert (second.signal.members, second.signal.time) == ((other["labels"],), intake.now)
    assert intake.unresolved() == {first, second.id}


async def test_a_case_stays_open_when_its_oldest_alert_resolves_and_ends_with_its_last(intake):
    old, new = firing("Crashing", NOW - 10 * MINUTE, pod="cart-0"), firing("Crashing", NOW, pod="cart-1")
    case = await intake.send(old, new)
    intake.wait(HOUR)
    assert await intake.send(resolved(old, intake.now), new) == await intake.send(new) == case
    assert intake.told_resolved() == []
    await intake.send(resolved(new, intake.now))
    assert (intake.told_resolved(), intake.unresolved()) == ([case], set())
    assert intake.timeline(case) == ["Resolved: Crashing on cart-0", "It stopped firing"]


async def test_a_case_resolves_when_its_own_alert_does_though_the_group_fires_on(intake):
    await intake.send(SLOW, DISK)
    await intake.send(resolved(SLOW, NOW), DISK)
    assert [intake.store.case(case).signal.title for case in intake.told_resolved()] == ["Slow"]
    assert [intake.store.case(case).signal.title for case in intake.unresolved()] == ["DiskFull"]


async def test_a_replica_joins_the_case_while_that_covers_its_time(intake):
    pods = ["cart-7d9f8b6c5-x2k4q", "cart-7d9f8b6c5-zz9bq", "cart-5c6d7f8b9-q4w5x"]
    case = await intake.send(first := firing("Crashing", NOW, pod=pods[0]))
    intake.wait(10 * MINUTE)
    second = firing("Crashing", intake.now, pod=pods[1])
    assert await intake.send(resolved(first, intake.now), second) == case
    assert intake.timeline(case) == [f"Also firing: Crashing on {pods[1]}", f"Resolved: Crashing on {pods[0]}"]
    intake.wait(10 * MINUTE)
    later = intake.store.case(await intake.send(second, firing("Crashing", intake.now, pod=pods[2])))
    assert (later.predecessor, intake.unresolved()) == (case, {case, later.id})


async def test_an_alert_keeps_its_case_when_it_is_grouped_anew(intake):
    case = await intake.send(SLOW, group="by-rule")
    assert await intake.send(SLOW, group="by-namespace") == case
    intake.wait(30 * DAY)
    assert await intake.send(SLOW, group="by-namespace") == case
    await intake.send(resolved(SLOW, intake.now), group="by-team")
    assert (intake.told_resolved(), len(intake.cases())) == ([case], 1)


@pytest.mark.parametrize(("pause", "sender"), [(45, "http://alertmanager-1"), (1, "http://alertmanager-0")])
async def test_a_peers_late_copy_opens_no_case(intake, pause, sender):
    case = await intake.send(SLOW)
    await intake.send(resolved(SLOW, NOW))
    intake.wait(pause)
    assert (await intake.send(SLOW, sender=sender), intake.unresolved()) == (case, set())


async def test_a_resolution_that_overtakes_its_alert_leaves_no_case_open(intake):
    await intake.send(resolved(SLOW, NOW))
    await intake.send(SLOW, sender="http://alertmanager-1")
    assert intake.cases() == []


async def test_a_resolution_with_no_case_is_forgotten_after_an_hour(intake):
    await intake.send(DISK)
    await intake.send(resolved(SLOW, NOW), resolved(DISK, NOW))
    retention.expire(intake.store.database, 30 * DAY, NOW + 2 * HOUR)
    with intake.store.database.reading() as db:
        assert list(db.scalars(select(firings.firings.c.labels))) == [DISK["labels"]]


async def test_a_case_about_this_morning_does_not_speak_for_a_fresh_one_with_the_same_cause(intake):
    await intake.send(firing("Old", NOW - 6 * HOUR), firing("Fresh", NOW), firing("AlsoFresh", NOW - MINUTE))
    cases = {case.signal.title: case for case in intake.cases()}
    cause = Diagnosis(
        outcome="cause_found", component="cart", cause="oom_killed", summary="", confidence=0.9, author="triage"
    )
    leaders = [leader_of(intake.store.database, cases[name], cause, 300) for name in ("Old", "Fresh", "AlsoFresh")]
    assert leaders == [None, None, cases["Fresh"].id]


async def test_a_later_start_ends_the_case_whose_resolution_went_missing(intake):
    first = await intake.send(SLOW)
    assert await intake.send(firing("Slow", NOW - 10, service="cart")) == first  # as another Prometheus dates it
    intake.wait(10 * MINUTE)
    second = await intake.send(firing("Slow", intake.now, service="cart"))
    assert (intake.store.case(second).predecessor, intake.told_resolved()) == (first, [first])
    assert intake.timeline(first) == [f"Slow on cart has fired anew, and is now case {second}"]


async def test_a_silenced_alerts_case_is_closed_with_its_group_and_is_not_said_to_be_resolved(intake):
    silenced = await intake.send(SLOW)
    await intake.send(DISK)
    intake.wait(HOUR)
    await intake.send(resolved(DISK, intake.now))
    assert intake.unresolved() == set()
    (caveat,) = [case.caveat for case in intake.cases() if case.caveat]
    assert "may be silenced or inhibited" in caveat == intake.timeline(silenced)[-1]


async def test_in_a_group_that_fires_on_a_silenced_alerts_case_stays_open_for_a_day(intake):
    silenced = await intake.send(SLOW)
    for _ in range(6):
        assert silenced in intake.unresolved()
        intake.wait(4 * HOUR)
        disk = await intake.send(DISK)
    assert intake.unresolved() == {disk}


async def test_a_groups_resolution_ends_neither_what_fired_since_nor_another_senders_alerts(intake):
    await intake.send(SLOW)
    theirs = await intake.send(firing("Slow", NOW - 60, env="staging"), sender="http://staging")
    await intake.send(over := resolved(SLOW, NOW))
    disk = await intake.send(DISK)
    await intake.send(over)
    assert intake.unresolved() == {theirs, disk}


async def test_alerts_that_the_sender_left_out_hold_the_case_open(intake):
    case = await intake.send(SLOW, truncatedAlerts=20)
    await intake.send(resolved(SLOW, NOW), status="firing", truncatedAlerts=20)
    assert (seen(intake), intake.unresolved()) == ([("Slow", NOW - 30, 21)], {case})
    await intake.send(resolved(DISK, NOW), truncatedAlerts=19)
    assert intake.timeline(case)[-1] == "It stopped firing"


async def test_a_failed_case_is_tried_again_but_not_at_every_repeat(intake):
    failed = await intake.send(SLOW)
    intake.store.set_status(failed, CaseStatus.FAILED)
    assert await intake.send(SLOW) == failed
    intake.wait(HOUR)
    retry = intake.store.case(await intake.send(SLOW))
    assert (retry.signal.time, intake.unresolved(), intake.told_resolved()) == (NOW - 30, {retry.id}, [])


async def test_each_alert_of_a_group_takes_its_own_route(intake):
    routes = [{"match": {"severity": "info"}, "action": "ignore"}, {"match": {"team": "db"}, "destinations": []}]
    await intake.restart(routes=routes)
    noise = firing("Watchdog", NOW - 30 * DAY), firing("Throttled", NOW, severity="info")
    await intake.send(*noise, SLOW, firing("Slow", NOW, service="ledger", team="db"))
    told = {case.signal.labels["service"]: case.terms.destinations for case in intake.cases()}
    assert told == {"cart": ("team",), "ledger": ()}


async def test_a_full_server_keeps_what_fits_and_takes_the_rest_when_it_is_sent_again(intake):
    await intake.restart(server={"backlog": 2})
    group = notification(*(firing(f"Rule{number}", NOW - number) for number in range(3)))
    with pytest.raises(FullError):
        await intake.post(group)
    assert [title for title, *_ in seen(intake)] == ["Rule0", "Rule1"]
    await intake.restart(server={"backlog": 3})
    assert len((await intake.post(group))["cases"]) == len(intake.cases()) == 3


async def test_a_confined_sender_is_refused_the_alerts_of_other_namespaces_and_cannot_resolve_them(intake):
    confined, other = SENDER.model_copy(update={"namespaces": ("shop",)}), firing("Down", NOW, namespace="bank")
    theirs = await intake.send(other)
    with pytest.raises(RefusedError, match="confined to shop"):
        await intake.post(notification(SLOW, other), caller=confined)
    await intake.post(notification(resolved(other, NOW)), caller=confined)
    assert sorted(case.namespace for case in intake.cases()) == ["bank", "shop"]
    assert theirs in intake.unresolved()


async def test_two_grafana_organisations_have_alerts_of_their_own(intake):
    cases = [(await intake.post(notification(SLOW, orgId=org), "grafana"))["case"] for org in (1, 2)]
    await intake.post(notification(resolved(SLOW, NOW), orgId=1), "grafana")
    assert intake.unresolved() == {cases[1]} != {cases[0]}


@pytest.mark.parametrize("source", ["uptime", "robusta"])
async def test_the_other_webhooks_fire_again_and_are_dated_in_the_future_alike(intake, source):
    mapping = {"title": "{name}", "time": "{since}", "key": "{name}", "resolved": {"state": "up"}}
    await intake.restart(packs={"webhook": {"receive": {"uptime": mapping}}})

    async def post(start, *, up=False):
        check = {"name": "shop", "since": stamp(start), "state": "up" if up else "down"}
        finding = {"title": "[RESOLVED] Down" if up else "Down", "fingerprint": "f", "starts_at": stamp(start)}
        return (await intake.post(check if source == "uptime" else finding, source))["case"]

    cases = []
    for start in (NOW, NOW, NOW + 365 * DAY, NOW + 3 * DAY):
        cases.append(await post(start))
        assert (intake.unresolved(), intake.store.case(cases[-1]).signal.time) == ({cases[-1]}, intake.now)
        intake.wait(HOUR)
        assert await post(start) == await post(start, up=True) == cases[-1]
        intake.wait(DAY - HOUR)
    assert (len(set(cases)), intake.unresolved()) == (4, set())


async def test_a_webhook_with_no_time_is_one_case_until_it_is_resolved_or_silent_for_a_day(intake):
    await intake.restart(packs={"webhook": {"receive": {"uptime": {"title": "{name}", "resolved": {"state": "up"}}}}})
    cases = []
    for pause in (0, HOUR, 20 * HOUR, 20 * HOUR, 2 * DAY):
        intake.wait(pause)
        cases.append((await intake.post({"name": "shop"}, "uptime"))["case"])
    assert (len(set(cases[:4])), len(set(cases)), intake.unresolved()) == (1, 2, {cases[-1]})


async def test_a_new_rule_in_a_plugins_group_gets_a_case_and_the_key_resolves_both(intake):
    def signal(*names):
        return Signal(kind="alert", title=", ".join(names), time=NOW, members=[{"alertname": name} for name in names])

    submit = intake.service.inbox.submit
    cases = [await submit(signal(*names), SENDER, key="k") for names in (["A"], ["A", "B"], ["A"])]
    assert cases[0] == cases[2] != cases[1]
    await intake.service.inbox.resolve("k", SENDER)
    assert intake.unresolved() == set()


async def test_no_secret_in_a_label_is_stored(intake, tmp_path):
    pods = [firing("Crashing", NOW, pod=f"cart-{n}", db_password="hunter2-hunter2") for n in range(300)]
    await intake.send(pods[0])
    await intake.send(*pods)
    await intake.close()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "home").glob("rootcall.db*"))
    assert (b"cart-150" in stored, b"hunter2" in stored) == (True, False)


async def test_a_notification_costs_as_many_statements_for_600_alerts_as_for_6(intake, monkeypatch):
    statements = []
    event.listen(intake.store.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    execute = prepared._Compiled.execute  # which goes straight to the driver
    monkeypatch.setattr(prepared._Compiled, "execute", lambda *call: statements.append(call[0]) or execute(*call))

    async def cost(name, size):
        pods = [firing(name, NOW, pod=f"cart-{n}") for n in range(size)]
        counts = []
        for alerts in (pods[: size // 2], pods, pods, [resolved(pod, NOW) for pod in pods]):
            statements.clear()
            await intake.post(notification(*alerts, group=name))
            counts.append(len(statements))
        return counts

    assert await cost("Few", 6) == await cost("Many", 600)
    assert [title for title, *_ in seen(intake)] == ["Few", "Many"]


async def test_servers_that_are_sent_one_alert_at_once_open_one_case(database_url, monkeypatch):
    servers = [await Intake(monkeypatch).restart() for _ in range(3)]
    for alerts in ([SLOW, DISK], [resolved(SLOW, NOW), DISK]):
        posts = [server.post(notification(*alerts, group=f"group-{n}")) for n in range(5) for server in servers]
        await asyncio.gather(*posts)
    assert [(case.signal.title, case.repeats) for case in servers[0].cases() if case.resolved] == [("Slow", 14)]
    assert len(servers[0].cases()) == 2
    for server in servers:
        await server.close()

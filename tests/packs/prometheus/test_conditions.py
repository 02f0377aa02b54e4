"""The watcher that needs no queries, and the check of a fix, on a real Prometheus."""

import asyncio

import numpy as np

import rootcall
from lab.servers import free_port
from rootcall.app.intake import open_case
from rootcall.cases.gathering import gather
from rootcall.cases.steps import investigate
from rootcall.core.times import Window
from rootcall.packs import prometheus as pack
from rootcall.packs.prometheus import conditions
from rootcall.remedy.symptoms import symptoms
from tests.support.plugins import with_runtime
from tests.support.prometheus import History


def look(url):
    return rootcall.watch_once("technologies", config={"packs": {"prometheus": {"url": url}}})


def redis(history, job, used):
    labels = {"job": job, "instance": f"{job}:9121"}
    for name, values in (("up", 1), ("memory_max_bytes", 100), ("memory_used_bytes", used), ("evicted_keys_total", 0)):
        history.gauge(f"redis_{name}", np.where(np.isnan(used), np.nan, values), **labels)


def test_a_new_condition_is_raised_with_its_cure_and_what_was_always_so_is_not(prometheus):
    assert look(prometheus).state == "healthy"
    history = History(prometheus, recent=True)
    redis(history, "carts", history.level(40, 100, noise=0))
    redis(history, "pages", history.level(100, noise=0))
    for job, depth in (("busy", (400, 600)), ("stuck", (2, 600))):
        history.gauge("rabbitmq_identity_info", 1, job=job)
        history.gauge("rabbitmq_queue_messages_ready", history.level(*depth), job=job, queue="mail")
    history.gauge("mysql_up", 1, job="old-replica")
    history.gauge("mysql_global_variables_read_only", 1, job="old-replica")
    history.gauge("mysql_global_variables_read_only", history.level(np.nan, 1, noise=0), job="new-replica")
    history.gauge("pg_up", 1, job="orders")
    history.gauge("pg_settings_max_connections", 103, job="orders")
    history.gauge("pg_settings_superuser_reserved_connections", 3, job="orders")
    history.gauge("pg_stat_activity_count", history.level(20, 85, noise=0), job="orders")
    for name in ("up", "django_http_requests_before_middlewares_total"):
        history.gauge(name, 1, job="web")
    history.counter("django_db_errors_total", history.level(np.nan, 3), job="web", type="UndefinedColumn")
    found = {one.subject.name: one for one in look(history.load().url).notifications}
    assert {name: (one.severity, one.cause) for name, one in found.items()} == {
        "carts": ("critical", "memory_pressure"),
        "orders": ("warning", "connection_exhaustion"),
        "stuck": ("warning", None),
        "web": ("critical", "schema_mismatch"),
    }
    assert "Raise maxmemory" in found["carts"].observation


def test_a_fault_that_outlasts_the_history_does_not_become_usual(prometheus, monkeypatch):
    history = History(prometheus, recent=True)
    redis(history, "carts", history.level(40, 100, noise=0))

    async def snapshots():
        loaded = pack.load({"url": history.load().url})
        (skill,) = loaded.skills
        first = await skill.snapshot()
        monkeypatch.setattr(conditions, "HISTORY_SECONDS", 300)
        monkeypatch.setattr(conditions, "RELEARN_SECONDS", 0)
        later = await skill.snapshot()
        await loaded.close()
        return [[one.gauge for one in found if skill.gauge(one.gauge).crossed(one)] for found in (first, later)]

    assert asyncio.run(snapshots()) == [["redis_share_of_maxmemory_used"]] * 2


def test_a_server_that_is_down_is_no_sign_of_health():
    assert look(f"http://127.0.0.1:{free_port()}").notifications[0].type == "unreachable"


def test_a_fix_is_verified_only_by_fresh_samples_within_the_threshold_that_was_passed(prometheus):
    """The lock waits begin at sample 30 and are diagnosed at 50. By 150 they are most of the window."""
    history = History(prometheus, points=280)
    waits = np.repeat([0, 9, 0, np.nan], [30, 140, 40, 70])
    history.gauge("mysql_up", np.where(np.isnan(waits), np.nan, 1), job="orders")
    history.gauge("mysql_global_status_innodb_row_lock_current_waits", waits, job="orders")
    history.gauge("up", 1, job="orders")
    times = history.load().times

    async def work(runtime):
        def case(end):
            opened = open_case(runtime, text="what is wrong?", start=times[30])
            return runtime.open(opened.signal, Window(start=times[0], end=times[end]), opened.terms)

        report = await investigate(first := case(50))
        assert report.diagnosis.cause == "lock_contention"
        return [symptoms(await gather(first), await gather(case(end)), report) for end in (160, 200, 279)]

    lasting, cured, unseen = with_runtime(work, config={"packs": {"prometheus": {"url": prometheus}}})
    assert (lasting.good, cured.good, unseen.good) == (False, True, None)
    assert "On orders, waits for a row lock is 9, still past its threshold of 0." in lasting.text
    assert "back within its threshold" in cured.text
    assert "no fresh samples" in unseen.text

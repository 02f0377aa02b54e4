import time
from contextlib import closing

import pytest

from lab.servers import wait_for
from rootcall.app.wiring import open_store

pytestmark = pytest.mark.servers

SUBJECT = "<b>mailer</b>"


@pytest.fixture
def config(serve):
    """Two watchers of one queue that is too long, through a stand-in for Prometheus."""

    def answer(request):
        series = {"metric": {"service": SUBJECT}, "value": [time.time(), "500"]}
        found = {"resultType": "vector", "result": [series]} if request.path.endswith("/query") else None
        return 200, {"status": "success", "data": found}

    watch = {
        name: [{"name": "depth", "query": "queue_depth", "warning": 100}] for name in ("queues", "mail", "unnamed")
    }
    return {
        "packs": {"prometheus": {"url": serve(answer).url, "watch": watch, "discover": False}},
        "watch": {"interval": 0.3, "gather": 1},
        "watchers": ["queues", "mail"],
        "schedules": {"round": {"cron": "0 0 1 1 *"}},
    }


def test_workers_share_the_watching_and_the_api_and_the_page_show_it(postgres, served, config):
    shared = {"ROOTCALL_DATABASE_URL": postgres.new_database()}
    first, second = served(config, environment=shared), served(config, environment=shared)

    def notified():
        found = second.get("notifications")["items"]
        return len(found) > 1 and all(one["case"] for one in found) and found

    ours, theirs = wait_for(notified, "the notifications", 100)
    assert [one["id"] for one in first.get("cases")["items"]] == [ours["case"]] == [theirs["case"]]
    assert [(one["name"], one["state"]) for one in first.get("watchers")["items"]] == [
        ("queues", "warning"),
        ("mail", "warning"),
    ]
    assert "500" in first.finished(ours["case"])["diagnosis"]["facts"][0]["text"]

    viewer, confined = first.token("val", "viewer"), first.token("cy", "operator", "shop")
    first.post("schedules/round/run", token=viewer, code=403)
    first.get("watchers", token=confined, code=403)
    first.post("watchers/unnamed/run", code=404)
    first.post("watchers/mail/run", {"reason": "It feels slow."}, code=202)
    assert first.terminate() == 0
    second.post("schedules/round/run", code=202)
    (run,) = wait_for(lambda: second.get("schedules")["items"][0]["runs"], "the run", 100)
    assert len(second.get("cases")["items"]) == 2

    page = second.request("GET", "/watch", token=viewer, code=200).text
    assert f"/cases/{run['case']}" in page
    assert "&lt;b&gt;mailer" in page
    assert SUBJECT not in page
    assert "Run now" not in page
    assert "500" in second.request("GET", f"/cases/{ours['look']}/evidence/e1", code=200).text
    assert len(second.get("notifications")["items"]) == 2


@pytest.mark.soak
def test_a_schedule_whose_workflow_another_worker_ended_is_started_again(served):
    served({"schedules": {"round": {"cron": "0 0 1 1 *"}}})
    waiting = "FROM workflow_status WHERE name = 'schedule.v1' AND status = 'DELAYED'"

    def affected(statement):
        with closing(open_store()) as store, store.database.writing() as db:
            return db.exec_driver_sql(statement).all()

    wait_for(lambda: affected(f"DELETE {waiting} RETURNING name"), "the schedule to wait for its tick", 60)
    wait_for(lambda: affected(f"SELECT name {waiting}"), "the schedule to be started again", 40)

"""A server whose store freezes or fills up, and a call that nobody approves."""

import resource
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lab.postgres import Postgres
from lab.servers import wait_for
from rootcall.app.config import home
from tests.support.models import agree, call
from tests.support.served import webhook

WITHIN = 5.0  # seconds; a deadline that is promised, and no measure of speed


def test_a_store_that_fails_while_a_worker_starts_gives_one_line(served, shop, cli):
    served(shop).terminate()
    with closing(sqlite3.connect(home() / "rootcall.db")) as db:
        db.execute("DROP TABLE application_versions")  # only DBOS reads it, as it launches
    assert "cannot use the store" in cli.error("worker", code=1)


def test_with_the_database_frozen_health_answers_and_webhooks_are_refused_in_time(served, shop, monkeypatch, stack):
    stack.callback((database := Postgres()).stop)
    monkeypatch.setenv("ROOTCALL_DATABASE_URL", database.url())
    server = served(shop)
    stored_token, before = server.token("sender", "operator"), server.alert("Before", service="frontend")

    def refused(number):
        token = {"token": stored_token} if number % 2 else {}
        return server.request("POST", "webhooks/alertmanager", webhook(f"During{number}"), timeout=WITHIN, **token)

    with database.frozen(), ThreadPoolExecutor(48) as pool:
        replies = pool.map(refused, range(48))
        for _ in range(4):
            server.request("GET", "/healthz", code=200, timeout=WITHIN)
            time.sleep(0.5)
        server.request("GET", "/readyz", code=503, timeout=WITHIN)
        assert {reply.status_code for reply in replies} == {503}
    server.wait_until_up()
    after = server.alert("After", service="frontend")
    assert [server.finished(case)["status"] for case in (before, after)] == ["done", "done"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_with_the_disk_full_only_the_call_in_flight_is_repeated(served, shop, scripted):
    """A limit on the size of the process's files stands in for the disk: each write fails as it would on a full one."""
    filled = threading.Event()
    model = scripted(call("survey"), lambda seen: filled.wait(60) and agree(seen), agree)
    server = served(shop, *model.flags)
    case = server.alert(service="frontend")
    wait_for(lambda: len(model.seen) == 2, "the second turn")
    pid, unlimited = server.process.child.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
    filled.set()
    server.request("GET", "/readyz", code=503)
    server.request("POST", "webhooks/alertmanager", webhook("Another"), code=503)
    time.sleep(4)
    assert len(model.seen) == 2
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert server.finished(case)["diagnosis"]["author"] == "model"
    assert len(model.seen) == 3
    server.log.write_text("")  # Python's own complaints that it could not write the log


def test_a_call_that_nobody_decides_on_expires_and_its_case_goes_on(served, shop, scripted, tmp_path):
    model = scripted(call("poke", target="db"), agree)
    server = served(shop | {"remedy": {"expiry": 1}}, *model.flags)
    case = server.finished(server.alert(service="frontend"))
    assert (case["status"], case["approvals"], (tmp_path / "poked").exists()) == ("done", [], False)
    assert "poke was not approved" in model.seen[1].last
    assert len(server.get("audit?action=call.expired")["items"]) == 1

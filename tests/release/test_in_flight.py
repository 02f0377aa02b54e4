"""Work that the first release had queued, paused or begun goes on after an upgrade."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from lab.servers import wait_for
from rootcall.app.config import home
from scripts.keep_store import in_flight_config
from tests.support.models import agree

KEPT = Path(__file__).with_name("kept") / "in-flight"


def test_every_kind_of_work_is_carried_over(served, scripted, serve, tmp_path):
    home().mkdir()
    stored = (KEPT / "store.sql").read_text().replace("/etc/rootcall/serve-8080.yaml", str(tmp_path / "old.yaml"))
    with closing(sqlite3.connect(home() / "rootcall.db")) as db:
        db.executescript(stored)
        db.execute("UPDATE approvals SET time = ?", [time.time()])  # as if the upgrade had come at once
        db.execute("UPDATE deliveries SET created = ?", [time.time()])
        db.commit()
        unsent = {key for (key,) in db.execute("SELECT id FROM deliveries WHERE state = 'pending'")}
    (home() / "rootcall.db.queues").write_text("not a database")
    (tmp_path / "ran").write_text("ran\n")
    model = scripted(lambda seen: agree(seen) if "submit_diagnosis" in seen.tools else "Since noon.")
    chat = serve(lambda _: (200, {}))
    server = served(in_flight_config(KEPT / "bundle", chat.url, "echo ran >> ran"), *model.flags, name="old")

    def case_of(words):
        return next(case["id"] for case in server.get("cases")["items"] if case["title"].endswith(words))

    for words in ("to interrupt", "to queue for the model", "to queue for triage"):
        assert server.finished(case_of(words))["diagnosis"]["author"] == "model", words
        assert [event["kind"] for event in server.events(case_of(words))].count("triaged") == 1
    assert server.get(f"cases/{case_of('to interrupt')}")["usage"]["turns"] == 2

    (approval,) = server.get("approvals")["items"]
    server.post(f"approvals/{approval['id']}/approve")
    assert server.finished(case_of("to pause"))["diagnosis"]["author"] == "model"

    fixed = server.when(case_of("to fix"), lambda case: case["verdict"])
    assert "The target shows that it took effect" in fixed["proposal"]["result"]
    assert (tmp_path / "ran").read_text() == "ran\n"
    asked = server.when(case_of("to fix later"), lambda case: case["questions"][0]["answer"])
    assert asked["questions"][0]["answer"]["text"] == "Since noon."
    assert unsent
    wait_for(lambda: unsent <= {request.json["id"] for request in chat.requests}, "the news that was waiting")

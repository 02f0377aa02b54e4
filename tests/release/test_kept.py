"""What earlier versions stored opens whole. scripts/keep_store.py made the files under kept/."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from typer.testing import CliRunner

import rootcall
from rootcall.app.config import home
from rootcall.app.metrics import Metrics
from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.cli import app
from rootcall.packs.bundle import read_bundle
from rootcall.plugin import Logs, SeriesTable, Spans
from rootcall.server.application import application
from rootcall.server.dependencies import AppState
from rootcall.store import Store, schema
from tests.support.models import call

pytestmark = pytest.mark.slow

KEPT = sorted(Path(__file__).with_name("kept").iterdir())
# Only a configured watcher's notifications are listed. No worker runs here, so nothing is contacted.
QUEUES = {"queues": [{"name": "depth", "query": "queue_depth"}]}
WATCHING = {"packs": {"prometheus": {"url": "http://127.0.0.1:9", "watch": QUEUES}}, "watchers": ["queues"]}


@pytest.fixture(params=KEPT, ids=lambda folder: folder.name)
def kept(request):
    home().mkdir()
    with closing(sqlite3.connect(home() / "rootcall.db")) as db:
        db.executescript((request.param / "store.sql").read_text())
    return request.param


def seen(kept, part):
    return json.loads((kept / "seen.json").read_text())[part]


def as_it_was(now, then):
    """`now`, less the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_it_was(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_it_was, now, then))
    return now


def rows():
    with closing(sqlite3.connect(home() / "rootcall.db")) as db:
        db.row_factory = sqlite3.Row
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: [dict(row) for row in db.execute(f'SELECT * FROM "{name}"')] for name in tables}


def test_migrating_changes_no_row(kept):
    before = rows()
    Store(home() / "rootcall.db").close()
    after = rows()
    assert after["alembic_version"] == [{"version_num": schema.REVISION}]
    # The job queue and the leases held nothing of a user's. `test_in_flight.py` shows that their work goes on.
    for table in ("alembic_version", "jobs", "workers", "sqlite_sequence"):
        before.pop(table, None)
    for post in before.get("watch_posts", ()):
        post.pop("holder", None), post.pop("until", None)
    assert before["evidence"]
    assert as_it_was(after, before) == before


def test_commands_print_every_case_and_piece_of_evidence_as_they_did(kept):
    printed = seen(kept, "commands")
    assert len(printed) > 5
    for command, then in printed.items():
        now = json.loads(CliRunner().invoke(app, [*command.split(), "--json"], catch_exceptions=False).stdout)
        assert as_it_was(now, then) == then, command


@pytest.mark.anyio
@pytest.mark.parametrize("kept", [one for one in KEPT if seen(one, "api")], indirect=True, ids=lambda one: one.name)
async def test_the_api_gives_cases_fixes_notifications_and_tokens_as_it_did(kept, monkeypatch):
    monkeypatch.setenv("ROOTCALL_TOKEN", "dummy")
    async with open_service(Options(config=WATCHING)) as service:
        transport = httpx2.ASGITransport(application(AppState(service), Metrics(service.store)))
        options = {"base_url": "http://127.0.0.1", "headers": {"Authorization": "Bearer dummy"}}
        async with httpx2.AsyncClient(transport=transport, **options) as client:
            for path, then in seen(kept, "api").items():
                assert as_it_was((await client.get(f"/api/v1/{path}")).json(), then) == then, path
                if path.startswith("cases/") and not path.endswith("/evidence"):
                    assert (await client.get(f"/{path}")).status_code == 200, path


def test_a_conversation_goes_on_with_its_evidence_and_its_scratchpad(kept, scripted):
    first = seen(kept, "commands")["cases"]["items"][-1]["case"]
    model = scripted(call("python_repl", code="kept * 1000"), "Done.")
    CliRunner().invoke(app, ["chat", first, *model.flags], input="And then?\n", catch_exceptions=False)
    assert "payment" in model.seen[0].all
    assert "41000" in model.seen[1].last


def test_a_bundle_replays_with_all_of_its_data(kept):
    report = rootcall.investigate(bundle=kept / "bundle")
    with closing(Store(home() / "rootcall.db")) as store:
        data = {type(one.data): one.data for one in store.evidence(report.case)}
    assert (data[SeriesTable].values.shape, len(data[Logs]), len(data[Spans])) == ((25, 30), 120, 216)
    assert "python_repl" in str(read_bundle(kept / "bundle").recorded)
    assert report.diagnosis.component == "payment"

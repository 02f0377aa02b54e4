"""The commands and the Python API, against a real Erlang node."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import rootcall
from lab.erlang import FAULTS, Erlang
from lab.servers import free_port
from rootcall.cli.watch import exit_code
from rootcall.core.watching import Run
from tests.conftest import require

QUICK = {"interval": 0.2, "gather": 1}


@pytest.fixture
def node(tmp_path, monkeypatch):
    require("erl")
    with closing(Erlang(tmp_path / "node")) as started:
        monkeypatch.setenv("ERL_EPMD_PORT", str(started.epmd_port))
        schedules = {"round": {"cron": "0 0 1 1 *"}}
        config = {"packs": {"beam": started.settings}, "watch": QUICK, "schedules": schedules}
        (tmp_path / "rootcall.yaml").write_text(json.dumps(config))
        yield started


@pytest.mark.servers
def test_once_and_check_on_a_node_that_falls_ill(node, cli):
    assert rootcall.watch_once("beam").model_dump(include={"state", "notifications"}) == {
        "state": "healthy",
        "notifications": (),
    }
    assert [run.outcome for run in rootcall.check()] == ["no_incident"]
    node.run(FAULTS["stuck mailbox"])
    found = cli.json("watch", "once", "beam", "--reason", "orders are late")
    (told,) = found["notifications"]
    assert (found["state"], told["severity"], told["snapshot_ids"]) == ("critical", "critical", ["e1"])
    assert "ledger" in told["observation"]
    assert "orders are late" in told["context"]
    assert "mailbox is 20000" in cli("show", found["look"], "e1").stdout
    assert "cause found" in cli("check", code=3).stdout


@pytest.mark.servers
def test_watch_prints_each_change_opens_a_case_and_stops_cleanly(node):
    command = [sys.executable, "-m", "rootcall", "watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        stop = threading.Timer(120, watch.kill)
        stop.start()
        try:
            events = map(json.loads, watch.stdout)
            assert next(events)["state"] == "healthy"
            node.run(FAULTS["stuck mailbox"])
            case = next(event for event in events if event["event"] == "case")
        finally:
            watch.send_signal(signal.SIGTERM)
            _, errors = watch.communicate()
            stop.cancel()
    assert case["diagnosis"]["cause"] == "mailbox_backlog"
    assert (watch.returncode, errors) == (0, "")


@pytest.mark.servers
@pytest.mark.anyio
async def test_python_is_told_when_the_node_dies(node):
    async with asyncio.timeout(60), rootcall.watching("beam") as notifications:
        node.process.stop()
        told = await anext(notifications)
    assert (told.type, told.severity) == ("unreachable", "critical")
    assert node.cookie not in told.model_dump_json()


@pytest.mark.slow
def test_this_machine_needs_no_configuration_and_an_unknown_skill_is_refused():
    assert rootcall.watch_once("host").watcher == "host"
    with pytest.raises(rootcall.InputError, match="there is no skill 'beam'"):
        rootcall.watch_once("beam")
    with pytest.raises(rootcall.InputError, match="nothing to check"):
        rootcall.check()


def test_a_condition_that_cannot_be_read_fails_the_check():
    packs = {"prometheus": {"url": f"http://127.0.0.1:{free_port()}"}}
    assert exit_code(rootcall.check(config={"packs": packs, "schedules": {"down": {"promql": "up == 0"}}})) == 1


@pytest.mark.parametrize(
    ("outcomes", "code"),
    [([None, "no_incident"], 0), (["no_incident", "inconclusive"], 4), (["inconclusive", "cause_found"], 3)],
)
def test_check_exits_with_the_worst_that_it_found(outcomes, code):
    assert exit_code([Run(schedule="round", time=0, outcome=outcome) for outcome in outcomes]) == code

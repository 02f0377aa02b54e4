"""What becomes of a proposal that waits: it is replaced, withdrawn, expires, or is proposed again."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import rootcall
from lab.servers import wait_for
from rootcall.app.wiring import Options, open_runtime
from rootcall.watch.fixes import WatchedFixes
from tests.support.served import webhook
from tests.support.spool import AUTO, Spool

pytestmark = pytest.mark.slow


@pytest.fixture
def spool(tmp_path):
    Path("rootcall.yaml").write_text(json.dumps((spool := Spool(tmp_path)).config()))
    return spool


def proposed():
    return rootcall.investigate("mail is not going out", config="rootcall.yaml").proposal.token


def test_one_fault_has_one_pending_proposal(spool, cli):
    first, second = proposed(), proposed()
    assert [item["token"] for item in cli.json("proposals", "--pending")["items"]] == [second]
    assert "has a newer proposal for this fault" in cli.error("approve", first, code=1)
    assert spool.is_paused


def test_a_rejected_fix_can_be_proposed_again_on_a_fresh_reading(spool, cli):
    token = proposed()
    assert "only one that never ran" in cli.error("propose", token, code=1)
    cli("reject", token)
    Path("rootcall.yaml").write_text(json.dumps(spool.config({"max_evidence_age": 0.001})))
    again = cli.json("propose", token)
    assert (again["status"], again["action"], again["token"] == token) == ("pending", "spool.resume", False)
    assert "newer proposal" in cli.error("propose", token, code=1)
    assert cli.json("approve", again["token"])["verdict"]["outcome"] == "recovered"


def test_a_correction_withdraws_the_fix_and_a_confirmation_does_not(spool, cli):
    token = proposed()
    cli("feedback", "last", "--right")
    assert [item["token"] for item in cli.json("proposals", "--pending")["items"]] == [token]
    cli("feedback", "last", "--component", "relay")
    assert "said that the diagnosis is wrong" in cli.error("approve", token, code=1)
    assert spool.is_paused
    again = cli.json("propose", token)["token"]
    cli("feedback", "last", "--note", "Resuming it does no harm")
    assert [item["token"] for item in cli.json("proposals", "--pending")["items"]] == [again]


def test_a_fix_is_not_proposed_again_once_the_trouble_is_over(spool, cli):
    cli("reject", token := proposed())
    (spool.folder / "a.job").unlink()
    assert "the trouble is over" in cli.error("propose", token, code=1)


def test_a_server_expires_a_proposal_and_withdraws_one_whose_alert_has_ended(spool, served):
    server, alert = served(spool.config({"expiry": 3})), webhook("MailStuck", service="spool")
    case = server.finished(server.post("webhooks/alertmanager", alert)["case"])
    server.when(case["id"], lambda now: now["proposal"]["status"] == "expired")
    again = f"proposals/{case['proposal']['token']}/propose-again"
    server.post(again, token=server.token("val", "viewer"), code=403)
    token = server.post(again, code=201)["token"]
    ended = {"status": "resolved", "alerts": [alert["alerts"][0] | {"status": "resolved"}]}
    server.post("webhooks/alertmanager", alert | ended)
    assert server.get(f"proposals/{token}")["status"] == "withdrawn"
    assert "the trouble has ended" in server.post(f"proposals/{token}/approve", code=403)["detail"]
    assert spool.is_paused


def test_an_alert_that_starts_anew_after_the_verdict_gets_a_case_and_a_fix(spool, served):
    server, began = served(spool.config()), time.time() - 30
    case = server.finished(server.alert("MailStuck", began=began, service="spool"))
    server.post(f"proposals/{case['proposal']['token']}/approve")
    server.when(case["id"], lambda now: now["verdict"])
    assert server.alert("MailStuck", began=began + 20, service="spool") == case["id"]  # as another replica dates it
    spool.pause()
    again = server.finished(server.alert("MailStuck", began=time.time(), service="spool"))
    assert (again["predecessor"], again["proposal"]["status"]) == (case["id"], "pending")


def test_a_watchers_fix_is_pending_only_while_its_trouble_lasts_though_the_case_stays_open(spool, served):
    server = served(spool.config(watchers=["pauses"]))
    (first,) = wait_for(lambda: server.get("proposals?status=pending")["items"], "the fix")
    (spool.folder / "paused").unlink()
    case = server.when(first["case"], lambda now: now["proposal"]["status"] == "withdrawn")
    assert (case["proposal"]["result"], case["resolved"]) == ("the trouble has ended", None)
    spool.pause()
    case = server.when(first["case"], lambda now: len(now["proposals"]) > 1)
    assert [proposal["status"] for proposal in case["proposals"]] == ["withdrawn", "pending"]
    assert (len(server.get("cases")["items"]), spool.is_paused) == (1, True)


def test_a_fix_can_be_proposed_again_while_an_alert_that_its_case_speaks_for_fires(spool, served):
    server, began = served(spool.config()), time.time() - 30
    leader, follower = (server.finished(server.alert(name, began=began, service="spool")) for name in ("A", "B"))
    assert follower["leader"] == leader["id"]
    server.post(f"proposals/{leader['proposal']['token']}/reject")
    for name, is_offered in (("A", True), ("B", False)):
        server.alert(name, began=began, service="spool", status="resolved")
        assert ("Propose again" in server.request("GET", leader["url"], code=200).text) == is_offered


def test_a_plugins_cause_in_the_reports_words_confirms_it_without_the_plugin(spool, cli):
    proposed()
    Path("rootcall.yaml").unlink()
    cli("feedback", "last", "--component", "spool", "--cause", "queue paused")
    assert cli.json("show", "last")["feedback"]["right"]


def test_the_page_speaks_of_no_model_while_a_policys_fix_runs(spool, served, tmp_path):
    config, stuck = spool.config({"policy": AUTO}), tmp_path / "spool.py"
    example = Path(config["plugins"][0]).read_text()
    stuck.write_text(example.replace("self.marker.unlink()", "await __import__('asyncio').sleep(600)"))
    server = served(config | {"plugins": [str(stuck), *config["plugins"][1:]]})
    case = server.when(server.alert("MailStuck", service="spool"), lambda now: now["proposal"])
    page = server.request("GET", case["url"], code=200).text
    assert ("working on the fix" in page, "digging deeper" in page) == (True, False)
    server.kill()


@pytest.mark.anyio
async def test_a_relapse_that_is_over_before_its_fix_is_planned_does_not_spoil_the_next(spool):
    case = (await asyncio.to_thread(rootcall.investigate, "mail is not going out", config="rootcall.yaml")).case
    async with open_runtime(Options(config=Path("rootcall.yaml"))) as runtime:
        fixes = WatchedFixes(runtime)
        await fixes.cleared(case)
        (spool.folder / "paused").unlink()
        await fixes.in_trouble(case)
        await fixes.in_trouble(case)
        assert sum("was not proposed again" in event.text for event in runtime.store.events(case)) == 1
        await fixes.cleared(case)
        spool.pause()
        await fixes.in_trouble(case)
        assert runtime.store.case(case).report.proposal.status == "pending"


def test_watch_tells_of_a_fix_that_waits_and_of_its_withdrawal(spool):
    command = [sys.executable, "-m", "rootcall", "watch", "--skill", "pauses"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        stop = threading.Timer(120, watch.kill)
        stop.start()
        try:
            told = (line for line in watch.stdout if "spool.resume" in line)
            assert "needs approval; see `rootcall proposals`" in next(told)
            (spool.folder / "paused").unlink()
            assert "withdrawn" in next(told)
        finally:
            watch.terminate()
            stop.cancel()

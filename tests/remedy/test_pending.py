"""What becomes of a proposal that waits: it is replaced, withdrawn, expires, or is proposed again."""

import json
from pathlib import Path

import pytest

import rootcall
from tests.support.served import webhook
from tests.support.spool import Spool

pytestmark = pytest.mark.slow


@pytest.fixture
def spool(tmp_path):
    Path("rootcall.yaml").write_text(json.dumps((spool := Spool(tmp_path)).config({"max_evidence_age": 1})))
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

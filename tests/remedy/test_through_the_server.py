from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from lab.campaign.running import VERIFY
from lab.campaign.scenarios import missing_image
from tests.support.browser import browser_page, looks_right

pytestmark = pytest.mark.xdist_group("remedy")


def test_a_confined_approver_gets_a_diagnosis_and_applies_its_fix_with_one_click(lab, served, stack):
    incident = missing_image(lab, stack)
    namespace = incident.alert["alerts"][0]["labels"]["namespace"]
    server = served(incident.config | {"remedy": {"verify": VERIFY}})
    token, outsider = server.token("ana", "approver", namespace), server.token("bo", "approver", "bank")
    case = server.finished(server.post("webhooks/alertmanager", incident.alert, token=token)["case"])
    assert (case["diagnosis"]["component"], case["proposal"]["action"]) == ("tickets", "k8s.rollout_undo")
    objects = server.get(f"cases/{case['id']}/evidence/e1", token=token)["data"]["objects"]
    assert {one["metadata"].get("namespace") for one in objects} == {namespace}

    proposal = f"proposals/{case['proposal']['token']}"
    server.post(f"{proposal}/approve", token=outsider, code=404)
    assert server.get("proposals", token=outsider)["items"] == []
    assert server.post(f"{proposal}/dry-run", token=token)["result"]
    assert not incident.healthy()

    page = stack.enter_context(browser_page())
    page.goto(f"{server.url}/login?token={token}")
    page.get_by_role("link", name="fix proposed").click()
    expect(page.get_by_role("heading", name="Proposed fix")).to_be_visible()
    looks_right(page, "proposal")
    page.get_by_role("button", name="Approve and apply").click()
    expect(page.get_by_role("heading", name="Recovered", exact=True)).to_be_visible()
    looks_right(page, "recovered")
    assert incident.healthy()
    assert "already used" in server.post(f"{proposal}/approve", code=403)["detail"]


def test_twenty_approvals_through_two_servers_execute_once(lab, served, stack, database_url):
    incident = missing_image(lab, stack)
    servers = [served(incident.config | {"remedy": {"verify": VERIFY}}, *flags) for flags in ((), ["--no-worker"])]
    case = servers[0].post("cases", {"alert": incident.alert, "wait": True})
    proposal, before = f"proposals/{case['proposal']['token']}", incident.state()
    with ThreadPoolExecutor(20) as pool:
        statuses = list(
            pool.map(lambda n: servers[n % 2].request("POST", f"{proposal}/approve").status_code, range(20))
        )
    assert sorted(statuses) == [200] + [403] * 19
    assert servers[1].get(f"{proposal}?wait=100")["verdict"]["outcome"] == "recovered"
    assert incident.state()["tickets"] == before["tickets"] + 1
    assert len(servers[0].get("audit?action=proposal.started")["items"]) == 1

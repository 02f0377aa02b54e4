import threading
import time

import pytest
from playwright.sync_api import expect

from lab.servers import free_port, wait_for
from lab.shop import Shop
from tests.conftest import require
from tests.support.browser import browser_page, press
from tests.support.models import agree
from tests.support.served import TOKEN
from tests.support.story import follow_citations
from tests.test_lab import HEALTHY_SECONDS

pytestmark = pytest.mark.servers


def test_a_fault_goes_through_a_real_alertmanager_to_a_page_a_fix_and_its_verdict(served, scripted, stack, tmp_path):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    port = free_port()

    class Wired(Shop):
        def _listen(self):
            return f"http://alertmanager:{TOKEN}@127.0.0.1:{port}/api/v1/webhooks/alertmanager"

    shop = stack.enter_context(Wired(tmp_path / "shop"))
    healthy_until = time.monotonic() + HEALTHY_SECONDS
    reset = {
        "description": "Resets the pool.",
        "http": {"url": f"http://127.0.0.1:{shop.ports['inventory']}/fault/none"},
    }
    config = {"actions": {"pool.reset": reset}, "remedy": {"verify": {"wait": 1, "interval": 1}}}
    checked = threading.Event()  # the model only names the fix, once triage's own facts have been followed
    model = scripted(lambda seen: checked.wait(300) and agree(seen, action={"name": "pool.reset"}))
    server = served(shop.config | config, *model.flags, port=port)
    server.sign_in(page := stack.enter_context(browser_page()))
    time.sleep(max(healthy_until - time.monotonic(), 0))
    shop.inject("inventory", "errors")

    def alerted():
        return [one for one in server.get("cases")["items"] if "Error" in one["title"]]

    case = wait_for(alerted, "the alert", 120)[-1]["id"]
    page.goto(f"{server.url}/cases/{case}")
    expect(page.get_by_role("heading", level=1)).to_have_text("inventory: an exhausted connection pool")
    found = follow_citations(page, "lab")
    assert {kind for kind, _, _ in found} >= {"map", "timeline", "impact", "fact"}
    assert any(shape == "timed" and "cannot write to the ledger" in text for _, shape, text in found)
    assert any(shape == "waterfall" and text.startswith("inventory") for _, shape, text in found)
    assert any(shape == "chart" and 'service="inventory"' in text for _, shape, text in found)

    checked.set()
    press(page, "Approve and apply")
    expect(page.locator(".happenings .recovery").first).to_be_visible()
    expect(page.get_by_role("heading", name="Recovered")).to_be_visible()
    assert "recovery" in {kind for kind, _, _ in follow_citations(page, "lab-recovered", phone=False)}
    wait_for(lambda: server.get(f"cases/{case}")["resolved"], "the resolution", 120)

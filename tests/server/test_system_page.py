"""The system's page, and the first page of a server that has nothing yet."""

import threading

from playwright.sync_api import expect

from tests.support.browser import browser_page, looks_right, press
from tests.support.models import call


def test_an_empty_server_says_what_to_connect_and_its_errors_keep_the_navigation(served, stack):
    server, page = served({}, "--no-worker"), stack.enter_context(browser_page())
    server.sign_in(page)
    expect(page.get_by_role("heading", name="Nothing is connected")).to_be_visible()
    missing = ["Metrics", "Alerts", "Kubernetes", "Logs", "Traces", "Code", "A model", "Notifications"]
    expect(page.locator(".setup h3")).to_have_text(missing)
    expect(page.locator(".setup").nth(1)).to_contain_text(f"{server.url}/api/v1/webhooks/alertmanager")
    press(page, "Skip to the content", "link")
    expect(page.locator("main")).to_be_focused()
    looks_right(page, "unconnected")
    press(page, "System", "link")
    expect(page.locator("#server-workers")).to_contain_text("none is running, so cases wait")
    expect(page.locator("#server-workers code")).to_have_text("rootcall worker")
    expect(page.locator("#summary")).to_contain_text("Not working: workers.")
    press(page, "Halt all actions")
    expect(page.locator("#actions")).to_contain_text("admin halted them")
    assert server.get("halt") == {"halted_by": "admin"}
    looks_right(page, "system-unconnected")

    for path in ("/nowhere", "/cases/nonesuch", "/api/v1/cases/nonesuch/export"):
        assert page.goto(server.url + path).status == 404
        expect(page.get_by_role("navigation").get_by_role("link", name="System")).to_be_visible()
    looks_right(page, "not-found")


def test_the_page_has_the_map_the_coverage_and_each_connection_while_one_hangs(served, shop, serve, scripted, stack):
    released, secret = threading.Event(), "a-token-that-must-stay-hidden"
    stack.callback(released.set)
    slow = serve(lambda _: released.wait(120) and (401, {"message": f"{secret} is wrong"}))
    shop["packs"]["confluence"] = {"url": slow.url, "token": secret, "spaces": ["OPS"]}
    model = scripted(call("status", service="api"), "up")
    server = served(shop | {"topology": {"payment": ["ledger-db"]}}, *model.flags)
    page = stack.enter_context(browser_page())
    server.sign_in(page, path="/system")
    expect(page.locator("#pack-confluence .tag")).to_have_text("checking", use_inner_text=True)
    expect(page.locator("#pack-bundle .tag")).to_have_text("ok", use_inner_text=True)
    expect(page.locator("#pack-probes .tag")).to_have_text("not tried", use_inner_text=True)
    expect(page.locator("#coverage")).to_contain_text("ledger-db, called by payment, has no metrics or logs")
    expect(page.locator("#map .node:visible b")).to_have_count(6)
    press(page, "ledger-db", "link")
    expect(page.locator("#map .node:visible b")).to_have_text(["payment", "ledger-db"])
    press(page, "Show them all", "link")
    released.set()
    assert not model.seen
    press(page, "Try it")
    expect(page.locator("[id^=model-]")).to_contain_text("called a tool and took its result")
    expect(page.locator("#summary")).to_contain_text("Not working: confluence.")
    page.locator("#relations summary").press("Enter")
    expect(page.locator("#relations tr", has_text="ledger-db")).to_contain_text("configured in 'topology'")
    assert secret not in page.content()
    assert "Notifications" in page.locator(".setup h3").all_inner_texts()
    assert "A model" not in page.locator(".setup h3").all_inner_texts()
    looks_right(page, "system")
    assert server.get("cases?kind=call")["items"] == []

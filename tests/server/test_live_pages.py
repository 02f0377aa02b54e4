"""What pages say while things change under them: answers that arrive or are stopped, and a server that goes away."""

import threading
import time

from playwright.sync_api import expect

from rootcall.core.times import HOUR, clock, parse_time
from tests.support.browser import browser_page, looks_right, press

ANSWER = """**Only payment** slowed by itself, at 03:00 [e1], whatever [e999] says.

| Service | Role |
|---|--:|
| payment | cause |
| checkout | waits for it |

1. Check `payment`'s database.
2. Ignore [this](https://example.test/) and <img src=x onerror="document.title='owned'">."""


def test_an_answer_can_be_stopped_and_the_next_is_markdown_that_links_only_evidence(served, shop, scripted, stack):
    asked, released = threading.Event(), threading.Event()
    model = scripted(lambda _: (asked.set(), released.wait(120)) and "Too late.", ANSWER)
    stack.callback(released.set)
    server, page = served(shop, *model.flags), stack.enter_context(browser_page(timezone_id="Europe/Paris"))
    case = server.post("cases", {"text": "frontend is slow", "no_model": True, "wait": True})["id"]
    first, second, third = (server.post(f"cases/{case}/chat", {"question": text}) for text in ("Why?", "Who?", "What?"))
    assert asked.wait(60)
    assert server.post(f"cases/{case}/chat/{third['id']}/cancel")["answer"]["incomplete"] == "admin stopped it"
    server.post(f"cases/{case}/chat/{first['id']}/cancel", token=server.token("val", "viewer"), code=403)
    server.post(f"cases/{case}/chat/nonesuch/cancel", code=404)

    server.sign_in(page, path=f"/cases/{case}")
    expect(page.locator(".exchange [role=status]")).to_have_text(
        ["Looking into it", "Waiting for the question before it"]
    )
    looks_right(page, "asking")
    press(page, "Stop")
    expect(page.locator(".exchange").first).to_contain_text("admin stopped it")
    expect(page.locator(".said strong")).to_have_text("Only payment")
    expect(page.locator(".said td")).to_have_count(4)
    expect(page.locator(".said a")).to_have_text(["e1"])
    expect(page.locator(".said")).to_contain_text("[this](https://example.test/) and <img src=x")
    expect(page.locator(".exchange .warning")).to_contain_text("e999")
    expect(page.get_by_text("The model's times are in UTC.")).to_be_visible()
    looks_right(page, "answer")
    assert server.post(f"cases/{case}/chat/{second['id']}/cancel")["answer"]["text"] == ANSWER
    assert (server.get(f"cases/{case}")["status"], len(model.seen)) == ("done", 2)


def test_the_board_names_what_is_at_fault_and_no_page_looks_current_without_its_server(served, serve, stack):
    def prometheus(request):
        depth = "500" if "queue_depth" in f"{request.path}{request.body}" else "1"
        series = {"metric": {"service": "mailer"}, "value": [time.time(), depth]}
        found = {"resultType": "vector", "result": [series]} if request.route.endswith("/query") else None
        return 200, {"status": "success", "data": found}

    watch = {"disks": [{"name": "used", "query": "disk_used", "warning": 90}]}
    watch["queues"] = [{"name": "depth", "query": "queue_depth", "warning": 100}]
    server = served(
        {
            "packs": {"prometheus": {"url": serve(prometheus).url, "watch": watch, "discover": False}},
            "watch": {"interval": 0.5, "gather": 0.1},
            "watchers": [*watch],
            "schedules": {"morning": {"cron": "0 8 1 7 *", "timezone": "Europe/Berlin"}},
        }
    )
    page = stack.enter_context(browser_page(timezone_id="Asia/Tokyo"))
    server.sign_in(page, path="/watch")
    cards = page.locator(".watcher h2")
    expect(cards).to_have_text(["mailer warning", "disks healthy"], use_inner_text=True)
    expect(page.locator(".schedule dd")).to_contain_text("1 Jul, 08:00 CEST")
    expect(page.locator(".schedule dd p")).to_have_text("1 Jul, 15:00 GMT+9")
    expect(page.locator("footer")).to_contain_text("Times are in Asia/Tokyo")  # an offset holds for one season only
    expect(page.get_by_role("link", name="its case")).to_be_visible()
    looks_right(page, "watch")
    press(page, "Show UTC")
    expect(page.locator(".schedule dd p")).to_have_text("1 Jul, 06:00 UTC")
    press(page, "Show my own zone")

    case_page = page.context.new_page()
    case_page.goto(server.url + page.get_by_role("link", name="its case").get_attribute("href"))
    expect(case_page.locator("#no-questions")).to_contain_text("Questions need a model, and this server has none.")
    server.kill()
    for lost in (case_page, page):
        expect(lost.locator("#lost")).to_contain_text("The server cannot be reached.")
        expect(lost.locator("#lost")).to_be_visible()
        assert lost.title().startswith("Out of date: ")
    heard = page.locator("#lost time")
    expect(heard).to_contain_text(clock(parse_time(heard.get_attribute("datetime")) + 9 * HOUR))
    expect(cards).to_have_text(["mailer was warning", "disks was healthy"], use_inner_text=True)
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("main")).not_to_contain_text("just now")
    looks_right(page, "watch-lost")
    server.start()
    for found in (case_page, page):
        expect(found.locator("#lost")).to_be_hidden()
    assert page.title() == "Watch · rootcall"

    page.clock.install()
    page.reload()
    page.route("**/watch", lambda route: route.fulfill(status=200, body="<h1>Sign in to the proxy</h1>"))
    page.evaluate("refresh(); null")
    expect(page.locator("#lost b")).to_have_text("Something other than rootcall answered (HTTP 200).")
    page.route("**/watch", lambda route: None)
    page.clock.run_for(15_000)
    expect(page.locator("#lost b")).to_have_text("The server is not answering.")

import threading

from playwright.sync_api import expect

from tests.support.browser import browser_page, looks_right
from tests.support.models import agree, call
from tests.support.served import TOKEN, webhook

HOSTILE = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"


def test_a_case_fills_in_live_and_can_be_approved_followed_up_and_judged(served, shop, scripted, stack, tmp_path):
    page = stack.enter_context(browser_page())
    seen_triage = threading.Event()
    hypotheses = ["A slow query in payment's database may be holding its threads.", HOSTILE]
    model = scripted(
        lambda _: seen_triage.wait(120) and call("poke", target="payment"),
        lambda seen: agree(
            seen, summary="payment answers in 420 ms, and its callers wait for it.", hypotheses=hypotheses
        ),
        f"Only payment slowed by itself [e1]. {HOSTILE}",
    )
    server = served(shop, *model.flags)
    page.goto(server.url)
    looks_right(page, "login")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("No cases yet")).to_be_visible()
    looks_right(page, "empty")

    server.post("cases", {"alert": webhook(HOSTILE, service="cart"), "no_model": True})
    server.alert("FrontendLatencyHigh", service="frontend", namespace="shop", members=3)
    page.get_by_role("link", name="FrontendLatencyHigh").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("payment: slow responses")
    expect(page.get_by_text("Triage, with no model")).to_be_visible()
    expect(page.locator(".across :is(.cause, .affected) b")).to_have_text(["payment", "checkout", "frontend"])
    expect(page.locator("svg .onset").first).to_be_attached()

    seen_triage.set()
    expect(page.locator(".waiting pre")).to_have_text("poke(target='payment')")
    looks_right(page, "waiting")
    page.get_by_role("button", name="Run it").click()
    expect(page.locator(".guess")).to_contain_text(HOSTILE)
    assert (tmp_path / "poked").read_text() == "payment\n"
    page.get_by_label("Ask about this case").fill("Is checkout at fault too?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator(".said")).to_contain_text(HOSTILE)
    looks_right(page, "case")
    page.get_by_role("button", name="Right").click()
    expect(page.get_by_text("admin says that this was right")).to_be_visible()

    page.locator(".fact .cite").first.click()
    expect(page.locator("#quoted .chart")).to_be_visible()  # the model quoted triage, whose evidence is a series
    looks_right(page, "evidence")

    page.goto(server.url)
    expect(page.locator(".rows li")).to_have_count(2)
    expect(page.locator(".rows")).to_contain_text(HOSTILE)
    looks_right(page, "cases")
    page.get_by_label("Search").fill("latencyhigh")
    page.keyboard.press("Enter")
    expect(page.locator(".rows li")).to_have_count(1)
    page.get_by_label("Any outcome").select_option("no_incident")
    expect(page.get_by_text("No case matches")).to_be_visible()
    assert page.title() == "Cases · rootcall"
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

import io
import time
import zipfile
from contextlib import closing

import pytest
from playwright.sync_api import expect

from rootcall.app.wiring import open_store
from tests.support.browser import browser_page, looks_right, press
from tests.support.models import agree
from tests.support.reviews import Cases, diagnosis
from tests.support.served import TOKEN, webhook

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def cases(stack):
    return Cases(stack.enter_context(closing(open_store())))


def signed_in(stack, server, **options):
    page = stack.enter_context(browser_page(**options))
    page.goto(f"{server.url}/login?token={TOKEN}")
    return page


def test_a_correction_is_given_edited_and_never_replaced_in_silence(served, shop, stack):
    server = served(shop)
    case = server.post("cases", {"alert": webhook("HighLatency", service="frontend"), "wait": True})["id"]
    page, bo = signed_in(stack, server), server.token("bo", "operator")
    page.goto(f"{server.url}/cases/{case}")
    card, component = page.locator("#review"), page.get_by_label("What was really at fault")
    looks_right(page, "review-form")

    component.press("Enter")  # with nothing typed, this says nothing
    component.fill("Payment")
    component.press("Enter")
    expect(card).to_contain_text("That is what rootcall said.")
    assert server.get(f"cases/{case}")["feedback"] is None
    component.fill("ledger")
    page.get_by_label("Its cause").fill("waits for a lock")
    page.get_by_label("Note").fill("The nightly batch job held it. Killing that cured it.")
    server.post(f"cases/{case}/feedback", {"right": True, "note": HOSTILE}, token=bo)
    expect(card).to_contain_text(HOSTILE)
    component.press("Enter")
    expect(card).to_contain_text("Nothing was stored, since in the meantime bo confirmed the diagnosis.")
    expect(component).to_have_value("ledger")
    looks_right(page, "review-conflict")
    page.keyboard.press("Enter")
    expect(card).to_contain_text("admin says that this was wrong; it was ledger: waits for a lock.")
    expect(component).to_be_hidden()
    said = server.get(f"cases/{case}")["feedback"]
    assert (said["cause"], [one["who"] for one in said["earlier"]]) == ("lock_contention", ["bo"])

    press(page, "Edit", "link")  # beside the correction, at the top of the page
    expect(component).to_be_focused()
    component.fill("ledger-db")
    press(page, "Save correction")
    expect(card).to_contain_text("it was ledger-db: waits for a lock.")
    card.get_by_text("Edit").click()
    card.get_by_text("2 earlier reviews").click()
    page.get_by_role("button", name="It was right").dblclick()
    expect(card).to_contain_text("This takes back admin's correction")
    looks_right(page, "review-edit")
    assert server.get(f"cases/{case}")["feedback"]["number"] == 3
    press(page, "It was right")
    expect(card.locator("p").first).to_contain_text("admin says that this was right")
    said = server.get(f"cases/{case}")["feedback"]
    assert (said["component"], said["note"], said["earlier"][-1]["component"]) == (None, "", "ledger-db")

    server.post(f"cases/{case}/feedback", {"right": False, "replaces": 3}, code=409)
    page.goto(f"{server.url}/accuracy")
    expect(page.get_by_text("That is too few to say")).to_be_visible()
    looks_right(page, "accuracy-few")
    with page.expect_download() as download:
        press(page, "Download the cases", "link")
    assert "reviewed-cases/labels.csv" in zipfile.ZipFile(download.value.path()).namelist()


def test_a_correction_reaches_the_cases_that_its_case_spoke_for(served, shop, scripted):
    model = scripted(agree, "It was the ledger.")
    server = served(shop, *model.flags)
    leader, follower = (server.finished(server.alert(name, service="frontend")) for name in ("A", "B"))
    server.post(f"cases/{leader['id']}/feedback", {"right": False, "component": "ledger"})
    assert "admin corrected it to ledger." in server.request("GET", follower["url"], code=200).text
    server.post(f"cases/{follower['id']}/chat", {"question": "What broke?", "wait": 60}, code=200)
    assert "Answer from their correction" in model.seen[-1].all


def test_filters_are_shown_and_cleared_and_back_restores_them(served, cases, stack):
    midnight = 1_772_323_200  # 1 March 2026, in UTC
    unsure, quiet = diagnosis(outcome="inconclusive"), diagnosis(outcome="no_incident")
    cases.add(unsure, title="QueueLong", labels={"service": "mailer", "namespace": "shop"}, created=midnight - 60)
    cases.add(unsure, kind="question", title="Why are refunds slow?", created=midnight - 86400)
    cases.judge(cases.add(quiet, title="ProbeFailed", labels={"service": "catalog"}), True)
    note = {"description": "The volume of the nightly batch is 97% full."}
    cases.add(diagnosis("orders-db", "disk_pressure"), title="DiskFilling", annotations=note, count=3)
    wrong = cases.add(labels={"service": "frontend", "namespace": "shop"})
    cases.judge(wrong, component="ledger", cause="lock contention", note="The nightly batch job held it.")
    server = served()
    page = signed_in(stack, server, timezone_id="Europe/Berlin")
    titles, chips = page.locator(".rows b"), page.locator(".chips b")
    expect(titles).to_have_text(
        [
            "ledger: waits for a lock",
            "orders-db: a full or busy disk",
            "No incident: catalog",
            "Inconclusive: mailer",
            "Inconclusive: Why are refunds slow?",
        ]
    )
    looks_right(page, "list")

    search, outcome = page.get_by_label("Search"), page.get_by_label("Any outcome")
    search.fill("batch")
    search.press("Enter")
    expect(page.locator(".rows mark")).to_have_text(["batch", "batch"])
    outcome.press("ArrowDown")
    expect(chips).to_have_text(["batch", "Cause found"])
    looks_right(page, "list-search")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_text("No case matches")).to_be_visible()
    page.go_back()
    expect(outcome).to_have_value("cause_found")
    press(page, "ledger", "link")
    expect(page.locator("#review")).to_be_visible()
    page.go_back()
    expect(search).to_have_value("batch")
    expect(outcome).to_have_value("cause_found")
    page.go_back()
    page.go_back()
    expect(titles).to_have_count(5)
    expect(search).to_have_value("")
    expect(outcome).to_have_value("")

    page.get_by_label("From").fill("2026-03-01")
    page.get_by_label("To", exact=True).fill("2026-03-01")
    expect(titles).to_have_text(["Inconclusive: mailer"])  # 23:59 UTC the day before
    expect(chips).to_have_text(["1 Mar 2026 (Europe/Berlin)"] * 2)

    page.goto(f"{server.url}/?namespace=shop&status={HOSTILE}")
    expect(page.locator(".chips .ignored")).to_contain_text(f"{HOSTILE} is not one of the choices, and is ignored")
    expect(titles).to_have_count(2)
    press(page, "Namespace: shop", "link")
    expect(titles).to_have_count(5)
    assert [one["id"] for one in server.get("cases?review=corrected&since=now-1h&until=now%2B1h")["items"]] == [wrong]

    page.goto(f"{server.url}/accuracy?days=30")
    for number in range(90):
        found = diagnosis(confidence=(0.95, 0.92, 0.85, 0.7, 0.95, 0.85, 0.7, 0.95, 0.55)[number % 9])
        case = cases.add(found, labels={"service": "frontend"}, created=time.time() - 40_000 * number - 3600)
        if number < 55:
            mistakes = {3: {"component": "cart"}, 7: {"cause": "CPU saturation"}}
            cases.judge(case, **mistakes.get(number % 12, {"right": True}))
    press(page, "All time", "link")
    expect(page.get_by_role("heading", name="Right in 47 of 57 reviewed answers")).to_be_visible()
    expect(page.get_by_text("36 of 93 answers have no review")).to_be_visible()
    looks_right(page, "accuracy")


def test_a_confined_reader_counts_and_downloads_only_what_is_theirs(served, shop):
    server = served(shop)
    own, empty = server.token("ana", "operator", "shop"), server.token("bo", "viewer", "nowhere")
    opened = [
        server.post("cases", {"text": "slow", "namespace": namespace, "wait": True}, token=token)["id"]
        for namespace, token in (("shop", own), ("shop", TOKEN), ("bank", TOKEN))
    ]
    for case in opened:
        server.post(f"cases/{case}/feedback", {"right": False, "component": "cart"})
    assert [len(server.get("cases?q=cart&review=corrected", token=one)["items"]) for one in (own, TOKEN)] == [2, 3]
    counted = [server.get("accuracy", token=token) for token in (TOKEN, own, empty)]
    assert [one["answers"] + one["inconclusive"] for one in counted] == [3, 2, 0]
    zipped = zipfile.ZipFile(io.BytesIO(server.request("GET", "accuracy/export", token=own, code=200).content))
    assert [case for case in opened if case in str(zipped.namelist())] == opened[:1]
    assert zipped.read("reviewed-cases/left-out.txt").decode().startswith(f"{opened[1]}: it may hold evidence")
    assert "Download" not in server.request("GET", "/accuracy", token=empty, code=200).text

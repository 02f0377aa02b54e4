"""A fix followed on its case's page, in a real browser."""

import pytest
from playwright.sync_api import expect

from rootcall.core.times import HOUR, clock, parse_time
from tests.support import pool
from tests.support.browser import browser_page, looks_right, press


def test_a_fix_is_tried_halted_proposed_again_verified_and_undone_by_keyboard(served, stack, tmp_path):
    size, verify = tmp_path / "size", {"wait": 0, "interval": 0.1, "timeout": 0.1}
    server = served(pool.configured(size) | {"remedy": {"verify": verify}})
    page = stack.enter_context(browser_page(timezone_id="Asia/Kolkata"))
    case = server.finished(server.alert("CheckoutSlow", service="checkout", namespace="shop"))["id"]
    server.sign_in(page, path=f"/cases/{case}")
    press(page, "Dry run")
    expect(page.locator(".proposal output")).to_have_text("The pool would accept <b>it</b>.")
    looks_right(page, "fix-proposed")

    server.post("halt")
    page.evaluate("refresh()")
    expect(page.get_by_text("admin has halted all actions.")).to_be_visible()
    expect(page.get_by_role("button", name="Approve and apply")).to_be_disabled()
    expect(page.get_by_role("button", name="Dry run")).to_be_focused()
    expect(page.locator(".proposal output")).to_contain_text("would accept")
    looks_right(page, "fix-halted")
    press(page, "Reject")
    expect(page.get_by_text("It cannot be proposed again")).to_be_visible()
    press(page, "Lift the halt")
    press(page, "Propose again")
    expect(page.get_by_text("1 earlier proposal, which never ran")).to_be_visible()
    assert size.read_text() == "10"

    press(page, "Approve and apply")
    state = server.when(case, lambda found: (found["proposals"][1]["verification"] or {}).get("latest"))["proposals"][1]
    page.evaluate("refresh()")
    expect(page.locator(".verifying")).to_contain_text("good No request is waiting for a connection.")
    expect(page.locator(".verifying")).to_contain_text("1 of 3 good readings in a row")
    deadline = parse_time(state["verification"]["deadline"])
    assert deadline == pytest.approx(parse_time(state["started"]) + 0.1, abs=0.001)
    expect(page.locator(".verifying")).to_contain_text(f"{clock(deadline + 5.5 * HOUR)} GMT+5:30")
    looks_right(page, "fix-verifying")
    size.with_name("relapse").touch()

    expect(page.locator(".proposal h2")).to_have_text(["Fix applied", "Proposed undo needs approval"])
    expect(page.locator(".fix .verdict h3")).to_have_text("Not recovered")
    looks_right(page, "fix-undo")
    for form in ("markdown", "html"):
        exported = server.request("GET", f"cases/{case}/export?format={form}", code=200).text
        assert all(said in exported for said in ("10 to 50", "admin approved the fix.", "Proposed undo, not run"))
    assert size.read_text() == "50"
    press(page, "Approve the undo")
    expect(page.locator(".proposal h2")).to_have_text(["Fix undone", "Undo applied"])
    assert size.read_text() == "10"
    assert [proposal["status"] for proposal in server.get(f"cases/{case}")["proposals"]] == [
        "rejected",
        "applied",
        "applied",
    ]
    assert "admin approved pool.resize on Service shop/checkout (the undo)." in str(server.events(case))
    looks_right(page, "fix-undone")

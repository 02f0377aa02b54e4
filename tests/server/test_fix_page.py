"""A fix followed on its case's page, in a real browser."""

import pytest
from playwright.sync_api import expect

from rootcall.core.times import HOUR, clock, parse_time
from tests.support.browser import browser_page, looks_right, press

PLUGIN = '''
import json
from pathlib import Path

from rootcall.core.values import Strict
from rootcall.plugin import *

STATE = Path(__file__).with_suffix(".json")


def state():
    return json.loads(STATE.read_text())


def pools() -> str:
    """Reads the pool."""
    return f"checkout has 40 requests waiting for its pool of {state()['size']} connections"


class Size(Strict):
    size: int


class Resize(Action[Size]):
    name, description, parameters = "pool.resize", "Resize the pool.", Size

    async def plan(self, parameters):
        was = state()["size"]
        return Plan(
            targets=(POOL,),
            preview=f"Resize checkout's connection pool from {was} to {parameters.size}.",
            details=(f"pool.size: {was} -> {parameters.size}",),
            connection="the shop",
            success="No request waits for a connection.",
            undo=ActionCall(name=self.name, parameters={"size": was}),
            pinned={"size": was},
        )

    async def dry_run(self, order):
        return "The pool would accept <b>it</b>."

    async def execute(self, order):
        (fresh := STATE.with_suffix(".new")).write_text(json.dumps({"size": order.parameters.size}))
        fresh.replace(STATE)
        return f"Resized the pool to {order.parameters.size}."

    async def took_effect(self, order):
        return state()["size"] == order.parameters.size

    async def sample(self, order):
        return Sample(False, "40 requests are waiting for a connection.")


POOL = Subject(kind="Service", namespace="shop", name="checkout")


async def feed(scope, read):
    seen = await read("pools")
    fact = Fact(text=seen.data, citations=(Citation(evidence=seen.id, quote=seen.data),))
    remedy = ActionCall(name="pool.resize", parameters={"size": 50})
    finding = Finding(subject=POOL, severity=Severity.CRITICAL, observation=fact, cause="capacity", remedy=remedy)
    return Telemetry(findings=(finding,), checked=("checkout",), subjects={"checkout": POOL})


def load(settings):
    return Pack(name="pool", tools=[tool(pools)], feed=feed, actions=[Resize()])
'''


@pytest.fixture
def pool(tmp_path):
    """A configuration with a fix on offer that does not help."""
    (tmp_path / "pool.json").write_text('{"size": 10}')
    (plugin := tmp_path / "pool.py").write_text(PLUGIN)
    return {"plugins": [str(plugin)], "remedy": {"verify": {"wait": 0, "interval": 0.5, "timeout": 5}}}


def test_a_fix_is_tried_halted_proposed_again_verified_and_undone_by_keyboard(served, pool, stack, tmp_path):
    server, page = served(pool), stack.enter_context(browser_page(timezone_id="Asia/Kolkata"))
    case = server.finished(server.alert("CheckoutSlow", service="checkout", namespace="shop"))["id"]
    server.sign_in(page, path=f"/cases/{case}")
    press(page, "Dry run")
    expect(page.locator("output")).to_have_text("The pool would accept <b>it</b>.")
    looks_right(page, "fix-proposed")

    server.post("halt")
    page.evaluate("refresh()")
    expect(page.get_by_text("admin has halted all actions.")).to_be_visible()
    expect(page.get_by_role("button", name="Approve and apply")).to_be_disabled()
    expect(page.get_by_role("button", name="Dry run")).to_be_focused()
    expect(page.locator("output")).to_contain_text("would accept")
    looks_right(page, "fix-halted")
    press(page, "Reject")
    expect(page.get_by_text("It cannot be proposed again")).to_be_visible()
    press(page, "Lift the halt")
    press(page, "Propose again")
    expect(page.get_by_text("1 earlier proposal, which never ran")).to_be_visible()
    assert (tmp_path / "pool.json").read_text() == '{"size": 10}'

    press(page, "Approve and apply")
    state = server.when(case, lambda found: (found["proposals"][1]["verification"] or {}).get("latest"))["proposals"][1]
    page.evaluate("refresh()")
    expect(page.locator(".verifying")).to_contain_text("not yet 40 requests are waiting for a connection.")
    expect(page.locator(".verifying")).to_contain_text("0 of 3 good readings in a row")
    deadline = parse_time(state["verification"]["deadline"])
    assert deadline == pytest.approx(parse_time(state["started"]) + 5)
    expect(page.locator(".verifying")).to_contain_text(f"{clock(deadline + 5.5 * HOUR)} GMT+5:30")
    looks_right(page, "fix-verifying")

    expect(page.locator(".proposal h2")).to_have_text(["Fix applied", "Proposed undo needs approval"])
    expect(page.locator(".fix .verdict h3")).to_have_text("Not recovered")
    looks_right(page, "fix-undo")
    press(page, "Approve the undo")
    expect(page.locator(".proposal h2")).to_have_text(["Fix undone", "Undo applied"])
    assert (tmp_path / "pool.json").read_text() == '{"size": 10}'
    assert [proposal["status"] for proposal in server.get(f"cases/{case}")["proposals"]] == [
        "rejected",
        "applied",
        "applied",
    ]
    assert "admin approved pool.resize on Service shop/checkout (the undo)." in str(server.events(case))
    looks_right(page, "fix-undone")

import asyncio
import threading

import pytest

from rootcall.app.intake import open_case
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.runtime import Runtime
from rootcall.cases.steps import investigate
from rootcall.core.evidence import Actor
from rootcall.gateway import GatewaySettings, RedactionSettings, Redactor, Toolbox
from rootcall.gateway.digest import digest
from rootcall.plugin import LogLine, Logs, Pack, Policy, tool
from rootcall.store import Store

pytestmark = pytest.mark.anyio


async def test_calls_to_one_backend_are_capped_across_cases():
    running, most = set(), []

    async def read(number: int):
        running.add(number)
        most.append(len(running))
        await asyncio.sleep(0.01)
        running.remove(number)
        return number

    async with open_runtime(Options(tools=[read], config={"tools": {"concurrency": 2}})) as runtime:
        gateways = [open_case(runtime).gateway for _ in range(2)]
        results = await asyncio.gather(*(gateways[n % 2].call("read", {"number": n}, Actor.MODEL) for n in range(8)))
    assert max(most) == 2
    assert [(one.id, one.data) for one in results[::2]] == [("e1", 0), ("e2", 2), ("e3", 4), ("e4", 6)]


async def test_a_blocking_tool_that_hangs_meets_the_deadline():
    release = threading.Event()

    def hang():
        release.wait(60)

    async with open_runtime(Options(tools=[hang], config={"tools": {"deadline": "50ms"}})) as runtime:
        evidence = await open_case(runtime).gateway.call("hang", {}, Actor.MODEL)
    release.set()
    assert evidence.status == "error"
    assert "did not finish within" in evidence.digest


@pytest.mark.parametrize(
    ("policy", "answer", "actor", "status"),
    [
        (Policy.ASK, True, Actor.MODEL, "ok"),
        (Policy.ASK, False, Actor.MODEL, "denied"),
        (Policy.ASK, False, Actor.PERSON, "ok"),
        (Policy.DENY, True, Actor.PERSON, "denied"),
    ],
)
async def test_policy_decides_before_anything_runs(policy, answer, actor, status):
    ran = []

    def probe(target: str):
        ran.append(target)
        return "done"

    async def approver(call):
        assert call == "probe(target='db')"
        return answer

    async with open_runtime(Options(tools=[tool(probe, policy=policy)], approver=approver)) as runtime:
        assert (await open_case(runtime).gateway.call("probe", {"target": "db"}, actor)).status == status
    assert ran == ["db"] * (status == "ok")


async def test_a_bug_of_ours_raises_after_the_case_is_saved(monkeypatch):
    monkeypatch.setattr("rootcall.cases.gathering.triage", lambda inputs: 1 / 0)
    store, redactor = Store(None), Redactor(b"", RedactionSettings())
    runtime = Runtime(store=store, packs=[Pack(name="x")], toolbox=Toolbox(GatewaySettings()), redactor=redactor)
    with pytest.raises(ZeroDivisionError):
        await investigate(open_case(runtime, text="why?"))
    assert store.case("last").status == "failed"


async def test_one_fatal_line_shows_after_500_others_with_counts_and_the_time_covered():
    lines = [LogLine(n, "cart", f"INFO loading plugin {chr(97 + n % 26) * 3} as {n}") for n in range(500)]
    shown = digest(Logs([*lines, LogLine(500, "cart", "FATAL cannot bind port 80")])).splitlines()
    assert shown[0] == "501 lines from cart, 00:00:00 to 00:08:20, in 27 patterns:"
    assert shown[1].endswith("FATAL cannot bind port 80")
    assert shown[2].startswith("20x")
    assert "15 more patterns" in shown[-1]

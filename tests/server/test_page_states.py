"""States that are slow to reach for real, put straight into the store."""

import json
import re
import time
from html import unescape

import httpx2
import pytest

import rootcall
from rootcall.app.metrics import Metrics
from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.core.remedy import Progress, ProposalStatus, Verdict
from rootcall.server.application import application
from rootcall.server.dependencies import AppState
from rootcall.store import Store, StoreError
from rootcall.store.proposals import Checking, writing
from tests.support import pool
from tests.support.bundles import START
from tests.support.served import TOKEN

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """A client of a server in this process, with its `store` and a `report` whose fix is pending."""
    monkeypatch.setenv("ROOTCALL_TOKEN", TOKEN)
    config = pool.configured(tmp_path / "size")
    report = await rootcall.investigate_async(text="checkout is slow", config=config, no_model=True)
    async with open_service(Options(config=config)) as service:
        app = application(AppState(service), Metrics(service.store))
        transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "text/html"}
        async with httpx2.AsyncClient(transport=transport, base_url="http://rootcall", headers=headers) as client:
            client.store, client.report = service.store, report
            yield client


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


async def test_each_way_that_a_fix_can_stand_is_told_as_it_is(site):
    now, proposal = time.time(), site.report.proposal
    ran = {"decided_by": "(policy)", "decided": now - 900, "started": now - 900}

    def verdict(outcome, reason):
        about = {"proposal": proposal.id, "action": proposal.action, "target": proposal.target, "time": now}
        return {"result": reason, "verdict": Verdict(**about, outcome=outcome, reason=reason)}

    opened = Progress(stage="open", text="Pull request #7 is open.", url="https://git.example/7")
    good = Checking(due=now + 5, good=2, latest="None is waiting.", taken=now)
    bad = Checking(due=now + 5, latest="40 are waiting.", taken=now)
    states = [
        ("pending", {"expires": now - 1}, ["Fix expired", "Propose again"], ["Approve and apply", "Dry run"]),
        ("withdrawn", {"result": "the trouble has ended"}, ["It was withdrawn: the trouble has ended."], ["Approv"]),
        ("executing", ran, ["Fix running", "by policy"], ["Applied", "Propose again"]),
        (
            "waiting",
            ran | {"progress": opened, "follow_until": now + 9e4},
            ["#7 is open", "followed until"],
            ["Applied"],
        ),
        ("applied", ran | {"started": now}, ["None has been taken yet", "Deadline"], ["stalled"]),
        ("applied", ran | {"checking": good}, ["2 of 3 good readings", "good None is waiting."], ["Recovered"]),
        ("applied", ran | {"checking": bad}, ["0 of 3 good readings", "not yet 40 are waiting."], ["Not recovered"]),
        ("applied", ran, ["Verification has stalled"], ["Checking that it worked"]),
        ("refused", ran | verdict("not_recovered", "It had changed."), ["Nothing was changed"], ["Not recovered"]),
        ("failed", ran | verdict("not_recovered", "It stopped."), ["It failed It stopped."], ["Applied"]),
        ("unknown", ran | verdict("unknown", "It did not finish."), ["may or may not have taken effect"], ["Applied"]),
    ]
    with writing(site.store.database) as repository:
        entry = repository.by_id(proposal.id)
    for status, fields, said, unsaid in states:
        with writing(site.store.database) as repository:
            repository.save(entry.having(status=ProposalStatus(status), **fields), "test", status)
        page = (await site.get(f"/cases/{proposal.case}")).text
        card = words(re.search(r'<section id="proposal-.*?</section>', page, re.DOTALL)[0])
        assert [phrase for phrase in (*said, *unsaid) if phrase in card] == said, card


async def test_a_correction_warns_that_it_withdraws_the_fix_and_every_rendering_then_says_why(site):
    case = site.report.case
    assert "Wrong also withdraws the proposed fix." in (await site.get(f"/cases/{case}")).text
    await site.post(f"/api/v1/cases/{case}/feedback", json={"right": False, "component": "ledger"})
    page = (await site.get(f"/cases/{case}")).text
    assert "not for the correction" in page and "also withdraws" not in page
    exports = [(await site.get(f"/api/v1/cases/{case}/export?format={form}")).text for form in ("html", "markdown")]
    assert all("It was withdrawn: admin said that the diagnosis is wrong." in text for text in (page, *exports))


async def test_each_of_two_reloads_opens_at_its_own_line_in_the_file_that_was_given(site, tmp_path):
    def line(second, message):
        return json.dumps({"time": START + second, "service": "web", "message": message}) + "\n"

    lines = [line(second, "ERROR no upstream" if second > 0 else "INFO served") for second in range(-601, 200, 5)]
    lines += [line(second, "[notice] signal 1 (SIGHUP) received, reconfiguring") for second in (-60, -2)]
    (file := tmp_path / "edge.jsonl").write_text("".join(lines))
    report = await rootcall.investigate_async(bundle=file, no_model=True)
    page = (await site.get(f"/cases/{report.case}")).text
    addresses = re.findall(r'<li class="change">.*href="([^"]*)"', page)
    opened = [(await site.get(unescape(address))).text for address in addresses]
    assert [words(re.search(r'id="quoted">(.*?)</time>', text)[1]) for text in opened] == ["02:59:00", "02:59:58"]
    assert "From edge.jsonl" in words(opened[0]) and "logs.jsonl" not in words(opened[0]).partition("Its digest")[0]


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [(StoreError("db.internal is down"), 503, "The store is not available"), (KeyError("db.internal"), 500, "a bug")],
)
async def test_an_outage_or_a_bug_keeps_the_navigation_and_gives_nothing_away(site, monkeypatch, error, status, said):
    def fail(*_):
        raise error

    monkeypatch.setattr(Store, "find", fail)
    reply = await site.get(f"/cases/{site.report.case}")
    assert (reply.status_code, said in words(reply.text), "db.internal" in reply.text) == (status, True, False)
    assert 'href="/watch"' in reply.text and "Try again" in reply.text
    assert "default-src 'none'" in reply.headers["content-security-policy"]


async def test_a_question_that_was_asked_at_the_command_line_shows_its_answer(site, scripted):
    model = scripted("The pool is *too small*.")
    answer = await rootcall.ask_async("What is slow?", model="scripted", base_url=model.base_url)
    assert "The pool is <em>too small</em>." in (await site.get(f"/cases/{answer.case}")).text

import json
import time
from contextlib import closing
from pathlib import Path

import pytest

import rootcall
from lab.shop import Shop
from rootcall.app.wiring import open_store
from rootcall.cases import fixes, postmortem, retrieval, steps
from rootcall.core.advice import ADVICE
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError
from rootcall.core.evidence import Actor
from rootcall.plugin import AccessRole, Caller, Signal, SignalKind, Window
from rootcall.remedy import decisions
from tests.conftest import require
from tests.support.bundles import Incident
from tests.support.knowledge import Team
from tests.support.models import agree
from tests.support.valve import ADA, QUICK, Plant, investigated

pytestmark = pytest.mark.slow

ALERT = {"labels": {"alertname": "HighLatency", "service": "frontend"}, "startsAt": "2026-03-01T03:02:00Z"}


@pytest.fixture
def store(stack):
    return stack.enter_context(closing(open_store()))


def recalled(report):
    return [passage.case for passage in report.passages]


async def fixed(runtime):
    report = await investigated(runtime)
    await decisions.decide(runtime, report.proposal.token, ADA, approve=True)
    await fixes.execute(runtime, report.proposal.id)
    await fixes.verify(runtime, report.proposal.id)
    return report.case


@pytest.mark.anyio
async def test_a_recurrence_cites_the_case_whose_fix_worked_before_later_ones_that_had_none(database_url, store):
    first = await fixed(Plant().runtime(store))
    await investigated(Plant().runtime(store))
    (passage,) = (await investigated(Plant().runtime(store))).passages
    assert (passage.source, passage.case) == (f"case {first}", first)
    assert (
        "The diagnosis was inlet: a limit that was reached. The fix was valve.set: Turn inlet. It worked"
        in passage.text
    )


@pytest.mark.anyio
async def test_a_fix_that_failed_or_was_turned_down_is_told_as_such(store):
    runtime = Plant().runtime(store)
    await decisions.decide(runtime, (await investigated(runtime)).proposal.token, ADA, approve=False)
    await fixed(Plant(flows=[False] * 1000).runtime(store, verify=QUICK | {"timeout": 0.001}))
    failed, rejected = (await investigated(Plant().runtime(store))).passages
    assert "The fix was valve.set: On Valve plant/inlet. It did not work" in failed.text
    assert rejected.text.endswith("ada rejected valve.set on Valve plant/inlet.")


def test_a_correction_outranks_later_cases_that_repeat_the_mistake(bundle, database_url):
    team = Team()
    wrong = team.investigate(bundle, alert=ALERT).case
    team.investigate(bundle)
    team.judge(wrong, component="ledger", cause="lock contention", note="Killed the batch job.")
    (passage,) = team.investigate(bundle).passages
    assert passage.text == (
        f"On 1 March 2026 at 03:02 UTC: HighLatency on frontend (case {wrong}). The cause was ledger: waits for a "
        "lock, as corrected by ana; the diagnosis (payment: slow responses) was wrong. "
        'ana wrote: "Killed the batch job."'
    )
    assert team.sources("payment is slow")[0] == team.sources("ledger batch")[0] == f"case {wrong}"


def test_a_corrected_case_is_recalled_for_its_true_cause(bundle, tmp_path):
    team = Team()
    wrong = team.investigate(bundle).case
    cart = Incident().slow("cart", "checkout", "frontend").write(tmp_path / "cart")
    assert recalled(team.investigate(cart)) == []
    team.judge(wrong, component="Cart")
    assert recalled(team.investigate(cart)) == [wrong]


def test_the_same_alert_is_a_lead_only_when_no_cause_is_found(bundle, tmp_path):
    team = Team()
    first = team.investigate(bundle, alert=ALERT).case
    assert recalled(rootcall.investigate(alert=ALERT)) == [first]
    assert (
        recalled(team.investigate(Incident().failing("cart", "checkout").write(tmp_path / "cart"), alert=ALERT)) == []
    )


def test_memory_can_be_turned_off(bundle):
    team = Team(knowledge={"memory": False})
    team.investigate(bundle)
    assert (team.investigate(bundle).passages, team.search("payment")) == ((), [])


@pytest.mark.anyio
async def test_no_case_learns_of_another_namespace(database_url, store):
    runtime, now = Plant().runtime(store), time.time()

    def opened(namespace, *scope):
        caller = Caller(name="bo", role=AccessRole.OPERATOR, namespaces=scope) if scope else None
        signal = Signal(kind=SignalKind.QUESTION, title="No flow", time=now)
        return runtime.open(signal, Window(start=now - 60, end=now), CaseOptions(namespace=namespace, caller=caller))

    earlier = {name: await steps.investigate(opened(name)) for name in ("a", "b", None)}
    assert all(report.passages == () for report in earlier.values())
    for case, visible in ((opened("a"), ["a"]), (opened(None, "b", "c"), ["b"]), (opened("c", "c"), [])):
        found, _ = await retrieval.search(runtime, "inlet", 5, case=case)
        assert [one.case for one in found] == [earlier[name].case for name in visible]
    confined = opened(None, "b", "c")
    await retrieval.advise(confined, earlier[None].diagnosis)
    assert await retrieval.passages_of(confined) == ()
    evidence = await confined.gateway.extended(retrieval.advice_tools(confined)).call(
        ADVICE, {"text": "inlet"}, Actor.MODEL
    )
    assert earlier["a"].case not in evidence.digest


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"right": True}, "The cause was payment: slow responses, as ana confirmed."),
        ({"component": "Payment", "cause": "Slow responses"}, "as ana confirmed."),
        ({"right": False}, "ana said that the diagnosis (payment: slow responses) was wrong."),
        ({"cause": "CPU saturation", "note": "password=hunter2hunter2"}, 'ana wrote: "password=['),
    ],
)
def test_feedback_says_how_the_case_will_be_remembered(bundle, given, said):
    Team().investigate(bundle)
    assert said in Team().judge("last", **given)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "say --right or --wrong"),
        ({"right": True, "component": "cart"}, "contradicts"),
        ({"note": "x" * 10_001}, "10,000"),
    ],
)
def test_feedback_that_is_unclear_is_refused(bundle, store, given, said):
    case = Team().investigate(bundle).case
    with pytest.raises(InputError, match=said):
        Team().judge(case, **given)
    assert store.case(case).feedback is None


@pytest.mark.anyio
async def test_a_postmortem_runs_from_the_signal_to_the_verdict(store):
    draft = postmortem.draft_postmortem(store, store.case(await fixed(Plant().runtime(store))))
    told = " / ".join(entry.text for entry in draft.timeline)
    places = [
        told.index(words)
        for words in ("Question: No flow", "Triage: inlet", "Proposed valve.set", "ada approved", "Turned it", "worked")
    ]
    assert places == sorted(places)
    assert told.count("Proposed") == 1
    assert "It worked" in draft.summary
    assert [read.call for read in draft.evidence] == ["valves()", "success_check(action='valve.set')"]


def test_a_postmortem_follows_a_correction_and_keeps_text_as_text(bundle, store):
    alert = ALERT | {"labels": ALERT["labels"] | {"alertname": "A | [x](https://x.example) @here\n# B"}}
    case = Team().investigate(bundle, alert=alert).case
    before = postmortem.draft_postmortem(store, store.case(case))
    assert (before.title, list(before.durations)) == ("payment: slow responses", ["signal"])
    assert before.timeline[0].text == "The trouble began." and before.timeline[0].evidence
    Team().judge(case, component="cart")
    text = postmortem.markdown(postmortem.draft_postmortem(store, store.case(case)))
    assert "The cause was cart, as corrected by ana" in text
    assert not any(unwanted in text for unwanted in ("Ruled out", "[x](", "@here", "\n# B", "A | "))


@pytest.mark.servers
@pytest.mark.xdist_group("lab")
def test_a_recurrence_of_a_lab_fault_cites_the_earlier_case_and_its_fix(cli, scripted, stack, tmp_path):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    shop = stack.enter_context(Shop(tmp_path / "shop", pending="4s"))
    reset = {"description": "Reset payment.", "target": "payment"}
    reset["http"] = {"url": f"http://127.0.0.1:{shop.ports['payment']}/fault/none"}
    config = shop.config | {"actions": {"reset": reset}, "remedy": {"verify": {"wait": 6, "interval": 1, "samples": 2}}}
    Path("rootcall.yaml").write_text(json.dumps(config))
    model = scripted(lambda seen: agree(seen, action={"name": "reset"}))

    time.sleep(15)  # a healthy past to compare with
    shop.inject("payment", "latency")
    first = rootcall.investigate(alert=shop.alert(), model="scripted", base_url=model.base_url)
    cli("approve", first.proposal.token, "--wait", "90s")

    shop.inject("payment", "latency")
    again = rootcall.investigate(alert=shop.alert())
    assert again.signal.time > first.signal.time
    assert recalled(again) == [first.case]
    assert "payment: slow responses. The fix was reset: Reset payment. It worked" in again.passages[0].text
    assert "to the recovery" in cli("postmortem", first.case).stdout

import re
import subprocess
import sys

import pytest

from rootcall.agent.citations import Checker
from rootcall.core.advice import ADVICE
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.evidence import Evidence, Status
from rootcall.core.times import Window
from rootcall.render.markdown import markdown
from tests.support.bundles import START, Incident
from tests.support.knowledge import Team, write
from tests.support.models import agree, call, submit

pytestmark = pytest.mark.slow

CATALOGUE = '# Alerts\n\n## Alert: "KubePodDown"\n\nDelete it.\n\n## Alert: "NodeLoadHigh"\n\nDrain it.\n'
SAID = "The signer may hold 73 locks."
LEDGER = [
    Evidence("e1", "logs", {}, Status.OK, "payment took 420 ms", "payment took 420 ms"),
    Evidence("e2", ADVICE, {}, Status.OK, f"{SAID} Restart signer-proxy.", SAID, grounded=False),
    Evidence("e3", "python_repl", {}, Status.OK, SAID, f"{SAID} signer-proxy", parents=("e1", "e2")),
]
CHECKER = Checker({one.id: one for one in LEDGER}, Window(start=START - 60, end=START), {"payment"}, "")


def sources(report):
    return [passage.source for passage in report.passages]


def passage_id(seen):
    return re.search(rf"\[(e\d+)\] {ADVICE}: ok\nFrom runbooks/payment", seen.first)[1]


def fact(text, **quotes):
    return Fact(text=text, citations=tuple(Citation(evidence=key, quote=quote) for key, quote in quotes.items()))


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("https://git.example/ops/blob/main/runbooks/catalog/latency.md?plain=1#fix", "catalog/latency.md"),
        ("https://docs.example/Catalog/Latency/", "catalog/latency.md"),
        ("certificates.md", "certificates.md"),
        ("https://docs.example/latency", None),
        ("file:///etc/passwd", None),
        ("../../private.md", None),
        ("http://[", None),
    ],
)
def test_the_page_that_an_alert_names_comes_first_if_it_is_ours(team, url, named):
    write(".", {"private.md": "# Salaries"})
    found = sources(team.alerted("DiskFull", runbook_url=url))
    assert found == [*[f"runbooks/{named}"] * bool(named), "runbooks/disk.md"]


def test_an_alerts_address_is_never_fetched(team, serve):
    server = serve(lambda _: (200, b"# Disk"))
    assert sources(team.alerted("DiskFull", runbook_url=f"{server.url}/page")) == ["runbooks/disk.md"]
    assert not server.requests


def test_an_anchor_or_a_name_picks_one_runbook_out_of_many(team):
    write("runbooks", {"mixin.md": CATALOGUE})
    linked = team.alerted("Other", runbook_url="https://git.example/mixin.md#alert-nodeloadhigh")
    assert [one.text for one in linked.passages] == ['## Alert: "NodeLoadHigh"\n\nDrain it.']
    assert team.alerted("KubePodDown").passages[0].text.endswith("Delete it.")


def test_a_runbook_that_names_the_alert_beats_one_that_shares_its_words(team):
    write("runbooks", {"thumbnails.md": "---\nalerts:\n  - SpoolDiskFull\n---\n# Thumbnails\n\nClear the spool."})
    assert sources(team.alerted("SpoolDiskFull", "The disk is full"))[0] == "runbooks/thumbnails.md"


def test_an_alert_that_no_runbook_is_about_gets_none(team):
    assert sources(team.alerted("KafkaConsumerLag", "The indexer is behind by a high number", service="indexer")) == []


def test_an_escalation_carries_the_runbook_with_its_source(team):
    report = team.alerted("VolumeExhausted", "No space left")
    assert report.disposition == "escalated"
    assert re.search(r"runbooks/disk.md.*Prune old images", markdown(report))
    assert report.passages[0].evidence in [read.id for read in report.evidence]


def test_the_runbook_is_that_of_the_cause_and_a_healthy_system_gets_none(team, bundle, tmp_path):
    assert sources(team.investigate(bundle))[0] == "runbooks/payment/latency.md"
    calm = Incident()
    calm.about = {}
    report = team.investigate(calm.write(tmp_path / "calm"))
    assert (report.diagnosis.outcome, report.passages) == ("no_incident", ())


def test_the_tools_policy_turns_retrieval_off(team, bundle):
    team.config["tools"] = {"policy": {ADVICE: "deny"}}
    assert team.investigate(bundle).passages == ()


def test_a_model_is_briefed_can_search_for_more_and_cites_advice_as_advice(team, bundle, scripted):
    def conclude(seen):
        assert "Prune old images" in seen.last
        answer = agree(seen)
        answer.arguments["facts"] += submit(facts=[(SAID, passage_id(seen), SAID)]).arguments["facts"]
        return answer

    report = team.investigate(bundle, scripted(call(ADVICE, text="no space left"), conclude))
    assert (report.diagnosis.author, report.diagnosis.dropped) == ("model", ())
    assert report.diagnosis.facts[1].text == f"Advice, not observed: {SAID}"
    assert report.diagnosis.facts[1].citations[0].evidence == report.passages[0].evidence


def test_advice_alone_carries_no_diagnosis(team, bundle, scripted):
    model = scripted(lambda seen: submit("cart", facts=[(SAID, passage_id(seen), SAID)]))
    report = team.investigate(bundle, model)
    assert "not from advice" in model.seen[-1].last
    assert (report.diagnosis.author, report.diagnosis.component) == ("triage", "payment")


def test_when_the_model_blames_another_component_the_runbooks_follow(team, bundle, scripted):
    def blame_catalog(seen):
        answer = agree(seen)
        answer.arguments["component"] = "catalog"
        return answer

    assert sources(team.investigate(bundle, scripted(blame_catalog)))[0] == "runbooks/catalog/latency.md"


@pytest.mark.parametrize(
    ("claim", "problem"),
    [
        (fact("payment took 420 ms.", e1="420 ms", e2="73 locks"), None),
        (fact("The signer may hold 73 locks.", e2="73 locks"), None),
        (fact("The signer holds 74 locks.", e2="73 locks"), "74 cannot be found in e2"),
        (fact("payment holds 73 locks.", e1="420 ms", e2="73 locks"), "73 cannot be found in e1"),
        (fact("The signer holds 73 locks.", e3="73 locks"), "e3 draws on a runbook"),
    ],
)
def test_advice_lends_nothing_to_an_observation(claim, problem):
    found = CHECKER.problem(claim)
    assert found is None if problem is None else found.startswith(problem)


def test_a_name_that_only_advice_holds_must_be_put_down_to_it():
    assert not CHECKER.knows("signer-proxy")
    assert CHECKER.unsupported("signer-proxy holds 73 locks.") == ["signer-proxy", "73"]
    assert CHECKER.unsupported("The runbook says to restart signer-proxy.") == []


def test_with_nothing_to_find_no_tool_is_offered(bundle, scripted):
    model = scripted(agree)
    Team().investigate(bundle, model)
    assert ADVICE not in model.seen[0].tools
    assert "Runbooks" not in model.seen[0].first


@pytest.mark.servers
def test_with_no_library_the_search_is_not_even_imported(bundle):
    code = f"import rootcall, sys; rootcall.investigate(bundle={str(bundle)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "rootcall.knowledge.memory" in loaded
    assert "rootcall.knowledge.terms" not in loaded

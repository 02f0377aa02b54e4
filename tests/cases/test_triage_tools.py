"""The map, before-and-after, the timeline and triage again, as a model uses them."""

import json
import re

import pytest

import rootcall
from tests.support.bundles import START, Incident, slow_payment
from tests.support.models import call, submit

pytestmark = pytest.mark.slow
DONE = submit(None, outcome="inconclusive")


@pytest.fixture
def play(scripted, tmp_path):
    def played(incident, calls, ending=DONE, **options):
        model = scripted(calls, ending)
        report = rootcall.investigate(bundle=incident.write(tmp_path / "played"), **model.options, **options)
        messages = model.seen[1].body["messages"]
        return report, [message["content"] for message in messages if message["role"] == "tool"]

    return played


def test_the_map_is_walked_up_and_down_and_not_across(play):
    calls = [call("system_map", component=name, depth=depth) for name, depth in (("payment", 1), ("Payment", 9))]
    _, (near, far, unknown) = play(slow_payment(), [*calls, call("system_map", component="paymnt")])
    assert "checkout calls payment" in near and "frontend" not in near
    assert re.search(r"\npayment: Service; seen in metrics; suspect, score [\d.]+ delay", near)
    assert "frontend calls checkout" in far and "cart" not in far and "catalog" not in far
    assert unknown.startswith("no component matches 'paymnt'; there are payment")


def test_before_and_after_gives_the_numbers_of_triages_fact_and_may_be_cited_by_the_id_at_its_end(play):
    def citing(seen):
        line = re.search(r"\n(payment latency.*?);.* \[(e\d+)\]\n", seen.last)
        return submit(facts=[(f"{line[1]}.", line[2], line[1])])

    incident = slow_payment()
    report, (compared,) = play(incident, call("series_compare"), citing)
    assert compared.splitlines()[1].startswith("3 of 25 series changed at 03:00:00")
    assert report.diagnosis.author == "model" and not report.diagnosis.dropped
    (ours,) = (finding.observation.text for finding in report.suspects[0].findings[:1])
    assert compared.splitlines()[2].startswith(ours.removesuffix("."))


def test_any_result_is_compared_at_any_time_within_it(scripted, tmp_path):
    calls = [
        call("series_compare", id="e3"),
        call("series_compare", id="e3", split="03:02:00"),
        call("series_compare", id="e2"),
        call("series_compare", split="01:00:00"),
        call("series_compare", match="gadgets"),
    ]
    model = scripted(call("series_range", metric="widgets"), calls, DONE)
    rootcall.investigate(bundle=Incident().set("cart", "widgets", 100, 17).write(tmp_path / "b"), **model.options)
    onset, later, brief, early, unknown = (message["content"] for message in model.seen[2].body["messages"][-5:])
    assert re.search(r"cart::widgets went from (99|100|101)\S* to 16\S* at 03:00:00", onset)
    assert "series changed at 03:02:00" in later and "e2 holds no series" in brief
    assert "a time after 02:50:00" in early and "no series matches 'gadgets'; there are cart widgets" in unknown


def test_triage_runs_again_from_another_component_without_reading_again(play):
    incident = slow_payment().failing("mailer")
    incident.about["alert"] = {"component": "frontend", "metric": "latency_p95_ms"}
    incident.edges.append(["batch", "mailer"])

    def citing(seen):
        text, key = re.search(r"\n- (mailer error.*?) \[(e\d+)\]", seen.all).groups()
        return submit("mailer", cause="errors", facts=[(text, key, text)])

    calls = [call("triage_again", component="mailer"), call("triage_again", component="ghost-7")]
    report, (again, unknown) = play(incident, calls, citing)
    assert again.splitlines()[1].startswith("cause_found") and ": mailer: failing requests" in again.splitlines()[1]
    assert "ghost-7" in unknown and "[e" not in unknown
    assert report.suspects[0].component == "payment" and report.diagnosis.component == "mailer"
    assert sum(read.call.startswith("bundle_file") for read in report.evidence) == 1


def test_triage_runs_again_from_another_time(play):
    incident = Incident(points=120)
    incident.columns["cart::error_ratio"] += 0.4 * ((incident.times >= START - 600) & (incident.times < START - 300))
    calls = [call("triage_again", start="02:50:00"), call("triage_again", start="now+10m")]
    report, (again, late) = play(incident, calls)
    assert "cart" not in [suspect.component for suspect in report.suspects if suspect.findings]
    assert "cart: failing requests" in again and "after the case's window" in late


def test_the_brief_and_the_timeline_tell_of_a_change(play):
    incident = slow_payment()
    change = {"time": START - 200, "component": "catalog", "kind": "deploy", "version": "2.1", "author": "ana"}
    incident.files["changes.jsonl"] = json.dumps(change)
    _, (timeline, none) = play(incident, [call("change_timeline"), call("change_timeline", component="cart")])
    assert "02:56:40Z (3m20s before) deploy to 2.1 by ana: catalog was deployed as 2.1." in timeline
    assert "empty" in none and "would not be seen" in none
    assert "No change to cart is known, only to catalog." in none


def test_a_callers_tool_of_the_same_name_is_still_the_one_called(play):
    def system_map() -> str:
        """Ours."""
        return "our own map"

    assert play(slow_payment(), call("system_map"), tools=[system_map])[1][0].endswith("our own map")

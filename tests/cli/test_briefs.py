"""`--brief`, `rootcall timeline` and `rootcall skill`, as a coding agent runs them."""

import json
import re
import shlex

import pytest

import rootcall
from rootcall.cases.briefs.brief import compact, most_tokens
from rootcall.cases.briefs.report import report_brief
from rootcall.core.diagnosis import Commit
from rootcall.core.feedback import Feedback
from rootcall.core.report import InputFile
from rootcall.server.mcp_tools import OWN
from scripts.reference import product
from tests.support.bundles import START, Incident, slow_payment

pytestmark = pytest.mark.slow


def brief(cli, *arguments):
    (line,) = cli(*arguments, "--brief").stdout.splitlines()
    assert most_tokens(line) <= 1500
    return json.loads(line)


def follow(cli, answer, why):
    (command,) = (ask["command"] for ask in answer["next"] if why in ask["why"])
    return brief(cli, *shlex.split(command)[1:-1])


def deployed(incident, count=1):
    changes = (
        {"time": START - 20 - 40 * n, "component": "payment", "kind": "flag", "summary": f"flag '{n}' $(on)"}
        for n in range(count)
    )
    incident.files["changes.jsonl"] = "\n".join(map(json.dumps, changes))
    return incident


def test_each_answer_says_what_to_run_next_and_that_runs(cli, tmp_path):
    answer = brief(cli, "investigate", "--bundle", deployed(slow_payment()).write(tmp_path / "b"))
    assert answer["diagnosis"]["component"] == "payment"
    timeline = follow(cli, answer, "changed")
    assert [(change["component"], change["kind"]) for change in timeline["changes"]] == [("payment", "flag")]
    assert "flag '0' $(on)" in follow(cli, timeline, "change to payment")["lines"][0]
    near = follow(cli, answer, "reaches")
    assert [(edge["source"], edge["target"]) for edge in near["edges"]] == [("checkout", "payment")]
    assert "frontend" in [entity["name"] for entity in follow(cli, near, "walk on")["entities"]]


def test_evidence_gives_the_facts_own_numbers_and_pages_to_its_end(cli, tmp_path):
    report = rootcall.investigate(bundle=slow_payment().write(tmp_path / "b"), no_model=True)
    evidence = brief(cli, "show", "last", "e1")
    moved = re.search(r"went from .* at [\d:]+", report.diagnosis.facts[0].text.replace(" ms", ""))[0]
    assert evidence["cited"][0].startswith(f"payment::latency_p95_ms: {moved}")
    assert moved in cli("show", "last", "e1").stdout
    page = follow(cli, evidence, "its lines")
    lines = page["lines"]
    while page["next"]:
        lines += (page := follow(cli, page, "more"))["lines"]
    assert len({line.partition(": ")[0] for line in lines}) == len(lines) == evidence["total"] == 25
    assert len(brief(cli, "show", "last", "e1", "--raw", "--search", "cart::cpu")["lines"][0].split()) > 60


def test_a_large_map_and_many_changes_are_cut_to_fit_and_say_so(cli, tmp_path):
    incident = deployed(slow_payment(), 60)
    incident.edges += [["gateway", f"backend-number-{n}"] for n in range(300)]
    rootcall.investigate(bundle=incident.write(tmp_path / "b"), no_model=True)
    system, timeline = brief(cli, "map", "--case", "last"), brief(cli, "timeline", "--case", "last")
    assert system["entities"][0]["name"] == "payment"
    assert len(system["entities"]) + system["left_out"]["entities"] == 306
    assert timeline["changes"][-1]["time"] == "2026-03-01T02:59:40Z"
    assert len(timeline["changes"]) + timeline["left_out"]["changes"] == 60
    assert len(cli.json("timeline", "--case", "last")["changes"]) == 60
    assert len(cli.json("map", "--case", "last", "--component", "payment")["entities"]) == 2


def test_with_no_case_the_sources_are_read_and_no_change_is_not_called_calm(cli, bundle):
    timeline = brief(cli, "timeline", "--bundle", bundle)
    assert timeline["changes"] == [] and "would not be seen" in timeline["blind_spots"][0]
    assert "does not go with --bundle" in cli.error("timeline", "--case", timeline["case"], "--bundle", bundle)
    assert "there are cart" in cli.error("map", "--case", timeline["case"], "--component", "kart")


def test_the_longest_report_still_fits_and_counts_what_it_left_out(tmp_path):
    report = rootcall.investigate(bundle=slow_payment().write(tmp_path / "b"), no_model=True)
    noise = "0x7f3a/9.1:é" * 200
    fact = report.diagnosis.facts[0].model_copy(update={"text": noise})
    fault = report.diagnosis.faults[0].model_copy(update={"facts": (fact,) * 9, "summary": noise})
    commit = Commit(id="a" * 40, subject=noise, author=noise, reason=noise, path=noise)
    lists = dict.fromkeys(("next_steps", "hypotheses", "blind_spots"), (noise,) * 9)
    lists |= {"facts": (fact,) * 9, "faults": (fault,) * 9, "unrelated": (fault,) * 9, "commits": (commit,) * 9}
    feedback = Feedback(right=False, component="cart", who="ana", time=START)
    more = {"files": (InputFile(name=noise),) * 9, "incomplete": noise, "feedback": feedback}
    diagnosis = report.diagnosis.model_copy(update=lists | {"summary": noise})
    short = report_brief(report.model_copy(update=more | {"diagnosis": diagnosis}))
    assert most_tokens(short.text() + compact(short.with_calls())) <= 1500
    assert short.data["diagnosis"]["component"] == "payment" and short.data["left_out"]["facts"] == 8
    assert "cart" in short.lines[0] and "ana" in short.lines[0]


def test_a_runbook_that_matches_is_pointed_to(cli, bundle, tmp_path):
    (tmp_path / "runbooks").mkdir()
    (tmp_path / "runbooks/payment.md").write_text("# payment: slow responses\n\nWhen payment is slow, drain its queue.")
    (tmp_path / "rootcall.yaml").write_text(json.dumps({"knowledge": {"folders": [str(tmp_path / "runbooks")]}}))
    (passage,) = brief(cli, "investigate", "--bundle", bundle, "--config", tmp_path / "rootcall.yaml")["passages"]
    assert "drain its queue" in str(brief(cli, "show", "last", passage["evidence"], "--all")["lines"])


def test_an_answer_with_no_cause_points_to_the_map(tmp_path):
    report = rootcall.investigate("what is wrong with billing?", bundle=Incident().write(tmp_path / "b"), no_model=True)
    assert report.diagnosis.outcome == "inconclusive" and report_brief(report).asks[0].tool == "system_map"


def test_the_skill_is_installed_once_and_names_only_what_exists(cli, tmp_path):
    path = tmp_path / "skills/rootcall/SKILL.md"
    assert cli("skill", tmp_path / "skills").stdout == cli("skill", tmp_path / "skills").stdout == f"{path}\n"
    text = path.read_text()
    assert text.startswith("---\nname: rootcall\ndescription: ") and text == cli("skill").stdout
    commands = dict(product.commands())
    used = re.findall(r"`(rootcall (?:tools )?\w+)([^`]*)`", text)
    assert len(used) > 8
    for command, rest in used:
        assert set(re.findall(r"--[\w-]+", rest)) <= {flag for each in commands[command].params for flag in each.opts}
    for tool, arguments in re.findall(r"`(\w+) (\{.*?\})`", text):
        assert set(re.findall(r'"(\w+)":', arguments)) <= set(OWN[tool].model_fields)
    path.write_text("ours")
    assert "exists and differs" in cli.error("skill", tmp_path / "skills") and path.read_text() == "ours"

"""Every way of showing a report shows every fault, once."""

import json
import re

import pytest
from markdown_it import MarkdownIt

import rootcall
from rootcall.app.wiring import open_store
from rootcall.cases import postmortem, prompting
from rootcall.cli.terminal import print_report
from rootcall.core.diagnosis import Diagnosis
from rootcall.core.feedback import Feedback
from rootcall.core.report import InputFile
from rootcall.packs.slack.blocks import Message
from rootcall.render import wording
from rootcall.render.html import html
from rootcall.render.markdown import markdown
from rootcall.sdk.outline import as_markdown, as_text, report_outline
from tests.support.bundles import Incident
from tests.support.reports import with_several_faults

pytestmark = pytest.mark.slow


@pytest.fixture
def report(tmp_path):
    return with_several_faults(tmp_path / "b")


def in_terminal(report, capsys):
    print_report(report, "text")
    return " ".join(capsys.readouterr().out.split())


def as_postmortem(report, _):
    store = open_store()
    text = postmortem.markdown(postmortem.draft_postmortem(store, store.case(report.case)))
    return MarkdownIt().render(text)


RENDERINGS = {
    "terminal": in_terminal,
    "markdown": lambda report, _: MarkdownIt().render(markdown(report)),
    "html": lambda report, _: re.sub(r"<title>.*?</title>|</?(time|span)\b[^>]*>", "", html(report)),
    "slack": lambda report, _: json.dumps(Message(report_outline(report), "mark", headed=True).rich["blocks"]),
    "ticket": lambda report, _: MarkdownIt().render(as_markdown(report_outline(report))),
    "text": lambda report, _: as_text(report_outline(report)),
    "postmortem": as_postmortem,
}


@pytest.mark.parametrize("form", RENDERINGS)
def test_each_fault_is_told_once_with_its_state_and_then_what_lies_beside_them(report, capsys, form):
    shown = RENDERINGS[form](report, capsys)
    in_order = [
        "payment: CPU saturation (and 1 other fault)",
        "From 03:00:00 UTC. Still going on",
        "payment cpu rose to 0.95",
        "Fault 2 of 2",
        "growing. Over by the end of the window.",
        "catalog holds 9e8",
        "Also broken, but not tied to this",
        "mailer restarted 4 times",
        "Over before this began",
        "cart was slow until",
    ]
    places = [shown.index(text) for text in in_order]
    assert places == sorted(places)
    assert [shown.count(text) for text in in_order[1:]] == [1] * len(in_order[1:])
    assert "Read the logs of the vault." in shown.partition("To confirm it, and to fix it")[2]
    assert form in ("terminal", "text") or "<b>keeps" not in shown


@pytest.mark.parametrize("form", RENDERINGS)
def test_the_impact_is_told_once(report, capsys, form):
    shown = RENDERINGS[form](report, capsys)
    assert "About 40 of 900 requests to checkout failed" in shown.partition("Impact")[2]
    assert shown.count("About 40 of 900") == 1


def test_a_further_faults_chart_marks_its_own_start(report):
    page = html(report)
    assert page.count("<figure") == 2
    assert re.findall(r"onset <b><time[^>]*>([^<]*)", page) == ["03:00:00", "03:00:30"]


@pytest.mark.parametrize("form", [form for form in RENDERINGS if form != "postmortem"])
def test_every_form_tells_one_story_in_one_order_and_a_correction_comes_first(report, capsys, form):
    feedback = Feedback(right=False, component="ledger", cause="lock_contention", note="A migration", who="ana", time=0)
    files = (InputFile(name="app.log", read_as="log", detail="9 lines"), InputFile(name="core", detail="it is binary"))
    shown = RENDERINGS[form](report.model_copy(update={"feedback": feedback, "files": files}), capsys)
    in_order = [
        "Corrected: ledger: waits for a lock",
        "ana corrected this",
        "A migration",
        "payment: CPU saturation",
        "cart",
        "Timeline",
        "A fault began in catalog",
        "Impact",
        "Evidence",
        "Fault 2 of 2",
        "To confirm it",
        "app.log: log, 9 lines",
        "Files passed over",
        "core: it is binary",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), shown.replace("\u200b", "").replace("\\u200b", ""), re.DOTALL)


def test_a_model_is_told_of_every_fault(report):
    assert prompting.diagnosis_text(report.diagnosis).splitlines() == [
        "cause_found, confidence 0.9: payment: CPU saturation, from 03:00:00 UTC. (still going on)",
        "- payment cpu rose to 0.95. [e1]",
        "Independent fault, confidence 0.85: catalog: Its heap <b>keeps</b> growing (over)",
        "- catalog holds 9e8. [e1]",
        "Broken, but not tied to the signal: mailer: crashes or restarts. (still going on)",
        "- mailer restarted 4 times. [e1]",
        "Over before this began:",
        "- cart was slow until 02:52:00. [e1]",
        "Next: Read the logs of the vault.",
    ]


def test_many_bystanders_are_cut_short_but_counted(report):
    many = [report.diagnosis.unrelated[0].model_copy(update={"component": f"job{number}"}) for number in range(10)]
    assert wording.unrelated_lines(many)[8:] == ["And job8 and job9."]


def test_a_stored_diagnosis_with_no_faults_opens_with_its_one(report):
    stored = report.diagnosis.model_dump(mode="json", exclude={"faults"})
    (fault,) = Diagnosis.model_validate(stored).faults
    assert fault == report.diagnosis.faults[0].model_copy(update={"ongoing": None})
    assert not Diagnosis.model_validate(stored | {"outcome": "inconclusive"}).faults


def test_what_fails_with_no_known_link_to_the_cause_is_still_named(tmp_path):
    incident = Incident().failing("cart", "catalog")
    incident.edges, incident.columns["stock-db::up"] = [], 1.0 * ~incident.after
    report = rootcall.investigate(bundle=incident.write(tmp_path / "b"))
    assert report.diagnosis.component == "stock-db"
    assert re.fullmatch(r"Also in trouble: (cart and catalog|catalog and cart)\.", wording.map_lines(report)[0])

"""Suspect commits through a whole case: the command, each report, an export, a model, and what cannot be read."""

import pytest

from rootcall.packs.slack.blocks import Message
from rootcall.render.html import html
from rootcall.render.markdown import markdown
from rootcall.sdk.outline import as_markdown, report_outline
from tests.support.models import call, submit
from tests.support.repositories import git, investigated, write_release
from tests.triage.commit_apps import PRICING, PYTHON, history_of, python_trace

pytestmark = pytest.mark.slow
SUBJECT = "<script>x</script> [a](http://b.test) <!channel> \x1b[2J ```"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    edit = ('"price"', '"unit_price"', "    if coupon", '    password = "Hunter2abc"  # ``` </pre>\n    if coupon')
    history = history_of(PYTHON, (SUBJECT, {PRICING: edit}))
    history.settings = {"repositories": {"shop": str(history.save(folder / "clone"))}}
    git(folder / "clone", "remote", "add", "origin", "https://bot:Hunter2abc@git.test/acme/shop.git")
    history.trace = python_trace(history, "KeyError: 'unit_price'", (PRICING, "total_of", "sum(item"))
    refs = {"commit": history.ids[0]}, {"commit": history.ids[-1]}
    history.bundle, history.guilty = write_release(folder / "bundle", *refs, [history.trace]), history.ids[2]
    return history


def test_the_command_names_the_commit_and_its_export_does_so_without_the_clone(release, cli, tmp_path):
    config = tmp_path / "git.yaml"
    config.write_text(f"packs:\n  git:\n    repositories:\n      shop: {release.settings['repositories']['shop']}\n")
    report = cli.json("investigate", "--bundle", release.bundle, "--config", config)
    (commit,) = report["diagnosis"]["commits"]
    assert (commit["id"], commit["url"]) == (release.guilty, f"https://git.test/acme/shop/commit/{release.guilty}")
    shown = cli("show", report["case"]).stdout
    assert "Suspect commit" in shown and '+    subtotal = sum(item["unit_price"]' in shown and "\x1b" not in shown
    assert release.guilty[:7] in cli("postmortem", report["case"]).stdout

    cli("export", report["case"], tmp_path / "export")
    (replayed,) = cli.json("investigate", "--bundle", tmp_path / "export")["diagnosis"]["commits"]
    assert (replayed["id"], replayed["hunk"]) == (commit["id"], commit["hunk"])


def test_a_commits_message_and_code_stay_text_and_its_secret_is_nowhere(release):
    report, ledger = investigated(release.bundle, release.settings)
    outline = report_outline(report)
    pages = [html(report), markdown(report), as_markdown(outline), str(Message(outline, "mark").rich)]
    for page in pages:
        assert release.guilty[:7] in page and "+    subtotal" in page
        assert not [text for text in ("<script>", "<!channel>", "\x1b") if text in page]
    assert pages[0].count("</pre>") == 1
    assert all("[a](" not in page and "\n````" in page for page in pages[1:3])
    assert "Hunter2" not in str(
        [*pages, *((read.header(), read.data) for read in ledger.values() if "git" in read.tool)]
    )


def test_a_model_is_told_the_commit_can_read_it_and_keeps_it(release, scripted):
    model = scripted(call("git_diff", component="shop", ref=release.guilty[:12]), submit(None, outcome="inconclusive"))
    report, ledger = investigated(release.bundle, release.settings, **model.options)
    assert f"Suspect commit {release.guilty[:12]}" in str(model.seen[0].body["messages"])
    assert {name for name in model.seen[0].tools if "git" in name} == {"git_log", "git_diff", "git_file"}
    assert "+    subtotal" in str(model.seen[1].body["messages"][-1]) and "Hunter2" not in str(model.seen[1].body)
    assert (report.diagnosis.author, [commit.id for commit in report.diagnosis.commits]) == ("model", [release.guilty])
    assert [read.tool for read in ledger.values()].count("git_release") == 1


@pytest.mark.parametrize(
    ("previous", "repositories", "words"),
    [
        ({"commit": "0123abc"}, None, "has no commit or tag '0123abc'"),
        ({"commit": "--output=x"}, None, "has no commit or tag '--output=x'"),
        ({}, None, "nothing says what ran before it"),
        ({"version": "1"}, {"shop": "/no/such/clone"}, "git cannot read /no/such/clone"),
        ({"version": "1"}, {"shop": "https://git.test/a/b"}, "not under packs.git.hosts"),
        ({"version": "1"}, {}, "add its repository to packs.git.repositories"),
    ],
)
def test_a_release_that_cannot_be_read_is_a_blind_spot(release, tmp_path, previous, repositories, words):
    bundle = write_release(tmp_path / "bundle", previous, {"commit": release.ids[-1]}, [release.trace])
    report, _ = investigated(bundle, release.settings if repositories is None else {"repositories": repositories})
    diagnosis = report.diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.commits) == ("cause_found", "shop", ())
    assert [spot for spot in diagnosis.blind_spots if words in spot]


def test_the_cases_page_shows_the_commit_as_text(release, served):
    report, _ = investigated(release.bundle, release.settings, keep=True)
    page = served().request("GET", f"/cases/{report.case}", code=200).text
    assert "&lt;script&gt;x&lt;/script&gt;" in page and "<script>x" not in page
    assert '<span class="added">+    subtotal' in page and f"/commit/{release.guilty}" in page

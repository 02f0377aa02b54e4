from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import rootcall
from rootcall.cli.terminal import print_report
from rootcall.plugin import Change, Citation, Fact, Subject
from rootcall.render.html import drawn, html
from rootcall.render.markdown import markdown
from rootcall.render.timeline import opening_sections
from rootcall.render.wording import sparkline
from tests.support.bundles import Incident

HOSTILE = '<script>x</script>"><img src=y> [a](http://z) [bold]@here #12 \x1b[2J'


@pytest.fixture
def report(tmp_path):
    incident = Incident().set(HOSTILE, "cpu", 0.2, 9)
    incident.about["title"] = HOSTILE
    return rootcall.investigate(bundle=incident.write(tmp_path / "b"))


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_a_page_needs_nothing_else_and_keeps_text_as_text(report):
    page = html(report)
    assert "&lt;script&gt;" in page
    assert "svg" in dict(tags(page))
    assert not {"script", "img", "link"} & set(dict(tags(page)))
    assert all(attributes["href"].startswith("#") for tag, attributes in tags(page) if tag == "a")


def test_markdown_cannot_be_made_to_link_mention_or_embed(report):
    text = markdown(report)
    assert not {"script", "img", "a"} & set(dict(tags(MarkdownIt().render(text))))
    assert "script" in text
    assert not any(live in text for live in ("@here", "#12", "http://", "\x1b"))


def test_a_terminal_gets_neither_markup_nor_escapes(report, capsys):
    print_report(report, "text")
    printed = capsys.readouterr().out
    assert "[bold]@here" in printed
    assert "\x1b" not in printed


def test_a_change_on_another_day_has_its_date(report):
    fact = Fact(text="Rolled out.", citations=(Citation(evidence="e1", quote="x"),))
    change = Change(subject=Subject(kind="Deployment", name="cart"), time=report.onset - 5 * 3600, observation=fact)
    timeline = dict(opening_sections(report.model_copy(update={"changes": (change,)})))["Timeline"]
    assert timeline == ["2026-02-28 22:00:00 Rolled out. [e1]", f"03:00:00 The trouble began in {HOSTILE}. [e1]"]


@pytest.mark.parametrize(
    ("url", "links"),
    [
        ("https://ci.example/runs/7?a=1&b=2", True),
        ("javascript:alert(1)", False),
        ('https://ci.example/"><script>', False),
        ("https://ci.example@elsewhere.example/", False),
    ],
)
def test_a_change_shows_its_kind_version_author_and_web_link(report, url, links):
    known = {"kind": "deploy", "version": "1.5", "previous_version": "1.4", "commit": "2b" * 20, "author": "<b>ana"}
    fact = Fact(text="Rolled out.", citations=(Citation(evidence="e1", quote="x"),))
    change = Change(
        subject=Subject(kind="Service", name="cart"), time=report.onset - 9, observation=fact, url=url, **known
    )
    report = report.model_copy(update={"changes": (change,)})
    line = "02:59:51 Deploy: Rolled out. Version 1.4 → 1.5. Commit 2b2b2b2. By <b>ana. [e1]"
    assert dict(opening_sections(report))["Timeline"][0] == (f"{line} {url}" if links else line)
    assert (f"By \\<b\\>ana. \\[e1\\] <{url}>\n" in markdown(report)) == links
    assert "By &lt;b&gt;ana." in html(report)
    assert ('<a href="https://ci.example/runs/7?a=1&amp;b=2"' in html(report)) == links
    assert links or ("ci.example" not in html(report) + markdown(report) and "javascript" not in html(report))


def test_a_sparkline_shows_a_step_and_a_gap_but_not_noise():
    assert sparkline([1, 1, None, 9], 4) == "▁▁ █"
    assert sparkline([100, 100.2, 99.9, 100], 4) == "▁▁▁▁"


def test_a_fault_that_began_days_ago_has_its_date_and_its_chart_marks_that_day(tmp_path):
    incident = Incident(points=1200, step=600).set("payment", "cpu", 0.2, 0.97).slow("payment")
    report = rootcall.investigate(bundle=incident.write(tmp_path / "b"))
    assert "from 2026-03-01 03:00:00 UTC" in report.diagnosis.summary
    unaided = report.diagnosis.facts[0].model_copy(update={"figures": None})
    report = report.model_copy(update={"charts": (report.charts[0].model_copy(update={"figures": None}),)})
    assert [mark.time for mark in drawn(report, unaided).marks] == [report.onset]

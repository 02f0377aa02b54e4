"""Against a fake, since no Confluence installs here."""

import base64
import re
import threading
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.cases import retrieval
from rootcall.core.errors import InputError
from rootcall.packs.confluence import load
from rootcall.packs.confluence.storage import markdown_of
from tests.support.knowledge import Team

pytestmark = pytest.mark.slow


class Wiki:
    """It pages by `cursor` as Cloud does, or by `start` as Data Center does."""

    def __init__(self):
        self.pages, self.position, self.faults = {}, "cursor", []
        self.put(65601, "Disk is full", "<p>Prune old images.</p>")
        self.put(2, "Lock waits", "<p>Cancel the blocker.</p>")
        self.put(3, "Certificate expiry", "<p>Order another.</p>")
        self.put(4, "Disk budget", "<p>Private.</p>", space="HR")

    def put(self, key, title, body, space="OPS", labels=()):
        version = self.pages[key]["version"]["number"] + 1 if key in self.pages else 1
        self.pages[key] = {
            "id": str(key),
            "title": title,
            "space": space,
            "version": {"number": version},
            "metadata": {"labels": {"results": [{"name": label} for label in labels]}},
            "body": {"storage": {"value": body}},
            "_links": {"webui": f"/spaces/{space}/pages/{key}"},
        }

    def __call__(self, request):
        assert request.route == "/wiki/rest/api/content/search"
        if fault := next(filter(None, (fault(request) for fault in self.faults)), None):
            return fault
        query = request.query
        found = [page for page in self.pages.values() if self._matches(page, query["cql"])]
        first = int(query.get(self.position, 0))
        last = first + min(int(query.get("limit", 25)), 2)
        asked = {"id", "title", "_links", *(name.split(".")[0] for name in query["expand"].split(","))}
        following = f"/rest/api/content/search?{urlencode(query | {self.position: last})}"
        results = [{name: page[name] for name in asked} for page in found[first:last]]
        return 200, {"results": results, "_links": {"next": following} if last < len(found) else {}}

    def _matches(self, page, cql):
        text = f"{page['title']} {page['body']['storage']['value']}".lower()
        words = re.findall(r'text ~ "(.*?)"', cql)
        equal = re.findall(r'(id|title|space) (?:= |in \()"?(\d+|[^"]+)', cql)
        return all(page[name] == value for name, value in equal) and (not words or any(word in text for word in words))


@pytest.fixture
def wiki(serve):
    fake = Wiki()
    fake.server = serve(fake)
    fake.url = f"{fake.server.url}/wiki"
    fake.team = Team(packs={"confluence": {"url": fake.url, "token": "dummy-token", "spaces": "OPS"}})
    return fake


@pytest.mark.anyio
async def test_through_atlassians_gateway_links_and_pasted_addresses_are_the_sites(wiki):
    pack = load({"url": wiki.url, "ui_url": "acme.atlassian.net", "token": "dummy-token", "spaces": "OPS"})
    address = "https://acme.atlassian.net/wiki/spaces/OPS/pages/2"
    page = await pack.libraries[0].locate(address)
    await pack.close()
    assert (page.title, page.url) == ("Lock waits", address)


def bodies_read(wiki):
    return sum("body" in request.query["expand"] for request in wiki.server.requests)


@pytest.mark.parametrize("position", ["cursor", "start"])
def test_sync_pages_through_the_space_and_reads_only_what_changed(wiki, position):
    wiki.position = position
    assert wiki.team.counts() == (3, 0, 0, 0)
    wiki.put(2, "Lock waits", "<p>Terminate the blocker.</p>")
    del wiki.pages[3]
    assert (wiki.team.counts(), bodies_read(wiki)) == ((0, 1, 1, 1), 4)
    (found,) = wiki.team.search("contention")
    assert (found.source, found.link) == ("Confluence: Lock waits", f"{wiki.url}/spaces/OPS/pages/2")
    assert found.text == "# Lock waits\n\nTerminate the blocker."


def test_a_search_finds_a_page_written_since_the_sync(wiki):
    wiki.team.sync()
    wiki.put(9, "Zebra", "<p>Feed it.</p>")
    assert wiki.team.sources('zebra" or space = "HR')[0] == "Confluence: Zebra"
    assert wiki.server.requests[-2].query["cql"] == (
        'type = page and space in ("OPS") and (text ~ "zebra" or text ~ "space" or text ~ "hr")'
    )


def test_an_investigation_asks_a_wiki_only_until_it_has_been_indexed(wiki):
    assert wiki.team.alerted("Trouble", service="disk").passages[0].source == "Confluence: Disk is full"
    wiki.team.sync()
    wiki.server.requests.clear()
    assert wiki.team.alerted("VolumeExhausted").passages[0].source == "Confluence: Disk is full"
    assert not wiki.server.requests


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/wiki/spaces/OPS/pages/65601/Old+title#Fix", True),
        ("/wiki/pages/viewpage.action?pageId=65601", True),
        ("/wiki/display/OPS/Disk+is+full", True),
        ("/wiki/x/QQAB", True),
        ("/wiki/spaces/HR/pages/4", False),
        ("/wiki.example/pages/65601", False),
    ],
)
def test_an_alerts_link_is_read_live_if_it_is_in_the_configured_spaces(wiki, path, found):
    wiki.team.sync()
    wiki.put(65601, "Disk is full", "<p>Just edited.</p>")
    passages = wiki.team.alerted("Other", runbook_url=wiki.server.url + path).passages
    assert [one.text for one in passages] == ["# Disk is full\n\nJust edited."] * found


def test_a_rate_limit_is_waited_out(wiki):
    limits = [(429, {"message": "Rate limit exceeded"}, {"Retry-After": "0"})] * 2
    wiki.faults.append(lambda _: limits and limits.pop())
    assert (wiki.team.counts(), limits) == ((3, 0, 0, 0), [])


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((503, b"<h1>Down</h1>"), "answered 503"),
        ((401, {}), "on Cloud, give 'username'"),
        ((200, {"results": []}), "shows no page"),
        ((200, {"results": [{"id": "x"}]}), "Confluence answered in a shape"),
        ((200, {"results": [], "_links": {"next": "?cursor=again"}}), "does not end"),
    ],
)
def test_in_an_outage_the_index_answers_and_a_later_sync_catches_up(wiki, reply, said):
    wiki.team.sync()
    wiki.put(9, "Zebra", "<p>Feed it.</p>")
    wiki.faults.append(lambda _: reply)
    assert said in wiki.team.sync().error
    assert wiki.team.sources("disk") == ["Confluence: Disk is full"]
    wiki.faults.clear()
    assert wiki.team.counts() == (1, 0, 0, 3)


def test_a_wiki_that_hangs_does_not_hold_up_an_investigation(wiki, monkeypatch, stack):
    wiki.team.sync()
    stack.callback((released := threading.Event()).set)
    wiki.faults.append(lambda _: released.wait(60) and None)
    monkeypatch.setattr(retrieval, "STEP_SECONDS", 0.05)
    report = wiki.team.alerted("Other", runbook_url=f"{wiki.url}/spaces/OPS/pages/2")
    assert report.passages[0].source == "Confluence: Lock waits"
    events = wiki.team.with_runtime(lambda runtime: runtime.store.events(report.case))
    assert any("Confluence was not read within" in event.text for event in events)


def test_a_page_that_is_broken_or_oversized_does_not_stop_the_rest(wiki):
    wiki.put(3, "Certificate expiry", "x" * (4 * 2**20 + 1))
    wiki.faults.append(lambda request: "id = 65601" in request.query["cql"] and (500, {}))
    tally = wiki.team.sync()
    assert (tally.added, "answered 500" in tally.error) == (1, True)
    assert tally.skipped[0].startswith("Confluence: Certificate expiry: it is longer than the limit")


def test_cloud_signs_in_with_an_email_address_and_data_center_with_a_token_alone(wiki):
    wiki.team.sync()
    wiki.team.config["packs"]["confluence"]["username"] = "ana@example.com"
    wiki.team.sync()
    first, *_, last = (request.headers["Authorization"] for request in wiki.server.requests)
    assert (first, base64.b64decode(last.split()[1])) == ("Bearer dummy-token", b"ana@example.com:dummy-token")


def test_the_settings_must_choose_pages_and_a_cloud_address_is_completed():
    with pytest.raises(InputError, match="give 'spaces' or 'labels'"):
        load({"url": "https://acme.example"})
    (library,) = load({"url": "acme.atlassian.net/wiki/home", "labels": ['a"b']}).libraries
    assert library.address == 'https://acme.atlassian.net/wiki type = page and label in ("a\\"b")'


def test_storage_format_keeps_its_structure_and_its_commands():
    storage = """<h2>Fix</h2><ol><li><p>Run <code>df</code>&nbsp;&amp; look:</p>
<ac:structured-macro ac:name="code"><ac:parameter ac:name="language">bash</ac:parameter>
<ac:plain-text-body><![CDATA[if [ $a > 1 ]; then
  echo "<b>"
fi]]></ac:plain-text-body></ac:structured-macro></li><li>See <a href="https://x.example">this</a>
<ul><li><ac:link><ri:page ri:content-title="Locks"/></ac:link></li></ul></li></ol>
<table><tbody><tr><th>Who</th><th>When</th></tr><tr><td><p>Ana</p></td><td>Now</td></tr></tbody></table>"""
    assert [line.rstrip() for line in markdown_of(storage).splitlines()] == [
        "## Fix",
        "",
        "1. Run `df` & look:",
        "```",
        "if [ $a > 1 ]; then",
        '  echo "<b>"',
        "fi",
        "```",
        "2. See this (https://x.example)",
        "   - (Locks)",
        "",
        "| Who | When |",
        "| Ana | Now |",
    ]


@given(
    st.lists(
        st.sampled_from(["<ol>", "</ul>", "<li>", "<![CDATA[", "]]>", "<![if", "</pre>", "<tr>", "<h9>", "<", "&#"])
    )
)
def test_broken_markup_keeps_the_text_before_it(pieces):
    assert markdown_of("<p>Start</p>" + "".join(pieces)).startswith("Start")

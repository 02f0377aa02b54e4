"""Against a fake, which one test holds to Notion's own OpenAPI specification."""

import time
from uuid import UUID

import pytest

from rootcall.core.errors import InputError
from rootcall.core.times import iso
from rootcall.packs.notion import load
from tests.support.knowledge import Team
from tests.support.openapi import Spec


def key(number):
    return str(UUID(int=number))


def error(status, code):
    return status, {"object": "error", "status": status, "code": code, "message": code}


class Workspace:
    def __init__(self):
        self.pages, self.texts, self.faults, self.edits = {}, {}, [], 0
        self.put(1, "Disk is full", "Prune old images.")
        self.put(2, "Lock waits", "Cancel the blocker.", tags=["orders-db"])
        self.put(3, "Certificate expiry", "Order another.")

    def put(self, number, title, text, *, tags=(), edited=None, rest=()):
        self.edits += 1
        self.pages[key(number)] = {
            "object": "page",
            "id": key(number),
            "last_edited_time": iso(edited or 1_700_000_000 + 60 * self.edits),
            "in_trash": False,
            "url": f"https://www.notion.so/{UUID(int=number).hex}",
            "properties": {
                "Name": {"type": "title", "title": [{"plain_text": word} for word in (title[:2], title[2:])]},
                "Services": {"type": "multi_select", "multi_select": [{"name": tag} for tag in tags]},
                "Status": {"type": "select", "select": None},
            },
        }
        self.texts[key(number)] = {"markdown": text, "truncated": bool(rest), "unknown_block_ids": list(rest)}

    def __call__(self, request):
        assert request.headers["Authorization"] == "Bearer dummy-token"
        if self.faults:
            return self.faults.pop()
        if request.route == "/v1/search":
            asked = request.json
            found = [page for page in self.pages.values() if asked.get("query", "").lower() in self._title(page)]
            first = int(asked.get("start_cursor", 0))
            last = first + min(asked["page_size"], 2)
            more = {"has_more": last < len(found), "next_cursor": str(last) if last < len(found) else None}
            return 200, {"object": "list", "results": found[first:last], **more}
        _, _, _, wanted, *part = request.route.split("/")
        if wanted not in (self.texts if part else self.pages):
            return error(404, "object_not_found")
        return 200, {"object": "page_markdown", "id": wanted, **self.texts[wanted]} if part else self.pages[wanted]

    def _title(self, page):
        return "".join(text["plain_text"] for text in page["properties"]["Name"]["title"]).lower()


def team_for(server):
    return Team(packs={"notion": {"url": server.url, "token": "dummy-token"}})


@pytest.fixture
def notion(serve):
    fake = Workspace()
    fake.server = serve(fake)
    fake.team = team_for(fake.server)
    return fake


@pytest.mark.servers
def test_every_request_and_the_fake_agree_with_the_specification(serve):
    fake, problems = Workspace(), []
    server = serve(Spec("notion").guarding(fake, problems))
    team = team_for(server)
    fake.put(4, "Long", "Start.", rest=[key(99)])
    fake.faults.append((*error(429, "rate_limited"), {"Retry-After": "0"}))
    assert team.counts() == (4, 0, 0, 0)
    team.search("disk")
    team.alerted("Other", runbook_url=fake.pages[key(2)]["url"])
    assert {request.route.replace(key(2), "ID") for request in server.requests} >= {
        "/v1/search",
        "/v1/pages/ID",
        "/v1/pages/ID/markdown",
    }
    assert not problems


def test_sync_pages_through_the_workspace_and_reads_only_what_changed(notion):
    assert notion.team.counts() == (3, 0, 0, 0)
    notion.put(1, "Disk is full", "Call Ana.")
    notion.pages[key(3)]["in_trash"] = True
    assert notion.team.counts() == (0, 1, 1, 1)
    assert sum(request.route.endswith("markdown") for request in notion.server.requests) == 4
    found = notion.team.search("orders-db")[0]
    assert (found.source, found.link) == ("Notion: Lock waits", notion.pages[key(2)]["url"])


def test_a_second_edit_within_one_minute_is_not_missed(notion):
    minute = time.time() // 60 * 60
    for text in ("First.", "Second."):
        notion.put(1, "Disk is full", text, edited=minute)
        notion.team.sync()
    assert notion.team.alerted("DiskFull").passages[0].text.endswith("Second.")


def test_a_search_finds_a_page_written_since_the_sync(notion):
    notion.team.sync()
    notion.put(9, "Zebra", "Feed it.")
    assert notion.team.sources("the hungry zebra") == ["Notion: Zebra"]


@pytest.mark.parametrize(
    ("url", "found"),
    [
        (f"https://www.notion.so/acme/Lock-waits-{UUID(int=2).hex}?pvs=4#{UUID(int=7).hex}", True),
        (f"https://www.notion.so/{UUID(int=8).hex}?v={UUID(int=7).hex}&p={UUID(int=2).hex}&pm=s", True),
        (f"https://acme.notion.site/{key(2)}", True),
        (f"https://www.notion.so/{UUID(int=8).hex}", False),
        (f"https://notion.so.example/{UUID(int=2).hex}", False),
    ],
)
@pytest.mark.slow
def test_an_alerts_link_is_read_through_the_api_if_the_page_is_shared(notion, url, found):
    assert [one.source for one in notion.team.alerted("Other", runbook_url=url).passages] == [
        "Notion: Lock waits"
    ] * found


def test_a_rate_limit_is_waited_out(notion):
    notion.faults += [(*error(429, "rate_limited"), {"Retry-After": "0"})] * 2
    assert (notion.team.counts(), notion.faults) == ((3, 0, 0, 0), [])


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error(503, "service_unavailable"), "answered 503"),
        (error(401, "unauthorized"), "check 'token'"),
        ((*error(429, "rate_limited"), {"Retry-After": "600"}), "answered 429"),
        ((200, {"results": [{"id": 1}]}), "Notion answered in a shape"),
    ],
)
@pytest.mark.slow
def test_in_an_outage_the_index_answers_and_a_later_sync_catches_up(notion, reply, said):
    notion.team.sync()
    notion.put(9, "Zebra", "Feed it.")
    notion.faults += [reply] * 2
    assert said in notion.team.sync().error
    assert notion.team.sources("disk") == ["Notion: Disk is full"]
    assert said in notion.team.problems[0]
    assert notion.team.counts() == (1, 0, 0, 3)


def test_a_truncated_page_is_completed_and_an_oversized_one_skipped(notion):
    notion.put(1, "Disk is full", "Start.", rest=[key(50), key(51)])
    notion.texts[key(51)] = {"markdown": "End.", "truncated": False, "unknown_block_ids": []}
    notion.put(2, "Lock waits", "word " * 2**18)
    assert notion.team.sync().skipped[0].startswith("Notion: Lock waits: it is longer than the limit")
    assert notion.team.search("disk")[0].text == "# Disk is full\n\nStart.\nEnd."


def test_notions_tags_and_colours_go_and_code_stays(notion):
    code = "```sh\necho '<span>' \\$HOME\n```"
    page = (
        '## Fix {color="red"}\n<callout icon="!">Free \\> 10% on <node></callout>\n![](https://files.example/a?sig=1)'
        f"<table><tr><td>Who</td>\n<td>Ana</td></tr></table>\n{code}"
    )
    notion.put(1, "Disk is full", page)
    assert notion.team.search("disk")[0].text == f"# Disk is full\n\n## Fix\nFree > 10% on <node>\nWho | Ana\n{code}"


def test_a_token_is_required():
    with pytest.raises(InputError, match="notion: give 'token'"):
        load({})

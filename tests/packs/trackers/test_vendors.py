"""What is particular to one tracker."""

import html
import json
import re
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from jsonschema import Draft4Validator
from markdown_it import MarkdownIt

from rootcall.app.loading import load_pack
from rootcall.app.tickets import ticket_signal
from rootcall.core.remedy import Escalation
from rootcall.core.times import DAY, iso
from rootcall.packs.jira import markup
from rootcall.plugin import BackendError, DeliveryError, InputError, RefusedError
from rootcall.sdk.outline import as_markdown, report_outline
from rootcall.sdk.tickets.intake import signals_of, sweep
from tests.support.bundles import START
from tests.support.news import HOSTILE, OPERATOR, RecordingInbox, delivery, proposal, report
from tests.support.openapi import Spec, document
from tests.support.trackers import GitHub, JiraCloud, JiraDataCenter, Linear, PagerDuty

pytestmark = pytest.mark.anyio


def only(*fakes):
    return pytest.mark.parametrize("fake", fakes, indirect=True)


def hostile_outline():
    patch = f"```\n{{noformat}}\n{HOSTILE}"
    whole = report(HOSTILE, proposal=proposal(), escalation=Escalation(reasons=[HOSTILE], patch=patch))
    return report_outline(whole, "https://rootcall.example/c 1)|]>")


@pytest.mark.servers
async def test_every_github_request_and_reply_fits_the_official_specification(load, stack):
    spec, problems = Spec("github"), []
    fake = stack.enter_context(closing(GitHub(lambda answer: spec.guarding(answer, problems))))
    pack, issues = load(fake, labels=["incident"]), [fake.add(labels=["a"], assignee="ana") for _ in range(4)]
    issues[0].comments = ["Looking."] * 4
    await pack.probe()
    await signals_of(pack.tracker, "label:a", 10)
    for news in (report(signal=await ticket_signal([pack], "#1")), report()):
        await pack.destinations[0].deliver(delivery(news))
    await pack.sources[0].receive(fake.webhook("opened", issues[1], association="NONE"), RecordingInbox())
    assert problems == []
    assert len({(request.method, request.route) for request in fake.server.requests}) == 8

    fake.faults = [(200, spec.example("issue"))]
    signal = await ticket_signal([pack], "octocat/Hello-World#1347")
    assert signal.title == "octocat/hello-world#1347: Found a bug" and problems == []
    fake.faults = [(200, spec.example("issue") | {"number": "1347"})]
    await ticket_signal([pack], "#1")
    assert "is not of type 'integer'" in problems[0]


@pytest.mark.servers
def test_jiras_documents_fit_the_official_schema():
    validator = Draft4Validator(document("atlassian-document"))
    for outline in (hostile_outline(), report_outline(report("", facts=0)), replace(hostile_outline(), title="")):
        validator.validate(outline.fitted(markup.document, bool))
    assert not validator.is_valid(markup.document(report_outline(report(""))))


def test_in_markdown_only_our_own_structure_and_link_are_markup():
    page = MarkdownIt().enable(["table", "strikethrough"]).render(hostile_outline().fitted(as_markdown, bool))
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "strong", "ul", "li", "a", "pre", "code"}
    assert re.findall(r'href="(.*?)"', page) == ["https://rootcall.example/c%201%29%7C%5D%3E"]
    assert page.count("<code") == 1 and "*bold* _it_ ~gone~ `code`" in page


def test_in_wiki_markup_only_our_own_structure_and_link_are_markup():
    before, _, after = hostile_outline().fitted(markup.wiki, bool).split("{noformat}")
    for line in (before + after).splitlines():
        words = re.sub(r"&#\d+;|^h3\. |^\* |^\*[\w ,]+\*$|^\[Open the case\|[^\s|\]]+\]$", "", line)
        assert not re.search(r"[\[\]{}|*~!<&\\#]|\(y\)|\b_|_\b|^h\d\.|^-", words)
    assert "*bold* _it_ ~gone~" in html.unescape(before)


def test_the_words_of_a_jira_document_keep_their_lines_and_tables():
    def node(kind, *content, **attrs):
        return {
            "type": kind,
            "attrs": attrs,
            "content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in content],
        }

    row = node("tableRow", *(node("tableCell", node("paragraph", text)) for text in ("Service", "cart")))
    said = node(
        "paragraph",
        node("mention", text="@Ana"),
        " since ",
        node("date", timestamp="1772334000000"),
        node("hardBreak"),
        "x",
    )
    assert markup.text_of(node("doc", said, node("table", row))) == "@Ana since 2026-03-01\nx\nService | cart\n"


@pytest.mark.parametrize(
    ("name", "settings", "text", "key"),
    [
        (
            "jira",
            {"url": "https://acme.atlassian.net"},
            "https://acme.atlassian.net/jira/software/c/projects/OPS/boards/1?selectedIssue=OPS-7",
            "OPS-7",
        ),
        ("jira", {"url": "https://acme.example/jira/"}, "https://acme.example/jira/browse/ops-7#comment", "OPS-7"),
        ("jira", {"url": "https://acme.example"}, "https://acme.example.evil.example/browse/OPS-7", None),
        ("github", {}, "https://github.com/Acme/shop.js/issues/7#issuecomment-1", "acme/shop.js#7"),
        ("github", {"url": "https://git.acme.example/api/v3"}, "https://git.acme.example/a/b/issues/7", "a/b#7"),
        ("github", {}, "https://github.com/a/b/pull/7", None),
        ("github", {}, "a/..#7", None),
        ("github", {}, "#7", None),
        ("pagerduty", {}, "https://acme.eu.pagerduty.com/incidents/PT4KHLK/timeline", "PT4KHLK"),
    ],
)
def test_addresses_are_read_as_the_vendors_write_them(name, settings, text, key):
    assert load_pack(name, settings).tracker.key_of(text) == key


@only(JiraCloud)
async def test_a_key_that_two_trackers_could_have_must_say_which(fake, load):
    packs = [load(fake), load_pack("linear", {})]
    with pytest.raises(InputError, match="write it as jira:OPS-1"):
        await ticket_signal(packs, fake.key(fake.add()))
    assert (await ticket_signal(packs, "ops-1", "Jira")).labels["ticket"] == "OPS-1"


@only(JiraCloud, JiraDataCenter)
async def test_a_token_that_jira_rejects_is_an_error_and_not_an_empty_search(fake, load):
    fake.add()
    with pytest.raises(BackendError, match="rejected the credentials; the token may have expired"):
        await signals_of(load(fake, token="expired").tracker, fake.query, 5)


@only(JiraDataCenter)
async def test_a_jira_that_is_open_to_all_is_searched_with_no_token(fake, load):
    assert await signals_of(load(fake, token=None).tracker, fake.query, 5) == []


@only(JiraCloud)
async def test_through_atlassians_gateway_links_and_pasted_addresses_are_the_sites(fake, load):
    fake.add()
    address = "https://acme.atlassian.net/browse/OPS-1"
    assert (await ticket_signal([load(fake, ui_url="acme.atlassian.net/")], address)).url == address
    with pytest.raises(InputError, match=r"ui_url.*must be an address"):
        load(fake, ui_url="acme site")


@only(JiraDataCenter)
async def test_one_sites_ticket_is_not_taken_for_the_one_with_its_key_at_another(fake, load):
    europe, inbox, issue = load_pack("jira/eu", fake.settings), RecordingInbox(), fake.add()
    await sweep(europe.tracker, fake.query, inbox, OPERATOR, limit=5)
    await europe.sources[0].receive(fake.webhook("opened", issue), inbox)
    await europe.close()
    (signal, key), told = inbox.submitted
    assert (signal, key) == told and signal.reply_to == f"{europe.destinations[0].name}:OPS-1"
    await load(fake).destinations[0].deliver(delivery(report(signal=signal)))
    assert not issue.comments and len(fake.issues) == 2


@only(JiraDataCenter)
async def test_a_jira_ticket_is_opened_with_the_fields_that_its_project_requires(fake, load):
    pack = load(fake, issue_type="Incident", labels=["on call"], fields={"customfield_1": {"value": "Sev2"}})
    await pack.destinations[0].deliver(delivery(report()))
    fields = fake.server.requests[-1].json["fields"]
    assert (fields["issuetype"], fields["customfield_1"], fields["labels"][0]) == (
        {"name": "Incident"},
        {"value": "Sev2"},
        "on-call",
    )
    with pytest.raises(DeliveryError, match=r"set packs\.jira\.project") as failed:
        await load(fake, project=None).destinations[0].deliver(delivery(report()))
    assert failed.value.final


@only(JiraCloud)
@pytest.mark.parametrize("status", [404, 429])
async def test_a_link_that_fails_never_leads_to_a_second_ticket(fake, load, status):
    pack, answer = load(fake, reply="ticket"), fake.answer
    fake.answer = lambda request: (status, {}, {"Retry-After": "0"}) if "issueLink" in request.path else answer(request)
    news = delivery(report(signal=await ticket_signal([pack], fake.key(fake.add()))))
    if status == 404:
        assert await pack.destinations[0].deliver(news) == {"address": "OPS-2"}
        return
    with pytest.raises(DeliveryError) as failed:
        await pack.destinations[0].deliver(news)
    assert failed.value.wait == 60


@only(GitHub)
async def test_githubs_webhook_may_be_a_form(fake, load):
    hook, inbox = fake.webhook("opened", fake.add("1 + 1 & more")), RecordingInbox()
    form = replace(hook, body=urlencode({"payload": hook.body}).encode())
    await load(fake, webhook_secret=None).sources[0].receive(form, inbox)
    assert inbox.submitted[0][0].title == "acme/shop#1: 1 + 1 & more"


@only(GitHub)
async def test_a_stranger_on_github_starts_nothing_until_a_maintainer_labels_the_issue(fake, load):
    receive, inbox = load(fake, only_labels=["incident"]).sources[0].receive, RecordingInbox()
    issue = fake.add(labels=["incident"])
    for event in ("opened", "labelled", "commented"):
        await receive(fake.webhook(event, issue, association="NONE", comment="/rootcall"), inbox)
    assert not inbox.submitted
    await receive(fake.webhook("labelled", issue, association="NONE", sender="maintainer"), inbox)
    assert len(inbox.submitted) == 1


@only(GitHub)
@pytest.mark.parametrize(
    ("private", "role", "heeded"),
    [
        (True, "read", True),
        (True, None, False),
        (False, "maintain", True),
        (False, "triage", True),
        (False, None, False),
    ],
)
async def test_staff_whose_membership_is_private_are_known_by_their_role(fake, load, private, role, heeded):
    fake.private, fake.role = private, role
    receive, inbox, issue = load(fake).sources[0].receive, RecordingInbox(), fake.add()
    for event in ("opened", "commented"):
        reply = await receive(fake.webhook(event, issue, association="CONTRIBUTOR", comment="/rootcall"), inbox)
        assert reply.body.get("ignored") == (None if heeded else "ana has no role in acme/shop")
    assert len(inbox.submitted) == (2 if heeded else 0)


@only(GitHub)
async def test_a_role_that_github_does_not_tell_starts_nothing_and_is_asked_for_only_when_it_matters(fake, load):
    receive, inbox, issue = load(fake).sources[0].receive, RecordingInbox(), fake.add()
    await receive(fake.webhook("commented", issue, association="NONE", comment="Me too."), inbox)
    assert fake.server.requests == []
    fake.faults = [(403, {"message": "Must have push access to view collaborator permission."}), (502, b"")]
    hook = fake.webhook("opened", issue, association="NONE")
    assert "cannot read ana's role" in (await receive(hook, inbox)).body["ignored"]
    with pytest.raises(BackendError, match="502"):
        await receive(hook, inbox)
    assert not inbox.submitted


@only(GitHub)
async def test_githubs_secondary_limits_give_their_pause_and_a_plain_403_none(fake, load):
    secondary = {"message": "You have exceeded a secondary rate limit."}
    fake.faults = [(403, secondary, {"Retry-After": "90"}), (403, secondary), (403, {"message": "Not accessible"})]
    for wait in (90, 60, None):
        with pytest.raises(DeliveryError) as failed:
            await load(fake).destinations[0].deliver(delivery(report()))
        assert failed.value.wait == wait


@only(GitHub)
async def test_a_github_search_is_never_of_all_github_and_skips_pull_requests(fake, load):
    with pytest.raises(InputError, match="needs repo:"):
        await signals_of(load(fake, repository=None).tracker, "slow", 5)
    fake.faults = [(200, {"items": [{"pull_request": {}}]})]
    assert await signals_of(load(fake).tracker, "org:acme slow", 5) == []
    assert fake.server.requests[0].query["q"] == "org:acme slow is:issue"


@only(Linear)
async def test_a_linear_query_becomes_a_filter_of_open_issues_and_a_replayed_webhook_is_refused(fake, load):
    pack = load(fake)
    await signals_of(pack.tracker, 'label:"on call"', 5)
    assert fake.server.requests[0].json["variables"]["filter"]["and"] == [
        {"labels": {"some": {"name": {"eqIgnoreCase": "on call"}}}},
        {"state": {"type": {"nin": ["completed", "canceled", "duplicate"]}}},
    ]
    with pytest.raises(InputError, match="no 'colour:'"):
        await signals_of(pack.tracker, "colour:red", 5)
    with pytest.raises(RefusedError, match="stale"):
        await pack.sources[0].receive(fake.webhook("opened", fake.add(), age=600), RecordingInbox())


@only(Linear)
async def test_a_duplicate_in_linear_is_closed(fake, load):
    pack, inbox, duplicate = load(fake), RecordingInbox(), fake.add(state="duplicate")
    fake.add()
    assert [signal.labels["ticket"] for signal in await signals_of(pack.tracker, "slow", 5)] == ["ENG-2"]
    await pack.sources[0].receive(fake.webhook("other", duplicate), inbox)
    assert inbox.resolved == ["linear:ENG-1"]


LABELS = {"alertname": "Slow", "namespace": "shop", "pod": "cart-7d9f8b6c5-x2k4q"}
SOURCE = "http://prometheus:9090/graph?g0.expr=latency+%3E+1&g0.tab=1"
FIRING = {"status": "firing", "labels": LABELS, "annotations": {"summary": "slow"}, "generatorURL": SOURCE}
FIRING |= {"startsAt": iso(START), "endsAt": "0001-01-01T00:00:00Z", "fingerprint": "c0ffee"}
LISTING = "Labels:\n" + "".join(f" - {name} = {value}\n" for name, value in LABELS.items())


@only(PagerDuty)
@pytest.mark.parametrize(
    "firing",
    [[FIRING], json.dumps([FIRING]), f"{LISTING}Annotations:\n - summary = slow\nSource: {SOURCE}\n"],
    ids=["list", "json", "listing"],
)
async def test_an_incident_has_the_labels_and_the_rule_however_alertmanager_wrote_them(fake, load, firing):
    signal = await ticket_signal([load(fake)], fake.key(fake.add(body=firing)))
    assert LABELS.items() <= signal.labels.items()
    assert (signal.subject.name, signal.expression) == ("cart", "latency > 1")
    assert START <= signal.time <= START + 300


@only(PagerDuty)
@pytest.mark.parametrize("firing", ["3", "[]", '[{"labels": 1}]', "[" * 5000, {"a": 1}, [None]], ids=range(6))
async def test_a_detail_of_that_name_that_is_no_alert_is_only_text(fake, load, firing):
    signal = await ticket_signal([load(fake)], fake.key(fake.add(body=firing)))
    assert (signal.subject, signal.expression, "firing:" in signal.text) == (None, None, True)


@only(PagerDuty)
async def test_an_incident_that_has_been_open_for_months_is_found(fake, load):
    fake.add(created=START - 90 * DAY)
    assert len(await signals_of(load(fake).tracker, "status:triggered", 5)) == 1


@only(PagerDuty)
async def test_an_incident_has_its_alerts_labels_and_starts_a_case_even_if_they_cannot_be_read(fake, load):
    listed = "Labels:\n - namespace = shop\n - pod = cart-7d9f8b6c5-x2k4q\nAnnotations:\n - summary = slow\n"
    receive, inbox, issue = load(fake).sources[0].receive, RecordingInbox(), fake.add(body=listed)
    await receive(fake.webhook("opened", issue), inbox)
    fake.faults = [(503, b"")]
    await receive(fake.webhook("opened", issue), inbox)
    (whole, _), (bare, _) = inbox.submitted
    assert (whole.subject.name, whole.subject.namespace, bare.subject) == ("cart", "shop", None)
    assert "summary" not in whole.labels


@only(PagerDuty)
async def test_pagerduty_says_what_a_query_or_a_note_lacks(fake, load):
    with pytest.raises(InputError, match="status:triggered"):
        await signals_of(load(fake).tracker, "checkout", 5)
    with pytest.raises(DeliveryError, match=r"packs\.pagerduty\.email"):
        await load(fake, email=None).destinations[0].deliver(delivery(report()))

"""What holds for each of the trackers."""

import json
import time
from dataclasses import replace

import pytest

from rootcall.app.tickets import ticket_signal
from rootcall.plugin import Answer, BackendError, DeliveryError, InputError, News, RefusedError
from rootcall.sdk.tickets.intake import signals_of, sweep
from tests.support.bundles import START
from tests.support.news import HOSTILE, OPERATOR, RecordingInbox, delivery, proposal, report, verdict
from tests.support.trackers import SECRET, TOKEN, Issue

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


async def from_ticket(fake, pack, **rest):
    """A ticket, and the conclusion of its case."""
    issue = fake.add()
    return issue, delivery(report(signal=await ticket_signal([pack], fake.key(issue)), **rest))


async def send(pack, news):
    return await pack.destinations[0].deliver(news)


async def hear(pack, webhook, inbox=None):
    inbox = inbox or RecordingInbox()
    assert (await pack.sources[0].receive(webhook, inbox)).status == 200
    return inbox


async def test_a_ticket_is_found_by_its_key_or_address_with_its_service_and_start(fake, load):
    issue = fake.add("Orders fail", "Customers see errors since 02:58 UTC.", labels=["service:checkout"])
    for text in (
        fake.key(issue),
        fake.page(issue),
        f" <{fake.page(issue)}?focus=1#c2> ",
        f"{fake.name}:{fake.key(issue)}",
    ):
        signal = await ticket_signal([load(fake)], text)
        assert (signal.kind, signal.title) == ("ticket", f"{fake.key(issue)}: Orders fail")
        assert (signal.subject.name, signal.start, signal.time) == ("checkout", START - 120, START + 300)
        assert (signal.url, signal.reply_to) == (fake.page(issue), None)


async def test_a_label_or_an_assignee_can_stand_for_a_service(fake, load):
    pack = load(fake, services={"Team Money": "payment", "ANA": "cart"})
    both, assigned = fake.add(labels=["team money"], assignee="ana"), fake.add(assignee="ana")
    assert (await ticket_signal([pack], fake.key(both))).subject.name == "payment"
    assert (await ticket_signal([pack], fake.key(assigned))).subject.name == "cart"


async def test_a_description_is_not_taken_for_a_ticket(fake, load):
    for text in ("checkout is slow", "payment-1", "POSTGRES", "OPS-1 is slow", "../..#1", ""):
        assert await ticket_signal([load(fake)], text) is None
    assert not fake.server.requests


async def test_the_same_path_on_another_site_is_not_fetched(fake, load):
    elsewhere = "https://other.example/" + fake.page(fake.add()).split("/", 3)[3]
    with pytest.warns(UserWarning, match="no configured tracker"):
        assert await ticket_signal([load(fake)], elsewhere) is None
    assert not fake.server.requests


async def test_a_missing_ticket_and_a_wrong_token_are_each_one_line(fake, load):
    with pytest.raises(BackendError, match=r"(?i)not (found|exist)"):
        await ticket_signal([load(fake)], fake.key(Issue(9, "")))
    with pytest.raises(BackendError, match=r"401.*token") as refused:
        await load(fake, token="wrong-token").probe()
    assert "wrong-token" not in str(refused.value)
    assert {TOKEN, SECRET} <= set(load(fake).secrets)
    assert fake.server.url in await load(fake).probe()


async def test_a_reply_of_another_shape_is_an_error_and_no_crash(fake, load):
    for body in ([], {}, {"data": None, "issues": 3, "items": [1], "incidents": [{}]}, b"<html>"):
        fake.faults = [(200, body)]
        with pytest.raises(BackendError):
            await ticket_signal([load(fake)], fake.key(fake.add()))


async def test_a_search_is_paged_to_its_end_or_to_the_limit(fake, load):
    keys = [fake.key(fake.add()) for _ in range(8)]
    tracker = load(fake).tracker
    assert [signal.labels["ticket"] for signal in await signals_of(tracker, fake.query, 100)] == keys
    assert len(await signals_of(tracker, fake.query, 4)) == 4


async def test_a_sweep_keys_each_ticket_as_its_webhook_does_and_leaves_out_our_own(fake, load):
    pack, inbox, issue = load(fake), RecordingInbox(), fake.add()
    await send(pack, delivery(report()))
    await sweep(pack.tracker, fake.query, inbox, OPERATOR, limit=10)
    await hear(pack, fake.webhook("opened", issue), inbox)
    swept, told = inbox.submitted
    assert len(fake.issues) == 2 and swept == told


async def test_a_case_from_a_ticket_is_answered_there_from_conclusion_to_verdict(fake, load):
    pack = load(fake)
    issue, concluded = await from_ticket(fake, pack, proposal=proposal())
    memo = await send(pack, replace(concluded, url="https://rootcall.example/cases/c1"))
    fixed = report(signal=concluded.signal, proposal=proposal(status="applied"), verdict=verdict())
    for news in (News.VERIFIED, News.RESOLVED):
        memo = await send(pack, delivery(fixed, news, memo=memo))
    first, second = map(json.dumps, issue.comments)
    for words in ("payment: slow responses", "20 ms to 420 ms", "from 0 to 2", "https://rootcall.example/cases/c1"):
        assert words in first
    assert "tok-123" not in first and "2 of 2 replicas are ready" in second
    assert (memo, len(fake.issues)) == ({"address": fake.key(issue)}, 1)


async def test_a_comment_whose_reply_was_lost_is_not_written_again_however_many_precede_it(fake, load):
    pack = load(fake)
    issue, concluded = await from_ticket(fake, pack)
    issue.comments, fake.lose = ["Looking."] * 7, True
    with pytest.raises(BackendError, match="502"):
        await send(pack, concluded)
    await send(pack, replace(concluded, attempt=2))
    assert len(issue.comments) == 8


async def test_an_alert_opens_one_ticket_although_the_reply_was_lost_and_later_news_goes_there(fake, load):
    pack, concluded, fake.lose = load(fake), delivery(report()), True
    with pytest.raises(DeliveryError) as lost:
        await send(pack, concluded)
    assert lost.value.wait == 60 and not lost.value.final
    for _ in range(5):
        fake.add()
    memo = await send(pack, replace(concluded, attempt=2))
    await send(pack, delivery(report(), News.RESOLVED, memo=memo))
    opened = fake.issues[0]
    assert (len(fake.issues), opened.title) == (6, "payment: slow responses (HighLatency)")
    assert "Resolved: HighLatency" in json.dumps(opened.comments)


async def test_no_ticket_is_opened_for_no_incident(fake, load):
    assert not await send(load(fake), delivery(report(outcome="no_incident")))
    assert not fake.issues


async def test_a_ticket_can_be_answered_with_a_linked_one(fake, load):
    pack = load(fake, reply="ticket")
    origin, concluded = await from_ticket(fake, pack)
    for _ in range(2):
        await send(pack, concluded)
    _, opened = fake.issues
    assert fake.page(origin) in json.dumps(opened.body) and not origin.comments
    assert opened.links == ([origin.number] if fake.name in ("jira", "linear") else [])


async def test_a_tracker_can_be_read_only(fake, load):
    pack = load(fake, reply="none")
    issue, concluded = await from_ticket(fake, pack)
    await send(pack, concluded)
    assert (fake.issues, issue.comments) == ([issue], [])


async def test_its_own_kind_of_rate_limit_gives_the_pause_and_an_outage_is_retried(fake, load):
    pack = load(fake)
    issue, concluded = await from_ticket(fake, pack)
    fake.faults = [fake.limit(600), (503, b"<html>Down for maintenance</html>")]
    for wait in (pytest.approx(600, abs=30), None):
        with pytest.raises(DeliveryError) as failed:
            await send(pack, concluded)
        assert (failed.value.wait, failed.value.final) == (wait, False)
    await send(pack, replace(concluded, attempt=3))
    assert len(issue.comments) == 1


async def test_oversized_text_is_cut_to_fit_and_keeps_the_conclusion_and_the_mark(fake, load):
    pack, text = load(fake), "word <&*> é😀 " * 800
    issue, concluded = await from_ticket(fake, pack, text=text, facts=35)
    alert = report(text, facts=35, signal=report().signal.model_copy(update={"title": f"{text}\nmore"}))
    for news in (concluded, concluded, delivery(alert), delivery(alert)):
        await send(pack, news)
    (comment,), (_, opened) = issue.comments, fake.issues
    assert len(comment if isinstance(comment, str) else json.dumps(comment)) <= fake.longest
    assert "payment: slow responses" in str(comment) and "… and " in str(comment) and len(opened.title) <= 200


async def test_text_from_outside_cannot_mention_or_link(fake, load):
    pack = load(fake)
    await send(pack, delivery(report(HOSTILE, signal=report().signal.model_copy(update={"title": HOSTILE}))))
    (opened,) = fake.issues
    for live in ("@octocat", "@U1", "#12 ", "OPS-7", "gh-3", "://evil", "www.evil", "evil.com", ":tada:", "\\u001b"):
        assert live not in json.dumps([opened.title, opened.body])
    assert "octocat" in json.dumps(opened.body)


async def test_a_webhook_starts_a_case_and_closing_the_ticket_resolves_it(fake, load):
    pack, issue, inbox = load(fake), fake.add(body="Service: cart"), RecordingInbox()
    for event in ("opened", "labelled", "other", "closed"):
        await hear(pack, fake.webhook(event, issue), inbox)
    ((signal, key),) = inbox.submitted
    assert inbox.resolved == [key] == [signal.reply_to]
    assert signal.model_copy(update={"reply_to": None}) == await ticket_signal([pack], fake.key(issue))


async def test_a_reopened_ticket_is_about_the_present(fake, load):
    ((signal, _),) = (await hear(load(fake), fake.webhook("reopened", fake.add(body="since 02:58 UTC")))).submitted
    assert signal.start is None and signal.time == pytest.approx(time.time(), abs=60)


async def test_with_only_labels_a_ticket_starts_a_case_once_it_has_one(fake, load):
    pack, issue = load(fake, only_labels=["Incident"]), fake.add()
    assert not (await hear(pack, fake.webhook("opened", issue))).submitted
    issue.labels = ["incident"]
    assert (await hear(pack, fake.webhook("opened" if fake.name == "pagerduty" else "labelled", issue))).submitted


async def test_a_forged_or_altered_webhook_is_refused(fake, load):
    pack, genuine = load(fake), fake.webhook("opened", fake.add())
    assert pack.sources[0].signed and not load(fake, webhook_secret=None).sources[0].signed
    odd = dict.fromkeys(genuine.headers, "é\udc80")
    altered = replace(genuine, body=genuine.body.replace(b"slow", b"down"))
    for forged in (
        fake.webhook("opened", fake.add(), secret="guess"),
        altered,
        replace(genuine, headers={}),
        replace(genuine, headers=odd),
    ):
        with pytest.raises(RefusedError, match="signature"):
            await hear(pack, forged)


async def test_a_malformed_webhook_is_bad_input(fake, load):
    for body in (b"", b"[]", b"{", b"[" * 100_000, b'{"issue": 1, "event": 1, "type": "Issue", "data": 1}'):
        with pytest.raises(InputError):
            await hear(load(fake, webhook_secret=None), replace(fake.webhook("opened", fake.add()), body=body))


async def test_our_own_comments_and_tickets_start_nothing(fake, load):
    pack, inbox = load(fake), RecordingInbox()
    issue, concluded = await from_ticket(fake, pack, text="/rootcall again")
    await send(pack, concluded)
    await send(pack, delivery(report()))
    await hear(pack, fake.webhook("commented", issue, comment=issue.comments[0]), inbox)
    await hear(pack, fake.webhook("commented", issue, comment="Thanks, /rootcall"), inbox)
    await hear(pack, fake.webhook("opened", fake.issues[1]), inbox)
    assert not (inbox.submitted or inbox.asked)


async def test_a_comment_can_ask_for_another_look_or_ask_a_question_which_is_answered_there(fake, load):
    pack, inbox = load(fake), RecordingInbox()
    issue, concluded = await from_ticket(fake, pack)
    inbox.addresses[fake.name, fake.key(issue)] = "c1"
    for comment in ("/rootcall", "/rootcall Is the database slow?"):
        await hear(pack, fake.webhook("commented", issue, comment=comment), inbox)
    ((again, _),), ((question, case, _, reply_to),) = inbox.submitted, inbox.asked
    assert again.time > concluded.signal.time and (question, case) == ("Is the database slow?", "c1")
    for asked_at in (None, "slack:C1/1.2", reply_to):
        answer = Answer(case="c1", text="It is not.")
        await send(pack, delivery(concluded.report, News.ANSWERED, answer=answer, reply_to=asked_at))
    (comment,) = issue.comments
    assert "It is not." in str(comment)

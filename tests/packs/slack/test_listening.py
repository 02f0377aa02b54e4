import asyncio
import json
from contextlib import closing

import pytest

from rootcall.packs.slack import load
from rootcall.plugin import BackendError, Caller, InputError, RefusedError, Webhook
from tests.support import news
from tests.support.slack import APP_TOKEN, APPROVER, OPERATOR, STRANGER, Socket, click, event, signed

pytestmark = pytest.mark.anyio


@pytest.fixture
def inbox():
    return news.RecordingInbox()


@pytest.fixture
async def card(slack, inbox):
    memo = await load(slack.settings).destinations[0].deliver(news.delivery(news.report(proposal=news.proposal())))
    inbox.addresses["slack", memo["address"]] = "c1"
    return slack.messages[0]


@pytest.fixture
def hear(slack, inbox):
    async def heard(request, **changes):
        body, headers = signed(request) if isinstance(request, dict) else request
        (source,) = load(slack.settings | changes).sources
        return await source.receive(Webhook(body=body, headers=headers, caller=news.OPERATOR), inbox)

    return heard


async def test_slack_can_verify_the_address(hear):
    assert (await hear({"type": "url_verification", "challenge": "abc"})).body == {"challenge": "abc"}


async def test_a_click_decides_as_the_person_who_clicked(hear, inbox, card):
    for label in ("Approve", "Reject"):
        await hear(click(card, label, APPROVER))
    ana = Caller(name="ana", role="approver")
    assert inbox.decided == [("tok-123", ana, True), ("tok-123", ana, False)]


async def test_forged_altered_and_stale_clicks_are_refused(hear, inbox, card):
    approval = click(card, "Approve", APPROVER)
    body, headers = signed(click(card, "Approve", STRANGER))
    for request in (
        signed(approval, secret="guess"),
        signed(approval, age=330),
        signed(approval, age=-330),
        (body.replace(STRANGER.encode(), APPROVER.encode()), headers),
        (body, {}),
        (b"\xff", headers),
        (body, headers | {"x-slack-request-timestamp": "9" * 400}),
        (body, headers | {"x-slack-signature": "é"}),
    ):
        with pytest.raises(RefusedError):
            await hear(request)
    assert not inbox.decided


async def test_someone_who_may_not_approve_is_told_so_in_private(hear, inbox, card, slack):
    for user in (OPERATOR, STRANGER):
        assert (await hear(click(card, "Approve", user))).status == 200
    await hear(click(card, "Approve", STRANGER, team="T0OTHER"), default_role="approver")
    assert not inbox.decided and [one["user"] for one in slack.whispers] == [OPERATOR, STRANGER, STRANGER]
    assert "has the role operator, and it takes approver" in slack.whispers[0]["text"]
    await hear(click(card, "Approve", STRANGER), default_role="approver")
    assert inbox.decided == [("tok-123", Caller(name=f"slack:{STRANGER}", role="approver"), True)]


async def test_a_mention_starts_a_case_under_one_key_however_often_it_is_sent(hear, inbox, slack):
    said = slack.say(
        "C0RANDOM", "<@U0BOT> <http://shop.example|shop.example> is slow &amp; failing for the last 40 minutes"
    )
    for kind in ("app_mention", "message", "app_mention"):
        await hear(event(said, OPERATOR, kind))
    (signal, key), again = inbox.submitted
    assert (signal, key) == again and signal.reply_to == key == f"slack:C0RANDOM/{said['ts']}"
    assert signal.title == "shop.example is slow & failing for the last 40 minutes"
    assert signal.time == pytest.approx(float(said["ts"]) - 600)


async def test_a_mention_under_another_tools_alert_is_about_that_alert(hear, inbox, slack):
    alert = slack.say("C0ALERTS", "", attachments=[{"title": "[FIRING] HighLatency", "text": "service=checkout"}])
    await hear(event(slack.say("C0ALERTS", "<@U0BOT>", thread_ts=alert["ts"]), OPERATOR))
    ((signal, _),) = inbox.submitted
    assert (signal.subject.name, signal.reply_to) == ("checkout", f"slack:C0ALERTS/{alert['ts']}")


@pytest.mark.parametrize(
    ("text", "kind", "rest", "question"),
    [
        ("<@U0BOT> show the logs", "app_mention", {}, "show the logs"),
        ("Is it the database?", "message", {}, "Is it the database?"),
        ("<@U0BOT> is it the database?", "message", {}, None),
        ("<@U0ANA> can you look?", "message", {}, None),
        ("I am on it.", "message", {}, None),
        ("Is it the database?", "message", {"bot_id": "B0ROOTCALL"}, None),
        ("Is it the database?", "message", {"subtype": "message_changed"}, None),
    ],
)
async def test_in_a_cases_thread_what_is_meant_for_us_is_a_follow_up(
    hear, inbox, slack, card, text, kind, rest, question
):
    said = slack.say(card["channel"], text, thread_ts=card["ts"])
    await hear(event(said, OPERATOR, kind, **rest))
    expected = (question, "c1", f"slack:C0ALERTS/{said['ts']}", f"slack:C0ALERTS/{card['ts']}")
    assert inbox.asked == [expected] * bool(question) and not inbox.submitted


async def test_a_mention_that_is_refused_is_answered_in_private_and_a_question_to_the_room_is_not(
    hear, inbox, slack, card
):
    said = slack.say(card["channel"], "Why?", thread_ts=card["ts"])
    await hear(event(said, STRANGER, "message"))
    await hear(event(said, STRANGER, user_team="T0OTHER"), default_role="operator")
    inbox.refusal = InputError("questions need a model")
    await hear(event(said, OPERATOR))
    first, second = (one["text"] for one in slack.whispers)
    assert "role viewer" in first and "need a model" in second and not inbox.asked


@pytest.mark.parametrize("payload", [{"type": "block_actions"}, {"type": "event_callback", "event": []}])
async def test_a_request_of_another_shape_is_bad_input(hear, payload):
    with pytest.raises(InputError, match="not in the expected form"):
        await hear(payload)


@pytest.mark.servers
async def test_socket_mode_takes_clicks_acknowledges_them_and_reconnects(slack, inbox, card, stack):
    slack.socket = socket = stack.enter_context(closing(Socket()))
    (source,) = load(slack.settings | {"signing_secret": None, "app_token": APP_TOKEN}).sources
    listening = asyncio.create_task(source.listen(inbox))

    def converse():
        for number, label in enumerate(("Approve", "Reject")):
            connection = socket.connections.get(timeout=60)
            envelope = {"type": "interactive", "envelope_id": f"e{number}", "payload": click(card, label, APPROVER)}
            connection.send(json.dumps(envelope))
            assert json.loads(connection.recv(60))["envelope_id"] == f"e{number}"
            if not number:
                connection.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    try:
        await asyncio.to_thread(converse)
    finally:
        listening.cancel()
        await asyncio.wait([listening])
    assert source.receive is None and [approve for _, _, approve in inbox.decided] == [True, False]
    with pytest.raises(BackendError, match=r"invalid_auth; check packs\.slack\.app_token"):
        await load(slack.settings | {"app_token": "xapp-wrong"}).sources[0].listen(inbox)

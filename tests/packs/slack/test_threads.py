import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slack_sdk.models.blocks import Block

from rootcall.core.remedy import Escalation
from rootcall.packs.slack import load
from rootcall.packs.slack.blocks import Message
from rootcall.plugin import Answer, BackendError, DeliveryError, InputError, News
from rootcall.sdk.outline import report_outline
from tests.support.bundles import START
from tests.support.news import ALERT, HOSTILE, delivery, proposal, report, verdict
from tests.support.slack import SECRET, TOKEN, buttons, shown, texts

pytestmark = pytest.mark.anyio
APPROVED = {"decided_by": "ana", "decided": START}
STUCK = {
    "disposition": "escalated",
    "escalation": Escalation(reasons=["Argo CD owns it."], patch="spec:\n  replicas: 2"),
}


class Teller:
    """Delivers as the outbox does, handing back the memo."""

    def __init__(self, given, which=0):
        self.destination, self.memo = load(given).destinations[which], {}

    async def __call__(self, news):
        self.memo = await self.destination.deliver(replace(news, memo=self.memo)) or self.memo


@pytest.fixture
def tell(slack):
    return Teller(slack.settings)


async def test_one_card_goes_from_triage_to_the_verdict_with_each_step_in_its_thread(slack, tell):
    await tell(delivery(report(incomplete="the model has not finished"), News.TRIAGED))
    (card,) = slack.at("alerts")
    assert "has not finished" in shown(card) and not buttons(card)

    await tell(delivery(report("The model agrees.", proposal=proposal()), url="https://rootcall.example/cases/c1"))
    assert "The model agrees." in shown(card) and "has not finished" not in shown(card)
    assert {label: one["value"] for label, one in buttons(card).items()} == {"Approve": "tok-123", "Reject": "tok-123"}
    assert "<https://rootcall.example/cases/c1|Open the case>" in shown(card) and "tok-123" not in shown(card)

    await tell(delivery(report(proposal=proposal(status="approved", **APPROVED)), News.DECIDED))
    assert not buttons(card)
    fixed = report(proposal=proposal(status="applied", **APPROVED), verdict=verdict())
    for news in (News.VERIFIED, News.RESOLVED):
        await tell(delivery(fixed, news))
    decided, verified, resolved = map(shown, slack.at("alerts", card["ts"]))
    assert "Approved by ana" in decided and verified.startswith("Recovered\n") and resolved == "Resolved: HighLatency"
    assert shown(card).startswith("Resolved · payment: slow responses") and len(slack.messages) == 4
    assert tell.memo["address"] == f"C0ALERTS/{card['ts']}"


async def test_a_case_whose_alert_may_still_fire_is_not_called_resolved(slack, tell):
    await tell(delivery(report()))
    await tell(delivery(report(), News.RESOLVED, caveat="It is no longer sent"))
    (card,) = slack.at("alerts")
    assert shown(card).startswith("Closed · payment")
    assert list(map(shown, slack.at("alerts", card["ts"]))) == ["Closed: HighLatency\nIt is no longer sent."]


async def test_a_fix_that_did_not_work_offers_its_undo_and_escalates(slack, tell):
    await tell(delivery(report(proposal=proposal())))
    undo = proposal(id="p2", token="tok-undo", undoes="p1")
    await tell(delivery(report(proposal=undo, verdict=verdict("not_recovered"), **STUCK), News.VERIFIED))
    (card,), (escalated,) = slack.at("alerts"), slack.at("oncall")
    (reply,) = map(shown, slack.at("alerts", card["ts"]))
    assert reply.startswith("Not recovered") and "Proposed undo" in reply
    assert buttons(card)["Approve"]["value"] == "tok-undo" and not buttons(escalated)


async def test_an_escalation_goes_once_to_its_own_channel_with_the_patch_and_a_link_to_the_thread(slack, tell):
    for news in (News.TRIAGED, News.CONCLUDED, News.DECIDED, News.RESOLVED):
        await tell(delivery(report(**STUCK), news))
        assert len(slack.at("oncall")) == (news is not News.TRIAGED)
    (card,), (escalated,) = slack.at("alerts"), map(shown, slack.at("oncall"))
    assert escalated.startswith("Needs a person") and "Argo CD owns it." in escalated
    assert "spec:\n  replicas: 2" in escalated and f"/p{card['ts']}|Go to the thread>" in escalated


async def test_an_escalation_channel_that_cannot_be_posted_to_is_reported_in_the_thread(slack):
    await Teller(slack.settings | {"escalation_channel": "C0GONE"})(delivery(report(**STUCK)))
    card, reply = slack.messages
    assert reply["thread_ts"] == card["ts"] and "invite the app" in shown(reply)


async def test_a_case_that_a_mention_began_is_told_in_that_thread_as_are_its_answers(slack, tell):
    thread = slack.say("C0RANDOM", "<@U0BOT> what is wrong?")["ts"]
    mine = report(signal=ALERT.model_copy(update={"reply_to": f"slack:C0RANDOM/{thread}"}))
    await tell(delivery(mine))
    for asked_at in (None, "jira:OPS-1", mine.signal.reply_to):
        answer = Answer(case="c1", text="No.\nIt is 42.", unverified=["42"])
        await tell(delivery(mine, News.ANSWERED, answer=answer, reply_to=asked_at))
    _, answered = map(shown, slack.at("random", thread))
    assert "No.\nIt is 42." in answered and "Not found in any evidence: 42" in answered and not slack.at("alerts")


async def test_a_route_can_choose_a_teams_channel(slack):
    tell = Teller(slack.settings | {"channels": {"payments": "general"}}, 1)
    await tell(delivery(report()))
    assert (tell.destination.name, tell.destination.default, len(slack.at("general"))) == ("slack-payments", False, 1)


async def test_a_post_whose_reply_was_lost_is_found_again_pages_back_and_not_repeated(slack, tell):
    for news in (delivery(report()), delivery(report(verdict=verdict()), News.VERIFIED)):
        slack.lose = True
        with pytest.raises(DeliveryError):
            await tell(news)
        for _ in range(5):
            slack.say("C0ALERTS", "chatter")
        await tell(replace(news, attempt=2))
    card, reply = (one for one in slack.messages if "bot_id" in one)
    assert reply["thread_ts"] == card["ts"]


async def test_a_rate_limit_gives_its_pause_and_after_an_outage_the_card_arrives_once(slack, tell):
    news = delivery(report())
    slack.faults = [(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "30"}), (503, b"<html>Down</html>")]
    for attempt, wait in enumerate((30, None), 1):
        with pytest.raises(DeliveryError) as failed:
            await tell(replace(news, attempt=attempt))
        assert (failed.value.wait, failed.value.final) == (wait, False)
    slack.faults = [(200, {"ok": False, "error": "missing_scope"})]
    await tell(replace(news, attempt=3))
    assert len(slack.messages) == 1


async def test_a_deleted_card_is_posted_again(slack, tell):
    await tell(delivery(report(), News.TRIAGED))
    slack.messages.clear()
    await tell(delivery(report()))
    (card,) = slack.at("alerts")
    assert tell.memo["address"].endswith(card["ts"])


@pytest.mark.parametrize("text", ["word " * 2000, "&<" * 5000, "😀" * 10_000], ids=["words", "entities", "wide"])
async def test_oversized_text_is_clamped_and_keeps_its_buttons(slack, tell, text):
    big = report(text, facts=80, proposal=proposal())
    await tell(delivery(big.model_copy(update={"diagnosis": big.diagnosis.model_copy(update={"component": text})})))
    (card,) = slack.messages
    assert set(buttons(card)) == {"Approve", "Reject"} and "… and " in shown(card) and len(slack.server.requests) == 1


async def test_blocks_that_slack_refuses_fall_back_to_text_with_the_command_to_approve(slack, tell):
    slack.takes_blocks = False
    await tell(delivery(report(HOSTILE * 100, proposal=proposal())))
    (card,) = slack.messages
    assert (
        not card["blocks"] and card["text"].startswith("payment: slow") and "rootcall approve tok-123" in card["text"]
    )
    assert "<" not in card["text"] and "://evil" not in card["text"] and card["mrkdwn"] is False


async def test_text_from_outside_is_never_markup(slack, tell):
    await tell(delivery(report(HOSTILE, signal=ALERT.model_copy(update={"title": HOSTILE}))))
    (card,) = slack.messages
    assert [one["text"] for one in texts(card["blocks"]) if one["type"] == "mrkdwn"] == [
        "*Evidence*",
        "*Hypotheses, not checked*",
        "*Ruled out*",
    ]
    assert "<" not in json.dumps(card) and "&lt;!channel&gt;" in shown(card) and "://evil" not in card["text"]
    assert (card["parse"], card["link_names"], card["unfurl_links"]) == ("none", False, False)


@settings(max_examples=25)
@given(st.text(st.sampled_from("&<a 😀\n\x00\ud83d"), max_size=8), st.integers(1, 2000))
def test_any_text_makes_blocks_that_the_sdk_accepts(piece, times):
    message = Message(report_outline(report(piece * times, facts=3)), "mark", headed=True).rich
    for block in Block.parse_all(message["blocks"]):
        block.to_dict()
    assert all(one["text"].strip() for one in texts(message["blocks"]))
    json.dumps(message, ensure_ascii=False).encode()


async def test_an_incoming_webhook_gets_whole_messages_and_the_command_to_approve(slack):
    hooks = {
        name: f"{slack.server.url}/services/{to}/s3cr3t"
        for name, to in (("webhook_url", "alerts"), ("escalation_webhook_url", "oncall"))
    }
    tell, escalate = Teller(hooks), Teller(hooks, 1)
    slack.faults = [(429, b"rate_limited", {"Retry-After": "7"})]
    with pytest.raises(DeliveryError) as failed:
        await tell(delivery(report()))
    await tell(delivery(report(proposal=proposal())))
    slack.takes_blocks = False
    for teller in (tell, escalate, escalate):
        await teller(delivery(report(verdict=verdict("not_recovered"), **STUCK), News.VERIFIED))
    (first, second), (escalated,) = map(shown, slack.at("alerts")), slack.at("oncall")
    assert failed.value.wait == 7 and "rootcall approve tok-123" in first and not buttons(slack.messages[0])
    assert "Not recovered" in second and "HighLatency" in second and "Needs a person" in shown(escalated)
    assert News.TRIAGED not in tell.destination.news and "s3cr3t" in load(hooks).secrets


async def test_failures_name_their_cure(slack):
    assert await load(slack.settings).probe() == "the workspace Acme, as rootcall"
    assert {TOKEN, SECRET} <= set(load(slack.settings).secrets)
    with pytest.raises(BackendError, match=r"invalid_auth; check packs\.slack\.token"):
        await load(slack.settings | {"token": "xoxb-wrong"}).probe()
    with pytest.raises(BackendError, match="invite the app"):
        await Teller(slack.settings | {"channel": "nowhere"})(delivery(report()))
    slack.close()
    with pytest.raises(BackendError, match="cannot reach Slack"):
        await load(slack.settings).probe()


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({}, "either 'token'"),
        ({"token": "xoxb-1"}, "'channel' is required; quote"),
        ({"token": "xoxb-1", "signing_secret": " "}, "not empty"),
        ({"token": "xoxb-1", "channel": "a", "users": {"ana": "admin"}}, "member ID"),
        ({"token": "xoxb-1", "channel": "a", "users": {"U0ANA": "boss"}}, "'viewer', 'operator'"),
        ({"webhook_url": "https://hooks.example/a", "signing_secret": "s"}, "needs 'token'"),
        ({"webhook_url": "hooks"}, "https://"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, problem):
    with pytest.raises(InputError, match=problem):
        load(given)

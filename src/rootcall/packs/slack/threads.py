"""A case in Slack: one card that is kept up to date, and under it a thread with what happened since."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rootcall.packs.slack.api import Slack, SlackError
from rootcall.packs.slack.blocks import Message
from rootcall.packs.slack.settings import Settings
from rootcall.plugin import Delivery, DeliveryError, News, Report, SignalKind
from rootcall.sdk.outline import Outline, approval_notes, link, mark_of, outline_of, report_outline
from rootcall.sdk.reports import Disposition

ESCALATING = (News.CONCLUDED, News.DECIDED, News.VERIFIED)
GONE = ("message_not_found", "cant_update_message", "edit_window_closed")
CLOSED = ("missing_scope", "not_in_channel", "channel_not_found", "thread_not_found", "is_archived")


@dataclass(frozen=True)
class Threads:
    """The memo holds the thread's `address`, the `card`'s own time stamp, and what has been said so far."""

    slack: Slack
    settings: Settings
    name: str
    channel: str | None

    async def deliver(self, delivery: Delivery) -> Mapping[str, Any]:
        memo, outline = dict(delivery.memo), outline_of(delivery)
        if delivery.news is News.ANSWERED:  # a question that was asked elsewhere is answered there
            if outline and (asked := self._place(delivery.reply_to)):
                await self._post(delivery, Message(outline, mark_of(delivery.id)), *asked)
            return memo
        if delivery.news is News.RESOLVED:
            memo |= {"resolved": True, "closed": bool(delivery.caveat)}
        if delivery.report:
            memo |= await self._card(delivery, delivery.report, memo)
        if "address" not in memo:
            return memo
        channel, thread = memo["address"].split("/")
        if outline and delivery.news not in (News.TRIAGED, News.CONCLUDED):
            await self._post(delivery, Message(outline, mark_of(delivery.id)), channel, thread)
        if (elsewhere := self.settings.escalation_channel) and (why := _escalation(delivery, memo)):
            try:
                where = await self.slack.call("chat.getPermalink", channel=channel, message_ts=memo["card"])
                escalated = _escalated(delivery, why, link("Go to the thread", where["permalink"]))
                await self._post(delivery, escalated, elsewhere, None)
            except SlackError as error:
                if error.code not in CLOSED:
                    raise
                # Retrying would hold back the case's later events.
                failure = Outline(title="This could not be escalated", paragraphs=[str(error)])
                await self._post(delivery, Message(failure, mark_of(why)), channel, thread)
            memo["escalated"] = why
        return memo

    async def _card(self, delivery: Delivery, report: Report, memo: Mapping[str, Any]) -> dict[str, str]:
        state = "Closed" if memo.get("closed") else "Resolved" if memo.get("resolved") else None
        card = _card(delivery, report, buttons=self.settings.listens, state=state)
        channel, thread = self._place(delivery.signal.reply_to) or (self.channel, None)
        if "address" in memo:
            channel, root = memo["address"].split("/")
            try:
                await self.slack.send("chat.update", card, channel=channel, ts=memo["card"])
                return {}
            except SlackError as error:
                if error.code not in GONE:
                    raise
            thread = root if root != memo["card"] else None
        if channel is None:
            raise DeliveryError("packs.slack.channel is not set", final=True)
        posted = await self._post(delivery, card, channel, thread)
        if delivery.attempt > 1:  # it may be an earlier attempt's, and the case has moved on since
            await self.slack.send("chat.update", card, channel=posted["channel"], ts=posted["ts"])
        return {"address": f"{posted['channel']}/{thread or posted['ts']}", "card": posted["ts"]}

    async def _post(self, delivery: Delivery, message: Message, channel: str, thread: str | None) -> Any:
        try:
            if delivery.attempt > 1 and (posted := await self.slack.earlier(message.mark, channel, thread)):
                return posted
        except SlackError as error:
            if error.code not in CLOSED:  # if the history cannot be read, risk posting twice
                raise
        return await self.slack.send("chat.postMessage", message, channel=channel, thread_ts=thread)

    def _place(self, reply_to: str | None) -> tuple[str, str] | None:
        name, _, address = (reply_to or "").partition(":")
        channel, _, thread = address.partition("/")
        return (channel, thread) if name == self.name and thread else None


async def deliver_to_hook(slack: Slack, url: str, delivery: Delivery) -> None:
    """Post an event to an incoming webhook. It can neither edit nor thread, so each message names its case."""
    outline, report = outline_of(delivery), delivery.report
    if outline is None:
        return
    if delivery.news is News.CONCLUDED and report:
        message = _card(delivery, report, buttons=False, state=None)
    else:
        subject = delivery.signal.subject if delivery.signal.kind is SignalKind.ALERT else None
        about = f"{delivery.signal.title}{f' on {subject.name}' if subject else ''} · case {delivery.case}"
        notes = [*outline.notes, about, *approval_notes(report.proposal if report else None)]
        message = Message(replace(outline, notes=notes), mark_of(delivery.id))
    await slack.send_to_hook(url, message)


async def escalate_to_hook(slack: Slack, url: str, delivery: Delivery) -> Mapping[str, Any]:
    if not (why := _escalation(delivery, delivery.memo)):
        return delivery.memo
    await slack.send_to_hook(url, _escalated(delivery, why, []))
    return {"escalated": why}


def _card(delivery: Delivery, report: Report, *, buttons: bool, state: str | None) -> Message:
    outline = report_outline(report, delivery.url)
    outline = replace(
        outline,
        title=f"{state} · {outline.title}" if state else outline.title,
        notes=[*([] if buttons else approval_notes(report.proposal)), *outline.notes],
    )
    return Message(outline, mark_of(delivery.case), report.proposal if buttons else None, headed=True)


def _escalation(delivery: Delivery, memo: Mapping[str, Any]) -> str | None:
    """Return a mark for why the case needs a person, or None if it needs none or this was already posted."""
    report = delivery.report
    if report is None or delivery.news not in ESCALATING:
        return None
    if not (report.escalation or report.disposition is Disposition.ESCALATED):
        return None
    why = mark_of(delivery.case, report.escalation and report.escalation.reasons)
    return None if memo.get("escalated") == why else why


def _escalated(delivery: Delivery, mark: str, links: list[tuple[str, str]]) -> Message:
    outline = report_outline(delivery.report, delivery.url) if delivery.report else Outline(title="")
    return Message(
        replace(outline, title=f"Needs a person · {outline.title}", links=[*links, *outline.links]), mark, headed=True
    )

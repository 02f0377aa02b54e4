"""Slack: a thread for each case, with buttons and questions, or plain messages through an incoming webhook."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.packs.slack.api import Slack
from rootcall.packs.slack.listening import Listener
from rootcall.packs.slack.settings import Settings
from rootcall.packs.slack.threads import ESCALATING, Threads, deliver_to_hook, escalate_to_hook
from rootcall.plugin import Destination, News, Pack, Source
from rootcall.sdk.settings import validated


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.slack")
    return _bot(given) if given.token else _hook(given)


def _bot(settings: Settings) -> Pack:
    slack = Slack(settings)
    listener = Listener(slack, settings)

    async def probe() -> str:
        me = await slack.call("auth.test")
        return f"the workspace {me['team']}, as {me['user']}"

    source = Source(
        "slack",
        receive=listener.receive if settings.signing_secret else None,
        signed=True,
        listen=listener.listen if settings.app_token else None,
    )
    destinations = [
        Destination(
            name,
            Threads(slack, settings, name, channel).deliver,
            tuple(News),
            default=name == "slack" and bool(channel),
        )
        for name, channel in settings.destinations.items()
    ]
    sources = [source] if settings.listens else []
    return Pack(name="slack", sources=sources, destinations=destinations, probe=probe, secrets=settings.secrets)


def _hook(settings: Settings) -> Pack:
    slack, news = Slack(settings), (News.CONCLUDED, News.DECIDED, News.VERIFIED, News.RESOLVED, News.CORRECTED)
    destinations = [Destination("slack", partial(deliver_to_hook, slack, settings.webhook_url or ""), news)]
    if url := settings.escalation_webhook_url:
        destinations.append(Destination("slack-escalations", partial(escalate_to_hook, slack, url), ESCALATING))
    return Pack(name="slack", destinations=destinations, secrets=settings.secrets)

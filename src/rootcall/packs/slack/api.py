"""Slack's Web API and incoming webhooks, through the official SDK, which blocks and so runs in threads."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cached_property, partial
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, TypeVar

from rootcall.packs.slack.blocks import Message
from rootcall.packs.slack.settings import Settings
from rootcall.plugin import DeliveryError
from rootcall.sdk.retry import retry_after
from rootcall.sdk.times import DAY
from rootcall.sdk.tls import tls_problem

BY_ENVIRONMENT = "name a file that holds its CA in SSL_CERT_FILE"
"""The hint for a TLS failure, since this connection has no setting for a CA."""

if TYPE_CHECKING:
    from slack_sdk import WebClient

R = TypeVar("R")

MOST_PAGES = 20
PAGE = 200
BAD_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")
AS_IT_IS = {"parse": "none", "link_names": False, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

_HINTS = {
    "invalid_auth": "check packs.slack.token",
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check the channel, and invite the app to it",
    "missing_scope": "give the app the scopes that docs/slack.md lists, and install it again",
    "ratelimited": "it is limiting requests",
}


class SlackError(DeliveryError):
    def __init__(self, code: str, what: str, headers: Mapping[str, Any]) -> None:
        pause = next((str(value) for name, value in headers.items() if name.lower() == "retry-after"), "")
        hint = f"; {_HINTS[code]}" if code in _HINTS else ""
        super().__init__(f"Slack refused {what}: {code}{hint}", wait=retry_after(pause))
        self.code = code


class Slack:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._team = settings, ""

    @cached_property
    def client(self) -> "WebClient":
        """The SDK's client, with its retries turned off, since they could post twice."""
        from slack_sdk import WebClient

        settings = self._settings
        return WebClient(settings.token, f"{settings.url.rstrip('/')}/", round(settings.timeout), retry_handlers=[])

    async def call(self, method: str, **arguments: Any) -> Any:
        from slack_sdk.errors import SlackApiError

        function = getattr(self.client, method.replace(".", "_"))
        try:
            return (await _in_thread(lambda: function(**arguments))).data
        except SlackApiError as error:
            reply = error.response
            body, headers = (reply, {}) if isinstance(reply, dict) else (reply.data, reply.headers)
            raise SlackError(_code(body.get("error"), getattr(reply, "status_code", 0)), method, headers) from None

    async def team(self) -> str:
        """Return the id of the workspace in which the app is installed."""
        self._team = self._team or (await self.call("auth.test"))["team_id"]
        return self._team

    async def send(self, method: str, message: Message, **where: Any) -> Any:
        try:
            return await self.call(method, **where, **message.rich, **AS_IT_IS)
        except SlackError as error:
            if error.code not in BAD_BLOCKS:
                raise
        return await self.call(method, **where, **message.plain, **AS_IT_IS)

    async def send_to_hook(self, url: str, message: Message) -> None:
        from slack_sdk.webhook import WebhookClient

        hook = WebhookClient(url, round(self._settings.timeout), retry_handlers=[])
        reply = await _in_thread(partial(hook.send_dict, message.rich | AS_IT_IS))
        if reply.body in BAD_BLOCKS:
            reply = await _in_thread(partial(hook.send_dict, {"text": message.plain["text"]} | AS_IT_IS))
        if reply.status_code != 200:
            raise SlackError(_code(reply.body, reply.status_code), "the webhook's message", reply.headers)

    async def earlier(self, mark: str, channel: str, thread: str | None) -> dict[str, str] | None:
        """Return the channel and timestamp of the message with this mark, if it was posted."""
        channel = await self._id_of(channel)
        pages = (
            self._pages("conversations.replies", "messages", channel=channel, ts=thread)
            if thread
            else self._pages("conversations.history", "messages", channel=channel, oldest=f"{time.time() - DAY:.0f}")
        )
        async for message in pages:
            if message.get("bot_id") and mark in json.dumps(message):
                return {"channel": channel, "ts": message["ts"]}
        return None

    async def _id_of(self, channel: str) -> str:
        """Return a channel's id. Only the call that posts takes a name."""
        if not re.fullmatch(r"[CDG][A-Z0-9]+", channel):
            kinds = "public_channel,private_channel"
            async for conversation in self._pages(
                "users.conversations", "channels", types=kinds, exclude_archived=True
            ):
                if conversation["name"] == channel.removeprefix("#"):
                    return str(conversation["id"])
        return channel

    async def _pages(self, method: str, field: str, **arguments: Any) -> AsyncIterator[Any]:
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self.call(method, limit=PAGE, cursor=cursor, **arguments)
            for item in page[field]:
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return


async def _in_thread(request: Callable[[], R]) -> R:
    try:
        return await asyncio.to_thread(request)
    except (OSError, HTTPException) as error:
        why = tls_problem(error, BY_ENVIRONMENT) or getattr(error, "reason", None) or error
        raise DeliveryError(f"cannot reach Slack: {why}") from None


def _code(said: Any, status: int) -> str:
    """Return Slack's error code, or else the status. A proxy's error page may show a webhook's secret address."""
    return said if isinstance(said, str) and re.fullmatch(r"\w{1,60}", said) else f"status {status}"

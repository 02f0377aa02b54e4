"""Handles clicks, mentions and questions from Slack, which come by signed request or over Socket Mode."""

import asyncio
import contextlib
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rootcall.packs.slack.api import AS_IT_IS, BY_ENVIRONMENT, Slack
from rootcall.packs.slack.blocks import APPROVE, REJECT, escaped
from rootcall.packs.slack.settings import Settings, User
from rootcall.plugin import (
    AccessRole,
    BackendError,
    Caller,
    Inbox,
    InputError,
    RefusedError,
    Response,
    SignalKind,
    Webhook,
)
from rootcall.sdk.errors import RootcallError, understood
from rootcall.sdk.outline import without_mentions
from rootcall.sdk.signals import described
from rootcall.sdk.text import single_line, whole_words
from rootcall.sdk.tls import tls_problem
from rootcall.sdk.webhooks import payload_of

MAX_WAIT = 1.5  # seconds for a call to Slack, which itself waits three for our answer
LONGEST_PARENT = 4000  # characters


@dataclass(frozen=True)
class Listener:
    slack: Slack
    settings: Settings

    async def receive(self, webhook: Webhook, inbox: Inbox) -> Response:
        from slack_sdk.signature import SignatureVerifier

        verifier, genuine = SignatureVerifier(self.settings.signing_secret or ""), False
        with contextlib.suppress(ValueError, TypeError, OverflowError):  # the SDK trips on some malformed headers
            genuine = verifier.is_valid_request(webhook.body, dict(webhook.headers))
        if not genuine:
            raise RefusedError("the signature is missing or wrong, or the request is more than five minutes old")
        return Response(await self.handle(payload_of(webhook, "Slack's request"), inbox))

    async def listen(self, inbox: Inbox) -> None:
        """Receive events over Socket Mode. The SDK keeps the socket open from its own threads, and reconnects."""
        from slack_sdk.errors import SlackApiError
        from slack_sdk.socket_mode import SocketModeClient
        from slack_sdk.socket_mode.response import SocketModeResponse

        loop = asyncio.get_running_loop()

        def take(client: Any, request: Any) -> None:
            """Handle an event and only then acknowledge it, since Slack sends again what is not acknowledged."""
            asyncio.run_coroutine_threadsafe(self.handle(request.payload, inbox), loop).result(self.settings.timeout)
            client.send_socket_mode_response(SocketModeResponse(request.envelope_id))

        socket = SocketModeClient(self.settings.app_token or "", web_client=self.slack.client)
        socket.socket_mode_request_listeners.append(take)
        try:
            await asyncio.to_thread(socket.connect)
            await asyncio.Event().wait()
        except (SlackApiError, OSError) as error:
            if problem := tls_problem(error, BY_ENVIRONMENT):
                raise BackendError(f"cannot open Slack's socket: {problem}") from None
            why = error.response.get("error") if isinstance(error, SlackApiError) else error
            raise BackendError(f"cannot open Slack's socket: {why}; check packs.slack.app_token") from None
        finally:
            await asyncio.to_thread(socket.close)

    async def handle(self, payload: Mapping[str, Any], inbox: Inbox) -> dict[str, Any]:
        with understood("Slack's request", InputError):
            match payload.get("type"):
                case "url_verification":
                    return {"challenge": payload["challenge"]}
                case "block_actions":
                    await self._on_click(payload, inbox)
                case "event_callback":
                    await self._on_message(payload["event"], payload.get("team_id"), inbox)
        return {}

    async def _on_click(self, payload: Mapping[str, Any], inbox: Inbox) -> None:
        user, (action, *_) = payload["user"], payload["actions"]
        if action["action_id"] not in (APPROVE, REJECT):
            return
        caller = await self._caller(user["id"], user.get("team_id"))
        try:
            await inbox.decide(action["value"], caller, approve=action["action_id"] == APPROVE)
        except (RefusedError, InputError) as error:
            message = payload.get("message", {})
            in_thread = message.get("thread_ts") != message.get("ts")
            await self._tell_privately(
                error, user["id"], payload["channel"]["id"], message.get("thread_ts") if in_thread else None
            )

    async def _on_message(self, event: Mapping[str, Any], team: str | None, inbox: Inbox) -> None:
        """Handle a mention of the app, or a question in a case's thread that mentions nobody."""
        mentioned, text, thread = event["type"] == "app_mention", event.get("text") or "", event.get("thread_ts")
        asked = event["type"] == "message" and thread and text.rstrip().endswith("?") and not re.search("<[@!]", text)
        by_person = not event.get("bot_id") and event.get("subtype") in (None, "thread_broadcast", "file_share")
        if not (by_person and (mentioned or asked)):
            return
        caller = await self._caller(event["user"], event.get("user_team") or event.get("team") or team)
        try:
            if not (thread and await self._follow_up(event, caller, inbox)) and mentioned:
                await self._investigate(event, caller, inbox)
        except (RefusedError, InputError) as error:
            if mentioned:
                await self._tell_privately(error, event["user"], event["channel"], thread)

    async def _caller(self, member: str, team: str | None) -> Caller:
        """Return a member's access. Someone from another workspace does not get the default role."""
        role, user = self.settings.default_role, self.settings.users.get(member)
        if user is None and role is not AccessRole.VIEWER and team != await self.slack.team():
            role = AccessRole.VIEWER
        user = user or User(role=role)
        return Caller(name=user.name or f"slack:{member}", **user.model_dump(exclude={"name"}))

    async def _follow_up(self, event: Mapping[str, Any], caller: Caller, inbox: Inbox) -> bool:
        address = f"{event['channel']}/{event['thread_ts']}"
        for name in self.settings.destinations:
            if case := await inbox.case_at(name, address):
                question = _words(event["text"])
                await inbox.ask(question, caller, case=case, key=_key(event), reply_to=f"{name}:{address}")
                return True
        return False

    async def _investigate(self, event: Mapping[str, Any], caller: Caller, inbox: Inbox) -> None:
        """Open a case for a mention. In a thread, such as an alert's, the first message is added as context."""
        channel, thread, words = event["channel"], event.get("thread_ts"), _words(event["text"])
        parent = ""
        if thread:
            with contextlib.suppress(BackendError, TimeoutError, LookupError):
                replies = self.slack.call("conversations.replies", channel=channel, ts=thread, limit=1)
                parent = _content((await asyncio.wait_for(replies, MAX_WAIT))["messages"][0])
        text = f"{words}\n{parent}".strip()
        title = whole_words(single_line(text), 120) or "What is wrong?"
        signal = described(SignalKind.QUESTION, title, text, float(event["ts"]), self.settings.timezone)
        reply_to = f"slack:{channel}/{thread or event['ts']}"
        await inbox.submit(signal.model_copy(update={"reply_to": reply_to}), caller, key=_key(event))

    async def _tell_privately(self, error: RootcallError, user: str, channel: str, thread: str | None) -> None:
        """Tell one person, privately, why nothing happened."""
        text = escaped(without_mentions(whole_words(f"Nothing was done: {error}", 1000)))
        with contextlib.suppress(BackendError, TimeoutError):
            posting = self.slack.call(
                "chat.postEphemeral", channel=channel, user=user, thread_ts=thread, text=text, **AS_IT_IS
            )
            await asyncio.wait_for(posting, MAX_WAIT)


def _key(event: Mapping[str, Any]) -> str:
    """Return a dedup key that is the same however often Slack sends the event."""
    return f"slack:{event['channel']}/{event['ts']}"


def _words(text: str) -> str:
    """Return a message as the person typed it, without its mentions."""
    text = re.sub(r"<[@!][^<>]*>[:,]? ?", "", text)
    return html.unescape(re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", text)).strip()


def _content(message: Mapping[str, Any]) -> str:
    """Return a message's text with that of its attachments, which is where alerting tools put theirs."""
    parts = [part.get(field) for part in (message, *message.get("attachments", ())) for field in ("title", "text")]
    return whole_words(_words("\n".join(filter(None, parts))), LONGEST_PARENT)

"""A loopback stand-in for Slack. The official SDK's models judge the blocks, and its code signs what is sent to us."""

import json
import queue
import threading
import time
from urllib.parse import parse_qsl, urlencode

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier
from websockets.sync.server import serve

from tests.support.http import Server

TOKEN, APP_TOKEN, SECRET = "xoxb-s3cr3t", "xapp-s3cr3t", "signing-s3cr3t"
CHANNELS = {"random": "C0RANDOM", "general": "C0GENERAL", "alerts": "C0ALERTS", "oncall": "C0ONCALL"}
APPROVER, OPERATOR, STRANGER = "U0ANA", "U0BEN", "U0EVE"
PAGE = 2


class Slack:
    """`faults` holds what befalls the next requests, and `lose` makes the next post succeed but answer 502."""

    def __init__(self):
        self.messages, self.whispers, self.faults, self.lose, self.takes_blocks = [], [], [], False, True
        self.server, self.socket = Server(self._answer), None

    def close(self):
        self.server.close()

    @property
    def settings(self):
        users = {APPROVER: {"role": "approver", "name": "ana"}, OPERATOR: "operator"}
        own = {"url": self.server.url, "token": TOKEN, "signing_secret": SECRET}
        return own | {"channel": "#alerts", "escalation_channel": "C0ONCALL", "users": users}

    def at(self, channel, thread=None):
        return [one for one in self.messages if (one["channel"], one.get("thread_ts")) == (CHANNELS[channel], thread)]

    def say(self, channel, text, **rest):
        self.messages.append({"channel": channel, "text": text, "ts": f"{time.time():.6f}"} | rest)
        return self.messages[-1]

    def _answer(self, request):
        if self.faults:
            return self.faults.pop(0)
        as_json = request.body.startswith(b"{")
        given = request.query | (request.json if as_json else dict(parse_qsl(request.body.decode())))
        if request.route.startswith("/services/"):
            reply = self._chat_postMessage(given | {"channel": request.route.split("/")[2]})
            return (400, reply.encode()) if isinstance(reply, str) else (200, b"ok", {"Content-Type": "text/html"})
        token = APP_TOKEN if request.route.startswith("/apps.") else TOKEN
        method = getattr(self, "_" + request.route[1:].replace(".", "_"))
        reply = method(given) if request.headers["Authorization"] == f"Bearer {token}" else "invalid_auth"
        if self.lose and request.route == "/chat.postMessage":
            self.lose = False
            return 502, b"<html>Bad gateway</html>"
        return 200, {"ok": False, "error": reply} if isinstance(reply, str) else {"ok": True} | reply

    def _auth_test(self, _):
        return {"team": "Acme", "team_id": "T0ACME", "user": "rootcall"}

    def _apps_connections_open(self, _):
        return {"url": self.socket.url}

    def _chat_postMessage(self, given):
        channel = CHANNELS.get(given["channel"].removeprefix("#"), given["channel"])
        if channel not in CHANNELS.values():
            return "channel_not_found"
        if not self._valid(given):
            return "invalid_blocks"
        return self.say(**given | {"channel": channel, "bot_id": "B0ROOTCALL"})

    def _chat_update(self, given):
        found = [one for one in self.messages if (one["channel"], one["ts"]) == (given["channel"], given["ts"])]
        if not found:
            return "message_not_found"
        if not self._valid(given):
            return "invalid_blocks"
        found[0].update(given)
        return found[0]

    def _chat_postEphemeral(self, given):
        self.whispers.append(given)
        return {}

    def _chat_getPermalink(self, given):
        return {"permalink": f"https://acme.slack.com/archives/{given['channel']}/p{given['message_ts']}"}

    def _conversations_history(self, given):
        return self._listed(given, lambda one: "thread_ts" not in one, self.messages[::-1])

    def _conversations_replies(self, given):
        return self._listed(given, lambda one: given["ts"] in (one["ts"], one.get("thread_ts")), self.messages)

    def _users_conversations(self, given):
        return self._paged(given, "channels", [{"name": name, "id": key} for name, key in CHANNELS.items()])

    def _listed(self, given, wanted, messages):
        if given["channel"] not in CHANNELS.values():
            return "channel_not_found"
        return self._paged(
            given, "messages", [one for one in messages if one["channel"] == given["channel"] and wanted(one)]
        )

    def _paged(self, given, name, items):
        start = int(given.get("cursor", 0))
        cursor = str(start + PAGE) if start + PAGE < len(items) else ""
        return {name: items[start:][:PAGE], "response_metadata": {"next_cursor": cursor}}

    def _valid(self, message):
        blocks = message.get("blocks") or []
        assert len(message["text"]) <= 4000
        try:
            for block in Block.parse_all(blocks):
                block.to_dict()
        except SlackObjectFormationError:
            return False
        return len(blocks) <= 50 and (self.takes_blocks or not blocks)


class Socket:
    """The far end of Socket Mode."""

    def __init__(self):
        self.connections = queue.Queue()
        self._server = serve(self._hold, "127.0.0.1", 0)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}/link"
        self._over = threading.Event()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._over.set()
        self._server.shutdown()

    def _hold(self, connection):
        self.connections.put(connection)
        self._over.wait()


def signed(payload, *, secret=SECRET, age=0):
    """The body and headers with which Slack sends this. A click comes as a form."""
    text = json.dumps(payload)
    body = (urlencode({"payload": text}) if payload["type"] == "block_actions" else text).encode()
    stamp = str(round(time.time() - age))
    signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
    return body, {"x-slack-request-timestamp": stamp, "x-slack-signature": signature}


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["text"]["text"]: button for row in rows for button in row}


def click(message, label, user, team="T0ACME"):
    who = {"user": {"id": user, "team_id": team}, "team": {"id": team}}
    where = {"channel": {"id": message["channel"]}, "message": message}
    return {"type": "block_actions", "actions": [buttons(message)[label]]} | who | where


def event(message, user, kind="app_mention", **rest):
    return {"type": "event_callback", "team_id": "T0ACME", "event": message | {"type": kind, "user": user} | rest}


def texts(node):
    """Every text object in a message."""
    if isinstance(node, dict) and node.get("type") in ("plain_text", "mrkdwn"):
        return [node]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [text for child in children for text in texts(child)]


def shown(message):
    return "\n".join(text["text"] for text in texts(message.get("blocks"))) or message["text"]

"""Chat Completions, as self-hosted servers and gateways speak it.

The format is small, and the libraries that speak it take longer to import than triage takes to run.
"""

import json
import os
import re
import secrets
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2

from rootcall.agent.exchange import cost_at, merged, refusal, unreachable, unusable
from rootcall.agent.messages import Message, Part
from rootcall.agent.models import ModelChoice, ModelError, Reply, Request
from rootcall.core.report import Usage
from rootcall.plugin import http

CONNECT_SECONDS = 5
MAX_BYTES = 32 * 2**20  # of one reply; a stream spends some 200 on each token
USUAL_URLS = {"ollama": "http://localhost:11434/v1", "vllm": "http://localhost:8000/v1"}

_REASONING = ("reasoning", "reasoning_content")  # a server wants it back under the name that it used
_THOUGHT = re.compile(r"<think>(.*?)(?:</think>|$)", re.DOTALL)
_THOUGHT_BEGINNING = re.compile(r"<(t(h(i(nk?)?)?)?)?$")
_NEWER_LIMIT = ("gpt-5", "gpt-6", "o1", "o3", "o4")  # every other server knows only the older spelling
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Completions:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice, provider = choice, choice.provider
        self._base = choice.entry.base_url or os.environ.get(f"{provider.upper()}_BASE_URL") or USUAL_URLS[provider]
        variables = ["ROOTCALL_API_KEY", *["OPENAI_API_KEY"] * (provider == "compatible")]
        key = choice.entry.api_key or next(filter(None, map(os.environ.get, variables)), "none")
        headers = {name: value for name, variable in _ACCOUNT.items() if (value := os.environ.get(variable))}
        headers |= {"Authorization": f"Bearer {key.strip()}", "Content-Type": "application/json"}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ModelError(f"{choice}: the API key has a character that HTTP does not allow")
        try:
            self._client = httpx2.AsyncClient(
                headers=headers | {"User-Agent": "rootcall"},
                # Plain HTTP need not load the system's certificates. Should it redirect to HTTPS, none is trusted.
                verify=self._base.lower().startswith("https") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                follow_redirects=True,
            )
        except (ImportError, ValueError, OSError, httpx2.InvalidURL):
            raise ModelError(f"{choice}: a proxy or a certificate file in the environment cannot be used") from None

    async def close(self) -> None:
        await self._client.aclose()

    async def send(self, request: Request, *, forced: bool) -> Reply:
        draft, content = _Draft(request.on_text), json.dumps(self._body(request, forced))
        try:
            base = urlsplit(self._base)
            url = base._replace(path=f"{base.path.rstrip('/')}/chat/completions").geturl()
            async with self._client.stream("POST", url, content=content) as response:
                await self._read(response, draft)
            return Reply(draft.message(self._choice), self._usage(draft.usage))
        except (httpx2.HTTPError, httpx2.InvalidURL):
            raise unreachable(self._choice, self._base) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise unusable(self._choice, "it is not that of Chat Completions; check the base URL") from None

    def _body(self, request: Request, forced: bool) -> dict[str, Any]:
        name, temperature = self._choice.name, self._choice.entry.temperature
        body: dict[str, Any] = {
            "model": name,
            "messages": messages_of(request),
            "max_completion_tokens" if name.startswith(_NEWER_LIMIT) else "max_tokens": request.max_output_tokens,
            "stream": bool(request.on_text),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
            body["tool_choice"] = {"type": "function", "function": {"name": request.force}} if forced else "auto"
        if request.on_text:
            body["stream_options"] = {"include_usage": True}
        if temperature is not None:
            body["temperature"] = temperature
        return body

    async def _read(self, response: httpx2.Response, draft: "_Draft") -> None:
        streamed = response.is_success and "event-stream" in response.headers.get("Content-Type", "")
        rest, size = bytearray(), 0
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > MAX_BYTES:
                raise unusable(self._choice, "it does not end")
            rest += chunk
            if streamed and b"\n" in chunk:
                *lines, rest = rest.split(b"\n")
                self._events(lines, draft)
        if streamed:
            self._events([rest], draft)
        elif response.is_success:
            reply = self._checked(json.loads(rest))
            draft.add(reply["choices"][0]["message"], whole=True)
            draft.usage = reply.get("usage") or {}
        else:
            wait = http.Reply(response.status_code, b"", dict(response.headers)).wait
            raise refusal(self._choice, response.status_code, _loosely(bytes(rest)), wait)

    def _events(self, lines: list[bytearray], draft: "_Draft") -> None:
        for line in lines:
            if line.startswith(b"data:") and (data := bytes(line[5:]).strip()) not in (b"", b"[DONE]"):
                event = self._checked(json.loads(data))
                draft.usage = event.get("usage") or draft.usage
                for choice in (event.get("choices") or ())[:1]:
                    draft.add(choice.get("delta") or {}, whole=False)

    def _checked(self, reply: Any) -> Any:
        """A gateway that has already said 200 puts its upstream's failure in the body."""
        if not (error := reply.get("error")):
            return reply
        status = error.get("code") if isinstance(error, dict) else None
        raise refusal(self._choice, status, reply, None) if isinstance(status, int) else unusable(self._choice, reply)

    def _usage(self, used: dict[str, Any]) -> Usage:
        read, written = int(used.get("prompt_tokens") or 0), int(used.get("completion_tokens") or 0)
        cached = int((used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        price = self._choice.entry.price
        cost = cost_at(price, read, cached, written) if price else None
        return Usage(turns=1, input_tokens=read, output_tokens=written, cost=cost)


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class _Draft:
    """A reply, put together from one whole message or from a stream's pieces."""

    on_text: Callable[[str], None] | None
    text: str = ""
    shown: int = 0
    reasoning: dict[str, str] = field(default_factory=dict)
    calls: list[_Call] = field(default_factory=list)
    open: dict[Any, _Call] = field(default_factory=dict)
    usage: dict[str, Any] = field(default_factory=dict)

    def add(self, piece: dict[str, Any], *, whole: bool) -> None:
        content = piece.get("content") or ""
        self.text += content if isinstance(content, str) else "".join(one.get("text") or "" for one in content)
        if name := next((name for name in _REASONING if piece.get(name) and isinstance(piece[name], str)), None):
            self.reasoning[name] = self.reasoning.get(name, "") + piece[name]
        for given in piece.get("tool_calls") or ():
            call, key = self.open.get(given.get("index")), given.get("id") or ""
            # Some servers number every call 0, or none, and tell them apart only by id.
            if whole or call is None or (key and call.id and key != call.id):
                self.calls.append(call := _Call())
                self.open[given.get("index")] = call
            function = given.get("function") or {}
            arguments = function.get("arguments") or ""
            call.id, call.name = call.id or str(key), call.name or function.get("name") or ""
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if content:
            self._show(_THOUGHT_BEGINNING.sub("", _THOUGHT.sub("", self.text)))

    def message(self, choice: ModelChoice) -> Message:
        text = _THOUGHT.sub("", self.text)
        self._show(text)
        parts = [
            *(Part(kind="thinking", text=thought, native={"id": name}) for name, thought in self.reasoning.items()),
            *(Part(kind="thinking", text=thought) for thought in _THOUGHT.findall(self.text)),
            *([Part(kind="text", text=text)] if text.strip() else []),
            *(
                Part(kind="call", tool=one.name, text=one.arguments or "{}", call_id=one.id or _new_id())
                for one in self.calls
            ),
        ]
        return Message(speaker="model", parts=tuple(parts), native={"model_name": choice.name})

    def _show(self, visible: str) -> None:
        if self.on_text and len(visible) > self.shown:
            self.on_text(visible[self.shown :])
            self.shown = len(visible)


def _new_id() -> str:
    return f"call_{secrets.token_hex(6)}"


def messages_of(request: Request) -> list[dict[str, Any]]:
    turns = (turn for message in merged(request.messages) for turn in _turns(message))
    return [{"role": "system", "content": request.instructions}, *turns]


def _turns(message: Message) -> Iterator[dict[str, Any]]:
    if message.speaker == "user":
        for part in message.parts:
            if part.kind == "result":
                yield {"role": "tool", "tool_call_id": part.call_id, "content": part.text}
        if message.text:
            yield {"role": "user", "content": "\n\n".join(part.text for part in message.parts if part.kind == "text")}
        return
    turn: dict[str, Any] = {"role": "assistant"}
    texts = []
    for part in message.parts:
        if part.kind == "thinking" and (name := (part.native or {}).get("id")) in _REASONING:
            turn[name] = turn.get(name, "") + part.text
        elif part.text and part.kind != "call":
            texts.append(part.text if part.kind == "text" else f"<think>{part.text}</think>")
    if message.calls:
        turn["tool_calls"] = [
            {"id": call.call_id, "type": "function", "function": {"name": call.tool, "arguments": _object(call.text)}}
            for call in message.calls
        ]
    yield turn | {"content": "\n\n".join(texts) or (None if message.calls else "(no reply)")}


def _object(arguments: str) -> str:
    """Servers parse the calls in the history, and would refuse all of it for one that is not a JSON object."""
    return arguments if isinstance(_loosely(arguments), dict) else json.dumps({"INVALID_JSON": arguments})


def _loosely(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text if isinstance(text, str) else text.decode(errors="replace")

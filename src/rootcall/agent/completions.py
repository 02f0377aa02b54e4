"""Chat Completions, as self-hosted servers and gateways speak it.

The format is small, and the libraries that speak it take longer to import than triage takes to run.
"""

import contextlib
import json
import os
import re
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx2

from rootcall.agent.concessions import Concession, Concessions
from rootcall.agent.drafts import DETAILS, REASONING, SIGNATURE, Draft
from rootcall.agent.exchange import (
    CONNECT_SECONDS,
    cost_at,
    loosely,
    merged,
    own_authority,
    refusal,
    unreachable,
    unusable,
)
from rootcall.agent.messages import Message
from rootcall.agent.models import ModelChoice, ModelError, Reply, Request
from rootcall.core.report import Usage
from rootcall.sdk import http

MAX_BYTES = 32 * 2**20  # of one reply; a stream spends some 200 on each token
USUAL_URLS = {"ollama": "http://localhost:11434/v1", "vllm": "http://localhost:8000/v1"}

_WANTS_REASONING = re.compile(r"deepseek-(?!r1)")  # on each turn with calls, even if it is empty
_ALWAYS_THINKS = re.compile(r"(?i)think|qwq|qwen3\.|-r1|glm|minimax")  # their templates open the thought
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # as Google documents
_NEWER_LIMIT = ("gpt-5", "gpt-6", "o1", "o3", "o4")  # every other server knows only the older spelling
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Completions:
    _STREAM_TYPE = "event-stream"
    _API = "Chat Completions"

    def __init__(self, choice: ModelChoice) -> None:
        self._choice, provider = choice, choice.provider
        self._base = choice.entry.base_url or os.environ.get(f"{provider.upper()}_BASE_URL") or USUAL_URLS[provider]
        variables = ["ROOTCALL_API_KEY", *(["OPENAI_API_KEY"] if provider == "compatible" else [])]
        key = choice.entry.api_key or next(filter(None, map(os.environ.get, variables)), "none")
        headers = {name: value for name, variable in _ACCOUNT.items() if (value := os.environ.get(variable))}
        headers |= {"Authorization": f"Bearer {key.strip()}", "Content-Type": "application/json"}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ModelError(f"{choice}: the API key has a character that HTTP does not allow")
        try:
            self._client = httpx2.AsyncClient(
                headers=headers | {"User-Agent": "rootcall"},
                # Plain HTTP need not load the system's certificates. Should it redirect to HTTPS, none is trusted.
                verify=own_authority(choice)
                or self._base.lower().startswith("https")
                or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                follow_redirects=True,
            )
        except (ImportError, ValueError, OSError, httpx2.InvalidURL):
            raise ModelError(f"{choice}: a proxy or a certificate file in the environment cannot be used") from None

    async def close(self) -> None:
        await self._client.aclose()

    async def send(self, request: Request, concessions: Concessions) -> Reply:
        draft = Draft(request.on_text, self._may_start_in_thought(request))
        content = json.dumps(self._body(request, concessions))
        try:
            async with self._client.stream("POST", self._url(), content=content) as response:
                await self._read(response, draft)
            return Reply(draft.message(self._choice.name), self._usage(draft.usage), draft.finish == "length")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise unreachable(self._choice, self._base, error) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise unusable(self._choice, f"it is not that of {self._API}; check the base URL") from None

    def _may_start_in_thought(self, request: Request) -> bool:
        """Return whether the reply may begin inside a thought, going by earlier turns or the model's name."""
        own = [message for message in request.messages if (message.native or {}).get("model_name") == self._choice.name]
        if not own:
            return bool(_ALWAYS_THINKS.search(self._choice.name))
        return any(part.kind == "thinking" and not part.native for message in own for part in message.parts)

    def _url(self) -> str:
        base = urlsplit(self._base)
        return base._replace(path=f"{base.path.rstrip('/')}/chat/completions").geturl()

    def _body(self, request: Request, concessions: Concessions) -> dict[str, Any]:
        name, temperature = self._choice.name, self._choice.entry.temperature
        newer = name.startswith(_NEWER_LIMIT) != (Concession.OTHER_LIMIT_NAME in concessions)
        body: dict[str, Any] = {
            "model": name,
            "messages": self._history(request, concessions),
            "max_completion_tokens" if newer else "max_tokens": request.max_output_tokens,
            "stream": bool(request.on_text),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
            body["tool_choice"] = {"type": "function", "function": {"name": request.force}} if request.force else "auto"
            if Concession.NO_REASONING in concessions:
                body["reasoning_effort"] = "none"
        if request.on_text and Concession.NO_STREAM_OPTIONS not in concessions:
            body["stream_options"] = {"include_usage": True}
        if temperature is not None and Concession.NO_TEMPERATURE not in concessions:
            body["temperature"] = temperature
        return body

    def _history(self, request: Request, concessions: Concessions) -> list[dict[str, Any]]:
        """Return the messages to send, with any fields that this server demands of calls that an earlier model made."""
        turns = messages_of(request, self._choice.name)
        reasons = _WANTS_REASONING.match(self._choice.name) or any("reasoning_content" in turn for turn in turns)
        for turn in turns:
            if calls := turn.get("tool_calls"):
                if reasons or Concession.REASONING_ON_CALLS in concessions:
                    turn.setdefault("reasoning_content", "")
                if Concession.STAND_IN_SIGNATURE in concessions:
                    calls[0].setdefault(SIGNATURE, _UNSIGNED)
        return turns

    async def _read(self, response: httpx2.Response, draft: Draft) -> None:
        streamed = response.is_success and self._STREAM_TYPE in response.headers.get("Content-Type", "")
        rest, size = bytearray(), 0
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > MAX_BYTES:
                raise unusable(self._choice, "it does not end")
            rest += chunk
            if streamed and b"\n" in chunk:
                *lines, rest = rest.split(b"\n")
                for line in lines:
                    self._take_line(bytes(line), draft)
        if streamed:
            with contextlib.suppress(ValueError):  # a line that was cut short
                self._take_line(bytes(rest), draft)
            if not draft.finish:
                raise ModelError(f"the reply of {self._choice} broke off before its end", transient=True)
        elif response.is_success:
            self._take(json.loads(rest), draft)
        else:
            wait = http.Reply(response.status_code, b"", dict(response.headers)).wait
            raise refusal(self._choice, response.status_code, loosely(bytes(rest)), wait)

    def _take(self, reply: Any, draft: Draft) -> None:
        choice = self._checked(reply)["choices"][0]
        draft.add(choice["message"], whole=True)
        draft.finish, draft.usage = choice.get("finish_reason"), reply.get("usage") or {}

    def _take_line(self, line: bytes, draft: Draft) -> None:
        data = line[5:].strip() if line.startswith(b"data:") else b""
        if data == b"[DONE]":
            draft.finish = draft.finish or "stop"
        elif data:
            event = self._checked(json.loads(data))
            draft.usage = event.get("usage") or draft.usage
            for choice in (event.get("choices") or ())[:1]:
                draft.add(choice.get("delta") or {}, whole=False)
                draft.finish = choice.get("finish_reason") or draft.finish

    def _checked(self, reply: Any) -> Any:
        """Return the reply, or raise the error in its body.

        A gateway that has already sent 200 puts its upstream's failure there.
        """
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


def messages_of(request: Request, model: str | None = None) -> list[dict[str, Any]]:
    """Return a request's messages in Chat Completions form.

    Reasoning and signatures go back only to the `model` that made them, since another's server may refuse the fields.
    """
    turns = (turn for message in merged(request.messages) for turn in _turns(message, model))
    return [{"role": "system", "content": request.instructions}, *turns]


def _turns(message: Message, model: str | None) -> Iterator[dict[str, Any]]:
    if message.speaker == "user":
        for part in message.parts:
            if part.kind == "result":
                yield {"role": "tool", "tool_call_id": part.call_id, "content": part.text}
        if message.text:
            yield {"role": "user", "content": "\n\n".join(part.text for part in message.parts if part.kind == "text")}
        return
    is_own = model is not None and (message.native or {}).get("model_name") == model

    def signed(native: dict[str, Any] | None) -> dict[str, Any]:
        return {name: value for name, value in (native or {}).items() if is_own and name in (SIGNATURE, DETAILS)}

    turn: dict[str, Any] = {"role": "assistant"} | signed(message.native)
    texts = []
    for part in message.parts:
        if part.kind == "call":
            function = {"name": part.tool, "arguments": _object(part.text)}
            call = {"id": part.call_id, "type": "function", "function": function}
            turn.setdefault("tool_calls", []).append(call | signed(part.native))
        elif part.kind == "thinking" and (name := (part.native or {}).get("id")) in REASONING:
            turn |= {name: turn.get(name, "") + part.text} if is_own else {}
        elif part.text:
            texts.append(part.text if part.kind == "text" else f"<think>{part.text}</think>")
    yield turn | {"content": "\n\n".join(texts) or (None if message.calls else "(no reply)")}


def _object(arguments: str) -> str:
    """Return the arguments as a JSON object, wrapping invalid ones. Servers refuse a whole history for one bad call."""
    return arguments if isinstance(loosely(arguments), dict) else json.dumps({"INVALID_JSON": arguments})

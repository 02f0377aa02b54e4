"""Translates between our messages and pydantic-ai's, which speaks each hosted provider's wire format."""

import asyncio
import contextlib
import json
from dataclasses import replace
from typing import Any, cast

import httpx2
from pydantic_ai import direct, exceptions
from pydantic_ai import messages as theirs
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from rootcall.agent.concessions import Concession, Concessions
from rootcall.agent.exchange import (
    CONNECT_SECONDS,
    UnsupportedError,
    cost_at,
    merged,
    own_authority,
    refusal,
    unreachable,
    unusable,
)
from rootcall.agent.messages import Message, Part
from rootcall.agent.models import ModelChoice, ModelError, Reply, Request
from rootcall.agent.providers import MARKS_FAILURES, OF_CLIENT, Client, Needs, client_for
from rootcall.core.report import Usage

_NATIVE = ("id", "signature", "provider_name", "provider_details")
_ORIGIN = ("model_name", "provider_name", "provider_url")


class LibraryWire:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice, authority = choice, own_authority(choice)
        timeout = httpx2.Timeout(choice.entry.timeout, connect=CONNECT_SECONDS)
        self._http = httpx2.AsyncClient(verify=authority, timeout=timeout) if authority else None
        self._clients: dict[Concessions, Client] = {}
        self._client(frozenset())

    async def close(self) -> None:
        for model, _ in self._clients.values():
            close = getattr(getattr(model, "client", None), "close", None)
            if close and asyncio.iscoroutine(closing := close()):
                await closing
        if self._http:
            await self._http.aclose()

    async def send(self, request: Request, concessions: Concessions) -> Reply:
        model, settings = self._client(concessions)
        try:
            response = await self._send(model, settings | self._options(request, concessions), request)
        except exceptions.ModelEmptyResponseError:
            return Reply(Message(speaker="model", parts=()), Usage(turns=1))
        # A server that only imitates an API can break its client library in any way at all.
        except Exception as error:  # noqa: BLE001
            raise self._explained(error, model.base_url) from None
        return Reply(_ours(response), self._usage(response), response.finish_reason == "length")

    def _client(self, concessions: Concessions) -> Client:
        if (key := OF_CLIENT & concessions) not in self._clients:
            try:
                self._clients[key] = client_for(self._choice, Needs(self._http, key))
            except exceptions.UserError as error:
                raise ModelError(f"{self._choice}: {str(error).splitlines()[0]}") from None
        return self._clients[key]

    def _options(self, request: Request, concessions: Concessions) -> dict[str, Any]:
        options: dict[str, Any] = {"max_tokens": request.max_output_tokens}
        if self._choice.provider != "bedrock":
            options["max_retries"] = 0  # retrying is ours, so that it can tell a rate limit from an empty account
        if self._choice.entry.temperature is not None and Concession.NO_TEMPERATURE not in concessions:
            options["temperature"] = self._choice.entry.temperature
        if request.force:
            options["tool_choice"] = [request.force]
        if request.tools and Concession.NO_REASONING in concessions:
            options["openai_reasoning_effort"] = "none"
        return options

    async def _send(self, model: Model, options: dict[str, Any], request: Request) -> theirs.ModelResponse:
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
            )
            for tool in request.tools
        ]
        history = [_theirs(message, self._choice.provider in MARKS_FAILURES) for message in merged(request.messages)]
        first = cast(theirs.ModelRequest, history[0])
        history[0] = replace(first, parts=[theirs.SystemPromptPart(request.instructions), *first.parts])
        extras: dict[str, Any] = {
            "model_settings": cast(ModelSettings, options),
            "model_request_parameters": ModelRequestParameters(function_tools=tools),
            "instrument": False,
        }
        if not request.on_text:
            return await direct.model_request(model, history, **extras)
        async with direct.model_request_stream(model, history, **extras) as stream:
            async for event in stream:
                if isinstance(event, theirs.PartStartEvent) and isinstance(event.part, theirs.TextPart):
                    request.on_text(event.part.content)
                elif isinstance(event, theirs.PartDeltaEvent) and isinstance(event.delta, theirs.TextPartDelta):
                    request.on_text(event.delta.content_delta)
            return stream.get()

    def _explained(self, error: Exception, url: str | None) -> ModelError:
        if isinstance(error, exceptions.ModelConnectionError):
            return unreachable(self._choice, url, error)
        if isinstance(error, exceptions.ModelHTTPError):
            too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
            return refusal(self._choice, error.status_code, error.body, error.retry_after, too_long=too_long)
        unsupported = isinstance(error, exceptions.ModelFeatureUnsupportedError)
        return unusable(self._choice, str(error), UnsupportedError if unsupported else ModelError)

    def _usage(self, response: theirs.ModelResponse) -> Usage:
        used, cost = response.usage, None
        if price := self._choice.entry.price:
            cost = cost_at(price, used.input_tokens, used.cache_read_tokens, used.output_tokens)
        else:
            with contextlib.suppress(LookupError, ValueError, AssertionError):
                cost = float(response.cost().total_price)
        return Usage(turns=1, input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=cost)


def _ours(response: theirs.ModelResponse) -> Message:
    parts = []
    for part in response.parts:
        native = {name: value for name in _NATIVE if (value := getattr(part, name, None)) is not None}
        native = json.loads(json.dumps(native, default=str))
        if isinstance(part, theirs.ToolCallPart):
            arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
            parts.append(
                Part(kind="call", text=arguments, tool=part.tool_name, call_id=part.tool_call_id, native=native)
            )
        elif isinstance(part, theirs.TextPart):
            parts.append(Part(kind="text", text=part.content, native=native))
        elif isinstance(part, theirs.ThinkingPart):
            parts.append(Part(kind="thinking", text=part.content, native=native))
    origin = {name: getattr(response, name) for name in _ORIGIN}
    return Message(speaker="model", parts=tuple(parts), native=origin)


def _theirs(message: Message, mark_failures: bool) -> theirs.ModelMessage:
    if message.speaker == "user":
        return theirs.ModelRequest(
            [
                theirs.ToolReturnPart(
                    part.tool, part.text, part.call_id, outcome="failed" if part.failed and mark_failures else "success"
                )
                if part.kind == "result"
                else theirs.UserPromptPart(part.text)
                for part in message.parts
            ]
        )
    parts: list[theirs.ModelResponsePart] = []
    for part in message.parts:
        native = _only(_NATIVE, part.native)
        if part.kind == "call":
            parts.append(theirs.ToolCallPart(part.tool, part.text, part.call_id, **native))
        else:
            parts.append((theirs.TextPart if part.kind == "text" else theirs.ThinkingPart)(part.text, **native))
    return theirs.ModelResponse(parts or [theirs.TextPart("(no reply)")], **_only(_ORIGIN, message.native))


def _only(names: tuple[str, ...], native: dict[str, Any] | None) -> dict[str, Any]:
    """Return only the named fields, since a turn from another provider has some that the library does not know."""
    return {name: value for name, value in (native or {}).items() if name in names}

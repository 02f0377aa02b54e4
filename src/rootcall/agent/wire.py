"""Translates between our messages and pydantic-ai's, which speaks each provider's wire format."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

from pydantic_ai import direct, exceptions
from pydantic_ai import messages as theirs
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from rootcall.agent.messages import Message, Part
from rootcall.agent.models import ModelChoice, ModelError, Reply, Request, TooLongError
from rootcall.agent.providers import MARKS_FAILURES, NEVER_FORCED, client_for
from rootcall.core.report import Usage
from rootcall.core.times import span

_TOO_LONG = re.compile(r"(?i)too long|too large|context.{0,20}(length|size|window)|maximum context|too many tokens")
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend_limit|credit balance")
_NATIVE = ("id", "signature", "provider_name", "provider_details")
_CURES = {
    401: "; check the API key",
    403: "; check the API key's rights",
    404: "; check the model's name and the base URL",
}


class Wire:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice
        try:
            self._model, self._settings = client_for(choice)
        except exceptions.UserError as error:
            raise ModelError(f"{choice}: {str(error).splitlines()[0]}") from None
        self._can_force = choice.provider not in NEVER_FORCED

    async def close(self) -> None:
        close = getattr(getattr(self._model, "client", None), "close", None)
        if close and asyncio.iscoroutine(closing := close()):
            await closing

    async def reply(self, request: Request) -> Reply:
        forced = bool(request.force and self._can_force)
        try:
            async with asyncio.timeout(self._choice.entry.timeout):
                response = await self._send(request, forced)
        except TimeoutError:
            raise ModelError(f"{self._choice} did not answer within {span(self._choice.entry.timeout)}") from None
        except exceptions.ModelEmptyResponseError:
            return Reply(Message(speaker="model", parts=()), Usage(turns=1))
        # A server that only imitates an API can break its client library in any way at all.
        except Exception as error:  # noqa: BLE001
            failure = self._explained(error)
            refused = isinstance(error, exceptions.ModelFeatureUnsupportedError) or getattr(
                error, "status_code", 0
            ) in (400, 422)
            if not (forced and refused) or isinstance(failure, TooLongError):
                raise failure from None
            self._can_force = False
            return await self.reply(request)
        return Reply(_ours(response), self._usage(response))

    async def _send(self, request: Request, forced: bool) -> theirs.ModelResponse:
        options = self._settings | {"max_tokens": request.max_output_tokens}
        if self._choice.provider != "bedrock":
            options["max_retries"] = 0  # retrying is ours, so that it can tell a rate limit from an empty account
        if self._choice.entry.temperature is not None:
            options["temperature"] = self._choice.entry.temperature
        if forced:
            options["tool_choice"] = [request.force]
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
            )
            for tool in request.tools
        ]
        history = [_theirs(message, self._choice.provider in MARKS_FAILURES) for message in _merged(request.messages)]
        first = cast(theirs.ModelRequest, history[0])
        history[0] = replace(first, parts=[theirs.SystemPromptPart(request.instructions), *first.parts])
        extras: dict[str, Any] = {
            "model_settings": cast(ModelSettings, options),
            "model_request_parameters": ModelRequestParameters(function_tools=tools),
            "instrument": False,
        }
        if not request.on_text:
            return await direct.model_request(self._model, history, **extras)
        async with direct.model_request_stream(self._model, history, **extras) as stream:
            async for event in stream:
                if isinstance(event, theirs.PartStartEvent) and isinstance(event.part, theirs.TextPart):
                    request.on_text(event.part.content)
                elif isinstance(event, theirs.PartDeltaEvent) and isinstance(event.delta, theirs.TextPartDelta):
                    request.on_text(event.delta.content_delta)
            return stream.get()

    def _explained(self, error: Exception) -> ModelError:
        if isinstance(error, exceptions.ModelConnectionError):
            where = re.sub(r"//.*@", "//", self._model.base_url or "its server")
            return ModelError(f"cannot reach {self._choice} at {where}; check the URL and the network", passing=True)
        if not isinstance(error, exceptions.ModelHTTPError):
            return ModelError(f"{self._choice} gave a reply that could not be used: {_gist(str(error))}")
        status, body = error.status_code, str(error.body)
        message = f"{self._choice} answered {status}: {_gist(error.body)}{_CURES.get(status, '')}"
        if (
            status == 413
            or isinstance(error, exceptions.ModelContextWindowExceededError)
            or (status == 400 and _TOO_LONG.search(body))
        ):
            return TooLongError(message)
        passing = (status in (408, 409, 429) or status >= 500) and not _OUT_OF_CREDIT.search(body)
        return ModelError(message, passing=passing, wait=error.retry_after)

    def _usage(self, response: theirs.ModelResponse) -> Usage:
        used, price = response.usage, self._choice.entry.price
        cost: float | None = None
        if price:
            cached = price.input if price.cached_input is None else price.cached_input
            fresh = used.input_tokens - used.cache_read_tokens
            cost = (fresh * price.input + used.cache_read_tokens * cached + used.output_tokens * price.output) / 1e6
        elif self._choice.provider not in ("compatible", "ollama", "vllm"):
            try:
                cost = float(response.cost().total_price)
            except (LookupError, ValueError, AssertionError):
                cost = None
        return Usage(turns=1, input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=cost)


def _gist(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return " ".join(re.sub(r"<[^>]*>", " ", str(body)[:4000]).split()[:40])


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
    origin = {name: getattr(response, name) for name in ("model_name", "provider_name", "provider_url")}
    return Message(speaker="model", parts=tuple(parts), native=origin)


def _merged(messages: Sequence[Message]) -> Iterator[Message]:
    """Some chat templates insist that the two sides take turns."""
    for _, group in groupby(messages, key=lambda message: message.speaker):
        first, *rest = group
        yield first.model_copy(update={"parts": (*first.parts, *(part for one in rest for part in one.parts))})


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
        native = part.native or {}
        if part.kind == "call":
            parts.append(theirs.ToolCallPart(part.tool, part.text, part.call_id, **native))
        else:
            parts.append((theirs.TextPart if part.kind == "text" else theirs.ThinkingPart)(part.text, **native))
    return theirs.ModelResponse(parts or [theirs.TextPart("(no reply)")], **(message.native or {}))

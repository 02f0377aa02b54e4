"""Reads what small models write when they mean a tool call: JSON in the text, fenced, tagged, or nearly right."""

import ast
import json
import re
import secrets
from collections.abc import Collection, Iterator
from typing import Any

from rootcall.agent.messages import Message, Part
from rootcall.core.errors import InputError

LONGEST = 200_000  # characters
MOST_STARTS = 200  # opening braces tried in one text

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def arguments_of(text: str) -> dict[str, Any]:
    """Parse a call's arguments, allowing for fences, trailing commas, Python's quoting and double encoding."""
    text = re.sub(r"^```\w*|```$", "", text.strip()[:LONGEST]).strip() or "{}"
    for read, source in (
        (json.loads, text),
        (json.loads, re.sub(r",\s*([}\]])", r"\1", text)),
        (ast.literal_eval, text),
    ):
        try:
            value = read(source)
            value = json.loads(value) if isinstance(value, str) else value
            if isinstance(value, dict):
                return dict(json.loads(json.dumps(value)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise InputError("the arguments are not a JSON object; if they were cut off, send fewer or shorter ones")


def recovered(message: Message, tools: Collection[str]) -> Message:
    """Return the message with calls that it wrote as text turned into calls."""
    if message.calls:
        return message
    calls = []
    for found in _objects(message.text[:LONGEST]):
        for call in found["tool_calls"] if isinstance(found.get("tool_calls"), list) else [found]:
            inner = call["function"] if isinstance(call, dict) and isinstance(call.get("function"), dict) else call
            name = (inner.get("name") or inner.get("tool")) if isinstance(inner, dict) else None
            key = next((key for key in _ARGUMENT_KEYS if name and key in inner), None)
            if isinstance(name, str) and (name in tools or (key and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII))):
                given = inner[key] if key else {}
                text = given if isinstance(given, str) else json.dumps(given)
                calls.append(Part(kind="call", tool=name, text=text, call_id=f"call_{secrets.token_hex(6)}"))
    thinking = [part for part in message.parts if part.kind == "thinking"]
    return message.model_copy(update={"parts": (*thinking, *calls)}) if calls else message


def first_object(text: str) -> dict[str, Any] | None:
    return next(_objects(text[:LONGEST]), None)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(strict=False), 0
    for _ in range(MOST_STARTS):
        if (start := text.find("{", position)) < 0:
            return
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            try:
                position = text.rfind("}") + 1
                value = arguments_of(text[start:position] or "?")
            except InputError:
                position = start + 1
                continue
        yield value

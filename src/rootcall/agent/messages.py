"""A conversation's messages, in a format of our own that is stored and outlives any provider's library."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from rootcall.core.values import Frozen


class Part(Frozen):
    kind: Literal["text", "thinking", "call", "result"]
    text: str = ""
    """For a call, its arguments as the model wrote them, which may not be JSON."""
    tool: str = ""
    call_id: str = ""
    failed: bool = False
    native: dict[str, Any] | None = None
    """What the provider must get back unchanged, such as the signature of a thinking block."""


class Message(Frozen):
    format: int = 1
    speaker: Literal["user", "model"]
    parts: tuple[Part, ...]
    native: dict[str, Any] | None = None
    fresh: bool = False
    """Whether it starts a new conversation, as after compaction."""
    run: str | None = None
    """On the first message of a run that can be resumed, that run's name."""

    @classmethod
    def of(cls, text: str, *, fresh: bool = False) -> "Message":
        return cls(speaker="user", parts=(Part(kind="text", text=text),), fresh=fresh)

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.kind == "text").strip()

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind == "call"]

    @property
    def is_silent(self) -> bool:
        """Whether a model's turn holds nothing, or nothing but thinking."""
        return self.speaker == "model" and not (self.text or self.calls)


class ToolSchema(Frozen):
    name: str
    description: str
    parameters: dict[str, Any]

    def __str__(self) -> str:
        return json.dumps(self.model_dump())


_IMPLIED = (("additionalProperties", False), ("default", False), ("minimum", 0))  # a call is still checked in full


def lean(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return one of our own schemas without what goes without saying, since it costs tokens on every turn."""
    kept = {key: value for key, value in schema.items() if (key, value) not in _IMPLIED}
    if "properties" in kept:
        kept["properties"] = {name: lean(child) for name, child in kept["properties"].items()}
    return kept | {"items": lean(kept["items"])} if isinstance(kept.get("items"), dict) else kept


def result_of(call: Part, text: str, *, failed: bool = False) -> Part:
    return Part(kind="result", text=text, tool=call.tool, call_id=call.call_id, failed=failed)

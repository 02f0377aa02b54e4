"""Puts a model's reply together from one whole message of Chat Completions, or from a stream's pieces."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rootcall.agent.messages import Message, Part

REASONING = ("reasoning", "reasoning_content")  # a server wants it back under the name that it used
SIGNATURE, DETAILS = "extra_content", "reasoning_details"  # where Google and OpenRouter sign a model's thoughts

_OPEN, _CLOSE = "<think>", "</think>"
_THOUGHT = re.compile(r"<think>(.*?)(?:</think>|$)", re.DOTALL)
_THOUGHT_BEGINNING = re.compile(r"<(t(h(i(nk?)?)?)?)?$")


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""
    native: dict[str, Any] | None = None


@dataclass
class Draft:
    on_text: Callable[[str], None] | None
    may_start_in_thought: bool
    """Some templates put `<think>` in the prompt. Text is then held back until it is known not to be a thought."""
    text: str = ""
    finish: str | None = None
    """Why the reply ended, once it has."""
    usage: dict[str, Any] = field(default_factory=dict)
    _shown: str = ""
    _reasoning: dict[str, str] = field(default_factory=dict)
    _signed: dict[str, Any] = field(default_factory=dict)
    _calls: list[_Call] = field(default_factory=list)
    _open: dict[Any, _Call] = field(default_factory=dict)

    def add(self, piece: dict[str, Any], *, whole: bool) -> None:
        """Add a piece of the reply. With `whole`, each call in the piece is complete."""
        content = piece.get("content") or ""
        self.text += content if isinstance(content, str) else "".join(block.get("text") or "" for block in content)
        if names := [name for name in REASONING if isinstance(piece.get(name), str)]:
            name = max(names, key=lambda name: bool(piece[name]))  # some servers fill both
            self._reasoning[name] = self._reasoning.get(name, "") + piece[name]
        if piece.get(SIGNATURE):
            self._signed[SIGNATURE] = piece[SIGNATURE]
        for detail in piece.get(DETAILS) or ():
            self._add_detail(detail, whole=whole)
        for call in piece.get("tool_calls") or ():
            self._add_call(call, whole=whole)
        is_clear = not self.may_start_in_thought or _CLOSE in self.text or any(self._reasoning.values())
        if content and is_clear:
            self._show(_THOUGHT_BEGINNING.sub("", _THOUGHT.sub("", self._tagged)))

    def message(self, model: str) -> Message:
        text = _THOUGHT.sub("", self._tagged)
        self._show(text)
        reasoning = {name: thought for name, thought in self._reasoning.items() if thought} or self._reasoning
        parts = [
            *(Part(kind="thinking", text=thought, native={"id": name}) for name, thought in reasoning.items()),
            *(Part(kind="thinking", text=thought) for thought in _THOUGHT.findall(self._tagged)),
            *([Part(kind="text", text=text)] if text.strip() else []),
        ]
        for call in self._calls:
            key = call.id or f"call_{secrets.token_hex(6)}"
            parts.append(
                Part(kind="call", tool=call.name, text=call.arguments or "{}", call_id=key, native=call.native)
            )
        return Message(speaker="model", parts=tuple(parts), native={"model_name": model} | self._signed)

    @property
    def _tagged(self) -> str:
        before, closed, _ = self.text.partition(_CLOSE)
        return _OPEN + self.text if closed and _OPEN not in before else self.text

    def _add_call(self, given: dict[str, Any], *, whole: bool) -> None:
        function, key = given.get("function") or {}, str(given.get("id") or "")
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call = self._open.get(given.get("index"))
        # Some servers number every call 0, or none, and tell them apart only by id, or by naming the next.
        if whole or call is None or (key != call.id if key and call.id else name and arguments and _is_whole(call)):
            self._calls.append(call := _Call())
            self._open[given.get("index")] = call
        call.id, call.name = call.id or key, call.name or name
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if given.get(SIGNATURE):
            call.native = {SIGNATURE: given[SIGNATURE]}

    def _add_detail(self, detail: dict[str, Any], *, whole: bool) -> None:
        """Add a piece of a reasoning block.

        A stream splits the text of one block over many pieces, and signs it in the last.
        """
        details = self._signed.setdefault(DETAILS, [])
        last = details[-1] if details and not whole else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type") or "")
        if key and not last.get("signature") and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            text = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: text}
        else:
            details.append(dict(detail))

    def _show(self, visible: str) -> None:
        if self.on_text and not self._shown.startswith(visible):
            # What was shown may turn out to have been a thought. The answer then starts on a line of its own.
            self.on_text(visible[len(self._shown) :] if visible.startswith(self._shown) else f"\n\n{visible}")
            self._shown = visible


def _is_whole(call: _Call) -> bool:
    try:
        return isinstance(json.loads(call.arguments), dict)
    except ValueError:
        return False

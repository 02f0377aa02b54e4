"""What every brief has: JSON values, the same as lines of text, and what to ask next."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rootcall.core.diagnosis import Fact
from rootcall.core.frozen import frozen
from rootcall.core.regex import regex
from rootcall.core.units import tokens
from rootcall.render.wording import cited_ids, one_line

BRIEF_TOKENS = 1400  # the promise is 1,500, and an estimate can be a little low
_PIECE = regex(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}|[^\x00-\x7f]|\n| (?=\d)")
# For each tool, its command and the arguments that the command takes by position.
_COMMANDS = {
    "investigate": ("investigate", ("text",)),
    "system_map": ("map", ()),
    "change_timeline": ("timeline", ()),
    "evidence_read": ("show", ("case", "id")),
}


@frozen
class Ask:
    """A call that is worth making next."""

    why: str
    tool: str
    arguments: Mapping[str, str | int]

    @property
    def command(self) -> str:
        name, positional = _COMMANDS[self.tool]
        words = [str(self.arguments[key]) for key in positional if key in self.arguments]
        options = {key: value for key, value in self.arguments.items() if key not in positional}
        words += [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
        return shlex.join(["rootcall", name, *words, "--brief"])


@frozen
class Brief:
    data: dict[str, Any]
    lines: Sequence[str]
    asks: Sequence[Ask] = ()

    def text(self) -> str:
        """Return it as an MCP client reads it."""
        calls = (f"Next, {ask.why}: {ask.tool} {compact(ask.arguments)}" for ask in self.asks)
        return "\n".join([*map(one_line, self.lines), *calls])

    def with_calls(self) -> dict[str, Any]:
        return self.data | {"next": [vars(ask) for ask in self.asks]}

    def with_commands(self) -> dict[str, Any]:
        return self.data | {"next": [{"why": ask.why, "command": ask.command} for ask in self.asks]}


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def most_tokens(text: str) -> int:
    """Estimate tokens on the high side. Ids, times and addresses take far more than one for four characters."""
    return max(tokens(text), len(_PIECE.findall(text)))


def fitted(build: Callable[[int], Brief], most: int) -> Brief:
    """Return the brief with as many items as fit, as text and as JSON, up to `most` and at least one."""
    while True:
        brief = build(most)
        if most <= 1 or max(map(most_tokens, (brief.text(), compact(brief.with_commands())))) <= BRIEF_TOKENS:
            return brief
        most = most * 3 // 4


def clipped(text: str, most: int) -> str:
    """Cut out the middle of a text that is already redacted. A fact ends with its counts, an error with its cause."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most * 3 // 5]}…{text[-(most * 2 // 5 - 1) :]}"


def cited(fact: Fact, most: int) -> str:
    return f"{clipped(fact.text, most)} [{', '.join(cited_ids(fact))}]" if fact.citations else clipped(fact.text, most)


def present(**values: Any) -> dict[str, Any]:
    """Return the values that are not empty."""
    return {name: value for name, value in values.items() if value not in (None, "", [], (), {})}

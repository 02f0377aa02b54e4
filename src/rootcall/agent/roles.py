"""A role is what makes the one loop an investigator, a chat partner, a formatter or a watcher."""

import hashlib
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Any, Generic, TypeVar

from pydantic import Field

from rootcall.agent.messages import ToolSchema
from rootcall.core.frozen import frozen
from rootcall.core.times import Duration
from rootcall.core.values import Strict

Outcome = TypeVar("Outcome")


class Budget(Strict):
    max_turns: int = Field(12, ge=1)
    """The most replies that the model may make in one run. In the last it is told to conclude."""
    max_output_tokens: int | None = Field(None, ge=1)
    """The most tokens that the model may write in one reply, thinking included, up to a quarter of its context window.
    By default 16,000 for a hosted model and 4,000 for another, and more once a reply has been cut off."""
    deadline: Duration = Field(300.0, gt=0)
    """How long one run may take, tool calls included, before it is stopped."""
    max_cost: float = Field(1.0, gt=0)
    """The most that one run may spend, in US dollars. It has no effect on a model whose price is unknown."""


class PromptChange(Strict):
    extend: str = ""
    """Text to add at the end of the instructions."""
    replace: str | None = None
    """Text to use in place of the built-in instructions."""


class Prompts(Strict):
    investigator: PromptChange = PromptChange()
    """The instructions for investigating a case."""
    chat: PromptChange = PromptChange()
    """The instructions for answering questions."""
    formatter: PromptChange = PromptChange()
    """The instructions for restating a conclusion in your own result schema."""
    summariser: PromptChange = PromptChange()
    """The instructions for `summary_model`, when it summarises a long result."""
    watcher: PromptChange = PromptChange()
    """The instructions for looking into trouble that a watcher has found."""
    coordinator: PromptChange = PromptChange()
    """The instructions for grouping several watchers' notifications into problems."""

    def of(self, role: str) -> str:
        change: PromptChange = getattr(self, role)
        text = change.replace or files("rootcall.agent").joinpath(f"prompts/{role}.md").read_text(encoding="utf-8")
        return f"{text.strip()}\n\n{change.extend.strip()}".strip()


@frozen
class Role(Generic[Outcome]):
    name: str
    prompt: str
    budget: Budget
    finish: ToolSchema | None
    """The call that ends the run. With None, a reply in plain text does."""
    accept: Callable[[Any, bool], Outcome]
    """Takes the finishing call's arguments, or the text, and whether this is the last turn. Raises
    `InputError` to send them back."""
    reads: bool = True
    live: Collection[str] = ()
    """Tools that act, or whose answer changes. They run in order, every time, and before a finish in their turn."""

    @property
    def version(self) -> str:
        return hashlib.sha256(self.prompt.encode()).hexdigest()[:12]

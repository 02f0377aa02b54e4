"""A role is what makes the one loop an investigator, a chat partner, a formatter or a watcher."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Generic, TypeVar

from pydantic import Field

from rootcall.agent.messages import ToolSchema
from rootcall.core.times import Duration
from rootcall.core.values import Strict

Outcome = TypeVar("Outcome")


class Budget(Strict):
    max_turns: int = Field(12, ge=1)
    max_output_tokens: int = Field(4000, ge=1)
    deadline: Duration = Field(300.0, gt=0)
    max_cost: float = Field(1.0, gt=0)
    """US dollars for one run. It binds only where the model's price is known."""


class PromptChange(Strict):
    extend: str = ""
    replace: str | None = None


class Prompts(Strict):
    investigator: PromptChange = PromptChange()
    chat: PromptChange = PromptChange()
    formatter: PromptChange = PromptChange()
    summariser: PromptChange = PromptChange()
    watcher: PromptChange = PromptChange()
    coordinator: PromptChange = PromptChange()

    def of(self, role: str) -> str:
        change: PromptChange = getattr(self, role)
        text = change.replace or files("rootcall.agent").joinpath(f"prompts/{role}.md").read_text(encoding="utf-8")
        return f"{text.strip()}\n\n{change.extend.strip()}".strip()


@dataclass(frozen=True)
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

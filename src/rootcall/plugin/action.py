"""An action is the one way that a pack changes anything. Only an approved proposal reaches `execute`.

A pack offers an action with no model by naming it in a finding's `remedy`, where the cause has one clear cure.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from rootcall.core.access import Caller, RefusedError
from rootcall.core.remedy import Plan
from rootcall.core.values import validated
from rootcall.plugin.schema import simplified

P = TypeVar("P", bound=BaseModel)


@dataclass(frozen=True)
class ActionSchema:
    """An action as the model knows it: something to name, with no way to run it."""

    name: str
    description: str
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object"})
    """A JSON Schema."""


class ManagedError(RefusedError):
    """Something else owns the target and would revert the change, so the case is escalated with the patch."""

    def __init__(self, message: str, *, owner: str, patch: str) -> None:
        super().__init__(message)
        self.owner, self.patch = owner, patch


@dataclass(frozen=True)
class Order(Generic[P]):
    """One proposal, as its action sees it. All of it is stored, so it is the same after a crash."""

    parameters: P
    plan: Plan
    key: str
    """A UUID that no other proposal has, for a request id or to mark what was made."""
    approver: str = ""


@dataclass(frozen=True)
class Sample:
    """One reading of an action's success check."""

    good: bool | None
    """None if it cannot be told."""
    text: str
    """What was read, with its numbers."""


class Action(ABC, Generic[P]):
    """Any method may raise `BackendError` if the system does not answer, and may run in a process of its own."""

    name: str
    """Such as `k8s.scale`."""
    description: str
    """One short sentence; the model reads it in every case."""
    parameters: type[P]
    """A pydantic model that forbids unknown fields."""
    cures = True
    """False if it only contains the harm, as a cordon does, so that the case's symptoms may outlast it."""

    @property
    def schema(self) -> ActionSchema:
        return ActionSchema(self.name, self.description, simplified(self.parameters.model_json_schema()))

    def bind(self, arguments: Mapping[str, Any]) -> P:
        given = {name: value for name, value in arguments.items() if value is not None}
        return validated(self.parameters, given, f"the parameters of {self.name}")

    @abstractmethod
    async def plan(self, parameters: P) -> Plan:
        """Reads the target and changes nothing. A precondition that fails raises `RefusedError` or `ManagedError`.

        It runs again at execution, and must then give the same targets, connection and pinned values.
        """

    @abstractmethod
    async def execute(self, order: Order[P]) -> str:
        """Makes the change, and says what it did. It is called at most once for a proposal, and must not retry.

        `RefusedError` means that the system said no. After a `BackendError`, `took_effect` is asked.
        """

    @abstractmethod
    async def took_effect(self, order: Order[P]) -> bool | None:
        """Whether the target shows the change now; None if it cannot tell, or shows only a part.

        It settles an action that was interrupted, and later whether the change still stands.
        """

    @abstractmethod
    async def sample(self, order: Order[P]) -> Sample | None:
        """Reads what the plan's `success` describes: once before acting, and then until there is a verdict.

        None if the action has no check of its own. Either way, the case's symptoms must be gone too.
        """

    async def dry_run(self, order: Order[P]) -> str | None:
        """Has the system itself check the change without making it. None if it offers no way to."""
        return None

    async def permits(self, order: Order[P], caller: Caller) -> bool | None:
        """Whether the system's own access rules would let the caller do this. None if it cannot be asked."""
        return None

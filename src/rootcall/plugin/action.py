"""An action is the one way that a pack changes anything. Only an approved proposal reaches `execute`.

A pack offers an action with no model by naming it in a finding's `remedy`, where the cause has one clear fix.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from rootcall.core.access import Caller, RefusedError
from rootcall.core.diagnosis import Change, Diagnosis
from rootcall.core.frozen import frozen
from rootcall.core.remedy import Plan, Progress
from rootcall.core.report import Report
from rootcall.core.values import validated
from rootcall.plugin.schema import simplified

P = TypeVar("P", bound=BaseModel)


@frozen
class ActionSchema:
    """An action as the model knows it: something to name, with no way to run it."""

    name: str
    description: str
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object"})
    """A JSON Schema."""


@frozen(kw_only=True)
class GitSource:
    """A place in Git from which a controller deploys."""

    repository: str
    branch: str | None = None
    """None for the default one."""
    folder: str = ""
    recursive: bool = True
    """Whether manifests in subfolders count, if there is no kustomization to list them."""
    values: Sequence[str] = ()
    """Helm values files, from the repository's root; a later one overrides an earlier."""
    release: str | None = None
    """The name of a Flux HelmRelease in `folder` that holds the values."""


@frozen
class FieldChange:
    path: str
    """In the target's manifest, as in `spec.template.spec.containers[name=web].image`."""
    old: str | int
    new: str | int


@frozen(kw_only=True)
class Handover:
    """What another action needs in order to make a refused change at the target's source."""

    plan: Plan
    """With this, the action that refused can tell when the target shows the change, and sample its effect."""
    fields: Sequence[FieldChange] = ()
    """The whole change. Empty if it is more than new values for existing fields, or may hold a secret."""
    sources: Sequence[GitSource] = ()


class ManagedError(RefusedError):
    """Something else owns the target and would revert the change.

    Unless another action offers to make it at the source, the case is escalated with the patch.
    """

    def __init__(self, message: str, *, owner: str, patch: str, handover: Handover | None = None) -> None:
        super().__init__(message)
        self.owner, self.patch, self.handover = owner, patch, handover


@frozen
class Order(Generic[P]):
    """One proposal, as its action sees it. All of it is stored, so it is the same after a crash."""

    parameters: P
    plan: Plan
    key: str
    """A UUID that no other proposal has, for a request id or to mark what was made."""
    approver: str = ""
    progress: Progress | None = None
    """What a `DeferredAction` last said of it."""
    report: Report | None = None
    """The case's report, and the address of its page. Only `execute` is given them."""
    url: str | None = None


@frozen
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
    confinable = True
    """False if its plan can show what lies outside its targets, so a model cannot name it for a confined caller."""

    @property
    def schema(self) -> ActionSchema:
        return ActionSchema(self.name, self.description, simplified(self.parameters.model_json_schema()))

    def bind(self, arguments: Mapping[str, Any]) -> P:
        given = {name: value for name, value in arguments.items() if value is not None}
        return validated(self.parameters, given, f"the parameters of {self.name}")

    @abstractmethod
    async def plan(self, parameters: P) -> Plan:
        """Read the target and change nothing. A precondition that fails raises `RefusedError` or `ManagedError`.

        It runs again at execution, and must then give the same targets, connection and pinned values.
        """

    @abstractmethod
    async def execute(self, order: Order[P]) -> str:
        """Make the change, and return what was done. It is called at most once for a proposal, and must not retry.

        `RefusedError` means that the system said no. After a `BackendError`, `took_effect` is asked.
        """

    @abstractmethod
    async def took_effect(self, order: Order[P]) -> bool | None:
        """Return whether the target shows the change now; None if it cannot tell, or shows only a part.

        It settles an action that was interrupted, and later whether the change still stands.
        """

    @abstractmethod
    async def sample(self, order: Order[P]) -> Sample | None:
        """Read what the plan's `success` describes: once before acting, and then until there is a verdict.

        None if the action has no check of its own. Either way, the case's symptoms must be gone too.
        """

    async def dry_run(self, order: Order[P]) -> str | None:
        """Have the system itself check the change without making it. None if it offers no way to."""
        return None

    async def permits(self, order: Order[P], caller: Caller) -> bool | None:
        """Return whether the system's own access rules would let the caller do this. None if it cannot be asked."""
        return None

    async def offer_fix(self, diagnosis: Diagnosis, handover: Handover | None) -> Mapping[str, Any] | None:
        """Return the parameters with which this action would fix the fault, or None if it has nothing to offer.

        It is asked when no action was named, or when the one named was refused with a `handover`.
        `RefusedError` says why an offer that one might expect cannot be made.
        """
        return None


class DeferredAction(Action[P]):
    """An action whose change goes live later, and only if others accept it, as a pull request's does.

    `execute` hands the change over, and `took_effect` says whether that happened. The proposal then waits, without
    holding its target, and is verified once the change is live.
    """

    destination: str | None = None
    """One of the pack's destinations, which is sent the verdict."""

    @abstractmethod
    async def progress(self, order: Order[P]) -> Progress:
        """Read how the change stands. It is asked again and again, by any process, until it is accepted or declined."""

    async def brought_by(self, order: Order[P], change: Change) -> bool:
        """Return whether a change to the target, such as a deploy, made the accepted change live."""
        return False

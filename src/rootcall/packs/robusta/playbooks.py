"""Robusta's playbook actions, run through its runner once they are approved. Only those that are listed can be."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from rootcall.plugin import Action, BackendError, Order, Plan, RefusedError, Subject
from rootcall.sdk.http import Connection, HttpClient, StatusError
from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.text import plural, whole_words
from rootcall.sdk.times import MINUTE, Duration

_UNSCOPED = ("Node", "Namespace", "PersistentVolume")
_NAME = r"^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$"


class Playbook(Strict):
    description: str
    """What the action does, as shown to the model that may propose it and to the person who approves it."""
    action: str | None = None
    """Robusta's name for the action, if that is not `NAME`."""
    kind: str = "Deployment"
    """The kind of Kubernetes object that it acts on, such as `Node`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Fixed parameters to send with it. The model chooses only the object's name and namespace."""
    blast_radius: int = Field(1, ge=0)
    """How many pods or nodes the action disturbs, to compare with `remedy.max_blast_radius`."""

    @model_validator(mode="after")
    def _no_target(self) -> Self:
        if taken := sorted({"name", "namespace", "kind"} & set(self.params)):
            raise ValueError(f"'params' cannot set {taken[0]!r}, which comes from the diagnosis")
        return self


class Object(Strict):
    name: str = Field(pattern=_NAME)


class NamespacedObject(Object):
    namespace: str = Field(pattern=_NAME)


class Settings(Connection):
    path_cure: ClassVar[str] = "check that 'url' is the runner's service, such as http://robusta-runner.robusta"

    timeout: Duration = Field(2 * MINUTE, gt=0)
    """How long to wait for the runner to carry out an action."""
    cluster: str | None = None
    """The name of the runner's cluster. Set it if rootcall reads several."""
    sinks: Names | None = None
    """The Robusta sinks to which the runner reports an action. By default it chooses them itself."""
    actions: dict[Annotated[str, Field(pattern=r"^\w+$")], Playbook] = Field(default_factory=dict)
    """The playbook actions that a model may propose as fixes, each as `robusta.NAME`."""


class Runner:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.client = settings, HttpClient("Robusta's runner", settings, max_wait=0)

    async def probe(self) -> str:
        if (reply := await self.client.send("GET", "/healthz")).status != 200:
            raise self.client.refusal(reply)
        return f"{self.settings.address}, {plural(len(self.settings.actions), 'action')}"


class PlaybookAction(Action[Object]):
    def __init__(self, name: str, runner: Runner) -> None:
        self._runner, self._playbook = runner, runner.settings.actions[name]
        self.name, self.description = f"robusta.{name}", self._playbook.description
        self.parameters = Object if self._playbook.kind in _UNSCOPED else NamespacedObject
        self._action = self._playbook.action or name

    async def plan(self, parameters: Object) -> Plan:
        await self._runner.probe()
        kind, request = self._playbook.kind, self._request(parameters)
        return Plan(
            targets=(Subject(kind=kind, cluster=self._runner.settings.cluster, **parameters.model_dump()),),
            preview=f"Have Robusta run {self._action} on {kind} {parameters.name}.",
            details=(self.description, f"With {json.dumps(request['action_params'])}"),
            preconditions=("Robusta's runner is healthy.",),
            blast_radius=self._playbook.blast_radius,
            connection=f"Robusta's runner at {self._runner.settings.address}",
            success="The case's symptoms are gone.",
            pinned={"request": request},
        )

    async def execute(self, order: Order[Object]) -> str:
        try:
            reply = (await self._runner.client.call("POST", "/api/trigger", body=self._request(order.parameters))).body
        except StatusError as error:
            if 400 <= error.status < 500:
                raise RefusedError(str(error)) from None
            raise
        if not isinstance(reply, dict) or "success" not in reply:
            raise BackendError("Robusta's runner did not say whether the action ran")
        if not reply["success"]:  # which comes with the status 200
            raise RefusedError(f"Robusta says: {whole_words(str(reply.get('msg') or 'it failed'), 300)}")
        return f"Robusta ran {self._action}."

    async def took_effect(self, order: Order[Object]) -> None:
        """Return None, for unknown: the runner keeps no record that can be queried."""

    async def sample(self, order: Order[Object]) -> None:
        """Return None, so that the case's own symptoms decide. What a playbook action does is not known here."""

    def _request(self, parameters: Object) -> Mapping[str, Any]:
        given = self._playbook.params | {"kind": self._playbook.kind} | parameters.model_dump()
        sinks = self._runner.settings.sinks and list(self._runner.settings.sinks)
        return {"action_name": self._action, "action_params": given, "sinks": sinks, "sync_response": True}

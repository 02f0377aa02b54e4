"""A user's own action: a fixed command or HTTP request with typed parameters, from `actions` in the configuration."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import RootModel

from rootcall.core.evidence import lines_of
from rootcall.core.redaction import redacted
from rootcall.core.text import whole_words
from rootcall.core.values import validated
from rootcall.plugin import (
    Action,
    ActionCall,
    ActionSchema,
    BackendError,
    InputError,
    Order,
    Plan,
    RefusedError,
    Sample,
    Subject,
)
from rootcall.remedy.gates import UNTARGETED
from rootcall.remedy.settings import ActionEntry
from rootcall.sdk.templates import Call, Parameter, Template

LONGEST_OUTPUT = 300  # characters
_PARAMETER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_PROBES = ("requires", "dry_run", "applied", "check")


class Arguments(RootModel[dict[str, Any]]):
    pass


class _Probe(Template):
    contains: str = ""
    """What its output must hold, in addition to succeeding."""


class OwnAction(Action[Arguments]):
    parameters = Arguments

    def __init__(self, name: str, entry: ActionEntry, folder: Path | None) -> None:
        self.name, self.description, self._entry = name, entry.description, entry
        where = f"actions.{name}"
        written = entry.model_dump(include={"command", "script", "http", "timeout"}, exclude_none=True)
        template = validated(Template, written | {"parameters": _declared(entry.parameters)}, where)
        self._probes = {
            key: validated(_Probe, raw, f"{where}.{key}") for key in _PROBES if (raw := getattr(entry, key))
        }
        try:
            self._runner = template.compiled(folder=folder)
            self._runners = {key: probe.compiled(self.takes, folder=folder) for key, probe in self._probes.items()}
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        used = [
            *_PARAMETER.findall(f"{entry.target} {entry.namespace}"),
            *(key for runner in self._runners.values() for key in runner.parameters),
        ]
        if unknown := next((key for key in used if key not in self.takes), None):
            raise InputError(f"{where} uses {unknown!r}, which is not among its parameters")
        self.secrets = [secret for runner in (self._runner, *self._runners.values()) for secret in runner.secrets]

    @property
    def takes(self) -> Mapping[str, Parameter]:
        return self._runner.parameters

    @property
    def schema(self) -> ActionSchema:
        return ActionSchema(self.name, self.description, self._runner.schema)

    def bind(self, arguments: Mapping[str, Any]) -> Arguments:
        return Arguments(self._runner.bind(arguments))

    async def plan(self, parameters: Arguments) -> Plan:
        entry, given = self._entry, parameters.root
        shown = self._runner.prepare(given).shown
        precondition = await self._run_probe("requires", parameters)
        if precondition and not precondition.good:
            raise RefusedError(f"its precondition does not hold: {precondition.text.rstrip('.')}")

        def filled(text: str) -> str:
            return _PARAMETER.sub(lambda match: str(given.get(match[1], "")), text)

        kind, name = ("Workload", filled(entry.target)) if entry.target else (UNTARGETED, self.name)
        check = self._call("check", parameters)
        return Plan(
            targets=(Subject(kind=kind, namespace=filled(entry.namespace or "") or None, name=name),),
            preview=entry.description,
            details=(shown,),
            preconditions=(precondition.text,) if precondition else (),
            blast_radius=entry.blast_radius,
            connection=f"the configured action {self.name}",
            success=f"`{check.shown}` succeeds." if check else "The case's symptoms are gone.",
            undo=ActionCall(name=entry.undo, parameters=given) if entry.undo else None,
            pinned={"what it runs": hashlib.sha256(shown.encode(errors="replace")).hexdigest()},
        )

    async def execute(self, order: Order[Arguments]) -> str:
        output = _excerpt(await self._runner.prepare(order.parameters.root).run())
        return f"Ran {self.name}" + (f": {output}" if output else ".")

    async def took_effect(self, order: Order[Arguments]) -> bool | None:
        answer = await self._run_probe("applied", order.parameters)
        return answer.good if answer else None

    async def sample(self, order: Order[Arguments]) -> Sample | None:
        answer = await self._run_probe("check", order.parameters)
        return Sample(bool(answer.good), answer.text) if answer else None

    async def dry_run(self, order: Order[Arguments]) -> str | None:
        answer = await self._run_probe("dry_run", order.parameters)
        if answer and not answer.good:
            raise RefusedError(answer.text.rstrip("."))
        return answer.text if answer else None

    def _call(self, key: str, parameters: Arguments) -> Call | None:
        return self._runners[key].prepare(parameters.root) if key in self._runners else None

    async def _run_probe(self, key: str, parameters: Arguments) -> Sample | None:
        """Run a probe, or return None if there is no such probe. If it fails to run, its result is unknown."""
        if (call := self._call(key, parameters)) is None:
            return None
        try:
            output = await call.run()
        except BackendError as error:
            return Sample(None, f"`{call.shown}` failed: {error}.")
        holds = self._probes[key].contains in _words(output)
        return Sample(holds, f"`{call.shown}` gave: {_excerpt(output) or 'nothing'}")


def _declared(parameters: Mapping[str, Any]) -> Any:
    """Return the parameters by name. They may be written that way, as a tool's are, or as a JSON Schema."""
    if parameters.get("type") != "object":
        return parameters
    properties, required = parameters.get("properties", {}), parameters.get("required", ())
    if not (isinstance(properties, dict) and isinstance(required, list | tuple)):
        return parameters
    return {
        name: {"required": name in required} | spec if isinstance(spec, dict) else spec
        for name, spec in properties.items()
    }


def _excerpt(output: Any) -> str:
    return whole_words(_words(redacted(output)), LONGEST_OUTPUT)


def _words(output: Any) -> str:
    return " ".join(" ".join(lines_of(output)).split())

"""Commands and HTTP requests that are declared in YAML, with typed parameters. docs/plugins.md is the manual.

runner = validated(Template, settings, where).compiled()   # refuses a template that cannot be made safe
call = runner.prepare(arguments)                           # refuses arguments; changes nothing
call.shown, await call.run()
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from rootcall.core.times import Duration
from rootcall.core.values import Strict
from rootcall.sdk.templates.runner import Call, Parameter, Runner

__all__ = ["Call", "Parameter", "Runner", "Template"]


class Template(Strict):
    """Settings with one of `command`, `script` and `http`. Subclass it to add keys."""

    command: str | tuple[str, ...] | None = None
    """Shell text, or a program and its arguments."""
    script: str | None = None
    http: dict[str, Any] | None = None
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    timeout: Duration = Field(25.0, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.command, self.script, self.http))) != 1:
            raise ValueError("must have one of 'command', 'script' and 'http'")
        return self

    def compiled(
        self,
        parameters: Mapping[str, Parameter] | None = None,
        *,
        known: Mapping[str, Any] | None = None,
        folder: Path | None = None,
    ) -> Runner:
        """Return a runner for this template.

        `parameters` are added to its own, `known` holds values that are not the caller's, and a command runs in
        `folder`. A name that is none of these becomes a string parameter.
        """
        declared = {**(parameters or {}), **self.parameters}
        if self.http:
            from rootcall.sdk.templates.request import RequestRunner

            return RequestRunner({"timeout": self.timeout} | self.http, declared, known or {})
        from rootcall.sdk.templates.command import CommandRunner

        return CommandRunner(self.command or self.script or "", declared, known or {}, self.timeout, folder)

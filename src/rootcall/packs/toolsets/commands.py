"""A toolset of commands, scripts and requests."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from jinja2 import ChainableUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from pydantic import ConfigDict, Field

from rootcall.packs.toolsets.environment import required
from rootcall.plugin import BackendError, InputError, Pack, Policy, Tool
from rootcall.sdk.evidence import Data, lines_of
from rootcall.sdk.process import secrets_among
from rootcall.sdk.settings import Names, Strict, validated
from rootcall.sdk.templates import Parameter, Template
from rootcall.sdk.text import shortened
from rootcall.sdk.tools import Summary, tool_name

LONGEST_DIGEST = 3600  # characters, as for any other result
_SANDBOX = SandboxedEnvironment(undefined=ChainableUndefined, trim_blocks=True)
_SAME_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array"}


class Lenient(Strict):
    """Settings that ignore unknown keys, as HolmesGPT does. Its files have some that only its own interface uses."""

    model_config = ConfigDict(extra="ignore")


class _SummarySettings(Lenient):
    input_threshold: int = Field(1000, ge=0)
    prompt: str = "What in this is wrong or unusual?"


class _Transformer(Lenient):
    name: str
    config: _SummarySettings = _SummarySettings()


class _Prerequisite(Lenient):
    command: str | None = None
    expected_output: str = ""
    env: Names = ()


class Toolset(Lenient):
    description: str = ""
    tools: tuple[Any, ...] = ()
    llm_instructions: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    transformers: tuple[_Transformer, ...] = ()
    approval_required_tools: Names = ()
    prerequisites: tuple[_Prerequisite, ...] = ()

    def policy(self, name: str) -> Policy:
        return Policy.ASK if any(fnmatchcase(name, tool) for tool in self.approval_required_tools) else Policy.AUTO

    def guidance(self, names: Sequence[str]) -> str:
        try:
            return _SANDBOX.from_string(self.llm_instructions).render(tool_names=names, config=self.config).strip()
        except (TemplateError, TypeError):
            return self.llm_instructions.strip()


class _Declared(Template):
    model_config = ConfigDict(extra="ignore")

    name: str
    description: str = ""
    digest: str | None = None
    transformers: tuple[_Transformer, ...] | None = None


def pack_of(name: str, toolset: Toolset) -> Pack:
    """Build a toolset's pack. A tool that cannot be loaded is reported as a problem, and the others are kept."""
    needed = {variable: required(variable) for prerequisite in toolset.prerequisites for variable in prerequisite.env}
    tools, problems = [], []
    secrets = secrets_among(needed | {key: value for key, value in toolset.config.items() if isinstance(value, str)})
    for place, raw in enumerate(toolset.tools, 1):
        label = f"tool {raw.get('name', place) if isinstance(raw, Mapping) else place}"
        declared = None
        try:
            declared = validated(_Declared, _in_our_terms(raw), label)
            made, own_secrets = _tool(declared, toolset)
        except InputError as error:
            problems.append(f"{label}: {error}" if declared else str(error))
            continue
        tools.append(made)
        secrets += own_secrets
    commands = [prerequisite for prerequisite in toolset.prerequisites if prerequisite.command]

    async def when_ready() -> list[Tool]:
        await ready(commands)
        return tools

    return Pack(
        name=name,
        tools=() if commands else tools,
        discover=when_ready if commands else None,
        guidance=toolset.guidance([tool.name for tool in tools]),
        problems=problems,
        secrets=secrets,
    )


async def ready(prerequisites: Sequence[_Prerequisite]) -> None:
    for prerequisite in prerequisites:
        shown = f"its prerequisite `{' '.join((prerequisite.command or '').split())}`"
        try:
            output = (
                await Template(command="{{ text }}").compiled(known={"text": prerequisite.command}).prepare({}).run()
            )
        except (BackendError, InputError) as error:
            raise BackendError(f"{shown} is not met: {error}") from None
        if prerequisite.expected_output not in output:
            raise BackendError(f"{shown} did not print {prerequisite.expected_output!r}")


def _in_our_terms(raw: Any) -> Any:
    def parameter(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = {key: value for key, value in given.items() if key in Parameter.model_fields}
        kinds = given.get("type", "string")
        kind = str(next((kind for kind in kinds if kind != "null"), "") if isinstance(kinds, list) else kinds).lower()
        known["type"] = "string" if kind == "object" else _SAME_TYPES.get(kind, kind)
        return known | ({"items": parameter(given["items"])} if "items" in given else {})

    if not isinstance(raw, Mapping) or not isinstance(raw.get("parameters"), Mapping):
        return raw
    return {**raw, "parameters": {name: parameter(given) for name, given in raw["parameters"].items()}}


def _tool(declared: _Declared, toolset: Toolset) -> tuple[Tool, Sequence[str]]:
    known = {"env": os.environ, "config": toolset.config, "request_context": {"headers": {}}}
    runner = declared.compiled(known={key: value for key, value in known.items() if key not in declared.parameters})

    async def call(**arguments: Any) -> Data:
        return await runner.prepare(arguments).run()

    writes = str((declared.http or {}).get("method", "GET")).upper() in ("PUT", "PATCH", "DELETE")
    transformers = toolset.transformers if declared.transformers is None else declared.transformers
    summaries = [transformer.config for transformer in transformers if transformer.name == "llm_summarize"]
    made = Tool(
        tool_name(declared.name),
        " ".join((declared.description or declared.name).split()),
        call,
        Policy.ASK if writes else toolset.policy(declared.name),
        digest=_digest(declared.digest) if declared.digest else None,
        json_schema=runner.schema,
        summary=Summary(summaries[0].input_threshold, summaries[0].prompt) if summaries else None,
    )
    return made, runner.secrets


def _digest(source: str) -> Callable[[Data], str]:
    try:
        template = _SANDBOX.from_string(source)
    except TemplateError as error:
        raise InputError(f"its digest is not a valid template: {error.message}") from None

    def digest(data: Data) -> str:
        output = data
        with contextlib.suppress(ValueError, RecursionError, TypeError):
            output = json.loads(data)
        return shortened(template.render(output=output, lines=list(lines_of(data))).strip(), LONGEST_DIGEST)

    return digest

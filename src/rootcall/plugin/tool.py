"""A tool is a typed function. Its signature gives the model's schema and the scratchpad's function."""

import asyncio
import contextlib
import contextvars
import hashlib
import inspect
import re
import threading
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, create_model

from rootcall.core.errors import BackendError, InputError
from rootcall.core.evidence import Data
from rootcall.core.frozen import frozen
from rootcall.core.times import Window
from rootcall.core.values import Strict, validated
from rootcall.plugin.schema import conforming, simplified

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")  # what every provider, and Python, accepts

Confinement: TypeAlias = Callable[[Mapping[str, Any], Collection[str]], bool]
"""Given a call's bound arguments and some namespaces, true only if the call provably reads nothing outside them."""


class Policy(StrEnum):
    AUTO = "auto"
    ASK = "ask"
    DENY = "deny"


@frozen
class Result:
    """What a tool returns when bare data would not say enough. See `Evidence` for the fields."""

    data: Data
    window: Window | None = None
    cut: str | None = None
    warnings: tuple[str, ...] = ()
    link: str | None = None
    parents: tuple[str, ...] = ()
    echoes: tuple[str, ...] | None = None
    """None means that any of the arguments may have been echoed."""
    grounded: bool = True
    complete: str | None = None


@frozen
class Summary:
    """Has `summary_model`, if one is set, read a result that is longer than `over` characters."""

    over: int
    question: str


@frozen
class Tool:
    name: str
    description: str
    function: Callable[..., Any]
    policy: Policy = Policy.AUTO
    digest: Callable[[Data], str] | None = None
    """Says briefly what the redacted data holds. By default that depends on the data's shape."""
    for_model: bool = True
    """False for a read that only a feed makes."""
    confined: Confinement | None = None
    """Without it, a caller who is confined to namespaces cannot use the tool."""
    json_schema: Mapping[str, Any] | None = None
    """The parameters, for a function that takes any keywords and so cannot declare them."""
    summary: Summary | None = None
    pack: str = ""
    """Filled in when its pack is loaded."""

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        return {name: hints.get(name, str) for name in inspect.signature(self.function).parameters}

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for position, (name, parameter) in enumerate(inspect.signature(self.function).parameters.items()):
            hint = self._hints[name]
            if hint is Window:
                continue
            notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
            options: dict[str, Any] = {"description": note for note in notes if isinstance(note, str)}  # noqa: B035
            default = ... if parameter.default is parameter.empty else parameter.default
            # The alias lets a parameter have a name that pydantic keeps for itself, such as `schema`.
            fields[f"field{position}"] = (hint, Field(default, alias=name, **options))
        return create_model(self.name, __base__=Strict, **fields)

    @cached_property
    def schema(self) -> dict[str, Any]:
        if self.json_schema is not None:
            return dict(self.json_schema)
        return simplified(self._arguments.model_json_schema())

    @property
    def parameters(self) -> list[str]:
        if self.json_schema is not None:
            return list(self.json_schema.get("properties", ()))
        return [name for name, hint in self._hints.items() if hint is not Window]

    def bind(self, arguments: Mapping[str, Any], window: Window) -> dict[str, Any]:
        """Check the arguments. A parameter of type `Window` gets the case's window."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            if self.json_schema is not None:
                return conforming(self.json_schema, given)
            checked = validated(self._arguments, given, "bad arguments")
        except InputError as error:
            raise InputError(f"{error}. {self.name} takes: {', '.join(self.parameters) or 'nothing'}") from None
        values = dict(zip(self.parameters, vars(checked).values(), strict=True))
        return {name: values.get(name, window) for name in self._hints}

    async def run(self, bound: Mapping[str, Any]) -> Result:
        if inspect.iscoroutinefunction(self.function):
            returned = await self.function(**bound)
        else:
            returned = await in_thread(lambda: self.function(**bound))
        return returned if isinstance(returned, Result) else Result(returned)


def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    policy: Policy = Policy.AUTO,
    digest: Callable[[Data], str] | None = None,
    for_model: bool = True,
    confined: Confinement | None = None,
) -> Tool:
    """Make a tool of a function, blocking or async.

    The docstring's first paragraph describes the tool, and `Annotated[int, "text"]` a parameter.
    """
    name = name or getattr(function, "__name__", "")
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a tool; use a function named in letters, digits and underscores")
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"tool {name}: '{parameter}' cannot be passed by name")
    description = " ".join((inspect.getdoc(function) or name).split("\n\n")[0].split())
    return Tool(name, description, function, policy, digest, for_model, confined)


def tool_name(text: str) -> str:
    """Turn a name from another system into a valid tool name."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text if re.match("[A-Za-z]", text) else f"tool_{text}")
    return name if _NAME.fullmatch(name) else f"{name[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


async def in_thread(work: Callable[[], Any]) -> Any:
    """Run blocking work in a daemon thread.

    Unlike with `asyncio.to_thread`, a call that hangs cannot keep the process alive.
    """
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def settle(how: Callable[[Any], None], value: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
            loop.call_soon_threadsafe(lambda: None if future.done() else how(value))

    def run() -> None:
        try:
            settle(future.set_result, work())
        except Exception as error:  # noqa: BLE001 - raised again in the caller
            settle(future.set_exception, error)
        except SystemExit as error:
            settle(future.set_exception, BackendError(f"it tried to end the process, with {error.code!r}"))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await future

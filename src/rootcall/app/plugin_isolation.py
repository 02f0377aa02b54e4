"""Wraps plugins' code, so that an exception in it becomes a failed read or delivery, and not a crash."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from rootcall.core.errors import BackendError, InputError, RootcallError
from rootcall.core.evidence import Data
from rootcall.gateway.digest import digest
from rootcall.plugin import Action, DeferredAction, Library, Pack, Tool, tool
from rootcall.sdk.errors import described

F = TypeVar("F", bound=Callable[..., Awaitable[Any]] | None)
Part = TypeVar("Part", bound=Action[Any] | Library)


def guarded(given: Callable[..., Any] | Tool) -> Tool:
    made = given if isinstance(given, Tool) else tool(given)

    @functools.wraps(made.function)
    async def call(**arguments: Any) -> Any:
        result = await made.run(arguments)
        return await result.data if inspect.isawaitable(result.data) else result

    def own_digest(data: Data) -> str:
        assert made.digest is not None
        try:
            return str(made.digest(data))
        except Exception as error:  # noqa: BLE001
            return f"(Its own digest failed with {type(error).__name__}.)\n{digest(data)}"

    return replace(
        made, function=_caught(call, made.name, (InputError, BackendError)), digest=made.digest and own_digest
    )


def guarded_pack(pack: Pack) -> Pack:
    """Wrap every part of a plugin's pack.

    A part of the wrong type raises now, so that it shows at load and not in a case.
    """
    name, discover = pack.name, pack.discover
    tools = [guarded(tool) for tool in pack.tools]
    _ = [part.schema for part in (*tools, *pack.actions) if isinstance(part, Tool | Action)]

    async def discovered() -> Sequence[Tool]:
        assert discover is not None
        return [guarded(tool) for tool in await discover()]

    async def close() -> None:
        if pack.close:
            with contextlib.suppress(Exception):  # the work is done, and must not be lost over this
                await pack.close()

    return replace(
        pack,
        tools=tools,
        discover=discover and _caught(discovered, name),
        causes=dict(pack.causes),
        checks=[replace(check) for check in pack.checks],
        actions=[
            _guarded_methods(action, Action) if isinstance(action, Action) else replace(action)
            for action in pack.actions
        ],
        skills=[replace(skill, snapshot=_caught(skill.snapshot, skill.name)) for skill in pack.skills],
        libraries=[_guarded_methods(library, Library) for library in pack.libraries],
        sources=[
            replace(source, receive=_caught(source.receive, source.name), listen=_caught(source.listen, source.name))
            for source in pack.sources
        ],
        destinations=[
            replace(destination, deliver=_caught(destination.deliver, destination.name))
            for destination in pack.destinations
        ],
        secrets=[secret for secret in pack.secrets if isinstance(secret, str)],
        close=close,
    )


def _guarded_methods(part: Part, contract: type) -> Part:
    contract = DeferredAction if isinstance(part, DeferredAction) else contract
    methods = [name for name, _ in inspect.getmembers(contract, inspect.iscoroutinefunction)]
    wrapped = copy.copy(part)
    vars(wrapped).update({name: _caught(getattr(part, name), part.name) for name in methods})
    return wrapped


def _caught(function: F, name: str, passed: tuple[type[Exception], ...] = (RootcallError,)) -> F:
    if function is None:
        return function

    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except passed:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001
            raise BackendError(f"{name} failed: {described(error)}") from None

    return cast(F, call)

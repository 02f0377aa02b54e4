"""Finds and loads packs."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from rootcall.core.errors import BackendError, InputError
from rootcall.plugin import Pack, Tool, tool

if TYPE_CHECKING:
    from rootcall.packs.bundle import Bundle

ENTRY_POINTS = "rootcall.packs"


def load_pack(name: str, settings: Mapping[str, Any]) -> Pack:
    known = entry_points(group=ENTRY_POINTS)
    if name not in known.names:
        raise InputError(f"there is no pack {name!r}; the installed ones are {', '.join(sorted(known.names))}")
    pack: Pack = known[name].load()(settings)
    return pack


def configured_packs(settings: Mapping[str, Mapping[str, Any]]) -> list[Pack]:
    packs = [load_pack(name, values) for name, values in settings.items() if name != "bundle"]
    if "bundle" in settings:
        from rootcall.packs.bundle.pack import configured_bundle

        recorded = packs_of(configured_bundle(settings["bundle"]))
        packs += [pack for pack in recorded if pack.name == "bundle" or pack.name not in settings]
    return packs


def packs_of(bundle: "Bundle") -> list[Pack]:
    from rootcall.packs.bundle import pack_of

    if bundle.kubernetes is None:
        return [pack_of(bundle)]
    from rootcall.packs import kubernetes

    return [pack_of(bundle), kubernetes.pack_of([bundle.kubernetes])]


def guarded(given: Callable[..., Any] | Tool) -> Tool:
    """A caller's function is an outside system: when it raises, that is evidence and not our bug."""
    made = given if isinstance(given, Tool) else tool(given)

    @functools.wraps(made.function)
    async def call(**arguments: Any) -> Any:
        try:
            result = await made.run(arguments)
            return await result.data if inspect.isawaitable(result.data) else result
        except InputError:
            raise
        except Exception as error:  # noqa: BLE001
            raise BackendError(f"{made.name} failed: {type(error).__name__}: {error}") from None

    return replace(made, function=call)

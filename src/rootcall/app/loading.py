"""Finds and loads packs: built in, installed by others, or in a file of Python or YAML.

A wrong setting for a built-in pack is the user's to fix, and is raised. Whatever goes wrong in a plugin
becomes a pack that says so and does nothing else.
"""

import asyncio
import contextlib
import importlib.util
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import EntryPoints
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rootcall.app.config import parsed_yaml
from rootcall.app.instances import as_instance, parts_of
from rootcall.app.plugin_isolation import guarded, guarded_pack
from rootcall.cases.tool_names import OWN_TOOLS
from rootcall.core.diffs import RELEASE_TOOL
from rootcall.core.errors import BackendError, InputError, RootcallError
from rootcall.core.installed import entry_points
from rootcall.plugin import Pack, Reader, Scope, Telemetry, Tool
from rootcall.sdk.errors import described
from rootcall.sdk.files import read_file
from rootcall.sdk.retry import Backoff

if TYPE_CHECKING:
    from rootcall.packs.bundle import Bundle

__all__ = [
    "built_in",
    "configured_packs",
    "git_for",
    "guarded",
    "load_pack",
    "packs_of",
    "toolset_packs",
    "tried_packs",
]

ENTRY_POINTS = "rootcall.packs"
BACKOFF = Backoff(first=30.0, longest=120.0)  # before a pack that could not list its tools is asked again
_NAMED_PARTS = ("tools", "actions", "skills", "sources", "destinations")

Settings = Mapping[str, Mapping[str, Any]]


def _known() -> EntryPoints:
    return entry_points(ENTRY_POINTS)


def built_in(name: str) -> bool:
    return any(
        entry_point.module.startswith("rootcall.packs.") for entry_point in _known().select(name=name.partition("/")[0])
    )


def load_pack(name: str, settings: Mapping[str, Any]) -> Pack:
    """Load a pack by name. `name` may be that of an instance, such as `loki/eu`."""
    kind, instance = parts_of(name)
    known = _known()
    if kind not in known.names:
        raise InputError(f"there is no pack {kind!r}; the installed ones are {', '.join(sorted(known.names))}")
    if not built_in(kind):
        return _plugin(name, known[kind].load, settings)
    if kind == "bundle" and instance:
        raise InputError(f"packs.{name}: there can be only one bundle")
    try:
        return as_instance(known[kind].load()(settings), instance)
    except InputError as error:
        raise InputError(str(error).replace(f"packs.{kind}", f"packs.{name}", 1)) from None


def configured_packs(settings: Settings, plugins: Sequence[Path] = (), toolsets: Sequence[Path] = ()) -> list[Pack]:
    """Load all the configured packs.

    `plugins` are the configuration's files, and `toolsets` those named for this run.
    """
    packs = [load_pack(name, values) for name, values in _installed(settings, plugins).items() if name != "bundle"]
    if "bundle" in settings:
        from rootcall.packs.bundle.pack import configured_bundle

        recorded = packs_of(configured_bundle(settings["bundle"]))
        packs += [pack for pack in recorded if pack.name == "bundle" or pack.name not in settings]
    return _distinct([*packs, *_of_files(settings, plugins, toolsets)])


def tried_packs(settings: Settings, plugins: Sequence[Path], toolsets: Sequence[Path]) -> list[Pack]:
    """Load the packs for `doctor`. One that fails becomes a pack that reports its problem, so the others still load."""
    packs = []
    for name, values in _installed(settings, plugins).items():
        try:
            packs.append(load_pack(name, values))
        except RootcallError as error:
            packs.append(Pack(name=name, problems=[str(error)]))
    return _distinct([*packs, *_of_files(settings, [*toolsets, *plugins], ())])


def packs_of(bundle: "Bundle", toolsets: Sequence[Path] = ()) -> list[Pack]:
    from rootcall.packs.bundle import pack_of

    packs = [pack_of(bundle)]
    if bundle.kubernetes is not None:
        from rootcall.packs import kubernetes

        packs.append(kubernetes.pack_of([bundle.kubernetes]))
    return _distinct([*packs, *_of_files({}, (), toolsets)])


def git_for(bundle: "Bundle", settings: Mapping[str, Any] | None) -> list[Pack]:
    """Return the git pack for a replay: what an export recorded, or else the configured one, without its feed."""
    if any(call.tool == RELEASE_TOOL and call.data for call in bundle.recorded):
        from rootcall.packs.git.replay import replay_pack

        return _distinct([replay_pack(bundle.recorded)])
    return [] if settings is None else _distinct([replace(load_pack("git", settings), feed=None)])


def toolset_packs(path: Path) -> list[Pack]:
    """Return a pack for each toolset and MCP server in a YAML file. Only an unreadable file raises `InputError`."""
    from rootcall.packs.toolsets import packs_in

    packs = packs_in(parsed_yaml(path), path, lambda name, settings: load_pack(f"mcp/{name}", settings))
    return [guarded_pack(pack) for pack in packs]


def _installed(settings: Settings, plugins: Sequence[Path]) -> Settings:
    own = {path.stem for path in plugins if path.suffix == ".py"} - _known().names
    return {name: values for name, values in settings.items() if parts_of(name)[0] not in own}


def _of_files(settings: Settings, plugins: Sequence[Path], toolsets: Sequence[Path]) -> list[Pack]:
    packs = []
    for path in {path.expanduser().resolve(): path for path in (*toolsets, *plugins)}.values():
        if path.suffix == ".py" and path not in toolsets:
            packs += _of_python(path, settings)
            continue
        try:
            packs += toolset_packs(path)
        except InputError as error:
            if path in toolsets:
                raise
            packs.append(Pack(name=path.name, problems=[str(error)]))
    return packs


def _of_python(path: Path, settings: Settings) -> list[Pack]:
    """Load a Python plugin, once for each instance. The file's name is the pack's, and so the key of its settings."""
    if path.stem in _known().names:
        return [_failed(path.name, f"an installed pack is named {path.stem}; rename the file")]
    own = {name: values for name, values in settings.items() if parts_of(name)[0] == path.stem} or {path.stem: {}}
    return [_plugin(name, partial(_load_of, path), values) for name, values in own.items()]


def _load_of(path: Path) -> Any:
    """Import a plugin's file afresh, and return its `load`.

    The module's name has a prefix, so that a `queue.py` does not hide the standard one.
    """
    spec = importlib.util.spec_from_file_location(f"rootcall_plugin_{path.stem}", path.expanduser())
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    exec(compile(read_file(path), str(path), "exec"), vars(module))
    if not callable(load := getattr(module, "load", None)):
        raise InputError(f"{path} must define load(settings), which returns a rootcall.plugin.Pack")
    return load


def _plugin(name: str, find_load: Callable[[], Any], settings: Mapping[str, Any]) -> Pack:
    kind, instance = parts_of(name)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output may be a report in JSON
            pack = find_load()(settings)
        if not isinstance(pack, Pack):
            raise InputError(f"load() returned {type(pack).__name__}, not a rootcall.plugin.Pack")
        return as_instance(guarded_pack(replace(pack, name=kind) if instance else pack), instance)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        return _failed(name, described(error))


def _failed(name: str, why: str) -> Pack:
    async def unseen(_scope: Scope, _read: Reader) -> Telemetry:
        """Mark the telemetry as partial, since nobody knows what this pack would have found."""
        return Telemetry(partial=True)

    return Pack(name=name, feed=unseen, problems=[f"it did not load: {why}"])


def _distinct(packs: Iterable[Pack]) -> list[Pack]:
    """Drop each part whose name an earlier one has, and note that among its pack's problems."""
    owners = {("tools", name): "rootcall" for name in OWN_TOOLS}
    kept = []
    for pack in packs:
        parts: dict[str, Any] = {kind: [] for kind in _NAMED_PARTS} | {"problems": list(pack.problems)}
        for kind in _NAMED_PARTS:
            for part in getattr(pack, kind):
                if owner := owners.get((kind, part.name)):
                    parts["problems"].append(f"the {kind[:-1]} {part.name} is left out, since {owner} has that name")
                else:
                    owners[kind, part.name] = pack.name
                    parts[kind].append(part)
        parts["tools"] = [replace(tool, pack=pack.name) for tool in parts["tools"]]
        kept.append(replace(pack, discover=pack.discover and _Discovery(pack.name, pack.discover), **parts))
    return kept


class _Discovery:
    """Asks a pack for its tools once, so that every case is given the same ones."""

    def __init__(self, name: str, discover: Callable[[], Awaitable[Sequence[Tool]]]) -> None:
        self._name, self._discover, self._lock = name, discover, asyncio.Lock()
        self._tools: list[Tool] | None = None
        self._failure, self._failures, self._retry_at = "", 0, float("-inf")

    async def __call__(self) -> Sequence[Tool]:
        async with self._lock:
            if self._tools is None and time.monotonic() >= self._retry_at:
                try:
                    self._tools = [replace(tool, pack=self._name) for tool in await self._discover()]
                except RootcallError as error:
                    self._failure, self._failures = str(error), self._failures + 1
                    self._retry_at = time.monotonic() + BACKOFF.pause(self._failures)
        if self._tools is None:
            raise BackendError(self._failure)
        return self._tools

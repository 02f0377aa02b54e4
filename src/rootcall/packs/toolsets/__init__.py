"""Tools that are declared in YAML, in the form of HolmesGPT's toolset files. docs/plugins.md is the manual."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rootcall.packs.toolsets.commands import Toolset, pack_of
from rootcall.packs.toolsets.endpoints import endpoints_pack
from rootcall.packs.toolsets.environment import expanded, strings_in
from rootcall.packs.toolsets.servers import server_settings
from rootcall.plugin import InputError, Pack
from rootcall.sdk.process import secrets_among
from rootcall.sdk.settings import validated

_SECTIONS = ("toolsets", "mcp_servers")
_VARIABLE = re.compile(r"(?:\$\{?|\benv\.)([A-Za-z_]\w*)")


def packs_in(document: Any, path: Path, load_server: Callable[[str, Mapping[str, Any]], Pack]) -> list[Pack]:
    sections = {key: document.get(key) or {} for key in _SECTIONS} if isinstance(document, Mapping) else {}
    if not any(sections.values()) or not all(isinstance(section, Mapping) for section in sections.values()):
        raise InputError(f"{path} must have 'toolsets' or 'mcp_servers', each of which maps names to settings")
    strings = list(strings_in(sections, str(path)))
    named = {name for text in strings for name in _VARIABLE.findall(text)}
    secrets = secrets_among({name: os.environ[name] for name in named & os.environ.keys()})
    packs = []
    for section, entries in sections.items():
        for name, entry in entries.items():
            try:
                if not isinstance(entry, Mapping):
                    raise InputError("it must be a mapping of keys to values")
                if not enabled(entry):
                    continue
                if section == "mcp_servers" or entry.get("type") == "mcp":
                    pack = load_server(*server_settings(str(name), expanded(entry)))
                else:
                    pack = _toolset(str(name), entry)
            except InputError as error:
                pack = Pack(name=str(name), problems=[str(error)])
            packs.append(replace(pack, secrets=[*pack.secrets, *secrets]))
    return packs


def enabled(entry: Mapping[str, Any]) -> bool:
    return str(expanded(entry.get("enabled"))).strip().lower() not in ("false", "no", "off", "0")


def _toolset(name: str, entry: Mapping[str, Any]) -> Pack:
    if entry.get("type") != "http" and not entry.get("tools"):
        raise InputError(
            "it has no 'tools'; `rootcall init --from-holmes` converts the settings of HolmesGPT's own toolsets"
        )
    toolset = validated(Toolset, expanded(entry), "its settings")
    return endpoints_pack(name, toolset) if entry.get("type") == "http" else pack_of(name, toolset)

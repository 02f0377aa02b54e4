"""Confluence, Cloud or Data Center, as a library of runbooks."""

from collections.abc import Mapping
from typing import Any

from rootcall.packs.confluence.library import Confluence, Settings
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.confluence")
    library = Confluence(given)
    return Pack(name="confluence", libraries=[library], probe=library.probe, secrets=given.secrets, close=library.close)

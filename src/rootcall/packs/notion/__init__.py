"""Notion as a library of runbooks: the pages that are shared with an integration."""

from collections.abc import Mapping
from typing import Any

from rootcall.packs.notion.library import Notion, Settings
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.notion")
    library = Notion(given)
    return Pack(name="notion", libraries=[library], probe=library.probe, secrets=given.secrets, close=library.close)

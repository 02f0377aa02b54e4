"""Finds what installed packages offer to rootcall."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata


def entry_points(group: str) -> metadata.EntryPoints:
    return _selector(tuple(sys.path))(group=group)


@cache
def _selector(_folders: tuple[str, ...]) -> Callable[..., metadata.EntryPoints]:
    """Search once for all groups, since a search opens every package's metadata."""
    return metadata.entry_points().select

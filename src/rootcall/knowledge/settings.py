"""The `knowledge` section of the configuration."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rootcall.core.times import HOUR, MINUTE, Duration
from rootcall.core.values import Strict


class FolderEntry(Strict):
    path: Path
    url: str | None = Field(None, pattern=r"^https?://\S+$")
    """Where people read these files. A file's link is this and its path in the folder."""


def _entries(given: Any) -> Any:
    several = given if isinstance(given, list | tuple) else [given]
    return [{"path": one} if isinstance(one, str | Path) else one for one in several]


class KnowledgeSettings(Strict):
    folders: Annotated[tuple[FolderEntry, ...], BeforeValidator(_entries)] = ()
    memory: bool = True
    """Whether earlier cases are recalled."""
    sync_every: Duration = Field(HOUR, ge=MINUTE)
    """How often a server indexes the libraries."""

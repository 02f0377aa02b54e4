"""The `knowledge` section of the configuration."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rootcall.core.times import HOUR, MINUTE, Duration
from rootcall.core.values import Strict


class FolderEntry(Strict):
    path: Path
    """The folder, which is read with all its subfolders."""
    url: str | None = Field(None, pattern=r"^https?://\S+$")
    """The web address of the folder. A runbook's link is this followed by its path in the folder."""


def _entries(given: Any) -> Any:
    several = given if isinstance(given, list | tuple) else [given]
    return [{"path": item} if isinstance(item, str | Path) else item for item in several]


class KnowledgeSettings(Strict):
    folders: Annotated[tuple[FolderEntry, ...], BeforeValidator(_entries)] = ()
    """Folders of Markdown runbooks to search. Each is a path, or a mapping with `path` and `url`."""
    memory: bool = True
    """Whether a case looks up similar earlier cases, and shows them in its report and to the model."""
    sync_every: Duration = Field(HOUR, ge=MINUTE)
    """How often the server brings its index of runbooks up to date, from the folders, Confluence and Notion."""

"""Commits and their diffs, in the form in which triage reads them."""

from rootcall.core.diffs import (
    MOST_SOURCES,
    PATHS_TOOL,
    RELEASE_TOOL,
    SOURCES_TOOL,
    FileDiff,
    Omitted,
    Release,
    Revision,
    parse_hunks,
    source_lines,
)

__all__ = [
    "MOST_SOURCES",
    "PATHS_TOOL",
    "RELEASE_TOOL",
    "SOURCES_TOOL",
    "FileDiff",
    "Omitted",
    "Release",
    "Revision",
    "parse_hunks",
    "source_lines",
]

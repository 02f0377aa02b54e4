"""Commits with their diffs, and files at a commit, and how both are written as the lines of a piece of evidence.

The ranking reads these lines back from the ledger, so it only ever sees what has been redacted.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

RELEASE_TOOL, PATHS_TOOL, SOURCES_TOOL = "git_release", "git_paths", "git_sources"
"""The names of the tools with which a case finds its suspect commits."""
MOST_SOURCES = 60
"""The most source files that one read returns."""

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")
_OPPOSITE = {"+": "-", "-": "+", " ": " "}


@dataclass(eq=False)
class Hunk:
    old_start: int
    """The number of its first line before the commit or, if it has none, of the line that follows."""
    new_start: int
    heading: str = ""
    """What Git prints after the line numbers, which is usually the enclosing definition."""
    lines: list[str] = field(default_factory=list)
    """Each starts with `+`, `-` or a space."""

    @property
    def header(self) -> str:
        old, new = (sum(line[0] != other for line in self.lines) for other in "+-")
        old_start, new_start = self.old_start - (not old), self.new_start - (not new)
        return f"@@ -{old_start},{old} +{new_start},{new} @@ {self.heading}".rstrip()

    def inverse(self) -> "Hunk":
        lines = [_OPPOSITE[line[0]] + line[1:] for line in self.lines]
        return Hunk(self.new_start, self.old_start, self.heading, lines)


class Omitted(StrEnum):
    """Why a file's diff is not shown."""

    BINARY = "binary"
    TOO_LARGE = "too large"
    KEY = "it holds a key"


@dataclass(eq=False)
class FileDiff:
    """What one commit changed in one file."""

    path: str
    old_path: str
    """The same as `path`, unless the file was renamed."""
    hunks: list[Hunk] = field(default_factory=list)
    omitted: str = ""
    """Why it has no hunks, as an `Omitted` value."""

    def inverse(self) -> "FileDiff":
        return FileDiff(self.old_path, self.path, [hunk.inverse() for hunk in self.hunks], self.omitted)


@dataclass(eq=False)
class Revision:
    """A commit, and what it changed from its first parent."""

    id: str
    parents: tuple[str, ...] = ()
    author: str = ""
    date: str = ""
    subject: str = ""
    url: str = ""
    files: list[FileDiff] = field(default_factory=list)
    rolled_back: bool = False
    """Whether the release took it away, and did not bring it."""

    def as_released(self) -> "Revision":
        """Return the commit with the diff that the release applied, which a rollback reverses."""
        return replace(self, files=[file.inverse() for file in self.files]) if self.rolled_back else self

    def lines(self) -> Iterator[str]:
        yield f"{'Rolled back' if self.rolled_back else 'Commit'}: {self.id}"
        about = {"Parents": " ".join(self.parents), "Author": self.author, "Date": self.date}
        yield from _fields(about | {"Subject": self.subject, "Link": self.url})
        for file in self.files:
            renamed = "" if file.old_path == file.path else file.old_path
            yield from _fields({"File": file.path, "Renamed from": renamed, "Not shown": file.omitted})
            for hunk in file.hunks:
                yield hunk.header
                yield from hunk.lines


@dataclass(eq=False)
class Release:
    """The commits between what ran before and what runs now."""

    repository: str = ""
    folder: str = ""
    previous: str = ""
    deployed: str = ""
    revisions: list[Revision] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        about = {"Repository": self.repository, "Folder": self.folder}
        yield from _fields(about | {"Previous": self.previous, "Deployed": self.deployed})
        for revision in self.revisions:
            yield from revision.lines()


def _fields(values: dict[str, str]) -> Iterator[str]:
    return (f"{name}: {' '.join(value.splitlines())}" for name, value in values.items() if value)


def parse_hunks(lines: Iterable[str]) -> list[Hunk]:
    """Return the hunks of one file's unified diff. Whatever comes before the first is skipped."""
    hunks: list[Hunk] = []
    for line in lines:
        if match := _HUNK.match(line):
            old, new = int(match[1]) + (match[2] == "0"), int(match[3]) + (match[4] == "0")
            hunks.append(Hunk(old, new, match[5].strip()))
        elif hunks and line[:1] in _OPPOSITE:
            hunks[-1].lines.append(line.rstrip("\r"))
    return hunks


def parse_release(lines: Iterable[str]) -> Release:
    """Read back what `Release.lines` wrote."""
    release, revision, file = Release(), Revision(""), FileDiff("", "")
    patch: list[str] = []
    patches: list[tuple[FileDiff, list[str]]] = []
    for line in lines:
        name, _, value = line.partition(": ")
        match name:
            case "Repository" | "Folder" | "Previous" | "Deployed":
                setattr(release, name.lower(), value)
            case "Commit" | "Rolled back":
                release.revisions.append(revision := Revision(value, rolled_back=name != "Commit"))
            case "Parents":
                revision.parents = tuple(value.split())
            case "Author" | "Date" | "Subject":
                setattr(revision, name.lower(), value)
            case "Link":
                revision.url = value
            case "File":
                revision.files.append(file := FileDiff(value, value))
                patches.append((file, patch := []))
            case "Renamed from":
                file.old_path = value
            case "Not shown":
                file.omitted = value
            case _:
                patch.append(line)
    for file, patch in patches:
        file.hunks = parse_hunks(patch)
    return release


def source_lines(path: str, lines: Iterable[str], first: int = 1) -> list[str]:
    """Return a file's lines, numbered, under its name."""
    return [*_fields({"File": path}), *(f"{number}| {line}" for number, line in enumerate(lines, first))]


def parse_sources(lines: Iterable[str]) -> dict[str, list[str]]:
    """Read back the whole files that `source_lines` wrote."""
    files: dict[str, list[str]] = {}
    text: list[str] = []
    for line in lines:
        if line.startswith("File: "):
            text = files[line.removeprefix("File: ")] = []
        else:
            text.append(line.partition("| ")[2])
    return files

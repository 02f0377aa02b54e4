"""What a scenario is made of."""

import re
from dataclasses import dataclass

# A log message, or the fields of one in JSON. It may hold frames (see frames.py) and placeholders (see building.py).
Line = str | dict


@dataclass(frozen=True)
class Commit:
    """A change is a file's new content, or pairs of a text and what replaces it."""

    subject: str
    changes: dict[str, str | tuple[str, ...]]


def edit(subject, path, *pairs):
    return Commit(subject, {path: pairs})


def add(subject, path, content):
    return Commit(subject, {path: content})


def files(archive):
    """Splits a text in which each file begins with a line `-- path --`."""
    parts = re.split(r"^-- (\S+) --\n", archive, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@dataclass(frozen=True)
class Application:
    name: str
    language: str
    files: dict[str, str]
    harmless: tuple[Commit, ...]  # any of them, in any order
    startup: Line
    usual: dict[str, Line]  # what each kind of work logs when it goes well
    noise: Line  # an error that is logged now and then, before and after any release


@dataclass(frozen=True)
class Scenario:
    name: str
    application: Application
    cause: str  # for the reader
    size: int  # commits in the release
    guilty: Commit | None
    trouble: tuple[Line, ...]
    decoys: tuple[Commit, ...] = ()  # harmless, and always in the release
    later: tuple[Commit, ...] = ()  # harmless, and built on the guilty commit
    stops: tuple[str, ...] = ()  # the usual lines that are no longer logged, and "noise" if that stops too
    delay: int = 20  # seconds from the release to the trouble
    traffic: int = 1  # how many times the usual traffic comes during the trouble

"""Loads the built-in files, those of plugins and those of the user. A bad file is left out, and stops nothing else."""

import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from rootcall.core.errors import InputError
from rootcall.core.values import validated
from rootcall.technologies.schema import Technology

ENTRY_POINTS = "rootcall.technologies"
SUFFIX = ".toml"


@dataclass(frozen=True)
class Catalogue:
    technologies: tuple[Technology, ...]
    problems: tuple[str, ...] = ()
    """One line for each file that was left out."""


@cache
def built_in() -> tuple[Technology, ...]:
    return tuple(map(_read, _files_in(files(__package__))))


def load_catalogue(paths: Iterable[str] = ()) -> Catalogue:
    """`paths` are the user's files and folders. A later file replaces an earlier one of the same name."""
    found, problems = {technology.name: technology for technology in built_in()}, []
    places: list[Traversable] = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            places.append(files(entry.module))
        except Exception as error:  # noqa: BLE001 - importing a plugin can raise anything
            problems.append(f"the technologies of {entry.name} could not be loaded: {type(error).__name__}: {error}")
    for place in (*places, *(Path(path).expanduser() for path in paths)):
        try:
            listed = list(_files_in(place))
        except OSError as error:
            problems.append(f"{place}: {error.strerror}")
            continue
        for file in listed:
            try:
                technology = _read(file)
            except InputError as error:
                problems.append(str(error))
            else:
                found[technology.name] = technology
    return Catalogue(tuple(found.values()), tuple(problems))


def _files_in(place: Traversable) -> Iterator[Traversable]:
    if place.is_dir():
        yield from sorted((file for file in place.iterdir() if file.name.endswith(SUFFIX)), key=lambda file: file.name)
    else:
        yield place


def _read(file: Traversable) -> Technology:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid TOML: {error}") from None
    return validated(Technology, {"name": file.name.removesuffix(SUFFIX), **table}, str(file))

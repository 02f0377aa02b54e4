"""Loads the built-in files, those of plugins and those of the user. A bad file is left out, and stops nothing else."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import rtoml

from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.installed import entry_points
from rootcall.core.text import decoded
from rootcall.core.values import validated
from rootcall.technologies.checking import mistakes_in
from rootcall.technologies.schema import Layer, Technology

ENTRY_POINTS = "rootcall.technologies"
SUFFIX = ".toml"
MOST_BYTES = 2**18  # twenty times the longest built-in file


@frozen(eq=False)
class Catalogue:
    """The built-in technologies, which are read when first needed, and those that were added to them."""

    added: tuple[Technology, ...] = ()
    problems: tuple[str, ...] = ()
    """One line for each file that was left out."""

    @cached_property
    def by_name(self) -> dict[str, Technology]:
        return {technology.name: technology for technology in (*built_in(), *self.added)}

    @cached_property
    def technologies(self) -> tuple[Technology, ...]:
        return tuple(self.by_name.values())

    @cached_property
    def proxies(self) -> tuple[str, ...]:
        return tuple(technology.name for technology in self.technologies if technology.layer is Layer.PROXY)

    @cached_property
    def poolers(self) -> dict[str, str]:
        """Each store that exists to call another, with that other."""
        stores = (technology for technology in self.technologies if technology.layer is Layer.STORE)
        return {store.name: store.calls[0] for store in stores if store.calls}


_BUILT_IN = Catalogue()
_of_this_task: ContextVar[Catalogue | None] = ContextVar("catalogue", default=None)
_open = [_BUILT_IN]


def in_use() -> Catalogue:
    """Return the catalogue of the configuration that is open. Every reader of logs and metrics asks here."""
    return _of_this_task.get() or _open[-1]


@contextmanager
def using(catalogue: Catalogue) -> Iterator[None]:
    """Make a catalogue the one in use.

    Each task keeps the one that it opened. A thread that inherits no context, such as a server's worker, gets the one
    that was opened last.
    """
    earlier = _of_this_task.get()
    _of_this_task.set(catalogue)
    _open.append(catalogue)
    try:
        yield
    finally:
        _open.remove(catalogue)
        _of_this_task.set(earlier)  # not `reset`, which refuses to run in another task than `set` did


@cache
def built_in() -> tuple[Technology, ...]:
    return tuple(validated(Technology, _table_of(file), str(file)) for file in _files_in(files(__package__)))


def load_catalogue(paths: Iterable[str] = ()) -> Catalogue:
    """Load the plugins' files and the user's `paths`. A later file overrides an earlier one of the same name."""
    problems: list[str] = []
    tables: dict[str, dict[str, Any]] = {}
    added: dict[str, Technology] = {}
    for file in _added_files(paths, problems):
        try:
            table = _table_of(file)
            name = str(table["name"])
            table = _merge_tables(tables.get(name) or _built_in_table(name), table)
            technology = validated(Technology, table, str(file))
            if mistake := next(mistakes_in(technology), None):
                raise InputError(f"{file}: {mistake}")
        except InputError as error:
            problems.append(" ".join(str(error).splitlines()))
        else:
            tables[name], added[name] = table, technology
    return Catalogue(tuple(added.values()), tuple(problems)) if added or problems else _BUILT_IN


def _added_files(paths: Iterable[str], problems: list[str]) -> Iterator[Traversable]:
    places: list[Traversable] = []
    for entry in entry_points(ENTRY_POINTS):
        try:
            places.append(files(entry.module))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - importing a plugin can raise anything
            problems.append(f"the technologies of {entry.name} could not be loaded: {type(error).__name__}: {error}")
    for place in (*places, *dict.fromkeys(Path(path).expanduser() for path in paths)):
        try:
            yield from _files_in(place)
        except OSError as error:
            problems.append(f"{place}: {error.strerror}")


def _files_in(place: Traversable) -> list[Traversable]:
    """Return a folder's TOML files, or the path itself if it is a file. Skip hidden files, such as editors' locks."""
    if not place.is_dir():
        return [place]
    found = (file for file in place.iterdir() if file.name.lower().endswith(SUFFIX) and not file.name.startswith("."))
    return sorted(found, key=lambda file: file.name)


def _table_of(file: Traversable) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{file}: it is over the limit of {MOST_BYTES // 1024} KiB")
    try:
        table = rtoml.loads(decoded(data).replace("\xa0", " "))
    except ValueError as error:
        raise InputError(f"{file}: not valid TOML: {error}") from None
    if not table:
        raise InputError(f"{file}: it is empty")
    return {"name": file.name.lower().removesuffix(SUFFIX), **table}


def _built_in_table(name: str) -> dict[str, Any]:
    return next((_table_of(file) for file in _files_in(files(__package__)) if file.name == name + SUFFIX), {})


def _merge_tables(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two tables key by key. Any other value in the later one, a list included, replaces the earlier."""
    shared = [key for key, value in later.items() if isinstance(value, dict) and isinstance(earlier.get(key), dict)]
    return {**earlier, **later, **{key: _merge_tables(earlier[key], later[key]) for key in shared}}

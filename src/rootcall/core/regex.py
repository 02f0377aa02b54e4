"""Regular expressions that cost little: at a command's start, or on each of many texts."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from pydantic_core import SchemaValidator, core_schema


class _Regex:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        """Take a method from the compiled pattern, and keep it, so that later calls go straight to it."""
        if name.startswith("_"):
            raise AttributeError(name)
        found = vars(self)[name] = getattr(re.compile(*self._source), name)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that is compiled at its first use, since a command needs few of those that it imports.

    It has a compiled pattern's methods, but is not one: `re.sub` does not take it, and it is no match's `re`."""
    return cast(re.Pattern[str], _Regex(pattern, flags))


@cache
def searcher(pattern: str) -> Callable[[str | bytes], bool]:
    """Return a test of whether a text holds a pattern, which may have no look-around and no back-reference.

    Rust's engine takes linear time, however many alternatives there are. A bad pattern raises `SchemaError`."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python

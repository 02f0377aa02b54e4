"""Regular expressions that are compiled when they are first used.

Compiling one takes up to a millisecond, and most of those that a module defines are never needed by a command.
"""

import re
from typing import Any, cast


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
    """Return what `re.compile` would, for a module's constant. Call its methods: `re.sub(it, ...)` will not take it."""
    return cast(re.Pattern[str], _Regex(pattern, flags))

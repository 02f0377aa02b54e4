"""Takes secrets out of values. A secret becomes `[redacted:HASH]`, and the hash is keyed, so that it gives nothing
away and a secret that changed still shows as changed.

The gateway redacts every result. But half of a secret, or one that was parted from its name, no longer looks like
one, so whatever cuts, compares or filters a value on the way there calls `redacted` first. The functions that cut
and join text (`shortened`, `whole_words` and `single_line`) do so themselves.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from rootcall.core.redaction.redactor import Redactor

T = TypeVar("T")

_of_this_task: "ContextVar[Redactor | None]" = ContextVar("redactor", default=None)
_open: "list[Redactor]" = []


def redacted(value: T) -> T:
    """Return text, JSON or a table as the gateway would store it. Redacting it again changes nothing."""
    redactor = _of_this_task.get() or next(reversed(_open), None) or _built_in()
    return cast(T, redactor.data(value))


@contextmanager
def redacting(redactor: "Redactor") -> Iterator[None]:
    """Have `redacted` use this key and these settings. A thread that inherits no context gets the latest."""
    earlier = _of_this_task.get()
    _of_this_task.set(redactor)
    _open.append(redactor)
    try:
        yield
    finally:
        _open.remove(redactor)
        _of_this_task.set(earlier)  # not `reset`, which refuses to run in another task than `set` did


@cache
def _built_in() -> "Redactor":
    """Return a default redactor, for what is read before the configuration and the store are open."""
    from rootcall.core.redaction.redactor import RedactionSettings, Redactor

    return Redactor(os.urandom(32), RedactionSettings())

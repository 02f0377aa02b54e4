"""Takes secrets out of values. A secret becomes `[redacted:HASH]`, and the hash is keyed, so that it gives nothing
away and a secret that changed still shows as changed.

The gateway redacts every result. But half of a secret, or one that was parted from its name, no longer looks like
one, so whatever cuts, compares or filters a value on the way there calls `redacted` first.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from rootcall.core.redaction.masking import Masker

T = TypeVar("T")

_in_use: "ContextVar[Masker | None]" = ContextVar("masker", default=None)


def redacted(value: T) -> T:
    """Return text or JSON as the gateway would store it. Redacting it again changes nothing."""
    return cast(T, (_in_use.get() or _built_in()).data(value))


@contextmanager
def redacting(masker: "Masker") -> Iterator[None]:
    """Have `redacted` use this key and these settings, here and in the tasks that are started from here."""
    before = _in_use.get()
    _in_use.set(masker)
    try:
        yield
    finally:
        _in_use.set(before)


@cache
def _built_in() -> "Masker":
    """For what is read before the configuration and the store are open."""
    from rootcall.core.redaction.masking import Masker

    return Masker(os.urandom(32))

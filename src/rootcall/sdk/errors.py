"""Errors for a person to read, made from a reply that would not parse or from an exception in other code."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rootcall.core.errors import BackendError, RootcallError
from rootcall.core.text import single_line

__all__ = ["RootcallError", "described", "shaped", "understood"]

_NOT_THEIRS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")

_PARSE_ERRORS = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


@contextmanager
def shaped(vendor: str, cure: str = "check the URL") -> Iterator[None]:
    """Turn a failure to parse a server's reply into a `BackendError`.

    Wrap only the parsing: an `InputError` inside, as for an invalid time, is also blamed on the server.
    """
    try:
        yield
    except _PARSE_ERRORS:
        raise BackendError(f"{vendor} answered in a shape that its API does not have; {cure}") from None


@contextmanager
def understood(what: str, failure: type[RootcallError] = BackendError) -> Iterator[None]:
    """Turn a failure to parse into `failure`.

    Unlike `shaped`, this lets rootcall's own errors pass, so it can wrap more than parsing.
    """
    try:
        yield
    except RootcallError:
        raise
    except _PARSE_ERRORS as error:
        detail = f": it has no {error}" if isinstance(error, KeyError) else ""
        raise failure(f"{what} is not in the expected form{detail}") from None


def described(error: BaseException) -> str:
    """Return one line for an exception out of other people's code, as `KeyError: 'url' (queue.py, line 12)`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RootcallError):
        return str(error)
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_NOT_THEIRS)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return single_line(f"{type(error).__name__}: {error}".removesuffix(": ")) + where

"""Code that takes another system's JSON apart need not check each step: any slip is the fault of the JSON."""

from collections.abc import Iterator
from contextlib import contextmanager

from rootcall.core.errors import BackendError, RootcallError

_SLIPS = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


@contextmanager
def shaped(vendor: str, cure: str = "check the URL") -> Iterator[None]:
    """Around the parsing of a reply. There even an `InputError`, as for a time that is none, is the server's fault."""
    try:
        yield
    except _SLIPS:
        raise BackendError(f"{vendor} answered in a shape that its API does not have; {cure}") from None


@contextmanager
def understood(what: str, failure: type[RootcallError] = BackendError) -> Iterator[None]:
    """Around work that parses among other things, and whose own errors pass as they are."""
    try:
        yield
    except RootcallError:
        raise
    except _SLIPS as error:
        detail = f": it has no {error}" if isinstance(error, KeyError) else ""
        raise failure(f"{what} is not in the expected form{detail}") from None

"""Other systems' JSON is read as it is documented. This is what happens when it is otherwise."""

import contextlib
from collections.abc import Iterator

from rootcall.core.errors import BackendError, RootcallError


@contextlib.contextmanager
def understood(what: str, failure: type[RootcallError] = BackendError) -> Iterator[None]:
    try:
        yield
    except RootcallError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        detail = f": it has no {error}" if isinstance(error, KeyError) else ""
        raise failure(f"{what} is not in the expected form{detail}") from None

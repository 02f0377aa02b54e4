"""Reading other systems' JSON."""

import contextlib
from collections.abc import Iterator

from rootcall.core.errors import BackendError, RootcallError


@contextlib.contextmanager
def understood(what: str, failure: type[RootcallError] = BackendError) -> Iterator[None]:
    """Inside, JSON is indexed as it is documented. JSON that is otherwise becomes the `failure`."""
    try:
        yield
    except RootcallError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        detail = f": it has no {error}" if isinstance(error, KeyError) else ""
        raise failure(f"{what} is not in the expected form{detail}") from None

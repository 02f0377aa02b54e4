"""Reading other systems' JSON."""

import contextlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from rootcall.core.errors import BackendError, RootcallError
from rootcall.core.text import decoded, parsed_json


def payload_of(body: bytes, what: str) -> Any:
    """A webhook's JSON, which Slack and GitHub may put in a form's `payload`."""
    text = decoded(body)
    return parsed_json(parse_qs(text).get("payload", [""])[0] if text.startswith("payload=") else text, what)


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

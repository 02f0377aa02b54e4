"""Time zones, as a setting names them."""

from datetime import UTC, tzinfo
from typing import Annotated

from pydantic import AfterValidator


def zone_named(name: str) -> tzinfo:
    """Return the time zone with this name. UTC needs no database of zones, which a small image may lack."""
    if name.upper() == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must be a time zone such as Europe/Berlin") from None


def _known(name: str) -> str:
    zone_named(name)
    return name


ZoneName = Annotated[str, AfterValidator(_known)]
"""The type of a setting that names a time zone, such as `Europe/Paris`."""

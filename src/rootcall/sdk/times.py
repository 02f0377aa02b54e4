"""Times and durations. A time is a number of seconds since the epoch."""

from rootcall.core.times import (
    DAY,
    HOUR,
    LATEST,
    MINUTE,
    AmbiguousDateError,
    Duration,
    Moment,
    clock,
    exact_iso,
    from_epoch,
    iso,
    parse_duration,
    parse_time,
    span,
    time_asked,
)
from rootcall.core.zones import ZoneName

__all__ = [
    "DAY",
    "HOUR",
    "LATEST",
    "MINUTE",
    "AmbiguousDateError",
    "Duration",
    "Moment",
    "ZoneName",
    "clock",
    "exact_iso",
    "from_epoch",
    "iso",
    "parse_duration",
    "parse_time",
    "span",
    "time_asked",
]

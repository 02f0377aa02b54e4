"""The one parser for times and durations. Inside rootcall a time is seconds since the epoch."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from rootcall.core.errors import InputError
from rootcall.core.regex import regex
from rootcall.core.values import Frozen

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
"""A length of time, in seconds."""
LATEST = 253402300799.0
"""The end of year 9999 in epoch seconds, past which a date cannot be written."""

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", MINUTE),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
        ("w week weeks", 7 * DAY),
        ("y year years", 365 * DAY),
    )
    for name in names.split()
}
_NUMBER = regex(r"\d+(?:\.\d*)?(?:e\+?\d+)?", re.ASCII)
_TERM = regex(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*", re.ASCII)
_RELATIVE = regex(r"(?:now\s*)?([+-])?\s*(\d.*?[a-z])(?:\s+ago)?")
_CLOCK = regex(
    r"(?:^|[\st,:_])\s*(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*([ap]m)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?(?:\s*(?:utc|gmt))?$",
    re.ASCII,
)
_TIME_OF_DAY = regex(r"\d\d?:\d\d(?::\d\d)? ?(?:Z|UTC)?", re.ASCII | re.IGNORECASE)
_DAY_AND_MONTH = regex(r"(?:[a-z]+day|mon|tue|wed|thu|fri|sat|sun)?\W*(\d\d?)(\W+)(\d\d?)\W+\d+\W*", re.ASCII)
_LONGEST = 64  # characters; no spelling of a time is longer


class AmbiguousDateError(InputError):
    """A date such as 03/04/2026, which could put either the day or the month first."""


def parse_duration(value: str | float) -> float:
    """Return the seconds in a duration such as `90`, `90s`, `1h30m` or `2 hours`."""
    text = str(value).strip().lower()
    if len(text) <= _LONGEST:
        if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
        terms = _TERM.findall(text)
        if terms and not _TERM.sub("", text) and all(unit in _UNITS for _, unit in terms):
            return sum(float(count) * _UNITS[unit] for count, unit in terms)
    raise InputError(f"{str(value)[:_LONGEST]!r} is not a duration; write it like 30s, 5m or 1h30m")


def parse_time(value: str | float | datetime, now: float | None = None, *, day_first: bool | None = None) -> float:
    """Read an absolute time or, given `now`, one relative to it. A time with no zone is in UTC."""
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    text = " ".join(str(value).lower().split())
    try:
        moment = _read(text, now, day_first) if len(text) <= _LONGEST else math.nan
    except AmbiguousDateError:
        raise
    except (ValueError, ArithmeticError):
        moment = math.nan
    if not 0 <= moment <= LATEST:
        examples = "2026-03-01T03:12:00Z or epoch seconds" + (", or now-1h" if now is not None else "")
        raise InputError(f"{str(value)[:_LONGEST]!r} is not a time; write it like {examples}")
    return moment


def time_asked(text: str, now: float) -> float:
    """Parse a time in a tool's arguments.

    Results show times of day, so those are accepted too, and mean the last such time up to an hour after `now`.
    """
    if not _TIME_OF_DAY.fullmatch(text.strip()):
        return parse_time(text, now)
    latest = now + HOUR  # so that an end that was rounded up is not taken for yesterday's
    try:
        return latest - (latest - parse_time(f"1970-01-01 {text}")) % DAY
    except InputError:
        return parse_time(text, now)


def _read(text: str, now: float | None, day_first: bool | None) -> float:
    if _NUMBER.fullmatch(text):
        return from_epoch(float(text))
    if now is not None and text == "now":
        return now
    if now is not None and (relative := _RELATIVE.fullmatch(text)) and ":" not in text:
        return now + parse_duration(relative[2]) * (1 if relative[1] == "+" else -1)
    try:
        return parse_time(datetime.fromisoformat(text.upper()))
    except ValueError:
        return _parse_written(text.replace(" at ", " "), day_first)


def from_epoch(number: float) -> float:
    """Convert an epoch time in seconds, milliseconds, microseconds or nanoseconds to seconds."""
    for per_second in (1, 1e3, 1e6):
        if number / per_second < 1e11:
            return number / per_second
    return number / 1e9


def _parse_written(text: str, day_first: bool | None) -> float:
    """Read a time such as `1 March 2026 02:00`.

    dateutil reads only the date: on a whole time it takes eight times as long, which a log pays for each of its
    seconds, and it takes GMT+1 for an hour west.
    """
    clock = _CLOCK.search(text)
    day = _date(text[: clock.start()] if clock else text, day_first)
    if not clock:
        return day.timestamp()
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = clock.groups()
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    moment = day.replace(
        hour=int(hour) % 12 + 12 * (half == "pm") if half else int(hour),
        minute=int(minute),
        second=int(second or 0),
        tzinfo=timezone(-offset if sign == "-" else offset),
    )
    return moment.timestamp() + float(f"0.{fraction or 0}")


@lru_cache(maxsize=1024)
def _date(text: str, day_first: bool | None) -> datetime:
    """Read a date, but refuse one whose order, or a part of which, dateutil would have to guess."""
    from dateutil.parser import parse

    if not (numbers := _DAY_AND_MONTH.fullmatch(text)):
        day_first = False
    elif "." in numbers[2]:
        day_first = True
    elif day_first is None and 12 >= int(numbers[1]) != int(numbers[3]) <= 12:
        raise AmbiguousDateError(f"{text.strip()!r} could be day/month or month/day; write it as YYYY-MM-DD")
    defaults = datetime(2000, 1, 1, 0, tzinfo=UTC), datetime(2004, 3, 3, 1, tzinfo=UTC)
    first, second = (parse(text.replace("_", " "), default=day, dayfirst=bool(day_first)) for day in defaults)
    if second - first != timedelta(hours=1):
        raise ValueError("it lacks a part, or holds more than a date")
    return first


def iso(moment: float) -> str:
    """Return a time as ISO 8601 in UTC, to the second."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def exact_iso(moment: float) -> str:
    """Return a time as ISO 8601 in UTC, with any fraction of a second."""
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def clock(moment: float) -> str:
    """Return the time of day in UTC, such as `12:25:34`."""
    return datetime.fromtimestamp(moment, UTC).strftime("%H:%M:%S")


def span(seconds: float) -> str:
    """Return a duration as people say it: `45s`, `12m`, `3h20m`, `6d2h`."""
    whole = round(abs(seconds))
    for large, small, names in ((86400, 3600, "dh"), (3600, 60, "hm"), (60, 1, "ms")):
        if whole >= large:
            count, rest = divmod(whole, large)
            return f"{count}{names[0]}" + (f"{rest // small}{names[1]}" if rest >= small else "")
    return f"{abs(seconds):.2g}s"


def _moment(value: Any) -> float:
    return value if type(value) is float and 1 <= value < 1e11 else parse_time(value)  # most are epoch seconds already


Moment = Annotated[float, BeforeValidator(_moment), PlainSerializer(exact_iso, when_used="json")]
"""The type of a field in epoch seconds, which is read from a written time and stored as ISO 8601."""
Duration = Annotated[float, BeforeValidator(parse_duration)]
"""The type of a setting in seconds, which may be written as `90s` or `1h30m`."""


class Window(Frozen):
    """An absolute stretch of time, both ends included."""

    start: Moment
    end: Moment

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def narrowed(self, start: str | None, end: str | None) -> "Window":
        """Return the window that a tool's arguments ask for. To them, "now" is the end of this one."""
        last = time_asked(end, self.end) if end else self.end
        first = time_asked(start, self.end) if start else min(self.start, last - min(self.seconds, HOUR))
        if first > last:
            raise InputError(f"start ({iso(first)}) is after end ({iso(last)})")
        return Window(start=first, end=last)

    def __str__(self) -> str:
        same_day = iso(self.start)[:10] == iso(self.end)[:10]
        return f"{iso(self.start)} to {clock(self.end) + 'Z' if same_day else iso(self.end)}"

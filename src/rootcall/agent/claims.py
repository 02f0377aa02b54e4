"""Extracts what can be checked from a sentence: its names, its numbers and its times."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.regex import regex
from rootcall.core.series import Floats
from rootcall.core.times import time_asked

_QUOTED = regex(r"“[^”]*”|\"[^\"]*\"|`[^`]*`")
_SPECULATION = regex(
    r"\b(may|might|could(?! not)|maybe|perhaps|possibl[ye]|probabl[ye]|(?:un)?likely|presumably|apparently|potentially"
    r"|seem(?:s|ed)?|appear(?:s|ed)? to|suggest(?:s|ing)?|suspect(?:ed)?(?= that| cause| to)"
    r"|looks like|i (?:think|believe|guess))\b",
    re.IGNORECASE,
)
_DATE = regex(r"\b\d{4}-\d\d-\d\d(?:T|\b)")
_CLOCK = regex(r"(?<![\w:.])(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?Z?(?![\w:])")
_WORD = regex(r"[\w][\w.:/-]*\w|\w")
_NUMBER = regex(
    r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?(e[+-]?\d+)?[\s-]?(%|×|[a-zµ]+)?", re.IGNORECASE | re.ASCII
)
_COMPOUND = regex(r"(?<![\w.-])(?:\d{1,6}[dhms]){2,4}(?![\w-])")
_STAMP = regex(r"(?:(\d{4}-\d\d-\d\d)[t ]|(?<![\d:]))(\d\d):(\d\d):(\d\d)", re.IGNORECASE | re.ASCII)
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_LARGE = "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
_COUNTS = dict(zip(f"{_SMALL} {_LARGE}".split(), [*range(1, 20), *range(20, 100, 10)], strict=True))
_SPELLED = regex(
    rf"\b({'|'.join(_COUNTS)})(?:[ -]({'|'.join(_COUNTS)}))?(?=[ -](?:second|minute|hour|day|week)s?\b)", re.IGNORECASE
)
_ANY_NUMBER = regex(r"(?<![A-Za-z\d.])\d+(?:\.\d+)?(?:e[+-]?\d+)?", re.ASCII)
_JARGON = regex(
    r"p\d+(\.\d+)?|[1-5]xx|e\d+|k8s|e\.g|i\.e|i/o|n/a|https?|and/or|ipv[46]|\w+/(s|sec|second|min|minute|h|hour)"
)
# With one of these in it, a hyphenated word is English and not the name of a thing.
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "rate rates level levels side wide time times minute minutes second seconds hour day fold up down in out of "
        "off to non per pre post re un long short high low well self end based related bound facing running lived "
        "like free only percentile near sub third two three five ten step steady flat looping loop killed limited "
        "driven specific round ready error errors mid",
    )
)
_TIME_UNITS = {
    "ms": 1e-3,
    "milliseconds": 1e-3,
    "µs": 1e-6,
    "us": 1e-6,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("week", "weeks"), 7 * 86400.0),
}
_SIZES = {"k": 1, "m": 2, "g": 3, "t": 4}
_WORD_SCALES = {
    "%": 1e-2,
    "percent": 1e-2,
    "points": 1e-2,
    "thousand": 1e3,
    "million": 1e6,
    "billion": 1e9,
    "millicores": 1e-3,
}


@frozen
class Number:
    text: str
    value: float
    slack: float
    """How far a true value can be from it and still round to it."""
    unit: str
    of_range: bool = False
    """Whether it says how long a time was looked at, as in "over 5 minutes" or "the 5-minute rate"."""

    @property
    def seconds(self) -> float | None:
        """Its length, if it reads as a stretch of time, as in "for 5 minutes"."""
        return self.value * _TIME_UNITS[self.unit] if self.unit in _TIME_UNITS else None

    @property
    def is_long(self) -> bool:
        """Whether it is surely in minutes or a longer unit. `50m` may be millicores."""
        return self.unit != "m" and _TIME_UNITS.get(self.unit, 0.0) >= 60.0

    def lasts(self, lengths: Floats) -> bool:
        """Return whether it is a duration, and one of these lengths in seconds, rounded or cut to a whole unit."""
        if self.unit not in _TIME_UNITS:
            return False
        excess = lengths / _TIME_UNITS[self.unit] - self.value
        return bool(np.any((excess >= -self.slack) & (excess <= max(self.slack, min(2 * self.slack, 1.0)))))

    def among(self, values: Floats) -> bool:
        """Return whether one of `values` is this number, in this unit or in one that it converts to."""
        scales = [1.0, _WORD_SCALES.get(self.unit, 1.0)]
        if seconds := _TIME_UNITS.get(self.unit):
            scales += [seconds, seconds * 1e3]
        if size := re.fullmatch(r"([kmgt])i?b?", self.unit):
            scales += [base ** (_SIZES[size[1]] - less) for base in (1000.0, 1024.0) for less in (0, 2)]
        scales += [1e-3] if self.unit == "m" else []
        return any(np.any(np.abs(values / scale - self.value) <= self.slack) for scale in scales)


@frozen
class Claims:
    names: tuple[str, ...]
    numbers: tuple[Number, ...]
    clocks: tuple[tuple[str, int], ...]
    """Each as written, and in seconds since midnight."""


def without_quotes(text: str) -> str:
    return _QUOTED.sub("", text)


def speculation_in(text: str) -> str | None:
    match = _SPECULATION.search(without_quotes(text))
    return match[0] if match else None


def claims_in(text: str, components: Collection[str]) -> Claims:
    text = _DATE.sub(" ", text)
    clocks = [
        (match[0], int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0)) for match in _CLOCK.finditer(text)
    ]
    text = _SPELLED.sub(_in_digits, _CLOCK.sub(" ", text))
    compounds = [_compound(match[0]) for match in _COMPOUND.finditer(text)]
    text = _COMPOUND.sub(" ", text)
    names: list[str] = []

    def without_names(match: re.Match[str]) -> str:
        word = match[0].lower()
        if (_JARGON.fullmatch(word) and not word[0].isdigit()) or re.fullmatch(r"[1-5]xx|\d+(st|nd|rd|th)", word):
            return " "
        pieces = [word] if word in components else word.split("/")
        found = [piece for piece in pieces if piece in components or _is_name(piece)]
        names.extend(found)
        return " " if found else match[0]

    rest = _WORD.sub(without_names, text)
    return Claims(tuple(dict.fromkeys(names)), (*map(_number, _NUMBER.finditer(rest)), *compounds), tuple(clocks))


def _in_digits(match: re.Match[str]) -> str:
    return str(sum(_COUNTS[word.lower()] for word in match.groups() if word))


def _compound(text: str) -> Number:
    """Read a duration such as `3h20m`, in its smallest unit."""
    seconds = sum(int(count) * _TIME_UNITS[unit] for count, unit in re.findall(r"(\d+)([dhms])", text))
    return Number(text, seconds / _TIME_UNITS[text[-1]], 0.5, text[-1])


def _is_name(word: str) -> bool:
    if re.fullmatch(r"[\d.]+(e[+-]?\d+)?[a-zµ]{0,12}(-[\d.]*[a-z]*)?|(\d+[dhms])+", word) and word.count(".") < 3:
        return False
    if re.search(r"[_.:]|\d", word):
        return not _JARGON.fullmatch(word.partition("-")[0])
    return "-" in word and not _ENGLISH.intersection(word.split("-"))


def _number(match: re.Match[str]) -> Number:
    whole, fraction, exponent = match[1].replace(",", ""), match[2] or "", match[3] or ""
    value = float(whole + fraction + exponent)
    slack = float(f"0.{'0' * len(fraction[1:])}5{exponent}")
    if not fraction:  # 900 may be a rounded 913, but 100 is not 149
        slack = max(slack, min(0.05 * value, float(f"5e{len(whole) - len(whole.rstrip('0')) - 1}")))
    lead = match.string[max(match.start() - 12, 0) : match.start()].lower()
    of_range = "-" in match[0] or lead.endswith(("over ", "last ", "past ", "per ", "the ", "a "))
    return Number(whole + fraction + exponent, value, slack * 1.0001, (match[4] or "").lower(), of_range)


def durations_in(text: str) -> list[float]:
    """Return, in seconds, each length of time that the text gives with its unit."""
    numbers = [_compound(match[0]) for match in _COMPOUND.finditer(text)]
    numbers += map(_number, _NUMBER.finditer(_COMPOUND.sub(" ", text)))
    return [number.seconds for number in numbers if number.seconds]


def moments_in(text: str, now: float) -> list[float]:
    """Return the times that the text gives to the second. One with no date is taken to be near `now`."""
    moments = []
    for date, *clock in _STAMP.findall(text):
        with suppress(InputError):
            moments.append(time_asked(f"{date} {':'.join(clock)}".strip(), now))
    return moments


def numbers_in(text: str) -> Floats:
    found: Floats = np.array(_ANY_NUMBER.findall(re.sub(r"\b\d\d:\d\d:\d\d", " ", _DATE.sub(" ", text))), float)
    return found[np.isfinite(found)]


def holds(text: str, name: str) -> bool:
    """Return whether lower-case `text` has `name` whole: `cart` is in `cart-7d9f` but not in `cartography`."""
    return name in text and bool(re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", text))

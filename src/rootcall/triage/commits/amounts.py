"""The numbers on a line, with their units, and which way an edit moved them."""

import re
from math import inf, prod

_AMOUNT = re.compile(
    r"(?i)(?:(seconds|millis|minutes|hours|days)\w*[(=])?(?<![a-wyz\d.])(\d[\d_]{0,18}(?:\.\d+)?)"
    r"((?: ?(?:\*|<<) ?\d[\d_]{0,9}){0,4})(?:\)* ?\* ?time\.|, ?TimeUnit\.)?([a-z]*)"
)
_TIMES = {"ms": 1e-3, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9, "s": 1.0, "min": 60.0, "h": 3600.0, "day": 86400.0}
_SIZES = {"k": 2.0**10, "m": 2.0**20, "g": 2.0**30}
_NAMED_UNIT = re.compile(r"(?:(?i:[_.-](ms|millis|s|sec|seconds))|[a-z](Ms|Millis|Sec|Seconds))\b")
_COUNTS_MILLISECONDS = re.compile(r"\.(?:java|kt|[cm]?[jt]sx?|properties)$")
MILLISECONDS_FROM = 100  # where nothing gives a timeout's unit, a number this large is of milliseconds


def _numbers(code: str) -> list[tuple[float, str]]:
    """Return each number, multiplied out, with the unit that is written beside it."""
    found = []
    for before, number, factors, after in _AMOUNT.findall(code):
        steps = re.findall(r"(\*|<<) ?(\d+)", factors.replace("_", ""))
        factor = prod(float(by) if sign == "*" else 2.0 ** min(int(by), 64) for sign, by in steps)
        found.append((float(number.replace("_", "")) * factor, (before or after).lower()))
    return found


def _scale(unit: str, scales: dict[str, float]) -> float | None:
    return next((scale for start, scale in scales.items() if unit.startswith(start)), None)


def amounts_in(code: str) -> list[float]:
    """Return a line's numbers, in seconds or bytes where they have a unit."""
    if re.match(r"\W*cpu\b", code):
        return [number / 1000 if unit == "m" else number for number, unit in _numbers(code)]
    return [number * (_scale(unit, _TIMES) or _scale(unit, _SIZES) or 1.0) for number, unit in _numbers(code)]


def seconds_in(code: str, path: str) -> list[float]:
    """Return the durations on a line. A bare number has the unit that its name gives, or else its language's."""
    named = _NAMED_UNIT.search(code)
    if path.endswith(".go") and "time.Duration(" in code and not re.search(r"\* ?time\.|time\.\w+ ?\*", code):
        usual = _TIMES["nano"]  # whatever the number was meant to be
    elif named:
        usual = _TIMES["ms"] if (named[1] or named[2]).lower().startswith("m") else 1.0
    elif path.endswith(".go") and re.search(r"Timeout(?::|\(.*,) *\d+\W*$", code):
        usual = _TIMES["nano"]
    else:
        usual = _TIMES["ms"] if _COUNTS_MILLISECONDS.search(path) else 0.0
    return [
        number * (60.0 if unit == "m" else _scale(unit, _TIMES) or usual or _guess_scale(number))
        for number, unit in _numbers(code)
    ]


def _guess_scale(number: float) -> float:
    return _TIMES["ms"] if number >= MILLISECONDS_FROM else 1.0


def growth(before: list[float], after: list[float]) -> float:
    """Return by what factor the first number that changed has grown."""
    return next((new / old if old else inf for old, new in zip(before, after, strict=False) if old != new), 1.0)


def without_amounts(code: str) -> str:
    return re.sub(r"(?i)(?:seconds|millis|minutes|hours|days)(?=[(=]#)", "", _AMOUNT.sub(_blank, code))


def _blank(match: re.Match[str]) -> str:
    return "(#" if match[1] else "#"

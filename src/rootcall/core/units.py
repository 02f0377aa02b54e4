"""Numbers as people read them."""

import math
from collections.abc import Iterable
from enum import StrEnum

from rootcall.core.redaction import redacted
from rootcall.core.times import span

CHARS_PER_TOKEN = 4  # close enough to budget with, for English and for JSON


class Unit(StrEnum):
    NONE = "none"
    SECONDS = "s"
    MILLISECONDS = "ms"
    MICROSECONDS = "us"
    RATIO = "ratio"
    PERCENT = "percent"
    BYTES = "bytes"
    MEBIBYTES = "MiB"
    CORES = "cores"
    MILLICORES = "millicores"
    PER_SECOND = "per_second"


_BASE = {
    Unit.MILLISECONDS: (Unit.SECONDS, 1e-3),
    Unit.MICROSECONDS: (Unit.SECONDS, 1e-6),
    Unit.PERCENT: (Unit.RATIO, 1e-2),
    Unit.MEBIBYTES: (Unit.BYTES, 2.0**20),
    Unit.MILLICORES: (Unit.CORES, 1e-3),
}


def base(unit: Unit) -> tuple[Unit, float]:
    """Return the base unit, and how many of it make one `unit`."""
    return _BASE.get(unit, (unit, 1.0))


def number(value: float) -> str:
    """Format a number to three significant digits, or to every digit before the point.

    Only extremes get an exponent.
    """
    if math.isfinite(value) and 100 <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value + 0.0:.3g}"


def quantity(value: float, unit: Unit) -> str:
    """Format a value in the unit that reads best, such as `910 ms` for 0.91 seconds."""
    unit, factor = base(unit)
    value *= factor
    if not math.isfinite(value):
        return str(value)
    match unit:
        case Unit.SECONDS if abs(value) >= 600:
            return ("-" if value < 0 else "") + span(value)
        case Unit.SECONDS:
            return f"{number(value * 1e3)} ms" if abs(value) < 1 else f"{number(value)} s"
        case Unit.RATIO:
            return f"{number(value * 100)}%"
        case Unit.BYTES:
            power = min(int(math.log2(max(abs(value), 1))) // 10, 5)
            return f"{number(value / 1024**power)} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"
        case Unit.CORES:
            return f"{number(value)} cores"
        case Unit.PER_SECOND:
            return f"{number(value)}/s"
        case _:
            return number(value)


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 pod` or `3 pods`."""
    return f"{count} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def listed(names: list[str], most: int = 4) -> str:
    """Join words as `a, b and c`, or as `a, b, c, d and 7 more`."""
    shown = names if len(names) <= most else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def no_such(kind: str, asked: str, known: Iterable[str]) -> str:
    """Return the message for a name that does not exist. It lists those that do, the most similar first."""
    from difflib import SequenceMatcher

    asked = shortened(asked, 60)
    alike = sorted(set(known), key=lambda name: (-SequenceMatcher(None, asked.lower(), name.lower()).ratio(), name))
    return f"no {kind} matches {asked!r}; there are {listed(alike, 10) or 'none'}"


def shortened(text: str, most: int) -> str:
    """Cut a text, redacting it first, since half of a secret no longer looks like one."""
    if len(text) > most:
        text = redacted(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def tokens(text: str) -> int:
    return math.ceil(len(text) / CHARS_PER_TOKEN)

"""Units as Grafana writes them in a cell, where they change with the size: `912 ms`, then `1.20 s`."""

import re
from functools import lru_cache

from rootcall.plugin import Kind, Unit
from rootcall.sdk.times import DAY, HOUR, MINUTE

BYTE_RATE = "bytes/s"
LONGEST = 40  # characters of a cell that can be a quantity

_QUANTITY = re.compile(r"([-+−]?[\d.,'’ ]*\d(?:[eE][-+]?\d+)?) ?([^\d\s.,:+-][^\d]*)")
_TIMES = {"ns": 1e-9, "µs": 1e-6, "\u03bcs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "second": 1.0}
_TIMES |= {"min": MINUTE, "h": HOUR, "hour": HOUR, "d": DAY, "day": DAY, "week": 7 * DAY, "year": 365 * DAY}
_SCALES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "B": 1e9, "Bil": 1e9, "T": 1e12, "Tri": 1e12}
_SIZE = re.compile(r"(?:([kKMGTP])(i?))?(B|b|bit)?(/s|ps)?")
_RATE = re.compile(r"(?:(K|M|B|T|Mil|Bil|k) ?)?(?:[a-z]+/(s|m|min)|(?:req|[rqto])ps|iops)")
# Durations that are not how long a request took.
_OTHER_TIME = re.compile(r"(?i)(?<![a-z])(?:up ?time|age|lag|since|gc|idle|limit|timeout|ttl|expir|remaining|offset)")
_SCALED = re.compile(r"(?:(K|k|M|Mil|Bil|Tri)(?: |$))?(.*)")


def split(cell: str) -> tuple[str, str]:
    """Return a cell's number and what is written after it. Anything that is no quantity is returned whole."""
    found = len(cell) <= LONGEST and _QUANTITY.fullmatch(" ".join(cell.split()))
    return (found[1], found[2]) if found else (cell, "")


@lru_cache(maxsize=256)
def base_unit(written: str) -> tuple[str, float]:
    """Return the unit that a column is kept in, and how many of it make one of those written.

    It is a `Unit` if there is one for it. A unit that is not known is its own, and a bare scale such as `K` has none.
    """
    if seconds := _TIMES.get(written) or _TIMES.get(written.removesuffix("s")):
        return Unit.SECONDS.value, seconds
    if written == "%":
        return Unit.PERCENT.value, 1.0
    if (size := _SIZE.fullmatch(written)) and (size[2] or size[3]):
        factor = (1024.0 if size[2] else 1000.0) ** " KMGTP".index((size[1] or " ").upper())
        return BYTE_RATE if size[4] else Unit.BYTES.value, factor / (8 if size[3] in ("b", "bit") else 1)
    if rate := _RATE.fullmatch(written):
        return Unit.PER_SECOND.value, _SCALES[rate[1] or ""] / (MINUTE if rate[2] in ("m", "min") else 1)
    scaled = _SCALED.fullmatch(written)
    assert scaled is not None
    return scaled[2], _SCALES[scaled[1] or ""]


def with_unit(name: str, kind: Kind, written: str) -> tuple[Kind, Unit]:
    """Return what a series measures, given the `kind` that its name suggests and the base unit of its cells."""
    unit = next((unit for unit in Unit if unit == written), Unit.NONE)
    if unit is Unit.SECONDS and kind not in (Kind.LATENCY, Kind.CALL_LATENCY):
        of_requests = kind in (Kind.OTHER, Kind.TRAFFIC) and not _OTHER_TIME.search(name)
        return Kind.LATENCY if of_requests else kind, unit
    if unit is Unit.PERCENT and kind is Kind.ERROR_COUNT:
        return Kind.ERRORS, unit
    if unit is Unit.PER_SECOND and kind is Kind.ERRORS:
        return Kind.ERROR_COUNT, unit
    return kind, unit

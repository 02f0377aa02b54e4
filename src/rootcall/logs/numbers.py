"""Finds the measurements in a record: durations, memory, pool use, queue depth and hit rates."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from rootcall.core.regex import regex
from rootcall.core.units import Unit
from rootcall.logs.formats import HEAD, ZEROS

if TYPE_CHECKING:
    from rootcall.logs.records import Record

LABEL_WORDS = 4  # before a number in plain text, which say what it measures


class Measure(StrEnum):
    DURATION = "duration"
    MEMORY = "memory"
    DISK = "disk"
    CPU = "cpu"
    POOL = "pool"
    BACKLOG = "backlog"
    HIT_RATE = "hit_rate"


class Gauge(NamedTuple):
    name: str
    measure: Measure
    unit: Unit
    """Seconds, bytes, percent or none."""


_MIB = 2.0**20
_UNITS: dict[str, tuple[Unit, float]] = {
    word: scaled
    for words, scaled in {
        "ns nanos": (Unit.SECONDS, 1e-9),
        "us µs micros": (Unit.SECONDS, 1e-6),
        "ms millis milliseconds msec": (Unit.SECONDS, 1e-3),
        "s sec secs second seconds": (Unit.SECONDS, 1.0),
        "bytes": (Unit.BYTES, 1.0),
        "kb kib": (Unit.BYTES, 1024.0),
        "mb mib mi": (Unit.BYTES, _MIB),
        "gb gib gi": (Unit.BYTES, 1024 * _MIB),
        "% pct percent percentage": (Unit.PERCENT, 1.0),
    }.items()
    for word in words.split()
}
# The first that a name has a word of is what it measures.
_MEASURES = {
    Measure.MEMORY: "memory mem heap rss",
    Measure.DISK: "disk",
    Measure.CPU: "cpu",
    Measure.BACKLOG: "queue queued backlog lag pending depth waiting",
    Measure.POOL: "pool connections conns threads goroutines inflight",
}
_TIMED = frozenset(["duration", "latency", "elapsed", "took", "rt", "urt", "responsetime"])
_TIMED_WITH_UNIT = frozenset(["time", "in", "wait", "pause", "response", "query", "p", "avg", "dur"])
# These say what is allowed, planned or left, and not what is used or was taken.
_NOT_MEASURED = frozenset(
    """max maximum min limit timeout threshold interval every ttl uptime age expires expiry retry retrying again next
    sleep sleeping backoff delay free available avail idle total capacity id port started starting startup
    initialization initialized checkpoint backup budget allocated""".split()  # noqa: SIM905 - a list is thirty lines
)
_DIGIT = regex(r"\d")
_NAME_WORDS = regex(r"[a-zµ]+")
_NUMBER = regex(r"(?<![\w.:/-])(?P<number>\d{1,12}(?:\.\d{1,20})?) ?(?P<unit>%|[A-Za-zµ]{1,12}\b)?(?![\w:-]|\.\d)")
_SUFFIXED = regex(r"(\d{1,12}(?:\.\d{1,20})?) ?(%|[A-Za-zµ]{1,12})?$")


def readings_in(record: "Record") -> Iterator[tuple[Gauge, float]]:
    """Return each measurement in a record, with its value in the gauge's unit."""
    if record.access and record.access.seconds is not None:
        yield Gauge("request time", Measure.DURATION, Unit.SECONDS), record.access.seconds
    found = list(_in_fields(record.fields)) if record.fields else []
    yield from found
    if not _DIGIT.search(record.text, 0, HEAD):
        return
    covered = {gauge.measure for gauge, _ in found}
    for gauge, place, scale in _in_text(record.text[:HEAD].translate(ZEROS), bool(record.access)):
        if gauge.measure not in covered:
            yield gauge, float(record.text[place]) * scale


def _in_fields(fields: Mapping[str, Any]) -> Iterator[tuple[Gauge, float]]:
    for name in measured_fields(tuple(fields)):
        value, suffix = fields[name], ""
        if isinstance(value, str) and (found := _SUFFIXED.match(value)):
            value, suffix = float(found[1]), (found[2] or "").lower()
        if type(value) in (int, float) and 0 <= value < math.ldexp(1, 63) and (scaled := _gauge(name, suffix)):
            yield scaled[0], value * scaled[1]


@lru_cache(maxsize=2**10)
def measured_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names that could be those of measurements."""
    return tuple(name for name in names if _gauge(name, "") or (name != "time" and _gauge(name, "ms")))


@lru_cache(maxsize=2**12)
def _in_text(shape: str, is_request: bool) -> tuple[tuple[Gauge, slice, float], ...]:
    found, label_from = [], 0
    for number in _NUMBER.finditer(shape):
        before = shape[label_from : number.start()]
        label = " ".join(_NAME_WORDS.findall(before.lower())[-LABEL_WORDS:])
        unit, label_from = (number["unit"] or "").lower(), number.end("number")
        if is_request and _UNITS.get(unit, (None,))[0] is Unit.SECONDS:
            label = label if _NOT_MEASURED.intersection(label.split()) or "after" in label else "request time"
        elif unit not in _UNITS and not before.rstrip().endswith((":", "=")):
            continue  # a bare number in a sentence is as likely an id
        if not before.endswith("=") and (scaled := _gauge(label, unit)):  # pairs are read as fields
            found.append((scaled[0], slice(*number.span("number")), scaled[1]))
    return tuple(found)


@lru_cache(maxsize=2**12)
def _gauge(name: str, suffix: str) -> tuple[Gauge, float] | None:
    """Return what a number of this name measures, and what to multiply it by."""
    words = _NAME_WORDS.findall(name)
    if not words or _NOT_MEASURED.intersection(words):
        return None
    tail = "ms" if words[-1].removesuffix("ms") in _TIMED - {words[-1]} else words[-1]  # durationMs
    unit, scale = _UNITS.get(suffix) or _UNITS.get(tail) or (Unit.NONE, 1.0)
    named = {*words, words[-1].removesuffix("ms")}
    if named & {"hit", "hits", "cache"} and named & {"rate", "ratio"} and "miss" not in named:
        return Gauge(name, Measure.HIT_RATE, unit), scale
    if unit is Unit.SECONDS and "lag" not in named:
        return (Gauge(name, Measure.DURATION, unit), scale) if named & (_TIMED | _TIMED_WITH_UNIT) else None
    if name in ("rt", "urt", "request_time", "upstream_response_time"):  # nginx gives seconds
        return Gauge(name, Measure.DURATION, Unit.SECONDS), scale
    if unit is Unit.NONE and named & _TIMED:
        return Gauge(name, Measure.DURATION, unit), scale
    measure = next((measure for measure, keywords in _MEASURES.items() if named.intersection(keywords.split())), None)
    return (Gauge(name, measure, unit), scale) if measure else None

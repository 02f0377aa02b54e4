"""Lays out a chart: its axes, its line, and the levels and times that its fact gives.

Horizontal positions are percentages and vertical ones are pixels, so that it fits any width with its text unscaled.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

from rootcall.core.diagnosis import Change, ChangeKind, Figures
from rootcall.core.frozen import frozen
from rootcall.core.report import Chart
from rootcall.core.times import DAY, HOUR, MINUTE
from rootcall.core.units import Unit, base, quantity
from rootcall.render.wording import bounds

HEIGHT = 88
TOP = 12  # pixels above the highest gridline, for the marks of changes
MOST_TICKS = 5  # more times than this do not fit on a phone
FURTHEST_LINE = 8.0  # a threshold that would stretch the scale more than this is given only in the legend
FURTHEST_SIBLING = 3.0
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * count for count in (1, 2, 5, 10, 15, 30)),
    *(HOUR * count for count in (1, 2, 3, 6, 12)),
    *(DAY * count for count in (1, 2, 7, 14, 28, 91, 364)),
)

Values: TypeAlias = Sequence[float | None]


class Level(NamedTuple):
    """A horizontal line."""

    name: str
    label: str
    y: float | None
    """None if it lies off the chart."""
    x: float = 0.0
    """Where it begins."""
    end: float = 100.0


class Mark(NamedTuple):
    """A vertical line."""

    name: str
    label: str
    time: float
    x: float


@frozen
class Drawing:
    chart: Chart
    height: int
    line: str
    area: str
    others: Sequence[str]
    grid: Sequence[Level]
    levels: Sequence[Level]
    ticks: Sequence[Mark]
    """Each one's name is the format of its time."""
    dated: bool
    """Whether a tick needs its date as well."""
    marks: Sequence[Mark]
    shaded: tuple[float, float] | None
    """The stretch that the fact is about."""
    readings: Sequence[str]
    """Each point's value in words, and an empty text for a gap."""


def drawing(
    chart: Chart,
    onset: float | None = None,
    changes: Iterable[Change] = (),
    siblings: Sequence[Values] = (),
    height: int = HEIGHT,
) -> Drawing:
    """Lay out a chart. `onset` is marked unless the chart's fact gives a time of its own."""
    figures, length = chart.figures or Figures(), chart.end - chart.start or 1.0
    grid = _grid(*_range(chart.values, figures, siblings), chart.unit, min(height // 17, 6))
    low, high = grid[0], grid[-1]

    def x(time: float) -> float:
        return round(100 * (time - chart.start) / length, 2)

    def y(value: float) -> float:
        return round(TOP + height * (high - value) / (high - low), 1)

    def stretches(values: Values) -> Iterator[list[tuple[float, float]]]:
        pitch = 100 / max(len(values) - 1, 1)
        for _, group in groupby(enumerate(values), key=lambda pair: pair[1] is None):
            if points := [(round(at * pitch, 2), y(value)) for at, value in group if value is not None]:
                yield points

    since = figures.since or onset
    moments = [("change", f"{_kind(change)} of {change.subject.name}", change.time) for change in changes] + [
        ("onset", "onset", since),
        ("ended", "until", figures.until),
    ]
    marks = [Mark(name, label, time, x(time)) for name, label, time in moments if time and 0 <= x(time) <= 100]
    start = max(x(since), 0.0) if since and x(since) <= 100 else None
    end = min(x(figures.until or chart.end), 100.0)
    levels = [
        Level(name, quantity(value, chart.unit), y(value) if low <= value <= high else None, *stretch)
        for name, value, *stretch in (
            ("usual", figures.usual, 0.0, 100.0),
            ("reached", figures.level, start or 0.0, end),
            ("latest", figures.latest, 96.0, 100.0),
            ("threshold", figures.threshold, 0.0, 100.0),
            ("limit", figures.limit, 0.0, 100.0),
        )
        if value is not None
    ]
    step = next((step for step in _TIME_STEPS if length / step < MOST_TICKS), length / 2)
    ticks = (step * count for count in range(math.ceil(chart.start / step), math.floor(chart.end / step) + 1))
    own = list(stretches(chart.values))
    return Drawing(
        chart=chart,
        height=TOP + height,
        line=_line(own),
        area=" ".join(f"M{part[0][0]:g} {TOP + height} L{_through(part)} V{TOP + height} Z" for part in own),
        others=[_line(stretches(values)) for values in siblings],
        grid=[Level("grid", quantity(value, chart.unit) if value else "0", y(value)) for value in grid],
        levels=levels,
        ticks=[Mark("clock" if step < MINUTE else "minute", "", time, x(time)) for time in ticks],
        dated=length > 6 * HOUR,
        marks=marks,
        shaded=None if start is None else (start, max(end - start, 0.0)),
        readings=["" if value is None else quantity(value, chart.unit) for value in chart.values],
    )


def _kind(change: Change) -> str:
    return {ChangeKind.OTHER: "change", ChangeKind.CONFIG: "config change", ChangeKind.FLAG: "flag change"}.get(
        change.kind, change.kind
    )


def _through(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:g} {y:g}" for x, y in points)


def _line(stretches: Iterable[Sequence[tuple[float, float]]]) -> str:
    # The short stroke at the end makes a lone sample a dot.
    return " ".join(f"M{_through(points)} h0.01" for points in stretches)


def _range(values: Values, figures: Figures, siblings: Sequence[Values]) -> tuple[float, float]:
    """Return what the scale must cover: the series, its fact's levels, and whatever else does not flatten it."""
    covered = [*values, figures.usual, figures.level, figures.latest]
    # A series that is always 1 says that something is up, or firing, and the other state is 0.
    low, high = (0.0, 1.0) if set(covered) == {1, None} else bounds(covered)
    extras = [([figures.threshold], FURTHEST_LINE), ([figures.limit], FURTHEST_LINE)]
    own = high - low
    for more, furthest in (*extras, *((sibling, FURTHEST_SIBLING) for sibling in siblings)):
        present = [low, high, *(value for value in more if value is not None)]
        if max(present) - min(present) <= furthest * own:
            low, high = min(present), max(present)
    return (0.0 if 0 < low < high / 3 else low), high


def _grid(low: float, high: float, unit: Unit, most: int) -> list[float]:
    """Return round values that enclose a range in about `most` steps. Each step divides 100, so a share ends there."""
    kind, factor = base(unit)
    size, scale = max(abs(low), abs(high)) * factor, 1.0
    if kind is Unit.BYTES:
        scale = 1024.0 ** (int(math.log2(max(size, 1))) // 10)
    elif kind is Unit.SECONDS and size >= 10 * MINUTE:
        scale = next(large for large in (DAY, HOUR, MINUTE) if size >= 4 * large)
    rough = (high - low) * factor / scale / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough * 0.999) * scale / factor
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [count * step for count in range(first, max(last, first + 1) + 1)]

"""Series drawn in a terminal, in braille dots."""

import shutil
from typing import Any

import numpy as np
from rich.text import Text

from rootcall.core.series import SeriesTable, label_text
from rootcall.core.times import DAY, clock, iso
from rootcall.core.units import number, shortened
from rootcall.render.wording import one_line
from rootcall.timeseries.movements import most_notable

ROWS = 12
AXIS = 11  # columns to the left of the dots
COLOURS = ("cyan", "magenta", "yellow", "green", "blue")
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def value_lines(data: Any) -> list[str]:
    if not isinstance(data, SeriesTable):
        return [str(data)]
    if len(data.times) > 1:
        return list(data.lines())
    return [f"{label_text(labels)} {values[0]:.15g}" for labels, values in zip(data.labels, data.values, strict=True)]


def plot(table: SeriesTable) -> list[Text]:
    """Return the series that moved most, with a legend; nothing if there is no line to draw."""
    shown = table.take(most_notable(table, len(COLOURS)))
    if len(table.times) < 2 or not np.isfinite(shown.values).any():
        return []
    columns = max(20, min(shutil.get_terminal_size().columns, 110) - AXIS - 1)
    low, high = float(np.nanmin(shown.values)), float(np.nanmax(shown.values))
    cells, owners = np.zeros((ROWS, columns), int), np.zeros((ROWS, columns), int)
    xs = np.linspace(0, 2 * columns - 1, len(table.times))
    for row in reversed(range(len(shown))):
        ys = (
            (high - shown.values[row]) / (high - low) * (4 * ROWS - 1)
            if high > low
            else shown.values[row] * 0 + 2 * ROWS
        )
        for at in np.flatnonzero(np.isfinite(ys)):
            to = at + 1 if at + 1 < len(ys) and np.isfinite(ys[at + 1]) else at
            dots = int(max(xs[to] - xs[at], abs(ys[to] - ys[at]))) + 2
            x, y = (np.linspace(axis[at], axis[to], dots).round().astype(int) for axis in (xs, ys))
            np.bitwise_or.at(cells, (y // 4, x // 2), _DOTS[y % 4, x % 2])
            owners[y // 4, x // 2] = row

    marks = {0: high, ROWS // 2: (high + low) / 2, ROWS - 1: low} if high > low else {ROWS // 2: high}
    lines = []
    for line in range(ROWS):
        axis = f"{number(marks[line]):>{AXIS - 2}} ┤" if line in marks else f"{'│':>{AXIS}}"
        drawn = (
            (chr(0x2800 + cell), COLOURS[owner]) if cell else " "
            for cell, owner in zip(cells[line], owners[line], strict=True)
        )
        lines.append(Text.assemble((axis, "dim"), *drawn))
    start, end = (
        iso(time) if table.times[-1] - table.times[0] >= DAY else clock(time) for time in table.times[[0, -1]]
    )
    lines.append(Text(f"{'':{AXIS}}{start}{end:>{columns - len(start)}}", "dim"))
    for labels, colour in zip(shown.labels, COLOURS, strict=False):
        lines.append(Text.assemble(("● ", colour), shortened(one_line(label_text(labels)), columns)))
    return [*lines, Text()]

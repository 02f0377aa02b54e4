"""Reads `metrics.csv`: a time column, and a column for each series named `component::metric`."""

import re
import struct
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic_core import from_json

from rootcall.packs.bundle import cells
from rootcall.packs.bundle.sheet import Sheet, sheet_of
from rootcall.plugin import InputError, SeriesTable
from rootcall.sdk.metrics import Floats
from rootcall.sdk.text import one_spelling
from rootcall.sdk.times import iso

NAME = "metrics.csv"
REFUSED = " 4xx share"  # ends the name of a series that is worked out from status codes
UNIT = "unit"
"""The label of a series whose cells named their unit, which its values have been converted to."""
MAX_CELLS = 40_000_000  # 320 MB as doubles
LARGEST = 1e100  # nothing measures that much, and sums of it would overflow
ROWS_AT_ONCE = 16  # are turned into columns together, which fills whole lines of the processor's cache
ROW_NUMBERS = ("", "index", "#", "unnamed: 0")
TIME_HEADINGS = ("time", "timestamp", "datetime", "date")

Stamps = list[tuple[int, str]]
"""The line number and the time cell of each row."""


def read_metrics(data: bytes, name: str = NAME) -> SeriesTable:
    return table_in(sheet_of(data, name, _is_header, "'time' and columns named component::metric"))


def table_in(sheet: Sheet) -> SeriesTable:
    lowered = [cell.lower() for cell in sheet.header]
    clock = next((lowered.index(heading) for heading in TIME_HEADINGS if heading in lowered), 0)
    day = lowered.index("date") if "date" in lowered and lowered[clock] == "time" else None
    split = [heading.partition("::") for heading in sheet.header]
    columns = [column for column, (component, _, metric) in enumerate(split) if component and metric]
    others = set(range(len(lowered))) - {clock, day, *columns}
    ignored = sorted(column for column in others if lowered[column] not in ROW_NUMBERS)
    names = _names([(split[column][0].rstrip(), split[column][2].lstrip()) for column in columns])
    if len(set(names)) < len(names):
        twice = next(name for name, following in pairwise(sorted(names)) if name == following)
        raise InputError(f"{sheet.name} has two columns named {twice!r}; keep one")

    numbers = Numbers(sheet, names)

    def any_rows() -> tuple[Stamps, Floats]:
        stamps: Stamps = []
        rows: list[Floats] = []
        for line, row in sheet.rows:
            check_cells((len(rows) + 1) * len(columns), sheet.name)
            _check_ignored(sheet, line, row, ignored)
            stamps.append((line, row[clock] if day is None else f"{row[day]} {row[clock]}"))
            rows.append(numbers.of(line, [row[column] for column in columns]))
        if not (rows and columns):
            raise InputError(f"{sheet.name} has a header and no rows")
        return stamps, _measurable(np.array(rows)).T

    only_series = clock == 0 and len(columns) == len(lowered) - 1
    times, values = _in_order(sheet, *((only_series and _plain_rows(sheet)) or any_rows()))
    labels = [{"__name__": name} for name in names]
    for column, unit in numbers.units.items():
        labels[column][UNIT] = unit
    return SeriesTable(times, labels, values)


def check_cells(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{name} holds more than the limit of {MAX_CELLS:,} values")


def _names(pairs: list[tuple[str, str]]) -> list[str]:
    """Return the series' names. `Cart` and `cart` become one component, unless both have the same metric."""
    spellings = one_spelling(component for component, _ in pairs)
    merged = [f"{spellings[component]}::{metric}" for component, metric in pairs]
    return merged if len(set(merged)) == len(merged) else ["::".join(pair) for pair in pairs]


def _is_header(row: list[str]) -> bool:
    return any(cell in TIME_HEADINGS for cell in row) and any("::" in cell for cell in row)


def _check_ignored(sheet: Sheet, line: int, row: list[str], columns: list[int]) -> None:
    """Refuse a number in an ignored column, since it would be a series that is silently lost."""
    for column in columns:
        number, unit = cells.split(row[column])
        if re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", number.strip().lower()) and " " not in unit:
            heading = sheet.header[column][:60]
            raise InputError(
                f"{sheet.name}, line {line}: column {heading!r} is not named component::metric; rename or remove it"
            )


def _plain_rows(sheet: Sheet) -> tuple[Stamps, Floats] | None:
    """Read rows of a time and bare numbers, as programs write them. Return None at the first sign of anything else.

    Between brackets such a row is JSON, whose parser is several times as fast as making a string of each cell.
    """
    width, count = len(sheet.header) - 1, sum(1 for _ in sheet.plain_lines())
    if not 0 < width * count <= MAX_CELLS:
        return None
    stamps: Stamps = []
    values, block, doubles = np.empty((width, count)), np.empty((ROWS_AT_ONCE, width)), struct.Struct(f"{width}d")
    for row, (line, text) in enumerate(sheet.plain_lines()):
        stamp, _, rest = text.partition(b",")
        if not stamp[:1].isdigit() or b"t" in rest or b"f" in rest:  # JSON's true and false would pass for numbers
            return None
        try:
            doubles.pack_into(block[place := row % ROWS_AT_ONCE].data, 0, *_json_numbers(rest))
        except (ValueError, OverflowError, struct.error):
            return None
        stamps.append((line, stamp.decode()))
        if place == ROWS_AT_ONCE - 1 or row == count - 1:
            values[:, row - place : row + 1] = _measurable(block[: place + 1]).T
    return stamps, values


def _measurable(values: Floats) -> Floats:
    values[(values >= LARGEST) | (values <= -LARGEST)] = np.nan
    return values


def _json_numbers(row: bytes) -> list[float]:
    try:
        numbers: list[float] = from_json(b"[%b]" % row)
    except ValueError:
        filled = (b",%b," % row.rstrip()).replace(b"nan", b"").replace(b",,", b",NaN,").replace(b",,", b",NaN,")
        numbers = from_json(b"[%b]" % filled[1:-1])
    return numbers


class Numbers:
    """Reads the cells of a sheet's series, and keeps the unit that each one's cells have named."""

    def __init__(self, sheet: Sheet, names: Sequence[str]) -> None:
        self._sheet, self._names = sheet, names
        self.units: dict[int, str] = {}

    def of(self, line: int, row: list[str]) -> Floats:
        """Read a cell of each series."""
        if self._sheet.decimal == "." and not self.units:
            try:
                return np.array([cell or "nan" for cell in row], float)
            except ValueError:
                pass
        return np.array([self.one(line, series, cell) for series, cell in enumerate(row)])

    def one(self, line: int, series: int, cell: str) -> float:
        number, written = cells.split(cell)
        value = self._sheet.number(number, line, self._names[series])
        if not written:
            return value
        unit, factor = cells.base_unit(written)
        if unit and self.units.setdefault(series, unit) != unit:
            raise InputError(
                f"{self._sheet.name}, line {line}: {cell[:40]!r} in column {self._names[series]} "
                f"cannot be converted to {self.units[series]}, like the cells above it"
            )
        return value * factor


def _in_order(sheet: Sheet, stamps: Stamps, values: Floats) -> tuple[Floats, Floats]:
    """Sort the samples by time. Those of one time are merged, and refused if they disagree."""
    times = np.array(sheet.times(stamps))
    if np.all(np.diff(times) > 0):
        return times, np.ascontiguousarray(values)
    distinct, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    merged = np.ascontiguousarray(values[:, firsts])
    for row in np.flatnonzero(firsts[places] != np.arange(len(times))).tolist():
        known = merged[:, places[row]]
        if np.any(np.abs(known - values[:, row]) > 0):
            raise clash(sheet, stamps[firsts[places[row]]][0], stamps[row][0], times[row])
        known[:] = np.fmax(known, values[:, row])
    return distinct, merged


def clash(sheet: Sheet, first: int, second: int, time: float) -> InputError:
    return InputError(
        f"{sheet.name}: lines {first} and {second} give different values for {iso(time)}; "
        "remove one, or write times to the second"
    )

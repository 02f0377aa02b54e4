"""Reads `metrics.csv`: a time column, and a column for each series named `component::metric`."""

import re

import numpy as np

from rootcall.packs.bundle.sheet import Sheet, sheet_of
from rootcall.plugin import InputError, SeriesTable
from rootcall.sdk.metrics import Floats
from rootcall.sdk.text import one_spelling
from rootcall.sdk.times import iso

NAME = "metrics.csv"
MAX_CELLS = 40_000_000  # 320 MB as doubles
ROW_NUMBERS = ("", "index", "#", "unnamed: 0")
TIME_HEADINGS = ("time", "timestamp", "datetime", "date")


def read_metrics(data: bytes) -> SeriesTable:
    sheet = sheet_of(data, NAME, _is_header, "'time' and columns named component::metric")
    lowered = [cell.lower() for cell in sheet.header]
    clock = next(lowered.index(heading) for heading in TIME_HEADINGS if heading in lowered)
    day = lowered.index("date") if "date" in lowered and lowered[clock] == "time" else None
    columns = [column for column, heading in enumerate(sheet.header) if re.search(r"\S\s*::\s*\S", heading)]
    others = set(range(len(lowered))) - {clock, day, *columns}
    ignored = sorted(column for column in others if lowered[column] not in ROW_NUMBERS)
    names = _names([sheet.header[column] for column in columns])
    if len(set(names)) < len(names):
        twice = next(
            name for name, following in zip(sorted(names), sorted(names)[1:], strict=False) if name == following
        )
        raise InputError(f"{NAME} has two columns named {twice!r}; keep one")

    stamps: list[tuple[int, str]] = []
    rows: list[Floats] = []
    for line, cells in sheet.rows:
        if (len(rows) + 1) * len(columns) > MAX_CELLS:
            raise InputError(f"{NAME} holds more than the limit of {MAX_CELLS:,} values")
        _check_ignored(sheet, line, cells, ignored)
        stamps.append((line, cells[clock] if day is None else f"{cells[day]} {cells[clock]}"))
        rows.append(_numbers(sheet, line, [cells[column] for column in columns], names))
    if not (rows and columns):
        raise InputError(f"{NAME} has a header and no rows")
    times, values = _in_order(sheet.times(stamps), rows, [line for line, _ in stamps])
    return SeriesTable(times, [{"__name__": name} for name in names], values)


def _names(headings: list[str]) -> list[str]:
    """Return the series' names. `Cart` and `cart` become one component, unless both have the same metric."""
    pairs = [[part.strip() for part in heading.split("::", 1)] for heading in headings]
    spellings = one_spelling(component for component, _ in pairs)
    merged = [f"{spellings[component]}::{metric}" for component, metric in pairs]
    return merged if len(set(merged)) == len(merged) else ["::".join(pair) for pair in pairs]


def _is_header(cells: list[str]) -> bool:
    return any(cell in TIME_HEADINGS for cell in cells) and any("::" in cell for cell in cells)


def _check_ignored(sheet: Sheet, line: int, cells: list[str], columns: list[int]) -> None:
    """Refuse a number in an ignored column, since it would be a series that is silently lost."""
    for column in columns:
        if re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", cells[column].strip().lower()):
            heading = sheet.header[column][:60]
            raise InputError(
                f"{NAME}, line {line}: column {heading!r} is not named component::metric; rename or remove it"
            )


def _numbers(sheet: Sheet, line: int, cells: list[str], names: list[str]) -> Floats:
    try:
        if sheet.decimal != ".":
            raise ValueError
        row = np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        row = np.array([sheet.number(cell, line, name) for cell, name in zip(cells, names, strict=True)])
    row[~(np.abs(row) < 1e100)] = np.nan  # nothing measures that much, and sums of it would overflow
    return row


def _in_order(times: list[float], rows: list[Floats], lines: list[int]) -> tuple[Floats, Floats]:
    """Sort the rows by time. Rows with the same time are merged, and refused if they disagree."""
    distinct, places = np.unique(times, return_inverse=True)
    values = np.full((len(rows[0]), len(distinct)), np.nan)
    first_line: dict[int, int] = {}
    for place, row, line in zip(places.tolist(), rows, lines, strict=True):
        if place in first_line:
            known = values[:, place]
            if np.any(np.abs(known - row) > 0):
                when = iso(distinct[place])
                raise InputError(
                    f"{NAME}: lines {first_line[place]} and {line} give different values for {when}; "
                    "remove one, or write times to the second"
                )
            row = np.fmax(known, row)
        first_line.setdefault(place, line)
        values[:, place] = row
    return distinct, values

"""Reads any CSV with a time column: a panel's series side by side or one below another, or a table of log lines."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rootcall.packs.bundle import cells
from rootcall.packs.bundle.contents import Contents, of_metrics, of_records
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.legends import NAME, labels_in
from rootcall.packs.bundle.formats.series import CELL_UNIT, read_series
from rootcall.packs.bundle.metrics_csv import LARGEST, ROW_NUMBERS, TIME_HEADINGS, Numbers, check_cells, clash, table_in
from rootcall.packs.bundle.records import is_span_header, read_spans
from rootcall.packs.bundle.sheet import GAPS, TITLE_LINES, Row, Sheet, find_sheet
from rootcall.plugin import InputError, SeriesTable
from rootcall.sdk.text import listed, one_spelling

MESSAGE_HEADINGS = ("message", "@message", "msg", "line", "log", "body", "content", "textpayload", "_raw")

_TIME_HEADING = re.compile(r"[_@]?(?:time|timestamp|date ?/?time|date|ts|tsns)(?: \d| ?\(.{1,20}\))?")
_STARTS_WITH_TIME = re.compile(
    r'"?(?:\d[\d./-]{7,9}[T ]\d?\d:\d\d[\d:.]*(?: ?[AP]M|Z|[+-][\d:]+)?|1\d{9}(?:\d{3})?)"?([,;\t|])'
)
_VALUE_HEADING = re.compile(r"_?value(?: #\w+)?")
_LEGEND_HEADINGS = ("series", "metric", "legend", "name", "field", "_field", "target", "label")
_NUMERIC_LABELS = ("code", "status", "status_code", "le", "quantile", "port", "partition", "shard")
_ZONED = re.compile(r"(?i)(?:z|utc|gmt|:\d\d(?:\.\d+)? ?[+-]\d\d:?\d\d)$|^[\d.,e+]+$")


def sheet_in(file: File, text: str) -> Sheet | None:
    """Return the sheet, if a header names a time column or stands above rows that start with a time."""
    lines = [line for line in text[: 2**20].split("\n", TITLE_LINES)[:TITLE_LINES] if line.strip()]
    above = ""
    for header, row in pairwise(lines):
        if time := _STARTS_WITH_TIME.match(row):
            is_heading = header.count(time[1]) == row.count(time[1]) and not re.search(r"\d\d:\d\d|^\d", header)
            is_log = time[1] == "," and re.match(r"\d{3}\b\W+[A-Za-z]{4}", row[time.end() :])  # 12:00:00,123 INFO
            above = header.partition(time[1])[0].strip('" ').lower() if is_heading and not is_log else ""
            break

    def is_header(row: list[str]) -> bool:
        is_timed = any(map(_TIME_HEADING.fullmatch, row)) or (bool(above) and row[0] == above)
        return len(row) > 1 and (is_span_header(row) or (is_timed and not re.search(r"\d\d:\d\d:\d\d", row[0])))

    return find_sheet(file.data, file.name, is_header)


def clock_of(sheet: Sheet) -> int:
    lowered = [heading.lower() for heading in sheet.header]
    exact = (lowered.index(heading) for heading in TIME_HEADINGS if heading in lowered)
    return next(exact, next((at for at, heading in enumerate(lowered) if _TIME_HEADING.fullmatch(heading)), 0))


def read_sheet(file: File, text: str) -> Contents | None:
    """Read series or spans. None means that the text is no table, or one of log lines."""
    if not (sheet := sheet_in(file, text)):
        return None
    lowered = [heading.lower() for heading in sheet.header]
    if is_span_header(lowered):
        return of_records("traces", read_spans(file.data, file.name))
    if any(heading in MESSAGE_HEADINGS for heading in lowered):
        return None
    if any("::" in heading and "{" not in heading and "[" not in heading for heading in lowered):
        return of_metrics(table_in(sheet))
    rows: list[Row] = []
    for row in sheet.rows:
        rows.append(row)
        check_cells(len(rows) * len(lowered), file.name)
    if not rows:
        raise InputError(f"{file.name} has a header and no rows")
    clock = clock_of(sheet)
    day = lowered.index("date") if "date" in lowered and lowered[clock] == "time" else None
    others = [at for at, heading in enumerate(lowered) if at not in (clock, day) and heading not in ROW_NUMBERS]
    if any(re.fullmatch(r"time(?: \d+)?", lowered[at]) for at in others):
        raise InputError(f"{file.name} has several time columns; export it with “Series joined by time”")
    stamps = [(line, row[clock] if day is None else f"{row[day]} {row[clock]}") for line, row in rows]
    table, notes = _table(sheet, rows, sheet.times(stamps), others)
    notes += [] if _ZONED.search(stamps[0][1].strip()) else ["times read as UTC"]
    return read_series(file, "CSV of series", table, *notes)


def _is_numeric(rows: Sequence[Row], column: int) -> bool:
    """Return whether most of a column's first cells are quantities, so that a stray word in it is a mistake."""
    votes: list[bool] = []
    for _, row in rows:
        if "".join(row[column].lower().split()) not in GAPS:
            number, unit = cells.split(row[column].strip())
            is_number = re.fullmatch(r"[-+−]?(?:[\d.,'’\s]*\d(?:[eE][-+]?\d+)?|Inf(?:inity)?)", number)
            votes.append(bool(is_number) and number.count(".") < 3 and unit != "xx" and unit.count(" ") < 2)
            if len(votes) == 5:
                break
    return 2 * sum(votes) >= len(votes)


def _table(sheet: Sheet, rows: Sequence[Row], times: list[float], others: list[int]) -> tuple[SeriesTable, list[str]]:
    """Return the series, and notes on the columns that gave none."""
    lowered, (distinct, places) = [cell.lower() for cell in sheet.header], np.unique(times, return_inverse=True)
    measured = [at for at in others if _VALUE_HEADING.fullmatch(lowered[at])]
    is_long = len(distinct) <= len(times) / 1.5
    if not (measured and is_long):
        measured = [at for at in others if _is_numeric(rows, at) and not (is_long and lowered[at] in _NUMERIC_LABELS)]
    if not measured:
        raise InputError(f"{sheet.name} has a time column, and neither numbers nor a column named message")
    texts = sorted(set(others) - set(measured))
    # Where series were sampled at their own times, a label is known by having few values.
    naming = [at for at in texts if is_long or _is_label(rows, at, lowered[at])]

    series: dict[tuple[int, tuple[str, ...]], int] = {}
    names: list[str] = []
    samples: list[dict[int, tuple[int, float]]] = []
    numbers, spellings = Numbers(sheet, names), one_spelling(row[at].strip() for _, row in rows for at in naming)
    for (line, row), place in zip(rows, places.tolist(), strict=True):
        key = tuple(spellings[row[at].strip()] for at in naming)
        for at in measured:
            if (number := series.setdefault((at, key), len(series))) == len(names):
                check_cells(len(series) * len(distinct), sheet.name)
                names.append(sheet.header[at][:60])
                samples.append({})
            if abs(value := numbers.one(line, number, row[at])) < LARGEST:
                first, known = samples[number].setdefault(place, (line, value))
                if known != value:
                    raise clash(sheet, first, line, distinct[place])
    values = np.full((len(series), len(distinct)), np.nan)
    for own, found in zip(values, samples, strict=True):
        own[list(found)] = [value for _, value in found.values()]
    if not np.isfinite(values).any():
        raise InputError(f"{sheet.name} has times and no values")
    labels = [
        _labels(sheet.header[at], dict(zip((lowered[n] for n in naming), key, strict=True))) for at, key in series
    ]
    for number, unit in numbers.units.items():
        labels[number][CELL_UNIT] = unit
    filled = np.isfinite(values).any(axis=1)
    empty = [" ".join([*key, names[number]]) for (_, key), number in series.items() if not filled[number]]
    unused = [sheet.header[at][:60] for at in sorted(set(texts) - set(naming))]
    notes = [f"{what} {listed(which)}" for what, which in (("no values for", empty), ("no use for", unused)) if which]
    return SeriesTable(distinct, labels, values).take(np.flatnonzero(filled)), notes


def _is_label(rows: Sequence[Row], column: int, heading: str) -> bool:
    values = {row[column].strip() for _, row in rows}
    return "" not in values and len(values) <= len(rows) / 2 and not re.match("remark|note|comment", heading)


def _labels(heading: str, naming: dict[str, str]) -> dict[str, str]:
    """Return the labels of the series in a column, for the rows that have these cells in the columns of text."""
    from_heading = labels_in(heading)
    if not naming:
        return from_heading
    labels = {name: value for name, value in naming.items() if value and name not in _LEGEND_HEADINGS}
    for legend in (value for name, value in naming.items() if name in _LEGEND_HEADINGS):
        is_only_a_measure = bool(labels) and "{" not in legend and "::" not in legend
        labels = ({NAME: legend} if is_only_a_measure and "metric" in naming else labels_in(legend)) | labels
    if not _VALUE_HEADING.fullmatch(heading.lower()):
        labels |= from_heading if "{" in heading else {NAME: heading}
    return labels

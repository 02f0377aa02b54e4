"""CSV as spreadsheets and people save it: any separator, a title above the header, decimal commas."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from rootcall.plugin import InputError
from rootcall.sdk.text import decoded
from rootcall.sdk.times import DAY, AmbiguousDateError, parse_time

SEPARATORS = ",;\t|"
TITLE_LINES = 30  # the header must come within this many lines
GAPS = frozenset(("", "-", "–", "—", "nan", "na", "n/a", "#n/a", "null", "none", "#div/0!"))
SPREADSHEET_DAYS = (25569, 80000)  # 1970 to 2119, counted in days from 1900

_GROUPING = re.compile(r"[\s'’]")
_NUMERIC = re.compile(r"[+-]?[\d.,]+(?:e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")

Row = tuple[int, list[str]]


@dataclass
class Sheet:
    name: str
    header: list[str]
    rows: Iterable[Row]
    """Each with its line number, and as long as the header."""
    decimal: str = "."

    def number(self, cell: str, line: int, column: str) -> float:
        text = _GROUPING.sub("", cell).replace("−", "-")
        if text.lower() in GAPS:
            return math.nan
        whole, _, fraction = text.partition(self.decimal)
        if _THOUSANDS.fullmatch(whole):
            whole = whole.replace(".", "").replace(",", "")
        try:
            return float(f"{whole}.{fraction}" if self.decimal in text else whole)
        except ValueError:
            raise InputError(f"{self.name}, line {line}: {cell[:40]!r} in column {column} is not a number") from None

    def times(self, cells: Sequence[tuple[int, str]]) -> list[float]:
        """Parse a column of times. One date that shows whether the day comes first settles it for the rest."""
        firsts = [match for _, cell in cells if (match := re.match(r"\s*(\d\d?)[/-](\d\d?)[/-]", cell))]
        day_first = next((int(date[1]) > 12 for date in firsts if max(int(date[1]), int(date[2])) > 12), None)
        times = []
        for line, cell in cells:
            numeric = _NUMERIC.fullmatch(_GROUPING.sub("", cell)) and not re.fullmatch(r"\d+\.\d+\.\d{4}", cell.strip())
            try:
                times.append(parse_time(self.number(cell, line, "time") if numeric else cell, day_first=day_first))
            except InputError as error:
                hint = "" if isinstance(error, AmbiguousDateError) else ", or remove the row"
                raise InputError(f"{self.name}, line {line}: {error}{hint}") from None
        earliest, latest = SPREADSHEET_DAYS
        if (
            times
            and earliest < min(times) < max(times) < latest
            and len({int(time) for time in times}) < len(times) / 2
        ):
            return [round((time - earliest) * DAY, 0) for time in times]
        return times


def sheet_of(data: bytes, name: str, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    data = decoded(data).encode()
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    opening = list(islice(stream, TITLE_LINES))
    for skipped, line in enumerate(opening):
        splits = {separator: _cells(line, separator) for separator in SEPARATORS}
        separator = max(splits, key=lambda separator: len(splits[separator]))
        if is_header([cell.lower() for cell in splits[separator]]):
            header = splits[separator]
            rows = _rows(chain(opening[skipped + 1 :], stream), separator, header, name, skipped + 1)
            # Only a file that can have a comma inside a cell needs a look at all of its numbers first.
            if b"," in data and (separator != "," or b'"' in data[len("".join(opening[: skipped + 1]).encode()) :]):
                kept = list(rows)
                return Sheet(name, header, kept, _decimal_mark(kept, separator, name))
            return Sheet(name, header, rows)
    raise InputError(f"{name} has no header row; it needs {expected}")


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip().strip("\ufeff\u200b").removeprefix("'") for cell in cells]


def _rows(lines: Iterable[str], separator: str, header: list[str], name: str, offset: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            line = offset + reader.line_num
            if not any(cell.strip(" \xa0\x1a") for cell in cells) or cells[0].startswith("#"):
                continue
            if cells[0].strip(" \ufeff") == header[0] and [cell.strip(" \ufeff") for cell in cells] == header:
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{name}, line {line}: {len(cells)} cells under a header of {len(header)}; "
                    "quote any cell that holds the separator"
                )
            yield line, cells[: len(header)] + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise InputError(f"{name}, line {offset + reader.line_num}: {error}") from None


def _decimal_mark(rows: list[Row], separator: str, name: str) -> str:
    doubtful: tuple[int, str] | None = None
    for line, cells in rows:
        for cell in cells:
            if ("," not in cell and "." not in cell) or not _NUMERIC.fullmatch(text := _GROUPING.sub("", cell)):
                continue
            mark = text[max(text.rfind(","), text.rfind("."))]
            if text.count(mark) > 1:
                if _THOUSANDS.fullmatch(text):  # not a date, and a decimal mark comes only once
                    return "." if mark == "," else ","
                continue
            if not _THOUSANDS.fullmatch(text):
                return mark
            if mark == ",":
                doubtful = doubtful or (line, cell)
    if doubtful and separator != ";":
        line, cell = doubtful
        raise InputError(f"{name}, line {line}: the comma in {cell!r} could mark decimals or thousands; use a point")
    return "," if separator == ";" else "."

"""CSV as spreadsheets and people save it: any separator, a title above the header, decimal commas."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rootcall.packs.bundle.cells import split
from rootcall.plugin import InputError
from rootcall.sdk.text import decoded
from rootcall.sdk.times import DAY, AmbiguousDateError, parse_time

SEPARATORS = ",;\t|"
TITLE_LINES = 30  # the header must come within this many lines
MOST_MISSING = 10_000_000  # cells at the ends of short rows, which cost memory and no bytes
GAPS = frozenset(("", "-", "–", "—", "nan", "na", "n/a", "#n/a", "null", "none", "#div/0!", "undefined", "nodata", "∞"))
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
    plain: tuple[bytes, int, int] | None = None
    """The file, and the offset and the line number of its first row, if its rows have only commas and no quotes."""

    def plain_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield the number and the bytes of each line that is not blank, for a reader that splits them itself."""
        if self.plain:
            data, offset, first = self.plain
            (stream := io.BytesIO(data)).seek(offset)
            yield from ((line, text) for line, text in enumerate(stream, first) if not text.isspace())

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
    if not (sheet := find_sheet(data, name, is_header)):
        raise InputError(f"{name} has no header row; it needs {expected}")
    return sheet


def find_sheet(data: bytes, name: str, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """Return the sheet below the first line that `is_header`, which is given its cells in lower case."""
    if not data.isascii() or b"\0" in data or data.endswith(b"\x1a"):
        data = decoded(data).encode()
    stream, offset = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), 0
    for number, line in enumerate(islice(stream, TITLE_LINES), 1):
        offset += len(line.encode())
        splits = {separator: _cells(line, separator) for separator in SEPARATORS if separator in line}
        for separator, header in sorted(splits.items(), key=lambda pair: -len(pair[1])):
            if not is_header([cell.lower() for cell in header]):
                continue
            rows = _rows(stream, separator, header, name, number)
            if separator == "," and data.find(b'"', offset) < 0:
                return Sheet(name, header, rows, plain=(data, offset, number + 1))
            if data.find(b",", offset) < 0:
                return Sheet(name, header, rows)
            kept = list(rows)  # a cell may hold a comma, so all the numbers need a look first
            return Sheet(name, header, kept, _decimal_mark(kept, separator, name))
    return None


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip().strip("\ufeff\u200b").removeprefix("'") for cell in cells]


def _rows(lines: Iterable[str], separator: str, header: list[str], name: str, offset: int) -> Iterator[Row]:
    reader, missing = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            line = offset + reader.line_num
            if not any(cell.strip(" \xa0\x1a") for cell in cells) or cells[0].startswith(("#", "```")):
                continue
            if cells[0].strip(" \ufeff") == header[0] and [cell.strip(" \ufeff") for cell in cells] == header:
                continue
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{name}, line {line}: {len(cells)} cells under a header of {len(header)}; "
                    "quote any cell that holds the separator"
                )
            if (missing := missing + max(len(header) - len(cells), 0)) > MOST_MISSING:
                raise InputError(f"{name}, line {line}: its rows lack more than the limit of {MOST_MISSING:,} cells")
            yield line, cells[: len(header)] + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise InputError(f"{name}, line {offset + reader.line_num}: {error}") from None


def _decimal_mark(rows: list[Row], separator: str, name: str) -> str:
    doubtful: tuple[int, str] | None = None
    for line, cells in rows:
        for cell in cells:
            if "," not in cell and "." not in cell:
                continue
            if not _NUMERIC.fullmatch(text := _GROUPING.sub("", split(cell)[0])):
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

"""The shape of kubectl's text: indented `Key: value` entries, tables, and its ways of writing a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from rootcall.plugin import InputError
from rootcall.sdk.times import iso, parse_duration, parse_time

NOTHING = ("", "<none>", "<unset>", "<unknown>", "<nil>")
MOST_COLUMNS = 30
_KEY = re.compile(r"(\S[^:]{0,253}):(?:\s+|$)")


@dataclass(frozen=True)
class Ago:
    """A time that is known only by how long before the text was printed it was."""

    seconds: float


@dataclass
class Entry:
    key: str = ""
    written: str = ""
    below: list[str] = field(default_factory=list)
    """The lines that are indented under it."""

    def __bool__(self) -> bool:
        return bool(self.key)

    @property
    def value(self) -> str:
        return "" if self.written in NOTHING else self.written

    @property
    def lines(self) -> list[str]:
        """A value that goes on over several lines."""
        return [line.strip() for line in (self.value, *self.below) if line.strip()]

    @cached_property
    def entries(self) -> list["Entry"]:
        found: list[Entry] = []
        depth = None
        for line in filter(str.strip, self.below):
            text = line.lstrip()
            depth = len(line) - len(text) if depth is None else depth
            if found and len(line) - len(text) > depth:
                found[-1].below.append(line)
            elif key := _KEY.match(text):
                found.append(Entry(key[1].strip(), text[key.end() :].strip()))
            elif found:
                found[-1].below.append(line)
        return found

    @cached_property
    def _by_key(self) -> dict[str, "Entry"]:
        return {entry.key.lower(): entry for entry in reversed(self.entries)}

    def __getitem__(self, key: str) -> "Entry":
        return self._by_key.get(key.lower(), Entry())

    @property
    def pairs(self) -> dict[str, str]:
        """A value such as `app=cart`, with one pair on each line or with commas between them."""
        split = (pair.partition("=") for line in self.lines for pair in line.split(","))
        return {key.strip(): value for key, equals, value in split if equals}

    @property
    def mapping(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.entries}

    @property
    def time(self) -> str | None:
        return written_time(self.value)

    def count(self, word: str = "") -> int:
        """Return the number that the value starts with, or the one before `word`, as in `3 desired`."""
        found = re.search(rf"(\d{{1,9}}) {word}" if word else r"^(\d{1,9})", self.value)
        return int(found[1]) if found else 0

    @property
    def rows(self) -> list[dict[str, str]]:
        """The table under it."""
        lines = [line for line in self.below if line.strip(" -")]
        return list(rows_of(lines[0], lines[1:])) if lines else []


def rows_of(header: str, lines: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield a table's rows by their headings in lower case. A line that is no row continues the last cell."""
    is_aligned = "  " in header.strip()
    headings = list(re.finditer(r"\S+(?: \S+)*" if is_aligned else r"LAST SEEN|NODE SELECTOR|\S+", header))[
        :MOST_COLUMNS
    ]
    names, starts = [heading[0].lower() for heading in headings], [heading.start() for heading in headings]
    row: dict[str, str] = {}
    more: list[str] = []
    for line in (*lines, None):
        cells = None if line is None else _cells(line, starts, is_aligned)
        if line is not None and cells is None:
            more.append(line.strip())
            continue
        if row:
            yield row | {names[-1]: "\n".join([row[names[-1]], *more]).strip()}
        row, more = dict(zip(names, cells or (), strict=False)), []


def _cells(line: str, starts: list[int], is_aligned: bool) -> list[str] | None:
    """Split a row where the headings start, which keeps an empty cell in its place, or else between its words."""
    at_gaps = all(line[start - 2 : start].isspace() or start >= len(line) for start in starts[1:])
    # A node has no namespace, and a message that goes on over several lines has nothing in any other column.
    has_start = any(line[start:][:1].strip() for start in starts[: 2 if len(starts) > 3 else 1])
    if is_aligned and at_gaps and has_start and len(line) > starts[min(1, len(starts) - 1)]:
        return [line[start:end].strip() for start, end in pairwise([*starts, len(line) + 1])]
    cells = re.split(
        r"\s{2,}" if is_aligned else r" (?!\(|ago\)|over |[\dhms]+\))", line.strip(), maxsplit=len(starts) - 1
    )
    return cells if len(cells) == len(starts) else None


def written_time(text: str) -> str | None:
    try:
        return iso(moment) if text and (moment := parse_time(text)) else None
    except InputError:
        return None


def age(text: str) -> Ago | None:
    """Read an age such as `5m12s`. kubectl writes `<invalid>` for one that clocks make negative."""
    try:
        return Ago(0.0 if text == "<invalid>" else parse_duration(text))
    except InputError:
        return None


def pruned(**fields: Any) -> dict[str, Any]:
    """Return an object without the fields that the text did not have."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}

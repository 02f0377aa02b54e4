"""What a model is shown of a result. The whole result stays in the ledger."""

from collections.abc import Iterable

from rootcall.core.evidence import Data, lines_of
from rootcall.core.records import Logs, Spans
from rootcall.core.series import SeriesTable
from rootcall.core.units import shortened
from rootcall.gateway.record_digest import logs_digest, spans_digest
from rootcall.gateway.series_digest import series_digest

PAGE_CHARACTERS = 3600  # about 900 tokens
LINE_CHARACTERS = 400


def digest(data: Data) -> str:
    if isinstance(data, SeriesTable):
        return series_digest(data)
    if isinstance(data, Logs):
        return logs_digest(data)
    if isinstance(data, Spans):
        return spans_digest(data)
    return page(lines_of(data))


def empty_digest(complete: str | None) -> str:
    if complete:
        return f"Nothing matched: there are no {complete}. The list is complete, so this can be cited."
    return "Nothing matched. That does not show that all is well."


def excerpt(line: str, wanted: str, width: int) -> str:
    """Return as much of a line as fits, with the first place where it holds `wanted`, which is in lower case."""
    found = line.lower().find(wanted)
    return shortened(line if found < width // 2 or len(line) <= width else "…" + line[found - width // 4 :], width)


def page(lines: Iterable[str], offset: int = 0, search: str | None = None, most: int | None = None) -> str:
    """Return as many lines as fit, from `offset` among those that contain `search`, and a count of the rest."""
    wanted = (search or "").lower().removesuffix("…")  # a digest shows the start of a long id
    matching = [line for line in lines if wanted in line.lower()]
    # A few long lines can have the whole page to themselves.
    width = max(LINE_CHARACTERS, PAGE_CHARACTERS // max(len(matching) - offset, 1))
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for line in matching[offset:][:most]:
        room -= min(len(line), width)
        if room < 0:
            break
        shown.append(excerpt(line, wanted, width))
    if len(shown) < len(matching):
        last = offset + len(shown)
        more = f"; evidence_read with offset={last} or search gives more" if last < len(matching) else ""
        shown.append(f"({len(shown)} of {len(matching)} lines, from line {offset}{more})")
    return "\n".join(shown)

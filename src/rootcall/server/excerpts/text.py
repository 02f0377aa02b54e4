"""A quoted line of any other evidence, among the lines around it. A line of a commit is shown in its hunk."""

from collections.abc import Iterator, Sequence

from rootcall.agent.quotes import flat, in_one_line, pieces
from rootcall.core.diffs import RELEASE_TOOL
from rootcall.core.evidence import Evidence
from rootcall.server.excerpts.rows import GAP, Lines, Quoted, Row, row

AROUND = 4
AROUND_IN_HUNK = 15
_COMMIT = ("Commit: ", "Rolled back: ")
_DIFF_STYLES = {"+": "added", "-": "removed"}


def text_excerpt(evidence: Evidence, quote: str, quoted: Quoted) -> Lines:
    """Return the lines that hold a quote. A model may have quoted the digest, and may have copied it loosely."""
    lines = list(evidence.lines()) if isinstance(evidence.data, str | list | dict) else []
    if evidence.tool == RELEASE_TOOL and (hunk := _hunk(lines, quote, quoted)):
        return hunk
    for title, text in _sources(evidence, lines):
        if marked := _holders(text, quote):
            return Lines(title, list(_around(text, marked, quote, AROUND)))
    return Lines("Quoted", [row(quote)], note="This could not be matched to one line of the evidence.")


def _sources(evidence: Evidence, lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    yield "", lines
    yield "In its digest", evidence.brief().splitlines()
    if not lines:  # a table is slow to write out, so it comes last
        yield "", list(evidence.lines())


def _holders(lines: Sequence[str], quote: str) -> range:
    """Return the first lines that hold the quote: one, or several in a row."""
    parts = [part for part in quote.splitlines() if part.strip()] or [quote]
    loose = flat(parts[0])
    at = next((at for at, line in enumerate(lines) if parts[0] in line), None)
    if at is None:
        likely = ((at, flat(line)) for at, line in enumerate(lines))
        at = next((at for at, line in likely if pieces(loose) and (loose in line or in_one_line(loose, [line]))), None)
    return range(0) if at is None else range(at, at + len(parts))


def _around(lines: Sequence[str], marked: range, quote: str, count: int, *, diff: bool = False) -> Iterator[Row]:
    shown = range(max(0, marked.start - count), min(len(lines), marked.stop + count))
    yield from [GAP] if shown.start else []
    for at in shown:
        yield row(lines[at], quote if at in marked else None, _DIFF_STYLES.get(lines[at][:1], "") if diff else "")
    yield from [GAP] if shown.stop < len(lines) else []


def _hunk(lines: Sequence[str], quote: str, quoted: Quoted) -> Lines | None:
    """Return the hunk that changed the quoted code, in the commit and the file that the fact is about."""
    commit = next((commit for commit in quoted.report.diagnosis.commits if commit.fact == quoted.fact), None)
    found: list[tuple[tuple[bool, ...], int, int, str]] = []
    revision, path, start = "", "", 0
    for at, line in enumerate(lines):
        revision = line.partition(": ")[2] if line.startswith(_COMMIT) else revision
        path = line.removeprefix("File: ") if line.startswith("File: ") else path
        start = at if line.startswith("@@ ") else start
        if start and line.startswith(("+", "-", " ")) and quote in line:
            fit = (bool(commit and commit.id == revision), bool(commit and commit.path == path), line[0] != " ")
            found.append((fit, at, start, f"{revision[:7]} · {path}"))
    if not found:
        return None
    _, at, start, title = max(found, key=lambda place: place[0])
    end = next((after for after in range(at, len(lines)) if not lines[after].startswith(("+", "-", " "))), len(lines))
    rows = _around(lines[start:end], range(at - start, at - start + 1), quote, AROUND_IN_HUNK, diff=True)
    return Lines(title, list(rows))

"""One piece of evidence: what it holds, the lines that a report cites, or a page of a search in it."""

from collections.abc import Sequence

import numpy as np

from rootcall.cases.briefs.brief import Ask, Brief, clipped, fitted, present
from rootcall.core.diagnosis import cited_facts
from rootcall.core.evidence import Evidence
from rootcall.core.report import Report
from rootcall.core.series import SeriesTable, label_text
from rootcall.core.times import clock
from rootcall.core.units import shortened
from rootcall.gateway.digest import LINE_CHARACTERS, PAGE_CHARACTERS, excerpt
from rootcall.gateway.series_comparison import Comparison
from rootcall.gateway.series_digest import NAME_CHARACTERS, course
from rootcall.gateway.series_trends import SeriesTrends

MOST_LINES = 30
MOST_CITED = 6
MOST_WARNINGS = 3


def evidence_brief(
    case: str, evidence: Evidence, report: Report | None, search: str = "", offset: int = 0, *, raw: bool = False
) -> Brief:
    """With no search and no offset, return the cited lines and the digest. With `raw`, series are their samples."""
    table = evidence.data if isinstance(evidence.data, SeriesTable) and len(evidence.data.times) > 1 else None
    table, onset = None if raw else table, report.onset if report else None
    index = list(map(label_text, table.labels)) if table else list(evidence.lines())
    where: dict[str, str | int] = {"case": case, "id": evidence.id}
    heading = f"[{evidence.id}] {clipped(evidence.call, LINE_CHARACTERS)}: {evidence.status}"
    warnings = [clipped(warning, LINE_CHARACTERS) for warning in evidence.warnings[:MOST_WARNINGS]]
    notes = [*([f"Cut: {evidence.cut}"] if evidence.cut else []), *(f"Warning: {warning}" for warning in warnings)]
    about = where | present(
        call=clipped(evidence.call, LINE_CHARACTERS), status=evidence.status, cut=evidence.cut, warnings=warnings
    )

    wanted = search.lower().removesuffix("…").strip("*")
    matching = [row for row, line in enumerate(index) if wanted in line.lower()]

    def shown(rows: Sequence[int], needles: Sequence[str], most: int) -> list[str]:
        if table:
            return series_lines(table.take(rows), onset)
        width = max(LINE_CHARACTERS, PAGE_CHARACTERS * most // MOST_LINES // max(len(rows), 1))
        return [excerpt(index[row], needle, width) for row, needle in zip(rows, needles, strict=True)]

    def summary(most: int) -> Brief:
        quoted = cited_lines(evidence, report, index, min(most // 3 + 1, MOST_CITED))
        lines = shown(list(quoted), list(quoted.values()), most // 3)
        digest = [clipped(line, LINE_CHARACTERS) for line in evidence.digest.splitlines()]
        kept = 1 if table and lines else most  # a table's other series are seldom about the cited ones
        digest[kept:] = [f"({len(digest) - kept} more lines)"] if len(digest) > kept > 1 else []
        data = about | present(cited=lines, digest=digest) | {"total": len(index)}
        # A search that every line meets, since no search at all means this summary.
        asks = [Ask("for its lines; search narrows them", "evidence_read", where | {"search": "*"})] if index else []
        return Brief(data, [heading, *(f"Cited: {line}" for line in lines), *digest, *notes], asks)

    def page(most: int) -> Brief:
        rows = matching[offset : offset + most]
        lines, last = shown(rows, [wanted] * len(rows), most), offset + len(rows)
        count = f"{len(rows)} of {len(matching)} matching lines, from line {offset}" if rows else "Nothing matched."
        following = where | present(search=search, raw=raw or None) | {"offset": last}
        asks = [Ask("for more", "evidence_read", following)] if last < len(matching) else []
        return Brief(about | {"lines": lines, "total": len(matching)}, [heading, count, *lines, *notes], asks)

    return fitted(page if search or offset or raw else summary, MOST_LINES)


def series_lines(table: SeriesTable, moment: float | None) -> list[str]:
    """Return a line for each series: what it did around the moment or, with none, whenever it moved; and its course."""
    if not len(table):
        return []
    first, last = table.times[[0, -1]]
    found = Comparison(table.times, table.values, moment) if moment and first < moment <= last else SeriesTrends(table)
    lines = []
    for row, labels in enumerate(table.labels):
        own = table.between(table.times[np.isfinite(table.values[row]).argmax()], last)
        points = f"course from {clock(own.times[0])} to {clock(last)}: {course(own, row)}"
        lines.append(f"{shortened(label_text(labels), NAME_CHARACTERS)}: {found.describe(row)}; {points}")
    return lines


def cited_lines(evidence: Evidence, report: Report | None, lines: Sequence[str], most: int) -> dict[int, str]:
    """Return the positions of the lines that a report quotes, each with its quote, the diagnosis's first."""
    of_suspects = (finding.observation for suspect in report.suspects for finding in suspect.findings) if report else ()
    facts = (*cited_facts(report.diagnosis), *of_suspects) if report else ()
    quotes = (citation.quote for fact in facts for citation in fact.citations if citation.evidence == evidence.id)
    found: dict[int, str] = {}
    for quote in list(dict.fromkeys(quotes))[:most]:
        if holders := [row for row, line in enumerate(lines) if quote in line]:
            exact = (row for row in holders if f"{lines[row]} ".startswith(f"{quote} "))
            found.setdefault(next(exact, holders[0]), quote.lower())
    return found

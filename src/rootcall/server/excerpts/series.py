"""A quoted series, charted among its siblings."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Change, Citation, Figures
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Chart, Report
from rootcall.core.series import MARK, SeriesTable, label_text
from rootcall.core.telemetry import Telemetry
from rootcall.core.units import Unit, quantity, shortened
from rootcall.render.charts import Drawing, drawing
from rootcall.server.excerpts.impact import estimated
from rootcall.server.excerpts.rows import Quoted, Tally
from rootcall.timeseries.movements import most_notable
from rootcall.triage.charts import Meaning, chart_of, figures_of, is_marker, meanings_in, row_of

POINTS = 300
HEIGHT = 190
SQUEEZED = 0.05  # of the window; trouble that takes less of it gets a second chart
CLOSER = 5  # times the trouble's length, which that chart covers
FEWEST_CLOSER = 12  # samples
MOST_SIBLINGS = 11
MOST_COMPARED = 5000  # siblings among which those that moved most are found
LATE_SAMPLES = 3  # a series with no value in this many last samples has ended
MARKER_HEIGHT = 40
_END_OF_PART = re.compile(rf', "{MARK}", ("(?:[^"\\]|\\.)*"), "", ""\)(?: or |$)')


class Summary(NamedTuple):
    title: str
    lowest: str
    highest: str
    last: str
    held: Sequence[tuple[float, float]] = ()
    """For a series that only marks when something held, each stretch in which it did."""


@frozen
class SeriesExcerpt:
    labels: str
    drawing: Drawing
    closer: Drawing | None
    """The same around the onset, if that is squeezed against the end of a long window."""
    table: Sequence[Summary]
    """The quoted series, and then the siblings that are drawn."""
    siblings: int
    query: str
    """Its own part of a query that read many measures at once."""
    tally: Tally | None = None
    kind = "series"


def series_excerpt(evidence: Evidence, quote: str, quoted: Quoted) -> SeriesExcerpt | None:
    table: SeriesTable = evidence.data
    if len(table.times) < 2 or (row := row_of(table, quote)) < 0:
        return None
    figures = figures_of(quoted.fact, Citation(evidence=evidence.id, quote=quote))
    since, until = quoted.stretch(table.times[0], table.times[-1])
    if not figures and until:
        known = meanings_in(quoted.telemetry(), evidence.id, row).get(row)
        figures = Figures(unit=known.unit if known else Unit.NONE, since=since, until=until)
    excerpt = _excerpt(evidence, row, figures, quoted.telemetry(), since or quoted.report.onset, quoted.report.changes)
    is_first = quote == next(own.quote for own in quoted.fact.citations if own.evidence == evidence.id)
    return replace(excerpt, tally=estimated(quoted.impact, evidence, quoted)) if quoted.impact and is_first else excerpt


def series_overview(
    evidence: Evidence, telemetry: Callable[[], Telemetry], report: Report | None
) -> SeriesExcerpt | None:
    """Return the series that moved most, for evidence that no fact cites."""
    table = evidence.data
    if not (isinstance(table, SeriesTable) and len(table) and len(table.times) > 1):
        return None
    row = int(most_notable(table.take(range(min(len(table), MOST_COMPARED))), 1)[0])
    return _excerpt(
        evidence, row, None, telemetry(), report.onset if report else None, report.changes if report else ()
    )


def _excerpt(
    evidence: Evidence,
    row: int,
    figures: Figures | None,
    telemetry: Telemetry,
    onset: float | None,
    changes: Sequence[Change],
) -> SeriesExcerpt:
    table, citation = evidence.data, Citation(evidence=evidence.id, quote="")
    meanings = meanings_in(telemetry, evidence.id)
    own = chart_of(table, row, citation, meanings.get(row), figures, POINTS)
    siblings = _siblings(table, row, meanings)
    compared = siblings[:MOST_COMPARED]
    shown = [compared[at] for at in most_notable(table.take(compared), MOST_SIBLINGS)] if compared else []
    others = [chart_of(table, other, citation, meanings.get(other)) for other in shown]
    since, closer = (figures and figures.since) or onset or own.start, None
    if 0 <= own.end - since < SQUEEZED * (own.end - own.start) and len(table.times) > 2 * FEWEST_CLOSER:
        near = table.take([row]).between(own.end - max(CLOSER * (own.end - since), FEWEST_CLOSER * table.step), own.end)
        closer = drawing(chart_of(near, 0, citation, meanings.get(row), figures), onset, changes)
    marker = row not in meanings and is_marker(table.values[row])
    lines = [] if marker else [chart.values for chart in others]
    return SeriesExcerpt(
        shortened(label_text(table.labels[row]), 600),
        drawing(own, onset, changes, lines, MARKER_HEIGHT if marker else HEIGHT),
        None if marker else closer,
        [
            _summary(chart, table, at, own.unit, marker=marker)
            for chart, at in zip([own, *others], [row, *shown], strict=True)
        ],
        len(siblings),
        _own_query(str(evidence.arguments.get("query", "")), table.labels[row].get(MARK)),
    )


def _own_query(query: str, mark: str | None) -> str:
    """Return the part of a batch of queries that gave its series this mark."""
    pieces = _END_OF_PART.split(query)
    parts = dict(zip(pieces[1::2], pieces[::2], strict=False))
    return parts.get(json.dumps(mark, ensure_ascii=False), "").removeprefix("label_replace(")


def _siblings(table: SeriesTable, row: int, meanings: Mapping[int, Meaning]) -> list[int]:
    """Return the other series that measure the same thing."""

    def measure(at: int) -> object:
        labels = table.labels[at]
        known = meanings.get(at)
        if known:
            return known.measure, known.unit
        return labels.get("__name__", "").rpartition("::")[2], labels.get(MARK), *labels

    if meanings and row not in meanings:  # a feed's table mixes measures, and it did not say which this is
        return []
    own = measure(row)
    return [at for at in range(len(table)) if at != row and measure(at) == own]


def _summary(chart: Chart, table: SeriesTable, row: int, unit: Unit, *, marker: bool) -> Summary:
    present = np.isfinite(table.values[row])
    if not len(values := table.values[row][present]):
        return Summary(chart.title, "—", "—", "—")
    last = quantity(values[-1], unit) if present[-LATE_SAMPLES:].any() else "none"
    runs = (list(run) for held, run in groupby(range(len(present)), present.__getitem__) if held) if marker else ()
    stretches = [(table.times[run[0]], table.times[run[-1]]) for run in runs]
    return Summary(chart.title, quantity(values.min(), unit), quantity(values.max(), unit), last, stretches)

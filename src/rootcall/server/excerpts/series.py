"""A quoted series, charted among its siblings."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Change, Citation, Figures
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Chart, Report
from rootcall.core.series import MARK, SeriesTable, label_text
from rootcall.core.telemetry import Telemetry
from rootcall.core.units import quantity, shortened
from rootcall.render.charts import Drawing, drawing
from rootcall.server.excerpts.rows import Quoted
from rootcall.timeseries.movements import most_notable
from rootcall.triage.charts import Meaning, chart_of, figures_of, meanings_in, row_of

POINTS = 300
HEIGHT = 190
SQUEEZED = 0.05  # of the window; trouble that takes less of it gets a second chart
CLOSER = 5  # times the trouble's length, which that chart covers
FEWEST_CLOSER = 12  # samples
MOST_SIBLINGS = 11
MOST_COMPARED = 5000  # siblings among which those that moved most are found


class Summary(NamedTuple):
    title: str
    lowest: str
    highest: str
    last: str


@frozen
class SeriesExcerpt:
    labels: str
    drawing: Drawing
    closer: Drawing | None
    """The same around the onset, if that is squeezed against the end of a long window."""
    table: Sequence[Summary]
    """The quoted series, and then the siblings that are drawn."""
    siblings: int
    kind = "series"


def series_excerpt(evidence: Evidence, quote: str, quoted: Quoted) -> SeriesExcerpt | None:
    table: SeriesTable = evidence.data
    if len(table.times) < 2 or (row := row_of(table, quote)) < 0:
        return None
    figures = figures_of(quoted.fact, Citation(evidence=evidence.id, quote=quote))
    return _excerpt(
        evidence, row, figures, quoted.telemetry(), quoted.time or quoted.report.onset, quoted.report.changes
    )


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
    return SeriesExcerpt(
        shortened(label_text(table.labels[row]), 600),
        drawing(own, onset, changes, [chart.values for chart in others], HEIGHT),
        closer,
        [_summary(chart, table, at, own) for chart, at in zip([own, *others], [row, *shown], strict=True)],
        len(siblings),
    )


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


def _summary(chart: Chart, table: SeriesTable, row: int, own: Chart) -> Summary:
    values = table.values[row][np.isfinite(table.values[row])]
    figures = (
        (quantity(value, own.unit) for value in (values.min(), values.max(), values[-1])) if len(values) else "———"
    )
    return Summary(chart.title, *figures)

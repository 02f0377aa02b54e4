"""Reduces the series behind each fact to what a sparkline or a small chart needs."""

from collections.abc import Iterable, Sequence

import numpy as np

from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.report import Chart
from rootcall.core.series import SeriesTable, gaps_as_none, label_text, row_means
from rootcall.core.telemetry import Metric
from rootcall.core.units import Unit, shortened
from rootcall.triage.facts import title_of
from rootcall.triage.inputs import TriageInput

POINTS = 120


def charts_for(facts: Iterable[Fact], triage_facts: Sequence[Fact], inputs: TriageInput) -> tuple[Chart, ...]:
    """Return a chart for each citation that points at one series, directly or by quoting one of triage's facts."""
    every = (*inputs.metrics, *(alert.metric for alert in inputs.alerts))
    known = {(metric.evidence, metric.row): metric for metric in every}
    charts = []
    for citation in dict.fromkeys(citation for fact in facts for citation in fact.citations):
        quoted = [cited for fact in triage_facts if citation.quote in fact.text for cited in fact.citations]
        source = quoted[0] if quoted and inputs.ledger[citation.evidence].tool == "triage" else citation
        table = inputs.ledger[source.evidence].data
        if isinstance(table, SeriesTable) and len(table.times) > 1 and (row := _row(table, source.quote)) is not None:
            # A series that only marks when something held, as an alert's does, has no shape to show.
            metric, values = known.get((source.evidence, row)), table.values[row]
            if metric or np.isfinite(values).all() or not (values[np.isfinite(values)] == 1).all():
                charts.append(_chart(table, row, citation, metric))
    return tuple(charts)


def _row(table: SeriesTable, quote: str) -> int | None:
    names = [label_text(labels) for labels in table.labels]
    if quote in names or len(table) == 1:
        return names.index(quote) if quote in names else 0
    # A digest shows only the labels that tell series apart, so take the one series that has most of them.
    matches = [
        sum(f'"{value}"' in quote or quote.startswith(f"{value}:") for value in labels.values())
        for labels in table.labels
    ]
    return matches.index(max(matches)) if matches.count(max(matches)) == 1 else None


def _chart(table: SeriesTable, row: int, citation: Citation, metric: Metric | None) -> Chart:
    parts = np.array_split(table.values[row], min(POINTS, len(table.times)))
    return Chart(
        evidence=citation.evidence,
        quote=citation.quote,
        title=title_of(metric) if metric else shortened(label_text(table.labels[row]), 100),
        unit=metric.unit if metric else Unit.NONE,
        start=table.times[0],
        end=table.times[-1],
        values=tuple(gaps_as_none(np.array([row_means(part[None, :])[0] for part in parts]))),
    )

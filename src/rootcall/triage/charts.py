"""Finds the series behind each fact, and reduces it to what a sparkline or a chart needs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Citation, Fact, Figures
from rootcall.core.report import Chart
from rootcall.core.series import MARK, Floats, SeriesTable, label_text
from rootcall.core.telemetry import Telemetry
from rootcall.core.thinning import thinned
from rootcall.core.units import Unit, shortened
from rootcall.triage.facts import title_of
from rootcall.triage.inputs import TriageInput

POINTS = 120
LEAST_SHARE = 0.1  # of a chart, which the time since its onset takes
FEWEST_SAMPLES = 40  # so that a chart still shows what is usual


class Meaning(NamedTuple):
    """What a feed said that a series is."""

    title: str
    unit: Unit
    measure: str
    """The same for its siblings, which measure the same thing of other components."""


def charts_for(facts: Iterable[Fact], triage_facts: Sequence[Fact], inputs: TriageInput) -> tuple[Chart, ...]:
    """Return a chart for each fact that cites one series, directly or by quoting one of triage's facts."""
    charts = []
    for fact in dict.fromkeys(facts):
        for citation in fact.citations:
            is_brief = inputs.ledger[citation.evidence].tool == "triage"
            quoted = quoted_fact(citation, triage_facts) if is_brief else None
            source = quoted.citations[0] if quoted else citation
            table = inputs.ledger[source.evidence].data
            if isinstance(table, SeriesTable) and len(table.times) > 1 and (row := row_of(table, source.quote)) >= 0:
                meaning = meanings_in(inputs.telemetry, source.evidence, row).get(row)
                figures = figures_of(quoted or fact, source)
                if meaning or figures or not is_marker(table.values[row]):  # a marker has no shape to show
                    charts.append(chart_of(_near(table, row, figures), 0, citation, meaning, figures))
                    break
    return tuple(dict.fromkeys(charts))


def is_marker(values: Floats) -> bool:
    """Return whether a series only marks when something held, as an alert's does."""
    present = np.isfinite(values)
    return not present.all() and bool((values[present] == 1).all())


def _near(table: SeriesTable, row: int, figures: Figures | None) -> SeriesTable:
    """Return one series, without its start if that would squeeze the trouble against the chart's edge."""
    series, end = table.take([row]), table.times[-1]
    if not (figures and figures.since) or len(table.times) <= POINTS:
        return series
    start = end - max((end - figures.since) / LEAST_SHARE, FEWEST_SAMPLES * table.step)
    near = series.between(start, end)
    return near if np.isfinite(near.values[0][near.times < figures.since]).sum() > 1 else series


def quoted_fact(citation: Citation, facts: Iterable[Fact]) -> Fact | None:
    """Return the fact of triage's that a model's citation of the brief quotes."""
    return next((fact for fact in facts if fact.citations and citation.quote.strip("-. ") in fact.text), None)


def figures_of(fact: Fact, citation: Citation) -> Figures | None:
    return fact.figures if citation == fact.citations[0] else None


def meanings_in(telemetry: Telemetry, evidence: str, row: int | None = None) -> dict[int, Meaning]:
    """Return the meaning of one row of a table, or of every row that has one."""
    found = {
        limit.row: Meaning(f"{limit.subject.name} {limit.name}", limit.unit, limit.name.partition(" (")[0])
        for limit in telemetry.thresholds
        if limit.evidence == evidence and row in (None, limit.row)
    }
    for metric in (*telemetry.metrics, *(alert.metric for alert in telemetry.alerts)):
        if row in (None, metric.row) and metric.evidence == evidence:
            part = f" ({metric.part})" if metric.part else ""
            found[metric.row] = Meaning(title_of(metric) + part, metric.unit, metric.name)
    return found


def row_of(table: SeriesTable, quote: str) -> int:
    """Return the row that a citation quotes, or -1 if it singles out none."""
    if len(table) <= 1:
        return len(table) - 1
    # Writing out every series' labels is slow in a large table, so only likely ones are.
    likely = (row for row, labels in enumerate(table.labels) if quote.startswith(labels.get("__name__", "")))
    if (exact := next((row for row in likely if label_text(table.labels[row]) == quote), None)) is not None:
        return exact
    # A digest shows only the labels that tell series apart, so take the one series that has most of them.
    matches = [
        sum(f'"{value}"' in quote or quote.startswith(f"{value}:") for value in labels.values())
        for labels in table.labels
    ]
    return matches.index(max(matches)) if matches.count(max(matches)) == 1 else -1


def chart_of(
    table: SeriesTable,
    row: int,
    citation: Citation,
    meaning: Meaning | None,
    figures: Figures | None = None,
    points: int = POINTS,
) -> Chart:
    return Chart(
        evidence=citation.evidence,
        quote=citation.quote,
        title=meaning.title if meaning else shortened(_title(table.labels[row]), 100),
        unit=figures.unit if figures else meaning.unit if meaning else Unit.NONE,
        start=table.times[0],
        end=table.times[-1],
        values=tuple(thinned(table.times.tolist(), table.values[row].tolist(), points)),
        figures=figures,
    )


def _title(labels: Mapping[str, str]) -> str:
    """Return a series' labels, led by its meaning if its mark gives one."""
    if not (meaning := labels.get(MARK, "").partition(": ")[2]):
        return label_text(labels)
    return f"{meaning} {label_text({name: value for name, value in labels.items() if name != MARK})}"

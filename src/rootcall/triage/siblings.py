"""Finds the one instance, endpoint or version of a service that got worse while its siblings did not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rootcall.core.diagnosis import Fact
from rootcall.core.series import Flags, Floats, SeriesTable, row_quantiles
from rootcall.core.telemetry import Telemetry
from rootcall.core.times import clock
from rootcall.core.units import quantity
from rootcall.timeseries.baseline import FEWEST_SAMPLES
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.facts import fact_of, figures_in, title_of
from rootcall.triage.from_series import observe_series
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind

_TROUBLE = (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.DOWN, SymptomKind.RESOURCE)
_REPLACED = ("instance", "version")  # a new one does the work of the old; a new endpoint does not


def observe_parts(inputs: TriageInput, onset: float) -> Iterator[Observation]:
    families: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row, metric in enumerate(inputs.metrics):
        if metric.part:
            families[metric.component, metric.name, metric.part.partition(" ")[0]].append(row)
    for (_, _, dimension), rows in families.items():
        yield from _odd_ones(inputs, rows, dimension, onset)


def _odd_ones(inputs: TriageInput, rows: Sequence[int], dimension: str, onset: float) -> Iterator[Observation]:
    metrics, values = [inputs.metrics[row] for row in rows], inputs.values(rows)
    new = np.isfinite(values[:, inputs.times < onset]).sum(axis=1) < 2 * FEWEST_SAMPLES
    new &= dimension in _REPLACED and not new.all()
    table = SeriesTable(inputs.times, [{}] * len(rows), _with_past(values, new))
    ledger = {**inputs.ledger, "parts": replace(inputs.ledger[metrics[0].evidence], data=table)}
    apart = tuple(
        replace(metric, evidence="parts", row=row, component=metric.part or "", part=None)
        for row, metric in enumerate(metrics)
    )
    alone = TriageInput(inputs.signal, Telemetry(metrics=apart, alerts=inputs.telemetry.alerts), ledger)
    worse = {
        seen.metric.row: seen
        for seen in observe_series(alone, onset).observations
        if seen.metric and seen.sign in _TROUBLE and seen.score >= NOTABLE
        if not (seen.sign is SymptomKind.DOWN and new.any() and not new[seen.metric.row])  # it made way for a new one
    }
    # One that was replaced before the trouble, or at its start, shows nothing about how it would have fared.
    since = min((seen.since for seen in worse.values()), default=onset)
    beside = np.isfinite(values[:, inputs.times >= min(since + HOLD_SECONDS / 2, inputs.times[-1])]).any(axis=1) | (
        dimension not in _REPLACED
    )
    well = sum(row not in worse for row in np.flatnonzero(beside))
    if len(worse) > well:
        return
    others = f"the other {dimension}" if well == 1 else f"the other {well} {dimension}s"
    for row, seen in worse.items():
        if seen.score >= CLEAR:
            metric = metrics[row]
            odd = replace(seen, component=metric.component, part=metric.part, metric=metric)
            if new[row]:
                level, usual = quantity(seen.level, metric.unit), quantity(seen.usual, metric.unit)
                text = f"{title_of(metric)} is {level} for the new {metric.part}, from {clock(seen.since)}"
                text += f", against {usual} for {others}."
                fact = Fact(text=text, citations=(inputs.cite(metric),), figures=figures_in(odd))
            else:
                fact = fact_of(odd, inputs, f" for {metric.part}, and not for {others}")
            yield replace(odd, fact=fact)


def _with_past(values: Floats, new: Flags) -> Floats:
    """Give each new series, which has no past to be judged against, the median of the older ones as its past."""
    if not new.any():
        return values
    past, not_started = row_quantiles(values[~new].T, 0.5)[0], ~np.logical_or.accumulate(np.isfinite(values), axis=1)
    return np.where(new[:, None] & not_started, past, values)

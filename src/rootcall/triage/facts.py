"""Words observations and alerts as facts that a person can check against the evidence."""

import numpy as np

from rootcall.core.diagnosis import Fact, Figures
from rootcall.core.metrics import Kind
from rootcall.core.series import SeriesTable
from rootcall.core.signal import alert_details
from rootcall.core.telemetry import AlertSeries, Metric
from rootcall.core.times import HOUR, clock, span
from rootcall.core.units import Unit, number, quantity
from rootcall.timeseries.episodes import GOING_ON
from rootcall.timeseries.movements import latest_movement, movements, swing
from rootcall.timeseries.trends import recent_trend
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import Observation

COUNTDOWN_TOLERANCE = 0.01  # a time that falls by a second in a second, give or take this, is running out
LATE_SHARE = 0.1  # of the window; a series with no value for this long is said to have appeared
NEAR_SECONDS = 600.0
DOUBLED = 0.65  # about the log of two
FURTHEST_FORECAST = 400 * 24 * HOUR


def fact_of(seen: Observation, inputs: TriageInput, remark: str = "") -> Fact:
    if seen.fact:
        return seen.fact.model_copy(update={"text": f"{seen.fact.text.rstrip('.')}{remark}."}) if remark else seen.fact
    citation = seen.citation or (seen.metric and inputs.cite(seen.metric))
    text = seen.text or (seen.metric and _change(seen.metric, seen.usual, seen.level, seen.rose or seen.since))
    return Fact(text=f"{text}{remark}.", citations=(citation,) if citation else (), figures=figures_in(seen))


def figures_in(seen: Observation) -> Figures | None:
    """Return the numbers and times that an observation's sentence gives for its series."""
    if not seen.metric or seen.citation:
        return None
    levels = {} if seen.text else {"usual": seen.usual, "level": seen.level, "since": seen.rose or seen.since}
    return Figures.model_validate({"unit": seen.metric.unit, "since": seen.since, "until": seen.until, **levels})


def title_of(metric: Metric) -> str:
    to_peer = f" to {metric.peer}" if metric.peer and metric.peer not in metric.name else ""
    # An alert's series that is about nothing in particular goes by the alert's name, which need not be said twice.
    is_alerts_own = metric.name.endswith(f"({metric.component})") or metric.name == f"{metric.component} value"
    return metric.name if is_alerts_own else f"{metric.component} {metric.name}{to_peer}"


def _change(metric: Metric, usual: float, level: float, since: float) -> str:
    old, new = quantity(usual, metric.unit), quantity(level, metric.unit)
    return f"{title_of(metric)} went from {old} to {new} at {clock(since)}"


def other_movements(inputs: TriageInput, onset: float) -> list[Fact]:
    """Return facts about unclassified series that took a lasting step near the onset, the anchor's first."""
    watched = {alert.metric for alert in inputs.alerts}
    rows = [
        row for kind in (Kind.OTHER, Kind.NETWORK) for row in inputs.rows[kind] if inputs.metrics[row] not in watched
    ]
    if not rows:
        return []
    moved = movements(SeriesTable(inputs.times, [{}] * len(rows), inputs.values(rows)))
    near = moved.lasting & (moved.size >= DOUBLED) & (np.abs(inputs.times[moved.at] - onset) <= NEAR_SECONDS)
    order = sorted(
        np.flatnonzero(near), key=lambda at: (inputs.metrics[rows[at]].component != inputs.alerting, -moved.size[at])
    )
    metrics = [(inputs.metrics[rows[at]], at) for at in order[:2]]
    return [
        Fact(
            text=f"{_change(metric, moved.usual[at], moved.reached[at], inputs.times[moved.at[at]])}.",
            citations=(inputs.cite(metric),),
            figures=Figures(
                unit=metric.unit, usual=moved.usual[at], level=moved.reached[at], since=inputs.times[moved.at[at]]
            ),
        )
        for metric, at in metrics
    ]


def alert_fact(alert: AlertSeries, inputs: TriageInput) -> Fact | None:
    """Describe an alert: its subject, its value, since when it has fired, and its trend."""
    metric = alert.metric
    table = inputs.table(metric.evidence).take([metric.row])
    present = np.flatnonzero(np.isfinite(table.values[0]))
    if not len(present):
        return None
    value, unit = float(table.values[0, present[-1]]), metric.unit
    where = alert_details(table.labels[0], metric.component) if alert.comparison else ""
    parts = [f"{title_of(metric)}{where} is {quantity(value, unit)}"]
    if alert.threshold is not None:
        parts[0] += f" (the rule: {alert.comparison} {quantity(alert.threshold, unit)})"
    if alert.holds:
        since = f"since {clock(alert.since)}" if alert.since else f"since before {clock(table.times[present[0]])}"
        parts.append(f"firing {since}")
    elif alert.holds is False:
        parts.append("its condition is no longer met")
    trend, quoted = _trend(table, value, unit, alert.limit)
    known = {"unit": unit, "latest": value, "since": alert.since, "threshold": alert.threshold, "limit": alert.limit}
    quoted = {"level": quoted["level"]} if alert.since and "level" in quoted else quoted  # it fires, so has not ended
    figures = Figures.model_validate(quoted | {name: value for name, value in known.items() if value is not None})
    return Fact(text="; ".join([*parts, trend]) + ".", citations=(inputs.cite(metric),), figures=figures)


def _trend(table: SeriesTable, value: float, unit: Unit, limit: float | None) -> tuple[str, dict[str, float]]:
    """Return how a series came to its value, and the figures that the words give."""
    times, values = table.times, table.values[0]
    if slope := recent_trend(times, values):
        return _pace(slope, value, unit, limit), {}
    if (first := int(np.isfinite(values).argmax())) > LATE_SHARE * len(times):
        return f"it has had a value only since {clock(times[first])}", {}
    moved = latest_movement(table) or movements(table)
    if not moved.size[0]:
        if limits := swing(values):
            return f"it varies between {quantity(limits[0], unit)} and {quantity(limits[1], unit)}", {}
        return "it is steady", {}
    since, reached = times[moved.at[0]], quantity(moved.reached[0], unit)
    usual, going_on = moved.usual[0], moved.until[0] == GOING_ON
    if going_on and quantity(usual, unit) != quantity(value, unit):
        return f"it was {quantity(usual, unit)} until {clock(since)}", {"usual": usual, "since": since}
    quoted = {"level": moved.reached[0], "since": since}
    if going_on:  # it is back, but not for long enough to say that it has ended
        return f"it went to {reached} at {clock(since)}, and has only just come back", quoted
    if not moved.lasting[0]:
        return f"it briefly reached {reached} at {clock(since)}", quoted
    until = times[moved.until[0]]
    return f"it was {reached} from {clock(since)} to {clock(until)}", quoted | {"until": until}


def _pace(slope: float, value: float, unit: Unit, limit: float | None) -> str:
    if unit is Unit.SECONDS and abs(slope + 1) < COUNTDOWN_TOLERANCE:
        return f"it runs out in {span(value)}" if value > 0 else f"it ran out {span(value)} ago"
    points = {Unit.RATIO: 100, Unit.PERCENT: 1}.get(unit)
    pace = f"{number(abs(slope) * HOUR * points)} points" if points else quantity(abs(slope) * HOUR, unit)
    text = f"it is {'rising' if slope > 0 else 'falling'} by {pace} an hour"
    if limit is not None and 0 < (left := (limit - value) / slope) < FURTHEST_FORECAST:
        text += f", which reaches {quantity(limit, unit)} in {span(left)}"
    return text

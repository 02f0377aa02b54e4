"""Series and alarms from vendors that are not Prometheus, in the shapes that triage takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from rootcall.core.diagnosis import Citation, Fact, Finding, Role, Severity
from rootcall.core.frozen import frozen
from rootcall.core.series import SeriesTable
from rootcall.core.signal import Subject
from rootcall.core.telemetry import AlertSeries, Metric, Telemetry
from rootcall.core.times import LATEST, Window, clock, parse_time
from rootcall.plugin.feed import Scope
from rootcall.plugin.tool import Result
from rootcall.sdk.feeds.paging import Batch
from rootcall.timeseries.movements import most_notable

__all__ = ["Alarm", "Series", "alarm_telemetry", "relevant_alarms", "series_result"]

MOST_TIMES = 3000
MOST_ALARMS = 10  # whose series are read for one case

Series: TypeAlias = tuple[Mapping[str, str], Sequence[tuple[float, float]]]
"""Labels, and pairs of a time and a value."""


def series_result(found: Batch[Series], window: Window, most: int, link: str | None) -> Result:
    """Return series as a tool's result, aligned on all their sample times. An invalid time raises `ValueError`."""
    times = np.unique([time for _, points in found.items for time, _ in points])[-MOST_TIMES:]
    if len(times) and not 0 <= times[0] <= times[-1] <= LATEST:
        raise ValueError("not a time")
    series = [item for item in found.items if item[1]]
    values = np.full((len(series), len(times)), np.nan)
    for row, (_, points) in enumerate(series):
        stamps, levels = np.array(points, float).T
        values[row, np.searchsorted(times, stamps[stamps >= times[0]])] = levels[stamps >= times[0]]
    values[~(np.abs(values) < 1e100)] = np.nan
    table, gaps = SeriesTable(times, [labels for labels, _ in series], values), found.gaps
    if len(table) > most:
        gaps += (f"{len(table)} series matched; the {most} that changed most were kept (max_series)",)
        table = table.take(most_notable(table, most))
    elif found.more:
        gaps += (f"over {most} series matched, and the rest were not read (max_series)",)
    return Result(table, window, warnings=gaps, link=link, echoes=())


@frozen
class Alarm:
    """A monitor or an alarm, as the vendor has judged it."""

    name: str
    component: str
    since: float
    """When it went off."""
    evidence: str
    metric: Metric | None = None
    comparison: str | None = None
    threshold: float | None = None


def _is_about(scope: Scope, name: str) -> bool:
    """Return whether an alarm is the one that raised the signal."""
    signal = scope.signal
    return name == signal.labels.get("alertname") or (len(name) > 5 and name.lower() in signal.title.lower())


def relevant_alarms(scope: Scope, firing: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Choose the alarms that bear on a case: the signal's own, then those that began in the window.

    Each needs a `name` and a `since`. One that has been firing for days says nothing about this hour.
    """
    own, recent = [], []
    for alarm in firing:
        if _is_about(scope, alarm["name"]):
            own.append(alarm)
        elif scope.window.start <= parse_time(alarm["since"]) <= scope.window.end:
            recent.append(alarm)
    return [*own, *recent][:MOST_ALARMS]


def alarm_telemetry(scope: Scope, alarms: Sequence[Alarm], known: Telemetry) -> Telemetry:
    """Add the signal's own alarm to `known` as its alert, and the others as symptoms."""
    alerts, findings = [], []
    for alarm in alarms:
        if alarm.metric and _is_about(scope, alarm.name):
            since = alarm.since if scope.window.start <= alarm.since <= scope.window.end else None
            alerts.append(AlertSeries(alarm.metric, True, since, alarm.comparison, alarm.threshold))
            continue
        fact = Fact(
            text=f"“{alarm.name}” went off for {alarm.component} at {clock(alarm.since)}.",
            citations=(Citation(evidence=alarm.evidence, quote=alarm.name.partition('"')[0] or "name"),),
        )
        subject = Subject(kind="Service", name=alarm.component)
        findings.append(
            Finding(subject=subject, severity=Severity.WARNING, role=Role.SYMPTOM, observation=fact, since=alarm.since)
        )
    covered = {(metric.component, metric.kind) for metric in known.metrics}
    extra = [
        alarm.metric for alarm in alarms if alarm.metric and (alarm.metric.component, alarm.metric.kind) not in covered
    ]
    return replace(known, metrics=(*known.metrics, *extra), alerts=tuple(alerts), findings=tuple(findings))

"""Whether the symptoms that opened a case have gone, judged by reading the same feeds again."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TypeAlias

import numpy as np

from rootcall.core.diagnosis import Finding
from rootcall.core.entities import same_entity
from rootcall.core.evidence import Status
from rootcall.core.metrics import Kind
from rootcall.core.report import Report
from rootcall.core.series import Floats, median
from rootcall.core.units import Unit, quantity
from rootcall.plugin import Sample
from rootcall.remedy.disposition import findings_on
from rootcall.timeseries.baseline import Baseline
from rootcall.timeseries.collapse import COLLAPSED, total_of
from rootcall.timeseries.levels import levels, split_at
from rootcall.triage.findings import is_decisive
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import may_hold_faults

LATEST_POINTS = 2  # the newest point may fall before a scrape lands
WORSENED = 1.5  # times its earlier level, for a metric to count as a symptom
_OF_REQUESTS = (Kind.ERRORS, Kind.ERROR_COUNT, Kind.LATENCY)

SeriesByMetric: TypeAlias = dict[tuple[str, str, Unit], Floats]
"""Samples by component, metric and unit."""


def symptoms(before: TriageInput, after: TriageInput, report: Report) -> Sample | None:
    """Judge whether the case's symptoms have gone. Return None if it has none that can be read again."""
    readings = [*_findings(before, after, report), *_thresholds(before, after, report), *_alerts(before, after)]
    watched = {name for name in (before.alerting, report.diagnosis.component) if name}
    onset = report.onset or report.signal.start or report.signal.time
    risen = [] if any(alert.holds for alert in before.telemetry.alerts) else [*_levels(before, after, watched, onset)]
    if risen or any(alert.metric.kind in _OF_REQUESTS for alert in before.telemetry.alerts):
        readings += [*risen, *_traffic(before, after, watched, onset)]
    return together(readings) if readings else None


def together(samples: Collection[Sample]) -> Sample:
    """Combine samples into the worst of them, with the text of each that is equally bad."""
    good = next(value for value in (False, None, True) if any(sample.good is value for sample in samples))
    return Sample(good, " ".join(dict.fromkeys(sample.text for sample in samples if sample.good is good)))


def _findings(before: TriageInput, after: TriageInput, report: Report) -> Iterator[Sample]:
    """Judge the findings of the blamed component and, since a model may have blamed another, of triage's first."""
    checked = [[node.subject for node in inputs.map.nodes.values() if node.checked] for inputs in (before, after)]
    suspects = [suspect.component for suspect in report.suspects[:1]]
    first = [
        finding.subject for finding in before.telemetry.findings if before.map.key_of(finding.subject) in suspects
    ][:1]
    for subject in (*report.diagnosis.subjects[:1], *first):
        was, still = (
            [finding for finding in findings_on(subject, inputs.telemetry.findings) if is_decisive(finding)]
            for inputs in (before, after)
        )
        # A plugin's check that finds nothing names no subject, so all that shows is that its read was made.
        silent = checked[0] and not checked[1] and not all(_was_read_again(finding, before, after) for finding in was)
        unchecked = after.telemetry.partial or silent
        if still:
            yield Sample(False, still[0].observation.text)
        elif was and unchecked and not any(same_entity(subject, other) for other in checked[1]):
            yield Sample(None, f"{subject.name} could not be checked again. {_first_blind_spot(after)}")
        elif was:
            yield Sample(True, f"Checks find no fault in {subject.name}.")


def _was_read_again(finding: Finding, before: TriageInput, after: TriageInput) -> bool:
    again = {evidence.call for evidence in after.ledger.values() if evidence.status is Status.OK}
    return any(before.ledger[citation.evidence].call in again for citation in finding.observation.citations)


def _thresholds(before: TriageInput, after: TriageInput, report: Report) -> Iterator[Sample]:
    """Judge whether the series that showed the diagnosed condition are back within their thresholds.

    The lack of a finding is not enough: a lasting fault becomes the usual level, and a series that has stopped crosses
    no threshold."""
    diagnosis = report.diagnosis
    for crossed in before.telemetry.thresholds:
        blamed = before.map.key_of(crossed.subject) == diagnosis.component or crossed.subject in diagnosis.subjects[:1]
        if not (blamed and crossed.cause and crossed.cause == diagnosis.cause):
            continue
        latest = {
            threshold.name: values[np.isfinite(values)]
            for threshold in after.telemetry.thresholds
            if same_entity(threshold.subject, crossed.subject)
            and np.isfinite(values := after.table(threshold.evidence).values[threshold.row][-LATEST_POINTS:]).any()
        }
        what = f"On {crossed.subject.name}, {crossed.name}"
        if crossed.name in latest:
            level = float(latest[crossed.name][-1])
            past = level < crossed.level if crossed.below else level > crossed.level
            where = "still past" if past else "back within"
            now, threshold = (quantity(number, crossed.unit) for number in (level, crossed.level))
            yield Sample(not past, f"{what} is {now}, {where} its threshold of {threshold}.")
        elif latest and not after.telemetry.partial:  # many queries match only while something is wrong
            yield Sample(True, f"{what} no longer shows, while its other signals are still read.")
        else:
            yield Sample(None, f"{what} has no fresh samples. {_first_blind_spot(after)}".strip())


def _alerts(before: TriageInput, after: TriageInput) -> Iterator[Sample]:
    if not before.telemetry.alerts:
        return
    title, alerts = before.signal.title, after.telemetry.alerts
    if any(alert.holds for alert in alerts):
        yield Sample(False, f"The condition of the alert {title} is still met.")
    elif not alerts or any(alert.holds is None for alert in alerts):
        yield Sample(None, f"The condition of the alert {title} could not be checked. {_first_blind_spot(after)}")
    else:
        yield Sample(True, f"The condition of the alert {title} is no longer met.")


def _levels(before: TriageInput, after: TriageInput, watched: Collection[str], onset: float) -> Iterator[Sample]:
    """Judge whether errors and latency that rose have come back down. This is for cases with no alert rule."""
    now = _series_of(after, watched, _OF_REQUESTS)
    for key, values in _series_of(before, watched, _OF_REQUESTS).items():
        (component, name, unit), latest = key, _typical(now.get(key, np.empty(0))[-LATEST_POINTS:])
        baseline, usual, typical, held = _compared(before, values, onset)
        # A level that lasted for less than half of the time must stand out from the series' noise.
        bad = held if baseline.exceeded_by(held)[0] else typical
        if not bad > WORSENED * usual:
            continue
        if np.isnan(latest):
            yield Sample(None, f"{component}'s {name} has no fresh samples.")
        else:
            levels_text = f"{quantity(latest, unit)}; it was {quantity(usual, unit)}, and then {quantity(bad, unit)}"
            yield Sample(bool(latest <= baseline.back_at(bad)[0]), f"{component}'s {name} is {levels_text}.")


def _traffic(before: TriageInput, after: TriageInput, watched: Collection[str], onset: float) -> Iterator[Sample]:
    """Judge whether requests still arrive. Errors that fell because traffic stopped are not a recovery."""
    earlier, now = (_series_of(inputs, watched, (Kind.TRAFFIC,)) for inputs in (before, after))
    for key, values in earlier.items():
        component, _, unit = key
        usual = _compared(before, values, onset)[1]
        usual = _typical(values) if np.isnan(usual) else usual
        latest = float(np.nan_to_num(_typical(now.get(key, np.empty(0))[-LATEST_POINTS:])))
        if not usual > 0:
            continue
        levels_text = f"{quantity(latest, unit)}, against {quantity(usual, unit)} before the trouble"
        if key not in now and after.telemetry.partial:
            yield Sample(None, f"{component}'s traffic could not be read. {_first_blind_spot(after)}")
        elif latest < COLLAPSED * usual:
            yield Sample(False, f"{component}'s traffic has vanished: it is {levels_text}.")
        else:
            yield Sample(True, f"{component}'s traffic is {levels_text}.")
    series = (after.table(alert.metric.evidence).values[alert.metric.row] for alert in after.telemetry.alerts)
    silent = [np.isnan(values[-LATEST_POINTS:]).all() for values in series]
    if not earlier and silent and all(silent):
        yield Sample(None, "The alert's series has stopped, and no metric shows that requests still arrive.")


def _series_of(inputs: TriageInput, components: Collection[str], kinds: Collection[Kind]) -> SeriesByMetric:
    """Return the components' series. Traffic is summed; for other kinds the worst series counts."""
    rows = defaultdict(list)
    for row, metric in enumerate(inputs.metrics):
        if metric.component in components and metric.kind in kinds and not metric.peer:
            rows[metric.component, metric.name, metric.unit].append(row)
    if Kind.TRAFFIC not in kinds:
        return {key: np.fmax.reduce(inputs.values(own)) for key, own in rows.items()}
    return {key: total_of(inputs.values(own)) for key, own in rows.items()}


def _compared(inputs: TriageInput, values: Floats, onset: float) -> tuple[Baseline, float, float, float]:
    """Return a series' baseline and its usual, typical and worst levels, as triage saw them."""
    split = split_at(inputs.times, inputs.step, onset)
    found = levels(values[None, :], inputs.times, split, troubled=may_hold_faults(inputs))
    return Baseline(found.usual, found.upper), float(found.usual[0]), float(found.typical[0]), float(found.level[0])


def _typical(values: Floats) -> float:
    present = values[np.isfinite(values)]
    return median(present)


def _first_blind_spot(inputs: TriageInput) -> str:
    return next(iter(inputs.telemetry.blind_spots), "")

"""What can still be said when the files hold too little for triage to find a cause: where to look first."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from rootcall.packs.bundle.reading import Bundle
from rootcall.plugin import Citation, Evidence, Fact, Finding, Metric, Role, Severity, Subject
from rootcall.sdk.logs import QUOTE_CHARACTERS, Level, Record, records_of
from rootcall.sdk.metrics import Floats, label_text
from rootcall.sdk.text import plural, quantity, shortened
from rootcall.sdk.times import clock
from rootcall.sdk.timeseries import GOING_ON, movements

FAILING_SHARE = 0.05  # of requests or of log records; few services live with more
FLOOD_SHARE = 0.3  # of the last requests or log records, if that is new
STANDING_FLOOD_SHARE = 0.6  # of them, whatever came before
SLOW_SECONDS = 2.0
STEADY_RATIO = 2.0  # between the levels at the two ends; triage itself sees a larger change
ENDS = 5  # the first and the last fifth of the data stand for its start and its end
FEWEST = 5  # records or samples that are more than an accident
NO_EARLIER = "nothing earlier shows whether that is usual"
LEAST_SIZE = math.log(1.5)
GRADUAL_SHARE = 0.2  # of the whole move, which no one step of a gradual one reaches
MOST_LATER = 10  # lines; a program that logs more than this after an error has outlived it


def moved_series(evidence: Evidence, metrics: Sequence[Metric], bundle: Bundle) -> tuple[Finding, ...]:
    """Return the largest lasting move among the bundle's unexplained series, if any is large."""
    assert bundle.metrics is not None
    chosen = [own for own in metrics if bundle.metrics.labels[own.row]["__name__"] in bundle.unexplained]
    table = evidence.data.take([metric.row for metric in chosen])
    moved = movements(table)
    sizes = np.where(moved.lasting & (moved.until == GOING_ON), moved.size, 0.0)
    if sizes[best := int(np.argmax(sizes))] < LEAST_SIZE:
        return ()
    metric, present = chosen[best], np.isfinite(table.values[best])
    times, values = table.times[present], table.values[best][present]
    if _is_gradual(values):
        first, last = (f"{quantity(float(values[at]), metric.unit)} at {clock(times[at])}" for at in (0, -1))
        since, change = None, f"from {first} to {last}"
    else:
        since = float(table.times[moved.at[best]])
        usual, reached = (quantity(float(levels[best]), metric.unit) for levels in (moved.usual, moved.reached))
        change = f"from {usual} to {reached} at {clock(since)}"
    fact = of_series(evidence, metric, f"went {change}, though nothing says that this is bad")
    return (lead(metric.component, fact, since, "unknown"),)


def _is_gradual(values: Floats) -> bool:
    """Return whether a series moved in many small steps, so that no one time can be given for the move."""
    return bool(np.abs(np.diff(values)).max() < GRADUAL_SHARE * abs(values[-1] - values[0]))


def last_error(evidence: Evidence) -> tuple[Finding, ...]:
    """Return the last error of a short log, such as that of a container that dies as it starts."""
    records = records_of(evidence.data.rows, evidence.id)
    if not (errors := [at for at, record in enumerate(records) if record.level >= Level.ERROR]):
        return ()
    last, later = records[errors[-1]], len(records) - 1 - errors[-1]
    if later > MOST_LATER:
        return ()
    ending = f", and then {plural(later, 'more line')}." if later else " as its last line."
    text = f"{last.service} logged “{shortened(last.text, QUOTE_CHARACTERS)}”{ending}"
    return (lead(last.service, of_record(evidence, last, text), records[errors[0]].time),)


def is_flood(first: float, last: float) -> bool:
    """Return whether a share of refusals or warnings is too large at the end, given the share at the start."""
    return last >= min(max(FLOOD_SHARE, STEADY_RATIO * first), STANDING_FLOOD_SHARE)


def is_steady(first: Sequence[bool], last: Sequence[bool]) -> bool:
    """Return whether a telling share is set at both ends. Counts vary more than levels do, so they get more room."""
    low, high = sorted((fmean(first), fmean(last)))
    return (low + high) / 2 >= FAILING_SHARE and high <= STEADY_RATIO**2 * low


def of_series(evidence: Evidence, metric: Metric, said: str) -> Fact:
    citation = Citation(evidence=evidence.id, quote=label_text(evidence.data.labels[metric.row]))
    return Fact(text=f"{metric.component} {metric.name} {said}.", citations=(citation,))


def of_record(evidence: Evidence, record: Record, text: str) -> Fact:
    return Fact(text=text, citations=(Citation(evidence=evidence.id, quote=record.quote()),))


def lead(component: str, fact: Fact, since: float | None, cause: str | None = None) -> Finding:
    subject = Subject(kind="Service", name=component)
    return Finding(
        subject=subject, severity=Severity.WARNING, role=Role.SYMPTOM, observation=fact, since=since, cause=cause
    )

"""Observations from the numbers in logs: those that got worse, and calls that have always taken seconds."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from rootcall.core.diagnosis import Fact, Role
from rootcall.core.regex import regex
from rootcall.core.series import SeriesTable
from rootcall.core.times import clock
from rootcall.core.units import Unit, quantity, shortened
from rootcall.logs import Record
from rootcall.logs.numbers import Gauge, Measure
from rootcall.logs.survey import Series, Survey, time_of
from rootcall.timeseries.movements import movements
from rootcall.triage.log_errors import QUOTED, STANDING_SCORE, Asked, cite
from rootcall.triage.observations import CLEAR, NOTABLE, Blamed, Observation, SymptomKind, squashed
from rootcall.triage.shares import FIRM_SAMPLES

MOST_POINTS = 60  # each stands for a run of readings
FIRM_RATIO = 3.0  # how much worse a level must be to raise an alarm alone
FIRM_SECONDS = 0.25  # and how much longer a duration; nobody is paged for less
SLOW_SECONDS = 2.0  # a call that always takes this long answers "why is it slow?"
NEARLY_ALL = 0.8  # of the longest duration; a step that takes this much is where the time goes
OUTER_WEIGHT = 0.4  # for a service whose added time another's accounts for
FULL_PERCENT = 90.0
HIT_RATE_FLOOR = 0.05  # of the usual rate, whatever its scale
CLEAR_RATIO = 2.0  # a level that is this much worse scores a half
NANOSECONDS_FROM = 1e5  # no usual request takes this many milliseconds
BUSY_PERCENT = 60.0  # a share of a resource that is under this explains nothing
# A quantile of the later readings, the one of the earlier that it must pass, and the readings that it takes. The second
# finds a slow minority, such as one endpoint's requests.
_QUANTILES = ((0.5, 0.75, FIRM_SAMPLES), (0.9, 0.98, 50))
# A change is measured from at least these, so that a rise from next to nothing is no large one.
_FLOORS = {Unit.SECONDS: 0.02, Unit.BYTES: 2.0**24, Unit.PERCENT: 5.0, Unit.NONE: 5.0}
_CAUSES = {
    Measure.MEMORY: "memory_pressure",
    Measure.DISK: "disk_pressure",
    Measure.CPU: "cpu_saturation",
    Measure.POOL: "pool_exhausted",
}
_ABOUT_SPEED = regex(r"(?i)slow|latenc|perform|sluggish|takes? (?:so |too )?long|response time")


def observe_numbers(
    survey: Survey, asked: Asked, timed: Collection[str], troubled: Collection[str]
) -> list[Observation]:
    """Return the logged measurements that got worse.

    Durations are skipped for `timed` services, whose latency series or spans say more. A rise in a resource is firm
    only if it fills the resource, or if the service is `troubled` or has slowed.
    """
    best: dict[tuple[str, Measure, str | None], Observation] = {}
    for series in survey.series:
        if series.gauge.measure is Measure.DURATION and series.service in timed:
            continue
        key = (series.service, series.gauge.measure, series.peer)
        if (seen := _worsened(series, asked)) and (key not in best or _rank(seen) > _rank(best[key])):
            best[key] = seen
    hurt = {*troubled, *(seen.component for seen in best.values() if seen.firm and seen.cause == "delay")}
    slowed = [seen for seen in best.values() if seen.firm and seen.sign is SymptomKind.FLOW]
    found = []
    for seen in best.values():
        if seen.cause == "memory_pressure" and seen.component in hurt:
            found.append(replace(seen, firm=True))
        elif seen in slowed and any(_contains(seen, other) for other in slowed):
            found.append(replace(seen, score=seen.score * OUTER_WEIGHT))
        else:
            found.append(seen)
    return found


def _contains(outer: Observation, inner: Observation) -> bool:
    """Return whether one duration may well include the other: it was always longer, and gained no more time."""
    gained = inner.level - inner.usual >= NEARLY_ALL * (outer.level - outer.usual)
    return gained and outer.usual > inner.usual / NEARLY_ALL


def _rank(seen: Observation) -> tuple[bool, float]:
    return seen.firm, seen.score


def step_of(series: Series) -> int | None:
    """Return the reading from which a series has a new, lasting level."""
    if len(series.readings) < 2 * FIRM_SAMPLES:
        return None
    run = len(series.readings) // MOST_POINTS + 1
    values = [value for _, value in series.readings]
    typical = fmean if series.gauge.measure is Measure.DURATION else median  # a mean shows a slow minority
    points = np.array([typical(values[at : at + run]) for at in range(0, len(values), run)])
    moved = movements(SeriesTable(np.arange(len(points), dtype=float), [{}], points[None, :]))
    if not (moved.lasting[0] and moved.size[0] > 0):
        return None
    # The point at which it moved, or the one before, may stand for readings of both levels.
    step, usual, reached = int(moved.at[0]) * run, float(moved.usual[0]), float(moved.reached[0])
    is_new = [abs(value - reached) < abs(value - usual) for value in values[: step + run]]
    step = next((at for at in range(step, len(is_new)) if is_new[at]), step)
    return next((at for at in range(step, max(step - run, 0), -1) if not is_new[at - 1]), step)


def _worsened(series: Series, asked: Asked) -> Observation | None:
    readings = series.readings
    if asked.dated:
        return worse_from(series, bisect_left(readings, asked.onset, key=lambda pair: time_of(pair[0])))
    split = step_of(series)
    return None if split is None else worse_from(series, split)


def worse_from(series: Series, split: int) -> Observation | None:
    """Return an observation if the readings from index `split` on are clearly worse than those before it."""
    tried = _QUANTILES if series.gauge.measure is Measure.DURATION else _QUANTILES[:1]
    fewer = min(split, len(series.readings) - split)
    found = (_worse_at(series, split, share, usual_share) for share, usual_share, least in tried if fewer >= least)
    return max(filter(None, found), key=lambda seen: seen.firm, default=None)


def _quantile(readings: Sequence[tuple[Record, float]], share: float) -> float:
    return sorted(value for _, value in readings)[int(share * len(readings))]


def _per_second(gauge: Gauge, usual: float) -> float:
    """Return how many of a duration's units make a second. With no unit given, its usual size suggests one."""
    return 1.0 if gauge.unit is Unit.SECONDS or usual < 1 else 1e3 if usual < NANOSECONDS_FROM else 1e9


def _worse_at(series: Series, split: int, share: float, usual_share: float) -> Observation | None:
    gauge, readings = series.gauge, series.readings
    before, after = readings[:split], readings[split:]
    usual, level = _quantile(before, share), _quantile(after, share)
    slow = gauge.measure is Measure.DURATION
    if gauge.measure is Measure.HIT_RATE:
        floor = HIT_RATE_FLOOR * usual or 1.0
        ratio = (_quantile(before, 1 - usual_share) + floor) / (level + floor)
    else:
        floor = _FLOORS[Unit.SECONDS] * _per_second(gauge, usual) if slow else _FLOORS[gauge.unit]
        ratio = (level + floor) / (_quantile(before, usual_share) + floor)
    latest = _quantile(after[-max(FIRM_SAMPLES, round(FIRM_SAMPLES / (1 - share)) - FIRM_SAMPLES) :], share)
    full = gauge.unit is Unit.PERCENT and gauge.measure in _CAUSES and usual < FULL_PERCENT <= latest
    score = max(float(squashed(math.log(ratio, CLEAR_RATIO))), STANDING_SCORE if full else 0.0)
    idle = gauge.unit is Unit.PERCENT and gauge.measure in _CAUSES and latest < BUSY_PERCENT
    if score < CLEAR or idle:
        return None

    noticeable = not slow or level - usual >= FIRM_SECONDS * _per_second(gauge, usual)
    recovered = abs(latest - usual) < abs(level - usual) / FIRM_RATIO
    record = min(readings[split:], key=lambda pair: abs(pair[1] - level))[0]
    since = time_of(readings[split][0])
    condition = gauge.measure in _CAUSES or series.peer is not None
    old, new, last = (quantity(value, gauge.unit) for value in (usual, level, latest))
    compared = "medians" if share == _QUANTILES[0][0] else f"p{share * 100:.0f}"
    trend = f", and ends at {last}" if abs(latest - level) > abs(level - usual) / FIRM_RATIO else ""
    return Observation(
        series.service,
        SymptomKind.LOGGED if condition else SymptomKind.FLOW,
        score if noticeable else NOTABLE,
        since,
        added=len(after),
        usual=usual,
        level=level,
        text=f"In {series.service}'s log, “{gauge.name}” went from {old} to {new} at {clock(since)} ({compared} of "
        f"{len(before)} and {len(after)}){trend}, as in “{shortened(record.text, QUOTED)}”",
        citation=cite(record),
        firm=not recovered and (full or (slow and noticeable and ratio >= FIRM_RATIO)),
        role=Role.CONDITION if condition else Role.SYMPTOM,
        cause="delay" if slow else _CAUSES.get(gauge.measure),
        blames=Blamed(series.peer) if series.peer else None,
    )


def observe_slow_steps(survey: Survey, asked: Asked, question: str) -> Iterator[Observation]:
    """For a service that is said to be slow, return the innermost step that always takes seconds."""
    if asked.dated or not _ABOUT_SPEED.search(question):
        return
    for service in asked.about:
        slow = [
            (typical, series)
            for series in survey.series
            if series.service == service and series.gauge[1:] == (Measure.DURATION, Unit.SECONDS)
            if len(series.readings) >= FIRM_SAMPLES
            and (typical := median(value for _, value in series.readings)) >= SLOW_SECONDS
        ]
        longest = max((typical for typical, _ in slow), default=0.0)
        # An inner step ends first, and takes a little less than what contains it.
        inner = [(typical, series) for typical, series in slow if typical >= NEARLY_ALL * longest]
        if inner:
            yield _slow_step(survey, *min(inner, key=lambda pair: (pair[0], time_of(pair[1].readings[0][0]))))


def _slow_step(survey: Survey, typical: float, series: Series) -> Observation:
    record, every = series.readings[0][0], survey.by_service[series.service]
    earlier = every[: every.index(record)][-1:]
    return Observation(
        series.service,
        SymptomKind.LOGGED,
        STANDING_SCORE,
        time_of(record),
        added=len(series.readings),
        text=f"{series.service} spends {quantity(typical, Unit.SECONDS)} (the median of {len(series.readings)}) on one "
        f"step, as in “{shortened(record.text, QUOTED)}”",
        citation=cite(record),
        role=Role.CONDITION,
        cause="delay",
        standing=True,
        blames=Blamed(series.peer) if series.peer else None,
        context=tuple(
            Fact(text=f"The line before it is “{shortened(line.text, QUOTED)}”.", citations=(cite(line),))
            for line in earlier
        ),
    )

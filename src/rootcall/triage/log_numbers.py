"""Observations from the numbers in logs: those that got worse, and calls that have always taken seconds."""

import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import replace
from statistics import median

import numpy as np

from rootcall.core.diagnosis import Fact, Role
from rootcall.core.series import SeriesTable
from rootcall.core.times import clock
from rootcall.core.units import Unit, quantity, shortened
from rootcall.logs.numbers import Measure
from rootcall.logs.survey import Series, Survey, time_of
from rootcall.timeseries.movements import movements
from rootcall.triage.log_errors import QUOTED, STANDING_SCORE, Asked, cite
from rootcall.triage.observations import CLEAR, NOTABLE, Blamed, Observation, Sign, squashed
from rootcall.triage.shares import FIRM_SAMPLES

MOST_POINTS = 60  # each is the median of a run of readings
FIRM_RATIO = 3.0  # how much worse a level must be to raise an alarm alone
FIRM_SECONDS = 0.25  # and how much longer a duration; nobody is paged for less
SLOW_SECONDS = 2.0  # a call that always takes this long answers "why is it slow?"
NEARLY_ALL = 0.8  # of the longest duration; a step that takes this much is where the time goes
FULL_PERCENT = 90.0
BUSY_PERCENT = 60.0  # a share of a resource that is under this explains nothing
USUAL_SHARE = 0.75  # the quantile of the earlier readings that the later ones must pass
# A change is measured from at least these, so that a rise from next to nothing is no large one.
_FLOORS = {Unit.SECONDS: 0.02, Unit.BYTES: 2.0**24, Unit.PERCENT: 5.0, Unit.NONE: 5.0}
_CAUSES = {
    Measure.MEMORY: "memory_pressure",
    Measure.DISK: "disk_pressure",
    Measure.CPU: "cpu_saturation",
    Measure.POOL: "pool_exhausted",
}
_ABOUT_SPEED = re.compile(r"(?i)slow|latenc|perform|sluggish|takes? (?:so |too )?long|response time")


def observe_numbers(
    survey: Survey, asked: Asked, timed: Collection[str], troubled: Collection[str]
) -> list[Observation]:
    """`timed` services have latency series or spans, which say more than their logs. A rise in a resource is firm
    only if it fills it, or in a service that is `troubled` or has slowed."""
    best: dict[tuple[str, Measure, str | None], Observation] = {}
    for series in survey.series:
        if series.gauge.measure is Measure.DURATION and series.service in timed:
            continue
        key = (series.service, series.gauge.measure, series.peer)
        if (seen := _worsened(series, asked)) and (key not in best or _rank(seen) > _rank(best[key])):
            best[key] = seen
    hurt = {*troubled, *(seen.component for seen in best.values() if seen.firm and seen.cause == "delay")}
    return [
        replace(seen, firm=True) if seen.cause == "memory_pressure" and seen.component in hurt else seen
        for seen in best.values()
    ]


def _rank(seen: Observation) -> tuple[bool, float]:
    return seen.firm, seen.score


def step_of(series: Series) -> int | None:
    """Return the reading from which a series has a new, lasting level."""
    if len(series.readings) < 2 * FIRM_SAMPLES:
        return None
    run = len(series.readings) // MOST_POINTS + 1
    values = [value for _, value in series.readings]
    points = np.array([median(values[at : at + run]) for at in range(0, len(values), run)])
    moved = movements(SeriesTable(np.arange(len(points), dtype=float), [{}], points[None, :]))
    return int(moved.at[0]) * run if moved.lasting[0] and moved.size[0] > 0 else None


def _worsened(series: Series, asked: Asked) -> Observation | None:
    readings = series.readings
    if asked.dated:
        return worse_from(series, bisect_left(readings, asked.onset, key=lambda pair: time_of(pair[0])))
    split = step_of(series)
    return None if split is None else worse_from(series, split)


def worse_from(series: Series, split: int) -> Observation | None:
    """Return an observation if the readings from one on are clearly worse than those before it."""
    gauge, readings = series.gauge, series.readings
    before, after = (sorted(value for _, value in side) for side in (readings[:split], readings[split:]))
    if min(len(before), len(after)) < FIRM_SAMPLES:
        return None
    usual, level = median(before), median(after)
    if gauge.measure is Measure.HIT_RATE:
        floor = 0.05 * before[-1] or 1.0
        ratio = (before[int((1 - USUAL_SHARE) * len(before))] + floor) / (level + floor)
    else:
        floor = _FLOORS[gauge.unit] if gauge.unit is not Unit.NONE or usual >= 1 else 1.0
        ratio = (level + floor) / (before[int(USUAL_SHARE * len(before))] + floor)
    latest = median(value for _, value in readings[-FIRM_SAMPLES:])
    full = gauge.unit is Unit.PERCENT and gauge.measure in _CAUSES and usual < FULL_PERCENT <= latest
    score = max(float(squashed(math.log(ratio) * 1.5)), STANDING_SCORE if full else 0.0)
    idle = gauge.unit is Unit.PERCENT and gauge.measure in _CAUSES and latest < BUSY_PERCENT
    if score < CLEAR or idle:
        return None

    slow = gauge.measure is Measure.DURATION
    noticeable = gauge.unit is not Unit.SECONDS or level - usual >= FIRM_SECONDS
    recovered = abs(latest - usual) < abs(level - usual) / FIRM_RATIO
    record = min(readings[split:], key=lambda pair: abs(pair[1] - level))[0]
    since = time_of(readings[split][0])
    condition = gauge.measure in _CAUSES or series.peer is not None
    old, new, last = (quantity(value, gauge.unit) for value in (usual, level, latest))
    trend = f", and ends at {last}" if abs(latest - level) > abs(level - usual) / FIRM_RATIO else ""
    return Observation(
        series.service,
        Sign.LOGGED if condition else Sign.FLOW,
        score if noticeable else NOTABLE,
        since,
        added=len(after),
        text=f"In {series.service}'s log, “{gauge.name}” went from {old} to {new} at {clock(since)} (medians of "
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
        Sign.LOGGED,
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

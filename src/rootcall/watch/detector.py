"""Decides, with no model and no I/O, which series are in trouble and which of them to notify about."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rootcall.core.frozen import frozen
from rootcall.core.times import DAY, HOUR, MINUTE, span
from rootcall.core.units import quantity, shortened
from rootcall.core.watching import State
from rootcall.plugin import Gauge, Reading, Severity, Subject
from rootcall.watch.settings import Pace
from rootcall.watch.trends import Baseline, Trail

UNREACHABLE = "unreachable"
MOST_SERIES = 5000  # that one watcher remembers
MOST_NEWS = 10  # notifications from one snapshot; the rest wait for the next
MAX_WAIT = 3  # streaks that a change must last before it counts, if it is no bigger than an earlier blip
IMMINENT = 30 * MINUTE  # a forecast nearer than this is critical
NEW_NORMAL = DAY  # a departure that has lasted this long is learnt as the usual level
REASON_CHARACTERS = 400
FORGOTTEN = HOUR  # after a series was last read


@frozen
class Alarm:
    series: str
    gauge: Gauge
    reading: Reading | None
    """None if it is the snapshot itself that failed."""
    severity: Severity
    text: str


@frozen
class Judgement:
    state: State
    reason: str
    news: Sequence[Alarm] = ()
    cleared: Sequence[str] = ()
    """The series that have just recovered."""
    relapsed: Sequence[str] = ()
    """The series that are in trouble again within their cooldown, which get no new notification."""
    at_fault: Sequence[Subject | None] = ()
    """What the series in trouble are about, the worst first. None is the skill's own subject."""


@dataclass(slots=True)
class _Series:
    seen: float = 0.0
    count: float | None = None
    """A counter's last value."""
    bad: int = 0
    """Bad snapshots in a row. `grave` counts critical ones, and `good` healthy ones."""
    grave: int = 0
    good: int = 0
    since: float = 0.0
    firing: Severity | None = None
    text: str = ""
    subject: Subject | None = None
    told: Severity | None = None
    told_at: float = 0.0
    standing: bool = False
    """Whether what it is firing for now has been notified."""
    last: float | None = None
    """The previous reading, if it had left the baseline."""
    worst: float | None = None
    """The worst level that it has held since it left the baseline."""
    held: list[float] = field(default_factory=list)
    """Values kept out of the baseline until it is known whether they are a blip."""
    baseline: Baseline = field(default_factory=Baseline)
    trail: Trail = field(default_factory=Trail)


def key_of(reading: Reading) -> str:
    return f"{reading.gauge} {reading.of}" if reading.of else reading.gauge


class Detector:
    def __init__(self, gauge_of: Callable[[str], Gauge], pace: Pace, memory: bytes | None = None) -> None:
        self._gauge_of, self._pace = gauge_of, pace
        self._series = {key: _restored(row) for key, row in json.loads(memory or "{}").items()}

    def memory(self) -> bytes:
        return json.dumps({key: _as_json(series) for key, series in self._series.items()}).encode()

    def judge(self, now: float, readings: Sequence[Reading], failure: str = "", *, at_once: bool = False) -> Judgement:
        """Judge one snapshot.

        With no readings, `failure` says why, and the series stay as they were. `at_once` waives the streak."""
        alarms: dict[str, Alarm | None] = {UNREACHABLE: None}
        self._series.setdefault(UNREACHABLE, _Series()).seen = now
        if readings:
            alarms |= dict.fromkeys(self._series)  # what is no longer there is no longer in trouble
        else:
            alarms[UNREACHABLE] = Alarm(
                UNREACHABLE, Gauge(UNREACHABLE, cause="dependency_down"), None, Severity.CRITICAL, failure
            )
        for reading in readings:
            key = key_of(reading)
            alarms[key] = alarms.get(key) or self._alarm(now, key, reading)
        was = {key for key, series in self._series.items() if series.firing}
        for key, alarm in alarms.items():
            if series := self._series.get(key):
                self._count(now, series, alarm, at_once)
        found = sorted(filter(None, alarms.values()), key=lambda alarm: alarm.severity is not Severity.CRITICAL)
        news = self._news(now, [alarm for alarm in found if alarm.series in self._series])
        cleared = [key for key in was if not self._series[key].firing]
        known = was | {alarm.series for alarm in news}
        relapsed = [key for key, series in self._series.items() if series.firing and series.told and key not in known]
        if readings:
            self._series = {
                key: series for key, series in self._series.items() if series.firing or now - series.seen < FORGOTTEN
            }
        return Judgement(*self._state(found, len(readings)), news, cleared, relapsed, self._at_fault())

    def _alarm(self, now: float, key: str, reading: Reading) -> Alarm | None:
        gauge = self._gauge_of(reading.gauge)
        series = self._series.get(key) or _Series()
        series.seen = now
        if gauge.counter:
            last, series.count = series.count, reading.value
            reading = replace(reading, value=0.0 if last is None else max(reading.value - last, 0.0), limit=None)
        verdict = self._verdict(now, gauge, reading, series)
        remembers = gauge.counter or gauge.fills or gauge.floor is not None
        # Room is kept for what is in trouble, so that a flood of quiet series cannot hide it.
        room = MOST_SERIES if remembers else 0
        if len(self._series) < (2 * MOST_SERIES if verdict else room):
            self._series[key] = series
        return verdict and Alarm(key, gauge, reading, *verdict)

    def _verdict(self, now: float, gauge: Gauge, reading: Reading, series: _Series) -> tuple[Severity, str] | None:
        severities, remarks = [], []
        if crossed := gauge.crossed(reading):
            severities.append(crossed[0])
        departure = series.baseline.left_by(reading.value, gauge, series.worst if series.firing else None)
        # Of two readings in a row, the milder is the level that was held.
        milder, worse = (max, min) if gauge.below else (min, max)
        if departure and series.last is not None:
            level = milder(series.last, reading.value)
            series.worst = level if series.worst is None else worse(series.worst, level)
        elif not series.firing:
            series.worst = None
        series.last = reading.value if departure else None
        outlasted = len(series.held) >= MAX_WAIT * self._pace.in_a_row
        if departure and (departure.unprecedented or outlasted or series.firing):
            severities.append(Severity.WARNING)
            remarks.append(f"Its usual level is {quantity(departure.usual, gauge.unit)}.")
        if gauge.floor is not None:
            _learn(now, series, reading.value, troubled=bool(severities or departure))
        if gauge.fills and reading.limit:
            series.trail.add(now, reading.value)
            ahead = series.trail.forecast(reading.value, reading.limit)
            if ahead and ahead.remaining < self._pace.horizon:
                severities.append(Severity.CRITICAL if ahead.remaining < IMMINENT else Severity.WARNING)
                remarks.append(
                    f"It rose by {quantity(ahead.rise, gauge.unit)} in {span(ahead.over)}, "
                    f"and at that rate reaches its limit in {span(ahead.remaining)}."
                )
        if not severities:
            return None
        text = gauge.describe(reading, rise=gauge.counter)
        worst = Severity.CRITICAL if Severity.CRITICAL in severities else severities[0]
        return worst, " ".join([f"{text.rstrip('.')}.", *remarks])

    def _count(self, now: float, series: _Series, alarm: Alarm | None, at_once: bool) -> None:
        if alarm is None:
            series.bad, series.grave, series.good = 0, 0, series.good + 1
            if series.good >= self._pace.in_a_row:
                series.firing, series.standing = None, False
            return
        if not (series.bad or series.firing):
            series.since = now
        series.bad, series.good, series.text = series.bad + 1, 0, alarm.text
        series.subject = alarm.reading.subject if alarm.reading else None
        series.grave = series.grave + 1 if alarm.severity is Severity.CRITICAL else 0
        # A counter's rise is an event, which will not come again to make a streak.
        needed = 1 if at_once or alarm.gauge.counter else self._pace.in_a_row
        if series.bad >= needed:
            series.firing = Severity.CRITICAL if series.grave >= needed else Severity.WARNING

    def _news(self, now: float, alarms: Sequence[Alarm]) -> list[Alarm]:
        news: list[Alarm] = []
        for alarm in alarms:
            series = self._series[alarm.series]
            if not series.firing or len(news) == MOST_NEWS:
                continue
            graver = series.firing is Severity.CRITICAL and series.told is not Severity.CRITICAL
            cooled = series.told is None or now - series.told_at >= self._pace.cooldown
            if graver or (cooled and not series.standing):
                series.told, series.told_at, series.standing = series.firing, now, True
                news.append(replace(alarm, severity=series.firing))
        return news

    def _at_fault(self) -> list[Subject | None]:
        firing = [series for series in self._series.values() if series.firing]
        return [series.subject for series in sorted(firing, key=lambda series: series.firing is not Severity.CRITICAL)]

    def _state(self, alarms: Sequence[Alarm], readings: int) -> tuple[State, str]:
        firing = [(State.of(series.firing), series.text) for series in self._series.values() if series.firing]
        if not firing:
            firing = [(State.OBSERVING, alarm.text) for alarm in alarms]
        if not firing:
            return State.HEALTHY, f"None of {readings} readings is out of bounds."
        state, text = max(firing, key=lambda pair: pair[0].gravity)
        return state, shortened(text, REASON_CHARACTERS) + (f" (and {len(firing) - 1} more)" if len(firing) > 1 else "")


def _learn(now: float, series: _Series, value: float, *, troubled: bool) -> None:
    """Add a value to the baseline, unless the series is in trouble. A blip that passed is added afterwards."""
    if series.firing:
        series.held.clear()
        if now - series.since >= NEW_NORMAL:
            series.baseline.learn(now, value)
    elif troubled:
        series.held.append(value)
    else:
        for sample in (*series.held, value):
            series.baseline.learn(now, sample)
        series.held.clear()


def _as_json(series: _Series) -> dict[str, Any]:
    baseline, trail = series.baseline, series.trail
    return {name: getattr(series, name) for name in _Series.__slots__} | {
        "subject": series.subject and series.subject.model_dump(exclude_none=True),
        "baseline": [baseline.values.tolist(), baseline.learnt],
        "trail": [trail.times.tolist(), trail.values.tolist()],
    }


def _restored(row: dict[str, Any]) -> _Series:
    row |= {name: row[name] and Severity(row[name]) for name in ("firing", "told")}
    row["subject"] = Subject(**row["subject"]) if row.get("subject") else None
    row |= {"baseline": Baseline(*row["baseline"]), "trail": Trail(*row["trail"])}
    return _Series(**{name: value for name, value in row.items() if name in _Series.__slots__})

"""Scores each series by how much worse it got: large in effect, and unusual for that series."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Flags, Floats, blocks, median
from rootcall.core.telemetry import Metric
from rootcall.core.times import DAY, HOUR, MINUTE, clock
from rootcall.core.units import Unit, base
from rootcall.timeseries.baseline import FEWEST_SAMPLES, SPREADS, Baseline
from rootcall.timeseries.collapse import COLLAPSED, collapsed, sudden, total_of
from rootcall.timeseries.episodes import HOLD_SECONDS, episodes
from rootcall.timeseries.levels import Levels, Split, last_episode, recovered_at, split_at
from rootcall.timeseries.routine import (
    FEWEST_DAYS,
    Rise,
    happened_before,
    other_days,
    record_margin,
    recurs,
    usual_at_this_hour,
)
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import NEEDS_REQUESTS, EarlierDays, levels_of, may_hold_faults, samples, settled_levels
from rootcall.triage.observations import CLEAR, FAINT, NOTABLE, Observation, SymptomKind, squashed
from rootcall.triage.series_rules import RULES, Effects, Rule, families

LEAST_SPREAD = 1e-6  # of an effect; what a series that never moved is taken to have
AS_BAD = 0.8  # of an effect
OLD_NEWS = 0.5  # multiplies the score of a series that was already as bad before the onset
STALE_SECONDS = 6 * HOUR  # unless it is asked about, trouble that ended this long ago is history
ROUTINE = 0.6  # multiplies that of a routine level, or of a load that was handled some hours before
MOST_EARLIER = 10  # series of each kind that are searched for earlier faults
COLLAPSE = 0.4  # the least that a collapse of traffic scores
RECORD = 0.35  # the score of a level that is brief or slight, and yet far beyond all earlier ones
RECORD_EFFECT = 0.2  # times the margin that a record needs; so a few series need a rise of about 30%
RECORD_STEP = MINUTE  # one sample is a level only if it stands for this long
RECORD_SHARE = 0.2  # of the window, at its end; a search for the onset looks no further back for a record
RECORD_SAMPLES = 30  # in a baseline; a record among fewer means little
SPARSE_SAMPLES = 5  # of those, that have a value
SLIGHT_SECONDS = 0.02  # of added latency, which nobody would notice
VANISHED = 0.6  # the score of a service that stopped reporting
FINISHED = 0.1  # the same for what served nobody, since a job that ends looks like that too
REGULAR_SHARE = 0.8  # of the baseline; a series with fewer samples than this comes and goes anyway
CHANGE_LEAD_SECONDS = 600.0  # a change this long before the onset may still have caused it
_ALWAYS_THERE = (Kind.CPU, Kind.MEMORY, Kind.TRAFFIC, Kind.UP)  # these are reported even when idle
# These follow the work that a system is given.
_LOAD = (SymptomKind.RESOURCE, SymptomKind.BACKLOG, SymptomKind.SURGE, SymptomKind.STALL)
_SYMPTOMS = (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.DOWN)
_WARMING = (SymptomKind.RESOURCE, SymptomKind.SLOW, SymptomKind.FAILING)  # a process that has just started shows these
_OUTAGES = (SymptomKind.DOWN, SymptomKind.RESTART)  # happening often makes none of these harmless
_TRAFFIC_CAUSES = {SymptomKind.SURGE: "traffic_surge", SymptomKind.STALL: "traffic_drop"}


class Latency(NamedTuple):
    score: float
    added: float
    usual: float


@dataclass
class SeriesObservations:
    observations: list[Observation] = field(default_factory=list)
    history: list[Observation] = field(default_factory=list)
    """Trouble that had ended before the onset or, if that was only guessed, hours before the window did."""
    traffic: dict[str, float] = field(default_factory=dict)
    kept_traffic: dict[str, float] = field(default_factory=dict)
    """The share of its usual traffic that each component had at its lowest."""
    latencies: dict[str, list[Latency]] = field(default_factory=lambda: defaultdict(list))
    """Every latency series of each component, steady ones too."""
    calls: list[Metric] = field(default_factory=list)
    """Every series of a caller's view of a peer that could be judged."""
    count_errors: set[str] = field(default_factory=set)
    """The components whose failures are measured."""
    judged: int = 0
    """How many series had samples on both sides of the onset."""


def observe_series(
    inputs: TriageInput, onset: float, *, sensitivity: float = 1.0, lasting: bool = False, in_full: bool = False
) -> SeriesObservations:
    """Score every series against the onset.

    `sensitivity` multiplies every effect. With `lasting`, a level must be held for longer. Only with `in_full` are
    the steady series recorded too, and the faults that came and went before the onset; a search needs neither.
    """
    found = SeriesObservations()
    split, days = split_at(inputs.times, inputs.step, onset), EarlierDays(inputs)
    earliest, latest = change_window(inputs, onset)
    restarts = {key: time for key, times in inputs.restarts.items() for time in times if earliest <= time <= latest}
    for rule in RULES:
        rows = inputs.rows[rule.kind]
        if len(rows) and len(inputs.times):
            # Traffic that is still falling has not yet lasted at its lowest.
            long = lasting and rule.sign is not SymptomKind.STALL
            levels = levels_of(inputs, rows, rule.kind, split, rule.direction, lasting=long)
            levels = replace(levels, level=np.minimum(levels.level, levels.typical)) if rule.bursty else levels
            if restarts and rule.direction > 0 and rule.sign in _WARMING:
                levels = _settled(inputs, rule, split, levels, restarts, found.traffic)
            scored = _Scored(inputs, rule, split, levels, found.traffic, sensitivity)
            for seen, is_history in scored.observations(days):
                (found.history if is_history else found.observations).append(seen)
            if in_full or rule.sign is SymptomKind.STALL:  # the rules that follow need the traffic
                scored.tally(found)
            found.history += scored.earlier_episodes() if in_full else ()
    found.observations += _vanished(inputs, split)
    return found


def _settled(
    inputs: TriageInput, rule: Rule, split: Split, levels: Levels, restarts: dict[str, float], traffic: dict[str, float]
) -> Levels:
    """Return levels measured after each restarted process warmed up. A symptom gone by then keeps its first level."""
    rows = inputs.rows[rule.kind]
    settled = np.minimum(levels.level, settled_levels(inputs, rows, rule.kind, split, restarts))
    effects = Effects(rule, [inputs.metrics[row] for row in rows.tolist()], levels, traffic)
    counts = np.isfinite(settled) if rule.sign is SymptomKind.RESOURCE else effects.of(settled) >= rule.unit
    return replace(levels, level=np.where(counts, settled, levels.level))


class _Scored:
    """The series of one rule, each with its score."""

    def __init__(
        self,
        inputs: TriageInput,
        rule: Rule,
        split: Split,
        levels: Levels,
        traffic: dict[str, float],
        sensitivity: float,
    ) -> None:
        self.inputs, self.rule, self.split, self.levels = inputs, rule, split, levels
        dated = any(alert.comparison or alert.since for alert in inputs.alerts)
        self.guessed = inputs.signal.start is None and not dated
        """Whether neither a start nor an alert's rule says which trouble is meant."""
        self.rows = inputs.rows[rule.kind]
        self.metrics = [inputs.metrics[row] for row in self.rows.tolist()]
        self.effects = effects = Effects(rule, self.metrics, levels, traffic)
        self._has_days = split.first * inputs.step >= DAY
        effect = np.nan_to_num(effects.of(levels.level))
        unusual = np.clip(effect / (np.nan_to_num(effects.of(levels.upper)) + LEAST_SPREAD) / SPREADS, 0, 1) ** 2
        # Restarts are counted over some minutes, so a count that was already as high is of earlier ones.
        old = np.isfinite(levels.already) & (effects.of(levels.already) >= AS_BAD * effect)
        self.sizes = squashed(effect * sensitivity / rule.unit)
        self.held_scores = self.sizes * unusual * np.where(old, 0.0 if rule.kind is Kind.RESTARTS else OLD_NEWS, 1.0)
        self.records = self._records()
        self.scores = np.maximum(self.held_scores, RECORD * self.records)
        self.added = np.where((effect > 0) | self.records, np.nan_to_num(levels.rise) * effects.scale, 0.0)

    def _records(self) -> Flags:
        """Flag the series that went far beyond all their earlier values. With an alert, none is flagged."""
        inputs, rule, levels, first = self.inputs, self.rule, self.levels, self.split.first
        resource = rule.sign in _LOAD and rule.kind is not Kind.TRAFFIC
        # Until it has been seen for a whole day, a resource's record may be a nightly job.
        enough = first >= RECORD_SAMPLES and (not resource or first * inputs.step >= DAY)
        timely = not self.guessed or first >= (1 - RECORD_SHARE) * len(inputs.times)
        if inputs.alerts or rule.sign in _OUTAGES or not (enough and timely) or inputs.step < RECORD_STEP:
            return np.zeros(len(self.rows), bool)
        margin = record_margin(len(inputs.metrics), 1 - first / len(inputs.times))
        rise, earlier = ((worst - levels.usual) * rule.direction for worst in (levels.peak, levels.record))
        records: Flags = (rise > margin * earlier) & (self.effects.on_its_own(levels.peak) >= RECORD_EFFECT * margin)
        for at in np.flatnonzero(records):
            values = samples(inputs, self.rows[at : at + 1], rule.kind)[0]
            before, after = (int(np.isfinite(stretch).sum()) for stretch in (values[:first], values[first:]))
            # A series with many gaps has fewer samples to beat.
            beyond_chance = rise[at] > record_margin(len(inputs.metrics), after / (before + after)) * earlier[at]
            # The newest sample of a count may cover only a part of its step.
            unfinished = rule.sign is SymptomKind.STALL and np.nanargmin(values) == len(values) - 1
            # Traffic swells and ebbs with the day.
            worse = values * rule.direction
            abrupt = rule.kind is not Kind.TRAFFIC or sudden(
                inputs.times, worse, levels.usual[at] * rule.direction, first
            )
            records[at] = before >= SPARSE_SAMPLES and beyond_chance and abrupt and not unfinished
        return records

    def tally(self, found: SeriesObservations) -> None:
        """Record in `found` what was measured, whether or not it got worse."""
        rule, metrics, levels = self.rule, self.metrics, self.levels
        judged = np.flatnonzero(np.isfinite(levels.level) & np.isfinite(levels.usual) | self.records)
        found.judged += len(judged) if rule.kind is not Kind.NETWORK else 0
        if rule.sign is SymptomKind.SLOW:
            figures = np.column_stack([self.scores, self.added, levels.usual * self.effects.scale]).tolist()
            for at in judged.tolist():
                found.latencies[metrics[at].component].append(Latency(*figures[at]))
        if rule.sign in (SymptomKind.FAILING, SymptomKind.FAILING_CALLS):
            # A success rate that is always 0 is not being measured.
            measured = judged[levels.highest[judged] > 0] if rule.kind is Kind.SUCCESS else judged
            found.count_errors |= {metrics[at].peer or metrics[at].component for at in measured.tolist()}
        if rule.sign is SymptomKind.SLOW_CALLS:
            found.calls += (metrics[at] for at in judged)
        if rule.sign is SymptomKind.STALL:
            order = judged[np.argsort(levels.mean[judged], kind="stable")]  # so that the busiest series stands
            components = [metrics[at].component for at in order.tolist()]
            kept = np.divide(levels.level, levels.usual, out=np.ones(len(metrics)), where=levels.usual > 0)
            found.traffic.update(zip(components, levels.mean[order].tolist(), strict=True))
            found.kept_traffic.update(zip(components, kept[order].tolist(), strict=True))

    def observations(self, days: EarlierDays) -> Iterator[tuple[Observation, bool]]:
        """Yield each observation, and whether it is history. Also lower historic and routine scores, for `tally`."""
        stopped = self._collapsed()
        moved = np.array(sorted({*np.flatnonzero(self.scores >= FAINT).tolist(), *stopped}), np.intp)
        for part in blocks(len(moved)):
            places, direction = moved[part], self.rule.direction
            worse = samples(self.inputs, self.rows[places], self.rule.kind) * direction
            baseline = Baseline(self.levels.usual[places] * direction, self.levels.upper[places] * direction)
            if stopped and self._has_days:  # what it fell from is the level of that hour, and not of the whole week
                lately = np.isin(places, list(stopped)) & np.isfinite(self.levels.already[places])
                baseline.usual[lately] = baseline.upper[lately] = self.levels.already[places][lately] * direction
            brief = self.scores[places] > self.held_scores[places]
            level = np.where(brief, self.levels.peak[places], self.levels.level[places]) * direction
            ended = recovered_at(worse, self.inputs.times, self.split, baseline, level)
            for row, at in enumerate(places.tolist()):
                rise = Rise(self.inputs.times, worse[row], self.split.first, baseline.usual[row], level[row])
                until = None if np.isnan(ended[row]) else float(ended[row])
                seen = self._observation(at, rise, until, days, stopped=at in stopped)
                long_ago = self._ended_long_ago(rise, seen.since)
                self.scores[at] = 0.0 if long_ago else seen.score
                yield (replace(seen, until=long_ago), True) if long_ago else (seen, False)

    def _observation(
        self, at: int, rise: Rise, until: float | None, days: EarlierDays, *, stopped: bool
    ) -> Observation:
        rule, metric, times, record = self.rule, self.metrics[at], self.inputs.times, bool(self.records[at])
        score, since = float(self.scores[at]), float(self.levels.since[at])
        if score > self.held_scores[at]:
            since = float(times[rise.first + np.argmax(rise.values[rise.first :] >= rise.bar)])
        score = max(score, COLLAPSE) if stopped else score
        notable = max(score, self.sizes[at]) >= NOTABLE
        # A collapse has been compared with the window's other days already, and their nights are not like it.
        in_doubt = bool(notable) and not (stopped and self._has_days)
        routine = in_doubt and self._routine(rise, days.of(metric) * rule.direction, record=record)
        familiar = notable and rule.sign in _LOAD and not (stopped or record) and happened_before(rise)
        return Observation(
            metric.component,
            rule.sign,
            score * ROUTINE if routine or familiar else score,
            since,
            peer=metric.peer,
            size=max(float(self.sizes[at]), score),
            added=float(self.added[at]),
            metric=metric,
            usual=float(rise.usual * rule.direction),
            level=float(rise.level * rule.direction),
            cause=_TRAFFIC_CAUSES.get(rule.sign) if (stopped or record) and not routine else None,
            firm=not self._is_slight(at, rise),
            until=until,
            rose=rise.began_before(since),
            fading=until is None and rise.is_fading(),
            routine=routine,
            record=record and not stopped and (score <= RECORD or rule.kind is Kind.TRAFFIC),
            part=metric.part,
        )

    def _is_slight(self, at: int, rise: Rise) -> bool:
        """Return whether a latency rose by a few milliseconds, and not manyfold, as it does when its machine is
        busy."""
        timed = self.rule.kind in NEEDS_REQUESTS and base(self.metrics[at].unit)[0] is Unit.SECONDS
        added = (rise.level - rise.usual) * self.effects.scale[at]
        return bool(timed and added < SLIGHT_SECONDS and self.sizes[at] < CLEAR)

    def _ended_long_ago(self, rise: Rise, since: float) -> float | None:
        """Return when the episode that began at a guessed onset ended, if it is history.

        A later one has its own onset.
        """
        times = rise.times
        long_ago = times[-1] - max(STALE_SECONDS, self.split.hold * self.inputs.step)
        if not self.guessed or since >= long_ago:
            return None
        stop = next(
            (stretch.stop for stretch in episodes(rise.values, rise.bar) if times[stretch.stop - 1] >= since), 0
        )
        return float(times[stop]) if 0 < stop < len(times) and times[stop - 1] < long_ago else None

    def earlier_episodes(self) -> Iterator[Observation]:
        """Yield the last clear episode that ended before the onset, for each of the series that went furthest."""
        rule, levels, times, first = self.rule, self.levels, self.inputs.times, self.split.first
        if rule.sign not in _SYMPTOMS:
            return
        sizes = squashed(np.nan_to_num(self.effects.of(levels.record)) / rule.unit)
        furthest = np.argsort(-sizes, kind="stable")[:MOST_EARLIER]
        for at in furthest[sizes[furthest] >= CLEAR].tolist():
            before = samples(self.inputs, self.rows[at : at + 1], rule.kind)[0, :first] * rule.direction
            if (found := last_episode(before, self.split.hold, troubled=may_hold_faults(self.inputs))) is None:
                continue
            stretch, usual, level = found[0], found[1] * rule.direction, found[2] * rule.direction
            size = float(squashed(self.effects.of(np.full(len(self.rows), level)) / rule.unit)[at])
            if size >= CLEAR:
                metric = self.metrics[at]
                since, until = float(times[stretch.start]), float(times[stretch.stop])
                yield Observation(
                    metric.component,
                    rule.sign,
                    size,
                    since,
                    peer=metric.peer,
                    metric=metric,
                    usual=usual,
                    level=level,
                    until=until,
                )

    def _routine(self, rise: Rise, days: Floats, *, record: bool) -> bool:
        sign, guessed = self.rule.sign, self.guessed
        if sign is SymptomKind.RESTART:
            return False
        days = np.concatenate([days, other_days(rise, later_too=guessed)])
        if len(days) and usual_at_this_hour(rise, days, 1 if sign in _LOAD else FEWEST_DAYS):
            return True
        return not (record or sign in _OUTAGES) and recurs(rise, later_too=guessed, scheduled=sign in _LOAD)

    def _collapsed(self) -> set[int]:
        """Return the series whose traffic all but stopped, and did not move to another instance."""
        fallen = (self.levels.level < COLLAPSED * self.levels.usual) & (self.scores >= NOTABLE)
        if self._has_days:
            fallen |= self.levels.level < COLLAPSED * self.levels.already
        if self.rule.sign is not SymptomKind.STALL or not fallen.any():
            return set()
        found: set[int] = set()
        for members in families(self.metrics, lambda metric: (metric.component, metric.name, metric.peer)):
            if fallen[members].any() and collapsed(
                self.inputs.times, total_of(self.inputs.values(self.rows[members])), self.split
            ):
                found |= {at for at in members if fallen[at]}
        return found


def _vanished(inputs: TriageInput, at: Split) -> Iterator[Observation]:
    """Yield the components whose series all stopped while the rest of the system went on reporting."""
    split, hold = at.first, at.hold
    rows = np.concatenate([inputs.rows[kind] for kind in _ALWAYS_THERE])
    if not len(rows) or split < FEWEST_SAMPLES:
        return
    if all(np.isfinite(inputs.values(rows[part])[:, -1]).all() for part in blocks(len(rows))):
        return
    last_seen: dict[str, tuple[int, int]] = {}
    regular: set[str] = set()
    for part in blocks(len(rows)):
        present = np.isfinite(inputs.values(rows[part]))
        last = np.where(present.any(axis=1), present.shape[1] - 1 - present[:, ::-1].argmax(axis=1), -1)
        for row, index, share in zip(rows[part].tolist(), last.tolist(), present[:, :split].mean(axis=1), strict=True):
            component = inputs.metrics[row].component
            last_seen[component] = max(last_seen.get(component, (-1, row)), (index, row))
            if share > REGULAR_SHARE:
                regular.add(component)
    end = int(median([index for index, _ in last_seen.values()]))
    serving = {inputs.metrics[row].component for row in inputs.rows[Kind.TRAFFIC]}
    serving |= {callee for _, callee in inputs.telemetry.edges}
    for component in sorted(regular):
        index, row = last_seen[component]
        if split - hold <= index <= end - hold:
            when = float(inputs.times[index])
            text = f"{component} has reported no metrics since {clock(when)}"
            yield Observation(
                component,
                SymptomKind.DOWN,
                VANISHED if component in serving else FINISHED,
                when,
                metric=inputs.metrics[row],
                text=text,
            )


def change_window(inputs: TriageInput, onset: float) -> tuple[float, float]:
    """Return the period in which a change could have caused the trouble. It may be seen two samples late."""
    return onset - CHANGE_LEAD_SECONDS, onset + 2 * max(inputs.step, HOLD_SECONDS)

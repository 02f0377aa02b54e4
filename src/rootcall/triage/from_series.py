"""Scores each series by how much worse it got: large in effect, and unusual for that series."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, blocks
from rootcall.core.telemetry import Metric
from rootcall.core.times import clock
from rootcall.core.units import Unit, base
from rootcall.triage.levels import Levels, hold_samples, levels, split_at
from rootcall.triage.observations import FAINT, Observation, Sign, squashed
from rootcall.triage.scene import Scene

SPREADS = 3.0  # an effect under this many baseline spreads is scaled down as likely noise
LATENCY_FLOOR = 0.5  # of the system's median latency, so that 1 ms becoming 3 ms is no incident
IDLE = {Unit.CORES: 0.02, Unit.RATIO: 0.1}  # where nearly everything is idle, peers give too low a floor
HEADROOM_FLOOR = 0.1  # of a limit
PERCENT_ABOVE = 1.5  # a share with no stated unit that passes this is in percent
OLD_NEWS = 0.5  # what is left of an observation whose series was already as bad before the onset
VANISHED = 0.6  # the score of a service that stopped reporting
FINISHED = 0.1  # the same for what served nobody, since a job that ends looks like that too
CHANGE_LEAD_SECONDS = 600.0  # a change this long before the onset may still have caused it
_SHARES = (Kind.ERRORS, Kind.CALL_ERRORS, Kind.SUCCESS, Kind.THROTTLING, Kind.UP)
_ALWAYS_THERE = (Kind.CPU, Kind.MEMORY, Kind.TRAFFIC, Kind.UP)  # these are reported even when idle


@dataclass(frozen=True)
class Rule:
    kind: Kind
    sign: Sign
    unit: float
    """The effect that scores a half: a log ratio, or a plain difference if there is no floor."""
    floor: float | None = 0.0
    """Added to both levels before their ratio is taken, so that tiny series cannot look dramatic."""
    peers: Callable[[Floats], float] | None = None
    """Raises the floor, given the usual levels of the series like it."""
    direction: int = 1
    bursty: bool = False
    """Whether bursts are normal for it, so that only a level kept for half of the time counts."""


def _busy(usual: Floats) -> float:
    return float(np.quantile(usual, 0.75))


def _typical(usual: Floats) -> float:
    return LATENCY_FLOOR * float(np.median(usual))


RULES = (
    Rule(Kind.LATENCY, Sign.SLOW, 1.0, peers=_typical),
    Rule(Kind.CALL_LATENCY, Sign.SLOW_CALLS, 1.0, peers=_typical),
    Rule(Kind.ERRORS, Sign.FAILING, 0.01, floor=None),
    Rule(Kind.SUCCESS, Sign.FAILING, 0.01, floor=None, direction=-1),
    Rule(Kind.CALL_ERRORS, Sign.FAILING_CALLS, 0.01, floor=None),
    Rule(Kind.CPU, Sign.RESOURCE, 1.2, peers=_busy),
    Rule(Kind.THROTTLING, Sign.RESOURCE, 1.2, floor=0.1),
    Rule(Kind.MEMORY, Sign.RESOURCE, 1.0),
    Rule(Kind.MEMORY, Sign.RESTART, 1.0, direction=-1),
    Rule(Kind.DISK, Sign.RESOURCE, 4.0, peers=_busy, bursty=True),
    Rule(Kind.CONNECTIONS, Sign.BACKLOG, 1.2, floor=5.0),
    Rule(Kind.RETRANSMITS, Sign.RESOURCE, 1.2, floor=1.0),
    Rule(Kind.RESTARTS, Sign.RESTART, 0.5, floor=None),
    Rule(Kind.UP, Sign.DOWN, 0.25, floor=None, direction=-1),
    Rule(Kind.TRAFFIC, Sign.SURGE, 0.7, peers=_typical),
    Rule(Kind.TRAFFIC, Sign.STALL, 2.5, direction=-1),
    Rule(Kind.ERROR_COUNT, Sign.FAILING, 0.01, floor=None),
)


class Latency(NamedTuple):
    score: float
    added: float
    usual: float


@dataclass
class SeriesObservations:
    observations: list[Observation] = field(default_factory=list)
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
    scene: Scene, onset: float, *, sensitivity: float = 1.0, lasting: bool = False
) -> SeriesObservations:
    found = SeriesObservations()
    for rule in RULES:
        rows = scene.rows[rule.kind]
        if len(rows) and len(scene.times):
            raw = levels(scene, rows, rule.kind, onset, rule.direction, lasting=lasting)
            raw = replace(raw, level=np.minimum(raw.level, raw.typical)) if rule.bursty else raw
            _apply(rule, [scene.metrics[row] for row in rows], raw, sensitivity, found)
    found.observations += [*_vanished(scene, onset), *_changed(scene, onset)]
    return found


def _apply(rule: Rule, metrics: list[Metric], raw: Levels, sensitivity: float, found: SeriesObservations) -> None:
    scale = _scales(rule, metrics, raw, found.traffic)
    floor = None if rule.floor is None else _floors(rule, metrics, raw, scale)

    shares = np.array([rule.kind is Kind.CPU and base(metric.unit)[0] is Unit.RATIO for metric in metrics])
    of_limit = shares & (raw.highest * scale <= PERCENT_ABOVE)

    def worsening(level: Floats) -> Floats:
        if floor is None:
            return (level - raw.usual) * scale * rule.direction
        ratio = (np.maximum(level * scale, 0) + floor) / (np.maximum(raw.usual * scale, 0) + floor)
        effect: Floats = np.log(np.maximum(ratio, np.finfo(float).tiny)) * rule.direction
        # As a share of its limit, CPU is judged by the headroom lost too: 40% to 90% is worse than it looks.
        spare, usual_spare = (np.clip(1 - one * scale, 0, 1) + HEADROOM_FLOOR for one in (level, raw.usual))
        return np.where(of_limit, np.fmax(effect, np.log(usual_spare / spare)), effect)

    effect = np.nan_to_num(worsening(raw.level))
    unusual = np.clip(effect / (np.nan_to_num(worsening(raw.upper)) + 1e-6) / SPREADS, 0, 1) ** 2
    old = np.isfinite(raw.already) & (worsening(raw.already) >= 0.8 * effect)
    sizes = squashed(effect * sensitivity / rule.unit)
    scores = sizes * unusual * np.where(old, OLD_NEWS, 1.0)
    added = np.where(effect > 0, np.nan_to_num(raw.rise) * scale, 0.0)

    judged = np.flatnonzero(np.isfinite(raw.level) & np.isfinite(raw.usual))
    found.judged += len(judged)
    if rule.sign is Sign.SLOW:
        for at in judged:
            found.latencies[metrics[at].component].append(Latency(scores[at], added[at], raw.usual[at] * scale[at]))
    if rule.sign in (Sign.FAILING, Sign.FAILING_CALLS):
        # A success rate that is always 0 is not being measured.
        measured = judged[raw.highest[judged] > 0] if rule.kind is Kind.SUCCESS else judged
        found.count_errors |= {metrics[at].peer or metrics[at].component for at in measured}
    if rule.sign is Sign.SLOW_CALLS:
        found.calls += (metrics[at] for at in judged)
    if rule.sign is Sign.STALL:
        for at in judged[np.argsort(raw.mean[judged], kind="stable")]:  # so that the busiest series stands
            found.traffic[metrics[at].component] = raw.mean[at]
            found.kept_traffic[metrics[at].component] = raw.level[at] / raw.usual[at] if raw.usual[at] > 0 else 1.0
    found.observations += (
        Observation(
            metrics[at].component,
            rule.sign,
            float(scores[at]),
            float(raw.since[at]),
            peer=metrics[at].peer,
            size=float(sizes[at]),
            added=float(added[at]),
            metric=metrics[at],
            usual=float(raw.usual[at]),
            level=float(raw.level[at]),
        )
        for at in np.flatnonzero(scores >= FAINT)
    )


def _scales(rule: Rule, metrics: list[Metric], raw: Levels, traffic: dict[str, float]) -> Floats:
    """What turns each series into its base unit."""
    if rule.kind is Kind.ERROR_COUNT:
        # Failures are a share of the component's traffic. If that is unknown, a rise from none scores a half.
        known = np.array([traffic.get(metric.component, 0.0) for metric in metrics])
        guess = np.nan_to_num(raw.highest) / rule.unit
        return 1 / np.maximum(np.where(known > 0, known, guess), np.finfo(float).tiny)
    scale = np.array([base(metric.unit)[1] for metric in metrics])
    if rule.kind in _SHARES:
        for members in _families(metrics, lambda metric: (metric.name, metric.unit)):
            if metrics[members[0]].unit is Unit.NONE and np.nan_to_num(raw.highest[members]).max() > PERCENT_ABOVE:
                scale[members] = 0.01
    return scale


def _floors(rule: Rule, metrics: list[Metric], raw: Levels, scale: Floats) -> Floats:
    usual = raw.usual * scale
    # A hundredth of the series' own peak keeps a ratio to zero finite, whatever the unit.
    floor = np.maximum(rule.floor or 0.0, np.maximum(np.nan_to_num(raw.highest) * scale * 0.01, 1e-300))
    if rule.peers is None:
        return floor
    by_unit = rule.kind in (Kind.LATENCY, Kind.CALL_LATENCY)
    for members in _families(metrics, lambda metric: base(metric.unit)[0] if by_unit else metric.name):
        known = usual[members][np.isfinite(usual[members])]
        if len(known) and (shared := rule.peers(known)) > 0:
            floor[members] = shared
        floor[members] = np.maximum(floor[members], IDLE.get(metrics[members[0]].unit, 0.0))
    return floor


def _families(metrics: list[Metric], key: Callable[[Metric], object]) -> list[list[int]]:
    families: dict[object, list[int]] = defaultdict(list)
    for position, metric in enumerate(metrics):
        families[key(metric)].append(position)
    return list(families.values())


def _vanished(scene: Scene, onset: float) -> Iterator[Observation]:
    """Components whose every series stopped while the rest of the system went on reporting."""
    split, hold = split_at(scene, onset), hold_samples(scene, onset)
    rows = np.concatenate([scene.rows[kind] for kind in _ALWAYS_THERE])
    if not len(rows) or split < 2:
        return
    last_seen: dict[str, tuple[int, int]] = {}
    regular: set[str] = set()
    for part in blocks(len(rows)):
        present = np.isfinite(scene.values(rows[part]))
        last = np.where(present.any(axis=1), present.shape[1] - 1 - present[:, ::-1].argmax(axis=1), -1)
        for row, index, share in zip(rows[part].tolist(), last.tolist(), present[:, :split].mean(axis=1), strict=True):
            component = scene.metrics[row].component
            last_seen[component] = max(last_seen.get(component, (-1, row)), (index, row))
            if share > 0.8:
                regular.add(component)
    end = int(np.median([index for index, _ in last_seen.values()]))
    serving = {scene.metrics[row].component for row in scene.rows[Kind.TRAFFIC]}
    serving |= {callee for _, callee in scene.telemetry.edges}
    for component in sorted(regular):
        index, row = last_seen[component]
        if split - hold <= index <= end - hold:
            when = float(scene.times[index])
            text = f"{component} has reported no metrics since {clock(when)}"
            yield Observation(
                component,
                Sign.DOWN,
                VANISHED if component in serving else FINISHED,
                when,
                metric=scene.metrics[row],
                text=text,
            )


def change_window(scene: Scene, onset: float) -> tuple[float, float]:
    """The times at which a change could have caused the trouble. It may be seen two samples late."""
    return onset - CHANGE_LEAD_SECONDS, onset + 2 * max(scene.step, 30)


def _changed(scene: Scene, onset: float) -> Iterator[Observation]:
    """Rollouts and the like, close enough to the onset to matter."""
    rows = scene.rows[Kind.VERSION]
    earliest, latest = change_window(scene, onset)
    near = (scene.times >= earliest) & (scene.times <= latest)
    for row, values in zip(rows, scene.values(rows), strict=True):
        present = np.flatnonzero(np.isfinite(values))
        steps = np.flatnonzero((np.diff(values[present]) != 0) & near[present[1:]])
        if len(steps):
            metric, old, new = scene.metrics[row], present[steps[-1]], present[steps[-1] + 1]
            when, usual, level = float(scene.times[new]), float(values[old]), float(values[new])
            yield Observation(metric.component, Sign.CHANGE, 1.0, when, metric=metric, usual=usual, level=level)

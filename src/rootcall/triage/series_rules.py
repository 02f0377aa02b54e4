"""For each kind of series: which way is worse, and how large a change is in terms that all kinds share."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

import numpy as np

from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, median, quantile
from rootcall.core.telemetry import Metric
from rootcall.core.units import Unit, base
from rootcall.timeseries.levels import Levels
from rootcall.timeseries.movements import FLOOR_SHARE
from rootcall.triage.observations import SymptomKind

LATENCY_FLOOR = 0.5  # of the system's median latency, so that 1 ms becoming 3 ms is no incident
BUSY_SHARE = 0.75  # this quantile of the usual levels of a resource is what a busy component uses
IDLE = {Unit.CORES: 0.02, Unit.RATIO: 0.1}  # where nearly everything is idle, peers give too low a floor
HEADROOM_FLOOR = 0.1  # of a limit
PERCENT_ABOVE = 1.5  # a share with no stated unit that passes this is in percent
TINY = 1e-300  # keeps a divisor above zero, and its reciprocal finite
_SHARES = (Kind.ERRORS, Kind.CALL_ERRORS, Kind.SUCCESS, Kind.THROTTLING, Kind.UP)
_TIMES = (Kind.LATENCY, Kind.CALL_LATENCY)


@frozen
class Rule:
    kind: Kind
    sign: SymptomKind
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
    return quantile(usual, BUSY_SHARE)


def _typical(usual: Floats) -> float:
    return LATENCY_FLOOR * median(usual)


RULES = (
    Rule(Kind.LATENCY, SymptomKind.SLOW, 1.0, peers=_typical),
    Rule(Kind.CALL_LATENCY, SymptomKind.SLOW_CALLS, 1.0, peers=_typical),
    Rule(Kind.ERRORS, SymptomKind.FAILING, 0.01, floor=None),
    Rule(Kind.SUCCESS, SymptomKind.FAILING, 0.01, floor=None, direction=-1),
    Rule(Kind.CALL_ERRORS, SymptomKind.FAILING_CALLS, 0.01, floor=None),
    Rule(Kind.CPU, SymptomKind.RESOURCE, 1.2, peers=_busy),
    Rule(Kind.THROTTLING, SymptomKind.RESOURCE, 1.2, floor=0.1),
    Rule(Kind.MEMORY, SymptomKind.RESOURCE, 1.0),
    Rule(Kind.MEMORY, SymptomKind.RESTART, 1.0, direction=-1),
    Rule(Kind.DISK, SymptomKind.RESOURCE, 4.0, peers=_busy, bursty=True),
    Rule(Kind.CONNECTIONS, SymptomKind.BACKLOG, 1.2, floor=5.0),
    Rule(Kind.RETRANSMITS, SymptomKind.RESOURCE, 1.2, floor=1.0),
    Rule(Kind.RESTARTS, SymptomKind.RESTART, 0.5, floor=None),
    Rule(Kind.UP, SymptomKind.DOWN, 0.25, floor=None, direction=-1),
    Rule(Kind.TRAFFIC, SymptomKind.SURGE, 0.7, peers=_typical),
    Rule(Kind.TRAFFIC, SymptomKind.STALL, 2.5, direction=-1),
    # Bytes on the wire follow any fault, so only a record in them counts.
    Rule(Kind.NETWORK, SymptomKind.SURGE, np.inf),
    Rule(Kind.ERROR_COUNT, SymptomKind.FAILING, 0.01, floor=None),
)


class Effects:
    """Measures how much worse than usual a level is, for all the series of one rule."""

    def __init__(self, rule: Rule, metrics: Sequence[Metric], levels: Levels, traffic: Mapping[str, float]) -> None:
        self._rule, self._usual = rule, levels.usual
        alike = families(metrics, attrgetter("name", "unit"))
        self.scale = _scales(rule, metrics, alike, levels, traffic)
        """What turns each series into its base unit."""
        own_peak = np.nan_to_num(levels.highest) * self.scale * FLOOR_SHARE
        least = np.maximum(max(rule.floor or 0.0, TINY), own_peak)
        self._floor = _floors(rule, metrics, alike, levels.usual * self.scale, least)
        idle, shares = np.zeros(len(metrics)), np.zeros(len(metrics), bool)
        for members in alike if rule.kind is Kind.CPU else ():
            unit = base(metrics[members[0]].unit)[0]
            idle[members], shares[members] = IDLE.get(unit, 0.0), unit is Unit.RATIO
        self._own_floor = self._floor if rule.kind in _TIMES else np.maximum(least, idle)
        self._of_limit = shares & (levels.highest * self.scale <= PERCENT_ABOVE)

    def of(self, level: Floats) -> Floats:
        """Return each level's effect: a log ratio, or a plain difference if the rule has no floor."""
        return self._effect(level, self._floor)

    def on_its_own(self, level: Floats) -> Floats:
        """Return the effect regardless of how busy other components are, with a difference in units of the rule."""
        return self._effect(level, self._own_floor) / (self._rule.unit if self._rule.floor is None else 1.0)

    def _effect(self, level: Floats, floor: Floats) -> Floats:
        rule, scale = self._rule, self.scale
        if rule.floor is None:
            return (level - self._usual) * scale * rule.direction
        ratio = (np.maximum(level * scale, 0) + floor) / (np.maximum(self._usual * scale, 0) + floor)
        effect: Floats = np.log(np.maximum(ratio, TINY)) * rule.direction
        if not self._of_limit.any():
            return effect
        # As a share of its limit, CPU is judged by the headroom lost too: 40% to 90% is worse than it looks.
        spare, usual_spare = (np.clip(1 - used * scale, 0, 1) + HEADROOM_FLOOR for used in (level, self._usual))
        return np.where(self._of_limit, np.fmax(effect, np.log(usual_spare / spare)), effect)


def _scales(
    rule: Rule, metrics: Sequence[Metric], alike: list[list[int]], levels: Levels, traffic: Mapping[str, float]
) -> Floats:
    if rule.kind is Kind.ERROR_COUNT:
        # Failures are a share of the component's traffic. If that is unknown, a rise from none scores a half.
        known = np.array([traffic.get(metric.component, 0.0) for metric in metrics])
        guess = np.nan_to_num(levels.highest) / rule.unit
        return 1 / np.maximum(np.where(known > 0, known, guess), TINY)
    scale = np.empty(len(metrics))
    for members in alike:
        unit = metrics[members[0]].unit
        if rule.kind in _SHARES and unit is Unit.NONE and np.nan_to_num(levels.highest[members]).max() > PERCENT_ABOVE:
            unit = Unit.PERCENT
        scale[members] = base(unit)[1]
    return scale


def _floors(rule: Rule, metrics: Sequence[Metric], alike: list[list[int]], usual: Floats, least: Floats) -> Floats:
    if rule.peers is None:
        return least
    floor, firsts = least.copy(), [metrics[members[0]] for members in alike]
    for peers in families(firsts, lambda metric: base(metric.unit)[0] if rule.kind in _TIMES else metric.name):
        members = np.concatenate([alike[place] for place in peers])
        known = usual[members][np.isfinite(usual[members])]
        if len(known) and (shared := rule.peers(known)) > 0:
            floor[members] = shared
        floor[members] = np.maximum(floor[members], IDLE.get(firsts[peers[0]].unit, 0.0))
    return floor


def families(metrics: Sequence[Metric], key: Callable[[Metric], object]) -> list[list[int]]:
    """Return the positions of the metrics, grouped by `key`."""
    found: dict[object, list[int]] = defaultdict(list)
    for position, family in enumerate(map(key, metrics)):
        found[family].append(position)
    return list(found.values())

"""Runs the input's series through change detection, a block at a time."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Flags, Floats, Ints, blocks
from rootcall.core.telemetry import Metric
from rootcall.core.units import Unit
from rootcall.timeseries.baseline import FEWEST_SAMPLES
from rootcall.timeseries.episodes import hold_samples, worst_held
from rootcall.timeseries.levels import Levels, Split, levels
from rootcall.timeseries.routine import ROUTINE_SECONDS
from rootcall.triage.inputs import TriageInput

NEEDS_REQUESTS = (Kind.LATENCY, Kind.CALL_LATENCY)  # 0 in these means that there were none
WARM_UP_SECONDS = 90.0  # a new process may load code and fill its caches for this long
WARM_UP_STEPS = 2  # however coarse the samples are, this many may show it
WARM_UP_SHARE = 1 / 3  # of the time since; the rest is needed to judge by

_Key: TypeAlias = tuple[str, str, str | None, str | None]


def samples(inputs: TriageInput, rows: Ints, kind: Kind) -> Floats:
    values = inputs.values(rows)
    if kind in NEEDS_REQUESTS:
        values[values <= 0] = np.nan
    if kind is Kind.ERROR_COUNT:
        # Many a counter has no series until it first counts. It stood at 0 for as long as its owner was reporting.
        for at in np.flatnonzero(np.isnan(values[:, :FEWEST_SAMPLES]).all(axis=1)):
            not_started = np.cumsum(np.isfinite(values[at])) == 0
            values[at, not_started & _reporting(inputs, inputs.metrics[rows[at]])] = 0.0
    return values


def _reporting(inputs: TriageInput, counter: Metric) -> Flags:
    """Return the times at which a counter's component was up or had traffic."""
    signs = (row for kind in (Kind.UP, Kind.TRAFFIC) for row in inputs.rows[kind].tolist())
    own = [row for row in signs if inputs.metrics[row].component == counter.component]
    return np.asarray((inputs.values(own) > 0).any(axis=0) & (counter.unit is Unit.PER_SECOND))


def may_hold_faults(inputs: TriageInput) -> bool:
    """Return whether the baseline may be full of faults, as it may when an alert fires and the window is short."""
    return bool(inputs.alerts) and bool(inputs.times[-1] - inputs.times[0] < ROUTINE_SECONDS)


def levels_of(inputs: TriageInput, rows: Ints, kind: Kind, split: Split, direction: int, *, lasting: bool) -> Levels:
    troubled = may_hold_faults(inputs)
    parts = (samples(inputs, rows[part], kind) for part in blocks(len(rows)))
    return Levels.joined(
        [levels(part, inputs.times, split, direction, lasting=lasting, troubled=troubled) for part in parts]
    )


def warm_up(inputs: TriageInput) -> float:
    return max(WARM_UP_SECONDS, WARM_UP_STEPS * inputs.step)


def settled_from(restart: float, inputs: TriageInput) -> float:
    """Return the time from which samples show how a process runs, and no longer how it starts."""
    return restart + min(warm_up(inputs), WARM_UP_SHARE * max(0.0, inputs.times[-1] - restart))


def settled_levels(inputs: TriageInput, rows: Ints, kind: Kind, split: Split, restarts: Mapping[str, float]) -> Floats:
    """Return the highest level that each series held once its entity had warmed up; NaN for the others."""
    found = np.full(len(rows), np.nan)
    for at, row in enumerate(rows.tolist() if restarts else ()):
        if (restart := restarts.get(inputs.metrics[row].component)) is not None:
            first = max(split.first, int(np.searchsorted(inputs.times, settled_from(restart, inputs), side="right")))
            after = samples(inputs, rows[at : at + 1], kind)[:, first:]
            found[at] = worst_held(after, hold_samples(inputs.step, after.shape[1]))[0]
    return found


class EarlierDays:
    """What a feed read of each series at this hour on other days."""

    def __init__(self, inputs: TriageInput) -> None:
        self._inputs = inputs
        self._days: dict[_Key, list[Metric]] = defaultdict(list)
        for metric in inputs.telemetry.earlier_days:
            self._days[_key(inputs.resolved(metric))].append(metric)

    def of(self, metric: Metric) -> Floats:
        """Return a row for each day, resampled onto the input's times."""
        times, rows = self._inputs.times, []
        for day in self._days.get(_key(metric), ()):
            table = self._inputs.table(day.evidence)
            rows.append(np.interp(times, table.times, table.values[day.row], left=np.nan, right=np.nan))
        return np.array(rows).reshape(len(rows), len(times))


def _key(metric: Metric) -> _Key:
    return metric.component, metric.name, metric.peer, metric.part

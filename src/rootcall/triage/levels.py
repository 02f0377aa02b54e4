"""Puts a scene's series through the change detector, a block at a time."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, Ints, blocks
from rootcall.core.telemetry import Metric
from rootcall.timeseries.levels import Levels, Split, levels
from rootcall.timeseries.routine import ROUTINE_SECONDS
from rootcall.triage.scene import Scene

NEEDS_REQUESTS = (Kind.LATENCY, Kind.CALL_LATENCY)  # 0 in these means that there were none

_Key: TypeAlias = tuple[str, str, str | None, str | None]


def samples(scene: Scene, rows: Ints, kind: Kind) -> Floats:
    values = scene.values(rows)
    if kind in NEEDS_REQUESTS:
        values[values <= 0] = np.nan
    return values


def may_hold_faults(scene: Scene) -> bool:
    """An alert says that something is wrong, so the episodes of the last hour or two may all be faults."""
    return bool(scene.alerts) and bool(scene.times[-1] - scene.times[0] < ROUTINE_SECONDS)


def levels_of(scene: Scene, rows: Ints, kind: Kind, split: Split, direction: int, *, lasting: bool) -> Levels:
    troubled = may_hold_faults(scene)
    parts = (samples(scene, rows[part], kind) for part in blocks(len(rows)))
    return Levels.joined(
        [levels(part, scene.times, split, direction, lasting=lasting, troubled=troubled) for part in parts]
    )


class EarlierDays:
    """What a feed read of each series at this hour on other days."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._days: dict[_Key, list[Metric]] = defaultdict(list)
        for metric in scene.telemetry.earlier_days:
            self._days[_key(scene.resolved(metric))].append(metric)

    def of(self, metric: Metric) -> Floats:
        """A row for each day, on the scene's times."""
        times, rows = self._scene.times, []
        for day in self._days.get(_key(metric), ()):
            table = self._scene.table(day.evidence)
            rows.append(np.interp(times, table.times, table.values[day.row], left=np.nan, right=np.nan))
        return np.array(rows).reshape(len(rows), len(times))


def _key(metric: Metric) -> _Key:
    return metric.component, metric.name, metric.peer, metric.part

"""The few numbers that triage needs of each series: where it was, where it went, and when."""

from dataclasses import dataclass, fields

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, Ints, blocks, row_means, row_quantiles
from rootcall.triage.scene import Scene

HOLD_SECONDS = 30.0  # a level counts once it has lasted this long, and for two samples
GUARD_SECONDS = 30.0  # a fault can show this long before its stated start
LASTING_SAMPLES = 6  # a search for the onset finds chance blips too, so there a level must last longer
UPPER_SHARE = 0.85  # this quantile of the baseline, less its median, is the series' spread
BEGUN_SHARE = 0.25  # a rise has begun once it has gone this far towards its level
NEEDS_REQUESTS = (Kind.LATENCY, Kind.CALL_LATENCY)  # 0 in these means that there were none


@dataclass(frozen=True, eq=False)
class Levels:
    """One entry per series, in the series' own unit; NaN where there are too few samples."""

    usual: Floats
    upper: Floats
    already: Floats
    """The level that it held just before the onset."""
    level: Floats
    """The worst level that it held after the onset."""
    rise: Floats
    since: Floats
    highest: Floats
    mean: Floats
    typical: Floats
    """Its median after the onset."""


def hold_samples(scene: Scene, onset: float) -> int:
    """A young incident has not had time to hold for long, so half of what there is will do."""
    after = len(scene.times) - split_at(scene, onset)
    return max(2, min(round(HOLD_SECONDS / (scene.step or HOLD_SECONDS)), after // 2))


def split_at(scene: Scene, onset: float) -> int:
    return int(np.searchsorted(scene.times, onset - scene.step / 4))


def samples(scene: Scene, rows: Ints, kind: Kind) -> Floats:
    values = scene.values(rows)
    if kind in NEEDS_REQUESTS:
        values[values <= 0] = np.nan
    return values


def levels(scene: Scene, rows: Ints, kind: Kind, onset: float, direction: int, *, lasting: bool) -> Levels:
    """`direction` is 1 if higher is worse and -1 if lower is. With `lasting`, brief levels do not count."""
    split, hold = split_at(scene, onset), hold_samples(scene, onset)
    guarded = int(np.searchsorted(scene.times, onset - GUARD_SECONDS))
    parts = [
        _block(samples(scene, rows[part], kind), scene.times, (guarded, split), hold, direction, lasting)
        for part in blocks(len(rows))
    ]
    return Levels(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Levels)))


def _block(values: Floats, times: Floats, splits: tuple[int, int], hold: int, direction: int, lasting: bool) -> Levels:
    guarded, split = splits
    worse = values * direction
    before, after = worse[:, :split], worse[:, split:]
    usual, upper = row_quantiles(before, 0.5, UPPER_SHARE)
    usual[np.isfinite(before).sum(axis=1) < 2] = np.nan
    held, origin = _held(after, hold)
    level = np.fmax.reduce(held, axis=1)
    if lasting:
        longer = np.fmax.reduce(_held(after, max(hold, LASTING_SAMPLES))[0], axis=1)
        level = np.minimum(level, np.fmax(longer, row_quantiles(after, 0.4)[0]))
    begun = np.argmax(held >= (usual + BEGUN_SHARE * (level - usual))[:, None], axis=1)
    first = np.minimum(split + origin[np.arange(len(values)), begun], len(times) - 1)
    return Levels(
        usual=usual * direction,
        upper=upper * direction,
        already=np.min(worse[:, max(guarded - hold, 0) : guarded], axis=1, initial=np.inf) * direction,
        level=level * direction,
        rise=row_means(np.maximum(after - usual[:, None], 0)),
        since=times[first],
        typical=row_quantiles(values[:, split:], 0.5)[0],
        highest=np.fmax.reduce(values, axis=1),
        mean=np.fmax(row_means(values[:, :split]), row_means(values[:, split:])),
    )


def _held(values: Floats, hold: int) -> tuple[Floats, Ints]:
    """The least of every `hold` samples in a row, skipping gaps, and where each run starts."""
    runs = values.shape[1] - hold + 1
    if runs < 1:
        return np.full((len(values), 1), np.nan), np.zeros((len(values), 1), np.intp)
    origin = np.argsort(np.isnan(values), axis=1, kind="stable")
    packed = np.take_along_axis(values, origin, axis=1)
    held = packed[:, :runs]
    for offset in range(1, hold):
        held = np.minimum(held, packed[:, offset : offset + runs])
    return held, origin

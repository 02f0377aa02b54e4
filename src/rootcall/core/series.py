"""Time series in the one shape that every pack gives them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rootcall.core.frozen import frozen
from rootcall.core.times import clock

Floats = NDArray[np.float64]
"""A NumPy array of 64-bit floats."""
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

BLOCK_ROWS = 1024  # statistics work on this many series at once, so that their temporary arrays stay in the cache
MARK = "signal"
"""Where one query reads many measures, the label that says which a series is, as `METRIC: MEANING`."""


def label_text(labels: Mapping[str, str]) -> str:
    """Return a series' labels as PromQL writes them, such as `up{job="api"}`."""
    if len(labels) == 1 and labels.get("__name__"):
        return labels["__name__"]
    pairs = ",".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items() if name != "__name__"
    )
    name = labels.get("__name__", "")
    return f"{name}{{{pairs}}}" if pairs or not name else name


@frozen(eq=False)
class SeriesTable:
    """Series that share their sample times: one row of `values` each, with NaN for a gap."""

    times: Floats
    labels: Sequence[Mapping[str, str]]
    values: Floats

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def step(self) -> float:
        return median(np.diff(self.times)) if len(self.times) > 1 else 0.0

    def take(self, rows: Sequence[int] | Ints) -> "SeriesTable":
        return SeriesTable(self.times, [self.labels[row] for row in rows], self.values[np.asarray(rows, np.intp)])

    def between(self, start: float, end: float) -> "SeriesTable":
        first, last = np.searchsorted(self.times, start), np.searchsorted(self.times, end, side="right")
        return SeriesTable(self.times[first:last], self.labels, self.values[:, first:last])

    def plain(self) -> dict[str, Any]:
        return {
            "times": self.times.tolist(),
            "series": [
                {"labels": dict(labels), "values": gaps_as_none(row)}
                for labels, row in zip(self.labels, self.values, strict=True)
            ],
        }

    def lines(self) -> Iterator[str]:
        return (self.line(row) for row in range(len(self)))

    def line(self, row: int) -> str:
        samples = " ".join("_" if math.isnan(value) else f"{value:.6g}" for value in self.values[row].tolist())
        return f"{label_text(self.labels[row])} from {clock(self.times[0])} every {self.step:g}s: {samples}"


def gaps_as_none(values: Floats) -> list[float | None]:
    """Return the values as a list, with None for each that is not finite."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def blocks(count: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, count, BLOCK_ROWS))


def quantile(values: ArrayLike, share: float) -> float:
    """Return a quantile of some numbers, as `np.quantile` does, but without the slow import of `numpy.ma`."""
    ordered = np.sort(np.asarray(values, float))
    if not len(ordered) or np.isnan(ordered[-1]):
        return math.nan
    place = share * (len(ordered) - 1)
    low, high = float(ordered[math.floor(place)]), float(ordered[math.ceil(place)])
    return low if low == high else low + (high - low) * (place % 1)


def median(values: ArrayLike) -> float:
    return quantile(values, 0.5)


def row_quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Return quantiles of each row, skipping gaps. Each is a sample that occurred, so a reader can find it."""
    if not values.shape[1]:
        return [np.full(len(values), np.nan) for _ in shares]
    ordered = np.sort(values, axis=1)
    if np.isfinite(ordered[:, [0, -1]]).all():  # gaps are sorted to the end
        return [ordered[:, math.floor((values.shape[1] - 1) * share + 0.499)].copy() for share in shares]
    last = np.maximum(np.isfinite(values).sum(axis=1) - 1, 0)
    rows = np.arange(len(values))
    return [ordered[rows, np.floor(last * share + 0.499).astype(np.intp)] for share in shares]


def row_means(values: Floats) -> Floats:
    """Return the mean of each row, skipping gaps; NaN for a row that is all gaps."""
    present = np.isfinite(values)
    if values.size and present.all():
        means: Floats = values.sum(axis=1) / values.shape[1]
        return means
    counts = present.sum(axis=1)
    return np.where(counts > 0, np.nansum(values, axis=1) / np.maximum(counts, 1), np.nan)


def best_splits(values: Floats, *, rising: bool = False) -> Ints:
    """Return, for each row, the index that best splits it into two levels."""
    if values.shape[1] < 2:
        return np.zeros(len(values), np.intp)
    present = np.isfinite(values)
    centred = values - row_means(values)[:, None]
    if present.all():
        present = present[:1]  # one row's counts then serve for all
    else:
        centred[~present] = 0.0
    before = np.cumsum(present, axis=1)[:, :-1]
    after = present.sum(axis=1, keepdims=True) - before
    gain = -np.cumsum(centred, axis=1)[:, :-1] / np.sqrt(np.maximum(before * after, 1))
    gain = np.where(present[:, 1:] & (before > 0), gain if rising else np.abs(gain), -np.inf)
    splits: Ints = np.argmax(gain, axis=1) + 1
    return splits

"""Made-up series, laid out as triage sees them."""

import numpy as np

from rootcall.core.evidence import Evidence, Status
from rootcall.core.metrics import meaning_of
from rootcall.plugin import AlertSeries, Metric, SeriesTable, Signal, Telemetry
from rootcall.triage.inputs import TriageInput

FIRST = 1_772_323_200.0  # 2026-03-01T00:00:00Z


def course(*stretches, noise=0.02, seed=0):
    """From (level, samples) pairs."""
    levels = np.concatenate([np.full(count, float(level)) for level, count in stretches])
    return levels * (1 + noise * np.random.default_rng(seed).standard_normal(len(levels)))


def inputs_of(series, *, step=15, start=None, rule=None, edges=(), days=()):
    """`series` maps `component::metric` to samples, and `start` is the position of a sample.

    `rule` is the comparison and the threshold of an alert on the first series. `days` are more like `series`.
    """
    times = FIRST + step * np.arange(len(next(iter(series.values()))))
    ledger, metrics = {}, []
    for number, columns in enumerate((series, *days)):
        key, names = f"e{number}", [name.split("::") for name in columns]
        table = SeriesTable(times, [{"__name__": name} for name in columns], np.array(list(columns.values()), float))
        ledger[key] = Evidence(key, "made", {}, Status.OK, "", table)
        metrics.append([Metric(key, row, owner, name, *meaning_of(name)) for row, (owner, name) in enumerate(names)])
    present, *earlier = metrics
    alerts = (_alert(present[0], times, ledger["e0"].data.values[0], *rule),) if rule else ()
    signal = Signal(
        kind="alert" if rule else "anomaly", title="", time=times[-1], start=None if start is None else times[start]
    )
    earlier_days = tuple(metric for day in earlier for metric in day)
    return TriageInput(signal, Telemetry(tuple(present), alerts, edges=tuple(edges), earlier_days=earlier_days), ledger)


def _alert(metric, times, values, comparison, threshold):
    holds = {">": np.greater, "<": np.less, "==": np.equal}[comparison](values, threshold)
    since = float(times[np.flatnonzero(~holds)[-1] + 1]) if holds[-1] and not holds.all() else None
    return AlertSeries(metric, bool(holds[-1]), since, comparison, threshold)


def position(inputs, time):
    return None if time is None else round((time - FIRST) / inputs.step)

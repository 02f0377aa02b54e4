"""Turns labelled series into a bundle's metrics. Counters become rates, buckets a percentile, and statuses errors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rootcall.packs.bundle.cells import with_unit
from rootcall.packs.bundle.contents import Contents, counted
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.legends import NAME, OWNER, is_percentile, title_of
from rootcall.packs.bundle.incident import Column
from rootcall.packs.bundle.leads import FLOOD_SHARE
from rootcall.packs.bundle.metrics_csv import REFUSED
from rootcall.plugin import Kind, SeriesTable, Unit
from rootcall.sdk.metrics import Floats, label_text, meaning_of
from rootcall.sdk.signals import name_of, subject_of, workload_of
from rootcall.sdk.text import listed

QUANTILE = 0.95
RESETS = 0.05  # of its steps, at most, go down in a counter
UNNAMED = "unnamed"
CELL_UNIT = "__unit__"

_CUMULATIVE = re.compile(r"(.*?)_(total|count|sum|bucket)")
_CLIENT_ERROR = re.compile(r"4(?:\d\d|xx)")
_OWNER_LABELS = ("container", "name", "host", "hostname", "server")
_RATES = (Kind.TRAFFIC, Kind.ERROR_COUNT, Kind.ERRORS, Kind.OTHER)


@dataclass(frozen=True)
class _Series:
    owner: str
    name: str
    labels: Mapping[str, str]
    values: Floats
    kind: Kind = Kind.OTHER
    unit: Unit = Unit.NONE


def read_series(file: File, read_as: str, table: SeriesTable, *notes: str) -> Contents:
    """Read a table whose labels are Prometheus's, or those that `labels_in` makes of a legend."""
    subject, measure = title_of(file)
    varying = _varying(table.labels)
    given = [
        _Series(_owner(labels, varying) or subject, labels.get(NAME, ""), labels, values)
        for labels, values in zip(table.labels, table.values, strict=True)
    ]
    rated = [_as_rate(_with_meaning(series, measure), table.times) for series in given]
    found = list(_by_status(list(_latencies(rated))))

    columns: dict[str, Column] = {}
    unexplained = []
    for series, heading in zip(found, _headings(found), strict=True):
        is_known = bool(series.owner) and series.kind is not Kind.OTHER
        name, peer = series.name or "value", meaning_of(series.name).peer
        kind = series.kind if is_known else Kind.OTHER
        columns[heading] = Column.model_construct(kind=kind, unit=series.unit, name=name, peer=peer)
        unexplained += [] if is_known or (series.owner and name.endswith(REFUSED)) else [heading]
    kinds = sorted({column.kind.replace("_", " ") for column in columns.values() if column.kind} - {"other"})
    detail = counted(len(found), "series", (series.owner for series in found if series.owner))
    is_named = all(series.owner and "_" in series.name for series in found)
    unknown = "what they measure is not known" if is_named else "nothing says what they measure, or of what"
    meant = f"taken as {listed(kinds)}" if kinds else unknown
    example = f"cart-latency{file.path.suffix}"
    blind_spot = f"{file.name} does not say what its series measure, or of what; a name like {example} would."
    if is_named and not kinds:
        from rootcall.packs.bundle.thresholds import without_limit

        names = without_limit(sorted({series.name for series in found}))
        blind_spot = (
            f"{file.name} has {listed(names, 3)}, for which it is not known what level is bad." if names else ""
        )
    return Contents(
        read_as,
        "; ".join([detail, meant, *notes]),
        SeriesTable(table.times, [{NAME: heading} for heading in columns], np.array([one.values for one in found])),
        columns,
        unexplained=unexplained,
        blind_spots=[blind_spot] if blind_spot and not kinds else (),
    )


def _varying(labels: Sequence[Mapping[str, str]]) -> list[str]:
    values: dict[str, set[str]] = defaultdict(set)
    for own in labels:
        for name, value in own.items():
            values[name].add(value)
    return [name for name, seen in values.items() if len(seen) > 1]


def _owner(labels: Mapping[str, str], varying: Sequence[str]) -> str:
    if owner := labels.get(OWNER):
        # A number at the end may be part of a name, as in `node-2`, but a generated suffix is not.
        return name_of(owner) if ":" in owner else owner if re.search(r"-\d{1,3}$", owner) else workload_of(owner)
    if group := labels.get("consumergroup"):  # its job is only the exporter
        return group
    subject = subject_of(labels)
    if subject and subject.kind not in ("Namespace", "Host"):
        return subject.name
    other = next((labels[name] for name in _OWNER_LABELS if labels.get(name) and name in varying), "")
    return other or (subject.name if subject else next(filter(None, map(labels.get, _OWNER_LABELS)), ""))


def _with_meaning(series: _Series, measure: str) -> _Series:
    """Set the kind and the unit from the series' name, or else from the file's, and from the unit in its cells."""
    name = series.name
    if meaning_of(name).kind is Kind.OTHER and "_" not in name and not re.search(r"(?i)limit|free|available", name):
        name = f"{measure} {name}".strip()
    kind, unit, _ = meaning_of(name)
    if re.search(r"(?i)memory|cpu", measure) and re.fullmatch(r"(?i)requests?|requested", series.name):
        kind = Kind.OTHER  # what a pod asks for, drawn beside what it uses
    if written := series.labels.get(CELL_UNIT):
        kind, unit = with_unit(name, kind, written)
        kind = Kind.TRAFFIC if unit is Unit.PER_SECOND and not name else kind
    elif kind is Kind.OTHER and is_percentile(name):
        kind = Kind.LATENCY
    return replace(series, name=name or ("" if kind is Kind.OTHER else kind.value), kind=kind, unit=unit)


def _as_rate(series: _Series, times: Floats) -> _Series:
    """Return a counter's rise in a second. Its name does not settle that it is one, since a rate may be named so."""
    present = np.flatnonzero(np.isfinite(series.values))
    named = _CUMULATIVE.fullmatch(series.name)
    if not named or len(present) < 2:
        return series
    steps = np.diff(series.values[present])
    falls, rises = (steps < 0).sum(), (steps > 0).sum()
    is_gauge = named[2] == "count" and series.kind is not Kind.LATENCY and rises < len(steps) / 2
    if falls > max(RESETS * len(steps), 1) or is_gauge or series.kind in (Kind.RESTARTS, Kind.MEMORY):
        return series
    rates = np.full(len(times), np.nan)
    rates[present[1:]] = np.where(steps < 0, series.values[present[1:]], steps) / np.diff(times[present])
    if named[2] != "total" and series.kind is Kind.LATENCY:
        return replace(series, values=rates)
    kind = {Kind.ERRORS: Kind.ERROR_COUNT, Kind.LATENCY: Kind.OTHER, Kind.SUCCESS: Kind.OTHER}.get(
        series.kind, series.kind
    )
    is_cores = kind is Kind.CPU and "seconds" in series.name
    if is_cores and series.labels.get("mode") in ("idle", "iowait"):
        kind = Kind.OTHER
    return replace(series, values=rates, kind=kind, unit=Unit.CORES if is_cores else Unit.PER_SECOND)


def _total(rows: Sequence[Floats]) -> Floats:
    stacked = np.array(rows)
    return np.where(np.isfinite(stacked).any(axis=0), np.nansum(stacked, axis=0), np.nan)


def _share(part: Floats, whole: Floats) -> Floats:
    shares: Floats = np.divide(part, whole, out=np.full(len(whole), np.nan), where=whole > 0)
    return shares


def _latencies(rated: list[_Series]) -> Iterator[_Series]:
    """Replace the buckets, sums and counts of each histogram with a latency and a rate of requests."""
    histograms: dict[tuple[str, str], dict[str, list[_Series]]] = defaultdict(lambda: defaultdict(list))
    for series in rated:
        named = _CUMULATIVE.fullmatch(series.name)
        if _bound(series) is not None:
            histograms[series.owner, named[1] if named else series.name]["bucket"].append(series)
        elif named and named[2] in ("sum", "count") and series.kind is Kind.LATENCY:
            histograms[series.owner, named[1]][named[2]].append(series)
        else:
            yield series
    for (owner, stem), parts in histograms.items():
        kind, unit, _ = meaning_of(stem or "latency")
        counts = parts["count"] or [series for series in parts["bucket"] if _bound(series) == np.inf]
        if parts["bucket"]:
            yield _Series(owner, f"{stem or 'latency'} p95", {}, _quantile(parts["bucket"]), kind, unit)
        elif parts["sum"] and counts:
            total, count = (_total([series.values for series in side]) for side in (parts["sum"], counts))
            yield _Series(owner, f"{stem} mean", {}, _share(total, count), kind, unit)
        else:
            yield from (replace(series, kind=Kind.OTHER) for series in parts["sum"])
        if kind is Kind.LATENCY:
            yield from (
                replace(one, name=f"{stem} requests".strip(), kind=Kind.TRAFFIC, unit=Unit.PER_SECOND) for one in counts
            )


def _bound(series: _Series) -> float | None:
    try:
        bound = float(series.labels["le"])
    except (KeyError, ValueError):
        return None
    return bound if bound >= 0 else None


def _quantile(buckets: list[_Series]) -> Floats:
    """Interpolate within a bucket, as `histogram_quantile` does."""
    by_bound: dict[float, list[Floats]] = defaultdict(list)
    for series in buckets:
        by_bound[_bound(series) or 0.0].append(series.values)
    bounds = np.array([0.0, *sorted(by_bound)])
    below = np.array([np.zeros_like(buckets[0].values), *(_total(by_bound[bound]) for bound in bounds[1:])])
    below, columns = np.fmax.accumulate(below), np.arange(below.shape[1])
    bounds[-1] = bounds[-2] if np.isinf(bounds[-1]) else bounds[-1]
    rank = QUANTILE * below[-1]
    upper = np.maximum(np.argmax(below >= rank, axis=0), 1)
    within = _share(rank - below[upper - 1, columns], below[upper, columns] - below[upper - 1, columns])
    quantiles: Floats = bounds[upper - 1] + within * (bounds[upper] - bounds[upper - 1])
    return quantiles


@cache
def _failures() -> dict[str, re.Pattern[str]]:
    """Return, for each label that holds a request's status, the values that mean that it failed."""
    from rootcall.packs.prometheus.conventions import conventions

    return {
        label: re.compile(matcher.partition('"')[2][:-1]) for label, matcher in conventions().labels.statuses.items()
    }


def _has_failed(series: _Series) -> bool | None:
    """Return whether a series counts failed requests, or None if it has no status."""
    if series.kind not in _RATES or (series.kind is Kind.OTHER and series.name and series.unit is not Unit.PER_SECOND):
        return None
    if not any(word in label for label in series.labels for word in ("code", "status", "outcome", "result", "error")):
        return None
    statuses = [(pattern, series.labels[label]) for label, pattern in _failures().items() if label in series.labels]
    return any(pattern.fullmatch(status) for pattern, status in statuses) if statuses else None


def _by_status(found: list[_Series]) -> Iterator[_Series]:
    """Add up each component's requests, and replace their statuses with the share that failed."""
    requests: dict[tuple[str, str], list[tuple[_Series, bool | None]]] = defaultdict(list)
    for series in found:
        failed = _has_failed(series)
        if failed is not None or (series.kind is Kind.TRAFFIC and series.unit is Unit.PER_SECOND):
            requests[series.owner, series.name or "requests"].append((series, failed))
        else:
            yield series
    for (owner, name), members in requests.items():
        total = _total([series.values for series, _ in members])
        failures = [series.values for series, failed in members if failed]
        if len(failures) == len(members):  # only failures were asked for
            yield _Series(owner, f"{name} errors", {}, total, Kind.ERROR_COUNT, Unit.PER_SECOND)
            continue
        yield _Series(owner, name, {}, total, Kind.TRAFFIC, Unit.PER_SECOND)
        if any(failed is not None for _, failed in members):
            share = _share(_total([*failures, np.zeros_like(total)]), total)
            yield _Series(owner, f"{name} error ratio", {}, share, Kind.ERRORS, Unit.RATIO)
        refusals = [series.values for series, _ in members if _is_refusal(series)]
        if refusals and ((share := _share(_total(refusals), total)) >= FLOOD_SHARE).any():
            yield _Series(owner, f"{name}{REFUSED}", {}, share, Kind.OTHER, Unit.RATIO)


def _is_refusal(series: _Series) -> bool:
    return any(_CLIENT_ERROR.fullmatch(series.labels.get(label, "")) for label in _failures())


def _headings(found: Sequence[_Series]) -> Iterator[str]:
    """Name each series `component::metric`, with the labels that tell it from others of that name."""
    alike: dict[tuple[str, str], list[Mapping[str, str]]] = defaultdict(list)
    for series in found:
        alike[series.owner, series.name].append(series.labels)
    apart = {key: [name for name in _varying(labels) if name != NAME] for key, labels in alike.items()}
    seen: Counter[str] = Counter()
    for series in found:
        labels = {
            name.strip("_"): series.labels[name] for name in apart[series.owner, series.name] if name in series.labels
        }
        heading = f"{series.owner or UNNAMED}::{series.name or 'value'}"
        heading += f" {label_text(labels)}" if labels else ""
        seen[heading] += 1
        yield heading if seen[heading] == 1 else f"{heading} #{seen[heading]}"

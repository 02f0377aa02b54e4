"""Joins what several files hold, and says when that is too little to show that all is well."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from rootcall.packs.bundle.contents import Contents, counted, times_of
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.incident import Column
from rootcall.packs.bundle.metrics_csv import check_cells
from rootcall.packs.bundle.records import MAX_RECORDS, logs_in_order, spans_in_order
from rootcall.plugin import InputError, LogLine, Logs, SeriesTable, Spans
from rootcall.sdk.metrics import Floats
from rootcall.sdk.text import listed
from rootcall.sdk.times import MINUTE, iso, span

FEWEST_SAMPLES = 10  # of a series; with fewer there is no before and after to compare
FEWEST_RECORDS = 20  # lines with times of their own, or traces
SHORTEST = MINUTE  # that those must cover
LONGEST_GAP = 20 * MINUTE  # between two files' times; time zones differ by more

Read = Sequence[tuple[File, Contents]]


def metrics_of(every: Sequence[Contents]) -> tuple[SeriesTable | None, dict[str, Column], set[str]]:
    """Return all the series on shared times, what each measures, and the names of those that do not say."""
    tables = [(contents.metrics, contents) for contents in every if contents.metrics]
    stated = {name: column for held in every if not held.metrics for name, column in held.columns.items()}
    if not tables:
        return None, stated, set()
    if len(tables) == 1:
        return tables[0][0], {**tables[0][1].columns, **stated}, set(tables[0][1].unexplained)
    times = _shared_times([table for table, _ in tables])
    check_cells(len(times) * sum(len(table) for table, _ in tables), "what was given")
    rows: dict[str, tuple[Mapping[str, str], Floats]] = {}
    columns, unexplained = dict[str, Column](), set[str]()
    for table, contents in tables:
        unknown = set(contents.unexplained)
        for labels, values in zip(table.labels, _resampled(table, times), strict=True):
            # One series may go on from file to file. If they disagree, they are two.
            name = labels["__name__"]
            names = (name if number == 1 else f"{name} #{number}" for number in count(1))
            free = next(own for own in names if own not in rows or not np.any(np.abs(rows[own][1] - values) > 0))
            rows[free] = {**labels, "__name__": free}, np.fmax(rows[free][1], values) if free in rows else values
            columns |= {free: contents.columns[name]} if name in contents.columns else {}
            unexplained |= {free} if name in unknown else set()
    table = SeriesTable(times, [labels for labels, _ in rows.values()], np.array([own for _, own in rows.values()]))
    return table, columns | stated, unexplained


def _shared_times(tables: Sequence[SeriesTable]) -> Floats:
    """Return the times of the finest table, and beyond its ends those of the next finest."""
    times, covered = list[float](), list[tuple[float, float]]()
    for table in sorted(tables, key=lambda table: (table.step or np.inf, -table.values.size)):
        fresh = np.ones(len(table.times), bool)
        for start, end in covered:
            fresh &= (table.times < start) | (table.times > end)
        times += table.times[fresh].tolist()
        covered.append((table.times[0] - table.step / 2, table.times[-1] + table.step / 2))
    return np.array(sorted(times))


def _resampled(table: SeriesTable, times: Floats) -> Floats:
    """Give each time the nearest sample, if that is within half a step of it."""
    nearest = np.searchsorted((table.times[1:] + table.times[:-1]) / 2, times)
    return np.where(np.abs(table.times[nearest] - times) <= table.step / 2, table.values[:, nearest], np.nan)


def records_of(read: Read) -> dict[str, Logs | Spans]:
    """Return all the logs and all the spans, under the names of a bundle's own files."""
    records: dict[str, Logs | Spans] = {}
    for folder, is_baseline in (("", False), ("baseline/", True)):
        held = [contents.records for file, contents in read if file.in_baseline is is_baseline]
        logs, spans = [one for one in held if isinstance(one, Logs)], [one for one in held if isinstance(one, Spans)]
        if any(len(tables) > 1 and sum(map(len, tables)) > MAX_RECORDS for tables in (logs, spans)):
            raise InputError(f"what was given holds more than the limit of {MAX_RECORDS:,} log lines or spans")
        if logs:
            records[f"{folder}logs.jsonl"] = logs[0] if len(logs) == 1 else _joined(logs)
        if spans:
            every = spans[0] if len(spans) == 1 else spans_in_order([row for table in spans for row in table.rows])
            records[f"{folder}traces.csv"] = every
    return records


def _joined(logs: Sequence[Logs]) -> Logs:
    """Join logs, without the lines that an earlier file has too. A log with no times goes last, as the latest."""
    dated: list[LogLine] = []
    undated: list[LogLine] = []
    pods: dict[tuple[float | None, str, str], str] = {}
    for log in logs:
        if all(line.time is None for line in log.rows):
            undated += log.rows
            continue
        dated += (line for line in log.rows if (pod := pods.get(line[:3])) is None or "" != pod != line.pod != "")
        pods |= {line[:3]: line.pod for line in log.rows if line.time is not None}
    return Logs([*logs_in_order(dated).rows, *undated])


def is_bundle(read: Read) -> bool:
    """Return whether the files were put together as a bundle, and not just saved."""
    return any(file.own_name and not file.named and not held.foreign for file, held in read)


def too_little(
    read: Read, metrics: SeriesTable | None, unexplained: Collection[str], records: Mapping[str, Logs | Spans]
) -> list[str]:
    """Return a blind spot if none of the files holds enough to show that nothing is wrong."""
    if is_bundle(read):
        return []  # whoever made a bundle chose what it holds
    if any(held.cluster is not None and held.cluster.resources("Pod") and not held.is_manifest for _, held in read):
        return []
    little = []
    if metrics:
        samples = int(np.isfinite(metrics.values).sum(axis=1).max())
        if samples >= FEWEST_SAMPLES and len(unexplained) < len(metrics):
            return []
        little += [
            f"{counted(samples, 'sample')} of each series" if samples < FEWEST_SAMPLES else "series of unknown meaning"
        ]
    for name, table in records.items():
        if name.startswith("baseline/"):
            continue
        times = set(times_of(table))
        size = len({row.trace_id for row in table.rows}) if isinstance(table, Spans) else len(times)
        if size >= FEWEST_RECORDS and (covers := max(times) - min(times)) >= SHORTEST:
            return []
        what = counted(size, "trace") if isinstance(table, Spans) else counted(len(table), "log line")
        little += [f"{span(covers)} of {name.partition('.')[0]}" if size >= FEWEST_RECORDS else what]
        little[-1] += "" if times else " with no times"
    if any(held.printout or held.cluster is not None for _, held in read):
        little += ["what kubectl showed of some objects at one moment"]
    return [f"The files hold only {listed(little)}." if little else "The files hold no series, logs or traces."]


def apart_in_time(read: Read) -> Iterator[str]:
    """Yield a blind spot if some files' times do not meet the others', as when one is in local time."""
    dated = [(file, held) for file, held in read if not file.in_baseline and (held.metrics or held.records)]
    if len(dated) < 2 or all(file.own_name for file, _ in dated):
        return
    windows = sorted((held.window.start, held.window.end, file.name) for file, held in dated if held.window)
    reached, name = None, ""
    for start, end, following in windows:
        if reached is not None and start - reached > LONGEST_GAP:
            yield (
                f"{name} ends at {iso(reached)}, {span(start - reached)} before {following} begins. "
                "A time with no zone is read as UTC."
            )
            return
        reached, name = (end, following) if reached is None or end > reached else (reached, name)

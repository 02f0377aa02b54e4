"""Finds what forbids "no incident" in saved files, though triage takes it for no trouble.

Triage looks for a change, and people often save only the bad stretch. Whether such a level is usual cannot be told, nor
what a series that stops or a flood of warnings means, so each of these is a lead and never a cause.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import median, median_low

import numpy as np

from rootcall.packs.bundle.leads import (
    ENDS,
    FAILING_SHARE,
    FEWEST,
    NO_EARLIER,
    SLOW_SECONDS,
    STEADY_RATIO,
    is_flood,
    is_steady,
    lead,
    of_series,
)
from rootcall.packs.bundle.log_doubts import bad_logs
from rootcall.packs.bundle.metrics_csv import REFUSED
from rootcall.packs.bundle.thresholds import growing_backlogs, past_limits
from rootcall.plugin import Citation, Evidence, Fact, Finding, Kind, Metric, Span, Unit
from rootcall.sdk.metrics import Floats, base
from rootcall.sdk.text import plural, quantity
from rootcall.sdk.times import clock

FULL_SHARE = 0.95
SLOWER_RATIO = 3.0  # between a request's durations at the two ends
SLOWER_SECONDS = 0.25  # that it must also have gained
MOST_LEADS = 5  # of each sort

_CAUSES = {
    Kind.UP: "dependency_down",
    Kind.LATENCY: "delay",
    Kind.ERRORS: "errors",
    Kind.SUCCESS: "errors",
    Kind.CPU: "cpu_saturation",
    Kind.MEMORY: "memory_pressure",
    Kind.DISK: "disk_pressure",
}


def doubts_in(files: Mapping[str, Evidence], metrics: Sequence[Metric]) -> tuple[Finding, ...]:
    """Return the leads in a bundle's series, spans and logs, which `files` holds by name."""
    sorts = (
        _bad_levels(files["metrics.csv"], metrics) if metrics else (),
        past_limits(files["metrics.csv"], metrics) if metrics else (),
        growing_backlogs(files["metrics.csv"], metrics) if metrics else (),
        _refusals(files["metrics.csv"], metrics) if metrics else (),
        _stopped_series(files["metrics.csv"], metrics) if metrics else (),
        _bad_spans(files["traces.csv"]) if "traces.csv" in files else (),
        _more_calls(files["traces.csv"]) if "traces.csv" in files else (),
        bad_logs(files["logs.jsonl"]) if "logs.jsonl" in files else (),
    )
    return tuple(chain.from_iterable(islice(found, MOST_LEADS) for found in sorts))


def _bad_levels(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each series that starts and ends at about the same bad level."""
    for metric in (metric for metric in metrics if metric.kind in _CAUSES):
        row = evidence.data.values[metric.row]
        if not len(values := row[np.isfinite(row)]):
            continue
        low, high = sorted(ends := _end_levels(values))
        if high <= STEADY_RATIO * low and all(_is_bad(metric, level, values) for level in (low, high)):
            first, last = (quantity(level, metric.unit) for level in ends)
            said = f"is {first}" if first == last else f"is {first} at the start and {last} at the end"
            fact = of_series(evidence, metric, f"{said}; {NO_EARLIER}")
            yield lead(metric.component, fact, None, _CAUSES[metric.kind])


def _end_levels(values: Floats) -> tuple[float, float]:
    count = max(len(values) // ENDS, 1)
    return median(values[:count].tolist()), median(values[-count:].tolist())


def _is_bad(metric: Metric, level: float, values: Floats) -> bool:
    kind, unit = metric.kind, metric.unit
    if kind is Kind.UP:
        return level == 0
    if kind is Kind.LATENCY:
        base_unit, scale = base(unit)
        return base_unit is Unit.SECONDS and level * scale >= SLOW_SECONDS
    of_requests = kind in (Kind.ERRORS, Kind.SUCCESS)
    if not (unit in (Unit.PERCENT, Unit.RATIO) or (unit is Unit.NONE and of_requests)):
        return False
    share = level / 100 if unit is Unit.PERCENT or (unit is Unit.NONE and values.max() > 1) else level
    return (1 - share if kind is Kind.SUCCESS else share) >= (FAILING_SHARE if of_requests else FULL_SHARE)


def _refusals(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each component that ends by refusing much of what it is asked."""
    for metric in (metric for metric in metrics if metric.name.endswith(REFUSED)):
        values = (row := evidence.data.values[metric.row])[np.isfinite(row)]
        if len(values) >= ENDS:
            first, last = _end_levels(values)
            if is_flood(first, last):
                said = f"is {first:.0%} at the start and {last:.0%} at the end"
                yield lead(metric.component, of_series(evidence, metric, said), None, "unknown")


def _stopped_series(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each component whose samples of a measure end, while another's go on."""
    times, present = evidence.data.times, np.isfinite(evidence.data.values)
    counts, ends = present.sum(axis=1), len(times) - np.argmax(present[:, ::-1], axis=1)
    by_measure: dict[str, dict[str, Metric]] = defaultdict(dict)
    for metric in sorted(metrics, key=lambda metric: ends[metric.row]):
        if metric.kind in (Kind.UP, Kind.LATENCY, Kind.TRAFFIC) and counts[metric.row]:
            by_measure[metric.name][metric.component] = metric
    for alike in by_measure.values():
        latest = max(ends[metric.row] for metric in alike.values())
        for metric in alike.values():
            end = ends[metric.row]
            if counts[metric.row] >= max(FEWEST, end / 2) and latest - end >= FEWEST:
                said = f"has no samples after {clock(times[end - 1])}, though the others' go on"
                yield lead(metric.component, of_series(evidence, metric, said), float(times[end]), "unknown")


def _bad_spans(evidence: Evidence) -> Iterator[Finding]:
    """Yield a lead for each operation that fails or is slow throughout, if no span within it accounts for that."""
    within: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in evidence.data.rows:
        within[span.trace_id, span.parent_id].append(span)
    for (service, operation), own in _by_operation(evidence.data.rows).items():
        pairs = [(span, within.get((span.trace_id, span.span_id), ())) for span in own]
        failed = [span.error and not any(child.error for child in inner) for span, inner in pairs]
        slow = [span.duration - sum(child.duration for child in inner) >= SLOW_SECONDS for span, inner in pairs]
        if not (flags := next(filter(_holds_throughout, (failed, slow)), None)):
            continue
        bad = [span for span, flag in zip(own, flags, strict=True) if flag]
        took = quantity(median(span.duration for span in bad), Unit.SECONDS)
        what, cause = ("failed", "errors") if flags is failed else (f"took about {took}", "delay")
        text = f"{service}'s {operation} {what} in {len(bad)} of {plural(len(own), 'span')}; {NO_EARLIER}."
        yield lead(service, _of_span(evidence, bad[0], text), None, cause)


def _more_calls(evidence: Evidence) -> Iterator[Finding]:
    """Yield a lead for each operation that has slowed by making more calls, each of which may be as quick as ever."""
    calls = Counter((span.trace_id, span.parent_id) for span in evidence.data.rows)
    for (service, operation), own in _by_operation(evidence.data.rows).items():
        if (count := len(own) // ENDS) < FEWEST:
            continue
        ends = own[:count], own[-count:]
        made, makes = (median_low(calls[span.trace_id, span.span_id] for span in end) for end in ends)
        took, takes = (median(span.duration for span in end) for end in ends)
        if makes >= SLOWER_RATIO * max(made, 1) and takes >= max(SLOWER_RATIO * took, took + SLOWER_SECONDS):
            old, new = (quantity(seconds, Unit.SECONDS) for seconds in (took, takes))
            text = f"{service}'s {operation} went from {plural(made, 'call')} in {old} to {makes:,} in {new} "
            text += f"(medians of its first and its last {count:,} spans)."
            yield lead(service, _of_span(evidence, own[-1], text), None, "delay")


def _by_operation(spans: Sequence[Span]) -> dict[tuple[str, str], list[Span]]:
    operations: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in spans:
        operations[span.service, span.operation].append(span)
    return operations


def _of_span(evidence: Evidence, span: Span, text: str) -> Fact:
    citation = Citation(evidence=evidence.id, quote=f"trace={span.trace_id} span={span.span_id}")
    return Fact(text=text, citations=(citation,))


def _holds_throughout(flags: Sequence[bool]) -> bool:
    count = max(len(flags) // ENDS, 1)
    return is_steady(flags[:count], flags[-count:])

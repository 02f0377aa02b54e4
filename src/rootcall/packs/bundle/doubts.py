"""Finds what forbids "no incident" in saved files, though triage takes it for no trouble.

Triage looks for a change, and people often save only the bad stretch. Whether such a level is usual cannot be told, nor
what a series that stops or a flood of warnings means, so each of these is a lead and never a cause.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import fmean, median

import numpy as np

from rootcall.packs.bundle.leads import lead
from rootcall.plugin import Citation, Evidence, Fact, Finding, Kind, LogLine, Metric, Span, Unit
from rootcall.sdk.logs import QUOTE_CHARACTERS, Level, Record, records_of
from rootcall.sdk.metrics import Floats, label_text
from rootcall.sdk.text import plural, quantity, shortened
from rootcall.sdk.times import clock

FAILING_SHARE = 0.05  # of requests or of log records; few services live with more
SLOW_SECONDS = 2.0
FULL_SHARE = 0.95
FLOOD_SHARE = 0.3  # of the last log records
STEADY_RATIO = 2.0  # between the levels at the two ends; triage itself sees a larger change
ENDS = 5  # the first and the last fifth of the data stand for its start and its end
MOST_LINES = 1000  # at each end of a service's log
FEWEST = 5  # records or samples that are more than an accident
MOST_LEADS = 5  # of each sort

_SECONDS = {Unit.SECONDS: 1.0, Unit.MILLISECONDS: 1e-3, Unit.MICROSECONDS: 1e-6}
_CAUSES = {
    Kind.UP: "dependency_down",
    Kind.LATENCY: "delay",
    Kind.ERRORS: "errors",
    Kind.SUCCESS: "errors",
    Kind.CPU: "cpu_saturation",
    Kind.MEMORY: "memory_pressure",
    Kind.DISK: "disk_pressure",
}
_FLOODS: dict[str, Callable[[Record], bool]] = {
    "requests that were refused or given up": lambda record: bool(record.access and 400 <= record.access.status < 500),
    "warnings": lambda record: record.level is Level.WARNING,
}
_NO_EARLIER = "nothing earlier shows whether that is usual"


def doubts_in(files: Mapping[str, Evidence], metrics: Sequence[Metric]) -> tuple[Finding, ...]:
    """Return the leads in a bundle's series, spans and logs, which `files` holds by name."""
    sorts = (
        _bad_levels(files["metrics.csv"], metrics) if metrics else (),
        _stopped_series(files["metrics.csv"], metrics) if metrics else (),
        _bad_spans(files["traces.csv"]) if "traces.csv" in files else (),
        _bad_logs(files["logs.jsonl"]) if "logs.jsonl" in files else (),
    )
    return tuple(chain.from_iterable(islice(found, MOST_LEADS) for found in sorts))


def _of_series(evidence: Evidence, metric: Metric, said: str) -> Fact:
    citation = Citation(evidence=evidence.id, quote=label_text(evidence.data.labels[metric.row]))
    return Fact(text=f"{metric.component} {metric.name} {said}.", citations=(citation,))


def _bad_levels(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each series that starts and ends at about the same bad level."""
    for metric in (metric for metric in metrics if metric.kind in _CAUSES):
        row = evidence.data.values[metric.row]
        if not len(values := row[np.isfinite(row)]):
            continue
        count = max(len(values) // ENDS, 1)
        low, high = sorted(median(end.tolist()) for end in (values[:count], values[-count:]))
        if high <= STEADY_RATIO * low and all(_is_bad(metric, level, values) for level in (low, high)):
            first, last = (quantity(median(end.tolist()), metric.unit) for end in (values[:count], values[-count:]))
            said = f"is {first}" if first == last else f"is {first} at the start and {last} at the end"
            fact = _of_series(evidence, metric, f"{said}; {_NO_EARLIER}")
            yield lead(metric.component, fact, None, _CAUSES[metric.kind])


def _is_bad(metric: Metric, level: float, values: Floats) -> bool:
    kind, unit = metric.kind, metric.unit
    if kind is Kind.UP:
        return level == 0
    if kind is Kind.LATENCY:
        return level * _SECONDS.get(unit, 0.0) >= SLOW_SECONDS
    of_requests = kind in (Kind.ERRORS, Kind.SUCCESS)
    if not (unit in (Unit.PERCENT, Unit.RATIO) or (unit is Unit.NONE and of_requests)):
        return False
    share = level / 100 if unit is Unit.PERCENT or (unit is Unit.NONE and values.max() > 1) else level
    return (1 - share if kind is Kind.SUCCESS else share) >= (FAILING_SHARE if of_requests else FULL_SHARE)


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
                yield lead(metric.component, _of_series(evidence, metric, said), float(times[end]), "unknown")


def _bad_spans(evidence: Evidence) -> Iterator[Finding]:
    """Yield a lead for each operation that fails or is slow throughout, if no span within it accounts for that."""
    within: dict[tuple[str, str], list[Span]] = defaultdict(list)
    operations: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in evidence.data.rows:
        within[span.trace_id, span.parent_id].append(span)
        operations[span.service, span.operation].append(span)
    for (service, operation), own in operations.items():
        pairs = [(span, within.get((span.trace_id, span.span_id), ())) for span in own]
        failed = [span.error and not any(child.error for child in inner) for span, inner in pairs]
        slow = [span.duration - sum(child.duration for child in inner) >= SLOW_SECONDS for span, inner in pairs]
        if not (flags := next(filter(_holds_throughout, (failed, slow)), None)):
            continue
        bad = [span for span, flag in zip(own, flags, strict=True) if flag]
        took = quantity(median(span.duration for span in bad), Unit.SECONDS)
        what, cause = ("failed", "errors") if flags is failed else (f"took about {took}", "delay")
        text = f"{service}'s {operation} {what} in {len(bad)} of {plural(len(own), 'span')}; {_NO_EARLIER}."
        citation = Citation(evidence=evidence.id, quote=f"trace={bad[0].trace_id} span={bad[0].span_id}")
        yield lead(service, Fact(text=text, citations=(citation,)), None, cause)


def _holds_throughout(flags: Sequence[bool]) -> bool:
    count = max(len(flags) // ENDS, 1)
    return _is_steady(flags[:count], flags[-count:])


def _is_steady(first: Sequence[bool], last: Sequence[bool]) -> bool:
    """Return whether a telling share is set at both ends. Counts vary more than levels do, so they get more room."""
    low, high = sorted((fmean(first), fmean(last)))
    return (low + high) / 2 >= FAILING_SHARE and high <= STEADY_RATIO**2 * low


def _bad_logs(evidence: Evidence) -> Iterator[Finding]:
    by_service: dict[str, list[LogLine]] = defaultdict(list)
    for line in evidence.data.rows:
        by_service[line.service].append(line)
    for service, lines in by_service.items():
        if (count := min(len(lines) // ENDS, MOST_LINES)) < FEWEST:
            continue
        first, last = records_of(lines[:count]), records_of(lines[-count:])
        for bad, what, remark, cause in islice(_bad_records(first, last), 1):
            text = f"{len(bad):,} of {service}'s last {len(last):,} log records are {what}, such as "
            text += f"“{shortened(bad[-1].text, QUOTE_CHARACTERS)}”{remark}."
            fact = Fact(text=text, citations=(Citation(evidence=evidence.id, quote=bad[-1].quote()),))
            yield lead(service, fact, None, cause)


def _bad_records(first: list[Record], last: list[Record]) -> Iterator[tuple[list[Record], str, str, str]]:
    """Yield each doubtful sort among a log's last records: those records, their name, a remark and a cause."""
    errors = [record for record in last if record.level >= Level.ERROR]
    if len(errors) >= FEWEST and _is_steady(*([r.level >= Level.ERROR for r in end] for end in (first, last))):
        yield errors, "errors", f"; its first are alike, and {_NO_EARLIER}", "errors"
    if _slow(first) and (slow := _slow(last)):
        what = f"about something that took {quantity(SLOW_SECONDS, Unit.SECONDS)} or more"
        yield slow, what, f"; its first are alike, and {_NO_EARLIER}", "delay"
    for what, is_one in _FLOODS.items():
        before, after = list(filter(is_one, first)), list(filter(is_one, last))
        share = len(after) / len(last)
        if len(after) >= FEWEST and share >= max(FLOOD_SHARE, STEADY_RATIO * len(before) / len(first)):
            yield after, what, f", against {len(before):,} of its first {len(first):,}", "unknown"


def _slow(records: list[Record]) -> list[Record]:
    """Return the records that say that something was slow, if most of those that time anything do."""
    timed = [(record, seconds) for record in records if (seconds := record.seconds) is not None]
    slow = [record for record, seconds in timed if seconds >= SLOW_SECONDS]
    return slow if len(slow) >= max(FEWEST, len(timed) / 2) else []

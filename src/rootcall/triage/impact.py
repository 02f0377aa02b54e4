"""Counts the requests that failed or slowed, in the anchor and in what the faults reached."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.metrics import Kind
from rootcall.core.report import Impact
from rootcall.core.series import Floats, median, quantile
from rootcall.core.system import Origin
from rootcall.core.telemetry import Metric
from rootcall.core.times import MINUTE, clock, span
from rootcall.core.units import Unit, base, quantity
from rootcall.logs.records import SERVER_ERROR
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.inputs import TriageInput
from rootcall.triage.log_errors import cite
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind
from rootcall.triage.ranking import Ranking

MOST_COMPONENTS = 3  # a request passes through several, so more would only count it again
FEWEST_REQUESTS = 3  # fewer may be the usual strays
WORSE_TIMES = 2.0  # its usual share of failures, or its usual time, for a request to count as affected
USUAL_QUANTILE = 0.95  # of a calm minute's requests; nearly all of them are faster than this
LEAST_SLOW_SHARE = 0.15  # of requests; noise alone puts a few beyond any usual time
LEAST_SLOW_SECONDS = 0.05  # nobody notices a request that takes less
PAUSE_GAPS = 5.0  # times the mean gap between affected requests; a shorter silence does not end the trouble

_WORD = re.compile(r"[a-z0-9]+")
_MEDIAN = re.compile(r"(?i)p50(?!\d)|median")


class _Request(NamedTuple):
    time: float
    failed: bool
    seconds: float | None
    citation: Callable[[], Citation]


class _Count(NamedTuple):
    """The requests of one stretch of time, and how many of them failed or, with `slower_than`, were slow."""

    since: float
    until: float
    ongoing: bool
    requests: float
    affected: float | None
    citations: tuple[Citation, ...]
    slower_than: float | None = None


def impact_of(faulty: Sequence[str], ranking: Ranking, inputs: TriageInput) -> tuple[Impact, ...]:
    """Return what can be counted, those nearest to the users first. Exact counts go before integrated rates."""
    reached = [name for fault in faulty for name in ranking.affected.get(fault, ())]
    names = list(dict.fromkeys([*inputs.anchor.entities, *reached, *faulty]))
    depth = {name: len(ranking.calls.below(name)) for name in names}
    names.sort(key=lambda name: (name not in inputs.anchor.entities, -depth[name]))
    found: list[Impact] = []
    for name in names:
        if len({impact.component for impact in found}) == MOST_COMPONENTS:
            break
        # A proxy in front of another has the very same requests.
        reported = {(impact.effect, impact.affected, impact.requests) for impact in found}
        own = _impacts(name, ranking, inputs)
        found += [impact for impact in own if (impact.effect, impact.affected, impact.requests) not in reported]
    return tuple(found)


def _impacts(name: str, ranking: Ranking, inputs: TriageInput) -> list[Impact]:
    logged, traced, onset = _logged(name, inputs), _traced(name, inputs), ranking.onset
    failed = (
        (Origin.LOGS, _failed(logged, onset)),
        (Origin.METRICS, _failed_in_series(name, ranking, inputs)),
        (Origin.SPANS, _failed(traced, onset)),
    )
    timed = any(request.seconds is not None for request in logged)
    slowed = (
        (Origin.LOGS, _slowed(logged, onset)),
        (Origin.METRICS, None if timed else _slowed_in_series(name, ranking, inputs)),
        (Origin.SPANS, _slowed(traced, onset)),
    )
    counts = [(origin, count) for origin, count in failed if count][:1]
    # Beside a count of failures, how many requests merely arrived meanwhile adds nothing.
    counts += [(origin, count) for origin, count in slowed if count and (count.affected or not counts)][:1]
    return [_impact(name, origin, count) for origin, count in counts]


def _impact(name: str, origin: Origin, count: _Count) -> Impact:
    estimated, slow = origin is Origin.METRICS, count.slower_than is not None
    rounded = _roughly if estimated else round
    requests, affected = rounded(count.requests), None if count.affected is None else rounded(count.affected)
    whole = f"{requests:,} {'traced ' if origin is Origin.SPANS else ''}requests"
    what = f"took over {quantity(count.slower_than or 0.0, Unit.SECONDS)}" if slow else "failed"
    if affected is None:
        text = f"About {whole} reached {name} while it was slow"
    elif estimated and slow:  # a median says only that so many were slower
        text = f"Of about {whole} to {name}, at least {affected:,} {what}"
    else:
        share = (count.affected or 0.0) / count.requests
        text = f"{'About ' if estimated else ''}{affected:,} of {whole} to {name} {what}"
        text += f" ({share:.0%})" if share >= 0.01 else " (under 1%)"
    last = "the end of the window" if count.ongoing else clock(count.until)
    text += f", for {span(max(1.0, count.until - count.since))}, from {clock(count.since)} UTC to {last}."
    return Impact(
        component=name,
        effect="slowed" if slow else "failed",
        affected=affected,
        requests=requests,
        estimated=estimated,
        since=count.since,
        until=count.until,
        ongoing=count.ongoing,
        fact=Fact(text=text, citations=count.citations),
        slower_than=count.slower_than,
    )


def _roughly(value: float) -> int:
    """Return the value to two significant digits, since a rate's window blurs both ends of a stretch."""
    return round(float(f"{value:.2g}"))


def _logged(name: str, inputs: TriageInput) -> list[_Request]:
    """Return a service's access lines, unless they are only a sample, which keeps failures before successes."""
    records = [record for record in inputs.survey.by_service.get(name, ()) if record.access]
    if any(inputs.ledger[key].cut for key in {record.source for record in records}):
        return []
    return [
        _Request(record.time or 0.0, access.status >= SERVER_ERROR, access.seconds, partial(cite, record))
        for record in records
        if (access := record.access)
    ]


def _traced(name: str, inputs: TriageInput) -> list[_Request]:
    entries = (request.entry for request in inputs.traffic[1].requests if request.entry.service == name)
    ordered = sorted(entries, key=lambda entry: entry.start)
    return [_Request(entry.start, entry.error, entry.duration, partial(inputs.cite_span, entry)) for entry in ordered]


def _calm_minutes(requests: Iterable[_Request], onset: float) -> list[list[_Request]]:
    """Return the requests before the onset, by the minute, so that a median of those leaves out earlier faults."""
    minutes: dict[int, list[_Request]] = defaultdict(list)
    for request in requests:
        if request.time < onset - HOLD_SECONDS:
            minutes[int(request.time // MINUTE)].append(request)
    return list(minutes.values())


def _failed(requests: Sequence[_Request], onset: float) -> _Count | None:
    if not (minutes := _calm_minutes(requests, onset)):
        return None
    usual = median([np.mean([request.failed for request in minute]) for minute in minutes])
    # An onset that was found in rates comes a little after the first failure.
    earliest = onset if usual else onset - HOLD_SECONDS
    count = _counted(requests, [request for request in requests if request.failed and request.time >= earliest])
    return count if count and (count.affected or 0) > WORSE_TIMES * usual * count.requests else None


def _slowed(requests: Sequence[_Request], onset: float) -> _Count | None:
    timed = [request for request in requests if request.seconds is not None]
    if not (minutes := _calm_minutes(timed, onset)):
        return None
    usual = median([quantile([r.seconds or 0.0 for r in minute], USUAL_QUANTILE) for minute in minutes])
    bar = _slow_bar(float(usual))
    late = (request for request in timed if request.time >= onset - HOLD_SECONDS and not request.failed)
    count = _counted(timed, [request for request in late if (request.seconds or 0.0) > bar])
    enough = count and (count.affected or 0) >= LEAST_SLOW_SHARE * count.requests
    return count._replace(slower_than=bar) if count and enough else None


def _slow_bar(usual: float) -> float:
    return float(f"{max(WORSE_TIMES * usual, LEAST_SLOW_SECONDS):.2g}")


def _counted(requests: Sequence[_Request], affected: Sequence[_Request]) -> _Count | None:
    if len(affected) < FEWEST_REQUESTS:
        return None
    since, until = affected[0].time, affected[-1].time
    ongoing = requests[-1].time - until <= PAUSE_GAPS * (until - since) / len(affected)
    until = requests[-1].time if ongoing else until
    total = sum(since <= request.time <= until for request in requests)
    return _Count(since, until, ongoing, total, len(affected), (affected[0].citation(),))


class _Stretch(NamedTuple):
    """A series that got worse, and its traffic, at each sample for as long as it was."""

    metric: Metric
    usual: float
    values: Floats
    requests: Floats
    whole: _Count


def _stretches(name: str, sign: SymptomKind, ranking: Ranking, inputs: TriageInput) -> Iterator[_Stretch]:
    for seen in ranking.observed.series.observations:
        own = seen.component == name and seen.sign is sign and not (seen.peer or seen.part or seen.routine)
        if own and seen.score >= NOTABLE and (stretch := _stretch(seen, inputs)):
            yield stretch


def _stretch(seen: Observation, inputs: TriageInput) -> _Stretch | None:
    if seen.metric is None or seen.metric not in inputs.metrics:
        return None
    row, times = inputs.metrics.index(seen.metric), inputs.times
    if (traffic := _traffic_for(row, inputs)) is None:
        return None
    during = (times >= seen.since) & (times < (seen.until or np.inf))
    values, rates = inputs.values([row, traffic])[:, during]
    requests, factor = np.nan_to_num(rates) * inputs.step, base(seen.metric.unit)[1]
    if requests.sum() < FEWEST_REQUESTS:
        return None
    cited = (inputs.cite(seen.metric), inputs.cite(inputs.metrics[traffic]))
    count = _Count(seen.since, seen.until or float(times[-1]), seen.until is None, float(requests.sum()), None, cited)
    return _Stretch(seen.metric, seen.usual * factor, values * factor, requests, count)


def _traffic_for(row: int, inputs: TriageInput) -> int | None:
    """Return the rate of the requests that a series is about: the one most like it, if only one is."""
    metric = inputs.metrics[row]

    def marks(series: Metric) -> set[tuple[str, str]]:
        """Return its labels and the words of its name, which tell one backend or route from another."""
        words = (("word", word) for word in _WORD.findall(series.name.lower()))
        return {*inputs.table(series.evidence).labels[series.row].items(), *words}

    likeness = {
        other: len(marks(rate) & marks(metric))
        for other in inputs.rows[Kind.TRAFFIC].tolist()
        if (rate := inputs.metrics[other]).component == metric.component and not rate.peer
        if rate.unit is Unit.PER_SECOND and metric.family in (rate.family, None)
    }
    best = [other for other, shared in likeness.items() if shared == max(likeness.values())]
    return best[0] if len(best) == 1 else None


def _failed_in_series(name: str, ranking: Ranking, inputs: TriageInput) -> _Count | None:
    counts = []
    for stretch in _stretches(name, SymptomKind.FAILING, ranking, inputs):
        if base(stretch.metric.unit)[0] is Unit.RATIO and stretch.metric.kind in (Kind.ERRORS, Kind.SUCCESS):
            shares = 1 - stretch.values if stretch.metric.kind is Kind.SUCCESS else stretch.values
            failed = float(np.nansum(np.clip(shares, 0, 1) * stretch.requests))
            if failed >= FEWEST_REQUESTS:
                counts.append(stretch.whole._replace(affected=failed))
    return max(counts, key=lambda count: count.affected or 0.0, default=None)


def _slowed_in_series(name: str, ranking: Ranking, inputs: TriageInput) -> _Count | None:
    """Estimate the slow requests from a median: while it is over the bar, half are. A mean or a tail cannot say."""
    counts = []
    for stretch in _stretches(name, SymptomKind.SLOW, ranking, inputs):
        if base(stretch.metric.unit)[0] is Unit.SECONDS:
            bar = _slow_bar(stretch.usual)
            over = float(stretch.requests[stretch.values > bar].sum())
            affected = over / 2 if _MEDIAN.search(stretch.metric.name) and over / 2 >= FEWEST_REQUESTS else None
            if over:
                counts.append(stretch.whole._replace(affected=affected, slower_than=bar))
    return max(counts, key=lambda count: (count.affected or 0.0, count.requests), default=None)

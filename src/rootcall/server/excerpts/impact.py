"""The requests that an impact gives, counted afresh from the evidence that it cites."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Citation
from rootcall.core.evidence import Evidence
from rootcall.core.metrics import Kind
from rootcall.core.report import Impact
from rootcall.core.series import Floats, SeriesTable
from rootcall.core.telemetry import Metric
from rootcall.core.times import span
from rootcall.core.units import Unit, base, quantity
from rootcall.server.excerpts.rows import Quoted, Tally
from rootcall.triage.charts import row_of
from rootcall.triage.inputs import resampled

STORED_SECONDS = 0.001  # a stored report's times may be off by this much


class Served(NamedTuple):
    time: float
    failed: bool
    seconds: float | None


def counted(impact: Impact, source: str, requests: Iterable[Served]) -> Tally:
    during = [own for own in requests if impact.since - STORED_SECONDS <= own.time <= impact.until + STORED_SECONDS]
    rows = [["All requests", f"{len(during):,}"]]
    if bar := impact.slower_than:
        slow = sum(not own.failed and (own.seconds or 0.0) > bar for own in during)
        rows.append([f"Those that succeeded, and took over {quantity(bar, Unit.SECONDS)}", f"{slow:,}"])
    rows.append(["Those that failed", f"{sum(own.failed for own in during):,}"])
    return Tally(f"Counted in {source}", _stretch(impact), rows)


def estimated(impact: Impact, evidence: Evidence, quoted: Quoted) -> Tally | None:
    """Add up the two series that an estimate cites: the one that got worse, and the rate of its requests."""
    cited = [_series(citation, evidence, quoted) for citation in impact.fact.citations]
    if len(cited) != 2 or cited[0] is None or cited[1] is None:
        return None
    (worse, of_worse), (traffic, of_traffic) = cited[0], cited[1]
    times, step = of_traffic.times, of_traffic.step
    end = impact.until + (STORED_SECONDS if impact.ongoing else -STORED_SECONDS)
    during = (times >= impact.since - STORED_SECONDS) & (times <= end)
    requests = np.nan_to_num(of_traffic.values[traffic.row][during]) * step
    values = resampled(of_worse.values[[worse.row]], of_worse, times)[0][during] * base(worse.unit)[1]
    rows = [[f"Requests: the rate at each of {len(requests):,} samples, times {span(step)}", f"{requests.sum():,.0f}"]]
    rows += _affected(impact, worse, values, requests)
    note = "The fact rounds these to two digits, since a rate blurs both ends of the stretch."
    return Tally("Added up from its two series", _stretch(impact), rows, note)


def _stretch(impact: Impact) -> list[tuple[str, float | None]]:
    return [("From" if impact.ongoing else f"For {span(impact.until - impact.since)} from", impact.since)]


def _affected(impact: Impact, metric: Metric, values: Floats, requests: Floats) -> Iterable[list[str]]:
    if impact.effect == "failed":
        shares = np.clip(1 - values if metric.kind is Kind.SUCCESS else values, 0, 1)
        yield ["Failed: each sample's requests, times the share that failed", f"{np.nansum(shares * requests):,.0f}"]
    elif impact.slower_than and impact.affected is not None:
        over, bar = requests[values > impact.slower_than].sum(), quantity(impact.slower_than, Unit.SECONDS)
        yield [f"Slow: half of those that came while the median was over {bar}", f"{over / 2:,.0f}"]


def _series(citation: Citation, shown: Evidence, quoted: Quoted) -> tuple[Metric, SeriesTable] | None:
    evidence = shown if citation.evidence == shown.id else quoted.opened(citation.evidence)
    if evidence is None or not isinstance(table := evidence.data, SeriesTable):
        return None
    place = evidence.id, row_of(table, citation.quote)
    return next(((own, table) for own in quoted.telemetry().metrics if (own.evidence, own.row) == place), None)

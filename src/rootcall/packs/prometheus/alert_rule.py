"""Re-runs an alert's rule, to find whether it still fires and how its measure moved."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.components import Components
from rootcall.packs.prometheus.rule_causes import fault_in
from rootcall.plugin import AlertSeries, Evidence, Kind, Metric, Reader, Signal, SignalKind, Status, Unit
from rootcall.sdk.metrics import Floats, meaning_of, unit_of
from rootcall.sdk.signals import pinned_labels, subject_of

MOST_SERIES = 20
FRESH_POINTS = 2  # the newest point may fall before a scrape lands, so the one before it counts as now too
_NAMES_FAILURE = re.compile(r"""=~?\s*["'`](?:5(?:\.\.|xx|\d\d|\.[*+]|\[|\\+d)|(?i:error|fail))|!~\s*["'`]\[?[234]""")


@dataclass(frozen=True)
class RuleRun:
    signal: Signal
    condition: promql.Condition
    whole: Evidence
    measure: Evidence


async def expression_of(signal: Signal, read: Reader) -> str | None:
    """Return an alert's rule. Grafana's payloads and hand-written ones lack it, so it is then looked up by name."""
    name = signal.members[0].get("alertname") if signal.members else None
    if signal.expression or signal.kind is not SignalKind.ALERT or not name:
        return signal.expression
    rules = [rule for rule in (await read("prom_rules", match=name)).data or () if rule.get("name") == name]
    rules.sort(key=lambda rule: not (rule.get("labels") or {}).items() <= signal.members[0].items())
    return rules[0].get("query") if rules else None


async def run_rule(signal: Signal, expression: str, read: Reader, grid: Mapping[str, str]) -> RuleRun:
    condition = promql.condition_of(expression)
    queries = dict.fromkeys([expression.strip(), condition.measure or expression.strip()])
    results = await asyncio.gather(*(read("prom_range", query=query, **grid) for query in queries))
    return RuleRun(signal, condition, results[0], results[-1])


def alert_series(run: RuleRun, components: Components) -> list[AlertSeries]:
    """Return the series that the alerts are about, those that still fire first."""
    source = next((evidence for evidence in (run.measure, run.whole) if evidence.status is Status.OK), None)
    if source is None:
        return []
    whole = run.whole.data if run.whole.status is Status.OK else None
    truths = list(zip(whole.labels, whole.values, strict=True)) if whole else []
    members = run.signal.members or (run.signal.labels,)
    rows = {
        row: member for member in members for row, labels in enumerate(source.data.labels) if _agree(labels, member)
    }
    if not rows and whole:  # the rule's own labels may have replaced the series'
        firing = [labels for labels, _ in truths[:MOST_SERIES]]
        rows = {
            row: members[0]
            for row, labels in enumerate(source.data.labels)
            if any(_agree(labels, fired) for fired in firing)
        }

    condition, measure = run.condition, run.condition.measure
    kind, unit = _meaning(measure, condition.threshold)
    fault = fault_in(measure)
    found = []
    for row, member in list(rows.items())[: MOST_SERIES * 5]:
        labels = source.data.labels[row]
        true = [values for other, values in truths if _agree(other, labels)]
        holds, since = _holding(source.data.times, true)
        name = member.get("alertname", run.signal.title)
        about = labels if subject_of(labels) and not subject_of(member) else {**labels, **member}
        # A sum over one job has no labels left, and its selector then says what it is about.
        component = components.of_alert(about) or components.of_alert(pinned_labels(measure)) or name
        found.append(
            AlertSeries(
                Metric(source.id, row, component, _title(kind, fault is not None, name), kind, unit),
                holds=None if run.whole.failed else holds,
                since=since,
                comparison=condition.comparison,
                threshold=condition.threshold,
                cause=fault.cause if fault else None,
                limit=_limit(fault.limit, condition, unit) if fault else None,
            )
        )
    return sorted(found, key=lambda alert: not alert.holds)[:MOST_SERIES]


def _agree(labels: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return all(other.get(name, value) == value for name, value in labels.items() if name != "__name__")


def _holding(times: Floats, true: list[Floats]) -> tuple[bool, float | None]:
    """Return whether the rule fires now, and when its latest unbroken run began."""
    held = np.flatnonzero(np.isfinite(true).any(axis=0)) if true else np.empty(0, np.intp)
    if not len(held):
        return False, None
    breaks = np.flatnonzero(np.diff(held) > FRESH_POINTS + 1)
    first = held[breaks[-1] + 1] if len(breaks) else held[0]
    return bool(held[-1] >= len(times) - FRESH_POINTS), float(times[first]) if first else None


def _meaning(measure: str, threshold: float | None) -> tuple[Kind, Unit]:
    names = promql.metric_names(measure)
    signs = [token.text for token in promql.tokens(measure) if "{" not in token.inside]
    kind, unit, _ = meaning_of(names[0]) if names else (Kind.OTHER, Unit.NONE, None)
    if "time" in signs and "-" in signs:
        return Kind.OTHER, Unit.NONE if "/" in signs else Unit.SECONDS
    if "histogram_quantile" in signs or (names and names[0].endswith("_sum") and "/" in signs):
        unit = unit_of(names[0]) if names else unit
        timed = unit in (Unit.SECONDS, Unit.MILLISECONDS) or kind is Kind.LATENCY
        return Kind.LATENCY if timed else Kind.OTHER, Unit.NONE if "*" in signs else unit
    share = Unit.PERCENT if "100" in signs else Unit.RATIO if abs(threshold or 0) <= 1.5 else Unit.NONE
    failing = kind in (Kind.ERRORS, Kind.ERROR_COUNT) or _NAMES_FAILURE.search(measure)
    if "/" in signs and len(names) > 1:
        return Kind.ERRORS if failing else Kind.OTHER, share
    if "rate" in signs or "irate" in signs:
        rate = share if "100" in signs else Unit.CORES if kind is Kind.CPU else Unit.PER_SECOND
        return Kind.ERROR_COUNT if failing else Kind.OTHER, rate
    if set(signs) & {"*", "/", "count", "absent", "increase", "changes"}:
        return Kind.OTHER, Unit.NONE
    timed_name = names and names[0].endswith("_seconds")
    of_requests = kind in (Kind.LATENCY, Kind.ERRORS, Kind.SUCCESS)
    return kind if of_requests else Kind.OTHER, Unit.SECONDS if timed_name else unit


def _title(kind: Kind, is_fault: bool, alert: str) -> str:
    names = {Kind.LATENCY: "latency", Kind.ERRORS: "error rate", Kind.ERROR_COUNT: "errors"}
    return f"{alert} value" if is_fault or kind not in names else f"{names[kind]} ({alert})"


def _limit(floor: float | None, condition: promql.Condition, unit: Unit) -> float | None:
    """Return the value at which a series runs out: the floor of a falling value, or 100% of a rising share."""
    if floor is None or condition.comparison in ("<", "<="):
        return floor
    return {Unit.RATIO: 1.0, Unit.PERCENT: 100.0}.get(unit)

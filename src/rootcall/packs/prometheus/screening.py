"""A coarse pass over a large server, which selects the components to read in full. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rootcall.packs.prometheus.batches import Answer, Series
from rootcall.packs.prometheus.components import Components, subject_in
from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.guessing import counts_failures
from rootcall.packs.prometheus.queries import Plan, Server, plain
from rootcall.plugin import Kind, SeriesTable
from rootcall.sdk.metrics import Floats
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import MINUTE, span
from rootcall.sdk.timeseries import GOING_ON, movements

BY_NAME = "metrics by name"
MOST_FOCUSED = 20  # components that are read in full
LEAST_MOVE = 0.3  # as a log ratio, so about a third
STRAY_SHARE = 0.01  # of requests; added to an error rate, so that one failure after none is no great move
STRAY_RATE = 0.02  # a second; the same for a count of failures
EVENT = 2.0  # the size of a move past a threshold, or out of sight
REGULAR_SHARE = 0.8  # of the samples; a series that has fewer comes and goes anyway
LEAD_SECONDS = 10 * MINUTE  # a move that ended longer than this before the case began counts for less
EARLIER = 0.25  # the weight of such a move
_COUNTERS = ("_total", "_count", "_sum")


def by_name_plan(server: Server, metrics: Sequence[str]) -> Plan:
    """Plan one query for hundreds of metrics. `rate` would drop their names, so counters are read raw."""
    labels = conventions().labels
    # Working out a workload costs for every series, so it is left out where a better label names services.
    named = server.known(labels.component)[:1] != ("workload",)
    component = [label for label in labels.component if not (named and label == "workload")]
    kept = ["cluster", "namespace", *component, *labels.statuses, "quantile"]
    source = server.select_any(metrics)
    query = server.joined("sum", source, kept, also=("__name__",))
    return Plan(BY_NAME, query, None, source=source, component=labels.component)


class Focus:
    """The components that the coarse pass shows to be worth reading in full."""

    def __init__(
        self,
        coarse: Sequence[Answer],
        aliases: Mapping[str, str],
        types: Mapping[str, str],
        alerted: Sequence[Mapping[str, str]],
        anchor: float,
    ) -> None:
        rows = [
            pair for answer in coarse for pair in zip(answer.series, _move_scores(answer, types, anchor), strict=True)
        ]
        components = Components(((series.labels, series.plan) for series, _ in rows), aliases)
        owners = [_owner(series, components) for series, _ in rows]
        scores: dict[str, float] = defaultdict(float)
        for owner, (_, score) in zip(owners, rows, strict=True):
            if owner:
                scores[owner] = max(scores[owner], score)
        named = [name for labels in alerted[:MOST_FOCUSED] if (name := components.of_alert(labels)) in scores]
        moved = sorted(filter(scores.get, scores), key=lambda name: -scores[name])
        ranked = list(dict.fromkeys([*named[: MOST_FOCUSED // 2], *moved]))
        self.chosen, self.passed_over = ranked[:MOST_FOCUSED], ranked[MOST_FOCUSED:]
        self._quiet = len(scores) - len(ranked)
        self._rows: dict[Plan | str, list[Mapping[str, str]]] = defaultdict(list)
        """Of the chosen components, by plan and by family or, if they were screened by name, by metric."""
        self._scores: dict[Plan | str, float] = defaultdict(float)
        for owner, (series, score) in zip(owners, rows, strict=True):
            for key in _keys(series) if owner in self.chosen else ():
                self._rows[key].append(series.labels)
                self._scores[key] = max(self._scores[key], score)

    def moved(self, plan: Plan) -> float:
        return max([self._scores[plan], *(self._scores[metric] for metric in plan.selected)])

    def rows_for(
        self, wide: Sequence[Plan], deferred: Sequence[Plan], guessed: Sequence[Plan]
    ) -> list[tuple[Plan, list[Mapping[str, str]]]]:
        """Return each plan that the chosen components have series of, with their labels, what moved most first."""
        found = [(plan, self._rows[plan]) for plan in wide]
        found += [(plan, self._rows[f"family {plan.family}"]) for plan in deferred]
        # Requests are what the rest is weighed against. Any other metric that stayed as it was can wait.
        wanted = (plan for plan in guessed if plan.family or self.moved(plan))
        found += [(plan, self._rows[plan.metric] or self._rows[f"{plan.family}_count"]) for plan in wanted]
        return sorted((pair for pair in found if pair[1]), key=lambda pair: -self.moved(pair[0]))

    def notes(self, step: float) -> list[str]:
        notes = []
        if self.passed_over:
            notes.append(f"Too much moved to read it all closely; left out: {listed(self.passed_over)}.")
        if self._quiet:
            notes.append(
                f"{plural(self._quiet, 'component')} showed no change at a step of {span(step)}, and got no closer "
                "look, so a briefer fault there may be missed. --namespace or a larger 'series_budget' reads more."
            )
        return notes


def _owner(series: Series, components: Components) -> str | None:
    """Return the component that a series is about. For a shared proxy, that is the backend."""
    plan, subject = series.plan, subject_in(series.labels, series.plan)
    if subject and plan.fixed and (backend := components.at(series.labels, plan.peer, subject.namespace)):
        return backend
    return components.name(subject) if subject else None


def _keys(series: Series) -> tuple[Plan | str, ...]:
    plan = series.plan
    if plan.name == BY_NAME:
        return (_metric_of(series),)
    return (plan, f"family {plan.family}") if plan.kind or plan.measure else ()


def _metric_of(series: Series) -> str:
    return plain(series.labels.get("__name__", ""))


def _move_scores(answer: Answer, types: Mapping[str, str], anchor: float) -> list[float]:
    """Return how far each of an answer's series moved, or 0 if that is too little to look into."""
    if not answer.series:
        return []
    times = answer.evidence.data.times
    values = np.array([_levels(series, times, types) for series in answer.series])
    values[:, 0] = np.nan  # the first rate may reach back to before the history began
    moved = movements(SeriesTable(times, [series.labels for series in answer.series], values))
    sizes = np.where(moved.size >= LEAST_MOVE, moved.size, 0.0)
    sizes[(moved.until != GOING_ON) & (moved.until < np.searchsorted(times, anchor - LEAD_SECONDS))] *= EARLIER
    present = np.isfinite(values)
    regular = present.sum(axis=1) > REGULAR_SHARE * (len(times) - present[:, ::-1].argmax(axis=1))
    gone = regular & ~present[:, -1] & present[:, -1].any()
    return [
        max(size, EVENT * (vanished or _crossed(series))) if _keys(series) else 0.0
        for series, size, vanished in zip(answer.series, sizes.tolist(), gone.tolist(), strict=True)
    ]


def _levels(series: Series, times: Floats, types: Mapping[str, str]) -> Floats:
    """Return a series' values for comparison: a counter as its rate, and failures with a small floor added."""
    values, metric = series.values, _metric_of(series)
    if series.plan.name != BY_NAME:
        strays = {Kind.ERRORS: STRAY_SHARE, Kind.ERROR_COUNT: STRAY_RATE}
        return values + strays.get(series.plan.kind or Kind.OTHER, 0.0)
    if not (metric.endswith(_COUNTERS) or types.get(metric) == "counter"):
        return values
    # Many a counter has no series until it first counts. A reset shows as a leap, and is worth a look too.
    unborn = np.cumsum(np.isfinite(values)) == 0
    counts = np.where(unborn, 0.0, values) if unborn[:2].all() else values
    rates: Floats = np.abs(np.diff(counts, prepend=np.nan) / np.diff(times, prepend=np.nan))
    failures = counts_failures(metric) or not series.labels.keys().isdisjoint(conventions().labels.statuses)
    return rates + (STRAY_RATE if failures and not metric.endswith("_sum") else 0.0)


def _crossed(series: Series) -> bool:
    """Return whether a series crossed its threshold. One that is past it all along shows at any step."""
    if not (measure := series.plan.measure) or measure.threshold is None:
        return False
    past = series.values > measure.threshold if measure.above is not None else series.values < measure.threshold
    return bool(past.any() and not past[1:].all())

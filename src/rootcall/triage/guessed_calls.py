"""Guesses calls that the topology does not show. A caller is never faster than its callee."""

from collections import defaultdict

import numpy as np

from rootcall.core.metrics import Kind
from rootcall.core.series import row_means
from rootcall.triage.from_series import SeriesObservations
from rootcall.triage.graph import Graph
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import NOTABLE, SymptomKind
from rootcall.triage.observe import Observed
from rootcall.triage.symptoms import COMPARABLE

UNCOUNTED = 1.2  # times the calls that are known; rates of one flow differ by less
MOST = 30  # components on each side of a guess, since every pair is one
_SPREADING = (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.DOWN)


def with_guesses(inputs: TriageInput, metrics: SeriesObservations) -> Graph:
    graph, proxies, alerting = inputs.calls, inputs.map.proxies, inputs.alerting
    usual = {name: max(series.usual for series in own) for name, own in metrics.latencies.items()}
    uncharted = sorted(name for name in inputs.front if not graph.callees(name))
    if graph.edges and not uncharted:
        # A component outside the topology may stand in front of it.
        entries = [name for name in usual if name in graph and not graph.callers(name)][:MOST]
        outside = [name for name in usual if name not in graph]
        guesses = [(name, entry) for name in outside for entry in entries if usual[name] >= COMPARABLE * usual[entry]]
        return Graph([*graph.edges, *guesses])
    if any(caller not in proxies and callee in inputs.metered and callee in usual for caller, callee in graph.edges):
        return graph  # services' calls are known, and the anchor makes none
    # The anchor may call anything in trouble, and a proxy may pass requests to it. Failing ones are taken to call the
    # faster among them; slow ones need no guess, since the same added time already scores most where it began.
    strongest = sorted((seen for seen in metrics.observations if seen.score >= NOTABLE), key=lambda seen: -seen.score)
    troubled = list(dict.fromkeys(seen.component for seen in strongest if seen.sign in _SPREADING))[:MOST]
    behind = [name for name in troubled if name not in proxies]
    failing = {seen.component for seen in strongest if seen.sign is SymptomKind.FAILING}
    timed = [name for name in behind if name in usual and name in failing and name != alerting]
    guesses = [(caller, callee) for caller in timed for callee in timed if COMPARABLE * usual[caller] > usual[callee]]
    is_probe = alerting in inputs.map.nodes and inputs.map.nodes[alerting].subject.kind == "Host"
    guesses += ((caller, name) for caller in uncharted for name in (troubled if is_probe else behind))
    guesses += (
        (proxy, name)
        for proxy in proxies
        for name in behind
        if not (_knows_backends(proxy, inputs) or (is_probe and name == alerting))
    )
    return Graph([*graph.edges, *(pair for pair in guesses if pair[0] not in graph.below(pair[1]))], guessed=True)


def _knows_backends(proxy: str, inputs: TriageInput) -> bool:
    """Return whether all of a proxy's backends are identified. One such as `be_main` could be any service."""
    backends = inputs.calls.callees(proxy)
    return bool(backends) and all(key in inputs.measured or ":" in key for key in backends)


def unlisted_calls(inputs: TriageInput, observed: Observed, lag: float) -> list[tuple[str, str]]:
    """Return the calls that probably exist where only some services report theirs.

    A service that answers more requests than its known callers make has a caller that says nothing. That is taken to
    be a slower service with no known callee, whose trouble began with the first one's trouble or change."""
    graph, metrics = inputs.calls, observed.series
    made: dict[str, float] = defaultdict(float)
    rows = inputs.rows[Kind.CALL_TRAFFIC]
    for row, mean in zip(rows, np.nan_to_num(row_means(inputs.values(rows))), strict=True):
        made[inputs.metrics[row].peer or ""] += mean
    if not made:
        return []
    rows = inputs.rows[Kind.TRAFFIC]
    served = zip(rows, np.nan_to_num(row_means(inputs.values(rows))), strict=True)
    wanted = {
        inputs.metrics[row].component for row, mean in served if mean > UNCOUNTED * made[inputs.metrics[row].component]
    }
    began: dict[str, float] = {}
    for seen in sorted(observed.current, key=lambda seen: seen.score):
        if (
            seen.score >= NOTABLE
            and seen.sign in (*_SPREADING, SymptomKind.RESTART, SymptomKind.LOGGED)
            and not seen.standing
        ):
            began[seen.component] = seen.since
    changed = {seen.component: seen.since for seen in observed.current if seen.sign is SymptomKind.CHANGE}
    usual = {name: min(series.usual for series in own) for name, own in metrics.latencies.items()}
    silent = [name for name in began if graph.callers(name) and not graph.callees(name)][:MOST]
    began = changed | began
    callees = [name for name in began if name in wanted and name not in inputs.front | inputs.map.proxies][:MOST]
    return [
        (caller, callee)
        for caller in silent
        for callee in callees
        if caller != callee and caller not in graph.below(callee) and abs(began[caller] - began[callee]) <= lag
        if usual.get(caller, 0.0) > usual.get(callee, 0.0)
    ]


def with_named(graph: Graph, named: set[tuple[str, str]]) -> Graph:
    """Add the calls that error messages suggest, unless they would run against those that are known."""
    fitting = [(caller, callee) for caller, callee in named if caller not in graph.below(callee)]
    return Graph([*graph.edges, *fitting], guessed=graph.guessed)

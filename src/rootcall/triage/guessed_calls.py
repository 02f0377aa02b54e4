"""Calls that may exist where the topology says nothing. A caller is never faster than its callee."""

from rootcall.triage.from_series import SeriesObservations
from rootcall.triage.graph import Graph
from rootcall.triage.observations import NOTABLE, Sign
from rootcall.triage.symptoms import COMPARABLE

MOST = 30  # components on each side of a guess, since every pair is one
_SPREADING = (Sign.SLOW, Sign.FAILING, Sign.DOWN)


def with_guesses(graph: Graph, metrics: SeriesObservations, alerting: str | None) -> Graph:
    usual = {name: max(one.usual for one in series) for name, series in metrics.latencies.items()}
    if graph.edges:
        # A component outside the topology may stand in front of it.
        entries = [name for name in usual if name in graph and not graph.callers(name)][:MOST]
        outside = [name for name in usual if name not in graph]
        guesses = [(name, entry) for name in outside for entry in entries if usual[name] >= COMPARABLE * usual[entry]]
        return Graph([*graph.edges, *guesses])
    # With none at all, the alerting one may call any other. Failing ones are taken to call the faster among them;
    # slow ones need no guess, since the same added time already scores most where it began.
    strongest = sorted((seen for seen in metrics.observations if seen.score >= NOTABLE), key=lambda seen: -seen.score)
    troubled = list(dict.fromkeys(seen.component for seen in strongest if seen.sign in _SPREADING))[:MOST]
    failing = {seen.component for seen in strongest if seen.sign is Sign.FAILING}
    timed = [name for name in troubled if name in usual and name in failing and name != alerting]
    guesses = [(caller, callee) for caller in timed for callee in timed if COMPARABLE * usual[caller] > usual[callee]]
    return Graph([*guesses, *((alerting, name) for name in troubled if alerting)], guessed=True)


def with_named(graph: Graph, named: set[tuple[str, str]]) -> Graph:
    """Adds the calls that error messages suggest, unless they would run against those that are known."""
    fitting = [(caller, callee) for caller, callee in named if caller not in graph.below(callee)]
    return Graph([*graph.edges, *fitting], guessed=graph.guessed)

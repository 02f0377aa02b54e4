"""From observations to ranked components: weighs each kind of evidence, and the alert and placement beside it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from rootcall.core.metrics import Kind
from rootcall.triage.findings import decided, explained_by_findings, observe_findings
from rootcall.triage.from_records import observe_records
from rootcall.triage.from_series import observe_series
from rootcall.triage.graph import Graph
from rootcall.triage.guessed_calls import with_guesses, with_named
from rootcall.triage.levels import HOLD_SECONDS
from rootcall.triage.observations import CLEAR, Observation, Sign
from rootcall.triage.scene import Scene
from rootcall.triage.symptoms import ASIDE, EXPLAINED, Board, Scores, signs_of

# Callers share a callee's latency and errors, but not its CPU, so what cannot spread weighs more.
WEIGHTS = {
    Sign.FINDING: 2.0,
    Sign.DOWN: 2.0,
    Sign.RESOURCE: 1.5,
    Sign.GAP: 1.3,
    Sign.FLOW: 1.2,
    Sign.SLOW: 1.0,
    Sign.FAILING: 1.0,
    Sign.OWN_TIME: 1.0,
    Sign.STALL: 1.0,
    Sign.BACKLOG: 1.0,
    Sign.HOSTED: 1.0,
    Sign.RESTART: 0.6,
    Sign.CHANGE: 0.5,
}
SUPPORT = 0.4  # what each further kind of evidence adds, beside the strongest


@dataclass
class Ranked:
    component: str
    score: float
    parts: dict[Sign, float]
    """What each kind of evidence gave, weighted, once others' share of it was taken away."""
    observations: list[Observation]


@dataclass
class Ranking:
    onset: float
    order: list[Ranked]
    graph: Graph
    observations: list[Observation]
    explained_by: dict[str, str]
    """For a component with a symptom, the one that accounts for it."""
    aside: set[str]
    """Components that the alerting one does not depend on."""
    judged: int


def rank(scene: Scene, onset: float) -> Ranking:
    metrics, records = observe_series(scene, onset), observe_records(scene, onset)
    observations = [*metrics.observations, *records.observations, *observe_findings(scene, onset)]
    calls = ((metric.component, metric.peer) for metric in scene.metrics if metric.peer)
    graph = Graph([*scene.telemetry.edges, *records.edges, *calls])
    guessed = with_guesses(graph, metrics, scene.alerting)
    board = Board(with_named(guessed, records.named), metrics, lag=max(HOLD_SECONDS, scene.step))
    for seen in observations:
        board.by_sign[seen.sign].append(seen)
        about_peer = seen.sign in (Sign.SLOW_CALLS, Sign.FAILING_CALLS, Sign.GAP) and seen.peer
        board.observations[about_peer or seen.component].append(seen)
        if seen.sign is Sign.GAP:
            board.observations[seen.component].append(seen)

    signs = signs_of(board)
    _weigh_by_alert(signs, scene, metrics.traffic)
    aside = _unrelated(scene, graph)
    parts: dict[str, dict[Sign, float]] = defaultdict(dict)
    for sign, scores in signs.items():
        for component, score in scores.items():
            if score > 0:
                parts[component][sign] = WEIGHTS[sign] * score * (ASIDE if component in aside else 1.0)
    _blame_nodes(parts, scene, board)
    for component, cause in explained_by_findings(scene).items():
        board.explained_by[component] = cause
        parts[component] = {sign: score * (1 - EXPLAINED) for sign, score in parts[component].items()}
    order = [
        Ranked(name, _total(parts[name].values()), parts[name], board.observations[name])
        for name in scene.measured | set(parts)
    ]
    order.sort(key=lambda ranked: (-round(ranked.score, 9), ranked.component))
    return Ranking(
        onset,
        order,
        graph,
        observations,
        board.explained_by,
        aside,
        metrics.judged + records.judged + len(scene.telemetry.checked),
    )


def _total(parts: Iterable[float]) -> float:
    ordered = sorted(parts, reverse=True)
    return ordered[0] + SUPPORT * sum(ordered[1:]) if ordered else 0.0


def _weigh_by_alert(signs: dict[Sign, Scores], scene: Scene, traffic: Scores) -> None:
    if not scene.telemetry.alerts:
        return
    watched = scene.telemetry.alerts[0].metric
    other = {Kind.LATENCY: Sign.FAILING, Kind.ERRORS: Sign.SLOW, Kind.SUCCESS: Sign.SLOW}.get(watched.kind)
    total = traffic.get(watched.component)
    for sign in (Sign.SLOW, Sign.FAILING, Sign.STALL):
        for component in signs[sign]:
            # A component that is seldom called cannot move the alerting one much.
            share = min(1.0, traffic.get(component, total) / total) if total else 1.0
            signs[sign][component] *= share**0.5 * (ASIDE if sign is other else 1.0)


def _unrelated(scene: Scene, graph: Graph) -> set[str]:
    if not scene.alerting or not graph.callees(scene.alerting):
        return set()
    reached = {scene.alerting, *graph.below(scene.alerting)}
    hosts = {node for component, node in scene.telemetry.placement if component in reached}
    # A workload that no known call touches is set aside too, unless it could be a host or a store.
    known = {name for name in scene.measured if name in graph or name in scene.telemetry.subjects}
    # A fault that a check found has already been weighed against the alert's path.
    return known - reached - hosts - decided(scene)


def _blame_nodes(parts: dict[str, dict[Sign, float]], scene: Scene, board: Board) -> None:
    """Trouble in most of what runs on one node, and in little else, is the node's."""
    hosted: dict[str, set[str]] = defaultdict(set)
    for component, node in scene.telemetry.placement:
        if component in scene.measured:
            hosted[node].add(component)
    totals = {name: _total(found.values()) for name, found in parts.items()}
    troubled = {name for name, total in totals.items() if total >= CLEAR and name not in hosted}
    for node, components in hosted.items():
        here = components & troubled
        quiet = {name for name in components - here if name not in board.explained_by and name in board.graph}
        if len(here) > 1 and len(here) > len(quiet) and len(here) > 2 * len(troubled - here) and len(hosted) > 1:
            parts[node][Sign.HOSTED] = 1.2 * max(totals[name] for name in here)
            board.explained_by |= dict.fromkeys(here, node)
            strongest = (max(board.observations[name], key=lambda seen: seen.score) for name in sorted(here))
            board.observations[node] += (replace(seen, sign=Sign.HOSTED) for seen in strongest)
        elif len(here) == 1 and Sign.RESOURCE in parts[node] and Sign.RESOURCE in parts[min(here)]:
            parts[node][Sign.RESOURCE] *= 1 - EXPLAINED  # one busy pod makes its node busy
            board.explained_by[node] = min(here)

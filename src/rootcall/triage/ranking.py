"""From clues to ranked components: a symptom counts only as far as nothing deeper accounts for it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import fmean, median

from rootcall.core.metrics import Kind
from rootcall.triage.clues import Clue, Sign
from rootcall.triage.findings import explained_by_findings, finding_clues
from rootcall.triage.graph import Graph
from rootcall.triage.levels import HOLD_SECONDS
from rootcall.triage.metric_clues import MetricClues, metric_clues
from rootcall.triage.record_clues import record_clues
from rootcall.triage.scene import Scene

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
    Sign.HOSTED: 1.0,
    Sign.RESTART: 0.6,
    Sign.CHANGE: 0.5,
}
SUPPORT = 0.4  # what each further kind of evidence adds, beside the strongest
EXPLAINED = 0.85  # the most of a symptom that a callee can take over
COMPARABLE = 0.7  # a callee whose score is this share of its caller's has the same symptom
TIME_SHARE = 0.25  # of the caller's added time; a callee may be called several times in one request
ASIDE = 0.3  # what is left of evidence that does not bear on the alert
CLEAR = 0.5  # a symptom that scores this much is plainly there

Scores = dict[str, float]


@dataclass
class Ranked:
    component: str
    score: float
    parts: dict[Sign, float]
    """What each kind of evidence gave, weighted, once others' share of it was taken away."""
    clues: list[Clue]


@dataclass
class Ranking:
    onset: float
    order: list[Ranked]
    graph: Graph
    clues: list[Clue]
    explained_by: dict[str, str]
    """For a component with a symptom, the one that accounts for it."""
    aside: set[str]
    """Components that the alerting one does not depend on."""
    judged: int


@dataclass
class _Board:
    """The clues, indexed by whom they point at."""

    graph: Graph
    metrics: MetricClues
    lag: float
    clues: dict[str, list[Clue]] = field(default_factory=lambda: defaultdict(list))
    by_sign: dict[Sign, list[Clue]] = field(default_factory=lambda: defaultdict(list))
    explained_by: dict[str, str] = field(default_factory=dict)

    def best(self, sign: Sign) -> Scores:
        scores: Scores = {}
        for clue in self.by_sign[sign]:
            scores[clue.component] = max(scores.get(clue.component, 0.0), clue.score)
        return scores

    def began(self, component: str, *signs: Sign) -> float | None:
        clues = [clue for clue in self.clues[component] if clue.sign in signs]
        strongest = max((clue.score for clue in clues), default=0.0)
        return min((clue.since for clue in clues if clue.score >= strongest / 2), default=None)


def rank(scene: Scene, onset: float) -> Ranking:
    metrics, records = metric_clues(scene, onset), record_clues(scene, onset)
    clues = [*metrics.clues, *records.clues, *finding_clues(scene, onset)]
    calls = ((metric.component, metric.peer) for metric in scene.metrics if metric.peer)
    graph = Graph([*scene.telemetry.edges, *records.edges, *calls])
    board = _Board(_assumed(graph, scene), metrics, lag=max(HOLD_SECONDS, scene.step))
    for clue in clues:
        board.by_sign[clue.sign].append(clue)
        about_peer = clue.sign in (Sign.SLOW_CALLS, Sign.FAILING_CALLS, Sign.GAP) and clue.peer
        board.clues[about_peer or clue.component].append(clue)
        if clue.sign is Sign.GAP:
            board.clues[clue.component].append(clue)

    signs = _signs(board)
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
        Ranked(name, _total(parts[name].values()), parts[name], board.clues[name])
        for name in scene.measured | set(parts)
    ]
    order.sort(key=lambda ranked: (-round(ranked.score, 9), ranked.component))
    return Ranking(
        onset,
        order,
        graph,
        clues,
        board.explained_by,
        aside,
        metrics.judged + records.judged + len(scene.telemetry.checked),
    )


def _total(parts: Iterable[float]) -> float:
    ordered = sorted(parts, reverse=True)
    return ordered[0] + SUPPORT * sum(ordered[1:]) if ordered else 0.0


def _assumed(graph: Graph, scene: Scene) -> Graph:
    """With no topology, the alerting component may be waiting on any of the others."""
    if graph.edges or not scene.alerting:
        return graph
    return Graph((scene.alerting, other) for other in scene.measured)


def _signs(board: _Board) -> dict[Sign, Scores]:
    slow, added, gaps = _latency(board)
    links = _links(gaps)
    down = board.best(Sign.DOWN) | {name: score for name, score in board.best(Sign.FINDING).items() if score >= CLEAR}
    failing = board.best(Sign.FAILING)
    for clue in board.by_sign[Sign.FAILING_CALLS]:
        failing[clue.peer or ""] = max(failing.get(clue.peer or "", 0.0), clue.score)
    stalled, skipping = _stalls(board, slow, down)
    flow = _strongest(board.best(Sign.FLOW), skipping)

    slow_left = _unexplained(board, slow, _strongest(links, down, stalled), added)
    failing_left = _unexplained(board, failing, _strongest(slow, down, stalled, flow))
    _blame_common_callers(board, slow, added, slow_left, failing_left)
    signs = {
        Sign.SLOW: slow_left,
        Sign.FAILING: failing_left,
        Sign.GAP: links,
        Sign.FLOW: _unexplained(board, flow, down),
        Sign.STALL: stalled,
        **{sign: board.best(sign) for sign in (Sign.DOWN, Sign.FINDING, Sign.RESOURCE, Sign.OWN_TIME, Sign.RESTART)},
    }
    # A change is a suspect only in a component that is in trouble itself.
    trouble = _strongest(*signs.values())
    signs[Sign.CHANGE] = {name: trouble.get(name, 0.0) for name in board.best(Sign.CHANGE)}
    return signs


def _strongest(*all_scores: Scores) -> Scores:
    merged: Scores = {}
    for scores in all_scores:
        merged |= {name: score for name, score in scores.items() if score > merged.get(name, 0.0)}
    return merged


def _latency(board: _Board) -> tuple[Scores, Scores, dict[tuple[str, str], float]]:
    """How slow each component is, how much time it added, and the delay on each link."""
    slow: Scores = {}
    added: Scores = {}
    for component, series in board.metrics.latencies.items():
        scores = [score for score, _ in series]
        slow[component] = (max(scores) + fmean(scores)) / 2  # percentiles that agree count for more
        added[component] = fmean(rise for _, rise in series)
    own = {
        name: max(rise for _, rise in series) * (slow[name] > 0.1) for name, series in board.metrics.latencies.items()
    }
    gaps = {(metric.component, metric.peer): 0.0 for metric in board.metrics.calls if metric.peer in own}
    for clue in sorted(board.by_sign[Sign.SLOW_CALLS], key=lambda clue: clue.score):
        callee = clue.peer or ""
        if callee in own and clue.added > 0:
            gaps[clue.component, callee] = clue.score * max(0.0, 1 - own[callee] / clue.added)
        if clue.score > slow.get(callee, 0.0):
            slow[callee], added[callee] = clue.score, max(clue.added, added.get(callee, 0.0))
    for clue in board.by_sign[Sign.GAP]:
        edge = (clue.component, clue.peer or "")
        gaps[edge] = max(gaps.get(edge, 0.0), clue.score)
    return slow, added, gaps


def _links(gaps: dict[tuple[str, str], float]) -> Scores:
    """A component's own link is slow if every call into it is, or most calls out of it."""
    inbound: dict[str, list[float]] = defaultdict(list)
    outbound: dict[str, list[float]] = defaultdict(list)
    for (caller, callee), score in gaps.items():
        outbound[caller].append(score)
        inbound[callee].append(score)
    links: Scores = {}
    for component in inbound.keys() | outbound.keys():
        into, out = inbound[component], outbound[component]
        links[component] = max(fmean(into) if into else 0.0, median(out) if len(out) > 1 else 0.0)
        if into and out:
            links[component] += 0.3 * min(max(into), median(out))
    return links


def _stalls(board: _Board, slow: Scores, down: Scores) -> tuple[Scores, Scores]:
    """Traffic that stopped although its callers' did not: those that are stuck, and those that stopped calling."""
    stuck: Scores = {}
    skipping: Scores = {}
    kept = board.metrics.kept_traffic
    for component, score in board.best(Sign.STALL).items():
        callers = [name for name in board.graph.callers(component) if name in kept]
        busy = [name for name in callers if kept[name] > 5 * max(kept.get(component, 0.0), 0.02)]
        if not busy or down.get(component, 0.0) >= CLEAR:
            continue
        if component in board.metrics.latencies or any(slow.get(name, 0.0) >= CLEAR for name in busy):
            stuck[component] = score
        elif len(callers) == 1:
            skipping[busy[0]] = max(skipping.get(busy[0], 0.0), score)
            board.clues[busy[0]] += (clue for clue in board.clues[component] if clue.sign is Sign.STALL)
    return stuck, skipping


def _unexplained(board: _Board, symptom: Scores, deeper: Scores, added: Scores | None = None) -> Scores:
    """What is left of each symptom once callees with the same one, or with `deeper` trouble, have theirs."""
    left: Scores = {}
    for caller, score in symptom.items():
        if score <= 0:
            continue
        shares = {}
        for callee in board.graph.callees(caller):
            share = min(1.0, symptom.get(callee, 0.0) / score / COMPARABLE)
            if share and added and added[caller] > 0:
                share *= min(1.0, added[callee] / (TIME_SHARE * added[caller])) * _in_time(board, caller, callee)
            shares[callee] = min(1.0, max(share, deeper.get(callee, 0.0)))
        most = max(shares, key=lambda callee: shares[callee], default=None)
        left[caller] = score * (1 - EXPLAINED * shares[most]) if most else score
        if most and shares[most] >= CLEAR:
            board.explained_by.setdefault(caller, most)
    return left


def _in_time(board: _Board, caller: str, callee: str) -> float:
    """A cause comes first: a callee that slowed well after its caller did not slow it."""
    first, second = (board.began(name, Sign.SLOW, Sign.SLOW_CALLS) for name in (caller, callee))
    return ASIDE if first and second and second > first + board.lag else 1.0


def _blame_common_callers(board: _Board, slow: Scores, added: Scores, slow_left: Scores, failing_left: Scores) -> None:
    """Callees that slow together for no reason of their own point at the slower caller that they share."""
    roots = dict(slow_left)
    for caller, score in slow.items():
        callees = [name for name in board.graph.callees(caller) if added.get(name, 0.0) < added[caller]]
        siblings = sorted((roots.get(name, 0.0) for name in callees), reverse=True)
        if len(siblings) > 1 and siblings[1] > 0.6 * siblings[0]:
            slow_left[caller] = max(slow_left.get(caller, 0.0), min(score, siblings[1] * 1.5))
            if siblings[1] >= CLEAR:
                # A callee also fails when its slow caller gives up on it.
                failing_left |= {name: failing_left[name] * ASIDE for name in callees if name in failing_left}
                board.explained_by.pop(caller, None)


def _weigh_by_alert(signs: dict[Sign, Scores], scene: Scene, traffic: Scores) -> None:
    if not scene.telemetry.alerts:
        return
    watched = scene.telemetry.alerts[0].metric
    other = {Kind.LATENCY: Sign.FAILING, Kind.ERRORS: Sign.SLOW, Kind.SUCCESS: Sign.SLOW}.get(watched.kind)
    total = traffic.get(watched.component)
    for sign in (Sign.SLOW, Sign.FAILING):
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
    return known - reached - hosts


def _blame_nodes(parts: dict[str, dict[Sign, float]], scene: Scene, board: _Board) -> None:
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
            strongest = (max(board.clues[name], key=lambda clue: clue.score) for name in sorted(here))
            board.clues[node] += (replace(clue, sign=Sign.HOSTED) for clue in strongest)
        elif len(here) == 1 and Sign.RESOURCE in parts[node] and Sign.RESOURCE in parts[min(here)]:
            parts[node][Sign.RESOURCE] *= 1 - EXPLAINED  # one busy pod makes its node busy
            board.explained_by[node] = min(here)

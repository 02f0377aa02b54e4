"""Follows symptoms along the calls: each counts only as far as nothing deeper accounts for it."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean, median

from rootcall.triage.from_series import RECORD, SeriesObservations
from rootcall.triage.graph import Graph
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.weights import ASIDE, EXPLAINED, LATE, UNSEEN

COMPARABLE = 0.7  # a callee whose score is this share of its caller's has the same symptom
SIZE_SHARE = 0.25  # of the caller's added time or changed requests; one request may call a callee several times

Scores = dict[str, float]


@dataclass
class ObservationIndex:
    """The observations, indexed by whom they point at."""

    graph: Graph
    metrics: SeriesObservations
    lag: float
    observations: dict[str, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    by_sign: dict[SymptomKind, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    explained_by: dict[str, str] = field(default_factory=dict)

    def best(self, sign: SymptomKind) -> Scores:
        scores: Scores = {}
        for seen in self.by_sign[sign]:
            scores[seen.component] = max(scores.get(seen.component, 0.0), seen.score)
        return scores

    def began(self, component: str, *signs: SymptomKind) -> float | None:
        if not (observations := [seen for seen in self.observations[component] if seen.sign in signs]):
            return None
        strongest = max(seen.score for seen in observations)
        return min(seen.since for seen in observations if seen.score >= strongest / 2)


def signs_of(index: ObservationIndex, broken: Scores) -> dict[SymptomKind, Scores]:
    """Return each component's own score for each kind of symptom. `broken` are those with a known fault."""
    slow, added, gaps = _latency(index)
    links = _links(gaps)
    down = _strongest(index.best(SymptomKind.DOWN), broken)
    failing = _failures(index)
    stuck, skipping = _stalls(index, slow, failing)
    flow = index.best(SymptomKind.FLOW)
    changed_requests = {
        name: max(seen.added for seen in index.observations[name] if seen.sign is SymptomKind.FLOW) for name in flow
    }

    slow_left = _unexplained(index, slow, _strongest(links, down, stuck, _slow_in_traces(index)), added)
    failing_left = _unexplained(index, failing, _strongest(slow, down, stuck, flow, skipping))
    flow_left = _unexplained(index, flow, down, changed_requests)
    # An access log's 5xx, and failed calls, are its writer's error rate, and come from a callee as that does.
    statuses = {name: score for name, score in flow.items() if score >= NOTABLE and _only_relayed(index, name)}
    flow_left |= _unexplained(index, statuses, _strongest(failing, slow, down, flow))
    _discount_late(index, slow_left, failing_left)
    if not index.graph.guessed:
        links = _strongest(links, _blame_common_callers(index, slow, added, slow_left, failing_left))
    signs = {
        SymptomKind.SLOW: slow_left,
        SymptomKind.FAILING: failing_left,
        SymptomKind.GAP: links,
        SymptomKind.FLOW: _strongest(flow_left, skipping),
        SymptomKind.STALL: stuck,
        # A call whose callee left no span counts as its caller's own time, and a waiting request holds a connection.
        SymptomKind.OWN_TIME: _unexplained(
            index, index.best(SymptomKind.OWN_TIME), _strongest(links, down), spreads=False
        ),
        SymptomKind.BACKLOG: _unexplained(
            index, index.best(SymptomKind.BACKLOG), _strongest(slow, links, down), spreads=False
        ),
        **{
            sign: index.best(sign)
            for sign in (
                SymptomKind.DOWN,
                SymptomKind.FINDING,
                SymptomKind.LOGGED,
                SymptomKind.RESOURCE,
                SymptomKind.RESTART,
            )
        },
    }
    for sign, scores in _traffic_alone(index, _strongest(*signs.values())).items():
        signs[sign] = _strongest(signs.get(sign, {}), scores)
    # A change is a suspect only in a component that is in trouble itself.
    trouble = _strongest(*signs.values())
    signs[SymptomKind.CHANGE] = {name: trouble.get(name, 0.0) for name in index.best(SymptomKind.CHANGE)}
    return signs


def _traffic_alone(index: ObservationIndex, trouble: Scores) -> dict[SymptomKind, Scores]:
    """Score traffic that collapsed or broke a record. Any fault moves traffic, so other trouble discounts this."""
    left = 1 - min(1.0, max(trouble.values(), default=0.0) / CLEAR)
    found: dict[SymptomKind, Scores] = {}
    for sign in (SymptomKind.STALL, SymptomKind.SURGE) if left else ():
        named = (seen for seen in index.by_sign[sign] if seen.cause)
        moved = _strongest(*({seen.component: RECORD if seen.record else seen.score} for seen in named))
        found[sign] = {name: score * left for name, score in moved.items()}
        for name in moved:
            # Traffic comes from above, and so does its cause.
            if callers := [caller for caller in index.graph.callers(name) if caller in moved]:
                found[sign][name] *= 1 - EXPLAINED
                index.explained_by.setdefault(name, callers[0])
    return found


def _slow_in_traces(index: ObservationIndex) -> Scores:
    """Score the components with no latency metric that traces show to be slow, and their callers with none either."""
    scores = {
        name: score for name, score in index.best(SymptomKind.OWN_TIME).items() if name not in index.metrics.latencies
    }
    pending = sorted(scores, key=lambda name: scores[name])
    while pending:
        callee = pending.pop()
        for caller in index.graph.callers(callee):
            if caller not in index.metrics.latencies and scores[callee] >= CLEAR > scores.get(caller, 0.0):
                scores[caller], index.explained_by[caller] = scores[callee], callee
                pending.append(caller)
    return scores


def _only_relayed(index: ObservationIndex, name: str) -> bool:
    """Return whether its clearest errors say only that requests failed or slowed, or that a callee did."""
    own = [seen for seen in index.observations[name] if seen.sign is SymptomKind.FLOW]
    least = max(NOTABLE, max(seen.score for seen in own) / 2)
    callees = index.graph.callees(name)
    return all(seen.bare or seen.cause == "delay" or seen.peer in callees for seen in own if seen.score >= least)


def _failures(index: ObservationIndex) -> Scores:
    failing = index.best(SymptomKind.FAILING)
    for seen in index.by_sign[SymptomKind.FAILING_CALLS]:
        failing[seen.peer or ""] = max(failing.get(seen.peer or "", 0.0), seen.score)
    for component in failing:
        # Where no callee's errors are measured, these may well be a callee's.
        if (callees := index.graph.callees(component)) and index.metrics.count_errors.isdisjoint(callees):
            failing[component] *= UNSEEN
    return failing


def _strongest(*all_scores: Scores) -> Scores:
    merged: Scores = {}
    for scores in all_scores:
        merged |= {name: score for name, score in scores.items() if score > merged.get(name, 0.0)}
    return merged


def _latency(index: ObservationIndex) -> tuple[Scores, Scores, dict[tuple[str, str], float]]:
    """Return how slow each component is, how much time it added, and the delay on each link."""
    slow: Scores = {}
    added: Scores = {}
    own: Scores = {}
    for component, series in index.metrics.latencies.items():
        scores, rises, _ = zip(*series, strict=True)
        slow[component] = (max(scores) + fmean(scores)) / 2  # percentiles that agree count for more
        added[component] = fmean(rises)
        own[component] = max(rises) if slow[component] > 0.1 else 0.0
    gaps = {(metric.component, metric.peer): 0.0 for metric in index.metrics.calls if metric.peer in own}
    for seen in sorted(index.by_sign[SymptomKind.SLOW_CALLS], key=lambda seen: seen.score):
        callee = seen.peer or ""
        if callee in own and seen.added > 0:
            gaps[seen.component, callee] = seen.score * max(0.0, 1 - own[callee] / seen.added)
        if seen.score > slow.get(callee, 0.0):
            slow[callee], added[callee] = seen.score, max(seen.added, added.get(callee, 0.0))
    for seen in index.by_sign[SymptomKind.GAP]:
        edge = (seen.component, seen.peer or "")
        gaps[edge] = max(gaps.get(edge, 0.0), seen.score)
    return slow, added, gaps


def _links(gaps: dict[tuple[str, str], float]) -> Scores:
    """Score each component's network link, which is slow if every call into it is, or most calls out of it."""
    inbound: dict[str, list[float]] = defaultdict(list)
    outbound: dict[str, list[float]] = defaultdict(list)
    for (caller, _), score in gaps.items():
        outbound[caller].append(score)
    for (caller, callee), score in gaps.items():
        # Two slow links from one caller are more likely one fault of its own than two of its callees'.
        inbound[callee].append(score * (1 - CLEAR * _second(outbound[caller])))
    links: Scores = {}
    for component in inbound.keys() | outbound.keys():
        into, out = inbound[component], outbound[component]
        links[component] = max(fmean(into) if into else 0.0, (median(out) + _second(out)) / 2 if len(out) > 1 else 0.0)
        if into and out:
            links[component] += 0.3 * min(max(into), median(out))
    return links


def _second(scores: list[float]) -> float:
    return sorted(scores)[-2] if len(scores) > 1 else 0.0


def _stalls(index: ObservationIndex, slow: Scores, failing: Scores) -> tuple[Scores, Scores]:
    """Score traffic that stopped although its callers' did not. Traffic varies, so this needs a symptom beside it.

    Return the components that are stuck, and the callers that stopped calling.
    """
    stuck: Scores = {}
    skipping: Scores = {}
    kept = index.metrics.kept_traffic
    for component, score in index.best(SymptomKind.STALL).items():
        callers = [name for name in index.graph.callers(component) if name in kept]
        if not callers or any(kept[name] < 5 * max(kept.get(component, 0.0), 0.02) for name in callers):
            continue
        stuck[component] = score * max(slow.get(component, 0.0), failing.get(component, 0.0))
        if len(callers) == 1 and stuck[component] < CLEAR * score:
            (caller,) = callers
            above = max(failing.get(name, 0.0) for name in (caller, *index.graph.callers(caller)))
            excused = max(slow.get(caller, 0.0), *(failing.get(name, 0.0) for name in index.graph.callees(caller)))
            skipping[caller] = max(skipping.get(caller, 0.0), score * above * (1 - excused))
            index.observations[caller] += (
                seen for seen in index.observations[component] if seen.sign is SymptomKind.STALL
            )
    return stuck, skipping


def _unexplained(
    index: ObservationIndex, symptom: Scores, deeper: Scores, size: Scores | None = None, *, spreads: bool = True
) -> Scores:
    """Return each symptom's score, less what callees with the same symptom or with `deeper` trouble explain."""
    left: Scores = {}
    for caller, score in symptom.items():
        if score <= 0:
            continue
        if not index.graph.callees(caller):
            left[caller] = score
            continue
        shares = {}
        for callee in index.graph.callees(caller):
            share = min(1.0, symptom.get(callee, 0.0) / score / COMPARABLE) if spreads else 0.0
            if share and size and size[caller] > 0:
                share *= min(1.0, size[callee] / (SIZE_SHARE * size[caller])) * _in_time(index, caller, callee)
            shares[callee] = min(1.0, max(share, deeper.get(callee, 0.0)))
        most = max(shares, key=lambda callee: shares[callee], default=None)
        left[caller] = score * (1 - EXPLAINED * shares[most]) if most else score
        if most and shares[most] >= CLEAR and score >= NOTABLE:
            index.explained_by.setdefault(caller, most)
    return left


def _in_time(index: ObservationIndex, caller: str, callee: str) -> float:
    """Return a multiplier that discounts a callee which slowed well after its caller."""
    first, second = (index.began(name, SymptomKind.SLOW, SymptomKind.SLOW_CALLS) for name in (caller, callee))
    return ASIDE if first and second and second > first + index.lag else 1.0


def _discount_late(index: ObservationIndex, slow: Scores, failing: Scores) -> None:
    """Discount symptoms that began long after the first clear one, since they are more likely effects."""
    leading = (SymptomKind.SLOW, SymptomKind.SLOW_CALLS, SymptomKind.FAILING, SymptomKind.STALL)
    first = min((seen.since for sign in leading for seen in index.by_sign[sign] if seen.score >= CLEAR), default=None)
    for scores, signs in (
        (slow, (SymptomKind.SLOW, SymptomKind.SLOW_CALLS)),
        (failing, (SymptomKind.FAILING, SymptomKind.FAILING_CALLS)),
    ):
        for component in scores:
            if first and (began := index.began(component, *signs)) and began > first + 2 * index.lag:
                scores[component] *= LATE


def _blame_common_callers(
    index: ObservationIndex, slow: Scores, added: Scores, slow_left: Scores, failing_left: Scores
) -> Scores:
    """Blame the slower caller that is shared by callees which slowed together for no reason of their own.

    If most of its callees did, the caller's link is delaying its requests. Return the scores of those links.
    """
    roots, links = dict(slow_left), {}
    for caller, score in slow.items():
        callees = [name for name in index.graph.callees(caller) if added.get(name, 0.0) < added[caller]]
        siblings = sorted((roots.get(name, 0.0) for name in callees), reverse=True)
        if len(siblings) > 1 and siblings[1] > 0.6 * siblings[0]:
            slow_left[caller] = max(slow_left.get(caller, 0.0), min(score, siblings[1] * 1.5))
            if siblings[1] >= CLEAR:
                # A callee also fails when its slow caller gives up on it.
                failing_left |= {name: failing_left[name] * ASIDE for name in callees if name in failing_left}
                index.explained_by.pop(caller, None)
                links[caller] = score * median(slow.get(name, 0.0) for name in index.graph.callees(caller)) * CLEAR
    return links

"""Weighs the changes around the entity where the trail ends, to find the one that best accounts for its trouble.

A release can look well itself, and yet break its callers with what it answers, or a callee with what it asks. A shared
flag breaks several services at once. Each change gets odds from where it was made, how soon the trouble followed, and
what else points at it; so does the chance that no change is behind the trouble.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from rootcall.core.diagnosis import ChangeKind, Fact, Role
from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.regex import regex
from rootcall.core.series import SeriesTable
from rootcall.core.times import clock, span
from rootcall.core.units import listed, quantity
from rootcall.triage import weights
from rootcall.triage.facts import fact_of, title_of
from rootcall.triage.findings import is_logged
from rootcall.triage.graph import Graph
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind
from rootcall.triage.release_figures import Figure, before_and_after, side_by_side
from rootcall.triage.symptoms import ObservationIndex

PROMPT_SHARE = 0.6  # of bad changes show as soon as they can be seen to; the rest take a while
SLOW_SECONDS = 120.0  # the mean of that while
LOGGED_SLACK = 2.0  # seconds by which two logs' clocks may differ
ONE_LOG_SLACK = 0.5  # seconds; one log has one clock, whose times may be rounded
LEAST_SLACK = 3.0  # seconds; no series dates anything better
RECORDED_SLACK = 15.0  # seconds; a pipeline reports a change a little before it takes effect, or after
MORE_CALLS = 1.5  # times its usual calls for each request; ordinary traffic does not vary so
MOST_TRIES = 4.0  # for one call, by the usual clients' retries
MUCH_FASTER = 4.0  # times; an ordinary improvement gives less
NEXT_TO_NONE = 0.05  # of its usual calls; a request that fails at its first call already makes far fewer
BROKEN_SHARE = 0.5  # of its calls; a bad release seldom breaks more
FURTHEST = 2  # calls down from the entity in trouble
MOST_CHANGES = 50  # the nearest in time are weighed

# Conditions that too much work brings about.
_OVERLOADS = (
    *("capacity", "pool_exhausted", "connection_exhaustion", "database_at_max_clients", "rate_limited", "backlog"),
    *("slow_queries", "slow_statement", "cpu_saturation", "memory_pressure"),
)
_SETTINGS = (ChangeKind.FLAG, ChangeKind.CONFIG)
_IDENTIFIER = regex(r"\b[A-Za-z]\w*(?:[_-][A-Za-z]\w*|[a-z][A-Z]\w*)+")
_WORD = regex(r"[A-Za-z][a-z]+|[A-Z]+")


class Trouble(Enum):
    FAILING = auto()
    LOADED = auto()  # slow, or short of a resource
    UNCALLED = auto()
    BROKEN = auto()  # in some other way, which only a setting can bring about from outside


class Place(Enum):
    """Where a change was made, as the entity in trouble sees it."""

    OWN = auto()
    CALLEE = auto()
    CALLER = auto()
    SHARED = auto()  # a flag or a setting that is no service's own
    UNKNOWN = auto()  # nothing shows what the entity calls


_TROUBLES = {
    **dict.fromkeys((SymptomKind.FAILING, SymptomKind.FLOW), Trouble.FAILING),
    **dict.fromkeys(
        (SymptomKind.SLOW, SymptomKind.OWN_TIME, SymptomKind.RESOURCE, SymptomKind.BACKLOG, SymptomKind.SURGE),
        Trouble.LOADED,
    ),
    SymptomKind.STALL: Trouble.UNCALLED,
}


@dataclass
class Candidate:
    change: Observation
    place: Place
    odds: float
    covers: list[str]
    """The entities whose trouble it would account for."""
    reasons: list[Fact] = field(default_factory=list)
    """For a change made elsewhere, the first says what followed it, and when."""

    @property
    def supported(self) -> bool:
        """Whether more than its time points at a change that was made elsewhere."""
        return len(self.covers) > 1 or len(self.reasons) > 1


@frozen
class Weighed:
    best: Candidate
    rivals: Sequence[Candidate]
    share: float
    """How much of all the odds the best one has."""


def weigh_changes(
    root: str,
    roots: Mapping[str, Mapping[SymptomKind, float]],
    faults: Mapping[str, Sequence[Observation]],
    index: ObservationIndex,
    known: Graph,
    inputs: TriageInput,
) -> Weighed | None:
    """Return the change that best explains `root`'s trouble, or None if no change is likelier than none at all.

    `roots` are the entities whose trouble nothing else explains, with their evidence, and `faults` show which are
    broken.
    """
    firsts = {name: first for name in roots if (first := _clearest(index.observations[name]))}
    if root not in firsts:
        return None
    troubles = {
        name: _trouble_of(roots[name], next(iter(faults.get(name, ())), None))
        for name, first in firsts.items()
        if name == root or (first.firm and abs(first.since - firsts[root].since) <= 2 * index.lag)
    }
    # A probe's target is only an address. Whatever is wrong with it is wrong with what serves it.
    if root in inputs.anchor.entities and inputs.subject(root).kind == "Host" and root not in known:
        troubles[root] = Trouble.FAILING
    weigher, trouble = _Weigher(root, firsts[root], troubles, index, known, inputs), troubles[root]
    nearest = sorted(index.by_sign[SymptomKind.CHANGE], key=lambda seen: abs(seen.since - firsts[root].since))[
        :MOST_CHANGES
    ]
    candidates = _distinct(sorted(filter(None, map(weigher.candidate, nearest)), key=lambda found: -found.odds))
    if not candidates or (trouble is Trouble.BROKEN and len(candidates[0].covers) < 2):
        return None
    best, *rivals = candidates
    unchanged = weights.UNCHANGED_CONDITION if root in faults and trouble is not Trouble.FAILING else weights.UNCHANGED
    if best.place is Place.OWN:
        unchanged = 0.0  # how far its own change counts is for the confidence table to say
    total = unchanged + sum(candidate.odds for candidate in candidates)
    return Weighed(best, rivals, best.odds / total) if best.odds > unchanged else None


def _distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Keep the first for each entity, and for each edit that is put down to several."""
    kept, marked = [], set[object]()
    for candidate in candidates:
        seen = candidate.change
        marks = {seen.component, (seen.since, seen.fact or seen.text)}
        if marked.isdisjoint(marks):
            kept.append(candidate)
        marked |= marks
    return kept


def _trouble_of(parts: Mapping[SymptomKind, float], fault: Observation | None) -> Trouble:
    if fault and fault.cause in _OVERLOADS:
        return Trouble.LOADED
    if fault and (fault.cause not in (None, "errors", "code_error", "delay") or fault.witness):
        return Trouble.BROKEN
    if fault and fault.sign is SymptomKind.LOGGED:
        return Trouble.FAILING
    signs = [sign for sign in parts if sign not in (SymptomKind.CHANGE, SymptomKind.FINDING)]
    return _TROUBLES.get(max(signs, key=parts.__getitem__), Trouble.BROKEN) if signs else Trouble.BROKEN


def _clearest(observations: Sequence[Observation]) -> Observation | None:
    """Return the observation that dates an entity's trouble best: a log's, of those that are strong and last."""
    own = [seen for seen in observations if seen.role is not Role.CHANGE and not (seen.standing or seen.routine)]
    own = [seen for seen in own if seen.firm and seen.sign is not SymptomKind.FINDING] or own
    least = max((seen.score for seen in own), default=0.0) / 2
    strong = (seen for seen in own if seen.score >= least > 0)
    return min(strong, key=lambda seen: (seen.until is not None, not seen.times, seen.bare, seen.since), default=None)


@frozen
class _Weigher:
    root: str
    first: Observation
    troubles: Mapping[str, Trouble]
    """Of the entities whose own trouble began together, the root among them."""
    index: ObservationIndex
    known: Graph
    inputs: TriageInput

    @property
    def trouble(self) -> Trouble:
        return self.troubles[self.root]

    def candidate(self, change: Observation) -> Candidate | None:
        if (placed := self._place(change, self.root)) is None:
            return None
        place, prior = placed
        reached = {name: odds for name in self.troubles if name != self.root and (odds := self._reach(change, name))}
        covers, shared = [self.root, *reached], max(1.0, weights.FELLOW * max(reached.values(), default=0.0))
        found = Candidate(change, place, prior * shared * self._timeliness(change), covers)
        for factor, reason in self._pointers(change, place):
            found.odds *= factor
            if reason:
                found.reasons.append(reason)
        if place is not Place.OWN:
            found.reasons.insert(0, self._sequence(change, place, covers))
        return found

    def _place(self, change: Observation, name: str) -> tuple[Place, float] | None:
        """Return where a change stands to an entity, and how often such a change is behind such trouble."""
        changed, trouble, known, inputs = change.component, self.troubles[name], self.known, self.inputs
        if changed == name:
            return Place.OWN, 1.0
        setting = change.change is not None and change.change.kind in _SETTINGS
        if setting and changed not in inputs.measured and (changed not in known or name in known.callers(changed)):
            return Place.SHARED, weights.SHARED_CHANGE
        if trouble is Trouble.BROKEN:
            return None
        # A callee that is timed, and no slower, has not slowed its caller, unless what it serves is settings.
        possible = setting or trouble is Trouble.FAILING or changed not in self.index.metrics.latencies
        if hops := self._hops(changed, name):
            possible = possible and hops <= FURTHEST and trouble is not Trouble.UNCALLED
            return (Place.CALLEE, weights.CALLEE_CHANGE**hops) if possible else None
        if self._hops(name, changed) == 1:
            return Place.CALLER, weights.CALLER_CHANGE
        uncharted = not known.callees(name) and not known.callers(changed) and name in inputs.front
        return (Place.UNKNOWN, weights.UNKNOWN_CHANGE) if uncharted and possible else None

    def _reach(self, change: Observation, name: str) -> float:
        """Return how well a change would account for a second entity's trouble. It takes more to blame a caller."""
        place, prior = self._place(change, name) or (None, 0.0)
        return prior if place in (Place.OWN, Place.CALLEE, Place.SHARED) else 0.0

    def _hops(self, callee: str, caller: str) -> int:
        """Return how many calls lead from one to the other, not counting proxies; 0 if none do."""
        path = self.known.path(callee, caller)
        return 1 + sum(name not in self.inputs.map.proxies for name in path[1:-1]) if path else 0

    def _timeliness(self, change: Observation) -> float:
        """Return the likelihood, for each second, that trouble is first seen so long after its cause."""
        first, inputs = self.first, self.inputs
        sampled = max(LEAST_SLACK, inputs.step)
        exact = change.change is None or is_logged(change.change, inputs)
        cited = {citation.evidence for citation in change.fact.citations} if change.fact else set()
        scraped = any(isinstance(inputs.ledger[key].data, SeriesTable) for key in cited if key in inputs.ledger)
        slack = LOGGED_SLACK if exact else sampled if scraped else max(sampled, RECORDED_SLACK)
        # The first error comes with the first request that meets the fault.
        seen_after = (first.times[-1] - first.since) / len(first.times) if first.times else sampled
        prompt, delay = slack + seen_after, first.since - change.since
        late = max(0.0, delay)
        likelihood = PROMPT_SHARE * math.exp(-late / prompt) / prompt
        likelihood += (1 - PROMPT_SHARE) * math.exp(-late / SLOW_SECONDS) / SLOW_SECONDS
        if exact and first.times and (first.witness or first.component) == change.component:
            slack = ONE_LOG_SLACK
        return likelihood * max(weights.TOO_EARLY, math.exp(min(0.0, delay) / slack))

    def _pointers(self, change: Observation, place: Place) -> Iterator[tuple[float, Fact | None]]:
        """Yield whatever else speaks for or against a change, each with the factor that it gives."""
        own, changed = self.index.observations[self.root], change.component
        if place is Place.OWN:
            if any(seen.part and seen.part.startswith(("version", "instance")) for seen in own):
                yield weights.ONE_VERSION, None
            elif self._both_versions_fail():
                yield weights.BOTH_VERSIONS, None
            return
        if named := self._naming(change):
            yield weights.NAMED_CHANGE, named
        traffic = self.index.metrics.traffic
        share = max((seen.added for seen in own if seen.sign is SymptomKind.FAILING), default=0.0)
        needed = share * traffic.get(self.root, 0.0) / BROKEN_SHARE
        if place is Place.CALLEE and needed > traffic.get(changed, needed):
            yield traffic[changed] / needed, None  # it is called too seldom to fail so many requests
        if place is Place.CALLEE and self.trouble is Trouble.FAILING:
            yield from self._answers(change)
        if place is Place.CALLER and (calls := self._calls_changed(change)):
            # Calls that fail are retried, so more of them may be the effect and not the cause.
            retried = self.trouble is Trouble.FAILING and calls[0] <= MOST_TRIES
            yield (weights.RETRIED_CALLS if retried else weights.CHANGED_CALLS), calls[1]
        elif place is Place.CALLER and self.trouble is not Trouble.FAILING and not named:
            yield weights.SAME_CALLS, None

    def _both_versions_fail(self) -> bool:
        inputs = self.inputs
        rows = [row for row, metric in enumerate(inputs.metrics) if metric.component == self.root and metric.part]
        figures = side_by_side([row for row in rows if inputs.metrics[row].kind is Kind.ERRORS], inputs)
        return self.trouble is Trouble.FAILING and any(figure.old > figure.new / 2 > 0 for figure in figures)

    def _naming(self, change: Observation) -> Fact | None:
        """Return a fact if the entity's new errors name what was changed, or a setting that the change names."""
        names = {change.component: re.escape(change.component)}
        if change.change and change.change.kind in _SETTINGS:
            # An error seldom spells a setting as its key does, so any two of its words in a row will do.
            for key in _IDENTIFIER.findall(change.change.observation.text):
                words = _WORD.findall(key)
                names.setdefault(key, "|".join(rf"{first}[\W_]?{second}" for first, second in pairwise(words)))
        for seen in self.index.observations[self.root]:
            if seen.citation and seen.times and seen.firm:
                for name, pattern in names.items():
                    if pattern and re.search(rf"(?<![\w-])(?:{pattern})(?![^\W_])", seen.citation.quote, re.IGNORECASE):
                        return Fact(text=f"The new errors of {self.root} name {name}.", citations=(seen.citation,))
        return None

    def _answers(self, change: Observation) -> Iterator[tuple[float, Fact | None]]:
        """Yield what a callee's own series say of whether its answers made the entity fail."""
        changed = change.component
        calls = self._figure(self.root, Kind.CALL_TRAFFIC, changed) or self._figure(changed, Kind.TRAFFIC)
        if calls and calls.new < calls.old * NEXT_TO_NONE:
            yield weights.NOT_CALLED, None
        elif (time := self._figure(changed, Kind.LATENCY)) and time.new < time.old / MUCH_FASTER:
            new, old = (quantity(level, time.metric.unit) for level in (time.new, time.old))
            text = f"{changed} now answers in {new}, against {old}, as if it refused the requests."
            yield weights.HASTY_ANSWERS, Fact(text=text, citations=(time.citation,))

    def _figure(self, name: str, kind: Kind, peer: str | None = None) -> Figure | None:
        """Return one of an entity's series before the trouble began, and after."""
        metrics, rows = self.inputs.metrics, self.inputs.rows[kind].tolist()
        own = [row for row in rows if (metrics[row].component, metrics[row].peer) == (name, peer)]
        return next(before_and_after(own, self.first.since - self.inputs.step, self.inputs), None)

    def _calls_changed(self, change: Observation) -> tuple[float, Fact] | None:
        """Return by what factor a caller's calls for each of its requests moved, if they did, with a fact."""
        caller, more = change.component, self.trouble is not Trouble.UNCALLED

        def growth(figure: Figure | None) -> float:
            old, new = ((figure.old, figure.new) if more else (figure.new, figure.old)) if figure else (1.0, 1.0)
            return new / old if old > 0 else math.inf if new > 0 else 1.0

        # Without its own count of them, the entity's traffic will do if that of no caller moved.
        counted = self._figure(caller, Kind.CALL_TRAFFIC, self.root)
        others = set() if counted else set(self.known.callers(self.root)) - self.inputs.map.proxies - {caller}
        above = [self._figure(name, Kind.TRAFFIC) for name in (caller, *others)]
        above += [self._figure(name, Kind.CALL_TRAFFIC, self.root) for name in others]
        calls, sign = counted or self._figure(self.root, Kind.TRAFFIC), SymptomKind.SURGE if more else SymptomKind.STALL
        moved = any(seen.sign is sign and seen.size >= NOTABLE for seen in self.index.observations[self.root])
        if not (calls and moved) or (factor := growth(calls) / max(1.0, *map(growth, above))) < MORE_CALLS:
            return None
        old, new = (quantity(level, calls.metric.unit) for level in (calls.old, calls.new))
        text = f"{title_of(calls.metric)} went from {old} to {new}"
        text += f", while the traffic of {caller} did not follow." if above[0] else "."
        return factor, Fact(text=text, citations=(calls.citation,))

    def _sequence(self, change: Observation, place: Place, covers: list[str]) -> Fact:
        changed, first, names = change.component, self.first, listed(covers)
        relation = {
            Place.CALLEE: f"{changed} is called by {names}, whose trouble",
            Place.CALLER: f"{changed} calls {names}, whose trouble",
        }.get(place, f"The trouble of {names}")
        delay = first.since - change.since
        when = f"{span(delay)} after" if delay >= 1 else "together with"
        facts = (fact_of(change, self.inputs), fact_of(first, self.inputs))
        return Fact(
            text=f"{relation} began at {clock(first.since)}, {when} the change to {changed}.",
            citations=tuple(dict.fromkeys(citation for fact in facts for citation in fact.citations)),
        )

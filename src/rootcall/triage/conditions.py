"""Folds faults into the deeper ones that account for them, so that the fewest causes remain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rootcall.core.diagnosis import STATE_CAUSES, SYMPTOM_CAUSES, Role
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.graph import Graph
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, SymptomKind
from rootcall.triage.weights import INFERRED_CONDITION

ANYTHING = ("*",)
_WAITING = ("connection_exhaustion", "pool_exhausted", "database_at_max_clients")  # whoever waits holds a connection
# What a condition brings about, in its own entity or in those that depend on it, even where that was seen directly.
CONSEQUENCES = {
    "lock_chain": (*_WAITING, "slow_statement"),
    "lock_contention": (*_WAITING, "slow_queries"),
    "slow_statement": _WAITING,
    "slow_queries": _WAITING,
    "database_at_max_clients": _WAITING,
    "connection_exhaustion": _WAITING,
    "pool_exhausted": _WAITING,
    "stopped": ("dependency_down",),
    "frozen": ("dependency_down",),
    "disk_pressure": ("disk_pressure", "rate_limited", "read_only_database"),
    "replay_paused": ("replication_lag",),
    "abandoned_slot": ("disk_pressure",),
    "service_quota_reached": ("wrong_address", "missing_service"),
    "missing_permission": ("stuck_deletion",),
    "missing_service": ("dns_failure",),
    "wrong_dns_config": ("dns_failure",),
    "network_policy_denial": ("dns_failure",),
    "kubelet_down": ANYTHING,
    "container_runtime_down": ANYTHING,
    "node_not_ready": ANYTHING,
}
# These leave their entity serving, so they explain no other entity's trouble.
HARMLESS_TO_OTHERS = ("broken_autoscaler", "blocked_drain", "job_failed", "wraparound")
HALTED = ("stopped", "frozen")
# No trouble in a dependency makes a process fill its own disk, or lose a file or a password.
OWN_MAKING = ("disk_pressure", "bad_credentials", "permission_denied", "port_conflict", "missing_file", *HALTED)
_EFFECTS = (SymptomKind.SLOW, SymptomKind.FAILING, SymptomKind.FLOW, SymptomKind.BACKLOG, SymptomKind.STALL)
_VAGUE = (*SYMPTOM_CAUSES, *STATE_CAUSES)


def is_fault(seen: Observation) -> bool:
    """Return whether an observation shows that its entity is broken. A rise in a series alone does not."""
    decisive = seen.firm and seen.score >= CLEAR and not seen.routine
    return decisive and (seen.role is Role.CONDITION or seen.sign in (SymptomKind.FINDING, SymptomKind.DOWN))


def with_only_lead(observations: list[Observation], inputs: TriageInput, onset: float) -> list[Observation]:
    """Promote a server's weak finding, such as queries that pile up, to a condition if it is the only lead.

    It must have begun with the alert's symptom, and nothing else may be in trouble.
    """
    nodes = inputs.map.nodes
    leads = [
        seen
        for seen in observations
        if seen.finding and seen.inferred and NOTABLE <= seen.score < CLEAR and seen.cause not in (*_VAGUE, "backlog")
        if not seen.standing and seen.until is None and abs(seen.since - onset) <= HOLD_SECONDS
        if seen.component in nodes and nodes[seen.component].technology
    ]
    if not inputs.alerts or len(servers := {seen.component for seen in leads}) != 1:
        return observations
    suffering = inputs.front | inputs.map.proxies | servers
    clear = (seen for seen in observations if seen.score >= CLEAR)
    if any(is_fault(seen) or seen.component not in suffering or seen.sign not in _EFFECTS for seen in clear):
        return observations
    condition = replace(leads[0], role=Role.CONDITION, score=INFERRED_CONDITION)
    return [condition if seen is leads[0] else seen for seen in observations]


def faults_by_entity(observations: Sequence[Observation]) -> dict[str, list[Observation]]:
    """Return each broken entity's faults. The first is the one that names its cause."""
    faults: dict[str, list[Observation]] = defaultdict(list)
    for seen in filter(is_fault, observations):
        faults[seen.component].append(seen)
    for own in faults.values():
        effects = {effect for seen in own for effect in CONSEQUENCES.get(seen.cause or "", ()) if effect != seen.cause}
        own.sort(key=lambda seen: (seen.cause in effects, *_vagueness(seen)))
    return dict(faults)


def _vagueness(seen: Observation) -> tuple[bool, bool, bool, float]:
    """Return a sort key that puts specific faults first: a check's before an alert's or a log's, unless it is vague."""
    checked = seen.finding is not None and not seen.alerted
    vague = seen.cause in _VAGUE and not (checked and seen.role is Role.CONDITION)
    return vague, not checked, seen.cause is None, -seen.score


def folded(
    inputs: TriageInput, faults: dict[str, list[Observation]], dependencies: Graph, lag: float
) -> dict[str, str]:
    """Map each entity whose trouble is explained by a fault elsewhere to the entity that has that fault."""
    starved: dict[str, list[Observation]] = defaultdict(list)
    for own in faults.values():
        for seen in own:
            for key in inputs.explained_by(seen.finding) if seen.finding else ():
                starved[key] += [seen] if key != seen.component else []
    deeper = {key: causes[0].component for key, causes in starved.items() if causes and key not in faults}
    for key, (effect, *_) in faults.items():
        causes = (*starved.get(key, ()), *_beneath(inputs, effect, faults, starved, dependencies, lag))
        if cause := next((cause for cause in causes if cause.component != key and _follows(effect, cause)), None):
            deeper[key] = cause.component
    order = {key: (*_vagueness(own[0]), place) for place, (key, own) in enumerate(faults.items())}
    for key in faults:
        chain = [key]
        while (below := deeper.get(chain[-1])) and below not in chain:
            chain.append(below)
        if below:  # a loop, whose best-known fault is taken for its root
            del deeper[min(chain[chain.index(below) :], key=order.__getitem__)]
    return deeper


def _beneath(
    inputs: TriageInput,
    effect: Observation,
    faults: dict[str, list[Observation]],
    starved: dict[str, list[Observation]],
    dependencies: Graph,
    lag: float,
) -> Iterator[Observation]:
    """Yield the faults in an entity's dependencies that began in time to cause `effect`, the deepest first."""
    involved = map(inputs.map.key_of, effect.finding.involves) if effect.finding else ()
    for key in (*reversed(dependencies.below(effect.component)), *involved):
        for cause in (*faults.get(key, ()), *starved.get(key, ())):
            # A node's check lists the workloads that it affects, and a check's times are too rough to compare.
            lists_its_own = cause.finding and cause.finding.explains and cause.finding.subject.kind == "Node"
            dated = not (cause.standing or effect.standing or (cause.finding and effect.finding))
            if not (lists_its_own and key == cause.component) and not (dated and cause.since > effect.since + 2 * lag):
                yield cause


def _follows(effect: Observation, cause: Observation) -> bool:
    consequences = CONSEQUENCES.get(cause.cause or "", ())
    if cause.cause in HARMLESS_TO_OTHERS:
        return False
    if consequences is ANYTHING or effect.cause in consequences or effect.role is Role.SYMPTOM:
        return True
    indirect = effect.inferred or effect.sign is SymptomKind.LOGGED
    mechanism = cause.role is Role.CONDITION or cause.sign is SymptomKind.DOWN
    return indirect and mechanism and (effect.cause == cause.cause or effect.cause not in OWN_MAKING)

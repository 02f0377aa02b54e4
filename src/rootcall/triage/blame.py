"""Works out whose fault an error shows, when it names an address or a piece of software."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from rootcall.core.diagnosis import Role
from rootcall.core.entities import Relation
from rootcall.core.signal import Subject, host_of, is_loopback
from rootcall.triage.conditions import HALTED
from rootcall.triage.graph import Link
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import CLEAR, NOTABLE, Blamed, Observation, SymptomKind

# The other party works, and it is the caller that has the wrong password or the wrong name for it.
CALLERS_OWN = ("bad_credentials", "dns_failure", "wrong_address")
# The caller got no answer. That is the other party's fault only if nothing shows it to be well.
NO_ANSWER = ("dependency_down", "delay", "network_delay", "errors", "external")
TOGETHER_SECONDS = 60.0  # a scrape or two


@dataclass
class Attribution:
    observations: list[Observation] = field(default_factory=list)
    links: set[Link] = field(default_factory=set)
    """The calls that errors revealed."""
    outside: dict[str, tuple[Subject, str]] = field(default_factory=dict)
    """Dependencies that only errors name, each with its first caller."""


def attributed(inputs: TriageInput, observations: Sequence[Observation]) -> Attribution:
    """Attribute each error to the entity whose fault it shows. The service that logged it keeps it as a symptom."""
    found = Attribution()
    troubled = {seen.component for seen in observations if seen.score >= CLEAR and not seen.blames}
    troubled |= {seen.component for seen in observations if _is_warning(seen)}
    changed = {seen.component for seen in observations if seen.sign is SymptomKind.CHANGE}
    blamers: dict[str, set[str]] = defaultdict(set)
    targets = [_target(inputs, seen, seen.blames, troubled) if seen.blames else None for seen in observations]
    down = [
        seen for seen in observations if (seen.sign is SymptomKind.DOWN or seen.cause in HALTED) and seen.score >= CLEAR
    ]
    targets = [
        target and _down_at_same_time(seen, target, down, inputs)
        for seen, target in zip(observations, targets, strict=True)
    ]
    for seen, target in zip(observations, targets, strict=True):
        if target and seen.firm:
            blamers[target].add(seen.component)
    for seen, target in zip(observations, targets, strict=True):
        if client := _denied_client(seen, observations, inputs):
            found.observations.append(replace(seen, component=client, peer=seen.component, finding=None))
            continue
        if not target or target == seen.component:
            found.observations.append(seen)
            continue
        node = inputs.map.nodes.get(target)
        if node or seen.firm:
            found.links.add(Link(seen.component, Relation.CALLS, target))
        outside = node is None or (target not in inputs.measured and _is_address(target))
        looks_well = node and target not in troubled and (node.checked or target in inputs.metered)
        # One caller alone gets no answer from a thing that works, or it was just pointed at an unknown address.
        callers_own = len(blamers[target]) < 2 if looks_well else outside and seen.component in changed
        if seen.role is not Role.CONDITION or seen.cause in CALLERS_OWN:
            found.observations.append(replace(seen, peer=target))
        elif seen.cause in NO_ANSWER and callers_own:
            found.observations.append(replace(seen, peer=target, inferred=True))
        else:
            if outside:
                found.outside.setdefault(target, (Subject(kind="External", name=target), seen.component))
            moved = replace(seen, component=target, witness=seen.component, inferred=True, part=None)
            found.observations += [
                moved,
                replace(seen, sign=SymptomKind.FLOW, role=Role.SYMPTOM, cause=None, peer=target),
            ]
    return found


def _is_warning(seen: Observation) -> bool:
    """Return whether a check found a mechanism that is new and still there, however weak the sign."""
    return bool(seen.finding and seen.cause and seen.score >= NOTABLE and not seen.standing and seen.until is None)


def _denied_client(seen: Observation, observations: Sequence[Observation], inputs: TriageInput) -> str | None:
    """Return the client whose logins a server denies: the one that says so, or the one service that began to fail with
    it."""
    nodes = inputs.map.nodes
    if seen.cause != "bad_credentials" or not (seen.finding and seen.inferred and nodes[seen.component].technology):
        return None
    services = [other for other in observations if other.component in nodes and not nodes[other.component].technology]
    clear = [other for other in services if other.score >= CLEAR and abs(other.since - seen.since) <= TOGETHER_SECONDS]
    failing = {other.component for other in clear if other.sign is SymptomKind.FAILING} - inputs.map.proxies
    denied = {other.component for other in clear if other.cause == seen.cause}
    deepest = [key for key in failing if failing.isdisjoint(inputs.dependencies.below(key))]
    return _only(sorted(denied or (key for key in deepest if nodes[key].subject.kind != "Host")))


def _is_address(name: str) -> bool:
    return "." in name or ":" in name


def _down_at_same_time(seen: Observation, target: str, down: Sequence[Observation], inputs: TriageInput) -> str:
    """Return the known entity that went down just as an unknown address or server stopped answering, or `target`."""
    software = seen.blames is not None and target == seen.blames.technology
    if seen.cause not in NO_ANSWER or target in inputs.measured or (any(map(str.isalpha, target)) and not software):
        return target
    gone = {other.component for other in down if abs(other.since - seen.since) <= TOGETHER_SECONDS} - {seen.component}
    gone = {key for key in gone if not (software and key in inputs.map.nodes and inputs.map.nodes[key].technology)}
    return gone.pop() if len(gone) == 1 else target


def _target(inputs: TriageInput, seen: Observation, blamed: Blamed, troubled: set[str]) -> str | None:
    """Return the entity that is blamed, or the name of an outside one. None if it cannot be told."""
    system, writer = inputs.map, seen.component
    if blamed.address and (named := system.named(blamed.address, writer)):
        # A machine's address stands for whatever runs there, and the error may say what that is.
        on_machine = blamed.technology and system.nodes[named[0]].subject.kind in ("Node", "Host")
        if not on_machine or not system.running(blamed.technology or ""):
            return _only(named, inputs.dependencies.callees(writer), troubled)
    host = host_of(blamed.address) if blamed.address else None
    is_name = host is not None and not is_loopback(host) and any(map(str.isalpha, host))
    running = system.running(blamed.technology) if blamed.technology else []
    # A name that the map lacks may still be the only server of its kind, unless that one is known by other names.
    if running and not (is_name and all(system.nodes[key].checked for key in running)):
        return writer if running == [writer] else _only(running, inputs.dependencies.callees(writer), troubled)
    if host and is_loopback(host):  # with no port, it could be anything on the machine
        return blamed.technology or (blamed.address if blamed.address != host else None)
    return host or blamed.technology


def _only(candidates: list[str], *preferences: Iterable[str]) -> str | None:
    """Return the one candidate, narrowed by each preference in turn."""
    for preferred in map(set, preferences):
        candidates = [key for key in candidates if key in preferred] or candidates
    return candidates[0] if len(candidates) == 1 else None

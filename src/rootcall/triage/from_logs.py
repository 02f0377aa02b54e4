"""Observations from logs, and who failed before whom."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rootcall.core.diagnosis import Fact
from rootcall.core.frozen import frozen
from rootcall.core.metrics import Kind
from rootcall.core.signal import host_of
from rootcall.core.units import listed, plural
from rootcall.logs import Level, Record, technology_in
from rootcall.logs.survey import Survey, time_of
from rootcall.triage.inputs import TriageInput
from rootcall.triage.log_errors import FEW, Asked, cite, observe_errors
from rootcall.triage.log_events import observe_changes, observe_silences, observe_stops
from rootcall.triage.log_numbers import observe_numbers, observe_slow_steps
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind

LATER_WEIGHT = 0.6  # for unexplained errors that began after another service's
LATER_GAPS = 3.0  # of its own usual gap between errors; a service that is later by less may have begun together


@frozen
class LogObservations:
    observations: list[Observation]
    calls: set[tuple[str, str]]
    """A caller and its callee, as errors show them."""
    judged: bool
    """Whether there were lines enough to say that nothing is wrong."""


def observe_logs(inputs: TriageInput, onset: float) -> LogObservations:
    survey = inputs.survey
    if not survey.records:
        return LogObservations([], set(), judged=False)
    dated = inputs.signal.start is not None or bool(inputs.telemetry.alerts) or bool(survey.baseline_lines)
    asked = Asked(onset, dated, frozenset(inputs.anchor.entities))
    errors = _without_mutual_blame(list(observe_errors(survey, asked)))
    current = [seen for seen in errors if (seen.until or onset) >= onset and seen.score >= NOTABLE]
    timed = {metric.component for metric in inputs.metrics if metric.kind is Kind.LATENCY}
    timed |= {span.service for span in inputs.spans.current}
    numbers = observe_numbers(survey, asked, timed, {seen.component for seen in current if seen.firm})
    blamed = _blamed(survey, current)
    calls, firsts = _first_to_fail(survey, current)
    observations = [
        *_with_numbers(_in_order_of_failing(survey, errors, current, firsts), numbers, onset),
        *observe_slow_steps(survey, asked, f"{inputs.signal.title} {inputs.signal.text}"),
        *observe_changes(inputs.logged_changes, asked, [*errors, *numbers]),
        *observe_stops(survey, asked, blamed, alerted=bool(inputs.telemetry.alerts)),
        *observe_silences(survey, onset, blamed),
    ]
    both_sides = survey.end >= onset and (survey.times[0] < onset or bool(survey.baseline_lines))
    return LogObservations(observations, calls, judged=both_sides)


def _with_numbers(errors: list[Observation], numbers: list[Observation], onset: float) -> list[Observation]:
    """Attach each logged measurement that is a symptom to its service's clearest error, which says more."""
    clearest: dict[str, Observation] = {}
    for seen in errors:
        if seen.firm and (seen.until or onset) >= onset:
            clearest.setdefault(seen.component, seen)
    beside: dict[int, list[Fact]] = defaultdict(list)
    apart = []
    for seen in numbers:
        if seen.sign is SymptomKind.FLOW and seen.citation and seen.component in clearest:
            beside[id(clearest[seen.component])].append(Fact(text=f"{seen.text}.", citations=(seen.citation,)))
        else:
            apart.append(seen)
    return [*(replace(seen, context=(*seen.context, *beside.get(id(seen), ()))) for seen in errors), *apart]


def _target(seen: Observation) -> str | None:
    return host_of(seen.blames.address) if seen.blames and seen.blames.address else None


def _without_mutual_blame(errors: list[Observation]) -> list[Observation]:
    """Clear the blame where two services' unexplained errors name each other, since either may be the caller."""
    pairs = {(seen.component, _target(seen)) for seen in errors if seen.score >= NOTABLE}
    return [
        replace(seen, blames=None)
        if seen.sign is SymptomKind.FLOW and (_target(seen), seen.component) in pairs
        else seen
        for seen in errors
    ]


def _blamed(survey: Survey, current: Sequence[Observation]) -> dict[str, float]:
    """Return when others' firm errors began to name each service, by its host or as the only one of its kind."""
    names = {name.lower(): name for name in survey.by_service}
    blamed: dict[str, float] = {}
    for seen in sorted(current, key=lambda seen: seen.since):
        if seen.firm and seen.blames:
            host, technology = (_target(seen) or "").lower().partition(".")[0], seen.blames.technology
            alike = [name for name in names.values() if technology and technology_in(name) == technology]
            if name := names.get(host) or (alike[0] if len(alike) == 1 else None):
                blamed.setdefault(name, seen.since)
    return blamed


def _first_to_fail(survey: Survey, current: Sequence[Observation]) -> tuple[set[tuple[str, str]], dict[str, Fact]]:
    """Return the calls that request ids show, and a fact for each service in which such requests failed first.

    A callee fails before its caller, which gives the direction of a call.
    """
    began = {seen.component: seen.since for seen in sorted(current, key=lambda seen: -seen.since) if seen.firm}
    if len(began) < 2:
        return set(), {}
    requests: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in survey.records:
        failed = record.level >= Level.ERROR and time_of(record) >= began.get(record.service, float("inf"))
        if failed and (request := record.request_id):
            requests[request].setdefault(record.service, record)
    pairs: Counter[tuple[str, str]] = Counter()
    firsts: dict[str, list[tuple[str, list[Record]]]] = defaultdict(list)
    for request, by_service in requests.items():
        chain = list(by_service.values())
        if len(chain) > 1 and time_of(chain[0]) < time_of(chain[1]):
            pairs.update((caller.service, callee.service) for callee, caller in pairwise(chain))
            firsts[chain[0].service].append((request, chain))
    calls = {pair for pair, count in pairs.items() if count >= FEW and count > FEW * pairs[pair[::-1]]}
    facts = {}
    for service, chains in firsts.items():
        request, (first, *later) = chains[0]
        if (later[0].service, service) in calls:
            text = f"In {plural(len(chains), 'request')} that failed in several services, {service} failed first, "
            text += f"as in {request}, before {listed([record.service for record in later])}."
            facts[service] = Fact(text=text, citations=(cite(first, request), cite(later[0], request)))
    return calls, facts


def _in_order_of_failing(
    survey: Survey, errors: list[Observation], current: Sequence[Observation], firsts: dict[str, Fact]
) -> list[Observation]:
    """Weigh down unexplained errors that began clearly after another service's, and say who failed first."""
    leaders = [seen for seen in current if seen.firm and not seen.standing and not seen.routine]
    leader = min(leaders, key=lambda seen: seen.since, default=None)
    ordered, pending = [], dict(firsts)
    for seen in errors:
        if (
            leader
            and seen.sign is SymptomKind.FLOW
            and seen.component not in (leader.component, _target(leader), *firsts)
        ):
            gap = ((seen.until or survey.end) - seen.since) / max(1.0, seen.added)
            later = seen.since - leader.since > max(1.0, LATER_GAPS * gap)
            ordered.append(replace(seen, score=seen.score * LATER_WEIGHT) if later else seen)
        elif seen.component in pending and seen in leaders:
            ordered.append(replace(seen, context=(*seen.context, pending.pop(seen.component))))
        else:
            ordered.append(seen)
    return ordered

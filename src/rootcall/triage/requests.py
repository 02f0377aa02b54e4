"""Turns spans into the requests that each service handled, and the calls between services."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rootcall.core.records import Span
from rootcall.logs import Level, Record


class Step(NamedTuple):
    """Something that happened while a request was handled."""

    kind: str  # span, call, log or failure
    key: str
    level: Level = Level.INFO


@dataclass
class Request:
    entry: Span
    steps: dict[Step, str] = field(default_factory=dict)
    """Each with an example of how it reads."""
    records: dict[Step, Record] = field(default_factory=dict)
    """The record behind each step that was logged."""
    own: float = 0.0
    """Seconds spent in the service itself."""
    last_call: Span | None = None


class Call(NamedTuple):
    caller: Span
    callee: Span
    gap: float
    """Seconds that the caller waited beyond what the callee took."""


@dataclass
class Traffic:
    requests: list[Request]
    calls: list[Call]
    traced: list[Record]
    """The log records that belong to a known span."""
    edges: set[tuple[str, str]]


def traffic_of(spans: Sequence[Span], logs: Iterable[Record]) -> Traffic:
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    children: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in by_id.values():
        children[span.trace_id, span.parent_id].append(span)

    traffic = Traffic([], [], [], set())
    home: dict[tuple[str, str], Request] = {}
    for entry in by_id.values():
        parent = by_id.get((entry.trace_id, entry.parent_id))
        if parent and parent.service == entry.service:
            continue
        request = Request(entry)
        traffic.requests.append(request)
        pending = [entry]
        while pending:
            span = pending.pop()
            below = children.get((span.trace_id, span.span_id), [])
            home[span.trace_id, span.span_id] = request
            pending += (child for child in below if child.service == span.service)
            _account(request, span, below, traffic)

    for record in logs:
        if owner := home.get((record.line.trace_id, record.line.span_id)):
            step = Step("log", record.key, record.level)
            owner.steps.setdefault(step, record.text)
            owner.records.setdefault(step, record)
            traffic.traced.append(record)
    return traffic


def _account(request: Request, span: Span, children: list[Span], traffic: Traffic) -> None:
    request.steps[Step("span", span.operation)] = span.operation
    if span.error:
        request.steps[Step("failure", span.operation, Level.ERROR)] = span.operation
    remote = [child for child in children if child.service != span.service]
    for child in remote:
        request.steps[Step("call", child.service)] = child.service
        traffic.edges.add((span.service, child.service))
        if not request.last_call or child.start > request.last_call.start:
            request.last_call = child
    rest = max(0.0, span.duration - _covered(children))
    # A span around one remote call and nothing else is the client's view of that call, unless it is the
    # whole request, whose time is the service's own.
    if len(remote) == len(children) == 1 and (span is not request.entry or not span.parent_id):
        traffic.calls.append(Call(span, remote[0], rest))
    else:
        request.own += rest


def _covered(spans: list[Span]) -> float:
    """Return the time in which at least one of the spans ran."""
    total, end = 0.0, float("-inf")
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0.0, min(span.duration, span.start + span.duration - end))
        end = max(end, span.start + span.duration)
    return total

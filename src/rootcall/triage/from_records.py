"""Observations from logs and traces: time that went missing, steps that vanished, errors that appeared."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from rootcall.core.diagnosis import Citation
from rootcall.core.records import LogLine
from rootcall.core.times import clock
from rootcall.core.units import Unit, plural, quantity, shortened
from rootcall.triage.from_series import CHANGE_LEAD_SECONDS
from rootcall.triage.levels import GUARD_SECONDS
from rootcall.triage.observations import FAINT, NOTABLE, Observation, Sign, squashed
from rootcall.triage.patterns import Level, folded, template_of
from rootcall.triage.requests import Request, Step, Traffic
from rootcall.triage.scene import Scene

TIME_FLOOR = 0.02  # seconds; spans vary by less than this for no reason
NATS = 8.0  # the log-likelihood ratio that scores a half
GROWTH = 10.0  # how much commoner an error must become
FIRM_NATS = 12.0  # among hundreds of steps some change by chance, so an alarm takes more; errors half as much
FIRM_SAMPLES = 5
FATAL_SCORE = 0.5  # a new FATAL is worth a look although it comes only once
SILENT_SECONDS = 120.0  # a shipper may be this late with one service's lines
QUOTE_CHARACTERS = 80
_CALLER = re.compile(r"\b(?:requests? from|client|caller|for|user)[ =:]+[\w-]+")  # who asked, and not who was asked

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass
class RecordObservations:
    observations: list[Observation]
    edges: set[tuple[str, str]]
    judged: int
    named: set[tuple[str, str]]
    """A service, and another that its new errors name, as a caller's name its callee."""


def observe_records(scene: Scene, onset: float) -> RecordObservations:
    old, new = scene.traffic
    errors = list(_loose_errors(scene, old, new, onset))
    named = _named(errors, scene.measured)
    observations = [*_gaps(scene, old, new, onset), *(seen for seen, _ in errors), *_silences(scene, named, onset)]
    operations = compared(
        old.requests,
        new.requests,
        onset,
        lambda one: one.entry.start,
        lambda one: (one.entry.service, one.entry.operation),
    )
    judged = 0
    for before, after in operations.values():
        if before and after:
            judged += 1
            observations += [*_own_time(scene, before, after), *_steps(scene, before, after)]
    sides = {line.time >= onset for line in new.loose if line.time is not None}
    judged += True in sides and (False in sides or bool(old.loose))
    return RecordObservations(
        [seen for seen in observations if seen.score >= FAINT], old.edges | new.edges, judged, named
    )


def compared(
    baseline: Iterable[Item],
    current: Iterable[Item],
    onset: float,
    time: Callable[[Item], float | None],
    key: Callable[[Item], Key],
) -> dict[Key, tuple[list[Item], list[Item]]]:
    """Each group's items before and after the onset. The moments just before it count as neither."""
    groups: dict[Key, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for item in baseline:
        groups[key(item)][0].append(item)
    timed = [(time(item), item) for item in current]
    earliest = min((when for when, _ in timed if when is not None), default=onset)
    guard = GUARD_SECONDS if groups else min(GUARD_SECONDS, (onset - earliest) / 4)
    for when, item in timed:
        if when is None or when >= onset:
            groups[key(item)][1].append(item)
        elif when < onset - guard:
            groups[key(item)][0].append(item)
    return groups


def surprise(before: int, before_total: int, after: int, after_total: int) -> float:
    """The log-likelihood ratio that two shares come from different rates."""

    def likelihood(hits: int, total: int) -> float:
        return sum(count * math.log(count / total) for count in (hits, total - hits) if count)

    apart = likelihood(before, before_total) + likelihood(after, after_total)
    return apart - likelihood(before + after, before_total + after_total)


def _slower(before: list[float], after: list[float]) -> tuple[float, str]:
    if len(before) < 2 or len(after) < 2:
        return 0.0, ""
    upper = sorted(before)[math.ceil(0.75 * (len(before) - 1))]
    score = squashed(math.log((median(after) + TIME_FLOOR) / (upper + TIME_FLOOR)))
    score *= len(after) / (len(after) + 1)  # the median of very few says little
    old, new = (quantity(median(times), Unit.SECONDS) for times in (before, after))
    return float(score), f"from {old} to {new} (medians of {len(before)} and {len(after)})"


def _gaps(scene: Scene, old: Traffic, new: Traffic, onset: float) -> Iterator[Observation]:
    edges = compared(
        old.calls, new.calls, onset, lambda one: one.caller.start, lambda one: (one.caller.service, one.callee.service)
    )
    for (caller, callee), (before, after) in edges.items():
        score, change = _slower([call.gap for call in before], [call.gap for call in after])
        if change:
            worst = max(after, key=lambda call: call.gap).caller
            yield Observation(
                caller,
                Sign.GAP,
                max(score, FAINT),  # a link that is known to be fine clears both of its ends
                min(call.caller.start for call in after),
                peer=callee,
                text=f"The time between {caller}'s calls and {callee}'s handling of them went {change}",
                citation=scene.cite_span(worst),
                firm=len(after) >= FIRM_SAMPLES,
            )


def _own_time(scene: Scene, before: list[Request], after: list[Request]) -> Iterator[Observation]:
    score, change = _slower([request.own for request in before], [request.own for request in after])
    if score >= FAINT:
        worst = max(after, key=lambda request: request.own).entry
        yield Observation(
            worst.service,
            Sign.OWN_TIME,
            score,
            min(request.entry.start for request in after),
            text=f"{worst.service}'s own time in {worst.operation} went {change}",
            citation=scene.cite_span(worst),
            firm=len(after) >= FIRM_SAMPLES,
        )


def _steps(scene: Scene, before: list[Request], after: list[Request]) -> Iterator[Observation]:
    """Steps that most requests took and now do not, and errors that have become far commoner."""
    old, new = (Counter(step for request in requests for step in request.steps) for requests in (before, after))
    for step in old | new:
        was, now = old[step] / len(before), new[step] / len(after)
        vanished = was > 0.5 and now < was / 2 and step.level < Level.ERROR
        if not (vanished or (step.level >= Level.ERROR and now > was * GROWTH)):
            continue
        nats = surprise(old[step], len(before), new[step], len(after))
        changed = [request for request in after if (step in request.steps) != vanished]
        example = next(request.steps[step] for request in (before if vanished else after) if step in request.steps)
        entry = changed[0].entry
        counts = f"{new[step]} of {plural(len(after), 'request')} for {entry.operation}"
        counts += f", against {old[step]} of {len(before)} before"
        if vanished and (last := _cut_short_after(changed)):
            counts += f"; the rest ended after calling {last}"
        quoted = None if vanished or step.kind != "log" else _cite_log(scene, entry.service, example)
        yield Observation(
            entry.service,
            Sign.FLOW,
            float(squashed(nats / NATS)),
            min(request.entry.start for request in changed),
            added=len(changed),
            text=f"{entry.service} {_said(step, example)} in {counts}",
            citation=quoted or scene.cite_span(entry),
            firm=nats >= (FIRM_NATS if vanished else FIRM_NATS / 2) and len(changed) >= FIRM_SAMPLES,
        )


def _cut_short_after(requests: list[Request]) -> str | None:
    """The callee that nearly all of these requests called last, if there is one."""
    last = Counter(request.last_call and request.last_call.service for request in requests)
    callee, count = last.most_common(1)[0]
    return callee if count >= 0.9 * len(requests) else None


def _said(step: Step, example: str) -> str:
    verbs = {"log": "logged “{}”", "call": "called {}", "span": "ran {}", "failure": "had {} fail"}
    return verbs[step.kind].format(shortened(example, 200))


def _loose_errors(scene: Scene, old: Traffic, new: Traffic, onset: float) -> Iterator[tuple[Observation, str]]:
    """Errors that grew, as a share of all lines, among lines that no span claims, each with its words."""
    groups = compared(
        old.loose, new.loose, onset, lambda line: line.time, lambda line: (line.service, template_of(line.message).key)
    )
    totals = [sum(len(sides[side]) for sides in groups.values()) for side in (0, 1)]
    for (service, _), (before, after) in groups.items():
        if not (after and totals[0]) or template_of(after[0].message).level < Level.ERROR:
            continue
        if len(after) / totals[1] <= GROWTH * len(before) / totals[0]:
            continue
        nats = surprise(len(before), totals[0], len(after), totals[1])
        _, level, example = template_of(after[0].message)
        least = FATAL_SCORE if level is Level.FATAL and not before else 0.0
        since = min((line.time for line in after if line.time is not None), default=onset)
        counts = f"{plural(len(after), 'time')} from {clock(since)}, against {len(before)} before"
        seen = Observation(
            service,
            Sign.FLOW,
            max(least, float(squashed(nats / NATS))),
            since,
            added=len(after),
            text=f"{service} logged “{shortened(example, 200)}” {counts}",
            citation=_cite_line(scene, after[0]),
            firm=bool(least) or (nats >= FIRM_NATS and len(after) >= FIRM_SAMPLES),
        )
        yield seen, example


def _named(errors: list[tuple[Observation, str]], services: frozenset[str]) -> set[tuple[str, str]]:
    known = {name.lower(): name for name in services}
    pairs = {
        (seen.component, known[word])
        for seen, text in errors
        if seen.score >= NOTABLE
        for word in re.findall(r"[\w-]+", _CALLER.sub("", text[:1000].lower()))
        if word in known
    }
    return {(caller, callee) for caller, callee in pairs if (callee, caller) not in pairs}


def _silences(scene: Scene, named: set[tuple[str, str]], onset: float) -> Iterator[Observation]:
    """Services that stopped logging while others went on. Many are quiet at times, so this counts only after a
    FATAL, or where others' new errors name them."""
    lines = [line for line in scene.logs.current if line.time is not None]
    times = sorted(line.time or 0.0 for line in lines)
    counts = Counter(line.service for line in lines)
    last = {line.service: line for line in sorted(folded(lines), key=lambda line: line.time or 0.0)}
    blamed = {callee for _, callee in named}
    for service, line in last.items():
        when, (_, level, words) = line.time or 0.0, template_of(line.message)
        before = bisect_right(times, when)
        if (level is not Level.FATAL and service not in blamed) or when < onset - CHANGE_LEAD_SECONDS:
            continue
        if times[-1] - when < SILENT_SECONDS:
            continue
        if (nats := surprise(counts[service], before, 0, len(times) - before)) >= FIRM_NATS:
            text = f"{service} has logged nothing since “{shortened(words, 200)}” at {clock(when)}"
            yield Observation(
                service, Sign.DOWN, float(squashed(nats / NATS)), when, text=text, citation=_cite_line(scene, line)
            )


def _cite_log(scene: Scene, service: str, example: str) -> Citation | None:
    opening = example[:40]
    line = next((line for line in scene.logs.current if line.service == service and opening in line.message), None)
    return line and _cite_line(scene, line)


def _cite_line(scene: Scene, line: LogLine) -> Citation:
    quote = line.message.strip().partition("\n")[0][:QUOTE_CHARACTERS]
    holders = (key for key in scene.telemetry.logs if any(quote in row.message for row in scene.ledger[key].data.rows))
    return Citation(evidence=next(holders), quote=quote)

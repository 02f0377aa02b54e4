"""Observations from traces: time that went missing, steps that vanished, and errors that appeared in requests."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median

from rootcall.core.diagnosis import Citation
from rootcall.core.units import Unit, plural, quantity, shortened
from rootcall.logs import Level
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import FAINT, Observation, SymptomKind, squashed
from rootcall.triage.requests import Request, Step, Traffic
from rootcall.triage.shares import FIRM_NATS, FIRM_SAMPLES, GROWTH, NATS, compared, surprise

TIME_FLOOR = 0.02  # seconds; spans vary by less than this for no reason


def observe_traces(inputs: TriageInput, onset: float) -> tuple[list[Observation], int]:
    """Return the observations, and how many operations could be compared."""
    old, new = inputs.traffic
    observations = list(_gaps(inputs, old, new, onset))
    operations = compared(
        old.requests,
        new.requests,
        onset,
        lambda request: request.entry.start,
        lambda request: (request.entry.service, request.entry.operation),
    )
    judged = 0
    for before, after in operations.values():
        if before and after:
            judged += 1
            observations += [*_own_time(inputs, before, after), *_steps(inputs, before, after)]
    return observations, judged


def _slower(before: list[float], after: list[float]) -> tuple[float, str]:
    if len(before) < 2 or len(after) < 2:
        return 0.0, ""
    upper = sorted(before)[math.ceil(0.75 * (len(before) - 1))]
    score = squashed(math.log((median(after) + TIME_FLOOR) / (upper + TIME_FLOOR)))
    score *= len(after) / (len(after) + 1)  # the median of very few says little
    old, new = (quantity(median(times), Unit.SECONDS) for times in (before, after))
    return float(score), f"from {old} to {new} (medians of {len(before)} and {len(after)} requests)"


def _gaps(inputs: TriageInput, old: Traffic, new: Traffic, onset: float) -> Iterator[Observation]:
    edges = compared(
        old.calls,
        new.calls,
        onset,
        lambda call: call.caller.start,
        lambda call: (call.caller.service, call.callee.service),
    )
    for (caller, callee), (before, after) in edges.items():
        score, change = _slower([call.gap for call in before], [call.gap for call in after])
        if change:
            worst = max(after, key=lambda call: call.gap).caller
            yield Observation(
                caller,
                SymptomKind.GAP,
                max(score, FAINT),  # a link that is known to be fine clears both of its ends
                min(call.caller.start for call in after),
                peer=callee,
                text=f"The time between {caller}'s calls and {callee}'s handling of them went {change}",
                citation=inputs.cite_span(worst),
                firm=len(after) >= FIRM_SAMPLES,
            )


def _own_time(inputs: TriageInput, before: list[Request], after: list[Request]) -> Iterator[Observation]:
    score, change = _slower([request.own for request in before], [request.own for request in after])
    if score >= FAINT:
        worst = max(after, key=lambda request: request.own).entry
        yield Observation(
            worst.service,
            SymptomKind.OWN_TIME,
            score,
            min(request.entry.start for request in after),
            text=f"{worst.service}'s own time in {worst.operation} went {change}",
            citation=inputs.cite_span(worst),
            firm=len(after) >= FIRM_SAMPLES,
        )


def _steps(inputs: TriageInput, before: list[Request], after: list[Request]) -> Iterator[Observation]:
    """Yield the steps that most requests took and now do not, and the errors that have become far commoner."""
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
        logged = None if vanished else changed[0].records.get(step)
        quoted = logged and Citation(evidence=logged.source, quote=logged.quote())
        yield Observation(
            entry.service,
            SymptomKind.FLOW,
            float(squashed(nats / NATS)),
            min(request.entry.start for request in changed),
            added=len(changed),
            text=f"{entry.service} {_describe_step(step, example)} in {counts}",
            citation=quoted or inputs.cite_span(entry),
            firm=nats >= (FIRM_NATS if vanished else FIRM_NATS / 2) and len(changed) >= FIRM_SAMPLES,
        )


def _cut_short_after(requests: list[Request]) -> str | None:
    """Return the callee that nearly all of these requests called last, if there is one."""
    last = Counter(request.last_call and request.last_call.service for request in requests)
    callee, count = last.most_common(1)[0]
    return callee if count >= 0.9 * len(requests) else None


def _describe_step(step: Step, example: str) -> str:
    verbs = {"log": "logged “{}”", "call": "called {}", "span": "ran {}", "failure": "had {} fail"}
    return verbs[step.kind].format(shortened(example, 200))

"""Observations from logs."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from rootcall.core.diagnosis import Citation
from rootcall.core.times import clock
from rootcall.core.units import plural, shortened
from rootcall.logs import Level, Record
from rootcall.triage.from_series import CHANGE_LEAD_SECONDS
from rootcall.triage.observations import NOTABLE, Observation, Sign, squashed
from rootcall.triage.requests import Traffic
from rootcall.triage.scene import Scene
from rootcall.triage.shares import FIRM_NATS, FIRM_SAMPLES, GROWTH, NATS, compared, surprise

FATAL_SCORE = 0.5  # a new FATAL is worth a look although it comes only once
SILENT_SECONDS = 120.0  # a shipper may be this late with one service's lines
_CALLER = re.compile(r"\b(?:requests? from|client|caller|for|user)[ =:]+[\w-]+")  # who asked, and not who was asked


def observe_logs(scene: Scene, onset: float) -> tuple[list[Observation], set[tuple[str, str]], int]:
    """Return the observations, who names whom in new errors, and whether there was anything to compare."""
    old, new = scene.traffic
    errors = list(_loose_errors(scene, old, new, onset))
    named = _named(errors, scene.measured)
    sides = {line.time >= onset for line in new.loose if line.time is not None}
    judged = True in sides and (False in sides or bool(old.loose))
    return [*(seen for seen, _ in errors), *_silences(scene, named, onset)], named, judged


def _loose_errors(scene: Scene, old: Traffic, new: Traffic, onset: float) -> Iterator[tuple[Observation, str]]:
    """Errors that grew, as a share of all lines, among lines that no span claims, each with its words."""
    groups = compared(old.loose, new.loose, onset, lambda line: line.time, lambda line: (line.service, line.key))
    totals = [sum(len(sides[side]) for sides in groups.values()) for side in (0, 1)]
    for (service, _), (before, after) in groups.items():
        if not (after and totals[0]) or after[0].level < Level.ERROR:
            continue
        if len(after) / totals[1] <= GROWTH * len(before) / totals[0]:
            continue
        nats = surprise(len(before), totals[0], len(after), totals[1])
        level, example = after[0].level, after[0].text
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
            citation=_cite(after[0]),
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
    lines = [line for line in scene.records.current if line.time is not None]
    times = sorted(line.time or 0.0 for line in lines)
    counts = Counter(line.service for line in lines)
    last = {line.service: line for line in sorted(lines, key=lambda line: line.time or 0.0)}
    blamed = {callee for _, callee in named}
    for service, line in last.items():
        when, level, words = line.time or 0.0, line.level, line.text
        before = bisect_right(times, when)
        if (level is not Level.FATAL and service not in blamed) or when < onset - CHANGE_LEAD_SECONDS:
            continue
        if times[-1] - when < SILENT_SECONDS:
            continue
        if (nats := surprise(counts[service], before, 0, len(times) - before)) >= FIRM_NATS:
            text = f"{service} has logged nothing since “{shortened(words, 200)}” at {clock(when)}"
            yield Observation(service, Sign.DOWN, float(squashed(nats / NATS)), when, text=text, citation=_cite(line))


def _cite(record: Record) -> Citation:
    return Citation(evidence=record.source, quote=record.quote())

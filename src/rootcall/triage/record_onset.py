"""Finds when trouble began from logs and traces."""

from collections.abc import Iterable, Sequence

import numpy as np

from rootcall.core.records import Span
from rootcall.core.series import best_splits
from rootcall.logs import Level
from rootcall.logs.survey import time_of
from rootcall.triage.inputs import TriageInput
from rootcall.triage.log_numbers import step_of, worse_from
from rootcall.triage.log_turns import LEAD_SECONDS, Turn, best_turn
from rootcall.triage.shares import FIRM_NATS, FIRM_SAMPLES, NATS


def error_turns(inputs: TriageInput) -> list[float]:
    """Return when the trouble in the logs began, if there is any.

    Trouble that goes on is preferred to trouble that has ended, and the anchor's to another's. It is dated by the
    first of the errors that were under way together, since that is where a cascade starts."""
    survey, asked = inputs.survey, inputs.anchor.entities
    turns = [turn for trouble in survey.troubles if (turn := best_turn(survey, trouble)) and _matters(turn)]
    if not turns:
        slowed = (worse_from(series, split) for series in survey.series if (split := step_of(series)))
        return sorted(seen.since for seen in slowed if seen and seen.firm)[:1]

    def weight(turn: Turn) -> tuple[bool, bool, float, float]:
        plain = turn.nats >= FIRM_NATS and len(turn.records) >= FIRM_SAMPLES
        return turn.trouble.service in asked, plain, turn.until or survey.end, turn.nats

    main = max(turns, key=weight)
    together = (
        turn.since
        for turn in turns
        if main.since - LEAD_SECONDS <= turn.since <= main.since <= (turn.until or survey.end)
        and weight(turn)[1] >= weight(main)[1]
    )
    return [min(together, default=main.since)]


def _matters(turn: Turn) -> bool:
    meaning, level = turn.trouble.meaning, turn.records[0].level
    grave = not turn.before and (level is Level.FATAL or bool(meaning and meaning.signature.grave))
    return not turn.routine and (grave or (turn.nats >= NATS and (level >= Level.ERROR or meaning is not None)))


def _unrepeated(spans: Sequence[Span]) -> Iterable[Span]:
    """Return each operation's worst span in each trace, since a loop of quick calls would look like health."""
    ordered = sorted(spans, key=lambda span: (span.error, span.duration))
    return {(span.trace_id, span.service, span.operation): span for span in ordered}.values()


def onset_of_records(inputs: TriageInput) -> float:
    """Return when errors and slow spans became common, for a case with no metrics."""
    marks = [
        (span.start, float(span.error) + np.log1p(span.duration * 50)) for span in _unrepeated(inputs.spans.current)
    ]
    has_baseline = bool(inputs.spans.baseline or inputs.logs.baseline)
    if not (marks or has_baseline) and (turns := error_turns(inputs)):
        return turns[0]
    marks = marks or [(time_of(record), float(record.level >= Level.ERROR)) for record in inputs.survey.records]
    if not marks:
        return inputs.signal.time
    times, badness = np.array(sorted(marks)).T
    if has_baseline:
        return float(times[0])
    second = min(int(np.searchsorted(times, times[0], side="right")), len(times) - 1)  # so that there is a before
    return float(times[max(best_splits(badness[None, :], rising=True)[0], second)])

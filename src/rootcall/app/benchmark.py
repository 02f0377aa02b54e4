"""Scores rootcall on a folder of labelled bundles. No label reaches the investigation."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from rootcall.app import intake
from rootcall.app.grading import BAND_EDGES, CONFIDENT, Grade, grade, in_band, misleads
from rootcall.app.labels import Labelled, Truth
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.steps import investigate
from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.report import Report
from rootcall.core.values import Frozen


class Scored(Frozen):
    set: str
    case: str
    grade: Grade = Grade.FAILED
    misleading: bool = False
    expected: str
    expected_outcome: Outcome
    fault: str
    outcome: Outcome | None = None
    component: str | None = None
    cause: str | None = None
    confidence: float = 0.0
    summary: str = ""
    faults: tuple[str, ...] = ()
    """The component of each fault that was reported."""
    rank: int | None = None
    seconds: float = 0.0
    tokens: int = 0
    error: str | None = None


class Band(Frozen):
    """The answers whose confidence is at least `low`, and under `high` unless that is 1."""

    low: float
    high: float
    answers: int
    right: int
    causes: int
    """Those of the answers that name a cause. The rest say "no incident", which is easier to get right."""
    causes_right: int


class Tally(Frozen):
    set: str
    named_and_right: int
    """Of the incidents."""
    confidently_misleading: int
    """Of all the cases."""
    cases: int
    incidents: int
    grades: dict[Grade, int]
    """Of all the cases."""
    quiet: int
    """Cases with no fault to name."""
    quiet_right: int
    top1: float | None
    top3: float | None
    missed: int
    """Incidents that were called "no incident"."""
    false_alarms: int
    confident: int
    confident_right: int
    """Confident causes in an accepted component, whatever else their reports lack."""
    calibration: tuple[Band, ...]
    right_and_confident: float | None
    """The share of the right answers in `calibration` that are confident."""
    errors: int
    median_seconds: float
    tokens: int


async def scored(cases: Sequence[Labelled], options: Options, *, find_onset: bool = False) -> AsyncIterator[Scored]:
    for labelled in cases:
        began, truth = time.perf_counter(), labelled.truth
        known = {"set": labelled.set, "case": labelled.case, "fault": labelled.fault}
        known |= {"expected": labelled.component, "expected_outcome": truth.outcome}
        try:
            bundle = intake.read_bundle(labelled.path)
        except InputError as error:
            yield Scored.model_validate(known | {"error": str(error)})
            continue
        if bundle and find_onset:
            bundle = replace(bundle, incident=bundle.incident.model_copy(update={"start": None}))
        async with open_runtime(replace(options, bundle=bundle, keep=False)) as runtime:
            report = await investigate(intake.open_case(runtime, bundle=bundle))
        diagnosis = report.diagnosis
        found = diagnosis.model_dump(include={"outcome", "component", "cause", "confidence", "summary"})
        measured = {
            "grade": (mark := grade(diagnosis, truth)),
            "misleading": misleads(mark, diagnosis.confidence),
            "faults": [fault.component for fault in diagnosis.faults],
            "rank": _rank(report, truth),
            "seconds": round(time.perf_counter() - began, 3),
            "tokens": report.usage.input_tokens + report.usage.output_tokens,
            "error": report.incomplete,
        }
        yield Scored.model_validate(known | found | measured)


def _rank(report: Report, truth: Truth) -> int | None:
    """Return the rank of the true component, counting the diagnosis first and then the suspects.

    A suspect with no score has no rank, since its place is only alphabetical.
    """
    guesses = [report.diagnosis.component, *(suspect.component for suspect in report.suspects if suspect.score > 0)]
    order, accepted = dict.fromkeys(guess.lower() for guess in guesses if guess), truth.names
    return next((place for place, guess in enumerate(order, 1) if guess in accepted), None)


def tallies(results: Sequence[Scored]) -> list[Tally]:
    """Return a tally for each set and, if there are several, one for all."""
    sets: dict[str, list[Scored]] = {}
    for result in results:
        sets.setdefault(result.set, []).append(result)
    each = [_tally(name, members) for name, members in sets.items()]
    return [*each, _tally("all", results)] if len(sets) > 1 else each


def _tally(name: str, results: Sequence[Scored]) -> Tally:
    incidents = [result for result in results if result.expected]
    quiet = [result for result in results if not result.expected]
    causes = [result for result in results if result.outcome is Outcome.CAUSE_FOUND]
    confident = [result for result in causes if result.confidence >= CONFIDENT]
    # An inconclusive report claims nothing, so there is nothing for its confidence to be right about.
    answers = causes + [result for result in results if result.outcome is Outcome.NO_INCIDENT]
    grades = Counter(result.grade for result in results)
    return Tally(
        set=name,
        named_and_right=len(_right(incidents)),
        confidently_misleading=sum(result.misleading for result in results),
        cases=len(results),
        incidents=len(incidents),
        grades={mark: grades[mark] for mark in Grade},
        quiet=len(quiet),
        quiet_right=len(_right(quiet)),
        top1=_share([result.rank == 1 for result in incidents]),
        top3=_share([result.rank in (1, 2, 3) for result in incidents]),
        missed=sum(result.outcome is Outcome.NO_INCIDENT for result in incidents),
        false_alarms=sum(result.outcome not in (Outcome.NO_INCIDENT, result.expected_outcome) for result in quiet),
        confident=len(confident),
        confident_right=sum(result.rank == 1 for result in confident),
        calibration=tuple(_band(answers, low, high) for high, low in pairwise(BAND_EDGES)),
        right_and_confident=_share([result.confidence >= CONFIDENT for result in _right(answers)]),
        errors=sum(result.error is not None for result in results),
        median_seconds=round(median(result.seconds for result in results), 3),
        tokens=sum(result.tokens for result in results),
    )


def _band(answers: Sequence[Scored], low: float, high: float) -> Band:
    inside = [result for result in answers if in_band(result.confidence, low, high)]
    causes = [result for result in inside if result.outcome is Outcome.CAUSE_FOUND]
    return Band(
        low=low,
        high=high,
        answers=len(inside),
        right=len(_right(inside)),
        causes=len(causes),
        causes_right=len(_right(causes)),
    )


def _right(results: Sequence[Scored]) -> list[Scored]:
    return [result for result in results if result.grade is Grade.RIGHT]


def _share(flags: Sequence[bool]) -> float | None:
    return round(sum(flags) / len(flags), 3) if flags else None

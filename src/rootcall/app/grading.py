"""Grades a diagnosis against its label. Only what the report states counts, and not what it merely ranks."""

import re
from collections.abc import Sequence
from enum import StrEnum

from rootcall.app.labels import Truth
from rootcall.core.diagnosis import Diagnosis, Fault, Outcome
from rootcall.core.feedback import Review

CONFIDENT = 0.8  # from here on, a reader acts on an answer without checking it
BAND_EDGES = (1.0, 0.9, CONFIDENT, 0.65, 0.0)  # few enough that a hundred cases fill each band
BYSTANDERS = 2  # further faults that a recorded system may really hold, and that its label does not list


class Grade(StrEnum):
    RIGHT = "right"
    PARTIAL = "partial"  # the right component, but not the specific cause, or not every fault, or invented ones too
    UNSURE = "unsure"
    WRONG = "wrong"  # a cause in another component, or where there is none
    ALL_CLEAR = "all-clear"  # "no incident", where that is not true or cannot be known
    FAILED = "failed"  # the bundle could not be read


_IF_NOT_RIGHT = {
    Outcome.CAUSE_FOUND: Grade.WRONG,
    Outcome.INCONCLUSIVE: Grade.UNSURE,
    Outcome.NO_INCIDENT: Grade.ALL_CLEAR,
}


def grade(diagnosis: Diagnosis, truth: Truth) -> Grade:
    if diagnosis.outcome is not truth.outcome:
        return _IF_NOT_RIGHT[diagnosis.outcome]
    if not truth.faults:
        return Grade.RIGHT if _mentions([diagnosis], truth) else _IF_NOT_RIGHT[diagnosis.outcome]
    if not _names(diagnosis) & truth.names:
        return Grade.WRONG
    further = diagnosis.faults[1:]
    found: list[Diagnosis | Fault] = [diagnosis, *(fault for fault in further if _names(fault) & truth.names)]
    invented = [fault for fault in further if not _names(fault) & truth.names and fault.confidence >= CONFIDENT]
    named = {name for fault in found for name in _names(fault)}
    complete = all(accepted & named for accepted in truth.faults) and _has_cause(found, truth)
    return Grade.RIGHT if complete and _mentions(found, truth) and len(invented) <= BYSTANDERS else Grade.PARTIAL


def grade_review(review: Review, outcome: Outcome, component: str | None) -> Grade:
    """Return the grade that a person's review gives a diagnosis with this outcome and component."""
    if review.right:
        return Grade.RIGHT
    same = outcome is Outcome.CAUSE_FOUND and (review.blamed(component) or "").lower() == (component or "").lower()
    return Grade.PARTIAL if same else _IF_NOT_RIGHT[outcome]


def in_band(confidence: float, low: float, high: float) -> bool:
    return low <= confidence < high or confidence == high == 1


def misleads(mark: Grade, confidence: float) -> bool:
    return mark in (Grade.PARTIAL, Grade.WRONG, Grade.ALL_CLEAR) and confidence >= CONFIDENT


def _names(fault: Diagnosis | Fault) -> set[str]:
    """Return its component, with and without a port. An outside dependency also goes by its caller's name."""
    component = (fault.component or "").lower()
    names = {component, re.sub(r":\d+$", "", component)}
    if len(fault.subjects) > 1 and fault.subjects[0].kind.lower() == "external":
        names.add(fault.subjects[1].name.lower())
    return names


def _has_cause(faults: Sequence[Diagnosis | Fault], truth: Truth) -> bool:
    causes = {(fault.cause or "").lower() for fault in faults if _names(fault) & truth.faults[0]} - truth.wrong_causes
    return bool(causes & truth.causes if truth.causes else causes)


def _mentions(faults: Sequence[Diagnosis | Fault], truth: Truth) -> bool:
    texts = [text for fault in faults for text in (fault.summary, *(fact.text for fact in fault.facts))]
    return truth.must_mention is None or truth.must_mention.search(" ".join(texts)) is not None

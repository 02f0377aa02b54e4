"""How often the team has found rootcall right. Only reviewed cases count; the others are neither right nor wrong."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import TypeAlias

from pydantic import Field

from rootcall.app.grading import BAND_EDGES, Grade, grade_review, in_band, misleads
from rootcall.core.diagnosis import Outcome
from rootcall.core.times import Moment
from rootcall.core.values import Frozen
from rootcall.store import Database, listing
from rootcall.store.listing import Filter, Listed, ReviewState

FEWEST_FOR_SHARE = 10  # reviews; with fewer, one more would move a percentage by over ten points
MOST_LISTED = 10
_Z = 1.96  # for 95%

MayRead: TypeAlias = Callable[[str | None], bool]
"""Says whether the reader may read the cases of a namespace."""


class Score(Frozen):
    reviewed: int
    right: int
    share: float | None = Field(None, description="Null while there are too few reviews")
    low: float | None = None
    high: float | None = Field(None, description="With `low`, the 95% Wilson interval of the share")


class ConfidenceBand(Frozen):
    low: float
    high: float
    stated: float | None = Field(description="The mean confidence of its reviewed answers")
    score: Score


class Accuracy(Frozen):
    """An answer is a diagnosis that names a cause or says "no incident". An inconclusive case claims nothing."""

    since: Moment | None
    answers: int = Field(description="Reviewed or not. An unreviewed case that an earlier one covers is left out")
    score: Score
    causes: Score
    all_clears: Score
    partial: int = Field(description="Wrong answers that had the right component")
    bands: tuple[ConfidenceBand, ...]
    inconclusive: int
    inconclusive_solved: int = Field(description="Those for which a person has named the cause")
    misleading: int = Field(description="Wrong answers that were given with confidence")
    latest_misleading: tuple[Listed, ...]


def reviewed_cases(database: Database, wanted: Filter, may_read: MayRead = lambda _: True) -> list[Listed]:
    """Return the reviewed cases among those wanted, the newest first."""
    found = listing.every(database, replace(wanted, review=ReviewState.REVIEWED))
    return [case for case in found if may_read(case.namespace)]


def accuracy(database: Database, wanted: Filter, may_read: MayRead = lambda _: True) -> Accuracy:
    reviewed = reviewed_cases(database, wanted, may_read)
    outcomes = Counter(case.outcome for case in reviewed)
    for (namespace, outcome), count in listing.counts(database, replace(wanted, review=ReviewState.UNREVIEWED)).items():
        outcomes[outcome] += count if may_read(namespace) else 0
    answers = [case for case in reviewed if case.outcome is not Outcome.INCONCLUSIVE]
    unsure = [case for case in reviewed if case.outcome is Outcome.INCONCLUSIVE]
    misleading = [case for case in answers if misleads(_grade(case), case.confidence or 0)]
    return Accuracy(
        since=wanted.since,
        answers=outcomes[Outcome.CAUSE_FOUND] + outcomes[Outcome.NO_INCIDENT],
        score=_score(answers),
        causes=_score([case for case in answers if case.outcome is Outcome.CAUSE_FOUND]),
        all_clears=_score([case for case in answers if case.outcome is Outcome.NO_INCIDENT]),
        partial=sum(_grade(case) is Grade.PARTIAL for case in answers),
        bands=tuple(_band(answers, low, high) for high, low in pairwise(BAND_EDGES)),
        inconclusive=outcomes[Outcome.INCONCLUSIVE],
        inconclusive_solved=sum(_is_solved(case) for case in unsure),
        misleading=len(misleading),
        latest_misleading=tuple(misleading[:MOST_LISTED]),
    )


def _grade(case: Listed) -> Grade:
    assert case.feedback is not None
    assert case.outcome is not None
    return grade_review(case.feedback, case.outcome, case.component)


def _is_solved(case: Listed) -> bool:
    review = case.feedback
    return bool(review and not review.right and (review.component or review.cause))


def _band(answers: Sequence[Listed], low: float, high: float) -> ConfidenceBand:
    inside = [case for case in answers if in_band(case.confidence or 0, low, high)]
    stated = round(fmean(case.confidence or 0 for case in inside), 3) if inside else None
    return ConfidenceBand(low=low, high=high, stated=stated, score=_score(inside))


def _score(answers: Sequence[Listed]) -> Score:
    count, right = len(answers), sum(_grade(case) is Grade.RIGHT for case in answers)
    if count < FEWEST_FOR_SHARE:
        return Score(reviewed=count, right=right)
    centre = (right + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / (count + _Z**2)
    low, high = round(max(centre - spread, 0), 3), round(min(centre + spread, 1), 3)
    return Score(reviewed=count, right=right, share=round(right / count, 3), low=low, high=high)

"""Records a person's feedback on a diagnosis, from any entry point. What it replaces is kept, and is announced."""

import time
from collections.abc import Iterable

from rootcall.cases.runtime import Runtime
from rootcall.core.diagnosis import Diagnosis, cause_words
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.events import EventKind
from rootcall.core.feedback import LONGEST_NAME, LONGEST_NOTE, Feedback, Review
from rootcall.plugin import News
from rootcall.remedy.decisions import withdraw_fix
from rootcall.store import CaseRecord, reviews
from rootcall.store.audit import record as audit
from rootcall.store.proposals import writing
from rootcall.store.store import append_event, read_case

MOST_REVIEWS = 100  # of one case, since all are read with it


class ConflictError(RootcallError):
    """The case's feedback has changed since the caller read it."""


def judge(
    runtime: Runtime,
    record: CaseRecord,
    who: str,
    right: bool | None,
    component: str,
    cause: str,
    note: str,
    *,
    no_incident: bool = False,
    replaces: int | None = None,
    edit: bool = False,
) -> Feedback:
    """Store a review. With no `right`, that is inferred from what it names. A correction withdraws the pending fix.

    `replaces` is the number of the feedback that the caller saw, or 0 for none. If it is given and is no longer the
    latest, nothing is stored. With `edit`, what is not given is kept from the record's feedback. This blocks.
    """
    if record.report is None:
        raise InputError(f"case {record.id} has no diagnosis to judge")
    if max(len(component), len(cause)) > LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise InputError(f"a component or a cause may have {LONGEST_NAME} characters, and a note {LONGEST_NOTE:,}")
    component, cause = (" ".join(runtime.redactor.text(name).split()) for name in (component, cause))
    review = Review(
        right=bool(right),
        component=component or None,
        cause=_label(cause, filter(None, (record.report.diagnosis.cause, *runtime.causes))) or None,
        no_incident=no_incident,
        note=runtime.redactor.text(note.strip()),
        who=who,
        time=round(time.time(), 3),
    )
    if edit and record.feedback:
        (review, right), replaces = _edited(review, right, record.feedback), record.feedback.number
    judged = record.report.diagnosis
    review = _checked(review, right, judged)
    with writing(runtime.store.database) as repository:
        db = repository.db
        standing = reviews.locked(db, record.id)
        diagnosis = (read_case(db, record.id).report or record.report).diagnosis
        if (restated := review.restated(judged, diagnosis)) is None:
            raise ConflictError(f"the diagnosis of case {record.id} has just changed; read it again")
        if standing and standing.latest == restated.model_copy(update={"time": standing.time}):
            return standing  # a request that was sent twice
        feedback = _in_place_of(standing, restated, replaces, diagnosis)
        reviews.put(db, record.id, feedback)
        text = feedback.sentence(diagnosis.component)
        if standing:
            text += ", in an edit" if standing.who == who else f", replacing {standing.who}'s review"
        append_event(db, record.id, EventKind.REVIEWED, text, review=restated.model_dump(mode="json"))
        audit(db, who, "case.judged", record.id, right=feedback.right, number=feedback.number)
        if not feedback.right or (standing and not standing.right):
            runtime.announce(db, record.id, News.CORRECTED, str(feedback.number))
        if not feedback.right and (standing is None or standing.right):
            withdraw_fix(runtime, repository, record.id, f"{who} said that the diagnosis is wrong")
    return feedback


def _edited(review: Review, right: bool | None, before: Feedback) -> tuple[Review, bool | None]:
    """Fill in, from the feedback that is edited, whatever the review does not say."""
    names_a_fault = bool(review.component or review.cause)
    if right is None and not (names_a_fault or review.no_incident):
        right = before.right
    kept: dict[str, object] = {"note": review.note or before.note}
    if not review.no_incident and (before.right or not right):  # to confirm is to take back what a correction named
        kept |= {"component": review.component or before.component, "cause": review.cause or before.cause}
        kept["no_incident"] = before.no_incident and not names_a_fault
    return review.model_copy(update=kept), right


def _checked(review: Review, right: bool | None, diagnosis: Diagnosis) -> Review:
    names_a_fault, agrees = bool(review.component or review.cause), review.agrees_with(diagnosis)
    if right is None and not (names_a_fault or review.no_incident):
        raise InputError("say --right or --wrong, or name the real --component or --cause")
    if review.no_incident and names_a_fault:
        raise InputError("if nothing was broken, there is no component or cause to name")
    if right and not agrees:
        raise InputError("a component or a cause that is not the diagnosis's contradicts its being right")
    return review.model_copy(update={"right": agrees if right is None else right})


def _in_place_of(standing: Feedback | None, review: Review, replaces: int | None, diagnosis: Diagnosis) -> Feedback:
    if standing is None:
        return Feedback(**dict(review))
    if replaces not in (None, standing.number):
        raise ConflictError(f"nothing was stored, since in the meantime {standing.sentence(diagnosis.component)}")
    if standing.number >= MOST_REVIEWS:
        raise InputError(f"a case keeps {MOST_REVIEWS} reviews, and this one has as many")
    return Feedback(**dict(review), earlier=(*standing.earlier, standing.latest), number=standing.number + 1)


def _label(words: str, causes: Iterable[str]) -> str:
    """Return the known cause that the words name, as a label or as a report words it; or else the words."""
    matching = (
        label for label in causes if words.lower() in (label, label.replace("_", " "), cause_words(label).lower())
    )
    return next(matching, words)

"""A case's feedback. Whoever changes it holds the case's row from reading it until writing it."""

from sqlalchemy import Connection, null, select, update

from rootcall.core.diagnosis import Diagnosis
from rootcall.core.feedback import Feedback
from rootcall.store import search
from rootcall.store.tables import cases


def locked(db: Connection, case: str) -> Feedback | None:
    """Return a case's feedback, which nobody else can change until this transaction ends."""
    stored = db.scalar(select(cases.c.feedback).where(cases.c.id == case).with_for_update(key_share=True))
    return Feedback.model_validate(stored) if stored else None


def put(db: Connection, case: str, feedback: Feedback | None) -> None:
    stored = feedback.model_dump(mode="json") if feedback else null()
    db.execute(update(cases).where(cases.c.id == case).values(feedback=stored))
    search.index_review(db, case, feedback)


def keep_meaning(db: Connection, case: str, diagnosis: Diagnosis) -> None:
    """Restate a case's feedback for the diagnosis that is about to be stored, if it was given on another one."""
    if feedback := locked(db, case):
        report = db.scalar(select(cases.c.report).where(cases.c.id == case))
        restated = feedback.restated(Diagnosis.model_validate(report["diagnosis"]), diagnosis) if report else feedback
        if restated != feedback:
            put(db, case, restated)

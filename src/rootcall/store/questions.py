"""Questions put to the server, and their answers."""

import time

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    String,
    Table,
    Text,
    insert,
    select,
    update,
)

from rootcall.core.case_options import CaseOptions
from rootcall.core.events import EventKind
from rootcall.core.report import Answer
from rootcall.core.times import Moment
from rootcall.core.values import Frozen
from rootcall.store.database import Database
from rootcall.store.schema import case_key, metadata
from rootcall.store.store import append_event

questions = Table(
    "questions",
    metadata,
    Column("id", String(64), primary_key=True),
    case_key(primary=False),
    Column("time", Double, nullable=False),
    Column("text", Text, nullable=False),
    Column("terms", JSON, nullable=False),
    Column("answer", JSON(none_as_null=True)),
    Index("questions_by_case", "case_id"),
)
UNANSWERED = questions.c.answer.is_(None)


class Question(Frozen):
    id: str
    case_id: str
    time: Moment
    text: str
    terms: CaseOptions
    answer: Answer | None = None

    @property
    def who(self) -> str:
        return self.terms.caller.name if self.terms.caller else ""


def add_question(db: Connection, question: str, case: str, text: str, terms: CaseOptions) -> None:
    given = terms.model_dump(mode="json", exclude_defaults=True)
    db.execute(insert(questions), {"id": question, "case_id": case, "time": time.time(), "text": text, "terms": given})
    append_event(db, case, EventKind.ASKED, text, question=question, who=terms.caller and terms.caller.name)


def is_asked(db: Connection, question: str) -> bool:
    return db.scalar(select(questions.c.id).where(questions.c.id == question)) is not None


def give_answer(db: Connection, question: str, answer: Answer) -> None:
    """Store a question's answer, unless it has one already."""
    given = answer.model_dump(mode="json")
    unanswered = update(questions).where(questions.c.id == question, UNANSWERED)
    if db.execute(unanswered.values(answer=given)).rowcount:
        text = answer.text or answer.incomplete or ""
        append_event(db, answer.case, EventKind.ANSWERED, text, question=question, answer=given)


class Questions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, question: str) -> Question | None:
        return next(iter(self._find(questions.c.id == question)), None)

    def of(self, case: str) -> list[Question]:
        return self._find(questions.c.case_id == case)

    def waiting(self, case: str) -> list[Question]:
        """Return a case's unanswered questions, the oldest first."""
        return self._find((questions.c.case_id == case) & UNANSWERED)

    def _find(self, condition: ColumnElement[bool]) -> list[Question]:
        with self._database.reading() as db:
            rows = db.execute(select(questions).where(condition).order_by(questions.c.time))
            return [Question.model_validate(row._asdict()) for row in rows]

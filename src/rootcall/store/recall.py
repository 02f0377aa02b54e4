"""Finds earlier cases by their list columns, so that only the few that are chosen are read whole."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, or_, select

from rootcall.core.diagnosis import Outcome
from rootcall.core.feedback import Feedback
from rootcall.core.frozen import frozen
from rootcall.core.remedy import ProposalStatus
from rootcall.store.database import Database
from rootcall.store.proposals import proposals
from rootcall.store.tables import cases

NEWEST = 200  # cases from each of the searches

JUDGED = cases.c.feedback.is_not(None)


@frozen
class Earlier:
    id: str
    created: float
    fingerprint: str
    title: str
    words: str
    blamed: tuple[str, str | None] | None
    """The component and the cause of our diagnosis, if it found one."""
    acted: bool
    """Whether a fix was applied."""
    feedback: Feedback | None
    proposed: bool
    """Whether a fix was proposed, whatever became of it."""


class Recall:
    def __init__(self, database: Database, namespaces: Collection[str | None] | None, besides: str | None) -> None:
        """`namespaces` limits the cases, or None allows all. A None among them allows cases with no namespace."""
        self._database = database
        self._seen = [cases.c.outcome.is_not(None), cases.c.id != (besides or "")]
        if namespaces is not None:
            named = [cases.c.namespace == name for name in namespaces]
            self._seen.append(or_(*named) if named else cases.c.id.is_(None))

    def any(self) -> bool:
        with self._database.reading() as db:
            return db.scalar(select(cases.c.id).where(*self._seen).limit(1)) is not None

    def alike(self, fingerprint: str | None, words: Sequence[str]) -> list[Earlier]:
        """Return the newest cases that have feedback, that have the fingerprint, or that contain any of the words."""
        acted = cases.c.id.in_(select(proposals.c.case_id).where(proposals.c.status == ProposalStatus.APPLIED))
        found = (cases.c.outcome == Outcome.CAUSE_FOUND, cases.c.leader.is_(None))
        ways: list[tuple[ColumnElement[bool], ...]] = [(JUDGED,)]
        if fingerprint:
            ways.append((cases.c.fingerprint == fingerprint, *found))
        if words:
            holds = or_(*(cases.c.words.contains(word.lower(), autoescape=True) for word in words))
            ways += [(holds, *found), (holds, acted)]
        columns = (cases.c[name] for name in ("id", "created", "fingerprint", "words", "outcome", "gist", "feedback"))
        newest = (
            select(*columns, acted.label("acted")).where(*self._seen).order_by(cases.c.created.desc()).limit(NEWEST)
        )
        with self._database.reading() as db:
            rows = {row.id: row for way in ways for row in db.execute(newest.where(*way))}
        return [
            Earlier(
                row.id,
                row.created,
                row.fingerprint,
                row.gist["title"],
                row.words or "",
                (row.gist["component"], row.gist["cause"]) if row.outcome == Outcome.CAUSE_FOUND else None,
                bool(row.acted),
                Feedback.model_validate(row.feedback) if row.feedback else None,
                bool(row.gist.get("fix")),
            )
            for row in sorted(rows.values(), key=lambda row: -row.created)
        ]

"""Pages of cases. A page costs the same however many cases there are, unless a search must go far to fill it."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, or_, select

from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.feedback import Review, blame_words
from rootcall.core.frozen import frozen
from rootcall.core.remedy import ProposalStatus, Recovery
from rootcall.core.report import CaseStatus, Disposition, Report
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Moment
from rootcall.core.units import shortened
from rootcall.core.values import Frozen
from rootcall.store import search
from rootcall.store.database import Database
from rootcall.store.tables import cases

LONGEST_PAGE = 1000  # cases


class Listed(Frozen):
    """A case as a list shows it."""

    id: str
    case: str
    """The same as `id`, as a report names it."""
    feedback: Review | None = None
    """A person's confirmation or correction. `outcome`, `component` and `cause` remain the diagnosis's."""
    created: Moment
    status: CaseStatus
    kind: SignalKind
    title: str
    subject: str | None = None
    """What its alert is about. If no cause was found, a signal of any kind gives its subject."""
    namespace: str | None = None
    outcome: Outcome | None = None
    component: str | None = None
    cause: str | None = None
    summary: str | None = None
    confidence: float | None = None
    disposition: Disposition | None = None
    fix: str | None = None
    """Its proposal's status or, once there is one, the verdict."""
    undo: ProposalStatus | None = None
    """The status of the fix's undo, if one was proposed."""
    count: int = 1
    repeats: int = 0
    leader: str | None = None
    resolved: Moment | None = None
    caveat: str | None = None
    run_id: str | None = None
    match: str | None = None
    """In a search, the text around a word that is not in the case's title, subject or cause."""


class ReviewState(StrEnum):
    CORRECTED = "corrected"
    CONFIRMED = "confirmed"
    REVIEWED = "reviewed"  # either of those
    UNREVIEWED = "unreviewed"  # it has a diagnosis and no review, and no earlier case's report covers it


@frozen(kw_only=True)
class Filter:
    search: str = ""
    status: CaseStatus | None = None
    kind: SignalKind | None = None
    outcome: Outcome | None = None
    review: ReviewState | None = None
    namespace: str | None = None
    run_id: str | None = None
    leader: str | None = None
    since: float | None = None
    until: float | None = None
    """These two bound when a case was opened. `until` itself is outside."""
    within: tuple[str, ...] | None = None
    """The namespaces that the reader is confined to."""

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = ("status", "kind", "outcome", "namespace", "run_id", "leader")
        found = [cases.c[name] == value for name in equal if (value := getattr(self, name))]
        found += [] if self.kind else [cases.c.kind != SignalKind.CALL]
        found += [] if self.within is None else [cases.c.namespace.in_(self.within)]
        found += [] if self.since is None else [cases.c.created >= self.since]
        found += [] if self.until is None else [cases.c.created < self.until]
        found += _in_state(self.review) if self.review else []
        return [*found, *map(search.holds, search.words_in(self.search))]


def _in_state(review: ReviewState) -> list[ColumnElement[bool]]:
    # A subquery can use the index of reviewed cases, whatever else is asked.
    judged = cases.alias()
    reviewed = select(judged.c.id).where(judged.c.feedback.is_not(None))
    if review is ReviewState.UNREVIEWED:
        alone = func.coalesce(cases.c.leader, "") == ""  # with IS NULL, SQLite reads every case by that column's index
        return [cases.c.id.not_in(reviewed), cases.c.outcome.is_not(None), alone]
    if review is not ReviewState.REVIEWED:
        reviewed = reviewed.where(judged.c.feedback["right"].as_boolean() == (review is ReviewState.CONFIRMED))
    return [cases.c.id.in_(reviewed)]


def indexable(text: str | None) -> str | None:
    return text and text[: search.INDEXED_CHARACTERS].encode(errors="replace").decode()


def columns(signal: Signal, report: Report | None) -> dict[str, Any]:
    """Return the columns that are stored beside a case for lists and searches."""
    gist: dict[str, Any] = {"title": shortened(signal.title, 300), "count": signal.count}
    if signal.kind is SignalKind.ALERT and (subject := _subject(signal)):
        gist["subject"] = subject
    if report:
        gist |= report.diagnosis.model_dump(mode="json", include={"component", "cause", "confidence"})
        gist |= {"summary": shortened(report.diagnosis.summary, 300), "disposition": report.disposition}
        pending = report.proposal and report.proposal.status is ProposalStatus.PENDING
        gist["fix"] = (
            report.verdict.outcome if report.verdict and not pending else report.proposal and report.proposal.status
        )
        gist |= {"undo": report.proposal.status} if report.proposal and report.proposal.undoes else {}
        gist |= {"judged": report.verdict.time} if report.verdict else {}
    diagnosis = report.diagnosis if report else None
    words = indexable(search.text_of(signal, diagnosis))
    return {"gist": gist, "words": words, "outcome": diagnosis and diagnosis.outcome}


def _subject(signal: Signal) -> str | None:
    subject = signal.subject
    return shortened(subject.name, 100) if subject and subject.kind != "Namespace" else None


def page(database: Database, wanted: Filter, limit: int, cursor: str | None = None) -> tuple[list[Listed], str | None]:
    """Return a page of cases, the newest first, and the cursor of the next page if there is one."""
    shown: tuple[str, ...] = ("id", "created", "status", "kind", "namespace", "outcome", "repeats", "leader", "run_id")
    shown += ("resolved", "caveat", "feedback")
    newest = (cases.c.created.desc(), cases.c.id.desc())
    # Ids are chosen first, from indexes alone, so that no large row is read only to be passed over.
    chosen = select(cases.c.id).where(*wanted.conditions(), *_after(cursor)).order_by(*newest).limit(limit + 1)
    with database.reading() as db:
        ids = list(db.scalars(chosen))
        query = select(cases.c.gist, *(cases.c[name] for name in shown)).where(cases.c.id.in_(ids[:limit]))
        rows = db.execute(query.order_by(*newest)).all()
        items = [
            Listed.model_validate({"title": "", **(row.gist or {}), **row._asdict(), "case": row.id}) for row in rows
        ]
        items = _with_matches(db, _with_subjects(db, items), search.words_in(wanted.search))
    return items, f"{rows[-1].created!r}_{rows[-1].id}" if len(ids) > limit and rows else None


def every(database: Database, wanted: Filter) -> Iterator[Listed]:
    """Yield all the cases that a filter lets through, the newest first."""
    items, cursor = page(database, wanted, LONGEST_PAGE)
    yield from items
    while cursor:
        items, cursor = page(database, wanted, LONGEST_PAGE, cursor)
        yield from items


def counts(database: Database, wanted: Filter) -> dict[tuple[str | None, Outcome], int]:
    """Return how many of the diagnosed cases there are of each namespace and outcome."""
    keys = (cases.c.namespace, cases.c.outcome)
    query = select(*keys, func.count()).where(cases.c.outcome.is_not(None), *wanted.conditions()).group_by(*keys)
    with database.reading() as db:
        return {(namespace, Outcome(outcome)): count for namespace, outcome, count in db.execute(query)}


def _with_subjects(db: Connection, items: list[Listed]) -> list[Listed]:
    """Read the subject from the signal where a case has no cause to be known by, and its gist has none either."""
    unnamed = [item.id for item in items if item.outcome not in (None, Outcome.CAUSE_FOUND) and not item.subject]
    signals = db.execute(select(cases.c.id, cases.c.signal).where(cases.c.id.in_(unnamed))) if unnamed else ()
    named = {case: _subject(Signal.model_validate(signal)) for case, signal in signals}
    return [item.model_copy(update={"subject": named[item.id]}) if item.id in named else item for item in items]


def _with_matches(db: Connection, items: list[Listed], words: Sequence[str]) -> list[Listed]:
    found: dict[str, str] = {}
    for word in words:
        found |= search.excerpts(db, [item.id for item in items if item.id not in found and _hides(item, word)], word)
    return [item.model_copy(update={"match": found[item.id]}) if item.id in found else item for item in items]


def _hides(item: Listed, word: str) -> bool:
    correction = item.feedback.finding(item.component) if item.feedback else None
    shown = [item.title, item.subject, item.namespace, blame_words(item.component, item.cause), correction]
    return word not in search.searchable(shown)


def _after(cursor: str | None) -> list[ColumnElement[bool]]:
    if not cursor:
        return []
    try:
        moment, case = cursor.split("_")
        created = float(moment)
    except ValueError:
        raise InputError("the cursor is not one that a page gave as 'next'") from None
    return [cases.c.created <= created, or_(cases.c.created < created, cases.c.id < case)]


def has_verdict(gist: dict[str, Any] | None) -> bool:
    """Return whether a case's fix has been judged. New trouble then gets a case of its own."""
    return bool(gist and (gist.get("judged") or gist.get("fix") in set(Recovery)))


def judged_at(gist: dict[str, Any] | None) -> float | None:
    """Return when a case's fix was judged, if it was. Earlier releases did not store that here."""
    return judged if gist and type(judged := gist.get("judged")) is float else None

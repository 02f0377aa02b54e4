"""Pages of cases. A page costs the same however many cases there are, unless a search must go far to fill it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, or_, select

from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.remedy import ProposalStatus, Recovery
from rootcall.core.report import CaseStatus, Disposition, Report
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Moment
from rootcall.core.units import shortened
from rootcall.core.values import Frozen
from rootcall.store.database import Database
from rootcall.store.tables import cases

INDEXED_CHARACTERS = 500  # PostgreSQL refuses an index entry of more than 2,700 bytes


class Listed(Frozen):
    """A case as a list shows it."""

    id: str
    case: str
    """The same as `id`, as a report names it."""
    created: Moment
    status: CaseStatus
    kind: SignalKind
    title: str
    subject: str | None = None
    """What its alert is about."""
    namespace: str | None = None
    outcome: Outcome | None = None
    component: str | None = None
    cause: str | None = None
    summary: str | None = None
    confidence: float | None = None
    disposition: Disposition | None = None
    fix: str | None = None
    """Its proposal's status or, once there is one, the verdict."""
    count: int = 1
    repeats: int = 0
    leader: str | None = None
    resolved: Moment | None = None
    caveat: str | None = None
    run_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Filter:
    search: str = ""
    status: CaseStatus | None = None
    kind: SignalKind | None = None
    outcome: Outcome | None = None
    namespace: str | None = None
    run_id: str | None = None
    leader: str | None = None
    within: tuple[str, ...] | None = None
    """The namespaces that the reader is confined to."""

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = ("status", "kind", "outcome", "namespace", "run_id", "leader")
        found = [cases.c[name] == value for name in equal if (value := getattr(self, name))]
        found += [] if self.kind else [cases.c.kind != SignalKind.CALL]
        found += [] if self.within is None else [cases.c.namespace.in_(self.within)]
        for word in self.search.lower().split()[:10]:
            found.append(or_(cases.c.words.contains(word, autoescape=True), cases.c.id == word))
        return found


def indexable(text: str | None) -> str | None:
    return text and text[:INDEXED_CHARACTERS].encode(errors="replace").decode()


def columns(signal: Signal, report: Report | None) -> dict[str, Any]:
    """Return the columns that are stored beside a case for lists and searches."""
    gist: dict[str, Any] = {"title": shortened(signal.title, 300), "count": signal.count}
    if signal.kind is SignalKind.ALERT and (subject := signal.subject) and subject.kind != "Namespace":
        gist["subject"] = shortened(subject.name, 100)
    if report:
        gist |= report.diagnosis.model_dump(mode="json", include={"component", "cause", "confidence"})
        gist |= {"summary": shortened(report.diagnosis.summary, 300), "disposition": report.disposition}
        pending = report.proposal and report.proposal.status is ProposalStatus.PENDING
        gist["fix"] = (
            report.verdict.outcome if report.verdict and not pending else report.proposal and report.proposal.status
        )
        gist |= {"judged": True} if report.verdict else {}
    words = [gist["title"], gist.get("component"), gist.get("cause"), *signal.labels.values(), gist.get("summary")]
    outcome = report and report.diagnosis.outcome
    return {"gist": gist, "words": indexable(" ".join(filter(None, words)).lower()), "outcome": outcome}


def page(database: Database, wanted: Filter, limit: int, cursor: str | None = None) -> tuple[list[Listed], str | None]:
    """Return a page of cases, the newest first, and the cursor of the next page if there is one."""
    shown: tuple[str, ...] = ("id", "created", "status", "kind", "namespace", "outcome", "repeats", "leader", "run_id")
    shown += ("resolved", "caveat")
    newest = (cases.c.created.desc(), cases.c.id.desc())
    # Ids are chosen first, from indexes alone, so that no large row is read only to be passed over.
    chosen = select(cases.c.id).where(*wanted.conditions(), *_after(cursor)).order_by(*newest).limit(limit + 1)
    with database.reading() as db:
        ids = list(db.scalars(chosen))
        query = select(cases.c.gist, *(cases.c[name] for name in shown)).where(cases.c.id.in_(ids[:limit]))
        rows = db.execute(query.order_by(*newest)).all()
    items = [Listed.model_validate({"title": "", **(row.gist or {}), **row._asdict(), "case": row.id}) for row in rows]
    return items, f"{rows[-1].created!r}_{rows[-1].id}" if len(ids) > limit and rows else None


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

"""Reads and writes of cases. Each method is one transaction, so many processes can share a store."""

import secrets
import time
import zlib
from collections.abc import Collection, Mapping
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, insert, select, update
from sqlalchemy.exc import NoResultFound

from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.events import Event, EventKind
from rootcall.core.evidence import Evidence, shape_of
from rootcall.core.feedback import Feedback
from rootcall.core.frozen import frozen
from rootcall.core.report import CaseStatus, Report, Usage
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Window
from rootcall.store import codec, listing, reviews, search, tables
from rootcall.store.audit import Audit
from rootcall.store.changes import Changes
from rootcall.store.database import Database
from rootcall.store.prepared import Prepared
from rootcall.store.processes import Process

PROBE_BYTES = 2**16  # about what one turn of a model's run stores

_ADD_EVENT = Prepared(insert(tables.events))
_THE_CASE = tables.cases.c.id == bindparam("case")
_READ = Prepared(select(tables.cases).where(_THE_CASE))
_NEXT_STEP = Prepared(select(tables.cases.c.next_step, tables.cases.c.owner).where(_THE_CASE))


class CaseStep(StrEnum):
    TRIAGE = "triage"
    CONSULT = "consult"
    PROPOSE = "propose"
    CLOSE = "close"


@frozen
class CaseRecord:
    id: str
    created: float
    status: CaseStatus
    signal: Signal
    window: Window
    model: str | None
    prompt_version: str | None
    usage: Usage
    report: Report | None
    terms: CaseOptions
    namespace: str | None
    """The one namespace that it is about, which decides who may see it."""
    predecessor: str | None
    """The case of the last time that this alert fired."""
    leader: str | None
    """The earlier case whose report covers this one, because triage found the same cause in both."""
    repeats: int
    resolved: float | None
    feedback: Feedback | None
    expired: float | None
    """When its evidence was deleted for its age."""
    caveat: str | None = None
    """Why it is marked as resolved, if its alert may still be firing."""
    next_step: CaseStep | None = None
    owner: str | None = None


class LedgerFullError(RootcallError):
    pass


class Store:
    def __init__(self, location: Path | str | None, locks: Path | None = None) -> None:
        """Open a SQLite file, creating it if need be, or a database's URL. With None, nothing outlives the process.

        `locks` is the folder in which this machine's processes show each other that they are alive."""
        self.database = Database(location)
        self.audit = Audit(self.database)
        self.changes = Changes(self.database)
        self.process = Process(self.database, locks)

    def close(self) -> None:
        self.process.stop()
        self.database.close()

    def check_writable(self) -> None:
        """Raise `StoreError` unless a write of some size succeeds. A full disk still allows reads, and small writes."""
        probe = {"value": secrets.token_hex(PROBE_BYTES // 2)}
        row = self.database.insert(tables.settings).values(name="probe", **probe)
        with self.database.writing() as db:
            db.execute(row.on_conflict_do_update(index_elements=["name"], set_=probe))

    def secret(self, name: str) -> bytes:
        """Return a random key that is made once and shared by every process that uses this store."""
        with self.database.writing("secrets") as db:
            value = db.scalar(select(tables.settings.c.value).where(tables.settings.c.name == name))
            if value is None:
                value = secrets.token_hex(32)
                db.execute(insert(tables.settings).values(name=name, value=value))
        return bytes.fromhex(value)

    def open_case(self, signal: Signal, window: Window, terms: CaseOptions | None = None) -> str:
        """Open a case that this process works on."""
        with self.database.writing() as db:
            return insert_case(db, signal, window, terms or CaseOptions(), owner=self.process.id)

    def set_status(self, case: str, status: CaseStatus) -> None:
        with self.database.writing() as db:
            update_case(db, case, status=status)

    def set_report(self, case: str, report: Report) -> None:
        with self.database.writing() as db:
            put_report(db, case, report)

    def find(self, case: str) -> CaseRecord | None:
        with self.database.reading() as db:
            return find_case(db, case)

    def status(self, case: str) -> CaseStatus:
        with self.database.reading() as db:
            return CaseStatus(db.execute(select(tables.cases.c.status).where(tables.cases.c.id == case)).scalar_one())

    def next_step(self, case: str) -> CaseStep | None:
        """Return the next step of a case's investigation, unless that is over or another process owns it."""
        with self.database.reading() as db:
            ((step, owner),) = _NEXT_STEP.rows(db, {"case": case})
        return CaseStep(step) if step and owner in (None, self.process.id) else None

    def case(self, prefix: str) -> CaseRecord:
        """Return the case whose id starts with `prefix`; `last` is the newest."""
        if exact := self.find(prefix):
            return exact
        if prefix == "last":
            found = self.cases(limit=1)
        else:
            matching = tables.cases.c.id.startswith(prefix.strip().lower(), autoescape=True)
            with self.database.reading() as db:
                found = [_record(row) for row in db.execute(select(tables.cases).where(matching).limit(2))]
        if len(found) != 1:
            problem = "more than one case starts with" if found else "there is no case"
            raise InputError(f"{problem} {prefix!r}; `rootcall cases` lists them")
        return found[0]

    def cases(self, limit: int, *, calls: bool = False) -> list[CaseRecord]:
        """Return cases, the newest first. Single tool calls are left out unless asked for."""
        query = select(tables.cases).order_by(tables.cases.c.created.desc()).limit(limit)
        with self.database.reading() as db:
            rows = db.execute(query if calls else query.where(tables.cases.c.kind != SignalKind.CALL))
            return [_record(row) for row in rows]

    def evidence(
        self, case: str, number: int | None = None, *, data: bool = True, except_for: Collection[int] = ()
    ) -> list[Evidence]:
        table = tables.evidence
        columns = [table.c.header, *([table.c.shape, table.c.data] if data else [])]
        query = select(*columns).where(table.c.case_id == case).order_by(table.c.number)
        query = query.where(table.c.number.not_in(except_for)) if except_for else query
        with self.database.reading() as db:
            rows = db.execute(query if number is None else query.where(table.c.number == number))
            return [Evidence.restored(row.header, codec.decode(row.shape, row.data) if data else None) for row in rows]

    def add_event(self, case: str, kind: EventKind, text: str, details: Mapping[str, Any]) -> Event:
        with self.database.writing() as db:
            return append_event(db, case, kind, text, **details)

    def events(self, case: str, after: int = 0) -> list[Event]:
        table = tables.events
        query = select(table).where(table.c.case_id == case, table.c.number > after).order_by(table.c.number)
        with self.database.reading() as db:
            return [Event.model_validate(row._asdict()) for row in db.execute(query)]

    def messages(self, case: str, role: str) -> list[dict[str, Any]]:
        table = tables.messages
        query = select(table.c.body).where(table.c.case_id == case, table.c.role == role).order_by(table.c.number)
        with self.database.reading() as db:
            return list(db.scalars(query))

    def state(self, case: str, name: str) -> bytes | None:
        table = tables.states
        with self.database.reading() as db:
            packed = db.scalar(select(table.c.data).where(table.c.case_id == case, table.c.name == name))
        return None if packed is None else zlib.decompress(packed)


def find_case(db: Connection, case: str) -> CaseRecord | None:
    return next(map(_record, _READ.rows(db, {"case": case})), None)


def insert_case(
    db: Connection,
    signal: Signal,
    window: Window,
    terms: CaseOptions,
    predecessor: str | None = None,
    *,
    owner: str | None = None,
    next_step: CaseStep | None = None,
) -> str:
    case, now = secrets.token_hex(6), time.time()
    row = {
        "id": case,
        "created": now,
        "status": CaseStatus.OPEN,
        "kind": signal.kind,
        "fingerprint": signal.fingerprint,
        "signal": signal.model_dump(mode="json"),
        "window_start": window.start,
        "window_end": window.end,
        "usage": Usage().model_dump(),
        "terms": terms.model_dump(mode="json", exclude_defaults=True),
        "namespace": listing.indexable(terms.namespace or signal.namespace),
        "run_id": terms.run_id,
        "predecessor": predecessor,
        "evidence_since": now,
        "owner": owner,
        "next_step": next_step,
    }
    counters = {"last_evidence": 0, "last_event": 0, "last_message": 0}
    db.execute(insert(tables.cases), row | counters | listing.columns(signal, None))
    if signal.kind is not SignalKind.ALERT:  # an alert is found by its firing's words until it has a report
        search.index(db, case, signal, None)
    return case


def append_event(db: Connection, case: str, kind: EventKind, text: str, /, **details: Any) -> Event:
    event = Event(number=_advance(db, case, "last_event"), time=time.time(), kind=kind, text=text, details=details)
    _ADD_EVENT.run(db, [{"case_id": case, **event.model_dump()}])
    return event


def update_case(db: Connection, case: str, *only_if: ColumnElement[bool], **values: Any) -> bool:
    return bool(db.execute(update(tables.cases).where(tables.cases.c.id == case, *only_if).values(**values)).rowcount)


def close_case(db: Connection, case: str, status: CaseStatus) -> Event | None:
    """Close a case that is open, or was cancelled only because its owner seemed dead. Return the event, if it did."""
    cases = tables.cases
    unfinished = (cases.c.status == CaseStatus.OPEN) | ((cases.c.status == CaseStatus.CANCELLED) & (cases.c.owner > ""))
    if update_case(db, case, unfinished, status=status, next_step=None, owner=None):
        return append_event(db, case, EventKind.CLOSED, status)
    return None


def read_case(db: Connection, case: str) -> CaseRecord:
    (row,) = _READ.rows(db, {"case": case})
    return _record(row)


def put_report(db: Connection, case: str, report: Report) -> None:
    """Store a report. Its feedback has a column of its own, and is put back when the case is read."""
    reviews.keep_meaning(db, case, report.diagnosis)
    stored = report.model_dump(mode="json", exclude={"feedback"})
    update_case(db, case, report=stored, **listing.columns(report.signal, report))
    search.index(db, case, report.signal, report.diagnosis)


def put_state(db: Connection, case: str, name: str, data: bytes) -> None:
    table = tables.states
    db.execute(delete(table).where(table.c.case_id == case, table.c.name == name))
    db.execute(insert(table).values(case_id=case, name=name, data=codec.compressed(data)))


def add_usage(db: Connection, case: str, usage: Usage) -> None:
    stored = db.scalar(select(tables.cases.c.usage).where(tables.cases.c.id == case).with_for_update())
    update_case(db, case, usage=(Usage.model_validate(stored) + usage).model_dump())


def add_message(db: Connection, case: str, role: str, body: Mapping[str, Any]) -> None:
    number = _advance(db, case, "last_message")
    db.execute(insert(tables.messages), {"case_id": case, "number": number, "role": role, "body": body})


def next_evidence_id(db: Connection, case: str) -> str:
    return f"e{_advance(db, case, 'last_evidence')}"


def insert_evidence(db: Connection, case: str, evidence: Evidence, data: bytes, cap: int | None = None) -> bool:
    """Store evidence with its encoded data. Return False, and store nothing, if the case would pass `cap` bytes."""
    cases = tables.cases
    total = cases.c.evidence_bytes + len(data)
    grow = update(cases).where(cases.c.id == case).values(evidence_bytes=total)
    if not db.execute(grow if cap is None else grow.where(total <= cap)).rowcount:
        return False
    row = {"header": evidence.header(), "shape": shape_of(evidence.data), "data": data}
    db.execute(insert(tables.evidence), {"case_id": case, "number": int(evidence.id[1:]), **row})
    return True


def _advance(db: Connection, case: str, counter: str) -> int:
    rows = _advancing(counter).rows(db, {"case": case})
    if not rows:
        raise NoResultFound(f"there is no case {case}")
    return int(rows[0][0])


@cache
def _advancing(counter: str) -> Prepared:
    """Return the statement that increments a counter. It is cached, since building it takes longer than running it."""
    column = tables.cases.c[counter]
    change = update(tables.cases).where(_THE_CASE).values({counter: column + 1})
    return Prepared(change.returning(column))


def _record(row: Row[Any]) -> CaseRecord:
    feedback = Feedback.model_validate(row.feedback) if row.feedback else None
    return CaseRecord(
        id=row.id,
        created=row.created,
        status=CaseStatus(row.status),
        signal=Signal.model_validate(row.signal),
        window=Window(start=row.window_start, end=row.window_end),
        model=row.model,
        prompt_version=row.prompt_version,
        usage=Usage.model_validate(row.usage),
        report=Report.model_validate(row.report | {"feedback": feedback}) if row.report else None,
        terms=CaseOptions.model_validate(row.terms or {}),
        namespace=row.namespace,
        predecessor=row.predecessor,
        leader=row.leader,
        repeats=row.repeats,
        resolved=row.resolved,
        feedback=feedback,
        expired=row.expired,
        caveat=row.caveat,
        next_step=row.next_step and CaseStep(row.next_step),
        owner=row.owner,
    )

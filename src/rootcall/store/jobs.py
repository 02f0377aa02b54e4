"""The work that is owed. A job is stored in the transaction that accepts it, and deleted once it is done.

Jobs in one lane run in order, one at a time. Each time that a job is to run again it gets a new round, so
a worker that still holds an earlier round can no longer change it.
"""

import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Integer,
    String,
    Table,
    and_,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from rootcall.store.database import Database
from rootcall.store.schema import metadata

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("lane", String(64), nullable=False),
    Column("kind", String(16), nullable=False),
    Column("target", String(64), nullable=False),
    Column("state", String(16), nullable=False),
    Column("round", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("changed", Double, nullable=False),
    Column("worker", String(64)),
    Index("jobs_by_lane", "lane", "id"),
    sqlite_autoincrement=True,
)


class JobKind(StrEnum):
    TRIAGE = "triage"
    CONSULT = "consult"
    ANSWER = "answer"


class JobState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    PAUSED = "paused"


@dataclass(frozen=True)
class Job:
    id: int
    lane: str
    """The case's id."""
    kind: JobKind
    target: str
    """The id of the case or of the question."""
    round: int
    failures: int
    changed: float


def add_job(db: Connection, lane: str, kind: JobKind, target: str) -> None:
    row = {"lane": lane, "kind": kind, "target": target, "state": JobState.WAITING, "round": 0, "failures": 0}
    db.execute(insert(jobs), row | {"changed": time.time()})


def backlog(db: Connection) -> int:
    return db.execute(select(func.count()).where(jobs.c.state != JobState.PAUSED)).scalar_one()


def wake_lane(db: Connection, lane: str) -> None:
    db.execute(update(jobs).where(jobs.c.lane == lane, jobs.c.state == JobState.PAUSED).values(**_next_round()))


def drop_lane(db: Connection, lane: str) -> int:
    return db.execute(delete(jobs).where(jobs.c.lane == lane)).rowcount


def pause_job(db: Connection, job: Job) -> None:
    db.execute(update(jobs).where(_this(job)).values(state=JobState.PAUSED, worker=None))


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ready(self, limit: int) -> list[Job]:
        earlier = jobs.alias()
        first_in_lane = ~exists().where(earlier.c.lane == jobs.c.lane, earlier.c.id < jobs.c.id)
        return self._find(jobs.c.state == JobState.WAITING, first_in_lane, limit=limit)

    def queued_before(self, moment: float, limit: int) -> list[Job]:
        return self._find(jobs.c.state == JobState.QUEUED, jobs.c.changed < moment, limit=limit)

    def mark_queued(self, job: Job) -> None:
        self._change(job, jobs.c.state == JobState.WAITING, state=JobState.QUEUED, changed=time.time())

    def take(self, number: int, round_: int, worker: str) -> Job | None:
        """None if that round is over."""
        current = (jobs.c.id == number, jobs.c.round == round_, jobs.c.state != JobState.PAUSED)
        with self._database.writing() as db:
            taken = db.execute(
                update(jobs).where(*current).values(worker=worker, state=JobState.QUEUED).returning(jobs)
            )
            return next(map(_job, taken.all()), None)

    def held_by(self, worker: str) -> set[tuple[int, int]]:
        return {(job.id, job.round) for job in self._find(jobs.c.worker == worker)}

    def again(self, job: Job, kind: JobKind | None = None, *, failed: bool = False) -> None:
        """Has the job run once more, perhaps as its next step. It keeps its place in the lane."""
        self._change(job, kind=kind or job.kind, failures=job.failures + failed, **_next_round())

    def done(self, job: Job) -> None:
        with self._database.writing() as db:
            db.execute(delete(jobs).where(_this(job)))

    def owed(self, lane: str) -> bool:
        return bool(self._find(jobs.c.lane == lane, limit=1))

    def counts(self) -> dict[str, int]:
        with self._database.reading() as db:
            found = db.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state)).all()
        return dict.fromkeys(map(str, JobState), 0) | {row[0]: row[1] for row in found}

    def _change(self, job: Job, *also: ColumnElement[bool], **values: Any) -> None:
        with self._database.writing() as db:
            db.execute(update(jobs).where(_this(job), *also).values(**values))

    def _find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
        with self._database.reading() as db:
            return [_job(row) for row in db.execute(select(jobs).where(*conditions).order_by(jobs.c.id).limit(limit))]


def _this(job: Job) -> ColumnElement[bool]:
    return and_(jobs.c.id == job.id, jobs.c.round == job.round)


def _next_round() -> dict[str, Any]:
    return {"state": JobState.WAITING, "round": jobs.c.round + 1, "worker": None, "changed": time.time()}


def _job(row: Any) -> Job:
    return Job(row.id, row.lane, JobKind(row.kind), row.target, row.round, row.failures, row.changed)

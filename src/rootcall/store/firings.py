"""Each time that an alert fired, and the case that it belongs to. These are written under the intake's lock."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    Select,
    String,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from rootcall.core.frozen import frozen
from rootcall.core.report import CaseStatus
from rootcall.store.listing import has_verdict, judged_at
from rootcall.store.prepared import Prepared
from rootcall.store.schema import metadata
from rootcall.store.tables import cases

KEYS_PER_STATEMENT = 5000  # well below what either database takes as parameters

firings = Table(
    "firings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", String(64), nullable=False),
    Column("latest", Boolean, nullable=False),
    Column("topic", String(64), nullable=False),
    Column("group_key", String(64), nullable=False),
    Column("sender", String(64)),
    Column("case_id", String(32), ForeignKey("cases.id", ondelete="CASCADE")),
    Column("case_time", Double, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("time", Double, nullable=False),
    Column("start", Double),
    Column("last_start", Double, nullable=False),
    Column("seen", Double, nullable=False),
    Column("ended", Double),
    Column("ending", String(16)),
    Column("previous_start", Double),
    Column("previous_end", Double),
    Column("words", Text),
    Index("firings_by_key", "key", "latest"),
    Index("firings_by_topic", "topic", "id"),
    Index("firings_by_group", "group_key", "ended", "seen"),
    Index("firings_by_case", "case_id", "ended"),
)


class CaseState(NamedTuple):
    """What a decision about an alert needs to know of its case."""

    status: CaseStatus = CaseStatus.OPEN
    created: float = 0.0
    resolved: bool = False
    has_verdict: bool = False
    events: int = 0
    judged_at: float | None = None


_NO_CASE = CaseState()


@frozen(kw_only=True)
class Firing:
    key: str
    """Which alert this is."""
    topic: str = ""
    """Shared by the alerts that one case can explain."""
    group_key: str = ""
    sender: str | None = None
    """The peer that last listed it."""
    case_id: str | None = None
    """None if all that we heard of it was its resolution."""
    case_time: float = 0.0
    """The time that its case looks at."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Redacted. There are none in a row that stands for the alerts of a case that we know nothing of."""
    time: float
    """When it fired, as far as we can tell."""
    start: float | None = None
    """When it fired, according to the sender's latest notification, which may be wrong."""
    last_start: float
    """The latest start that was given for it, but never later than when we heard that."""
    seen: float
    """When it was last listed, to within an hour."""
    ended: float | None = None
    ending: str | None = None
    """Why it is taken to have ended."""
    previous_start: float | None = None
    previous_end: float | None = None
    """These two describe the alert's previous firing, so that a late notification about it can be recognised."""
    words: str = ""
    """What a search finds it by. It is stored, and not read back."""
    case: CaseState = _NO_CASE
    """Read from the case, and not stored here."""


class Sibling(NamedTuple):
    """The case of the latest alert with some topic, which others with that topic may join."""

    case_id: str
    case_time: float
    case: CaseState


class _Lookup:
    """A query by key, in two forms. Most webhooks list one alert, and the form for one key is much the cheaper."""

    def __init__(self, *, one: Select[Any], many: Select[Any]) -> None:
        self._one, self._many = Prepared(one), many

    def rows(self, db: Connection, keys: Collection[str]) -> Sequence[Any]:
        if len(keys) == 1:
            return self._one.rows(db, {"key": next(iter(keys))})
        return [row for chunk in _chunks(keys) for row in db.execute(self._many, {"keys": chunk})]


_STORED = [column.name for column in firings.c if column.name not in ("id", "latest", "words")]
_CHANGING = ("group_key", "sender", "start", "last_start", "seen", "ended", "ending")
_KEY: Any = bindparam("key")
_KEYS: Any = bindparam("keys", expanding=True)
_GROUP = firings.c.group_key == bindparam("group")
_FIRING, _LATEST = firings.c.ended.is_(None), firings.c.latest.is_(True)
# Built once, since a storm runs them for every webhook.
_ROWS = select(*(firings.c[name] for name in _STORED))
_STATE = (cases.c.status, cases.c.created, cases.c.resolved, cases.c.last_event, cases.c.gist)
_CASES = select(cases.c.id, *_STATE)
_SIBLINGS = select(firings.c.topic, firings.c.case_id, firings.c.case_time, *_STATE).join_from(firings, cases)
_STATES = _Lookup(one=_CASES.where(cases.c.id == _KEY), many=_CASES.where(cases.c.id.in_(_KEYS)))
_BY_KEY = _Lookup(one=_ROWS.where(firings.c.key == _KEY, _LATEST), many=_ROWS.where(firings.c.key.in_(_KEYS), _LATEST))
_others = firings.alias()
_BY_TOPIC = _Lookup(
    one=_SIBLINGS.where(firings.c.topic == _KEY).order_by(firings.c.id.desc()).limit(1),  # grouping reads all its rows
    many=_SIBLINGS.where(
        firings.c.id.in_(select(func.max(_others.c.id)).where(_others.c.topic.in_(_KEYS)).group_by(_others.c.topic))
    ),
)
_UNSEEN = Prepared(_ROWS.where(_GROUP, _FIRING, firings.c.seen <= bindparam("since")))
_CHANGE = Prepared(update(firings).where(firings.c.key == bindparam("its_key"), _LATEST))
_ADD = Prepared(insert(firings))
_RESOLVE = (
    update(cases)
    .where(cases.c.id.in_(_KEYS), cases.c.resolved.is_(None), ~exists().where(firings.c.case_id == cases.c.id, _FIRING))
    .values(resolved=bindparam("now"))
    .returning(cases.c.id)
)


def latest(db: Connection, keys: Collection[str]) -> dict[str, Firing]:
    """Return the latest firing of each of these alerts that has one."""
    return {firing.key: firing for firing in _firings(db, _BY_KEY.rows(db, keys))}


def siblings(db: Connection, topics: Collection[str]) -> dict[str, Sibling]:
    return {row.topic: Sibling(row.case_id, row.case_time, _state(row)) for row in _BY_TOPIC.rows(db, topics)}


def latest_in_group(db: Connection, group: str) -> list[Firing]:
    return _firings(db, db.execute(_ROWS.where(_GROUP, _LATEST).order_by(firings.c.id), {"group": group}).all())


def unseen(db: Connection, group: str, since: float) -> list[Firing]:
    """Return the group's alerts that are taken to be firing, and have not been listed after `since`."""
    return _firings(db, _UNSEEN.rows(db, {"group": group, "since": since}))


def save(db: Connection, changed: Iterable[Firing], added: Sequence[Firing]) -> None:
    """Store changes to the latest firings, and then new firings. One that is replaced must be among the changed."""
    replaced = {firing.key for firing in added}
    rows = [_row(firing, _CHANGING, its_key=firing.key, latest=firing.key not in replaced) for firing in changed]
    _CHANGE.run(db, rows)
    _ADD.run(db, [_row(firing, _STORED, latest=True, words=firing.words) for firing in added])


def resolve_cases(db: Connection, candidates: Collection[str], now: float) -> list[str]:
    """Mark as resolved those of the cases in which nothing fires any more, and return them."""
    return [case for keys in _chunks(candidates) for case in db.scalars(_RESOLVE, {"keys": keys, "now": now})]


def of_case(db: Connection, case: str, limit: int) -> list[Firing]:
    """Return the case's alerts, with those that still fire first."""
    query = _ROWS.where(firings.c.case_id == case, firings.c.topic != "")
    return _firings(db, db.execute(query.order_by(~_FIRING, firings.c.time, firings.c.id).limit(limit)).all())


def counts(db: Connection, case: str) -> tuple[int, int]:
    """Return how many alerts the case has, and how many of those still fire."""
    query = select(func.count(), func.count(firings.c.ended)).where(firings.c.case_id == case, firings.c.topic != "")
    total, ended = db.execute(query).one()
    return total, total - ended


def expire(db: Connection, before: float) -> None:
    """Forget the resolutions of alerts that never had a case."""
    db.execute(delete(firings).where(firings.c.case_id.is_(None), firings.c.ended < before))


def _chunks(keys: Collection[str]) -> Iterator[list[str]]:
    ordered = list(keys)
    return (ordered[at : at + KEYS_PER_STATEMENT] for at in range(0, len(ordered), KEYS_PER_STATEMENT))


def _row(firing: Firing, names: Iterable[str], **more: Any) -> dict[str, Any]:
    return {name: getattr(firing, name) for name in names} | more


def _state(case: Any) -> CaseState:
    status, resolved = CaseStatus(case.status), case.resolved is not None
    return CaseState(status, case.created, resolved, has_verdict(case.gist), case.last_event, judged_at(case.gist))


def _firings(db: Connection, rows: Sequence[Any]) -> list[Firing]:
    """Build firings from rows. A case's row is large, so it is read once and not joined to each alert."""
    if not rows:
        return []
    states = {case.id: _state(case) for case in _STATES.rows(db, {row.case_id for row in rows} - {None})}
    stored = (dict(zip(_STORED, row, strict=True)) for row in rows)
    return [Firing(**own, case=states.get(own["case_id"], _NO_CASE)) for own in stored]

"""Which case a key belongs to. A key is stored in the transaction that opens its case, so it never gets two.

Tickets, anomalies and causes have dedup keys. Alerts have firings instead.
"""

import hashlib
from collections.abc import Sequence

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Double,
    Integer,
    String,
    Table,
    bindparam,
    delete,
    insert,
    or_,
    select,
    update,
)

from rootcall.core.frozen import frozen
from rootcall.store.listing import has_verdict
from rootcall.store.prepared import Prepared
from rootcall.store.schema import case_key, metadata
from rootcall.store.tables import cases

dedup_keys = Table(
    "claims",
    metadata,
    Column("key", String(64), primary_key=True),
    case_key(primary=False),
    Column("taken", Double, nullable=False),
    Column("first_start", Double, nullable=False),
    Column("last_start", Double, nullable=False),
    Column("count", Integer, nullable=False),
    Column("names", JSON, nullable=False),
    Column("resolved", Double),
)
# Built once, since a storm runs them for every webhook.
_FIND = Prepared(
    select(dedup_keys, cases.c.status, cases.c.gist).join(cases).where(dedup_keys.c.key == bindparam("key"))
)
_DROP = delete(dedup_keys).where(dedup_keys.c.key == bindparam("key"))
_REPEAT = Prepared(update(cases).where(cases.c.id == bindparam("case")).values(repeats=cases.c.repeats + 1))


@frozen
class DedupKey:
    key: str
    case_id: str
    taken: float
    first_start: float
    """The earliest start that can be this case's."""
    last_start: float
    count: int = 1
    names: Sequence[str] = ()
    """These two describe a group of alerts, and only a key from before there were firings has them."""
    resolved: float | None = None
    failed: bool = False
    has_verdict: bool = False
    """These two are read from its case, and are not stored here."""


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def find(db: Connection, key: str) -> DedupKey | None:
    row = next(iter(_FIND.rows(db, {"key": key})), None)
    if row is None:
        return None
    own = {name: value for name, value in row._asdict().items() if name in dedup_keys.c}
    return DedupKey(**own, failed=row.status == "failed", has_verdict=has_verdict(row.gist))


def drop(db: Connection, key: str) -> None:
    db.execute(_DROP, {"key": key})


def put(db: Connection, dedup_key: DedupKey) -> None:
    drop(db, dedup_key.key)
    db.execute(insert(dedup_keys), {name: value for name, value in vars(dedup_key).items() if name in dedup_keys.c})


def count_repeats(db: Connection, ids: Sequence[str]) -> None:
    _REPEAT.run(db, [{"case": case} for case in dict.fromkeys(ids)])


def all_resolved(db: Connection, leader: str) -> bool:
    together = or_(cases.c.id == leader, cases.c.leader == leader)
    return db.scalar(select(cases.c.id).where(together, cases.c.resolved.is_(None)).limit(1)) is None


def followers_resolved(db: Connection, leader: str) -> bool:
    return db.scalar(select(cases.c.id).where(cases.c.leader == leader, cases.c.resolved.is_(None)).limit(1)) is None


def may_lead(db: Connection, case: str) -> bool:
    """Return whether other cases may join this one.

    None may if it is resolved or failed, a person has corrected it, or its fix was judged."""
    state = select(cases.c.status, cases.c.resolved, cases.c.gist, cases.c.feedback).where(cases.c.id == case)
    row = db.execute(state).one()
    is_corrected = bool(row.feedback) and not row.feedback["right"]
    return row.resolved is None and row.status in ("open", "done") and not (is_corrected or has_verdict(row.gist))

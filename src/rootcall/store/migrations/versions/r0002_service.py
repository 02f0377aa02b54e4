"""What the server keeps. Cases that are stored already become searchable, and their evidence never expires."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def _case(*, primary: bool = False) -> sa.Column[Any]:
    owner = sa.ForeignKey("cases.id", ondelete="CASCADE")
    return sa.Column("case_id", sa.String(32), owner, primary_key=primary, nullable=False)


def upgrade() -> None:
    _widen_cases()
    _describe_cases()
    word, name, time, text = sa.String(16), sa.String(64), sa.Double, sa.Text
    op.create_table(
        "audit",
        _key("id", sa.Integer),
        *_required(time=time, who=text, action=name, details=sa.JSON),
        *_optional(case_id=sa.String(32)),
    )
    op.create_table(
        "jobs",
        _key("id", sa.Integer),
        *_required(lane=name, kind=word, target=name, state=word, round=sa.Integer, failures=sa.Integer, changed=time),
        *_optional(worker=name),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "claims",
        _key("key", name),
        _case(),
        *_required(taken=time, first_start=time, last_start=time, count=sa.Integer, names=sa.JSON),
        *_optional(resolved=time),
    )
    op.create_table(
        "questions",
        _key("id", name),
        _case(),
        *_required(time=time, text=text, terms=sa.JSON),
        *_optional(answer=sa.JSON),
    )
    op.create_table(
        "approvals",
        _key("id", sa.String(32)),
        _case(),
        *_required(call=text, time=time, state=word, used=sa.Boolean),
        *_optional(who=text),
    )
    op.create_table(
        "deliveries",
        _key("number", sa.Integer),
        _case(),
        *_required(id=text, destination=text, news=word, state=word, attempts=sa.Integer, created=time, due=time),
        *_optional(question=name, error=text),
    )
    op.create_table(
        "memos",
        _case(primary=True),
        _key("destination", text),
        *_required(memo=sa.JSON, time=time),
        *_optional(address=text),
    )
    op.create_table("tokens", _key("name", name), *_required(hash=name, caller=sa.JSON, created=time))
    op.create_table(
        "turns",
        _key("id", name),
        *_required(model=text, request=sa.JSON, offered=time, wanted=time),
        *_optional(reply=sa.JSON),
    )
    op.create_table("spending", _key("day", sa.String(10)), *_required(tokens=sa.BigInteger, cost=sa.Double))
    op.create_table("workers", _key("id", name), *_required(beat=sa.BigInteger))
    for table in ("audit", "questions", "approvals", "deliveries"):
        op.create_index(f"{table}_by_case", table, ["case_id"])
    op.create_index("jobs_by_lane", "jobs", ["lane", "id"])
    op.create_index("approvals_by_state", "approvals", ["state"])
    op.create_index("deliveries_by_id", "deliveries", ["id"], unique=True)
    op.create_index("deliveries_by_state", "deliveries", ["state", "due"])
    op.create_index("memos_by_address", "memos", ["address"])
    op.create_index("tokens_by_hash", "tokens", ["hash"], unique=True)


def _widen_cases() -> None:
    for column in (
        *_optional(
            terms=sa.JSON, namespace=sa.Text, run_id=sa.Text, outcome=sa.String(16), gist=sa.JSON, words=sa.Text
        ),
        *_optional(predecessor=sa.String(32), leader=sa.String(32), resolved=sa.Double, feedback=sa.JSON),
        *_optional(evidence_since=sa.Double, expired=sa.Double),
        sa.Column("repeats", sa.Integer, nullable=False, server_default="0"),
        sa.Column("evidence_bytes", sa.BigInteger, nullable=False, server_default="0"),
    ):
        op.add_column("cases", column)
    op.create_index("cases_by_words", "cases", ["created", "id", "kind", "words"])
    for name in ("status", "kind", "namespace", "run_id", "outcome"):
        op.create_index(f"cases_by_{name}", "cases", [name, "created"])
    op.create_index("cases_by_leader", "cases", ["leader"])
    op.create_index("cases_by_evidence_age", "cases", ["evidence_since"])


def _describe_cases() -> None:
    documents = (sa.column(name, sa.JSON) for name in ("signal", "report", "gist"))
    cases, db = sa.table("cases", *map(sa.column, ("id", "words", "outcome")), *documents), op.get_bind()
    for case in db.scalars(sa.select(cases.c.id)).all():
        signal, report = db.execute(sa.select(cases.c.signal, cases.c.report).where(cases.c.id == case)).one()
        diagnosis = report["diagnosis"] if report else {}
        gist = {"title": signal["title"][:300], "count": signal.get("count", 1)}
        if report:
            gist |= {name: diagnosis.get(name) for name in ("component", "cause", "confidence")}
            gist |= {"summary": diagnosis["summary"][:300], "disposition": report["disposition"]}
        words = [
            gist["title"],
            gist.get("component"),
            gist.get("cause"),
            *signal["labels"].values(),
            gist.get("summary"),
        ]
        searched = " ".join(filter(None, words)).lower()[:500].encode(errors="replace").decode()
        db.execute(
            cases.update().where(cases.c.id == case).values(gist=gist, words=searched, outcome=diagnosis.get("outcome"))
        )

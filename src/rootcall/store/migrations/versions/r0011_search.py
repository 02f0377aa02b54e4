"""What a search looks in besides `cases.words`: each alert, a case's annotations and long texts, and its review."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from rootcall.core.diagnosis import cause_words

revision = "0011"
down_revision = "0010"

BATCH = 500  # rows in memory at once


def upgrade() -> None:
    texts = op.create_table(
        "search_texts",
        sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("part", sa.String(16), primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.add_column("firings", sa.Column("words", sa.Text))

    documents = (sa.column(name, sa.JSON) for name in ("signal", "gist", "feedback"))
    for batch in _batches(sa.table("cases", sa.column("id"), sa.column("words"), *documents)):
        rows = [{"case_id": case.id, "part": part, "text": text} for case in batch for part, text in _parts(case)]
        op.bulk_insert(texts, [row for row in rows if row["text"]])

    firings = sa.table("firings", sa.column("id"), sa.column("words"), sa.column("labels", sa.JSON))
    describe = firings.update().where(firings.c.id == sa.bindparam("firing")).values(words=sa.bindparam("text"))
    for batch in _batches(firings):
        op.get_bind().execute(describe, [{"firing": row.id, "text": _lines(row.labels.values())} for row in batch])


def _batches(table: sa.TableClause) -> Iterator[Sequence[Any]]:
    query = sa.select(table).order_by(table.c.id).limit(BATCH)
    batch = op.get_bind().execute(query).all()
    while batch:
        yield batch
        batch = op.get_bind().execute(query.where(table.c.id > batch[-1].id)).all()


def _parts(case: Any) -> Iterator[tuple[str, str]]:
    signal, gist, review = case.signal, case.gist or {}, case.feedback or {}
    pairs = (signal.get("labels", {}), signal.get("annotations", {}), *signal.get("members", ()))
    texts = [signal["title"], *_blame(gist), gist.get("summary"), signal.get("text")]
    texts += (text for labels in pairs for text in labels.values())
    yield "case", _lines(text for text in texts if text and text.lower() not in (case.words or ""))
    yield "review", _lines([*_blame(review), review.get("note"), review.get("who")])


def _blame(said: dict[str, Any]) -> list[str | None]:
    return [said.get("component"), said.get("cause"), said.get("cause") and cause_words(said["cause"])]


def _lines(texts: Iterable[str | None]) -> str:
    text = "\n".join(dict.fromkeys(filter(None, texts)))[:64_000].lower()
    return text.replace("\0", "�").encode(errors="replace").decode()

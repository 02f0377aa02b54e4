"""Cases, evidence, events, messages and states."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _of_case(name: str, *columns: sa.Column) -> None:  # type: ignore[type-arg]
    key = sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True)
    op.create_table(name, key, *columns)


def upgrade() -> None:
    op.create_table(
        "settings", sa.Column("name", sa.String(64), primary_key=True), sa.Column("value", sa.Text, nullable=False)
    )
    op.create_table(
        "cases",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("signal", sa.JSON, nullable=False),
        sa.Column("window_start", sa.Double, nullable=False),
        sa.Column("window_end", sa.Double, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("prompt_version", sa.String(32)),
        sa.Column("usage", sa.JSON, nullable=False),
        sa.Column("report", sa.JSON),
        sa.Column("last_evidence", sa.Integer, nullable=False),
        sa.Column("last_event", sa.Integer, nullable=False),
        sa.Column("last_message", sa.Integer, nullable=False),
    )
    op.create_index("cases_by_age", "cases", ["created"])
    op.create_index("cases_by_fingerprint", "cases", ["fingerprint"])
    _of_case(
        "evidence",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("header", sa.JSON, nullable=False),
        sa.Column("shape", sa.String(16), nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    _of_case(
        "events",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    _of_case(
        "messages",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    _of_case(
        "states", sa.Column("name", sa.String(32), primary_key=True), sa.Column("data", sa.LargeBinary, nullable=False)
    )

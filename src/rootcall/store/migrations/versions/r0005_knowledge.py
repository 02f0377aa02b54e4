"""Passages and their index."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "knowledge_shelves",
        sa.Column("shelf", sa.String(32), primary_key=True),
        sa.Column("synced", sa.Double, nullable=False),
    )
    op.create_table(
        "knowledge_pages",
        sa.Column("shelf", sa.String(32), primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("version", sa.Text),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("link", sa.Text),
    )
    op.create_table(
        "knowledge_passages",
        sa.Column("shelf", sa.String(32), primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("profile", sa.LargeBinary, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    judged = sa.text("feedback IS NOT NULL")
    op.create_index("cases_judged", "cases", ["namespace", "created"], sqlite_where=judged, postgresql_where=judged)

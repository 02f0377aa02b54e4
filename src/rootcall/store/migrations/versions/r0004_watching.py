"""Watchers and schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "watch_posts",
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("holder", sa.String(32)),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("status", sa.JSON),
        sa.Column("memory", sa.LargeBinary),
        sa.Column("asked_at", sa.Double),
        sa.Column("asked_why", sa.Text),
    )
    op.create_table(
        "watch_looks",
        sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("post", sa.String(64), nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("woke", sa.Boolean, nullable=False),
    )
    op.create_index("watch_looks_by_post", "watch_looks", ["post", "time"])
    op.create_table(
        "watch_notifications",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("post", sa.String(64), nullable=False),
        sa.Column("look", sa.String(32), nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("series", sa.Text),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("cleared", sa.Double),
        sa.Column("problem", sa.String(32)),
        sa.Column("case_id", sa.String(32)),
        sa.Column("settled", sa.Boolean, nullable=False),
    )
    op.create_index("watch_notifications_by_post", "watch_notifications", ["post", "time"])

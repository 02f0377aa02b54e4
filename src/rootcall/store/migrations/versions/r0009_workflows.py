"""Workflows replace the job queue. Work in flight gets an owner that is gone, so the first worker takes it over."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "processes",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("is_server", sa.Boolean, nullable=False),
        sa.Column("takes_cases", sa.Boolean, nullable=False),
    )
    op.add_column("cases", sa.Column("next_step", sa.String(16)))
    for table in ("cases", "deliveries", "watch_posts"):
        op.add_column(table, sa.Column("owner", sa.String(64)))
    op.create_index("cases_by_owner", "cases", ["owner"])
    unanswered = sa.text("answer IS NULL")
    op.create_index("questions_waiting", "questions", ["case_id"], sqlite_where=unanswered, postgresql_where=unanswered)

    op.execute("UPDATE cases SET owner = 'a killed command' WHERE status = 'open'")
    op.execute("UPDATE cases SET owner = 'schema-0005' WHERE id IN (SELECT lane FROM jobs)")
    op.execute("UPDATE cases SET next_step = 'triage' WHERE id IN (SELECT lane FROM jobs WHERE kind <> 'answer')")
    op.execute("UPDATE deliveries SET owner = 'schema-0005' WHERE state = 'pending'")
    op.drop_table("jobs")
    op.drop_table("workers")
    for column in ("holder", "until"):
        op.drop_column("watch_posts", column)

"""Each time that an alert fired. The alerts of earlier cases are added when their group is next heard of."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "firings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.String(64), nullable=False),
        sa.Column("latest", sa.Boolean, nullable=False),
        sa.Column("topic", sa.String(64), nullable=False),
        sa.Column("group_key", sa.String(64), nullable=False),
        sa.Column("sender", sa.String(64)),
        sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id", ondelete="CASCADE")),
        sa.Column("case_time", sa.Double, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("start", sa.Double),
        sa.Column("last_start", sa.Double, nullable=False),
        sa.Column("seen", sa.Double, nullable=False),
        sa.Column("ended", sa.Double),
        sa.Column("ending", sa.String(16)),
        sa.Column("previous_start", sa.Double),
        sa.Column("previous_end", sa.Double),
    )
    op.create_index("firings_by_key", "firings", ["key", "latest"])
    op.create_index("firings_by_topic", "firings", ["topic", "id"])
    op.create_index("firings_by_group", "firings", ["group_key", "ended", "seen"])
    op.create_index("firings_by_case", "firings", ["case_id", "ended"])

"""Proposals."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "proposals",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("case_id", sa.String(32), sa.ForeignKey("cases.id", ondelete="CASCADE"), nullable=False),
        sa.Column("token", sa.String(64), nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("unfinished", sa.Boolean, nullable=False),
        sa.Column("entry", sa.JSON, nullable=False),
    )
    op.create_index("proposals_by_token", "proposals", ["token"], unique=True)
    op.create_index("proposals_by_case", "proposals", ["case_id"])
    op.create_index("proposals_by_age", "proposals", ["created"])
    op.create_index("proposals_by_status", "proposals", ["status"])
    op.create_index("proposals_unfinished", "proposals", ["unfinished"])

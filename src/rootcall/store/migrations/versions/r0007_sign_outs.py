"""Sessions that were ended by signing out."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "sign_outs",
        sa.Column("session", sa.String(64), primary_key=True),
        sa.Column("expires", sa.Double, nullable=False),
    )

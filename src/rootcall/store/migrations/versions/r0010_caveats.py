"""Why a case was marked as resolved, when its alert's resolution was not received."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("cases", sa.Column("caveat", sa.Text))

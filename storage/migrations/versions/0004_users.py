"""Who started an experiment, and who cast a vote."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("experiments", "votes"):
        op.add_column(table, sa.Column("user", sa.Text(), nullable=False, server_default=""))

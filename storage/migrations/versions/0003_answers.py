"""An output's thoughts, its answer, and what a check took from that."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("reasoning", "answer", "extracted"):
        op.add_column("trials", sa.Column(name, sa.Text()))

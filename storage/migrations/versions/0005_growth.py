"""Extensions of an experiment, searches, and the experiment that confirms a search."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _owner() -> sa.Column[int]:
    owned = sa.ForeignKey("experiments.id", ondelete="CASCADE")
    return sa.Column("experiment_id", sa.Integer(), owned, primary_key=True)


def upgrade() -> None:
    op.add_column("experiments", sa.Column("confirms", sa.Text()))
    op.create_index("ix_experiments_confirms", "experiments", ["confirms"])
    op.create_table("searches", _owner(), sa.Column("request", sa.JSON(), nullable=False))
    op.create_table(
        "extensions",
        _owner(),
        sa.Column("first_unit", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("before", sa.JSON(), nullable=False),
        sa.Column("restated", sa.JSON(), nullable=False),
    )

"""Jobs and benchmark results get tables of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_STATE = ("status", "error", "cancel_requested", "seconds_left")


def upgrade() -> None:
    owner = "experiments.id"
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "experiment_id",
            sa.Integer(),
            sa.ForeignKey(owner, ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False, index=True),
        sa.Column("error", sa.Text()),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("seconds_left", sa.Integer()),
    )
    state = ", ".join(_STATE)
    op.execute(f"INSERT INTO jobs (experiment_id, kind, {state}) SELECT id, 'run', {state} FROM experiments")
    op.drop_index("ix_experiments_status")
    # In place: rebuilding the table would forget the ids of deleted experiments, and give them out again.
    for name in _STATE:
        op.execute(f"ALTER TABLE experiments DROP COLUMN {name}")

    op.create_table(
        "bench_results",
        sa.Column("experiment_id", sa.Integer(), sa.ForeignKey(owner, ondelete="CASCADE"), primary_key=True),
        sa.Column("rows", sa.JSON(), nullable=False),
    )
    benchmarks = "WHERE experiment_id IN (SELECT id FROM experiments WHERE kind = 'benchmark')"
    rows = "SELECT experiment_id, json_extract(definition, '$.rows') FROM definitions"
    op.execute(f"INSERT INTO bench_results {rows} {benchmarks}")
    op.execute(f"UPDATE definitions SET definition = json_remove(definition, '$.rows') {benchmarks}")

"""A stamp for each experiment that changes with its trials, by which kept results are known to be current."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    owned = sa.ForeignKey("experiments.id", ondelete="CASCADE")
    op.create_table(
        "trial_stamps",
        sa.Column("experiment_id", sa.Integer(), owned, primary_key=True),
        sa.Column("stamp", sa.Integer(), nullable=False),
    )
    # Random, where a count could come again in a database that was restored from a backup.
    op.execute("INSERT INTO trial_stamps SELECT id, random() FROM experiments")
    op.execute(
        "CREATE TRIGGER stamp_experiment AFTER INSERT ON experiments "
        "BEGIN INSERT INTO trial_stamps VALUES (NEW.id, random()); END"
    )
    for event, row in (("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")):
        op.execute(
            f"CREATE TRIGGER stamp_trial_{event} AFTER {event.upper()} ON trials "
            f"BEGIN UPDATE trial_stamps SET stamp = random() WHERE experiment_id = {row}.experiment_id; END"
        )

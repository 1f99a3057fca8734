"""A user's metric gives up the name of a column that the workbench fills."""

import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from storage.metric_names import TAKEN, rename_in_experiment, rename_in_trial

revision = "0007"
down_revision = "0006"

_CLASHING = sa.text(
    "SELECT id FROM trials WHERE json_valid(metrics) "
    "AND EXISTS (SELECT 1 FROM json_each(metrics) WHERE key IN :names)"
).bindparams(sa.bindparam("names", sorted(TAKEN), expanding=True))


def upgrade() -> None:
    connection = op.get_bind()
    run = connection.exec_driver_sql
    renamed: dict[int, dict[str, str]] = defaultdict(dict)
    for trial in connection.scalars(_CLASHING).all():
        experiment, *texts = run(
            "SELECT experiment_id, metrics, coalesce(evidence, '{}') FROM trials WHERE id = ?", (trial,)
        ).one()
        metrics, evidence = map(json.loads, texts)
        renamed[experiment] |= rename_in_trial(metrics, evidence)
        run(
            "UPDATE trials SET metrics = ?, evidence = ? WHERE id = ?",
            (json.dumps(metrics), json.dumps(evidence), trial),
        )
    for experiment, new in renamed.items():
        for table, column in (("definitions", "definition"), ("searches", "request")):
            if text := run(f"SELECT {column} FROM {table} WHERE experiment_id = ?", (experiment,)).scalar():
                rename_in_experiment(definition := json.loads(text), new)
                run(
                    f"UPDATE {table} SET {column} = ? WHERE experiment_id = ?",
                    (json.dumps(definition), experiment),
                )

"""What the second release stored gets its own version, 0.2.0."""

import json

from alembic import op

from storage.environments import digest
from storage.releases import correct_benchmark, with_true_version

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run = op.get_bind().exec_driver_sql
    run("CREATE TEMP TABLE renamed (old TEXT PRIMARY KEY, new TEXT)")
    for old, text in run("SELECT digest, data FROM environments WHERE json_valid(data)").all():
        if (data := with_true_version(stored := json.loads(text))) != stored:
            run("INSERT OR IGNORE INTO environments VALUES (?, ?)", (digest(data), json.dumps(data)))
            run("INSERT INTO renamed VALUES (?, ?)", (old, digest(data)))
    run(
        "UPDATE trials SET environment = (SELECT new FROM renamed WHERE old = environment) "
        "WHERE environment IN (SELECT old FROM renamed)"
    )
    run("DELETE FROM environments WHERE digest IN (SELECT old FROM renamed)")
    run("DROP TABLE renamed")

    benchmarks = "SELECT id FROM experiments WHERE kind = 'benchmark'"
    for number, text in run(f"SELECT * FROM definitions WHERE experiment_id IN ({benchmarks})").all():
        correct_benchmark(definition := json.loads(text))
        run("UPDATE definitions SET definition = ? WHERE experiment_id = ?", (json.dumps(definition), number))

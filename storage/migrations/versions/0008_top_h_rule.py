"""Stored top_h stages name the rule that they ran with, since the default is now another."""

import json

from alembic import op

from storage.top_h_rule import keep_top_h_rule

revision = "0008"
down_revision = "0007"

_DEFINITIONS = {"definitions": "definition", "searches": "request"}
_NAMING_IT = """
    SELECT experiment_id FROM configs WHERE instr(settings, '"top_h"')
    UNION SELECT experiment_id FROM searches WHERE instr(request, '"top_h"')
"""
_ENVIRONMENTS = """
    SELECT data FROM environments WHERE digest IN (SELECT environment FROM trials WHERE experiment_id = ?)
"""


def upgrade() -> None:
    run = op.get_bind().exec_driver_sql
    for number in run(_NAMING_IT).scalars().all():
        rows = run("SELECT position, settings, point FROM configs WHERE experiment_id = ?", (number,))
        configs = {position: (json.loads(settings), json.loads(point)) for position, settings, point in rows}
        definitions = {
            table: json.loads(text)
            for table, column in _DEFINITIONS.items()
            for text in run(f"SELECT {column} FROM {table} WHERE experiment_id = ?", (number,)).scalars()
        }
        environments = map(json.loads, run(_ENVIRONMENTS, (number,)).scalars().all())
        keep_top_h_rule(configs.values(), definitions.values(), environments)
        for position, parts in configs.items():
            run(
                "UPDATE configs SET settings = ?, point = ? WHERE experiment_id = ? AND position = ?",
                (*map(json.dumps, parts), number, position),
            )
        for table, definition in definitions.items():
            run(
                f"UPDATE {table} SET {_DEFINITIONS[table]} = ? WHERE experiment_id = ?",
                (json.dumps(definition), number),
            )
        # Rows that were kept with the old settings are no longer current.
        run("UPDATE trial_stamps SET stamp = random() WHERE experiment_id = ?", (number,))

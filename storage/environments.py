"""Queries on environments: the machine, libraries and model file that trials ran with, stored once."""

import hashlib
import json
from typing import Any

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert

from storage.database import Database
from storage.tables import environments, trials


def digest(data: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def add(db: Database, data: dict[str, Any]) -> str:
    with db.write() as connection:
        connection.execute(
            insert(environments).values(digest=digest(data), data=data).on_conflict_do_nothing()
        )
    return digest(data)


def by_config(db: Database, experiment_id: int) -> list[tuple[int, str]]:
    """Each pair of a configuration's position and an environment in which it ran."""
    query = select(trials.c.config, trials.c.environment).distinct()
    with db.read() as connection:
        rows = connection.execute(
            query.where(trials.c.experiment_id == experiment_id, trials.c.status == "ok")
        )
        return [(config, environment) for config, environment in rows if environment]


def of_experiment(db: Database, experiment_id: int) -> dict[str, dict[str, Any]]:
    used = select(trials.c.environment).where(trials.c.experiment_id == experiment_id)
    with db.read() as connection:
        rows = connection.execute(select(environments).where(environments.c.digest.in_(used)))
        return {row.digest: row.data for row in rows}

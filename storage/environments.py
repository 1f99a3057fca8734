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


def models_in(described: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The model files of one environment, by role."""
    return {"model": described["model"], **described.get("other_models", {})}


def models(db: Database, experiment_id: int) -> dict[int, dict[str, dict[str, Any]]]:
    """Those that each configuration has run with, by the configuration's position."""
    described = of_experiment(db, experiment_id)
    query = (
        select(trials.c.config, trials.c.environment)
        .distinct()
        .where(trials.c.experiment_id == experiment_id)
    )
    with db.read() as connection:
        return {
            config: models_in(described[used])
            for config, used in connection.execute(query)
            if used in described
        }


def of_experiment(db: Database, experiment_id: int) -> dict[str, dict[str, Any]]:
    used = select(trials.c.environment).where(trials.c.experiment_id == experiment_id)
    with db.read() as connection:
        rows = connection.execute(select(environments).where(environments.c.digest.in_(used)))
        return {row.digest: row.data for row in rows}

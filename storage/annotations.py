"""Changing an experiment's name, notes and tags, which several people may have open."""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import select, update

from storage.database import Database
from storage.tables import experiments


def revise(db: Database, experiment_id: int, decide: Callable[[Mapping[str, Any]], dict[str, Any]]) -> None:
    """`decide` sees the stored values and gives those to change. Nobody writes in between."""
    query = select(*experiments.c["name", "notes", "tags"]).filter_by(id=experiment_id)
    with db.write() as connection:
        stored = connection.execute(query).mappings().first()
        if stored is not None and (values := decide(dict(stored))):
            connection.execute(update(experiments).filter_by(id=experiment_id).values(values))

"""Queries on experiments: their definition, configurations and state."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Text, cast, delete, exists, func, insert, or_, select, update

from storage import trials as trial_queries
from storage.database import Database
from storage.records import ConfigRecord, ExperimentRecord, TrialRecord
from storage.tables import configs, definitions, experiments


def create(
    db: Database,
    record: ExperimentRecord,
    definition: dict[str, Any],
    configurations: Sequence[ConfigRecord] = (),
    trials: Iterable[TrialRecord] = (),
) -> int:
    """Store an experiment with its trials, all or nothing. Returns its id."""
    with db.write() as connection:
        values = asdict(record) | {"id": None, "total": 0, "ok": 0, "failed": 0}
        new_id: int = connection.execute(
            insert(experiments).values(values).returning(experiments.c.id)
        ).scalar_one()
        connection.execute(insert(definitions).values(experiment_id=new_id, definition=definition))
        for position, config in enumerate(configurations):
            connection.execute(
                insert(configs), asdict(config) | {"experiment_id": new_id, "position": position}
            )
        trial_queries.insert_all(connection, new_id, trials)
    return new_id


def find(db: Database, id_or_uuid: int | str) -> ExperimentRecord | None:
    if isinstance(id_or_uuid, int) and not 0 < id_or_uuid < 2**63:
        return None
    column = experiments.c.id if isinstance(id_or_uuid, int) else experiments.c.uuid
    with db.read() as connection:
        row = connection.execute(select(experiments).where(column == id_or_uuid)).mappings().first()
    return ExperimentRecord(**row) if row else None


def search(
    db: Database,
    text: str = "",
    statuses: Sequence[str] = (),
    kinds: Sequence[str] = (),
    tag: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[ExperimentRecord]:
    """Newest first. Every word of `text` must be in the id, name, notes, tags, a configuration or a model."""
    query = select(experiments).order_by(experiments.c.id.desc()).limit(limit).offset(offset)
    tags = func.json_each(experiments.c.tags).table_valued("value")
    for word in text.casefold().split():

        def has(column: Any, word: str = word) -> Any:
            return func.instr(func.casefold(column), word) > 0

        in_config = or_(has(configs.c.name), has(func.json_extract(configs.c.settings, "$.model")))
        query = query.where(
            or_(
                cast(experiments.c.id, Text) == word,
                has(experiments.c.name),
                has(experiments.c.notes),
                exists(select(1).select_from(tags).where(has(tags.c.value))),
                exists().where(configs.c.experiment_id == experiments.c.id, in_config),
            )
        )
    if statuses:
        query = query.where(experiments.c.status.in_(statuses))
    if kinds:
        query = query.where(experiments.c.kind.in_(kinds))
    if tag:
        query = query.where(exists(select(1).select_from(tags).where(tags.c.value == tag)))
    with db.read() as connection:
        return [ExperimentRecord(**row) for row in connection.execute(query).mappings()]


def all_tags(db: Database) -> list[str]:
    with db.read() as connection:
        return sorted(
            {tag for tags in connection.scalars(select(experiments.c.tags).distinct()) for tag in tags}
        )


def definition(db: Database, experiment_id: int) -> dict[str, Any]:
    with db.read() as connection:
        return connection.scalars(
            select(definitions.c.definition).where(definitions.c.experiment_id == experiment_id)
        ).one()


def redefine(db: Database, experiment_id: int, new: dict[str, Any]) -> None:
    with db.write() as connection:
        connection.execute(
            update(definitions).where(definitions.c.experiment_id == experiment_id).values(definition=new)
        )


def configurations(db: Database, experiment_id: int) -> list[ConfigRecord]:
    query = select(*configs.c["name", "family", "point", "settings", "baseline"])
    with db.read() as connection:
        rows = connection.execute(query.where(configs.c.experiment_id == experiment_id).order_by("position"))
        return [ConfigRecord(*row) for row in rows]


def change(db: Database, experiment_id: int, only_if: Sequence[str] = (), **values: Any) -> bool:
    """Set columns; with `only_if`, only while the status is one of those. Returns whether it did."""
    query = update(experiments).where(experiments.c.id == experiment_id).values(values)
    with db.write() as connection:
        changed = connection.execute(query.where(experiments.c.status.in_(only_if)) if only_if else query)
        return changed.rowcount > 0


def remove(db: Database, experiment_id: int) -> None:
    with db.write() as connection:
        connection.execute(delete(experiments).where(experiments.c.id == experiment_id))

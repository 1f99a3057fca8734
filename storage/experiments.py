"""Queries on experiments: their definition, configurations and state."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import RowMapping, Text, case, cast, delete, exists, func, insert, or_, select, update

from storage import growth
from storage.database import Database
from storage.records import ACTIVE, ConfigRecord, ExperimentRecord, TrialRecord
from storage.tables import bench_results, configs, definitions, experiments, jobs

_STOPPED = {
    "score": "Scoring did not finish, so some outputs may keep their earlier scores: ",
    "extend": "The last extension was not added: ",
}

_last, _run = jobs.alias(), jobs.alias()
_newest = select(func.max(jobs.c.id)).where(jobs.c.experiment_id == experiments.c.id).correlate(experiments)
_status = case((_last.c.status.in_(ACTIVE), _last.c.status), else_=_run.c.status)
_RECORDS = (
    select(
        experiments,
        _status.label("status"),
        _run.c.error,
        *_last.c["cancel_requested", "seconds_left"],
        *(_last.c[name].label(f"last_{name}") for name in ("kind", "status", "error")),
    )
    .join_from(experiments, _last, _last.c.id == _newest.scalar_subquery())
    .join_from(experiments, _run, _run.c.id == _newest.where(jobs.c.kind == "run").scalar_subquery())
)


def _record(row: RowMapping) -> ExperimentRecord:
    values = dict(row)
    kind, status, error = (values.pop(f"last_{name}") for name in ("kind", "status", "error"))
    if status in ACTIVE:
        values["error"] = None
    elif kind in _STOPPED and status != "finished":
        cause = error if status == "failed" else f"it was {status}"
        values["error"] = "\n".join(filter(None, [values["error"], _STOPPED[kind] + cause]))
    return ExperimentRecord(**values)


def create(
    db: Database,
    record: ExperimentRecord,
    definition: dict[str, Any],
    configurations: Sequence[ConfigRecord] = (),
    trials: Iterable[TrialRecord] = (),
    bench_rows: list[dict[str, Any]] | None = None,
    origin: growth.Origin | None = None,
) -> int:
    """Store an experiment with its first job and its trials, all or nothing. Returns its id."""
    with db.write() as connection:
        values = asdict(record) | {"id": None, "total": 0, "ok": 0, "failed": 0}
        job = {name: values.pop(name) for name in ("status", "error", "cancel_requested", "seconds_left")}
        new_id: int = connection.execute(
            insert(experiments).values(values).returning(experiments.c.id)
        ).scalar_one()
        connection.execute(insert(definitions).values(experiment_id=new_id, definition=definition))
        connection.execute(insert(jobs).values(experiment_id=new_id, kind="run", **job))
        if bench_rows is not None:
            connection.execute(insert(bench_results).values(experiment_id=new_id, rows=bench_rows))
        growth.append(connection, new_id, configurations, trials)
        if origin is not None:
            origin.store(connection, new_id)
    return new_id


def find(db: Database, id_or_uuid: int | str) -> ExperimentRecord | None:
    if isinstance(id_or_uuid, int) and not 0 < id_or_uuid < 2**63:
        return None
    column = experiments.c.id if isinstance(id_or_uuid, int) else experiments.c.uuid
    with db.read() as connection:
        row = connection.execute(_RECORDS.where(column == id_or_uuid)).mappings().first()
    return _record(row) if row else None


def search(
    db: Database,
    text: str = "",
    statuses: Sequence[str] = (),
    kinds: Sequence[str] = (),
    tag: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[ExperimentRecord]:
    """Newest first. Every word of `text` must be in the id, name, notes, tags, user or configurations."""
    query = _RECORDS.order_by(experiments.c.id.desc()).limit(limit).offset(offset)
    tags = func.json_each(experiments.c.tags).table_valued("value")
    for word in text.casefold().split():

        def has(column: Any, word: str = word) -> Any:
            return func.instr(func.casefold(column), word) > 0

        in_config = or_(has(configs.c.name), has(func.json_extract(configs.c.settings, "$.model")))
        query = query.where(
            or_(
                cast(experiments.c.id, Text) == word.removeprefix("#"),
                has(experiments.c.name),
                has(experiments.c.notes),
                has(experiments.c.user),
                exists(select(1).select_from(tags).where(has(tags.c.value))),
                exists().where(configs.c.experiment_id == experiments.c.id, in_config),
            )
        )
    if statuses:
        # The first condition finds few rows by an index, so that looking for active jobs reads no others.
        some_job = experiments.c.id.in_(select(jobs.c.experiment_id).where(jobs.c.status.in_(statuses)))
        query = query.where(some_job, _status.in_(statuses))
    if kinds:
        query = query.where(experiments.c.kind.in_(kinds))
    if tag:
        query = query.where(exists(select(1).select_from(tags).where(tags.c.value == tag)))
    with db.read() as connection:
        return [_record(row) for row in connection.execute(query).mappings()]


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


def bench_rows(db: Database, experiment_id: int) -> list[dict[str, Any]]:
    with db.read() as connection:
        return connection.scalars(select(bench_results.c.rows).filter_by(experiment_id=experiment_id)).one()


def store_bench_rows(db: Database, experiment_id: int, rows: list[dict[str, Any]]) -> None:
    with db.write() as connection:
        connection.execute(update(bench_results).filter_by(experiment_id=experiment_id).values(rows=rows))


def configurations(db: Database, experiment_id: int) -> list[ConfigRecord]:
    query = select(*configs.c["name", "family", "point", "settings", "baseline"])
    with db.read() as connection:
        rows = connection.execute(query.where(configs.c.experiment_id == experiment_id).order_by("position"))
        return [ConfigRecord(*row) for row in rows]


def change(db: Database, experiment_id: int, **values: Any) -> bool:
    """Set columns. Returns whether the experiment is still there."""
    with db.write() as connection:
        return connection.execute(update(experiments).filter_by(id=experiment_id).values(values)).rowcount > 0


def remove(db: Database, experiment_id: int) -> None:
    with db.write() as connection:
        connection.execute(delete(experiments).where(experiments.c.id == experiment_id))

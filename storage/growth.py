"""Queries on experiments that gain configurations and trials: extended ones, and searches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from storage import jobs
from storage import trials as trial_queries
from storage.database import Database
from storage.records import ConfigRecord, TrialKey, TrialRecord, now
from storage.tables import configs, definitions, experiments, extensions, searches, trials


@dataclass(frozen=True)
class Size:
    prompts: int
    seeds: int
    configs: int
    repeats: int
    finished: int
    """Trials that had a result, which someone may have looked at."""


@dataclass(frozen=True)
class ExtensionRecord:
    """An extension appends, so `before` also says which prompts, seeds and configurations are older."""

    first_unit: int
    before: Size
    restated: list[str] = field(default_factory=list)
    """The keys that say how results are judged, and that it changed."""
    created_at: str = field(default_factory=now)


class Origin(NamedTuple):
    """How an experiment came to hold what it does."""

    extensions: Sequence[ExtensionRecord] = ()
    request: dict[str, Any] | None = None
    """Of a search: the experiment with `tune` that it came from."""

    def store(self, connection: Connection, experiment_id: int) -> None:
        for extension in self.extensions:
            connection.execute(insert(extensions), asdict(extension) | {"experiment_id": experiment_id})
        if self.request is not None:
            connection.execute(insert(searches).values(experiment_id=experiment_id, request=self.request))


def append(
    connection: Connection,
    experiment_id: int,
    configurations: Sequence[ConfigRecord],
    planned: Iterable[TrialRecord] = (),
) -> None:
    first = connection.scalar(select(func.count()).where(configs.c.experiment_id == experiment_id)) or 0
    for position, config in enumerate(configurations, first):
        row = asdict(config) | {"experiment_id": experiment_id, "position": position}
        connection.execute(insert(configs), row)
    trial_queries.insert_all(connection, experiment_id, planned)


def add_candidates(
    db: Database, experiment_id: int, candidates: Sequence[ConfigRecord], planned: Iterable[TrialRecord]
) -> None:
    with db.write() as connection:
        append(connection, experiment_id, candidates, planned)


def redefine(
    connection: Connection,
    experiment_id: int,
    definition: dict[str, Any],
    configurations: Sequence[ConfigRecord],
    log: Sequence[ExtensionRecord],
) -> None:
    """`configurations` and `log` start with those that are stored. Of the former, only points may differ."""
    ours: Mapping[str, int] = {"experiment_id": experiment_id}
    connection.execute(update(definitions).filter_by(**ours).values(definition=definition))
    stored = connection.scalars(select(configs.c.point).filter_by(**ours).order_by("position")).all()
    for position, (point, config) in enumerate(zip(stored, configurations, strict=False)):
        if point != config.point:
            query = update(configs).filter_by(position=position, **ours)
            connection.execute(query.values(point=config.point))
    append(connection, experiment_id, configurations[len(stored) :])
    connection.execute(delete(extensions).filter_by(**ours))
    Origin(log).store(connection, experiment_id)


def extend(
    db: Database,
    experiment_id: int,
    definition: dict[str, Any],
    configurations: Sequence[ConfigRecord],
    log: Sequence[ExtensionRecord],
    planned: Iterable[TrialRecord],
) -> None:
    """All or nothing. From here on the active job is a run like any other."""
    with db.write() as connection:
        redefine(connection, experiment_id, definition, configurations, log)
        trial_queries.insert_all(connection, experiment_id, planned)
        jobs.change_within(connection, experiment_id, kind="run")


def total(connection: Connection, experiment_id: int) -> int:
    return connection.scalars(select(experiments.c.total).filter_by(id=experiment_id)).one()


def extensions_of(db: Database, experiment_id: int) -> list[ExtensionRecord]:
    query = select(extensions).filter_by(experiment_id=experiment_id).order_by(extensions.c.first_unit)
    with db.read() as connection:
        return [
            ExtensionRecord(row.first_unit, Size(**row.before), row.restated, row.created_at)
            for row in connection.execute(query)
        ]


def request_of(db: Database, experiment_id: int) -> dict[str, Any] | None:
    with db.read() as connection:
        return connection.scalar(select(searches.c.request).filter_by(experiment_id=experiment_id))


def confirmations(db: Database, search_uuids: Sequence[str]) -> dict[str, int]:
    """The id of the experiment that confirms each of these searches, where one is stored."""
    query = select(experiments.c.confirms, func.min(experiments.c.id))
    with db.read() as connection:
        found = query.where(experiments.c.confirms.in_(search_uuids)).group_by(experiments.c.confirms)
        return dict(connection.execute(found).all())


def replays_of(db: Database, uuid: str) -> list[int]:
    with db.read() as connection:
        return list(connection.scalars(select(experiments.c.id).filter_by(replay_of=uuid).order_by("id")))


def conversations(db: Database, experiment_id: int) -> dict[TrialKey, int]:
    """The unit of each first turn."""
    query = select(*trials.c[TrialKey._fields], trials.c.unit).filter_by(experiment_id=experiment_id, turn=0)
    with db.read() as connection:
        return {TrialKey(*key): unit for *key, unit in connection.execute(query)}


def timed_counts(db: Database, experiment_id: int, first_unit: int) -> dict[int, int]:
    """Each configuration's finished, timed trials from this unit on, by its position."""
    query = select(trials.c.config, func.count()).where(trials.c.unit >= first_unit)
    with db.read() as connection:
        found = query.filter_by(experiment_id=experiment_id, timed=True, status="ok").group_by("config")
        return dict(connection.execute(found).all())


def allow_code(db: Database, experiment_id: int) -> None:
    """Set `run_code` in the experiment's definition, and in its request if it is a search."""
    with db.write() as connection:
        for table, name in ((definitions, "definition"), (searches, "request")):
            allowed = func.json_set(table.c[name], "$.run_code", func.json("true"))
            connection.execute(update(table).filter_by(experiment_id=experiment_id).values({name: allowed}))

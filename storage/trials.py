"""Queries on trials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import groupby, islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, insert, null, select, tuple_, update

from storage.database import Database
from storage.records import Outcome, TrialKey, TrialRecord
from storage.tables import experiments, trials

PAGE = 200
OUTCOME = tuple(field.name for field in fields(Outcome))
BULKY = ("prompt_token_ids", "logprobs", "token_ms", "beams", "tree")

_KEY = [trials.c[name] for name in TrialKey._fields]


def insert_all(connection: Connection, experiment_id: int, records: Iterable[TrialRecord]) -> None:
    remaining = iter(records)
    while page := list(islice(remaining, PAGE)):
        rows = [
            {"experiment_id": experiment_id, "uuid": record.uuid, "unit": record.unit, "timed": record.timed}
            | record.key._asdict()
            | vars(record.outcome)
            for record in page
        ]
        connection.execute(insert(trials), rows)
        _count(connection, experiment_id, len(page), [], [record.outcome.status for record in page])


def add(db: Database, experiment_id: int, records: Iterable[TrialRecord]) -> None:
    with db.write() as connection:
        insert_all(connection, experiment_id, records)


def store(
    db: Database, experiment_id: int, outcomes: Mapping[int, Outcome], seconds_left: int | None = None
) -> None:
    """Commit outcomes by trial id, all or none. A trial that is already ok keeps its result."""
    with db.write() as connection:
        before, after = [], []
        for trial_id, outcome in outcomes.items():
            status = connection.scalar(select(trials.c.status).where(trials.c.id == trial_id))
            if status not in (None, "ok"):
                connection.execute(update(trials).where(trials.c.id == trial_id), vars(outcome))
                before.append(status)
                after.append(outcome.status)
        _count(connection, experiment_id, 0, before, after, seconds_left=seconds_left)


def _count(
    connection: Connection, experiment_id: int, added: int, before: list[str], after: list[str], **more: Any
) -> None:
    counts = {name: experiments.c[name] + after.count(name) - before.count(name) for name in ("ok", "failed")}
    connection.execute(
        update(experiments)
        .where(experiments.c.id == experiment_id)
        .values(total=experiments.c.total + added, **counts, **more)
    )


def revise(db: Database, column: str, values: Mapping[int, Any]) -> None:
    """Replace one column of finished trials, by id: for scores that are computed after generation."""
    if values:
        with db.write() as connection:
            connection.execute(
                update(trials).where(trials.c.id == bindparam("trial")),
                [{"trial": trial_id, column: value} for trial_id, value in values.items()],
            )


def relabel(db: Database, experiment_id: int, old: str, new: str) -> None:
    """Move trials between planned and cancelled, the two states that hold no result."""
    with db.write() as connection:
        connection.execute(
            update(trials)
            .where(trials.c.experiment_id == experiment_id, trials.c.status == old)
            .values(status=new)
        )


def find(db: Database, id_or_uuid: int | str) -> TrialRecord | None:
    if isinstance(id_or_uuid, int) and not 0 < id_or_uuid < 2**63:
        return None
    column = trials.c.id if isinstance(id_or_uuid, int) else trials.c.uuid
    return next(iter(_fetch(db, [column == id_or_uuid], [], (), 1)), None)


def stream(
    db: Database, experiment_id: int, without: Sequence[str] = (), **equal: int | str
) -> Iterator[TrialRecord]:
    """An experiment's trials in the order of their keys, a page at a time, so that memory stays flat.

    `without` names columns to leave empty, and `equal` values that columns must have.
    """
    where = [
        trials.c.experiment_id == experiment_id,
        *(trials.c[name] == value for name, value in equal.items()),
    ]
    page = _fetch(db, where, _KEY, without, PAGE)
    while page:
        yield from page
        page = _fetch(db, [*where, tuple_(*_KEY) > tuple(page[-1].key)], _KEY, without, PAGE)


def unfinished_units(db: Database, experiment_id: int) -> Iterator[list[TrialRecord]]:
    """Each unit that has a trial left to run, whole and in order."""
    ours = trials.c.experiment_id == experiment_id
    last = -1
    while True:
        with db.read() as connection:
            query = select(trials.c.unit).where(ours, trials.c.unit > last, trials.c.status != "ok")
            numbers = list(connection.scalars(query.distinct().order_by(trials.c.unit).limit(32)))
        if not numbers:
            return
        records = _fetch(db, [ours, trials.c.unit.in_(numbers)], [trials.c.unit, trials.c.id], BULKY, None)
        for _, unit in groupby(records, lambda record: record.unit):
            yield list(unit)
        last = numbers[-1]


def next_unit(db: Database, experiment_id: int) -> int:
    with db.read() as connection:
        last = connection.scalar(
            select(func.max(trials.c.unit)).where(trials.c.experiment_id == experiment_id)
        )
    return 0 if last is None else last + 1


def latest(db: Database, count: int) -> list[TrialRecord]:
    """The newest successful trials of any experiment."""
    return _fetch(db, [trials.c.status == "ok"], [trials.c.id.desc()], BULKY, count)


def _fetch(
    db: Database,
    where: Sequence[ColumnElement[bool]],
    order: Sequence[Any],
    without: Sequence[str],
    limit: int | None,
) -> list[TrialRecord]:
    outcome = [null().label(name) if name in without else trials.c[name] for name in OUTCOME]
    query = select(*trials.c["id", "experiment_id", "uuid", "unit", "timed"], *_KEY, *outcome)
    with db.read() as connection:
        return [_record(row) for row in connection.execute(query.where(*where).order_by(*order).limit(limit))]


def _record(row: Row[Any]) -> TrialRecord:
    trial_id, experiment_id, uuid, unit, timed, *rest = row
    key, outcome = TrialKey(*rest[: len(_KEY)]), Outcome(*rest[len(_KEY) :])
    return TrialRecord(key, unit, timed, outcome, uuid, trial_id, experiment_id)


def score_names(db: Database, experiment_id: int) -> list[str]:
    """Every metric that some trial of the experiment has."""
    names = func.json_each(trials.c.metrics).table_valued("key", joins_implicitly=True)
    query = select(names.c.key).select_from(trials, names).where(trials.c.experiment_id == experiment_id)
    with db.read() as connection:
        return list(connection.scalars(query.distinct()))

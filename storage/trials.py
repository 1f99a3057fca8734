"""Queries on trials."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import count, groupby, islice
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, Row, func, insert, null, select, tuple_, update

from storage import jobs
from storage.database import Database
from storage.records import Outcome, Shared, TrialKey, TrialRecord
from storage.tables import experiments, trials

PAGE = 200
PAST_ALL_UNITS = 2**63 - 1
OUTCOME = tuple(field.name for field in fields(Outcome))
RESULTS = tuple(name for name in OUTCOME if name != "status")
BULKY = ("prompt_token_ids", "logprobs", "token_ms", "beams", "tree", "token_details")

_KEY = [trials.c[name] for name in TrialKey._fields]


def insert_all(connection: Connection, experiment_id: int, records: Iterable[TrialRecord]) -> None:
    remaining = iter(records)
    while page := list(islice(remaining, PAGE)):
        # Converting a column costs as much when it is empty, and in a plan all but the status are.
        filled = [name for name in OUTCOME if any(getattr(each.outcome, name) is not None for each in page)]
        rows = [
            {"experiment_id": experiment_id, "uuid": record.uuid, "unit": record.unit, "timed": record.timed}
            | record.key._asdict()
            | {name: getattr(record.outcome, name) for name in filled}
            for record in page
        ]
        connection.execute(insert(trials), rows)
        _count(connection, experiment_id, len(page), [], [record.outcome.status for record in page])


def add(db: Database, experiment_id: int, records: Iterable[TrialRecord]) -> None:
    with db.write() as connection:
        insert_all(connection, experiment_id, records)


def store(
    db: Database, experiment_id: int, outcomes: Mapping[int, Outcome], seconds_left: int | None = None
) -> int:
    """Commit outcomes by trial id, all or none, and count them. A trial that is ok keeps its result."""
    with db.write() as connection:
        jobs.change_within(connection, experiment_id, seconds_left=seconds_left)
        return _store(connection, experiment_id, outcomes)


def _store(connection: Connection, experiment_id: int, outcomes: Mapping[int, Outcome]) -> int:
    before, after = [], []
    for trial_id, outcome in outcomes.items():
        status = connection.scalar(select(trials.c.status).where(trials.c.id == trial_id))
        if status not in (None, "ok"):
            connection.execute(update(trials).where(trials.c.id == trial_id), vars(outcome))
            before.append(status)
            after.append(outcome.status)
    _count(connection, experiment_id, 0, before, after)
    return len(after)


def merge(connection: Connection, experiment_id: int, records: Iterable[TrialRecord]) -> dict[int, int]:
    """Take results for trials that have none here, and trials that are not here at all.

    Returns the number that each unit of the latter has here.
    """
    remaining = iter(records)
    ours = connection.execute(
        select(trials.c.id, trials.c.unit, *_KEY).where(trials.c.experiment_id == experiment_id)
    ).all()
    ids = {TrialKey(*key): trial_id for trial_id, _, *key in ours}
    # Two copies of an experiment number the units of their own latency passes alike.
    free = count(max((row.unit for row in ours), default=-1) + 1)
    units: defaultdict[int, int] = defaultdict(lambda: next(free))
    while page := list(islice(remaining, PAGE)):
        added = [replace(trial, unit=units[trial.unit]) for trial in page if trial.key not in ids]
        insert_all(connection, experiment_id, added)
        finished = (trial for trial in page if trial.key in ids and trial.outcome.status == "ok")
        _store(connection, experiment_id, {ids[trial.key]: trial.outcome for trial in finished})
    return units


def _count(
    connection: Connection, experiment_id: int, added: int, before: Sequence[str], after: Sequence[str]
) -> None:
    counts = {name: experiments.c[name] + after.count(name) - before.count(name) for name in ("ok", "failed")}
    connection.execute(
        update(experiments)
        .where(experiments.c.id == experiment_id)
        .values(total=experiments.c.total + added, **counts)
    )


def revise(db: Database, changes: Mapping[int, Mapping[str, Any]]) -> None:
    """Replace columns of finished trials, by id: for scores that are computed after generation."""
    with db.write() as connection:
        for trial_id, values in changes.items():
            connection.execute(update(trials).where(trials.c.id == trial_id), values)


def cancel_planned(db: Database, experiment_id: int) -> None:
    query = update(trials).where(trials.c.experiment_id == experiment_id, trials.c.status == "planned")
    with db.write() as connection:
        connection.execute(query.values(status="cancelled"))


def keep_stopped_text(db: Database, experiment_id: int, key: TrialKey, text: str) -> None:
    """What a trial had written when it was cancelled. A trial that finished is left alone."""
    same = (trials.c[name] == value for name, value in key._asdict().items())
    query = update(trials).where(
        trials.c.experiment_id == experiment_id, trials.c.status == "cancelled", *same
    )
    with db.write() as connection:
        connection.execute(query.values(text=text))


def reopen(db: Database, experiment_id: int) -> None:
    """Plan cancelled trials again. A failed one keeps its error until it has run again."""
    query = update(trials).where(trials.c.experiment_id == experiment_id, trials.c.status == "cancelled")
    with db.write() as connection:
        connection.execute(query.values(status="planned", text=None))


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


def in_order_of_plan(db: Database, experiment_id: int, without: Sequence[str] = ()) -> Iterator[TrialRecord]:
    """The same in the order in which they run, which within a unit is the order of admission."""
    order, ours = [trials.c.unit, trials.c.id], trials.c.experiment_id == experiment_id
    page = _fetch(db, [ours], order, without, PAGE)
    while page:
        yield from page
        page = _fetch(db, [ours, tuple_(*order) > (page[-1].unit, page[-1].id)], order, without, PAGE)


def unfinished_configs(db: Database, experiment_id: int, first_unit: int, end_unit: int) -> set[int]:
    """Those with a trial in a unit that is not finished."""
    ours = trials.c.experiment_id == experiment_id
    within = trials.c.unit.between(first_unit, end_unit - 1)
    units = select(trials.c.unit).where(ours, within, trials.c.status != "ok")
    with db.read() as connection:
        return set(
            connection.scalars(select(trials.c.config).where(ours, trials.c.unit.in_(units)).distinct())
        )


def unfinished_units(
    db: Database, experiment_id: int, first_unit: int = 0, end_unit: int = PAST_ALL_UNITS
) -> Iterator[list[TrialRecord]]:
    """Each unit that has a trial left to run, whole and in order."""
    ours = trials.c.experiment_id == experiment_id
    last = first_unit - 1
    while True:
        with db.read() as connection:
            within = trials.c.unit > last, trials.c.unit < end_unit
            query = select(trials.c.unit).where(ours, *within, trials.c.status != "ok")
            numbers = list(connection.scalars(query.distinct().order_by(trials.c.unit).limit(32)))
        if not numbers:
            return
        records = _fetch(db, [ours, trials.c.unit.in_(numbers)], [trials.c.unit, trials.c.id], BULKY, None)
        for _, unit in groupby(records, lambda record: record.unit):
            yield list(unit)
        last = numbers[-1]


def last_unit_and_repeat(db: Database, experiment_id: int) -> tuple[int, int]:
    query = select(func.max(trials.c.unit), func.max(trials.c.repeat))
    with db.read() as connection:
        unit, repeat = connection.execute(query.where(trials.c.experiment_id == experiment_id)).one()
    return unit, repeat


def latest(db: Database, most: int) -> list[TrialRecord]:
    """The newest successful trials of any experiment."""
    return _fetch(db, [trials.c.status == "ok"], [trials.c.id.desc()], BULKY, most)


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
    trial_id, experiment_id, uuid, unit, timed, *rest = list(row)
    key, outcome = TrialKey(*rest[: len(_KEY)]), Outcome(*rest[len(_KEY) :])
    return TrialRecord(key, unit, timed, outcome, uuid, trial_id, experiment_id)


def score_names(db: Database, experiment_id: int) -> list[str]:
    """Every metric that some trial of the experiment has."""
    names = func.json_each(trials.c.metrics).table_valued("key", joins_implicitly=True)
    query = select(names.c.key).select_from(trials, names).where(trials.c.experiment_id == experiment_id)
    with db.read() as connection:
        return list(connection.scalars(query.distinct()))


def shared_work(db: Database, experiment_id: int) -> Shared | None:
    """The sums over its trials. None if none ran in a shared group."""
    names = list(Shared.__annotations__)
    sums = (func.sum(func.json_extract(trials.c.evidence, f"$.shared.{name}")) for name in names)
    with db.read() as connection:
        row = connection.execute(select(*sums).where(trials.c.experiment_id == experiment_id)).one()
    return None if row[0] is None else cast(Shared, dict(zip(names, row, strict=True)))

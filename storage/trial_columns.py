"""Trials by column, for analysis, which needs a few values of very many."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json
from sqlalchemy import JSON, ColumnElement, Text, func, select, type_coerce

from storage.database import Database
from storage.errors import DAMAGED, StorageError
from storage.records import TrialKey, VoteRecord
from storage.tables import environments, trial_stamps, trials, votes

PAGE = 2000

_SCANNED = {
    **{name: trials.c[name] for name in ("id", *TrialKey._fields, "status", "error")},
    **{name: trials.c[name] for name in ("finish_reason", "environment", "text", "measures", "metrics")},
    "beam_count": func.coalesce(func.json_array_length(trials.c.beams), 0),
    "scoring": func.json_extract(trials.c.evidence, "$.judge", "$.score_errors", "$.embedder", type_=Text),
}

Page = dict[str, Sequence[Any]]


def stamp(db: Database, experiment_id: int) -> int | None:
    """It changes whenever one of the experiment's trials does, whoever writes it."""
    with db.read() as connection:
        return connection.scalar(select(trial_stamps.c.stamp).filter_by(experiment_id=experiment_id))


def prompts_of_other_scorers(db: Database, experiment_id: int, scorer: int) -> set[int]:
    """The prompts that have a finished trial which this version of the scorer did not score."""
    query = select(trials.c.prompt_index).filter_by(experiment_id=experiment_id, status="ok")
    other = func.json_extract(trials.c.evidence, "$.scorer").is_distinct_from(scorer)
    with db.read() as connection:
        return set(connection.scalars(query.where(other).distinct()))


def scan(db: Database, experiment_id: int) -> Iterator[Page]:
    """The light columns of every trial that has ended, in the order of their keys, from one snapshot."""
    query = select(*map(_undecoded, _SCANNED.values())).where(
        trials.c.experiment_id == experiment_id, trials.c.status != "planned"
    )
    with db.read() as connection:
        for rows in connection.execute(query.order_by(*trials.c[TrialKey._fields])).partitions(PAGE):
            yield _page(db, _SCANNED, rows)


def by_id(db: Database, trial_ids: Sequence[int], names: Sequence[str]) -> Page:
    """These columns of these trials, in this order. A trial that has been deleted has None."""
    chosen = {name: trials.c[name] for name in names}
    query = select(trials.c.id, *map(_undecoded, chosen.values()))
    found: dict[int, Sequence[Any]] = {}
    with db.read() as connection:
        for start in range(0, len(trial_ids), PAGE):
            rows = connection.execute(query.where(trials.c.id.in_(trial_ids[start : start + PAGE])))
            found |= {row[0]: row[1:] for row in rows.all()}
    return _page(db, chosen, [found.get(trial_id, [None] * len(names)) for trial_id in trial_ids])


def votes_within(db: Database, experiment_ids: Sequence[int]) -> list[tuple[int, int, VoteRecord]]:
    """Each vote between trials of these experiments, oldest first, after the ids of its left and right."""
    # Starting from the votes, which are few, reads no other trial.
    left, right = (
        select(trials.c.id)
        .where(trials.c.uuid == side, trials.c.experiment_id.in_(experiment_ids))
        .scalar_subquery()
        for side in (votes.c.left, votes.c.right)
    )
    with db.read() as connection:
        rows = connection.execute(select(left, right, votes).order_by(votes.c.created_at))
        return [
            (a, b, VoteRecord(**dict(zip(votes.c.keys(), rest, strict=True))))
            for a, b, *rest in rows
            if a and b
        ]


def environments_of(db: Database, digests: Sequence[str | None]) -> dict[str, dict[str, Any]]:
    with db.read() as connection:
        return dict(connection.execute(select(environments).where(environments.c.digest.in_(digests))).all())


def _undecoded(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return type_coerce(column, Text) if isinstance(column.type, JSON) else column


def _page(db: Database, columns: dict[str, Any], rows: Sequence[Sequence[Any]]) -> Page:
    """One parse for a page of JSON values is several times quicker than one for each."""
    page: Page = dict(zip(columns, zip(*rows, strict=True) if rows else [()] * len(columns), strict=True))
    for name, column in columns.items():
        if isinstance(column.type, JSON):
            try:
                page[name] = from_json(f"[{','.join('null' if v is None else str(v) for v in page[name])}]")
            except ValueError as error:
                raise StorageError(f"the database {db.path} {DAMAGED} ({error})") from None
    return page

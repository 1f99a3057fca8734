"""Queries on API calls, which are so many that a listing shows them as one entry."""

from typing import NamedTuple, get_args

from sqlalchemy import func, select

from storage.database import Database
from storage.records import Kind
from storage.tables import experiments

OTHER_KINDS: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind != "api")
"""For `experiments.search`, to leave the calls out."""


class Calls(NamedTuple):
    calls: int
    trials_ok: int
    trials_failed: int
    newest_id: int
    newest_at: str


def summary(db: Database) -> Calls | None:
    """None if there is no call."""
    columns = experiments.c
    totals = func.count(), func.sum(columns.ok), func.sum(columns.failed)
    query = select(*totals, func.max(columns.id), func.max(columns.created_at)).where(columns.kind == "api")
    with db.read() as connection:
        found = Calls(*connection.execute(query).one())
    return found if found.calls else None

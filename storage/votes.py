"""Queries on blind votes."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.sqlite import insert

from storage.database import Database
from storage.records import VoteRecord
from storage.tables import trials, votes


def add(db: Database, records: Sequence[VoteRecord]) -> int:
    """Store the votes that are new and whose trials are both here. Returns how many that was."""
    added = 0
    with db.write() as connection:
        for vote in records:
            if connection.scalar(select(func.count()).where(trials.c.uuid.in_([vote.left, vote.right]))) == 2:
                added += connection.execute(
                    insert(votes).values(asdict(vote)).on_conflict_do_nothing()
                ).rowcount
    return added


def remove(db: Database, uuid: str) -> None:
    with db.write() as connection:
        connection.execute(delete(votes).where(votes.c.uuid == uuid))


def touching(db: Database, experiment_ids: Sequence[int]) -> list[VoteRecord]:
    """Votes in which a trial of these experiments took part, oldest first."""
    ours = select(trials.c.uuid).where(trials.c.experiment_id.in_(experiment_ids))
    query = select(votes).where(votes.c.left.in_(ours) | votes.c.right.in_(ours)).order_by(votes.c.created_at)
    with db.read() as connection:
        return [VoteRecord(**row) for row in connection.execute(query).mappings()]

"""Queries on blind votes."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects.sqlite import insert

from storage.database import Database
from storage.records import VoteRecord
from storage.tables import trials, votes


def add(db: Database, records: Sequence[VoteRecord]) -> int:
    """Store the votes from elsewhere that are new and whose trials are both here. Returns how many that was.

    A named rater keeps the vote that is here. Votes without a name may be anyone's, so all of them count.
    """
    with db.write() as connection:
        return sum(_add(connection, vote) for vote in records if not (vote.user and _voted(connection, vote)))


def cast(db: Database, vote: VoteRecord) -> bool:
    """Store a vote, unless its rater has one on that pair. Returns whether it was stored."""
    with db.write() as connection:
        return not _voted(connection, vote) and _add(connection, vote)


def _voted(connection: Connection, vote: VoteRecord) -> bool:
    pair = [vote.left, vote.right]
    same = votes.c.user == vote.user, votes.c.left.in_(pair), votes.c.right.in_(pair)
    return bool(connection.scalar(select(func.count()).where(*same)))


def _add(connection: Connection, vote: VoteRecord) -> bool:
    if connection.scalar(select(func.count()).where(trials.c.uuid.in_([vote.left, vote.right]))) != 2:
        return False
    return connection.execute(insert(votes).values(asdict(vote)).on_conflict_do_nothing()).rowcount > 0


def remove(db: Database, uuid: str) -> None:
    with db.write() as connection:
        connection.execute(delete(votes).where(votes.c.uuid == uuid))


def touching(db: Database, experiment_ids: Sequence[int]) -> list[VoteRecord]:
    """Votes in which a trial of these experiments took part, oldest first."""
    ours = select(trials.c.uuid).where(trials.c.experiment_id.in_(experiment_ids))
    query = select(votes).where(votes.c.left.in_(ours) | votes.c.right.in_(ours)).order_by(votes.c.created_at)
    with db.read() as connection:
        return [VoteRecord(**row) for row in connection.execute(query).mappings()]

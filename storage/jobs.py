"""Queries on jobs. An experiment has had one or more, and at most the newest is active."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from storage.database import Database
from storage.records import ACTIVE, JobKind, JobStatus
from storage.tables import jobs


def add(
    db: Database, experiment_id: int, kind: JobKind, status: JobStatus = "queued", error: str | None = None
) -> None:
    with db.write() as connection:
        connection.execute(
            insert(jobs).values(experiment_id=experiment_id, kind=kind, status=status, error=error)
        )


def change(db: Database, experiment_id: int, **values: Any) -> bool:
    """Set columns of the experiment's active job. Returns whether it has one."""
    with db.write() as connection:
        return change_within(connection, experiment_id, **values)


def change_within(connection: Connection, experiment_id: int, **values: Any) -> bool:
    query = update(jobs).where(jobs.c.experiment_id == experiment_id, jobs.c.status.in_(ACTIVE))
    return connection.execute(query.values(values)).rowcount > 0


def cancel_requested(db: Database, experiment_id: int) -> bool:
    query = select(jobs.c.cancel_requested).filter_by(experiment_id=experiment_id).order_by(jobs.c.id.desc())
    with db.read() as connection:
        return bool(connection.scalar(query.limit(1)))

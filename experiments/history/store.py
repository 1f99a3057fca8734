"""The user's database, and the experiments in it."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, Timeout

from experiments import paths
from experiments.errors import InputError, one_line
from experiments.execution import locks
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from storage import experiments, trials
from storage.database import Database
from storage.errors import StorageError
from storage.records import ACTIVE, ExperimentRecord, TrialRecord

INTERRUPTED = "the process that ran it ended first; resume runs what is missing"


def database() -> Database:
    """The one under WORKBENCH_HOME, with jobs whose owner has died marked as interrupted."""
    db = _open(paths.home() / "workbench.db")
    mark_interrupted(db)
    return db


def search(db: Database, text: str = "", **filters: Any) -> list[ExperimentRecord]:
    """As `storage.experiments.search`, and never with a job that only seems to be running."""
    mark_interrupted(db)
    return experiments.search(db, text, **filters)


def mark_interrupted(db: Database) -> None:
    for record in experiments.search(db, statuses=ACTIVE):
        lock = locks.ownership(db, record.uuid)
        try:
            lock.acquire(timeout=0)
            experiments.change(
                db, record.id, ACTIVE, status="interrupted", error=INTERRUPTED, seconds_left=None
            )
        except Timeout:
            pass
        except (StorageError, OSError) as error:
            # A full or read-only disk must not keep anyone from exporting what is there.
            _warn_once(f"Experiment {record.id} may have ended, but cannot be marked so: {one_line(error)}")
        finally:
            locks.disown(lock)


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


@functools.lru_cache(maxsize=4)
def _open(path: Path) -> Database:
    return Database(path)


def find(db: Database, experiment: int | str) -> ExperimentRecord:
    """By id or UUID."""
    text = str(experiment).strip().removeprefix("#")
    record = experiments.find(db, int(text) if text.isdecimal() and len(text) < 30 else text)
    if record is None:
        raise InputError(f"there is no experiment {experiment}: `workbench list` shows those that are stored")
    return record


def find_trial(db: Database, trial: int | str) -> TrialRecord:
    text = str(trial).strip()
    record = trials.find(db, int(text) if text.isdecimal() and len(text) < 30 else text)
    if record is None:
        raise InputError(f"there is no trial {trial}")
    return record


def experiment_of(db: Database, record: ExperimentRecord) -> Experiment:
    if record.kind == "benchmark":
        raise InputError(
            f"experiment {record.id} is a benchmark, which has no trials: `workbench bench` runs it"
        )
    return Experiment.parse(
        experiments.definition(db, record.id) | {"name": record.name}, f"experiment {record.id}"
    )


def configurations_of(db: Database, experiment_id: int) -> list[Configuration]:
    return [Configuration.of(record) for record in experiments.configurations(db, experiment_id)]


def take_ownership(db: Database, record: ExperimentRecord) -> BaseFileLock:
    lock = locks.ownership(db, record.uuid)
    try:
        # Not at once: someone may only be testing the lock.
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(f"experiment {record.id} is queued or running: wait for it, or cancel it") from None
    return lock


@contextmanager
def owned(db: Database, record: ExperimentRecord) -> Iterator[None]:
    lock = take_ownership(db, record)
    try:
        yield
    finally:
        locks.disown(lock)


def cancel(db: Database, experiment_id: int) -> bool:
    """Ask whichever process runs the job to stop. Returns whether it was queued or running."""
    return experiments.change(db, experiment_id, ACTIVE, cancel_requested=True)


def annotate(
    db: Database,
    experiment_id: int,
    name: str | None = None,
    notes: str | None = None,
    tags: list[str] | None = None,
) -> None:
    values: dict[str, object] = {}
    if name is not None:
        values["name"] = Experiment.parse({"name": name, "prompts": ["-"]}).name
    if notes is not None:
        values["notes"] = notes
    if tags is not None:
        values["tags"] = sorted({tag.strip() for tag in tags} - {""})
    if values:
        experiments.change(db, find(db, experiment_id).id, (), **values)


def delete(db: Database, experiment_id: int) -> None:
    """With its trials and votes. A running one is refused."""
    with owned(db, find(db, experiment_id)):
        experiments.remove(db, experiment_id)

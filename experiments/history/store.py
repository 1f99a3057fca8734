"""The user's database, and the experiments in it."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments import paths
from experiments.errors import InputError
from experiments.history import derived, ownership
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.settings import with_defaults
from storage import experiments, jobs, trials
from storage.database import Database
from storage.records import ACTIVE, ConfigRecord, ExperimentRecord, TrialRecord


def database() -> Database:
    """The one under WORKBENCH_HOME. Commands and the Python API call this once, and pass it on."""
    db = _open(paths.home() / "workbench.db")
    _mark_interrupted(db)
    return db


def search(db: Database, text: str = "", **filters: Any) -> list[ExperimentRecord]:
    """As `storage.experiments.search`, and never with a job that only seems to be running."""
    _mark_interrupted(db)
    return experiments.search(db, text, **filters)


def _mark_interrupted(db: Database) -> None:
    for record in experiments.search(db, statuses=ACTIVE):
        ownership.mark_if_interrupted(db, record)


@functools.lru_cache(maxsize=4)
def _open(path: Path) -> Database:
    return Database(path)


def find(db: Database, experiment: int | str) -> ExperimentRecord:
    """By id or UUID."""
    text = str(experiment).strip().removeprefix("#")
    record = experiments.find(db, int(text) if text.isdecimal() and len(text) < 30 else text)
    if record is not None and record.status in ACTIVE:
        ownership.mark_if_interrupted(db, record)
        record = experiments.find(db, record.id)
    if record is None:
        raise InputError(f"there is no experiment {experiment}: it was deleted, or never stored here")
    return record


def find_trial(db: Database, trial: int | str) -> TrialRecord:
    text = str(trial).strip()
    record = trials.find(db, int(text) if text.isdecimal() and len(text) < 30 else text)
    if record is None:
        raise InputError(f"there is no trial {trial}")
    return record


def experiment_of(db: Database, record: ExperimentRecord) -> Experiment:
    if record.kind == "benchmark":
        raise InputError(f"experiment {record.id} is a benchmark, which has no trials")
    return Experiment.stored(
        experiments.definition(db, record.id) | {"name": record.name}, f"experiment {record.id}"
    )


def config_records(db: Database, experiment_id: int) -> list[ConfigRecord]:
    """With every setting, also those that are newer than the experiment. They need no plug-in to be read."""
    stored, defaults = experiments.configurations(db, experiment_id), with_defaults({})
    return [replace(config, settings=defaults | config.settings) for config in stored]


def configurations_of(db: Database, experiment_id: int) -> list[Configuration]:
    try:
        return [Configuration.of(record) for record in experiments.configurations(db, experiment_id)]
    except InputError as error:
        raise InputError(
            f"experiment {experiment_id}, {error}. Users' code is not stored with an experiment: if it used "
            "a plug-in, or a class from a notebook or script, define that in this program first, or save it "
            "in plugins/ under WORKBENCH_HOME"
        ) from None


def cancel(db: Database, experiment_id: int) -> bool:
    """Ask whichever process runs the job to stop. Returns whether it was queued or running."""
    return jobs.change(db, experiment_id, cancel_requested=True)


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
        experiments.change(db, find(db, experiment_id).id, **values)


def delete(db: Database, experiment_id: int) -> None:
    """With its trials and votes. A running one is refused."""
    with ownership.owned(db, find(db, experiment_id)):
        experiments.remove(db, experiment_id)
    derived.forget(db, experiment_id)

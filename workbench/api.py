"""The functions of the Python API. Each raises InputError for bad input, and stores a failed trial."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from experiments.engine.settings import ModelSettings
from experiments.execution.host import Executor, Host
from experiments.history import bundle, store
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.spec import files
from storage.database import Database
from workbench.progress import progress_on_stderr
from workbench.result import Result


def run(experiment: files.Source, *, scheduler: str | None = None, progress: bool = True) -> Result:
    """Run an experiment file, a preset or a mapping; with `scheduler`, on that Dask cluster."""
    described = files.load(experiment)
    return _run(lambda db: Job.submit(db, described), scheduler, progress)


def load(experiment: int | str) -> Result:
    """A stored experiment, by id or UUID."""
    db = store.database()
    return Result(db, store.find(db, experiment).id)


def resume(
    experiment: int | str, *, latency_sample: int = 0, scheduler: str | None = None, progress: bool = True
) -> Result:
    """Run the trials that are missing, failed or cancelled.

    `latency_sample` adds a timed pass over that many pairs of prompt and seed to a throughput experiment.
    """
    return _run(lambda db: Job.resume(db, experiment, latency_sample), scheduler, progress)


def replay(
    experiment: int | str,
    *,
    trial: int | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Run a stored experiment, or one trial of it, again. The result's `verification` compares the tokens."""
    return _run(lambda db: submit_replay(db, experiment, trial, overrides), scheduler, progress)


def score(
    experiment: int | str, *, judge: str | Mapping[str, Any] | None = None, progress: bool = True
) -> Result:
    """Score stored outputs with the metrics that are installed now, and with `judge` if it is given."""
    given = {"model": judge} if isinstance(judge, str) else judge
    model = None if given is None else ModelSettings.parse(given, "judge")
    return _run(lambda db: ScoreJob(db, experiment, model), None, progress)


def import_bundle(path: str | os.PathLike[str]) -> Result:
    """Read a bundle into this database. A second import adds no duplicate."""
    db = store.database()
    return Result(db, bundle.read(db, Path(path)).experiment)


def open_executor(
    scheduler: str | None, admit: Callable[[Mapping[str, Any]], None] = lambda settings: None
) -> Executor:
    if scheduler is None:
        return Host(admit)
    from experiments.execution.cluster.coordinator import Cluster

    return Cluster(scheduler, admit)


def _run(submit: Callable[[Database], Job], scheduler: str | None, progress: bool) -> Result:
    db = store.database()
    with closing(open_executor(scheduler)) as executor, progress_on_stderr(progress) as listener:
        return Result(db, submit(db).run(executor, listener).id)

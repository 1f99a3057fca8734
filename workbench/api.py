"""The functions of the Python API. Each raises InputError for bad input, and stores a failed trial."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.children.control import Control, Listener
from experiments.errors import InputError
from experiments.execution.host import Executor, Host
from experiments.history import bundle, store
from experiments.jobs.dry_run import rehearse
from experiments.jobs.extend import ExtendJob
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob, judge_for
from experiments.plugins import refuse_to_run_while_loading
from experiments.spec import files
from experiments.spec.embedder import EmbedderSettings
from experiments.tuning import starting
from storage.database import Database
from workbench.progress import progress_on_stderr
from workbench.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame


def run(
    experiment: files.Source,
    *,
    limit: int | None = None,
    extend: int | str | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Run an experiment file, a preset or a mapping; with `scheduler`, on that Dask cluster.

    `limit` takes only the first so many prompts. `extend` adds to that stored experiment the trials that it
    lacks. With `tune` the result is the confirmation on held-out prompts, whose `search` has the candidates.
    """
    with progress_on_stderr(progress) as listener:
        described = files.load(experiment, listener, limit)

    def submit(db: Database, listener: Listener) -> Job:
        if extend is None:
            return starting.submit(db, described, Control(listener))
        return ExtendJob(db, extend, described)

    return _run(submit, scheduler, progress)


def dry_run(
    experiment: files.Source,
    *,
    limit: int | None = None,
    extend: int | str | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Check what `run` would do against its models, and generate and store nothing.

    Returns `trials`, `configs`, the first `prompts` as the model gets them, an `estimate` and `warnings`.
    """
    with closing(open_executor(scheduler)) as executor, progress_on_stderr(progress) as listener:
        return asdict(rehearse(store.database(), experiment, executor, listener, limit, extend))


def load(experiment: int | str | Iterable[int | str]) -> Result:
    """A stored experiment, by id or UUID. A list gives one result over all of them."""
    db = store.database()
    named = experiment if isinstance(experiment, Iterable) and not isinstance(experiment, str) else None
    if not (ids := [store.find(db, str(each)).id for each in ([experiment] if named is None else named)]):
        raise InputError("choose at least one experiment")
    return Result(db, *ids)


def resume(
    experiment: int | str,
    *,
    latency_sample: int = 0,
    run_code: bool = False,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Run the trials that are missing, failed or cancelled. A search goes on to its confirmation.

    `latency_sample` adds a timed pass over that many pairs of prompt and seed to an untimed experiment.
    `run_code` lets an imported experiment run generated code, which a bundle never allows by itself.
    """
    return _run(lambda db, _: starting.resume(db, experiment, latency_sample, run_code), scheduler, progress)


def replay(
    experiment: int | str,
    *,
    trial: int | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    run_code: bool = False,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Run a stored experiment, or one trial of it, again. The result's `verification` compares the tokens.

    `run_code` lets the replay of an imported experiment run generated code.
    """
    return _run(lambda db, _: submit_replay(db, experiment, trial, overrides, run_code), scheduler, progress)


def score(
    experiment: int | str,
    *,
    judge: str | Mapping[str, Any] | None = None,
    criteria: Sequence[str] | Mapping[str, str] | str | None = None,
    prefer: str | None = None,
    embedder: bool | str | Mapping[str, Any] | None = None,
    run_code: bool = False,
    progress: bool = True,
) -> Result:
    """Score stored outputs with the metrics that are installed now, and with `judge` if it is given.

    `criteria` and `prefer` are the judge's questions, as in an experiment file.
    `embedder` adds relevance, similarity and semantic diversity: True for the default model, or a name.
    `run_code` lets an imported experiment's generated code run against its tests.
    """
    embedding = EmbedderSettings.given(embedder)
    return _run(
        lambda db, _: ScoreJob(
            db, experiment, judge_for(db, experiment, judge, criteria, prefer), run_code, embedding
        ),
        None,
        progress,
    )


def models() -> "DataFrame":
    """The models on this machine, a row for each. A row's `name` is what the `model` setting takes."""
    import pandas as pd

    from experiments.engine.files.inventory import LocalModel, list_models

    return pd.DataFrame(map(asdict, list_models()), columns=[field.name for field in fields(LocalModel)])


def import_bundle(path: str | os.PathLike[str]) -> Result:
    """Read a bundle into this database. A second import adds no duplicate."""
    db = store.database()
    return Result(db, bundle.read(db, Path(path)).experiment)


def open_executor(
    scheduler: str | None, admit: Callable[[Mapping[str, Any]], None] = lambda settings: None
) -> Executor:
    refuse_to_run_while_loading()
    if scheduler is None:
        return Host(admit)
    from experiments.execution.cluster.coordinator import Cluster

    return Cluster(scheduler, admit)


def _run(submit: Callable[[Database, Listener], Job], scheduler: str | None, progress: bool) -> Result:
    with closing(open_executor(scheduler)) as executor, progress_on_stderr(progress) as listener:
        db = store.database()
        return Result(db, submit(db, listener).run(executor, listener).id)

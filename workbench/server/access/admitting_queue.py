"""The queue as pages and clients see it."""

from collections.abc import Iterator, Mapping
from typing import Any

from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.history import bench_runs, store
from experiments.jobs.job import Job
from experiments.jobs.queue import Queue
from experiments.jobs.score_job import ScoreJob
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from storage import experiments
from storage.database import Database
from workbench.server.access.admission import NO_KERNEL, Admission


class AdmittingQueue(Queue):
    """The executor refuses too, but only when a job's turn has come, and it never sees a benchmark."""

    def __init__(self, db: Database, executor: Executor, admission: Admission) -> None:
        super().__init__(db, executor)
        self._admission = admission

    def add(self, job: Job, stream: bool = False) -> int:
        try:
            for settings in _named_by(job):
                self._admission.admit(settings)
        except InputError as error:
            job.abandon("failed", str(error))
            raise
        return super().add(job, stream)

    def add_call(self, experiment: Experiment, stream: bool = False) -> int:
        """An API's experiment. One that is refused leaves nothing in the database."""
        for config in expand(experiment):
            if config.settings.rope_kernel:
                raise InputError(NO_KERNEL)
            self._admission.admit(config.settings.stored())
        if experiment.judge is not None:
            self._admission.admit(experiment.judge.model_dump())
        return super().add(Job.submit(self.db, experiment, "api"), stream)


def _named_by(job: Job) -> Iterator[Mapping[str, Any]]:
    if isinstance(job, ScoreJob):
        yield from [job.judge.model_dump()] if job.judge else []
        return
    record = store.find(job.db, job.id)
    if record.kind == "benchmark":
        options = bench_runs.load(job.db, record).options
        model = options.get("model") or {}
        yield {"rope_kernel": options.get("kernel")} | (
            model if isinstance(model, dict) else {"model": model}
        )
        return
    yield from (config.settings for config in experiments.configurations(job.db, job.id))
    if (judge := store.experiment_of(job.db, record).judge) is not None:
        yield judge.model_dump()

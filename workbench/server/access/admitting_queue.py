"""The queue as pages and clients see it."""

from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.jobs.job import Job
from experiments.jobs.queue import Queue
from experiments.spec.expansion import expand, loaded_by
from experiments.spec.experiment import Experiment
from storage.database import Database
from workbench.server.access.admission import NO_KERNEL, Admission


class AdmittingQueue(Queue):
    """The executor refuses too, but only when a job's turn has come, and it never sees a benchmark."""

    def __init__(self, db: Database, executor: Executor, admission: Admission) -> None:
        super().__init__(db, executor)
        self._admission = admission

    def add(self, job: Job, stream: bool = False) -> int:
        try:
            for settings in job.loads():
                self._admission.admit(settings)
        except InputError as error:
            job.abandon("failed", str(error))
            raise
        return super().add(job, stream)

    def add_call(self, experiment: Experiment, stream: bool = False) -> int:
        """An API's experiment. One that is refused leaves nothing in the database."""
        for settings in loaded_by(experiment, expand(experiment)):
            if settings.get("rope_kernel"):
                raise InputError(NO_KERNEL)
            self._admission.admit(settings)
        return super().add(Job.submit(self.db, experiment, "api"), stream)

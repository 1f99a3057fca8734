"""The queue as pages and clients see it."""

from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.jobs.job import Job
from experiments.jobs.queue import Queue
from experiments.spec.expansion import expand, loaded_by
from experiments.spec.experiment import Experiment
from experiments.spec.model_chains import admitting
from storage import experiments
from storage.database import Database
from workbench.server.access.admission import NO_KERNEL, Admission


class AdmittingQueue(Queue):
    """The executor refuses too, but only when a job's turn has come, and it never sees a benchmark."""

    def __init__(self, db: Database, executor: Executor, admission: Admission) -> None:
        super().__init__(db, executor)
        self.admission = admission

    def add(self, job: Job, stream: bool = False) -> int:
        try:
            for settings in job.loads():
                self.admission.admit(settings)
            # Scoring again runs the code too.
            stored = experiments.definition(self.db, job.id).get("run_code", False)
            self.admission.admit_code(job.run_code or stored)
        except InputError as error:
            job.abandon("failed", str(error))
            raise
        return self.add_admitted(job, stream)

    def admit_call(self, experiment: Experiment) -> None:
        """An API's experiment is checked first, so that a refused one leaves nothing in the database."""
        with admitting(self.admission.admit):
            configs = expand(experiment)
        for settings in loaded_by(experiment, configs):
            if settings.get("rope_kernel"):
                raise InputError(NO_KERNEL)
            self.admission.admit(settings)
        self.admission.admit_code(experiment.run_code)

    def add_admitted(self, job: Job, stream: bool = False) -> int:
        return super().add(job, stream)

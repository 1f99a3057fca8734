"""The job that an experiment calls for: a search if it has `tune`, and otherwise a plain run."""

from experiments.children.control import Control, Listener
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec.experiment import Experiment
from experiments.spec.model_chains import fetch_model_chains
from experiments.spec.overruled import never_run, refuse_overruled
from experiments.tuning.search_job import SearchJob
from storage.database import Database


def submit(db: Database, experiment: Experiment, control: Control | None = None) -> Job:
    refuse_overruled(experiment)
    listener = control.listener if control else Listener()
    for warning in never_run(experiment):
        listener.warning(warning)
    if experiment.tune is None:
        return Job.submit(db, experiment, control=control)
    fetch_model_chains(experiment, listener.progress)
    return SearchJob.start(db, experiment)


def resume(db: Database, experiment: int | str, latency_sample: int = 0, run_code: bool = False) -> Job:
    """`run_code` is the user's word that an imported experiment may run generated code, from now on."""
    record = store.find(db, experiment)
    if record.kind == "search" and latency_sample:
        raise InputError(f"experiment {record.id} is a search: add the latency pass to its confirmation")
    job = (SearchJob if record.kind == "search" else Job).resume(db, record.id, latency_sample)
    job.run_code = run_code
    return job

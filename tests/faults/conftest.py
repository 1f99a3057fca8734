import shutil
from contextlib import closing

import pytest

from experiments.children.control import Listener
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.job import Job
from experiments.sampling.base import SAMPLERS
from experiments.spec import files
from tests.faults.traps import Traps
from workbench.result import Result


@pytest.fixture(scope="package")
def _trap_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("traps")


@pytest.fixture
def traps(_trap_folder, home, monkeypatch):
    monkeypatch.setattr(SAMPLERS, "_plugged_in", dict(SAMPLERS._plugged_in))
    yield Traps(_trap_folder, home)
    for file in _trap_folder.iterdir():
        file.unlink()


@pytest.fixture(scope="package")
def _host():
    with closing(Host()) as shared:
        yield shared


@pytest.fixture
def finish(_host, traps):
    """Runs a job, or an experiment, on a worker that stays warm from test to test."""

    def run(job, listener=None):
        job = job if isinstance(job, Job) else Job.submit(store.database(), files.load(job))
        return Result(job.db, job.run(_host, listener or Listener()).id)

    return run


@pytest.fixture
def study(tiny_model, tmp_path):
    """Eight sampled trials. One of the middle ones has the prompt that springs a trap."""
    model = shutil.copy(tiny_model, tmp_path / "model.gguf")

    def make(base=None, **keys):
        samplers = [{"type": "trap"}, {"type": "top_k", "k": 8}]
        settings = {"model": str(model), "max_tokens": 10, "threads": 1, "samplers": samplers}
        # In the order of their texts too, which is that of a shared plan.
        return {"prompts": [*"ABCDE", "TRAP", *"UV"], "seeds": [1], "base": settings | (base or {})} | keys

    return make

from contextlib import closing

import pytest

from experiments.children.control import Listener
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from workbench.result import Result


@pytest.fixture(scope="package")
def host():
    """One warm worker for all tests that have no plug-in of their own."""
    with closing(Host()) as shared:
        yield shared


@pytest.fixture
def finish(host):
    def run(job, listener=None):
        return Result(job.db, job.run(host, listener or Listener()).id)

    return run


@pytest.fixture
def submit(tiny_model):
    def make(base=None, **keys):
        settings = {"model": tiny_model, "max_tokens": 16, "threads": 1} | (base or {})
        return Job.submit(
            store.database(), files.load({"prompts": ["Hello"], "seeds": [1], "base": settings} | keys)
        )

    return make


@pytest.fixture
def run(submit, finish):
    return lambda base=None, **keys: finish(submit(base, **keys))

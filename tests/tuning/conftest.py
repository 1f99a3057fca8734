from contextlib import closing

import pytest

from experiments.children.control import Listener
from experiments.execution.host import Host
from experiments.history import store
from experiments.spec import files
from workbench.result import Result

TUNE = {
    "maximize": "logprob",
    "budget": 4,
    "at_once": 2,
    "space": {"samplers.temperature.t": {"low": 0.3, "high": 2}, "samplers.top_k.k": {"low": 2, "high": 40}},
}


@pytest.fixture(scope="package")
def host():
    with closing(Host()) as shared:
        yield shared


@pytest.fixture
def db():
    return store.database()


@pytest.fixture
def finish(host):
    return lambda job, listener=None: Result(job.db, job.run(host, listener or Listener()).id)


@pytest.fixture
def file(tiny_model):
    def load(tune=None, **keys):
        described = {
            "prompts": [f"Day {number}" for number in range(6)],
            "seeds": [1],
            "base": {"model": tiny_model, "max_tokens": 4, "threads": 1, "ignore_eos": True},
            "configs": {
                "plain": {"samplers": [{"type": "temperature"}]},
                "top-k": {"samplers": [{"type": "top_k"}, {"type": "temperature"}]},
                "greedy": {},
            },
            "tune": {key: value for key, value in (TUNE | (tune or {})).items() if value is not None},
        }
        return files.load(described | keys)

    return load

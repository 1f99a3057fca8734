import pytest

from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.sampling.base import SAMPLERS, TOP_KS


@pytest.fixture(scope="package")
def model(tiny_model):
    with Model(tiny_model) as loaded:
        yield loaded


@pytest.fixture(scope="package")
def context(model):
    with Context(model, cells=512, sequences=4) as made:
        yield made


@pytest.fixture(scope="package")
def default_model(model_file):
    with Model(model_file()) as loaded:
        yield loaded


@pytest.fixture
def own_registries(monkeypatch):
    """Forget, after the test, the plug-ins that it defines."""
    for registry in (SAMPLERS, TOP_KS):
        monkeypatch.setattr(registry, "_plugged_in", dict(registry._plugged_in))

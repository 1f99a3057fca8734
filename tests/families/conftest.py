from contextlib import ExitStack

import pytest

from experiments.engine.model import Model
from tests.families.models import FAMILIES, write_family


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    with ExitStack() as stack:
        yield {
            family: stack.enter_context(Model(write_family(folder / f"{index}.gguf", family)))
            for index, family in enumerate(FAMILIES)
        }


@pytest.fixture(params=FAMILIES)
def model(request, models):
    return models[request.param]
